package monitor

import (
	"slices"
	"time"

	"github.com/walrelay/walrelay/pkg/relay/health"
)

// SinkState is the one word that matters most about a sink. docs/dashboard.md says what each means.
type SinkState string

const (
	sinkGap        SinkState = "gap"
	sinkPaused     SinkState = "paused"
	sinkStalled    SinkState = "stalled"
	sinkIdle       SinkState = "idle"
	sinkFailing    SinkState = "failing"
	sinkStale      SinkState = "stale"
	sinkCatchingUp SinkState = "catching_up"
	sinkBehind     SinkState = "behind"
	sinkParked     SinkState = "parked"
	sinkSyncing    SinkState = "syncing"
	sinkHealthy    SinkState = "healthy"
)

// longLag is more than a sink that keeps up ever lags.
const longLag = 3 * time.Second

func stateOf(snapshot health.Snapshot, sink health.Sink, parked int) SinkState {
	hasCopy := func(state health.SyncState) bool {
		return slices.ContainsFunc(snapshot.Copies, func(c health.Copy) bool { return c.Sink == sink.Name && c.State == state })
	}
	switch {
	case snapshot.State == health.Standby:
		return sinkIdle // Only the relay that streams knows how the sink fares.
	case sink.Gap != nil:
		return sinkGap
	case !sink.PausedAt.IsZero():
		return sinkPaused
	case waitsForSource(snapshot, sink):
		return sinkStalled
	case snapshot.State != health.Streaming:
		return sinkIdle
	case sink.Failure != nil:
		return sinkFailing
	case hasCopy(health.Stale):
		return sinkStale
	case sink.CatchingUp:
		return sinkCatchingUp
	case sink.Lag >= longLag:
		return sinkBehind
	case parked > 0:
		return sinkParked
	case hasCopy(health.Syncing):
		return sinkSyncing
	default:
		return sinkHealthy
	}
}

// waitsForSource reports whether a sink lags although it has taken all that was read, while the relay knows of a cause.
func waitsForSource(snapshot health.Snapshot, sink health.Sink) bool {
	if sink.Lag < longLag || sink.Failure != nil {
		return false
	}
	if snapshot.State == health.Retrying {
		return true
	}
	return len(snapshot.Failures) > 0 && sink.Queued == 0 && !sink.CatchingUp
}
