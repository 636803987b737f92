// Package chore has the loops of background work, and remembers whether that work is failing.
package chore

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"
)

// Every calls do at each interval until it fails or ctx is done.
func Every(ctx context.Context, interval time.Duration, do func() error) error {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
			if err := do(); err != nil {
				return err
			}
		}
	}
}

// Outcome is the last result of something that is tried over and over. Its zero value is a success.
type Outcome struct {
	last atomic.Pointer[error]
}

// Failure returns why the last try failed, or nil.
func (o *Outcome) Failure() error {
	if err := o.last.Load(); err != nil {
		return *err
	}
	return nil
}

// Record notes a try's result. It logs only the first failure and the recovery.
func (o *Outcome) Record(log *slog.Logger, activity string, err error) {
	wasFailing := o.Failure() != nil
	switch {
	case err != nil && !wasFailing:
		log.Warn(activity+" is failing; retrying", "error", err)
	case err == nil && wasFailing:
		log.Info(activity + " works again")
	}
	o.last.Store(&err)
}

// Wake signals a channel of capacity one without waiting. A signal that is already there will do.
func Wake(sleeper chan<- struct{}) {
	select {
	case sleeper <- struct{}{}:
	default:
	}
}
