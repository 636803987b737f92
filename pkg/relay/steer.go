package relay

import (
	"context"
	"time"

	"github.com/walrelay/walrelay/pkg/relay/internal/admin"
)

// These requests are stored, so they reach whichever Relay is streaming, now or later.

var (
	// ErrUnknownSink means that no destination has the name.
	ErrUnknownSink = admin.ErrUnknownSink
	// ErrNotSkipped means that there is no event to skip, or that it cannot be parked.
	ErrNotSkipped = admin.ErrNotSkipped
)

// Pause stops a sink's deliveries until Resume, and returns once no Relay is writing to it. Its changes wait in the source.
// Pause reports since when the sink has been paused, which is earlier if it already was.
func (r *Relay) Pause(ctx context.Context, sink string) (since time.Time, err error) {
	return admin.Pause(ctx, r.pipeline, sink)
}

// Resume ends a sink's pause, and reports whether there was one.
func (r *Relay) Resume(ctx context.Context, sink string) (wasPaused bool, err error) {
	return admin.Resume(ctx, r.pipeline, sink)
}

// Skipped is an event that was skipped.
type Skipped struct {
	Event string
	// Parked is false if no Relay has got to it yet.
	Parked bool
}

// Skip parks the event at which a sink is stuck. Given an event's id, it skips that event or none, and so is safe to repeat.
func (r *Relay) Skip(ctx context.Context, sink, event string) (Skipped, error) {
	skipped, err := admin.Skip(ctx, r.pipeline, sink, event)
	return Skipped(skipped), err
}

// AcceptSinkGap is AcceptGap for only the changes that one sink has lost to the WALBudget. It returns the report of them, or "".
func (r *Relay) AcceptSinkGap(ctx context.Context, sink string) (accepted string, err error) {
	return admin.AcceptSinkGap(ctx, r.pipeline, sink)
}
