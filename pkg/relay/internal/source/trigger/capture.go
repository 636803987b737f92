// Package trigger captures changes where logical decoding is not available.
// Triggers append to a log, which is read by the difference between snapshots:
// that skips no late commit, waits for no long transaction, and updates no row.
//
// Nothing here needs a session, so it works through a pooler in transaction mode.
package trigger

import (
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/postgres"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
)

// Version is the version of the log's tables that this relay creates, and the newest that it reads.
const Version = 1

//go:embed log.sql
var createLog string

// Capture is one pipeline's log and triggers.
type Capture struct {
	pool             postgres.Pinned
	schema, pipeline string
	// holder tells this process's lease from another's.
	holder string
	// readsContext is set if the log must have the column for the application's context.
	readsContext bool
	// hasWindow is set if batches are kept for replays, from windowStart on. That is 0 until the relay has read its waypoints.
	hasWindow   bool
	windowStart atomic.Int64
	// overruns counts the reader's queries that were cut short.
	overruns atomic.Int32
}

// New returns the capture whose log is in schema, a name that must need no escaping. It does not connect.
func New(pool *pgxpool.Pool, schema, pipeline string) *Capture {
	return &Capture{pool: postgres.Pinned{Pool: pool}, schema: schema, pipeline: pipeline, holder: rand.Text()}
}

func refuse(remedy, format string, args ...any) error {
	return &source.Refusal{Reason: fmt.Sprintf(format, args...), Remedy: remedy}
}

// State is what the database says about the log.
type State struct {
	// Version is 0 if there is no log.
	Version int
	// ID is the log's OID.
	ID uint32
	// Held is set while a relay has the lease.
	Held bool
	// Confirmed is the position up to which everything is delivered.
	Confirmed change.LSN
	// Rewound is set if the server has yet to reach transactions that the log has seen, as after a restore from a dump.
	Rewound bool
}

const switchFromPgNoty = "set database.schema to a new name, then bootstrap, apply and run beside pg_noty; " +
	"once its queue is empty run `pg_noty destroy --confirm`. docs/listeners.md has the steps"

// State reads the log's state. It refuses a schema that is not this pipeline's to use.
func (c *Capture) State(ctx context.Context) (State, error) { return c.stateThrough(ctx, c.pool) }

func (c *Capture) stateThrough(ctx context.Context, db postgres.Querier) (State, error) {
	var s State
	var isPgNotys bool
	err := db.QueryRow(ctx, `
		SELECT coalesce(max(c.oid::int8) FILTER (WHERE relname = 'walrelay_log'), 0),
			count(*) FILTER (WHERE relname IN ('events', 'event_queue')) = 2
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1`, c.schema).Scan(&s.ID, &isPgNotys)
	if err != nil {
		return s, explain("look for the log", err)
	}
	if isPgNotys {
		return s, refuse(switchFromPgNoty, "schema %q belongs to a pg_noty install, and was not touched", c.schema)
	}
	if s.ID == 0 {
		return s, nil
	}

	var pipeline string
	err = db.QueryRow(ctx, c.sql(`
		SELECT pipeline, version, coalesce(lease_until > now(), false), confirmed,
			(SELECT pg_snapshot_xmax(snapshot) > pg_snapshot_xmax(pg_current_snapshot())
				FROM {schema}.walrelay_batches ORDER BY number DESC LIMIT 1)
		FROM {schema}.walrelay_capture`)).Scan(&pipeline, &s.Version, &s.Held, &s.Confirmed, &s.Rewound)
	if err != nil {
		return s, explain("read the log's state", err)
	}
	if s.Version > Version {
		return s, refuse("upgrade the relay", "schema %q is at version %d, and this relay reads up to %d", c.schema, s.Version, Version)
	}
	if pipeline != c.pipeline {
		return s, refuse("give each its own schema, or restore the name",
			"schema %q belongs to pipeline %q, and this is %q", c.schema, pipeline, c.pipeline)
	}
	return s, nil
}

// Require is like State, but also refuses if there is no log.
func (c *Capture) Require(ctx context.Context) (State, error) {
	s, err := c.State(ctx)
	if err != nil {
		return s, err
	}
	if s.Version == 0 {
		return s, refuse("run `relay bootstrap` and `relay apply`, or `relay run --reconcile`",
			"schema %q has not been bootstrapped", c.schema)
	}
	return s, nil
}

// firstBatch stores an empty batch, which the first batch with rows will follow.
const firstBatch = `INSERT INTO {schema}.walrelay_batches VALUES (` + nowNumber + `, NULL, pg_current_snapshot());`

// Bootstrap creates the log, unless it exists.
func (c *Capture) Bootstrap(ctx context.Context) error {
	if s, err := c.State(ctx); err != nil || s.Version != 0 {
		return err
	}
	err := c.transact(ctx, ddlLockWait, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock($1)`, c.lockKey("bootstrap")); err != nil {
			return err
		}
		// Another process may have created the log while this one waited for the lock.
		var hasSchema, hasLog bool
		err := tx.QueryRow(ctx, `
			SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1),
				EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'walrelay_log')`, c.schema).Scan(&hasSchema, &hasLog)
		if err != nil || hasLog {
			return err
		}

		var script string
		if !hasSchema {
			script = postgres.CreateOwnSchema("{schema}")
		}
		script += createLog + firstBatch
		script += fmt.Sprintf(`INSERT INTO {schema}.walrelay_capture VALUES (%s, %d, NULL, NULL, %s);`, literal(c.pipeline), Version, end)
		_, err = tx.Exec(ctx, c.sql(script))
		return err
	})
	return explain("create the log", err)
}

// Restart empties a log that is Rewound, since its rows would be taken for those of transactions to come.
func (c *Capture) Restart(ctx context.Context) error {
	script := `TRUNCATE {schema}.walrelay_log, {schema}.walrelay_batches;` + firstBatch +
		`UPDATE {schema}.walrelay_capture SET confirmed = ` + end
	return explain("empty the log", c.exec(ctx, ddlLockWait, c.sql(script)))
}

// Destroy drops the log, and the schema if Bootstrap made it. The triggers must be gone.
func (c *Capture) Destroy(ctx context.Context) error {
	script := `
		DROP TABLE {schema}.walrelay_log, {schema}.walrelay_batches, {schema}.walrelay_capture;
		DROP SEQUENCE {schema}.walrelay_log_id;
		DROP FUNCTION {schema}.walrelay_between, {schema}.walrelay_shape, {schema}.walrelay_installed;`
	script += postgres.DropOwnSchema("{schema}")
	return explain("drop the log", c.exec(ctx, ddlLockWait, c.sql(script)))
}
