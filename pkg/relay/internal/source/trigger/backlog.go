package trigger

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/postgres"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
)

// Listeners names the listeners that have unconfirmed events in the log.
func (c *Capture) Listeners(ctx context.Context) (names []string, err error) {
	err = c.query(ctx, `SELECT ARRAY(SELECT DISTINCT listener FROM `+loggedAfter("0")+` WHERE listener IS NOT NULL)`, nil,
		func(row pgx.Rows) error { return row.Scan(&names) })
	return names, explain("read the log", err)
}

// pulse is what the leader asks every second. Its Exists is false if the log is no longer one that this relay can read.
// Its Due is just past the log's end if committed rows are in no batch yet. Only the reader cuts batches, so the end alone
// would stand still with it.
func (c *Capture) pulse(ctx context.Context) (current source.State, err error) {
	const lastSnapshot = `(SELECT snapshot FROM {schema}.walrelay_batches ORDER BY number DESC LIMIT 1)`
	sql := `
		SELECT coalesce(lease_until > now(), false), confirmed, ` + end + `, pg_current_snapshot()::text,
			EXISTS (SELECT FROM ` + loggedBetween(lastSnapshot, "pg_current_snapshot()") + ` OFFSET 0)
		FROM {schema}.walrelay_capture WHERE pipeline = $1 AND version <= $2`
	err = c.query(ctx, sql, []any{c.pipeline, Version}, func(row pgx.Rows) (err error) {
		var snapshot string
		var hasUncutRows bool
		if err := row.Scan(&current.InUse, &current.Confirmed, &current.End, &snapshot, &hasUncutRows); err != nil {
			return err
		}
		current.Exists = true
		current.Oldest = current.Confirmed
		current.Due = current.End
		if hasUncutRows {
			current.Due++
		}
		current.Sight.Snapshot, err = postgres.ParseSnapshot(snapshot)
		return err
	})
	return current, explain("read the log", err)
}

// Backlog describes a listener's events in the log, from the batch that its cursor is in.
type Backlog struct {
	Events int
	// Oldest is how long ago the first of the events was logged.
	Oldest time.Duration
	// IDs has the ids of the first few events.
	IDs []int64
}

// Backlog measures a listener's backlog, and lists up to ids of its events.
func (c *Capture) Backlog(ctx context.Context, listener string, cursor change.LSN, ids int) (b Backlog, err error) {
	err = c.query(ctx, `
		WITH waiting AS (SELECT id, at FROM `+loggedAfter("$2::int8")+` WHERE listener = $1)
		SELECT count(*), coalesce(now() - min(at), '0'), ARRAY(SELECT id FROM waiting ORDER BY id LIMIT $3) FROM waiting`,
		[]any{listener, int64(cursor), ids}, func(row pgx.Rows) error { return row.Scan(&b.Events, &b.Oldest, &b.IDs) })
	return b, explain("read the log", err)
}
