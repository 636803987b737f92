package monitor

import (
	"errors"
	"testing"
	"time"

	"github.com/walrelay/walrelay/pkg/relay/health"
)

func TestOnlyASinkThatWaitsForTheSourceIsStalled(t *testing.T) {
	well := health.Snapshot{State: health.Streaming}
	silent := health.Snapshot{State: health.Streaming, Failures: []error{errors.New("silent")}}
	retrying := health.Snapshot{State: health.Retrying}
	for name, c := range map[string]struct {
		relay health.Snapshot
		sink  health.Sink
		want  SinkState
	}{
		"a silent source":              {silent, health.Sink{Lag: time.Minute}, sinkStalled},
		"a lost stream":                {retrying, health.Sink{Lag: time.Minute}, sinkStalled},
		"a lost stream with no lag":    {retrying, health.Sink{}, sinkIdle},
		"lag with no known cause":      {well, health.Sink{Lag: time.Minute}, sinkBehind},
		"a slow sink beside a fault":   {silent, health.Sink{Lag: time.Minute, Queued: 9}, sinkBehind},
		"a dead sink beside a fault":   {silent, health.Sink{Lag: time.Minute, Failure: errors.New("down")}, sinkFailing},
		"a paused sink beside a fault": {silent, health.Sink{Lag: time.Minute, PausedAt: time.Now()}, sinkPaused},
	} {
		if got := stateOf(c.relay, c.sink, 0); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
