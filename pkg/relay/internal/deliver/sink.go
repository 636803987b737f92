// Package deliver is how the relay calls a sink. It finds out once what a sink is
// able to do, and has the one function that hands messages to it.
package deliver

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// Sink is a sinks.Sink with its optional interfaces resolved. A field is nil if the sink lacks that ability.
// Calls from several goroutines take turns, except for a Rescheduler's resends and a ColumnChecker's answers.
type Sink struct {
	Name string
	// Keyed is set if the sink's messages have keys. Naming then holds the defaults for them.
	Keyed  bool
	Naming sinks.Naming
	// Partitions is set if every message must have a Record.
	Partitions bool

	Inspector    sinks.Inspector
	Identifier   sinks.Identifier
	Rebuilder    sinks.Rebuilder
	CursorKeeper sinks.CursorKeeper
	Witness      sinks.Witness
	Settler      sinks.Settler
	Rescheduler  sinks.Rescheduler

	ColumnChecker sinks.ColumnChecker
	KeyChecker    sinks.KeyChecker

	// These abilities are reached through methods, which do something sensible for a sink that lacks them.
	prepares, pings, checks, detectsLoss, remembersAccepted bool

	// Renew is relay.Destination's. It may be nil, and must be set before the first call.
	Renew func(context.Context) sinks.Sink

	// checkConnection is for each instance of a sinks.Database.
	checkConnection func(context.Context, func(string) (string, error)) error

	// renewing is held while Renew runs. It guards replaced, and changes to newest.
	renewing sync.Mutex
	newest   atomic.Pointer[instance]
	// replaced has the sinks that were renewed and have yet to be closed.
	replaced []sinks.Sink

	// replayWrites counts the writes of replays that are under way.
	replayWrites atomic.Int32

	// turns guards current, reportLoss and rebuilds.
	turns turns
	// current is the instance of the latest turn.
	current    *instance
	reportLoss func(description string)
	rebuilds   []sinks.Rebuild
	// awaited counts the writes that Deliver has waited for and not seen settle.
	awaited int
}

// acceptor is a sink that sends a batch's events side by side, and remembers those that got through beside a failed one.
type acceptor interface {
	HasAccepted(change.Position) bool
}

// Resolve finds out what a sink is able to do, and tells it its name.
func Resolve(name string, sink sinks.Sink) (*Sink, error) {
	s := &Sink{Name: name, turns: make(turns, 1), current: &instance{sink: sink}}
	s.newest.Store(s.current)
	s.Inspector = ability[sinks.Inspector](s)
	s.Identifier = ability[sinks.Identifier](s)
	s.Rebuilder = ability[sinks.Rebuilder](s)
	s.CursorKeeper = ability[sinks.CursorKeeper](s)
	s.Witness = ability[sinks.Witness](s)
	s.Settler = ability[sinks.Settler](s)
	s.Rescheduler = ability[sinks.Rescheduler](s)
	s.ColumnChecker = ability[sinks.ColumnChecker](s)
	s.KeyChecker = ability[sinks.KeyChecker](s)
	_, s.prepares = sink.(sinks.Preparer)
	_, s.pings = sink.(sinks.Pinger)
	_, s.checks = sink.(sinks.Checker)
	_, s.detectsLoss = sink.(sinks.LossDetector)
	_, s.remembersAccepted = sink.(acceptor)
	s.current.settles = s.Settler != nil

	if namer, ok := sink.(sinks.Namer); ok {
		s.Keyed = true
		s.Naming = namer.Naming()
	}
	if partitioner, ok := sink.(sinks.Partitioner); ok {
		s.Partitions = partitioner.PartitionsByRow()
	}
	if s.Naming.Layout != sinks.Events && s.Inspector == nil {
		return nil, fmt.Errorf("sink %s keeps documents, so it must be a sinks.Inspector: retries and repairs need that", name)
	}
	if s.Rebuilder != nil && s.Naming.Layout != sinks.IndexedDocuments {
		return nil, fmt.Errorf("sink %s is a sinks.Rebuilder, so its layout must be sinks.IndexedDocuments", name)
	}
	if named, ok := sink.(sinks.Named); ok {
		named.SetName(name)
	}
	return s, nil
}

// ability returns nil unless the sink implements the interface.
func ability[Ability any](s *Sink) (resolved Ability) {
	if _, ok := s.current.sink.(Ability); ok {
		resolved = any(abilities{s}).(Ability)
	}
	return resolved
}

// KeepsDocuments reports whether the sink holds a document for each row, rather than every change.
func (s *Sink) KeepsDocuments() bool { return s.Inspector != nil }

// Prepare lets the sink set itself up, if it has anything to set up.
func (s *Sink) Prepare(ctx context.Context, indexes []sinks.Index) error {
	return s.doWithNewest(ctx, func(in *instance) error {
		if s.prepares {
			if err := in.sink.(sinks.Preparer).Prepare(ctx, indexes); err != nil {
				return err
			}
		}
		in.unprepared = false
		return nil
	})
}

// OnLoss tells the sink where to report a stream that its server has lost, if it can notice that.
func (s *Sink) OnLoss(ctx context.Context, report func(description string)) error {
	if !s.detectsLoss {
		return nil
	}
	return s.do(ctx, func(in *instance) error {
		s.reportLoss = report
		in.sink.(sinks.LossDetector).OnLoss(report)
		return nil
	})
}

// OnConnect gives the sink a check for its connections, if it is a sinks.Database. It must come before any other call.
func (s *Sink) OnConnect(check func(ctx context.Context, query func(sql string) (string, error)) error) {
	if database, ok := s.current.sink.(sinks.Database); ok {
		s.checkConnection = check
		database.OnConnect(check)
	}
}

// Ping probes the sink. A sink that cannot be probed is taken to be up.
func (s *Sink) Ping(ctx context.Context) error {
	if !s.pings {
		return nil
	}
	err := s.doWithNewest(ctx, func(in *instance) error { return in.sink.(sinks.Pinger).Ping(ctx) })
	if errors.Is(err, errBusy) && s.replayWrites.Load() > 0 {
		return nil // A replay's slow write has kept the probe from its turn, which must not fail readiness.
	}
	return err
}

// Check asks the sink whether it would work, or probes it if it cannot say.
func (s *Sink) Check(ctx context.Context) ([]sinks.Advice, error) {
	if !s.checks {
		return nil, s.Ping(ctx)
	}
	return inTurn(ctx, s, func(in *instance) ([]sinks.Advice, error) { return in.sink.(sinks.Checker).Check(ctx) })
}

// HasAccepted reports whether the sink took an event beside one that failed. Writing such an event again makes no request.
func (s *Sink) HasAccepted(position change.Position) bool {
	if !s.remembersAccepted {
		return false
	}
	s.turns <- struct{}{}
	defer s.turns.release()
	return s.takeUpNewest().sink.(acceptor).HasAccepted(position)
}
