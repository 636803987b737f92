package state

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// DescribeParked tells each backfill how many of its table's dead letters failed while it ran.
// It goes by time and not by operation, because a READ that is refused updates any entry that its row already has.
func (s *Store) DescribeParked(ctx context.Context, backfills []Backfill) error {
	byID := map[int64]*Backfill{}
	var ids []int64
	for i, b := range backfills {
		byID[b.ID] = &backfills[i]
		ids = append(ids, b.ID)
	}
	rows, _ := s.pool.Query(ctx, `
		SELECT p.id, p.entries, newest.error
		FROM (
			SELECT b.id, count(*), max(d.sequence)
			FROM walrelay.backfills b JOIN walrelay.dead_letters d USING (pipeline, table_id)
			WHERE b.id = ANY ($1) AND d.sink = ANY (b.sinks)
				AND d.last_failed_at >= b.started_at AND d.first_failed_at <= coalesce(b.completed_at, 'infinity')
			GROUP BY b.id
		) p (id, entries, sequence) JOIN walrelay.dead_letters newest USING (sequence)`, ids)
	var id int64
	var entries int
	var newestError string
	_, err := pgx.ForEachRow(rows, []any{&id, &entries, &newestError}, func() error {
		byID[id].Parked = entries
		byID[id].ParkedError = newestError
		return nil
	})
	return explain("count the backfills' dead letters", err)
}
