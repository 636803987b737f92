package state

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walrelay/walrelay/pkg/change"
)

// Waypoint ties a time to a position: whatever was committed at or after At lies at or after Position.
// The replay window starts at the first waypoint, so one is always deleted before the source lets go of its changes.
type Waypoint struct {
	At       time.Time
	Position change.LSN
	// Note says why the window goes no further back, if it was cut short here.
	Note string
}

// Waypoints lists those of the present history, the oldest first.
func (s *Store) Waypoints(ctx context.Context) ([]Waypoint, error) {
	rows, _ := s.pool.Query(ctx,
		`SELECT at, position - '0/0', note FROM walrelay.waypoints WHERE `+thisHistory+` ORDER BY at`, s.pipeline)
	waypoints, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Waypoint])
	return waypoints, explain("read the replay window", err)
}

// AddWaypoint extends the replay window, or starts it.
func (t *Term) AddWaypoint(ctx context.Context, w Waypoint) error {
	batch := &pgx.Batch{}
	batch.Queue(`
		INSERT INTO walrelay.waypoints SELECT name, history, $2, $3::text::pg_lsn, $4 FROM walrelay.pipelines WHERE name = $1
		ON CONFLICT DO NOTHING`, t.store.pipeline, w.At, w.Position.String(), w.Note)
	return explain("extend the replay window", t.write(ctx, batch))
}

// TrimWindow makes the window start at the last waypoint that is no later than a time, and that no active replay lies before.
func (t *Term) TrimWindow(ctx context.Context, to time.Time) error {
	batch := &pgx.Batch{}
	batch.Queue(`
		DELETE FROM walrelay.waypoints WHERE pipeline = $1 AND at < (
			SELECT max(at) FROM walrelay.waypoints WHERE pipeline = $1 AND at <= $2
				AND position <= ALL (SELECT restart FROM walrelay.replays WHERE `+activeReplay+`))`, t.store.pipeline, to)
	return explain("trim the replay window", t.write(ctx, batch))
}

// CutWindow makes the window start at one of its waypoints, and fails the replays that need more. The waypoint's Note says why.
func (t *Term) CutWindow(ctx context.Context, start Waypoint) error {
	batch := &pgx.Batch{}
	batch.Queue(failReplays+` AND restart < $3::text::pg_lsn`, t.store.pipeline, start.Note, start.Position.String())
	batch.Queue(`DELETE FROM walrelay.waypoints WHERE pipeline = $1 AND at < $2`, t.store.pipeline, start.At)
	batch.Queue(`UPDATE walrelay.waypoints SET note = $3 WHERE pipeline = $1 AND at = $2`, t.store.pipeline, start.At, start.Note)
	return explain("shorten the replay window", t.write(ctx, batch))
}

// ClearWindow deletes every waypoint, and fails the active replays for a reason.
func (t *Term) ClearWindow(ctx context.Context, reason string) error {
	batch := &pgx.Batch{}
	batch.Queue(failReplays, t.store.pipeline, reason)
	batch.Queue(`DELETE FROM walrelay.waypoints WHERE pipeline = $1`, t.store.pipeline)
	return explain("clear the replay window", t.write(ctx, batch))
}
