// Package health describes a relay at one moment. Readiness, the metrics and the
// dashboard all render the same Snapshot, so they cannot disagree.
package health

import (
	"errors"
	"fmt"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
)

// State says what a relay is doing.
type State string

// The states. A relay is Retrying after it has failed to start streaming, or has lost its stream.
const (
	Starting  State = "starting"
	Streaming State = "streaming"
	Standby   State = "standby"
	Retrying  State = "retrying"
	Stopped   State = "stopped"
)

// Snapshot is a relay's health. Counts run from the start of the process, and a relay that stands by has no lag.
type Snapshot struct {
	State State
	// Idle is why the relay is not Streaming, or nil.
	Idle error
	// Started is set once the relay has streamed or stood by, and stays set.
	Started bool
	// Failures holds what is failing besides the sinks, such as the source or the state store.
	Failures []error
	// TableGaps describes each table whose changes may have been missed.
	TableGaps []string
	// Copies has the state of each table in each sink, if the relay is Streaming. Snapshots share it, so it must not be changed.
	Copies []Copy
	// FailingBackfills counts those that have failed and not got anywhere since, or have stalled.
	FailingBackfills int
	// RetainedWAL is how many bytes the server keeps for the pipeline's slots, temporary ones included.
	RetainedWAL uint64
	// WALBudget is the most that it is to keep, or 0.
	WALBudget uint64

	Sinks       []Sink
	Tables      []TableCounts
	DeadLetters DeadLetters
}

// Breaker is the state of a sink's circuit breaker.
type Breaker int32

// The states of a Breaker.
const (
	Closed Breaker = iota
	HalfOpen
	Open
)

func (b Breaker) String() string { return [...]string{"closed", "half-open", "open"}[b] }

// Sink is one destination's health.
type Sink struct {
	Name string
	// Failure is why the sink takes no events, or nil. LastError outlasts its recovery.
	Failure     error
	LastError   error
	LastErrorAt time.Time
	Breaker     Breaker
	// CatchingUp is set while the sink reads from a stream of its own.
	CatchingUp bool
	// RecentErrors has its latest failures, the newest first.
	RecentErrors []SinkError
	// Stuck is nil unless it is failing at some event.
	Stuck *Stuck
	// PausedAt is zero unless it is paused. A paused sink has no Failure.
	PausedAt time.Time
	// Gap is nil unless it has missed changes, and nobody has accepted that.
	Gap *SinkGap

	// Passed is how far through the stream the sink has got.
	Passed change.LSN
	// LagBytes is the WAL that it has yet to pass, and Lag the age of the oldest change that it has yet to take.
	LagBytes uint64
	Lag      time.Duration
	// Queued counts the events that wait in memory.
	Queued int

	// Failed counts the events that were parked, or were in a batch that ran out of retries.
	Succeeded, Failed int64
	Filtered, Parked  int64
	// Retries counts repeated attempts, and Errors the failed ones by their type.
	Retries int64
	Errors  map[string]int64
	// Rollbacks counts the times that the sink turned out to have lost events that it had acknowledged.
	Rollbacks int64
	// Audited counts the documents that the audit has checked, and AuditFailures the audits that could not be finished.
	Audited, AuditFailures int64
}

// TableCounts counts one table's events.
type TableCounts struct {
	Name change.TableName
	// Received counts the events read from the source, replays included.
	Received map[change.Op]int64
	// Changes is Received without the changes that were read again after a reconnection.
	Changes map[change.Op]int64
	// Delivered and Parked count, for each sink, the messages that it has acknowledged and the events that it has had parked.
	Delivered, Parked map[string]int64
	// Excluded counts the events that were read while no sink took the table.
	Excluded     int64
	BackfillRows int64
	// Filtered counts, for each sink, the events that its filter kept from it.
	Filtered      map[string]int64
	SchemaChanges map[change.SchemaChangeKind]int64
}

// DeadLetters is the dead-letter queue as the relay last read it from the state store.
type DeadLetters struct {
	Entries int64
	// Retries counts each sink's retries, by any handler.
	Retries []Retries
}

// Retries counts the retries of one sink's dead letters.
type Retries struct {
	Sink              string
	Succeeded, Failed int64
}

// Ready returns nil if the relay is streaming, every sink is paused or taking its events, and nothing is stale or missed.
// Otherwise it says, a line each, what is in the way.
func (s Snapshot) Ready() error {
	if s.State != Streaming {
		return s.Idle
	}
	problems := append([]error{}, s.Failures...)
	for _, sink := range s.Sinks {
		if sink.Failure != nil {
			problems = append(problems, fmt.Errorf("sink %s: %w", sink.Name, sink.Failure))
		}
		if sink.Gap != nil {
			problems = append(problems, fmt.Errorf("sink %s %s: %s", sink.Name, sink.Gap, SinkGapRemedy(sink.Name)))
		}
	}
	for _, gap := range s.TableGaps {
		problems = append(problems, errors.New(gap))
	}
	return errors.Join(append(problems, s.staleCopies()...)...)
}

// Progress is how far behind the slowest sink is, by each measure.
type Progress struct {
	Passed   change.LSN
	LagBytes uint64
	Lag      time.Duration
	Queued   int
}

// Slowest returns the worst value of each measure among the sinks.
func (s Snapshot) Slowest() Progress {
	if len(s.Sinks) == 0 {
		return Progress{}
	}
	slowest := Progress{Passed: s.Sinks[0].Passed}
	for _, sink := range s.Sinks {
		slowest.Passed = min(slowest.Passed, sink.Passed)
		slowest.LagBytes = max(slowest.LagBytes, sink.LagBytes)
		slowest.Lag = max(slowest.Lag, sink.Lag)
		slowest.Queued = max(slowest.Queued, sink.Queued)
	}
	return slowest
}
