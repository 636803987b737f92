package engine

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/deliver"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// resendPoll is the longest wait between two looks for due events, since a requeue from another process wakes nobody.
const resendPoll = 2 * time.Second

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
		return s.pipeline.Store.NextRetry(life.streaming, w.name, resendPoll)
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
