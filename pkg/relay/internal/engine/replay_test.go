package engine

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/walrelay/walrelay/pkg/relay/internal/datatest"
)

func TestAStallLastsOnlyWhileAReplayThatIsNotHeldGetsNowhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s stall
		var lengths []time.Duration
		for _, run := range []struct {
			id     int64
			passed int
			held   bool
		}{{1, 1, false}, {1, 1, false}, {1, 1, false}, {1, 1, true}, {1, 1, false}, {1, 2, false}, {2, 2, false}} {
			lengths = append(lengths, s.length(run.id, datatest.At(run.passed), run.held))
			time.Sleep(time.Second)
		}
		datatest.Prints(t, "the lengths", lengths, "[0s 1s 2s 0s 1s 0s 0s]")
	})
}
