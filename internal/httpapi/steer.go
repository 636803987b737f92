package httpapi

import (
	"context"
	"errors"
	"net/http"

	"github.com/walrelay/walrelay/internal/report"
	"github.com/walrelay/walrelay/internal/wording"
	"github.com/walrelay/walrelay/pkg/relay"
)

// sinkRequest is the body of a request about one sink. Only a skip has an event.
type sinkRequest struct {
	Sink  string `json:"sink"`
	Event string `json:"event_id"`
}

func (a api) addSteeringRoutes(mux *http.ServeMux) {
	mux.Handle("POST /sinks/pause", a.steering(a.pause))
	mux.Handle("POST /sinks/resume", a.steering(a.resume))
	mux.Handle("POST /sinks/skip", a.steering(a.skip))
	mux.Handle("POST /sinks/accept-gap", a.steering(a.acceptSinkGap))
}

func (a api) steering(do func(context.Context, sinkRequest) (any, error)) http.Handler {
	return a.access.Private(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request sinkRequest
		if !readBody(w, r, &request) {
			return
		}
		result, err := do(r.Context(), request)
		switch {
		case errors.Is(err, relay.ErrUnknownSink):
			fail(w, http.StatusBadRequest, err)
		case errors.Is(err, relay.ErrNotSkipped):
			fail(w, http.StatusConflict, err)
		default:
			answer(w, result, err)
		}
	}))
}

func (a api) pause(ctx context.Context, request sinkRequest) (any, error) {
	since, err := a.program.Relay.Pause(ctx, request.Sink)
	return report.Pause{Sink: request.Sink, Paused: true, Since: since}, err
}

func (a api) resume(ctx context.Context, request sinkRequest) (any, error) {
	_, err := a.program.Relay.Resume(ctx, request.Sink)
	return report.Pause{Sink: request.Sink}, err
}

func (a api) skip(ctx context.Context, request sinkRequest) (any, error) {
	skipped, err := a.program.Relay.Skip(ctx, request.Sink, request.Event)
	return report.Skip{Sink: request.Sink, Event: skipped.Event, Parked: skipped.Parked}, err
}

func (a api) acceptSinkGap(ctx context.Context, request sinkRequest) (any, error) {
	accepted, err := a.program.Relay.AcceptSinkGap(ctx, request.Sink)
	return map[string]string{"sink": request.Sink, "accepted": wording.Text(accepted)}, err
}
