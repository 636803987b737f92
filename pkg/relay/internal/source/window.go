package source

import (
	"context"
	"errors"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
)

// ErrLeftWindow means that the source no longer has the changes that a replay needs.
var ErrLeftWindow = errors.New("the changes have left the replay window")

// Window keeps delivered changes, so that they can be replayed. Only the relay that leads may open, advance or close it.
type Window interface {
	// Now returns the source's own time, and a position that every later commit lies at or after.
	Now(ctx context.Context) (state.Waypoint, error)
	Reach(ctx context.Context) (Reach, error)

	// OpenWindow starts to keep changes, from the present at the latest. It must follow CloseWindow.
	OpenWindow(ctx context.Context) error
	// AdvanceWindow lets go of what lies before a position.
	AdvanceWindow(ctx context.Context, to change.LSN) error
	// CloseWindow removes whatever was made to keep changes.
	CloseWindow(ctx context.Context) error

	// Rewind opens a stream that starts in the window, or fails with ErrLeftWindow. Confirming it moves no other.
	Rewind(ctx context.Context, identity state.Source, from change.LSN) (Stream, error)
	// CommittedBy returns the latest time at which an event's transaction can have committed.
	CommittedBy(event *change.Event) time.Time
}

// Reach is how far back a source can be read.
type Reach struct {
	// Lost says why it keeps no window, if it keeps none. The rest is then zero.
	Lost string
	// From is the earliest position at which a stream can start.
	From change.LSN
	// Kept is the earliest WAL that the window keeps, and KeptByReplays also covers the streams that read it.
	// Needed is the earliest that the pipeline would keep without a window. Only a slot has these.
	Kept, KeptByReplays, Needed change.LSN
}

// Lacks says why the source cannot be read from a waypoint on. It returns "" if it can.
func (r Reach) Lacks(start state.Waypoint) string {
	if r.Lost == "" && r.From > start.Position {
		return "the source has let go of its changes"
	}
	return r.Lost
}

// Now implements Window's Now for a source whose catalog this is. The position is read first, so no commit can fall between the two.
func Now(ctx context.Context, of *catalog.Catalog) (now state.Waypoint, err error) {
	now.Position, err = of.WALEnd(ctx)
	if err != nil {
		return now, err
	}
	now.At, err = of.Clock(ctx)
	return now, err
}
