package httpapi

import (
	"errors"
	"net/http"

	"github.com/walrelay/walrelay/internal/report"
	"github.com/walrelay/walrelay/pkg/relay"
)

func (a api) addReplayRoutes(mux *http.ServeMux) {
	mux.Handle("GET /replay", a.access.overview(a.listReplays))
	mux.Handle("POST /replay", a.access.Private(http.HandlerFunc(a.requestReplay)))
	mux.Handle("POST /replay/cancel", a.access.Private(http.HandlerFunc(a.cancelReplay)))
}

func (a api) listReplays(w http.ResponseWriter, r *http.Request) {
	window, replays, err := a.program.Relay.Replays(r.Context())
	answer(w, report.NewReplays(window, replays, a.access.trusts(r)), err)
}

func (a api) requestReplay(w http.ResponseWriter, r *http.Request) {
	var request relay.ReplayRequest
	if !readBody(w, r, &request) {
		return
	}
	replay, err := a.program.Relay.RequestReplay(r.Context(), request)
	answerWithReplay(w, http.StatusAccepted, replay, err)
}

func (a api) cancelReplay(w http.ResponseWriter, r *http.Request) {
	var body struct{ ID int64 }
	if !readBody(w, r, &body) {
		return
	}
	replay, err := a.program.Relay.CancelReplay(r.Context(), body.ID)
	answerWithReplay(w, http.StatusOK, replay, err)
}

func answerWithReplay(w http.ResponseWriter, success int, replay relay.Replay, err error) {
	switch {
	case errors.Is(err, relay.ErrBadReplay):
		fail(w, http.StatusBadRequest, err)
	case errors.Is(err, relay.ErrUnknownReplay):
		fail(w, http.StatusNotFound, err)
	case errors.Is(err, relay.ErrReplayRefused):
		fail(w, http.StatusConflict, err)
	case err != nil:
		fail(w, http.StatusServiceUnavailable, err)
	default:
		reply(w, success, report.NewReplay(replay))
	}
}
