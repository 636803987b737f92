package lane

import (
	"context"
	"errors"
	"fmt"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// DeadLetters is where a lane puts the events that its sink cannot take.
type DeadLetters interface {
	// Park stores a message as the stream gave it, and moves the lane's stored cursor to passed in the same step.
	Park(ctx context.Context, in *sinks.Message, cause error, attempts int, passed change.Position) error
	// KnownCause returns the error of the entry to which parking a message would only add an attempt.
	// It returns nil if there is no such entry, or if that was parked for a failure unlike this one.
	KnownCause(ctx context.Context, in *sinks.Message, failure error) error
	// HasRoom reports whether Park is worth trying again.
	HasRoom(ctx context.Context) bool
}

var errParkingOff = errors.New("`Config.DeadLetters.Disabled` is set")

// park sets an event aside. If it cannot, the lane stops at that event.
// whole says that nothing else of the event is left to write.
func (r *run) park(ctx context.Context, in *sinks.Message, cause error, attempts int, whole bool) error {
	notParked := func(why error) error {
		return fmt.Errorf("event %s of %s was rejected: %w; it is not parked: %w", in.Position, in.Table, cause, why)
	}
	if r.shift.DeadLetters == nil {
		return sinks.Rejected(notParked(errParkingOff))
	}

	passed := r.lane.Cursor().Passed
	if whole && !r.settling() {
		passed = in.Position
	}
	err := r.shift.DeadLetters.Park(ctx, in, cause, attempts, passed)
	if errors.Is(err, state.ErrQueueFull) {
		r.wake = r.shift.DeadLetters.HasRoom
		return sinks.Rejected(notParked(err))
	}
	if err != nil {
		return sinks.Unavailable(notParked(err)) // The store may be back in a moment.
	}
	r.lane.counts.Failed.Add(1)
	r.lane.noteError(cause)
	if whole {
		r.advance(in.Position)
	}
	return nil
}
