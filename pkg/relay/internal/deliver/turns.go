package deliver

import (
	"context"
	"errors"
	"fmt"

	"github.com/walrelay/walrelay/pkg/sinks"
)

var errBusy = errors.New("the sink is busy with other work of this relay")

// turns keeps the contract's promise that a sink serves one goroutine at a time. A lane
// normally has its sink to itself, but a program may diagnose or prune the relay that streams.
// It is a channel rather than a mutex so that a wait can end with its context.
type turns chan struct{}

func (t turns) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	default:
	}
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return sinks.Unavailable(fmt.Errorf("%w: %w", errBusy, ctx.Err()))
	}
}

func (t turns) release() { <-t }

// inTurn waits for a turn, and makes one call in it. If the call fails, the sink may be renewed.
func inTurn[Result any](ctx context.Context, s *Sink, call func(*instance) (Result, error)) (Result, error) {
	if err := s.turns.take(ctx); err != nil {
		var none Result
		return none, err
	}
	defer s.turns.release()
	current := s.takeUpNewest()
	result, err := call(current)
	return result, s.renewAfter(ctx, current, err)
}

// do is inTurn for a call that has no result.
func (s *Sink) do(ctx context.Context, call func(*instance) error) error {
	_, err := inTurn(ctx, s, func(current *instance) (struct{}, error) { return struct{}{}, call(current) })
	return err
}

// AwaitIdle returns once the calls to the sink that were under way, or waiting for their turn, have ended.
func (s *Sink) AwaitIdle(ctx context.Context) error {
	if err := s.turns.take(ctx); err != nil {
		return err
	}
	s.turns.release()
	return nil
}
