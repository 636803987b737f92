package lane

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/datatest"
	"github.com/walrelay/walrelay/pkg/relay/internal/deliver"
	"github.com/walrelay/walrelay/pkg/relay/internal/feed"
	"github.com/walrelay/walrelay/pkg/sinks"
)

func TestEveryEventIsTakenOrParkedOnceAndInOrder(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		var good, bad []int
		for n := 1; n <= 80; n++ {
			if random.IntN(10) == 0 {
				bad = append(bad, n)
			} else {
				good = append(good, n)
			}
		}
		sink := &recorder{}
		withLane(t, sink, func(t *testing.T, r *rig) {
			r.lane.MaxEvents = 1 + random.IntN(30)
			sink.fail = func(n int) error {
				if !datatest.At(n).After(r.lane.Cursor().Passed) {
					t.Errorf("seed %d: the cursor passed event %d before the sink had it", seed, n)
				}
				if random.IntN(8) == 0 {
					return errDown
				}
				return failing(errRejected, bad...)(n)
			}
			datatest.Check(t, r.deliver(sequence(1, 80)...))
			datatest.Prints(t, fmt.Sprint("taken with seed ", seed), sink.taken, fmt.Sprint(good))
			datatest.Prints(t, fmt.Sprint("parked with seed ", seed), r.dead.parked, fmt.Sprint(bad))
			r.expectPassed(80)
		})
	}
}

func TestOutageHoldsTheCursorAndEndsWhenTheSinkIsBack(t *testing.T) {
	var down atomic.Bool
	sink := &pingedRecorder{down: &down}
	sink.fail = func(n int) error {
		if n == 2 && len(sink.writes) == 1 {
			down.Store(true)
		}
		return sink.Ping(t.Context())
	}
	withLane(t, sink, func(t *testing.T, r *rig) {
		r.put(1, 2, 3)
		r.start()
		r.wait(5 * time.Minute)
		r.expectPassed(1)
		datatest.Mentions(t, r.lane.Failure(), "the sink is down")
		datatest.Prints(t, "failing for, and lag", []time.Duration{r.lane.FailingFor(), r.lane.Lag(time.Time{})}, "[5m0s 5m0s]")

		down.Store(false)
		r.wait(probeInterval) // That is far less than the open breaker's wait.
		r.expectPassed(3)
		r.wait(time.Second)
		datatest.Mentions(t, r.lane.Failure(), "")
		_, last := r.lane.LastError()
		datatest.Mentions(t, last, "the sink is down")
		datatest.Prints(t, "failing for, and lag", []time.Duration{r.lane.FailingFor(), r.lane.Lag(time.Time{})}, "[0s 0s]")

		down.Store(true)
		r.wait(2 * probeInterval)
		datatest.Mentions(t, r.lane.Failure(), "the sink is down") // An idle lane notices too.
		datatest.Check(t, r.finish())
		datatest.Prints(t, "taken and parked", [][]int{sink.taken, r.dead.parked}, "[[1 2 3] []]")
	})
}

// pingedRecorder is a recorder whose probe fails while down is set.
type pingedRecorder struct {
	recorder
	down *atomic.Bool
}

func (s *pingedRecorder) Ping(context.Context) error {
	if s.down.Load() {
		return errDown
	}
	return nil
}

func TestSinkIsLeftAloneForAsLongAsItAsks(t *testing.T) {
	sink := &recorder{fail: failing(sinks.RetryAfter(errOdd, time.Minute), 1)}
	withLane(t, sink, func(t *testing.T, r *rig) {
		r.put(1, 2)
		r.start()
		r.wait(150 * time.Second)
		close(r.ending)
		if err := r.finish(); !errors.Is(err, ErrStopped) {
			t.Errorf("the shift ended with %v", err)
		}
		datatest.Prints(t, "writes, and events taken", [][]int{sink.writes, sink.taken}, "[[2 1 1] []]")
		r.expectPassed(0)
	})
}

type closedFence struct{}

func (closedFence) Check(context.Context) error          { return state.ErrFenced }
func (closedFence) Wrote(*deliver.Sink, []sinks.Message) {}

func TestErrorsThatWaitingCannotMendEndTheShift(t *testing.T) {
	for _, final := range []error{sinks.Fatal(errOdd), sinks.ErrFenced, sinks.ErrOtherHistory} {
		withLane(t, &recorder{fail: failing(final, 2)}, func(t *testing.T, r *rig) {
			if err := r.deliver(1, 2, 3); !errors.Is(err, final) || len(r.dead.parked) > 0 {
				t.Errorf("%v ended the shift with %v, and parked %v", final, err, r.dead.parked)
			}
			r.expectPassed(1)
		})
	}
	sink := &recorder{}
	withLane(t, sink, func(t *testing.T, r *rig) {
		r.shift.Fence = closedFence{}
		if err := r.deliver(1); !errors.Is(err, state.ErrFenced) || len(sink.writes) > 0 {
			t.Errorf("a replaced relay made %d writes, and ended with %v", len(sink.writes), err)
		}
	})
}

func TestReplayRepeatsNothingAndProgressMovesTheCursor(t *testing.T) {
	sink := &recorder{}
	withLane(t, sink, func(t *testing.T, r *rig) {
		var told int
		r.shift.Delivered = func(_ context.Context, messages []sinks.Message) { told += len(messages) }
		datatest.Check(t, r.deliver(1, 2))
		r.newQueue()
		r.put(1, 2, 3)
		r.writer.Progress(datatest.At(9).Commit)
		datatest.Check(t, r.writer.Flush())
		datatest.Check(t, r.deliver())
		datatest.Prints(t, "taken, and told of", []any{sink.taken, told}, "[[1 2 3] 3]")
		datatest.Prints(t, "cursor", r.lane.Cursor(), "{0/48:0 0/18:1}")
	})
}

func TestControlsKeepTheirPlaceAmongTheEvents(t *testing.T) {
	sink := &recorder{fail: failing(errRejected, 5)}
	withLane(t, sink, func(t *testing.T, r *rig) {
		r.lane.Resume("history", state.Cursor{Passed: datatest.At(1)}, false)
		remove := func(n int) {
			datatest.Check(t, r.writer.Control(feed.Control{Kind: feed.Remove, Position: datatest.At(n)}))
		}
		remove(1)
		r.put(2)
		remove(3)
		r.put(4)
		remove(5)
		remove(6)
		datatest.Check(t, r.deliver())
		datatest.Prints(t, "taken and parked", [][]int{sink.taken, r.dead.parked}, "[[2 3 4 6] [5]]")
		r.expectPassed(6)
	})
}

func TestCursorDoesNotPassAnEventThatIsHalfWritten(t *testing.T) {
	sink := &recorder{}
	sink.fail = func(int) error {
		if slices.Contains(sink.taken, 2) {
			return errDown
		}
		return nil
	}
	withLane(t, sink, func(t *testing.T, r *rig) {
		r.shape = func(in sinks.Message) ([]sinks.Message, error) { return []sinks.Message{in, in}, nil }
		r.put(1, 2)
		r.start()
		r.wait(time.Minute)
		datatest.Prints(t, "taken", sink.taken, "[1 1 2]")
		if !datatest.At(2).After(r.lane.Cursor().Passed) {
			t.Errorf("the cursor is %v", r.lane.Cursor())
		}
	})
}

func TestLingerFillsABatch(t *testing.T) {
	sink := &recorder{}
	withLane(t, sink, func(t *testing.T, r *rig) {
		r.lane.Linger = 100 * time.Millisecond
		r.lane.MaxEvents = 3
		r.start()
		for n := 1; n <= 4; n++ {
			r.put(n)
			r.wait(10 * time.Millisecond)
		}
		r.expectPassed(3)
		r.wait(100 * time.Millisecond)
		r.expectPassed(4)
		datatest.Check(t, r.finish())
		datatest.Prints(t, "writes", sink.writes, "[3 1]")
	})
}

func TestResumeKeepsOwnProgressOnlyInAnUnbrokenRun(t *testing.T) {
	for _, c := range []struct {
		history      string
		stored, want int
		interrupted  bool
	}{
		{history: "a", stored: 2, want: 5},
		{history: "a", stored: 7, want: 7},
		{history: "a", stored: 2, want: 2, interrupted: true},
		{history: "b", stored: 2, want: 2},
	} {
		withLane(t, &recorder{}, func(_ *testing.T, r *rig) {
			r.lane.Resume("a", state.Cursor{Passed: datatest.At(5)}, false)
			r.lane.Resume(c.history, state.Cursor{Passed: datatest.At(c.stored)}, c.interrupted)
			r.expectPassed(c.want)
		})
	}
}

func TestRestartLiesBeforeATransactionWhoseStartIsUnknown(t *testing.T) {
	withLane(t, &recorder{}, func(t *testing.T, r *rig) {
		var restarts []change.LSN
		for _, commit := range []change.LSN{0x10, 0x2F, 0x4F} {
			r.lane.pass(change.Position{Commit: commit, Ordinal: 1})
			restarts = append(restarts, r.lane.Restart())
		}
		datatest.Prints(t, "restarts", restarts, "[0/10 0/10 0/30]")
	})
}

// countingShaper counts the calls of ReleaseBuffers.
type countingShaper struct {
	shaperFunc
	releases atomic.Int32
}

func (s *countingShaper) ReleaseBuffers() { s.releases.Add(1) }

func TestBuffersAreReleasedOnlyWhileTheLaneIsIdle(t *testing.T) {
	withLane(t, &recorder{}, func(t *testing.T, r *rig) {
		shaper := &countingShaper{shaperFunc: r.shape}
		r.shift.NewShaper = func() Shaper { return shaper }
		r.start()
		for n := 1; n <= 9; n++ {
			r.put(n)
			r.wait(probeInterval / 3)
		}
		datatest.Prints(t, "releases while busy", shaper.releases.Load(), "0")

		r.wait(2 * probeInterval)
		if shaper.releases.Load() == 0 {
			t.Error("an idle lane has kept its buffers")
		}
		datatest.Check(t, r.finish())
	})
}
