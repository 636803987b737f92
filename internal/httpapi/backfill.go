package httpapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/walrelay/walrelay/internal/report"
	"github.com/walrelay/walrelay/pkg/relay/backfill"
)

func (a api) listBackfills(w http.ResponseWriter, r *http.Request) {
	backfills, err := a.program.Backfill.Status(r.Context())
	answer(w, report.Backfills(backfills, a.access.trusts(r)), err)
}

type backfillBody struct {
	Table, Sink string
	All         bool
	// ID names one backfill, to cancel it or to run it again.
	ID int64
}

// read returns the tables that the request names, where none means all unless it has an ID.
// If the request is bad, it answers 400 itself.
func (body *backfillBody) read(w http.ResponseWriter, r *http.Request) (tables []string, ok bool) {
	if !readBody(w, r, body) {
		return nil, false
	}
	if body.ID != 0 && *body == (backfillBody{ID: body.ID}) {
		return nil, true
	}
	if body.ID != 0 || body.All == (body.Table != "") {
		fail(w, http.StatusBadRequest, errors.New(`send either {"table":"schema.table"} or {"all":true}, or a backfill's {"id":1} alone`))
		return nil, false
	}
	if body.All {
		return nil, true
	}
	return []string{body.Table}, true
}

func (a api) cancelBackfill(w http.ResponseWriter, r *http.Request) {
	var body backfillBody
	tables, ok := body.read(w, r)
	if !ok {
		return
	}
	if body.Sink != "" {
		fail(w, http.StatusBadRequest, errors.New("a backfill is canceled for all of its sinks: leave out sink"))
		return
	}
	canceled, err := a.cancelChosen(r.Context(), body, tables)
	if errors.Is(err, backfill.ErrUnknownBackfill) {
		fail(w, http.StatusNotFound, err)
		return
	}
	answer(w, map[string]any{"status": "canceled", "tables": len(canceled)}, err)
}

func (a api) cancelChosen(ctx context.Context, body backfillBody, tables []string) (canceled []string, err error) {
	if body.ID != 0 {
		return a.program.Backfill.CancelOne(ctx, body.ID)
	}
	return a.program.Backfill.Cancel(ctx, tables...)
}

func (a api) requestChosen(ctx context.Context, body backfillBody, tables []string) (queued, busy []string, err error) {
	if body.ID != 0 {
		return a.program.Backfill.Repeat(ctx, body.ID)
	}
	return a.program.Backfill.Request(ctx, backfill.Request{Tables: tables, Sink: body.Sink})
}

func (a api) requestBackfill(w http.ResponseWriter, r *http.Request) {
	var body backfillBody
	tables, ok := body.read(w, r)
	if !ok {
		return
	}
	queued, busy, err := a.requestChosen(r.Context(), body, tables)
	switch {
	case errors.Is(err, backfill.ErrUnknownTable), errors.Is(err, backfill.ErrUnknownBackfill):
		fail(w, http.StatusNotFound, err)
	case errors.Is(err, backfill.ErrRefused):
		fail(w, http.StatusConflict, err)
	case err != nil:
		fail(w, http.StatusServiceUnavailable, err)
	case body.All:
		reply(w, http.StatusAccepted, map[string]any{"status": "enqueued", "tables": len(queued)})
	case len(busy) > 0:
		fail(w, http.StatusConflict, fmt.Errorf("backfill for %s is already running or queued", busy[0]))
	default:
		reply(w, http.StatusAccepted, map[string]any{"status": "enqueued"})
	}
}
