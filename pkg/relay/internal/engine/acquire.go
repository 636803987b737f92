package engine

import (
	"context"
	"errors"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/chunk"
	"github.com/walrelay/walrelay/pkg/relay/internal/feed"
	"github.com/walrelay/walrelay/pkg/relay/internal/pipeline"
	"github.com/walrelay/walrelay/pkg/relay/internal/resync"
	"github.com/walrelay/walrelay/pkg/relay/internal/schema"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
	"github.com/walrelay/walrelay/pkg/relay/internal/tables"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// acquire takes the source, which is the lock between relays, and then a term,
// which fences whoever held it before.
func (e *Engine) acquire(ctx context.Context) (*session, error) {
	if err := e.migrateIfUnreadable(ctx); err != nil {
		return nil, err
	}
	if err := e.repairLateWrites(ctx); err != nil {
		return nil, err
	}
	// A server in the middle of an upgrade may fail checks that would end the relay.
	if err := e.checkNotPaused(ctx); err != nil {
		return nil, err
	}
	view, err := e.pipeline.Look(ctx)
	if err != nil {
		return nil, err
	}
	candidate, err := e.pipeline.Source.Connect(ctx, view)
	if err != nil {
		return nil, err
	}
	leader, start, err := e.lead(ctx, view, candidate)
	if err != nil {
		candidate.Close()
		return nil, err
	}
	s, err := e.takeTerm(ctx, view, leader, start)
	if err != nil {
		leader.Close()
		return nil, err
	}
	return s, nil
}

// migrateIfUnreadable migrates a store that is too old for the checks to read. Any other waits until they have passed.
func (e *Engine) migrateIfUnreadable(ctx context.Context) error {
	_, err := e.pipeline.Store.Exists(ctx)
	if errors.Is(err, state.ErrOlderStore) {
		return e.pipeline.Store.Migrate(ctx)
	}
	return err
}

func (e *Engine) checkNotPaused(ctx context.Context) error {
	checkpoint, err := e.pipeline.Store.CheckpointIfAny(ctx)
	if err != nil {
		return err
	}
	return source.CheckNotPaused(checkpoint)
}

// lead checks that an old pipeline can go on, or sets up a new one, and starts the shared stream.
// A standby makes every check too, so that one which could never take over fails its rollout.
func (e *Engine) lead(ctx context.Context, view source.View, candidate source.Candidate) (_ source.Leader, start change.LSN, _ error) {
	if err := e.checkRules(ctx, view); err != nil {
		return nil, 0, err
	}
	// The checkpoint is read before the source, so that whatever another relay made before saving it is seen too.
	checkpoint, err := e.pipeline.Store.CheckpointIfAny(ctx)
	if err != nil {
		return nil, 0, err
	}
	if err := source.CheckNotPaused(checkpoint); err != nil {
		return nil, 0, err
	}
	identity, err := candidate.Check(ctx, checkpoint)
	if err != nil {
		return nil, 0, err
	}
	if err := e.pipeline.Destinations.CheckNoneMissing(checkpoint); err != nil {
		return nil, 0, err
	}
	if err := e.checkMemory(ctx, candidate, identity, checkpoint); err != nil {
		return nil, 0, err
	}
	if err := e.provision(ctx, candidate, checkpoint); err != nil {
		return nil, 0, err
	}
	start = e.sharedStart(checkpoint)
	leader, err := candidate.Lead(ctx, start)
	return leader, start, err
}

// provision makes the last checks, and then migrates the store, on a standby too. An older relay cannot
// start on the migrated store, so a rollout that fails the checks must leave the store as it was.
func (e *Engine) provision(ctx context.Context, candidate source.Candidate, checkpoint state.Checkpoint) error {
	err := candidate.Provision(ctx, checkpoint)
	if err != nil && !errors.Is(err, source.ErrStandby) {
		return err
	}
	if err := e.pipeline.Store.MigrateIfAny(ctx); err != nil {
		return err
	}
	return err
}

// checkRules refuses, at startup, rules that do not fit the tables. A later
// change to a table stops only the lanes that it affects.
func (e *Engine) checkRules(ctx context.Context, view source.View) error {
	if e.indexes != nil {
		return nil
	}
	history, err := e.pipeline.RecallTables(ctx, view.Catalog)
	if err != nil {
		return err
	}
	indexes, err := e.pipeline.FitRules(ctx, view, history)
	if err != nil {
		return err
	}
	if err := e.pipeline.RequireJoins(ctx, history); err != nil {
		return err
	}
	problems, err := e.pipeline.CheckOldValues(ctx, view, history)
	if err != nil {
		return err
	}
	if len(problems) > 0 {
		return sinks.Fatal(errors.Join(problems...))
	}
	e.indexes = indexes
	return nil
}

// takeTerm runs once the source is ours, when nobody else can move it.
func (e *Engine) takeTerm(ctx context.Context, view source.View, leader source.Leader, start change.LSN) (*session, error) {
	p := e.pipeline
	current, err := leader.Poll(ctx)
	if err != nil {
		return nil, err
	}
	if err := e.checkAgain(ctx, current); err != nil {
		return nil, err
	}
	term, checkpoint, err := p.Store.TakeTerm(ctx, leader.Identity(), current.Confirmed, p.Destinations.Names())
	if err != nil {
		return nil, err
	}
	term.OnRoutine = func(xid uint32) { e.servers.store.Ignore(xid) }
	if checkpoint.Gap != nil { // Another relay has recorded it since the checks.
		return nil, &source.Gap{Record: *checkpoint.Gap}
	}
	if err := source.CheckNotPaused(checkpoint); err != nil {
		return nil, err
	}
	if err := e.forgetTransientSink(ctx, checkpoint); err != nil {
		return nil, err
	}
	watcher, err := tables.Watch(ctx, p.NewPublisher(view.Catalog), p.Store, term)
	if err != nil {
		return nil, err
	}
	shapes, err := p.Store.Shapes(ctx)
	if err != nil {
		return nil, err
	}
	snapshot, now, err := view.Catalog.Snapshot(ctx)
	if err != nil {
		return nil, err
	}

	hub := feed.NewHub(start)
	s := &session{
		engine:   e,
		pipeline: p,
		log:      e.log,
		view:     view,
		leader:   leader,
		term:     term,
		polls:    e.servers.monitor,
		fence:    newFence(term),
		history:  checkpoint.History,
		afterGap: checkpoint.AfterGap,
		branches: checkpoint.Branches(),
		saved:    checkpoint,
		watcher:  watcher,
		shapes:   schema.NewTracker(shapes, p.Destinations.Routed),
		resync: resync.New(p, resync.Session{
			Term:         term,
			Catalog:      view.Catalog,
			Watcher:      watcher,
			Publications: leader.Identity().PublicationNames(),
			Streamed:     func() change.LSN { return hub.Through().Commit },
			Working:      e.isWorking,
			Paused:       e.isPaused,
		}),
		hub:    hub,
		budget: budget{leastLag: map[*worker]uint64{}},
		unseen: chunk.NewUnseen(checkpoint.Unseen, snapshot, now),
		chunks: newChunkTracker(e.workers, hub, p.Metrics),
	}
	s.pulse.state.Store(&current)
	e.resumeLanes(s)

	// No row may flow before this, so that masks know the columns and backfills are on record.
	if err := s.checkTables(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// checkAgain repeats the checks whose answers another relay may have changed before this one had the lock.
func (e *Engine) checkAgain(ctx context.Context, current source.State) error {
	checkpoint, err := e.pipeline.Store.Checkpoint(ctx)
	if err != nil {
		return err
	}
	if err := source.CheckNotAhead(e.pipeline.Name, checkpoint, current.Confirmed); err != nil {
		return err
	}
	return e.pipeline.Destinations.CheckNoneMissing(checkpoint)
}

func (e *Engine) forgetTransientSink(ctx context.Context, checkpoint state.Checkpoint) error {
	_, hasCursor := checkpoint.Cursors[pipeline.TransientSink]
	if !hasCursor || e.pipeline.Destinations.Named(pipeline.TransientSink) != nil {
		return nil
	}
	return e.pipeline.Store.ForgetSink(ctx, pipeline.TransientSink)
}

// resumeLanes hands the lanes over to a new session.
func (e *Engine) resumeLanes(s *session) {
	interrupted := e.previous == nil || e.previous.term.Number+1 != s.term.Number
	for _, w := range e.workers {
		w.lane.Resume(s.history, s.saved.Cursors[w.name], interrupted)
		w.steer(s.saved.Steering[w.name])
		w.overBudget.Store(false)
	}
	if e.previous != nil && e.previous.history != s.history {
		e.furthestRead = change.Position{}
		e.pipeline.Metrics.ForgetPositions()
	}
	e.previous = s
}
