package state

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/walrelay/walrelay/pkg/change"
)

// ErrBeforeWindow means that a replay would start before the first waypoint.
var ErrBeforeWindow = errors.New("the replay window does not go back that far")

const (
	firstWithReplays = 7
	// keptReplays is how many replays stay listed once they have ended.
	keptReplays = 50

	activeReplay  = `pipeline = $1 AND ended_at IS NULL`
	failReplays   = `UPDATE walrelay.replays SET state = 'failed', note = $2, ended_at = now() WHERE ` + activeReplay
	replayColumns = `id, sink, wording, since, until, tables, requested_at, ended_at,
		state, note, restart - '0/0', passed, through, reached, sent, parked`
)

// Replay is a request to send past changes to one sink again.
type Replay struct {
	ID   int64
	Sink string
	// Wording is the request as it was made. A repeated request is known by it, since "1h" means another time at each moment.
	Wording      string
	Since, Until time.Time
	// Tables is empty for all tables.
	Tables               []string
	RequestedAt, EndedAt time.Time
	ReplayProgress
}

// ReplayProgress is the part of a Replay that changes.
type ReplayProgress struct {
	// State is Pending, Running and Done in turn, unless it ends as Canceled or Failed. Note is why it waits, or has failed.
	State, Note string
	// Restart is where a stream must begin to give the replay what follows Passed.
	Restart change.LSN
	// Through is the sink's own cursor when the replay began to run, which it never passes.
	Passed, Through change.Position
	// Reached is the commit time of the last event that was sent.
	Reached      time.Time
	Sent, Parked int64
}

// Active reports whether the replay has yet to end.
func (p ReplayProgress) Active() bool { return p.State == Pending || p.State == Running }

func scanReplay(row pgx.CollectableRow) (r Replay, err error) {
	var endedAt, reached *time.Time
	var passed, through string
	err = row.Scan(&r.ID, &r.Sink, &r.Wording, &r.Since, &r.Until, &r.Tables, &r.RequestedAt, &endedAt,
		&r.State, &r.Note, &r.Restart, &passed, &through, &reached, &r.Sent, &r.Parked)
	if err != nil {
		return r, err
	}
	if endedAt != nil {
		r.EndedAt = *endedAt
	}
	if reached != nil {
		r.Reached = *reached
	}
	r.Passed, err = change.ParsePosition(passed)
	if err != nil {
		return r, err
	}
	r.Through, err = change.ParsePosition(through)
	return r, err
}

// KeepsReplays is false if there is no store. It fails if the store is of a format that has no replays.
func (s *Store) KeepsReplays(ctx context.Context) (bool, error) {
	version, err := s.version(ctx)
	if err != nil || version == 0 {
		return false, err
	}
	if version < firstWithReplays {
		return false, fmt.Errorf("%w, which has no replays: start a relay of this version, which migrates the store", ErrOlderStore)
	}
	return true, checkNotNewer(version)
}

// Replays lists the pipeline's replays, the newest first.
func (s *Store) Replays(ctx context.Context) ([]Replay, error) {
	return s.readReplays(ctx, s.pool, `pipeline = $1 ORDER BY id DESC`)
}

// ActiveReplays lists those that have yet to end, the oldest first.
func (s *Store) ActiveReplays(ctx context.Context) ([]Replay, error) {
	return s.readReplays(ctx, s.pool, activeReplay+` ORDER BY id`)
}

func (s *Store) readReplays(ctx context.Context, db querier, condition string) ([]Replay, error) {
	rows, _ := db.Query(ctx, `SELECT `+replayColumns+` FROM walrelay.replays WHERE `+condition, s.pipeline)
	replays, err := pgx.CollectRows(rows, scanReplay)
	return replays, explain("read the replays", err)
}

// RequestReplay stores a request, unless one with the same sink and wording is active. It returns the stored one either way.
func (s *Store) RequestReplay(ctx context.Context, request Replay) (stored Replay, err error) {
	err = s.write(ctx, func(tx pgx.Tx) error {
		// The lock keeps out the same request from elsewhere, and the relay that trims the window.
		if _, err := tx.Exec(ctx, `SELECT FROM walrelay.pipelines WHERE name = $1 FOR NO KEY UPDATE`, s.pipeline); err != nil {
			return err
		}
		active, err := s.readReplays(ctx, tx, activeReplay)
		if err != nil {
			return err
		}
		for _, replay := range active {
			if replay.Sink == request.Sink && replay.Wording == request.Wording {
				stored = replay
				return nil
			}
		}
		stored, err = s.insertReplay(ctx, tx, request)
		return err
	})
	return stored, explain("request the replay", err)
}

func (s *Store) insertReplay(ctx context.Context, tx pgx.Tx, r Replay) (Replay, error) {
	rows, _ := tx.Query(ctx, `
		WITH forgotten AS (
			DELETE FROM walrelay.replays WHERE id IN (
				SELECT id FROM walrelay.replays WHERE pipeline = $1 AND ended_at IS NOT NULL ORDER BY ended_at DESC OFFSET $7))
		INSERT INTO walrelay.replays (pipeline, sink, wording, since, until, tables, restart, passed)
		SELECT $1, $2, $3, $4, $5, coalesce($6::text[], '{}'), position, position::text || ':0'
		FROM walrelay.waypoints WHERE `+thisHistory+` AND at <= $4 ORDER BY at DESC LIMIT 1
		RETURNING `+replayColumns, s.pipeline, r.Sink, r.Wording, r.Since, r.Until, r.Tables, keptReplays)
	inserted, err := pgx.CollectOneRow(rows, scanReplay)
	if errors.Is(err, pgx.ErrNoRows) {
		return inserted, ErrBeforeWindow
	}
	return inserted, err
}

// CancelReplay ends a replay, unless it has ended.
func (s *Store) CancelReplay(ctx context.Context, id int64) error {
	return explain("cancel the replay", s.exec(ctx,
		`UPDATE walrelay.replays SET state = 'canceled', note = '', ended_at = now() WHERE `+activeReplay+` AND id = $2`, id))
}

// SaveReplay stores a replay's progress. One that has ended meanwhile stays as it ended, and gets only the counts.
func (t *Term) SaveReplay(ctx context.Context, id int64, p ReplayProgress) error {
	reached := pgtype.Timestamptz{Time: p.Reached, Valid: !p.Reached.IsZero()}
	batch := &pgx.Batch{}
	batch.Queue(`
		UPDATE walrelay.replays SET restart = $3::text::pg_lsn, passed = $4, through = $5, reached = $6, sent = $7, parked = $8
		WHERE pipeline = $1 AND id = $2`,
		t.store.pipeline, id, p.Restart.String(), p.Passed.String(), p.Through.String(), reached, p.Sent, p.Parked)
	batch.Queue(`
		UPDATE walrelay.replays SET state = $3, note = $4, ended_at = CASE WHEN NOT $5 THEN now() END
		WHERE `+activeReplay+` AND id = $2`, t.store.pipeline, id, p.State, storable(p.Note), p.Active())
	return explain("save the replay's progress", t.write(ctx, batch))
}
