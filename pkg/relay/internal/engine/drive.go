package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/walrelay/walrelay/pkg/relay/internal/feed"
	"github.com/walrelay/walrelay/pkg/relay/internal/lane"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// newOutlet gives a worker a new, empty queue.
func (s *session) newOutlet(w *worker) *feed.Outlet {
	expendable := func(waited time.Duration) bool {
		if w.lane.FailingFor() > 0 {
			return true
		}
		// Without a second stream, a lane can only come back by restarting everyone's. That is too dear for a sink that is merely slow.
		return waited > feed.Patience && s.engine.canFollow()
	}
	outlet := &feed.Outlet{Queue: feed.NewQueue(w.name), Expendable: expendable}
	w.queue.Store(outlet.Queue)
	return outlet
}

// drive runs a lane for the whole session. The lane is fed from the shared stream
// while it keeps up, and from a stream of its own whenever it has been let go.
func (s *session) drive(life lifetime, w *worker, outlet *feed.Outlet) error {
	defer w.catchingUp.Store(false)
	stopFollowing := func() {}
	for {
		err := s.runShift(life, w, outlet.Queue)
		stopFollowing()
		s.hub.Detach(outlet)
		w.catchingUp.Store(false)

		switch {
		case errors.Is(err, errHalted):
			w.replays.Add(1)
		case errors.Is(err, lane.ErrReplay):
			w.replays.Add(1)
			w.lane.Log.Warn("a batch failed after it was submitted; finding the cause", "error", err)
		case errors.Is(err, lane.ErrCutOff): // It catches up like a lane that has finished its queue.
		case err != nil:
			return err
		}
		if w.rest(life.streaming) != nil || life.streaming.Err() != nil {
			return nil
		}
		outlet, stopFollowing, err = s.feedAgain(life, w)
		if err != nil {
			return err
		}
	}
}

// feedAgain gives a lane its next queue, and returns what stops any stream of its own.
func (s *session) feedAgain(life lifetime, w *worker) (outlet *feed.Outlet, stop func(), err error) {
	if w.overBudget.Load() {
		outlet, err = s.giveUp(life.streaming, w)
		return outlet, func() {}, err
	}
	w.catchingUp.Store(true)
	outlet = s.newOutlet(w)
	stop, err = s.catchUp(life, w, outlet)
	return outlet, stop, err
}

func (s *session) newShift(life lifetime, w *worker, queue *feed.Queue) lane.Shift {
	destination := w.destination
	shift := lane.Shift{
		Queue:     queue,
		Fence:     s.fence,
		Indexes:   s.engine.indexes[w.name],
		Claim:     sinks.Claim{Pipeline: s.pipeline.Name, History: s.history, Term: s.term.Number, Replace: s.afterGap},
		WALEnd:    s.furthestCommit(),
		Preparing: func(ctx context.Context) error { return s.resync.ResumeRebuilds(ctx, w.name) },
		Prepared: func(ctx context.Context) error {
			if err := s.checkBranches(ctx, destination.Sink.Witness); err != nil {
				return err
			}
			return s.resync.Identify(ctx, w.name)
		},
		Delivered: func(ctx context.Context, messages []sinks.Message) {
			destination.ClearOutbox(ctx, s.view.Catalog, messages)
		},
		Detached: func() bool { return queue.Closed() && life.streaming.Err() == nil },
	}
	if !s.engine.config.DeadLetters.Disabled {
		shift.DeadLetters = parking{session: s, worker: w, shaper: destination.Router.NewShaper(s.watcher)}
	}
	if destination.Router.CountsTransactions() {
		shift.Wants = destination.Router.NewUncountedShaper(s.watcher).Sift
		shift.Sift = destination.Router.NewShaper(s.watcher).Sift
	}
	database := s.watcher.Database(s.leader.Identity().PublicationNames())
	overflow := overflow{session: s, worker: w, deadLetters: shift.DeadLetters}
	shift.NewShaper = func() lane.Shaper { return destination.Router.NewShaper(s.watcher).WithJoins(database, overflow) }
	return shift
}

// explainLaneFailure names the sink, and recognizes the failures that are gaps.
func (s *session) explainLaneFailure(w *worker, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errOtherBranch):
		return source.NewForeignGap("sink %s has been fed from %s", w.name, anotherCopy)
	case errors.Is(err, sinks.ErrOtherHistory):
		return source.NewForeignGap("sink %s was being fed from another checkpoint: the database or the state store was replaced, "+
			"or another database uses slot name %q with the same sink", w.name, s.pipeline.Name)
	case errors.Is(err, lane.ErrRewound):
		return source.NewGap("sink %s: %s", w.name, err)
	default:
		return fmt.Errorf("sink %s: %w", w.name, err)
	}
}
