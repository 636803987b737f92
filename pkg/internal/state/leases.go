package state

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
)

// The steps of a backfill. Planning splits the table into ranges to copy, and pruning
// comes when they are all done.
const (
	PlanStep  = "plan"
	CopyStep  = "copy"
	PruneStep = "prune"
)

// ErrLeaseLost means that a lease ran out and was taken, or that its backfill has ended.
var ErrLeaseLost = errors.New("the lease on this part of the backfill is lost")

// Lease is one job's hold on one step of a backfill, by the database's clock.
type Lease struct {
	Backfill Backfill
	Step     string
	// After and Through bound the keys of a CopyStep, as text. Nil is no bound.
	After, Through []string

	store *Store
	// rangeID is the step's row in walrelay.backfill_ranges.
	rangeID  int64
	holder   string
	duration time.Duration
}

// leasable is the FROM and WHERE of a query for the steps, as r, that a job could take in pipeline $1. A prune step is one
// only when it is all that is left of its backfill. The backfill is a subquery so that a lease costs the same however many wait.
const leasable = `
	FROM walrelay.backfill_ranges r
	WHERE r.lease_until < now()
		AND (SELECT pipeline = $1 AND completed_at IS NULL AND NOT ` + awaitsEarlierRefresh + ` AND NOT ` + awaitsResume + `
			FROM walrelay.backfills b WHERE id = r.backfill)
		AND (r.step <> 'prune' OR (SELECT count(*) FROM walrelay.backfill_ranges other WHERE other.backfill = r.backfill) = 1)`

// Work reports whether any backfill is unfinished, and whether some of it is not leased. One whose sinks are all paused does not count.
func (s *Store) Work(ctx context.Context) (unfinished, unleased bool, err error) {
	err = s.pool.QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM walrelay.backfills b WHERE pipeline = $1 AND completed_at IS NULL AND NOT `+awaitsResume+`),
			EXISTS (SELECT `+leasable+`)`,
		s.pipeline).Scan(&unfinished, &unleased)
	return unfinished, unleased, explain("look for backfill work", err)
}

// TakeLease leases some work, or returns nil.
func (s *Store) TakeLease(ctx context.Context, duration time.Duration) (*Lease, error) {
	l := &Lease{store: s, duration: duration}
	fields := append([]any{&l.rangeID, &l.holder, &l.Step, &l.After, &l.Through}, fieldsOf(&l.Backfill)...)
	err := s.write(ctx, func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, `
			UPDATE walrelay.backfill_ranges r SET holder = gen_random_uuid(), lease_until = now() + $2
			FROM walrelay.backfills b
			WHERE b.id = r.backfill AND r.id = (
				SELECT r.id `+leasable+` ORDER BY r.lease_until, r.backfill, r.id LIMIT 1 FOR UPDATE OF r SKIP LOCKED)
			RETURNING r.id, r.holder::text, r.step, r.after_key, r.through_key, `+backfillColumns, s.pipeline, duration,
		).Scan(fields...)
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	if err != nil {
		return nil, explain("lease backfill work", err)
	}
	return l, nil
}

// write runs the batch if the lease still holds, and renews the lease. Every job locks the backfill's
// row first, so that when two finish its last ranges at once, one of them sees that none is left.
func (l *Lease) write(ctx context.Context, batch *pgx.Batch) error {
	err := l.store.write(ctx, func(tx pgx.Tx) error {
		held, err := tx.Exec(ctx, `
			UPDATE walrelay.backfill_ranges SET lease_until = now() + $3 WHERE id = $1 AND holder = $2
				AND backfill = (SELECT id FROM walrelay.backfills WHERE id = $4 FOR NO KEY UPDATE)`,
			l.rangeID, l.holder, l.duration, l.Backfill.ID)
		if err != nil {
			return err
		}
		if held.RowsAffected() == 0 {
			return ErrLeaseLost
		}
		return tx.SendBatch(ctx, batch).Close()
	})
	return explain("save backfill progress", err)
}

// Renew extends the lease.
func (l *Lease) Renew(ctx context.Context) error { return l.write(ctx, &pgx.Batch{}) }

// Release gives the work back, to be taken again after a delay.
func (l *Lease) Release(ctx context.Context, delay time.Duration) error {
	batch := &pgx.Batch{}
	batch.Queue(`UPDATE walrelay.backfill_ranges SET holder = NULL, lease_until = now() + $2 WHERE id = $1`, l.rangeID, delay)
	return l.write(ctx, batch)
}

// Split ends a PlanStep, with a range for each stretch of keys between the boundaries.
func (l *Lease) Split(ctx context.Context, key []string, boundaries [][]string, estimate int64) error {
	batch := &pgx.Batch{}
	batch.Queue(`UPDATE walrelay.backfills SET state = 'running', started_at = now(), key_columns = $2, rows_estimate = $3 WHERE id = $1`,
		l.Backfill.ID, key, estimate)
	var after []string
	for _, through := range append(boundaries, nil) {
		batch.Queue(`INSERT INTO walrelay.backfill_ranges (backfill, step, after_key, through_key) VALUES ($1, 'copy', $2, $3)`,
			l.Backfill.ID, after, through)
		after = through
	}
	batch.Queue(`DELETE FROM walrelay.backfill_ranges WHERE id = $1`, l.rangeID)
	return l.write(ctx, batch)
}

// Advance records that rows have been delivered up to a key. It also refreshes the backfill's Sinks, which a slow sink may have left.
func (l *Lease) Advance(ctx context.Context, key []string, rows int) error {
	batch := &pgx.Batch{}
	batch.Queue(`UPDATE walrelay.backfill_ranges SET after_key = $2 WHERE id = $1`, l.rangeID, key)
	batch.Queue(`UPDATE walrelay.backfills SET rows_copied = rows_copied + $2 WHERE id = $1 RETURNING sinks`, l.Backfill.ID, rows).
		QueryRow(func(row pgx.Row) error { return row.Scan(&l.Backfill.Sinks) })
	return l.write(ctx, batch)
}

// Finish ends the step after its last rows, and reports whether that ended the backfill.
func (l *Lease) Finish(ctx context.Context, rows int) (done bool, err error) {
	batch := &pgx.Batch{}
	batch.Queue(`DELETE FROM walrelay.backfill_ranges WHERE id = $1`, l.rangeID)
	batch.Queue(`UPDATE walrelay.backfills SET rows_copied = rows_copied + $2 WHERE id = $1`, l.Backfill.ID, rows)
	batch.Queue(`
		WITH finished AS (
			UPDATE walrelay.backfills SET state = 'done', error = '', completed_at = now()
			WHERE id = $1 AND NOT EXISTS (SELECT FROM walrelay.backfill_ranges WHERE backfill = $1) RETURNING *),
		closed AS (
			DELETE FROM walrelay.table_gaps g USING finished f
			WHERE f.closes_gap AND (g.pipeline, g.schema_name, g.table_name) = (f.pipeline, f.schema_name, f.table_name))
		SELECT EXISTS (SELECT FROM finished)`, l.Backfill.ID).QueryRow(func(row pgx.Row) error { return row.Scan(&done) })
	err = l.write(ctx, batch)
	return done, err
}
