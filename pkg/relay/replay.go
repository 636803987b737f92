package relay

import (
	"context"
	"time"

	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/admin"
)

var (
	// ErrBadReplay means that a ReplayRequest has an unknown sink or table, or times that make no sense.
	ErrBadReplay = admin.ErrBadReplay
	// ErrReplayRefused means that the window does not go back far enough, or that the sink cannot be given a replay.
	ErrReplayRefused = admin.ErrReplayRefused
	// ErrUnknownReplay means that no replay has the id.
	ErrUnknownReplay = admin.ErrUnknownReplay
)

// ReplayRequest asks for past changes to be sent to one event sink again.
type ReplayRequest struct {
	// Since and Until are each how long ago, such as "1h", or a time in RFC 3339. Until defaults to the present.
	Sink, Since, Until string
	// Tables is empty for all that the sink takes.
	Tables []string
}

// ReplayWindow is how far back a replay can go.
type ReplayWindow struct {
	// Length is Config.ReplayWindow.
	Length time.Duration
	// Start is the earliest Since that a request may have. It is zero if there is no window.
	Start time.Time
	// Note says why there is no window, or why it was cut short.
	Note string
}

// Replay is a stored request, and how far it has got.
type Replay struct {
	ID           int64
	Sink         string
	Since, Until time.Time
	Tables       []string
	// State is "pending", "running" and "done" in turn, unless it ends as "canceled" or "failed".
	State string
	// Note is why it waits, or has failed.
	Note string
	// Sent counts the events that the sink has taken, and Parked those that went to the dead-letter queue.
	Sent, Parked int64
	// Reached is the commit time of the last event that was sent.
	Reached time.Time
	// EndedAt is zero while the replay is active.
	RequestedAt, EndedAt time.Time
}

func replayOf(r state.Replay) Replay {
	return Replay{
		ID:          r.ID,
		Sink:        r.Sink,
		Since:       r.Since,
		Until:       r.Until,
		Tables:      r.Tables,
		State:       r.State,
		Note:        r.Note,
		Sent:        r.Sent,
		Parked:      r.Parked,
		Reached:     r.Reached,
		RequestedAt: r.RequestedAt,
		EndedAt:     r.EndedAt,
	}
}

// RequestReplay stores a request, which whichever relay streams carries out. While the same request is active, it returns that one.
func (r *Relay) RequestReplay(ctx context.Context, request ReplayRequest) (Replay, error) {
	stored, err := admin.RequestReplay(ctx, r.pipeline, admin.ReplayRequest(request))
	return replayOf(stored), err
}

// Replay returns one replay as it stands.
func (r *Relay) Replay(ctx context.Context, id int64) (Replay, error) {
	stored, err := admin.FindReplay(ctx, r.pipeline, id)
	return replayOf(stored), err
}

// Replays returns the window, and the active and the latest replays, the newest first.
func (r *Relay) Replays(ctx context.Context) (ReplayWindow, []Replay, error) {
	window, stored, err := admin.Replays(ctx, r.pipeline)
	replays := make([]Replay, len(stored))
	for i := range stored {
		replays[i] = replayOf(stored[i])
	}
	return ReplayWindow(window), replays, err
}

// CancelReplay ends a replay unless it has ended, and returns it as it then stands.
func (r *Relay) CancelReplay(ctx context.Context, id int64) (Replay, error) {
	stored, err := admin.CancelReplay(ctx, r.pipeline, id)
	return replayOf(stored), err
}
