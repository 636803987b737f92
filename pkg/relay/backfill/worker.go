package backfill

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walrelay/walrelay/pkg/internal/pause"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
	"github.com/walrelay/walrelay/pkg/relay/internal/chunk"
)

var (
	// errUnfit marks a failure that this job would meet again. The relay retries it later, with another job.
	errUnfit    = errors.New("it cannot go on")
	errOtherKey = errors.New("the table's key has changed, so it cannot go on: it will start over")
)

// worker is one of a job's goroutines. It holds one lease at a time.
type worker struct {
	job          Job
	store        *state.Store
	catalog      *catalog.Catalog
	sender       *chunk.Sender
	log          *slog.Logger
	publications []string

	// pacer is shared by all of the job's workers.
	pacer *pacer
	// spent is the chunk that was sent last, whose buffer the next one reuses.
	spent *chunk.Chunk
	// size has been learned from the backfill whose ID is sizedFor.
	size     chunkSize
	sizedFor int64
}

// run works until every backfill is finished, or ctx ends. failures covers the backfills that it had to give up.
func (w *worker) run(ctx context.Context) (finished bool, failures error) {
	var lastLogged string
	for ctx.Err() == nil {
		lease, finished, err := w.findWork(ctx)
		switch {
		case lease != nil:
			failures = errors.Join(failures, w.hold(ctx, lease))
			continue
		case finished:
			return true, failures
		case err != nil && ctx.Err() == nil && err.Error() != lastLogged:
			lastLogged = err.Error()
			w.log.Warn("the state store is failing; retrying", "error", err)
		}
		_ = pause.For(ctx, 100*time.Millisecond) // The loop checks ctx.
	}
	return false, failures
}

// findWork takes a lease. If there is none to take, it reports whether that is because every backfill is finished.
func (w *worker) findWork(ctx context.Context) (lease *state.Lease, finished bool, err error) {
	lease, err = w.store.TakeLease(ctx, w.job.Lease)
	if err != nil || lease != nil {
		return lease, false, err
	}
	unfinished, _, err := w.store.Work(ctx)
	if err != nil {
		return nil, false, err
	}
	return nil, !unfinished, nil
}

// hold does a lease's work, and renews the lease meanwhile. It returns an error only if the backfill has failed.
func (w *worker) hold(ctx context.Context, lease *state.Lease) error {
	held, release := context.WithCancelCause(ctx)
	go func() {
		for pause.For(held, w.job.Lease/3) == nil {
			if err := lease.Renew(held); errors.Is(err, state.ErrLeaseLost) {
				release(err)
			}
		}
	}()
	err := w.step(held, lease)
	lost := errors.Is(context.Cause(held), state.ErrLeaseLost) || errors.Is(err, state.ErrLeaseLost)
	release(nil)
	if err == nil || lost {
		return nil
	}
	return w.giveUp(ctx, lease, err)
}

// giveUp deals with a step that has failed: it hands the work back, or ends the backfill.
// It returns an error only if the backfill has failed.
func (w *worker) giveUp(ctx context.Context, lease *state.Lease, failure error) error {
	backfill := &lease.Backfill
	log := w.log.With("table", backfill.Table.String())
	stopping := ctx.Err() != nil

	// If any of these writes fails, the lease runs out and the work is found again.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	switch {
	case stopping || errors.Is(failure, catalog.ErrShapeChanged):
		_ = lease.Release(ctx, 0)
	case errors.Is(failure, catalog.ErrKeyless), errors.Is(failure, catalog.ErrUnpublished):
		log.Warn("the table is not backfilled", "reason", failure.Error())
		_ = w.store.EndBackfill(ctx, backfill.ID, state.Skipped, failure.Error())
	case errors.Is(failure, errOtherKey): // Its ranges are of no use to a retry, which therefore starts over.
		_ = w.store.EndBackfill(ctx, backfill.ID, state.Failed, failure.Error())
		return fmt.Errorf("the backfill of %s failed: %w", backfill.Table, failure)
	case isPermanent(failure):
		_ = w.store.FailBackfill(ctx, backfill.ID, failure.Error())
		return fmt.Errorf("the backfill of %s failed: %w", backfill.Table, failure)
	default:
		log.Warn("the backfill is held up; retrying", "reason", failure.Error())
		// Pruning copies no rows, so the relay has no other way to see that it is getting nowhere.
		if lease.Step == state.PruneStep {
			_ = w.store.NoteBackfillError(ctx, backfill.ID, "retrying: "+failure.Error())
		}
		_ = lease.Release(ctx, 2*time.Second)
	}
	return nil
}

// permanentClasses are the classes of SQLSTATE that the same query would meet again.
var permanentClasses = []string{
	"0A", // feature not supported
	"21", // cardinality violation
	"22", // data exception
	"25", // invalid transaction state
	"42", // syntax error or access rule violation
	"P0", // PL/pgSQL error
}

// isPermanent recognizes errors in data, privileges and SQL. A missing table is not one of them:
// it was renamed or dropped a moment ago, and the next look at the catalog sorts that out.
func isPermanent(err error) bool {
	const undefinedTable = "42P01"
	if errors.Is(err, errUnfit) {
		return true
	}
	serverErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || serverErr.Code == undefinedTable {
		return false
	}
	class := serverErr.Code[:min(2, len(serverErr.Code))]
	return slices.Contains(permanentClasses, class)
}

// step does the step of a backfill that the lease is for.
func (w *worker) step(ctx context.Context, lease *state.Lease) error {
	reading, err := w.readingFor(ctx, &lease.Backfill)
	if err != nil {
		return err
	}
	if lease.Step == state.PlanStep {
		return w.plan(ctx, lease, reading)
	}
	if !slices.Equal(lease.Backfill.Key, reading.KeyNames()) {
		return errOtherKey
	}
	if lease.Step == state.CopyStep {
		return w.copy(ctx, lease, reading)
	}
	if err := w.prune(ctx, &lease.Backfill); err != nil {
		return err
	}
	return w.finish(ctx, lease, 0)
}

func (w *worker) readingFor(ctx context.Context, backfill *state.Backfill) (*catalog.Reading, error) {
	table, err := w.store.Table(ctx, backfill.TableID)
	if err != nil {
		return nil, err
	}
	reading, err := w.catalog.Reading(ctx, table, w.publications)
	if err != nil {
		return nil, err
	}
	return reading, w.catalog.Narrow(ctx, reading, backfill.Where)
}

// plan splits the table into ranges, which any job may then copy.
func (w *worker) plan(ctx context.Context, lease *state.Lease, reading *catalog.Reading) error {
	backfill := &lease.Backfill
	if backfill.AwaitWriters {
		if err := w.awaitWriters(ctx, backfill.TableID); err != nil {
			return err
		}
	}
	const chunksInRange = 10
	boundaries, estimate, err := w.catalog.Boundaries(ctx, reading, chunksInRange*int64(w.job.ChunkRows))
	if err != nil {
		return err
	}
	if state.IsRefresh(*backfill) { // Its rows may be a small part of the table, and its progress should show against those.
		estimate, err = w.catalog.CountWhere(ctx, reading, backfill.Where)
		if err != nil {
			return err
		}
	}
	w.log.Info("backfilling", "table", backfill.Table.String(), "sinks", backfill.Sinks, "estimated_rows", estimate)
	return lease.Split(ctx, reading.KeyNames(), boundaries, estimate)
}

// awaitWriters returns once the transactions have ended that are writing to a table, or to one that its documents are joined with.
func (w *worker) awaitWriters(ctx context.Context, table uint32) error {
	related, err := w.store.JoinedWith(ctx, table)
	if err != nil {
		return err
	}
	for _, id := range append(related, table) {
		if err := w.catalog.AwaitWriters(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

// prune removes the documents that have no row, from the sinks for which the backfill asks that.
func (w *worker) prune(ctx context.Context, backfill *state.Backfill) error {
	if len(backfill.Prune) == 0 {
		return nil
	}
	if w.job.Prune == nil {
		return fmt.Errorf("this job cannot remove stale documents, so %w", errUnfit)
	}
	err := w.job.Prune(ctx, backfill.TableID, backfill.Prune)
	if errors.Is(err, ErrRefused) {
		return fmt.Errorf("%w: %w", errUnfit, err)
	}
	return err
}

// finish ends the lease's step. rows counts those that were delivered since its progress was last saved.
func (w *worker) finish(ctx context.Context, lease *state.Lease, rows int) error {
	done, err := lease.Finish(ctx, rows)
	if err != nil {
		return err
	}
	if done {
		w.log.Info("the backfill is done", "table", lease.Backfill.Table.String())
	}
	return nil
}
