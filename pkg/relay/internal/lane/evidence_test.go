package lane

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/datatest"
	"github.com/walrelay/walrelay/pkg/relay/internal/feed"
	"github.com/walrelay/walrelay/pkg/sinks"
)

var errThrottled = sinks.Throttled(errors.New("too many requests"))

// expectNothingParked lets an outage last for a while, ends it, and checks that the sink has every event.
func expectNothingParked(t *testing.T, outage time.Duration, events int, fail func(n int) error) {
	t.Helper()
	sink := &recorder{}
	withLane(t, sink, func(t *testing.T, r *rig) {
		began := time.Now()
		sink.fail = func(n int) error {
			time.Sleep(10 * time.Millisecond)
			if time.Since(began) > outage {
				return nil
			}
			return fail(n)
		}
		r.put(sequence(1, events)...)
		r.start()
		for time.Since(began) < outage && datatest.At(events).After(r.lane.Cursor().Passed) {
			r.wait(time.Minute)
		}
		datatest.Check(t, r.finish())
		datatest.Prints(t, "parked and taken", []any{r.dead.parked, len(sink.taken)}, fmt.Sprintf("[[] %d]", events))
	})
}

func TestOutageThatBecomesTotalAfterAWitnessParksNothing(t *testing.T) {
	for name, c := range map[string]struct {
		failure error
		events  int
		taken   []int
	}{
		"the only other event":               {errForbidden, 2, []int{2}},
		"the only other event, with a wait":  {errThrottled, 2, []int{2}},
		"the last of a few":                  {errForbidden, 5, []int{5}},
		"three of many":                      {errForbidden, 12, []int{2, 3, 4}},
		"one of a few, for no known reason":  {errOdd, 5, []int{5}},
		"one of many, for no known reason":   {errOdd, 12, []int{9}},
		"one of a great many, for no reason": {errOdd, 150, []int{17}},
	} {
		t.Run(name, func(t *testing.T) {
			expectNothingParked(t, 15*time.Minute, c.events, func(n int) error {
				if slices.Contains(c.taken, n) {
					return nil
				}
				return c.failure
			})
		})
	}
}

func TestSinkWithOneLiveServerAmongManyParksNothing(t *testing.T) {
	for _, failure := range []error{errOdd, errForbidden, errThrottled} {
		for _, servers := range []int{2, 3, 4, 9, 12, 19} {
			t.Run(fmt.Sprint(failure, " from all but one of ", servers), func(t *testing.T) {
				requests := 0
				expectNothingParked(t, 30*time.Minute, 60, func(int) error {
					requests++
					if requests%servers == 0 {
						return nil
					}
					return failure
				})
			})
		}
	}
}

func TestEventThatIsAlwaysAskedToWaitIsParkedInTheEnd(t *testing.T) {
	for _, failure := range []error{errThrottled, sinks.RetryAfter(errThrottled, time.Minute), sinks.RetryAfter(errOdd, time.Minute)} {
		sink := &recorder{}
		withLane(t, sink, func(t *testing.T, r *rig) {
			var notBefore time.Time
			sink.fail = func(n int) error {
				if time.Now().Before(notBefore) {
					t.Errorf("event %d came %s too soon", n, time.Until(notBefore))
				}
				err := failing(failure, 1, 3)(n)
				notBefore = time.Now().Add(sinks.WaitOf(err))
				return err
			}
			r.put(sequence(1, 20)...)
			r.start()
			r.wait(4 * time.Minute)
			datatest.Prints(t, "taken out of turn in the first minutes", sink.taken, "[]")
			datatest.Check(t, r.finish())
			datatest.Prints(t, "parked and taken", []any{r.dead.parked, len(sink.taken)}, "[[1 3] 18]")
		})
	}
}

// tokenBucket returns a recorder's fail that takes one event in each period. retryAfter turns the time until the next into a wait.
func tokenBucket(period time.Duration, retryAfter func(left time.Duration) time.Duration) func(int) error {
	var next time.Time
	return func(int) error {
		if left := time.Until(next); left > 0 {
			return sinks.RetryAfter(errThrottled, retryAfter(left))
		}
		next = time.Now().Add(period)
		return nil
	}
}

func TestTokenBucketParksNothing(t *testing.T) {
	for name, retryAfter := range map[string]func(time.Duration) time.Duration{
		"no wait":               func(time.Duration) time.Duration { return 0 },
		"the right wait":        func(left time.Duration) time.Duration { return left },
		"a wait just too short": func(left time.Duration) time.Duration { return left * 99 / 100 },
		"always a second":       func(time.Duration) time.Duration { return time.Second },
		"always three minutes":  func(time.Duration) time.Duration { return 3 * time.Minute },
	} {
		t.Run(name, func(t *testing.T) {
			for _, period := range []time.Duration{time.Second, 330 * time.Second} {
				expectNothingParked(t, time.Hour, 30, tokenBucket(period, retryAfter))
			}
		})
	}
}

func TestCandidatesDoNotUseUpTheSuspectsTokens(t *testing.T) {
	const period = time.Minute
	bucket := tokenBucket(period, func(left time.Duration) time.Duration { return left })
	trialHasBegun := false
	expectNothingParked(t, time.Hour, 30, func(n int) error {
		// Another client takes every token until then, so the first one that is left goes to a candidate.
		trialHasBegun = trialHasBegun || n != 1
		if !trialHasBegun {
			return sinks.RetryAfter(errThrottled, period)
		}
		return bucket(n)
	})
}

func TestRandomRateLimitParksNothing(t *testing.T) {
	for seed := range uint64(9) {
		random := rand.New(rand.NewPCG(seed, 0))
		oneIn := 2 + 3*int(seed)
		wait := time.Duration(seed%3) * 20 * time.Second
		expectNothingParked(t, 30*time.Minute, 100, func(int) error {
			if random.IntN(oneIn) == 0 {
				return nil
			}
			return sinks.RetryAfter(errThrottled, wait)
		})
	}
}

func TestShardThatIsDownParksOnlySoManyEventsInAnHour(t *testing.T) {
	sink := &recorder{}
	withLane(t, sink, func(t *testing.T, r *rig) {
		began := time.Now()
		sink.fail = func(n int) error {
			if n%10 == 1 && time.Since(began) < 90*time.Minute {
				return errForbidden
			}
			return nil
		}
		r.put(sequence(1, 1500)...)
		r.start()
		r.wait(55 * time.Minute)
		datatest.Prints(t, "parked in the first hour", len(r.dead.parked), "50")
		datatest.Mentions(t, r.lane.Failure(), "50 events have been parked for such failures within an hour")
		datatest.Mentions(t, r.lane.Failure(), "this is taken for an outage until 01:00 UTC")

		r.wait(30 * time.Minute)
		datatest.Prints(t, "parked by the second hour", len(r.dead.parked), "100")
		datatest.Check(t, r.finish())
		datatest.Prints(t, "parked and taken", []int{len(r.dead.parked), len(sink.taken)}, "[100 1400]")
	})
}

func TestSuspectAtTheEndOfADetachedQueueAsksForMoreEvents(t *testing.T) {
	sink := &recorder{fail: failing(errForbidden, 2)}
	withLane(t, sink, func(t *testing.T, r *rig) {
		r.shift.Detached = r.shift.Queue.Closed
		if err := r.deliver(1, 2, 3); !errors.Is(err, ErrCutOff) {
			t.Fatalf("the shift ended with %v", err)
		}
		r.newQueue()
		r.shift.Detached = r.shift.Queue.Closed
		datatest.Check(t, r.deliver(2, 3, 4, 5))
		datatest.Prints(t, "taken and parked", [][]int{sink.taken, r.dead.parked}, "[[1 3 4 5] [2]]")
	})
}

func TestOneWitnessIsEnoughInAFullQueue(t *testing.T) {
	sink := &recorder{fail: failing(errForbidden, 1)}
	withLane(t, sink, func(t *testing.T, r *rig) {
		copyRows := func(*change.Table) feed.Plan { return feed.Plan{Need: feed.NeedRows} }
		r.writer = feed.NewWriter(copyRows, func(span feed.Span) error { return r.shift.Queue.PutWhenRoom(t.Context(), span) })
		huge := change.Event{Position: datatest.At(1), Op: change.Insert, Table: table, New: datatest.Row(strings.Repeat("x", 7<<20))}
		datatest.Check(t, r.writer.Change(&huge))
		r.shift.Detached = r.shift.Queue.Closed
		datatest.Check(t, r.deliver(2))
		datatest.Prints(t, "taken and parked", [][]int{sink.taken, r.dead.parked}, "[[2] [1]]")
	})
}
