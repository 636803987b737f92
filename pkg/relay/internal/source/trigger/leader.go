package trigger

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/postgres"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/activity"
	"github.com/walrelay/walrelay/pkg/relay/internal/chore"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
)

// leader implements source.Leader.
type leader struct {
	*stream
	source   *Source
	identity state.Source

	holding atomic.Bool
	// listeners is whether their triggers were last found to be as they were applied.
	listeners chore.Outcome
	waits     postgres.Waits
}

// Read's failure ends the session, which gives up the lease.
func (l *leader) Read(ctx context.Context, known source.Knowledge, handler source.Handler) error {
	err := l.stream.Read(l.waits.Collect(ctx, l.source.options.Log), known, handler)
	l.source.silences.Note(err)
	return err
}

func (l *leader) Identity() state.Source { return l.identity }

// StatusInterval renews the lease several times before it could run out.
func (l *leader) StatusInterval() time.Duration { return min(l.source.options.StatusInterval, Lease/6) }

// Poll leaves it to Confirm to notice that another relay has taken the lease.
func (l *leader) Poll(ctx context.Context) (source.State, error) {
	current, err := l.log.pulse(ctx)
	current.Routine = l.takeRenewals()
	if err == nil && current.Exists {
		return current, nil
	}
	// A closer look tells a log that has gone from one that cannot be read.
	log, stateErr := l.log.State(ctx)
	if stateErr == nil && log.Version == 0 {
		return current, source.ErrLost
	}
	return current, cmp.Or(stateErr, err, source.ErrLost)
}

func (l *leader) Follow(_ context.Context, from change.LSN, log *slog.Logger) (source.Stream, error) {
	log.Info("catching up from the log", "from", from.String())
	return l.log.follow(from), nil
}

// Hold keeps the log for a listener that has been applied, until a relay starts that knows it.
func (l *leader) Hold(table change.TableName) bool {
	if !source.IsListener(table) {
		return false
	}
	if !l.holding.Swap(true) {
		l.source.options.Log.Warn("the log has events of a listener that this relay does not know; "+
			"they are kept until it restarts with the new file", "listener", table.Name)
	}
	return true
}

func (l *leader) Holding() bool { return l.holding.Load() }

func (l *leader) Failure() error { return cmp.Or(l.waits.Failure(), l.listeners.Failure()) }

// Maintain's chores go on through the database's outages, which the relay notices and reports by itself.
func (l *leader) Maintain(ctx context.Context, known source.Knowledge, polls *activity.Monitor) error {
	var chores errgroup.Group
	chores.Go(func() error { return l.tendPartitions(ctx) })
	chores.Go(func() error { return l.captureNewTables(ctx, known) })
	if len(l.source.options.Listeners) > 0 {
		chores.Go(func() error { return l.measureQueues(ctx, polls) })
		chores.Go(func() error { return l.checkListeners(ctx, polls) })
	}
	return chores.Wait()
}

// tendPartitions drops the log's old partitions, and creates those to come.
func (l *leader) tendPartitions(ctx context.Context) error {
	options := l.source.options
	var outcome chore.Outcome
	hadStrays := false
	tend := func() error {
		blocked, expireErr := l.log.Expire(ctx, options.Retention)
		extendErr := l.log.Extend(ctx, options.Retention)
		coverage, coverageErr := l.log.Coverage(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		outcome.Record(options.Log, "keeping the log's partitions", errors.Join(expireErr, extendErr, coverageErr))
		l.source.series.notePartitions(coverage, blocked)
		if coverage.Strays > 0 && !hadStrays {
			options.Log.Warn("the log lacked a partition, so rows went into its default one; they are delivered all the same",
				"rows", coverage.Strays, "RepairDefaultPartition", l.source.repairCommand(coverage))
		}
		hadStrays = coverage.Strays > 0
		return nil
	}
	if err := tend(); err != nil {
		return err
	}
	return chore.Every(ctx, min(options.Retention.Interval/2, time.Minute), tend)
}

// captureNewTables gives triggers to the routed tables that appear while the relay runs, or says that they need them.
func (l *leader) captureNewTables(ctx context.Context, known source.Knowledge) error {
	options := l.source.options
	var outcome chore.Outcome
	warned := map[uint32]bool{}
	return chore.Every(ctx, time.Second, func() error {
		uncaptured := l.uncapturedTables(known)
		if options.Reconcile && len(uncaptured) > 0 {
			err := l.createMissingTriggers(ctx)
			if ctx.Err() == nil {
				outcome.Record(options.Log, "capturing a new table", err)
			}
			return nil
		}
		for _, table := range uncaptured {
			if !warned[table.ID] {
				options.Log.Warn("a sink takes this table, and it has no trigger: run `relay apply`", "table", table.String())
				warned[table.ID] = true
			}
		}
		return nil
	})
}

func (l *leader) uncapturedTables(known source.Knowledge) (uncaptured []state.KnownTable) {
	all := known.Known()
	for id, table := range all {
		root := all[table.RootID]
		needsOwnTriggers := !table.Dropped && (id == root.ID || root.Traits.Gathers)
		if needsOwnTriggers && table.Membership == "" && l.source.options.Demand.Captures(root.TableName) {
			uncaptured = append(uncaptured, table)
		}
	}
	return uncaptured
}

func (l *leader) createMissingTriggers(ctx context.Context) error {
	tablesOnly := Wanted{Table: source.Wanted(l.source.options.Demand)}
	steps, err := l.log.Apply(ctx, tablesOnly, time.Second, func(steps []Step) ([]Step, error) {
		return stepsThat(Create, steps), nil
	})
	l.source.logSteps(steps)
	return err
}

// checkListeners fails readiness while a listener's trigger or table is not as it was applied.
func (l *leader) checkListeners(ctx context.Context, polls *activity.Monitor) error {
	listeners := l.source.wanted().Listeners
	return polls.Paced(ctx, func() (again bool) {
		err := l.log.CheckListeners(ctx, listeners)
		if _, refused := errors.AsType[*source.Refusal](err); refused || err == nil {
			l.listeners.Record(l.source.options.Log, "capturing for the listeners", err)
		}
		return err != nil
	})
}

func (l *leader) measureQueues(ctx context.Context, polls *activity.Monitor) error {
	measured := &l.source.series.queues.latest
	defer measured.Store(nil)
	return polls.Paced(ctx, func() (again bool) {
		queues, err := l.source.ListenerQueues(ctx)
		if err != nil {
			return true
		}
		measured.Store(&queues)
		// A waiting event ages by itself, and leaves its queue by a checkpoint.
		return slices.ContainsFunc(queues, func(q ListenerQueue) bool { return q.Pending > 0 })
	})
}
