package engine

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/chore"
	"github.com/walrelay/walrelay/pkg/relay/internal/deliver"
	"github.com/walrelay/walrelay/pkg/sinks"
)

const (
	// resendPoll is how often the relay looks for due events while another process may have requeued some, or a look has failed.
	resendPoll = 2 * time.Second
	// longestResendWait bounds the wait for an event's next attempt, which is timed by the store's clock.
	longestResendWait = time.Minute
)

// watchForRequeues has a sink's events looked at again after commits, since a requeue from another process wakes nobody.
func (s *session) watchForRequeues(ctx context.Context, w *worker) error {
	return s.polls.Every(ctx, resendPoll, func() (again bool) {
		chore.Wake(w.rescheduled)
		return false
	})
}

// resendWhenDue gives a Rescheduler its failed events again as they fall due. They
// wait in the store, so they hold up no other event and outlast the relay.
func (s *session) resendWhenDue(life lifetime, w *worker) error {
	for life.streaming.Err() == nil {
		wait, err := s.resendPage(life, w)
		if errors.Is(err, state.ErrFenced) {
			return err
		}
		if err != nil {
			wait = resendPoll
		}
		select {
		case <-life.streaming.Done():
		case <-w.rescheduled:
		case <-time.After(wait):
		}
	}
	return life.streaming.Err()
}

// resendPage resends some of the events that are due, and returns how long it is until the next one is.
func (s *session) resendPage(life lifetime, w *worker) (wait time.Duration, err error) {
	if w.isPaused() {
		return resendPoll, nil
	}
	isDue := state.Selection{Sink: w.name, Waiting: true, NotDead: true, RetryDue: true}
	due, err := s.pipeline.Store.DeadLetters(life.streaming, isDue, state.Page{Entries: 256, Bytes: 4 << 20})
	if err != nil {
		return 0, err
	}
	if len(due) == 0 {
		return s.pipeline.Store.NextRetry(life.streaming, w.name, longestResendWait)
	}

	var resends errgroup.Group
	resends.SetLimit(w.destination.Sink.Rescheduler.Concurrency())
	for _, entry := range due {
		if life.streaming.Err() != nil || w.isPaused() {
			break
		}
		resends.Go(func() error { return s.resend(life.delivering, w, entry) })
	}
	return 0, resends.Wait()
}

// resend makes an entry's next attempt, and stores the outcome.
func (s *session) resend(ctx context.Context, w *worker, entry state.DeadLetter) error {
	failure := s.attemptAgain(ctx, w, entry)
	wait := sinks.WaitOf(failure)
	switch {
	case ctx.Err() != nil, errors.Is(failure, state.ErrFenced), sinks.FaultOf(failure) == sinks.FaultOutage:
		return failure // The event has not had its attempt, so it stays due.
	case failure == nil:
		s.pipeline.Metrics.Sink(w.name).Succeeded.Add(1)
		s.pipeline.Metrics.Table(entry.Table).Delivered.Of(w.name).Add(1)
	case wait == 0:
		s.noteParked(entry, failure)
	}
	return s.term.Reschedule(ctx, entry, failure, wait)
}

func (s *session) attemptAgain(ctx context.Context, w *worker, entry state.DeadLetter) error {
	ctx, cancel := context.WithTimeout(ctx, s.pipeline.AttemptTimeout)
	defer cancel()
	messages, err := w.destination.Revive(ctx, entry, s.watcher)
	if err != nil {
		return err
	}
	return w.destination.Sink.DeliverAll(ctx, deliver.Request{Messages: messages, Fence: s.fence, Attempt: entry.Attempts + 1})
}
