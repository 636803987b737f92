package relay

import (
	"context"
	"errors"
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
	var l launcher
	for wait := pollInterval; pause.For(ctx, wait) == nil; {
		s := r.session.Load()
		if s == nil {
			continue
		}
		wait = 4 * pollInterval
		if unfinished, unleased, err := r.store.Work(ctx); err == nil && !unfinished {
			rest, l = 0, launcher{}
		} else if began := time.Now(); unleased && began.Sub(last) >= rest && l.launch(ctx, s) {
			last, rest = began, min(max(2*rest, pollInterval), time.Minute)
		}
	}
}

// launcher counts what has gone wrong in a row.
type launcher struct{ failures, overdue int }

// launch reports whether it tried to start jobs.
func (l *launcher) launch(ctx context.Context, s *session) bool {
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
	if planned.Overdue { // they may yet start, so each further set is given longer
		l.overdue = min(l.overdue+1, 5)
		failed(errors.New("jobs that were launched have not reported: see their logs, and check that they can be scheduled"), false)
	}
	attempt, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	started, err := b.Dispatch(attempt, planned.ID, planned.Jobs)
	if err != nil {
		// The same id is safe if only the answer was lost, but a platform may repeat its refusal of one.
		l.failures++
		failed(fmt.Errorf("launch jobs: %w", err), started == 0 && l.failures%4 == 0)
	}
	if started > 0 && s.term.AwaitLaunch(ctx, started, b.DispatchTimeout<<l.overdue) == nil {
		l.failures = 0
		s.log.Info("launched backfill jobs", "jobs", started, "launch", planned.ID)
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
