package relay

import (
	"context"
	"fmt"
	"time"

	"github.com/walrelay/walrelay/pkg/internal/pause"
)

// launchJobs starts jobs whenever there is backfill work that none has leased,
// which includes a dead job's once its leases have run out.
func (r *Relay) launchJobs(ctx context.Context) {
	const pollInterval = 250 * time.Millisecond
	// rest grows while launches follow each other closely, as they do when jobs keep failing.
	var rest time.Duration
	var last time.Time
	for wait := pollInterval; pause.For(ctx, wait) == nil; {
		s := r.session.Load()
		if s == nil {
			continue
		}
		wait = 4 * pollInterval
		if unfinished, unleased, err := r.store.Work(ctx); err == nil && !unfinished {
			rest = 0
		} else if began := time.Now(); unleased && began.Sub(last) >= rest && s.launch(ctx) {
			last, rest = began, min(max(2*rest, pollInterval), time.Minute)
		}
	}
}

// launch reports whether it tried to start jobs.
func (s *session) launch(ctx context.Context) bool {
	b := s.config.Backfill
	failed := func(err error, abandon bool) {
		if err != nil && ctx.Err() == nil {
			s.log.Warn("backfill jobs failed; more start if work is left", "error", err)
			_ = s.term.NoteLaunchFailure(ctx, "retrying: "+err.Error(), abandon) // the checkpoints report the store's trouble
		}
	}
	if b.Dispatch == nil {
		failed(b.Launch(ctx), false)
		return true
	}
	planned, err := s.term.PlanLaunch(ctx, b.Jobs)
	if planned == nil || err != nil {
		return false
	}
	if planned.Overdue {
		failed(fmt.Errorf("jobs that were launched did not report within %s: see their logs, and check that they can be scheduled", b.DispatchTimeout), false)
	}
	attempt, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if err := b.Dispatch(attempt, planned.ID, planned.Jobs); err != nil {
		failed(fmt.Errorf("launch jobs: %w", err), true)
	} else if s.term.AwaitLaunch(ctx, b.DispatchTimeout) == nil {
		s.log.Info("launched backfill jobs", "jobs", planned.Jobs, "launch", planned.ID)
	}
	return true
}

// sweep clears the store of what dead jobs left behind.
func (s *session) sweep(ctx context.Context) error {
	return every(ctx, time.Minute, func() error {
		_ = s.term.Sweep(ctx) // the checkpoints report the store's trouble
		return nil
	})
}
