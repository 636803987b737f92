package state

import (
	"context"

	"github.com/jackc/pgx/v5"
)

const backfillColumns = `b.id, b.schema_name, b.table_name, b.table_id, b.sinks, b.condition, b.prune, b.closes_gap,
	b.await_writers, b.state, b.error, b.key_columns, b.rows_copied, b.rows_estimate, b.started_at, b.completed_at`

func fieldsOf(b *Backfill) []any {
	return []any{
		&b.ID, &b.Table.Schema, &b.Table.Name, &b.TableID, &b.Sinks, &b.Where, &b.Prune, &b.ClosesGap,
		&b.AwaitWriters, &b.State, &b.Error, &b.Key, &b.Rows, &b.Estimate, &b.StartedAt, &b.CompletedAt,
	}
}

// queueBackfill adds b, whose State is Pending or Done, unless a backfill in one
// of the states already covers it.
func (s *Store) queueBackfill(batch *pgx.Batch, b Backfill, coveredBy ...string) *pgx.QueuedQuery {
	return batch.Queue(`
		WITH added AS (
			INSERT INTO walrelay.backfills (pipeline, table_id, schema_name, table_name, sinks, condition, prune,
				closes_gap, await_writers, state, completed_at)
			SELECT $1, $2, $3, $4, $5, $6, coalesce($7::text[], '{}'), $8, $9, $10, CASE WHEN $10 = 'done' THEN now() END
			WHERE NOT EXISTS (
				SELECT FROM walrelay.backfills WHERE pipeline = $1 AND table_id = $2 AND state = ANY ($11) AND sinks @> $5
					AND condition = $6 AND closes_gap >= $8 AND await_writers >= $9 AND prune @> coalesce($7, '{}'))
			RETURNING id, state, prune),
		ranges AS (
			INSERT INTO walrelay.backfill_ranges (backfill, step)
			SELECT id, step FROM added, unnest(ARRAY['plan', 'prune']) step
			WHERE state = 'pending' AND (step = 'plan' OR prune <> '{}'))
		SELECT EXISTS (SELECT FROM added)`,
		s.pipeline, b.TableID, b.Table.Schema, b.Table.Name, b.Sinks, b.Where, b.Prune, b.ClosesGap, b.AwaitWriters, b.State, coveredBy)
}

// RequestBackfill adds a backfill, unless one like it is queued or running.
func (s *Store) RequestBackfill(ctx context.Context, b Backfill) (added bool, err error) {
	return s.request(ctx, b, Pending, Running)
}

// RequestRepair does not count one that is running, since that may be past the damage.
func (s *Store) RequestRepair(ctx context.Context, b Backfill) error {
	_, err := s.request(ctx, b, Pending)
	return err
}

func (s *Store) request(ctx context.Context, b Backfill, coveredBy ...string) (added bool, err error) {
	b.State = Pending
	batch := &pgx.Batch{}
	s.queueBackfill(batch, b, coveredBy...).QueryRow(func(row pgx.Row) error { return row.Scan(&added) })
	err = s.write(ctx, func(tx pgx.Tx) error { return tx.SendBatch(ctx, batch).Close() })
	return added, explain("request a backfill", err)
}

// Backfills lists the active backfills, and each table's latest.
func (s *Store) Backfills(ctx context.Context) ([]Backfill, error) {
	rows, _ := s.pool.Query(ctx, `
		SELECT `+backfillColumns+` FROM walrelay.backfills b
		WHERE pipeline = $1 AND (completed_at IS NULL OR id IN (
			SELECT max(id) FROM walrelay.backfills WHERE pipeline = $1 GROUP BY schema_name, table_name))
		ORDER BY schema_name, table_name, id`, s.pipeline)
	backfills, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (b Backfill, err error) {
		err = row.Scan(fieldsOf(&b)...)
		return b, err
	})
	return backfills, explain("read backfills", err)
}

// EndBackfill gives an active backfill a final state, and drops its work.
func (s *Store) EndBackfill(ctx context.Context, id int64, state, reason string) error {
	return explain("end a backfill", s.write(ctx, func(tx pgx.Tx) error {
		ended, err := tx.Exec(ctx, `
			UPDATE walrelay.backfills SET state = $3, error = $4, completed_at = now()
			WHERE pipeline = $1 AND id = $2 AND completed_at IS NULL`, s.pipeline, id, state, reason)
		if err == nil && ended.RowsAffected() > 0 {
			_, err = tx.Exec(ctx, `DELETE FROM walrelay.backfill_ranges WHERE backfill = $1`, id)
		}
		return err
	}))
}
