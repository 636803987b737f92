package engine

import (
	"github.com/walrelay/walrelay/pkg/change"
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
		sink := e.sinkHealth(w)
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

func (e *Engine) sinkHealth(w *worker) health.Sink {
	sink := e.pipeline.Metrics.SinkHealth(w.name)
	steering := w.steering.Load()
	sink.PausedAt = steering.PausedAt
	sink.Gap = pipeline.GapOf(*steering)
	if !steering.IsPaused() {
		sink.Failure = w.lane.Failure()
		sink.Stuck = w.lane.Stuck()
	}
	sink.RecentErrors = w.lane.RecentErrors()
	sink.LastErrorAt, sink.LastError = w.lane.LastError()
	sink.CatchingUp = w.catchingUp.Load()
	sink.Passed = w.lane.Cursor().Passed.Commit
	return sink
}

// noteRead reports whether the shared stream has an event for the first time.
func (e *Engine) noteRead(position change.Position) (isNew bool) {
	isNew = position.After(e.furthestRead)
	e.furthestRead = change.Max(e.furthestRead, position)
	return isNew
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
