package engine

import (
	"context"
	"time"

	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/health"
	"github.com/walrelay/walrelay/pkg/relay/internal/pipeline"
	"github.com/walrelay/walrelay/pkg/relay/internal/tables"
)

// Health takes a snapshot. It asks no server.
func (e *Engine) Health() health.Snapshot {
	snapshot := e.Condition()
	snapshot.Tables = e.pipeline.Metrics.Tables()
	return snapshot
}

// Condition is Health without the tables' counts, which a probe does not need and of which there may be thousands.
func (e *Engine) Condition() health.Snapshot {
	now := e.phase.Load()
	snapshot := health.Snapshot{State: now.state, Idle: now.idle, Started: e.started.Load(), DeadLetters: *e.deadLetters.Load()}
	snapshot.WALBudget = e.pipeline.WALBudget
	for _, w := range e.workers {
		sink := e.sinkHealth(w, now.state)
		if now.state == health.Retrying { // Changes that were waiting when the stream was lost are still waiting.
			sink.Lag = w.lag()
		}
		snapshot.Sinks = append(snapshot.Sinks, sink)
	}
	if now.session != nil {
		now.session.describe(&snapshot)
	}
	return snapshot
}

func (e *Engine) sinkHealth(w *worker, relayState health.State) health.Sink {
	sink := e.pipeline.Metrics.SinkHealth(w.name)
	steering := w.steering.Load()
	sink.PausedAt = steering.PausedAt
	sink.Gap = pipeline.GapOf(*steering)
	// A lane that is paused, or whose relay stands by, no longer tries its sink, so its last failure may be long over.
	if !steering.IsPaused() && relayState != health.Standby {
		sink.Failure = w.lane.Failure()
		sink.Stuck = w.lane.Stuck()
	}
	sink.RecentErrors = w.lane.RecentErrors()
	sink.LastErrorAt, sink.LastError = w.lane.LastError()
	sink.CatchingUp = w.catchingUp.Load()
	sink.Passed = w.lane.Cursor().Passed.Commit
	return sink
}

// describe adds what only a streaming relay knows.
func (s *session) describe(snapshot *health.Snapshot) {
	s.describeSource(snapshot)
	s.describeCopies(snapshot)
	for _, failure := range []error{s.saving.Failure(), s.checking.Failure(), s.identities.Failure()} {
		if failure != nil {
			snapshot.Failures = append(snapshot.Failures, failure)
		}
	}
	snapshot.Failures = append(snapshot.Failures, s.watcher.Problems()...)
	for _, gap := range s.watcher.Gaps() {
		snapshot.TableGaps = append(snapshot.TableGaps, tables.Describe(gap))
	}
}

// describeSource adds how the source is doing, and how far each sink is behind it.
func (s *session) describeSource(snapshot *health.Snapshot) {
	for _, failure := range []error{s.pulse.outcome.Failure(), s.pulse.waits.Failure(), s.leader.Failure()} {
		if failure != nil {
			snapshot.Failures = append(snapshot.Failures, failure)
		}
	}

	polled := s.pulse.state.Load()
	snapshot.RetainedWAL, _ = s.pipeline.Source.BytesBetween(polled.Oldest, polled.End)
	for i, w := range s.engine.workers {
		sink, queue := &snapshot.Sinks[i], w.queue.Load()
		sink.LagBytes, _ = s.pipeline.Source.BytesBetween(sink.Passed, polled.End)
		sink.Lag = w.lag()
		sink.Queued = queue.Waiting()
	}
}

// describeCopies adds the state of each table in each sink.
func (s *session) describeCopies(snapshot *health.Snapshot) {
	report := s.resync.Report()
	snapshot.Copies = report.Copies
	for _, sink := range snapshot.Sinks {
		snapshot.Copies = pipeline.WithSinkGap(snapshot.Copies, sink.Name, sink.Gap)
	}
	snapshot.FailingBackfills = report.FailingBackfills
}

// countDeadLetters reads the queue's size and retries from the store, since handlers in other processes change them.
func (s *session) countDeadLetters(ctx context.Context) error {
	return s.polls.Every(ctx, time.Second, func() (again bool) {
		counted, err := s.readDeadLetters(ctx)
		if err != nil {
			return true
		}
		s.engine.deadLetters.Store(&counted)
		return false
	})
}

func (s *session) readDeadLetters(ctx context.Context) (counted health.DeadLetters, err error) {
	entries, _, err := s.pipeline.Store.CountDeadLetters(ctx, state.Selection{})
	if err != nil {
		return counted, err
	}
	counted.Entries = int64(entries)
	retries, err := s.pipeline.Store.Retries(ctx)
	for _, ofSink := range retries {
		counted.Retries = append(counted.Retries, health.Retries(ofSink))
	}
	return counted, err
}
