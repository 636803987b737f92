package engine

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/state"
)

const (
	// liveAllowance is how long a live change should wait behind a backfill's rows.
	liveAllowance = 18 * time.Millisecond
	// allowedRoundTrips raises that for a sink whose every write is slow. Smaller chunks would cost it much, and gain it little.
	allowedRoundTrips = 4
	// liveMemory is how long after a live change others are expected.
	liveMemory = 2 * time.Second
)

// liveTraffic remembers when the stream last had a change for a sink.
type liveTraffic struct {
	// commit is that change's transaction. Only the stream's goroutine uses it.
	commit change.LSN
	// seenAt is in Unix nanoseconds.
	seenAt atomic.Int64
}

func (l *liveTraffic) note(event *change.Event) {
	if event.Op == change.Read || event.Position.Commit == l.commit {
		return
	}
	l.commit = event.Position.Commit
	l.seenAt.Store(time.Now().UnixNano())
}

func (l *liveTraffic) isRecent() bool { return time.Since(time.Unix(0, l.seenAt.Load())) < liveMemory }

// feedback describes a delivery that has just ended. The sinks that missed the chunk have left its backfill, and do not count.
func (c *trackedChunk) feedback(besideLiveChanges bool) (feedback state.Feedback) {
	allowance := liveAllowance
	for _, w := range c.addressees {
		if slices.Contains(c.verdict.Missed, w.name) {
			continue
		}
		allowance = max(allowance, allowedRoundTrips*w.lane.RoundTrip())
		feedback.Strained = feedback.Strained || w.lane.HasFailedSince(c.admittedAt)
	}
	if besideLiveChanges {
		feedback.Crowding = float64(time.Since(c.admittedAt)) / float64(allowance)
	}
	return feedback
}
