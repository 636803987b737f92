package lane

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/walrelay/walrelay/pkg/relay/internal/datatest"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// settler applies each write after a delay, whole or not at all.
type settler struct {
	delay time.Duration
	// A write that holds one of the bad events fails with failure.
	bad     []int
	failure error

	tasks      []task
	mostAtOnce int
	applied    []int
}

type task struct {
	numbers []int
	due     time.Time
}

func (s *settler) Write(_ context.Context, messages []sinks.Message) (int, error) {
	submitted := task{due: time.Now().Add(s.delay)}
	for i := range messages {
		submitted.numbers = append(submitted.numbers, numberOf(&messages[i]))
	}
	s.tasks = append(s.tasks, submitted)
	s.mostAtOnce = max(s.mostAtOnce, len(s.tasks))
	return len(messages), nil
}

func (s *settler) Settle(context.Context) (settlement sinks.Settlement, err error) {
	for len(s.tasks) > 0 && !s.tasks[0].due.After(time.Now()) {
		numbers := s.tasks[0].numbers
		if slices.ContainsFunc(numbers, func(n int) bool { return slices.Contains(s.bad, n) }) {
			s.tasks = nil
			settlement.Failure = s.failure
			break
		}
		s.applied = append(s.applied, numbers...)
		s.tasks = s.tasks[1:]
		settlement.Succeeded++
	}
	return settlement, nil
}

func TestCursorWaitsForASettlementHoweverLongItTakes(t *testing.T) {
	sink := &settler{delay: 2 * policy.AttemptTimeout}
	withLane(t, sink, func(t *testing.T, r *rig) {
		r.put(1, 2)
		r.start()
		r.wait(sink.delay - time.Second)
		r.expectPassed(0)
		datatest.Check(t, r.finish())
		r.expectPassed(2)
		datatest.Prints(t, "applied", sink.applied, "[1 2]")
	})
}

func TestBacklogIsSubmittedWithoutWaiting(t *testing.T) {
	sink := &settler{delay: time.Second}
	withLane(t, sink, func(t *testing.T, r *rig) {
		r.put(sequence(1, 1000)...)
		r.start()
		r.wait(sink.delay / 2)
		r.expectPassed(0)
		r.wait(sink.delay)
		r.expectPassed(1000)
		datatest.Check(t, r.finish())
		datatest.Prints(t, "writes at once, and events counted", []any{sink.mostAtOnce, r.lane.counts.Succeeded.Load()}, "[5 1000]")
	})
}

func TestFailureInABacklogIsReplayedOnceAndOnlyItsEventsAreParked(t *testing.T) {
	for seed := range uint64(8) {
		random := rand.New(rand.NewPCG(seed, 0))
		bad := []int{1 + random.IntN(300), 301 + random.IntN(300)}
		sink := &settler{delay: 10 * time.Millisecond, bad: bad, failure: errRejected}
		withLane(t, sink, func(t *testing.T, r *rig) {
			if err := r.deliver(sequence(1, 600)...); !errors.Is(err, ErrStartOver) {
				t.Fatalf("seed %d: the first shift ended with %v", seed, err)
			}
			r.expectPassed(len(sink.applied))

			r.newQueue()
			datatest.Check(t, r.deliver(sequence(1, 600)...))
			good := slices.DeleteFunc(sequence(1, 600), func(n int) bool { return slices.Contains(bad, n) })
			datatest.Prints(t, fmt.Sprint("applied with seed ", seed), sink.applied, fmt.Sprint(good))
			datatest.Prints(t, fmt.Sprint("parked with seed ", seed), r.dead.parked, fmt.Sprint(bad))
		})
	}
}

func TestCandidateCountsOnlyOnceItHasSettled(t *testing.T) {
	sink := &settler{bad: []int{1, 2}, failure: errOdd}
	withLane(t, sink, func(t *testing.T, r *rig) {
		r.put(1, 2)
		r.start()
		r.wait(time.Minute)
		r.expectPassed(0)
		r.put(3)
		datatest.Check(t, r.finish())
		datatest.Prints(t, "applied and parked", [][]int{sink.applied, r.dead.parked}, "[[3] [1 2]]")
	})
}
