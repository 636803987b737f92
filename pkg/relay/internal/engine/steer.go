package engine

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/chore"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
)

const orderInterval = time.Second

// followOrders does what commands have stored for the relay, and stores what those need to know.
// It ends the session once the pipeline has been paused for an upgrade.
func (s *session) followOrders(ctx context.Context) error {
	var err error
	isPending := func() bool { return err != nil || s.hasAnswers() }
	poller := s.polls.NewPoller()
	for poller.Wait(ctx, orderInterval, isPending) == nil {
		attempt, cancel := context.WithTimeout(ctx, s.pipeline.AttemptTimeout)
		err = s.obey(attempt)
		cancel()
		// keepCheckpoints reports the store's outages.
		if errors.Is(err, source.ErrPaused) || errors.Is(err, state.ErrFenced) {
			return err
		}
	}
	return ctx.Err()
}

// hasAnswers reports whether any worker has an answer to store. It asks no server.
func (s *session) hasAnswers() bool {
	s.steering.Lock()
	defer s.steering.Unlock()
	return slices.ContainsFunc(s.engine.workers, (*worker).hasAnswer)
}

func (s *session) obey(ctx context.Context) error {
	// Without the lock, what is read here could replace a gap that has been recorded since.
	s.steering.Lock()
	defer s.steering.Unlock()
	orders, err := s.pipeline.Store.Orders(ctx)
	if err != nil {
		return err
	}
	if orders.Upgrading {
		return source.ErrPaused
	}
	for _, w := range s.engine.workers {
		w.steer(orders.Steering[w.name])
		if !w.hasAnswer() {
			continue
		}
		if _, err := s.term.Steer(ctx, w.name, w.report); err != nil {
			return err
		}
	}
	return nil
}

// hasAnswer reports whether something has become of the sink that the store lacked when it was last read.
func (w *worker) hasAnswer() bool {
	stored := *w.steering.Load()
	answered := stored
	w.report(&answered)
	return !reflect.DeepEqual(answered, stored)
}

// steer adopts what the store has.
func (w *worker) steer(stored state.Steering) {
	before := w.steering.Swap(&stored)
	switch {
	case stored.IsPaused() && !before.IsPaused():
		w.lane.Log.Info("the sink is paused; its changes wait in the source")
	case !stored.IsPaused() && before.IsPaused():
		w.lane.Log.Info("the sink is resumed")
	}
	skip, _ := change.ParsePosition(stored.Skip) // No event has the zero position.
	w.lane.Skip(skip)
	chore.Wake(w.news)
}

// forgetSteering drops what the worker knew as the leader. A standby does not follow the store, so that would go stale.
func (w *worker) forgetSteering() { w.steering.Store(&state.Steering{}) }

// report writes the relay's part of a sink's steering.
func (w *worker) report(steering *state.Steering) {
	if w.resting.Load() && steering.PausedAt.Equal(w.steering.Load().PausedAt) {
		steering.HaltedFor = steering.PausedAt
	}

	steering.Stuck = nil
	if stuck := w.lane.Stuck(); stuck != nil {
		steering.Stuck = &state.Stuck{Event: stuck.Event.String(), Table: stuck.Table}
	}

	skip, err := change.ParsePosition(steering.Skip)
	if err != nil {
		return // Nothing is to be skipped.
	}
	outcome := w.lane.Skip(skip)
	if outcome == nil {
		return
	}
	steering.Skipped = &state.SkipOutcome{Event: steering.Skip, Parked: outcome.Parked}
	steering.Skip = ""
	if outcome.Refusal != nil {
		steering.Skipped.Refusal = outcome.Refusal.Error()
		return
	}
	steering.Stuck = nil // What was read above may be the event that has just been parked.
}

func (w *worker) isPaused() bool { return w.steering.Load().IsPaused() }

// mustHalt reports whether the lane is to stop writing.
func (w *worker) mustHalt() bool { return w.isPaused() || w.overBudget.Load() }
