package trigger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walrelay/walrelay/pkg/internal/postgres"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
)

// Retention says how the log is partitioned.
type Retention struct {
	// Keep is how long delivered rows stay in the log.
	Keep time.Duration
	// Interval is the time that one partition covers.
	Interval time.Duration
	// Precreate is how far ahead partitions are made.
	Precreate time.Duration
}

// partition holds the rows that were logged at From or later, and before To.
type partition struct {
	// Name may be "" for a partition that is yet to be made.
	Name     string
	From, To time.Time
}

// partitions lists the log's partitions in order, without the default one, and gives the database's time.
func (c *Capture) partitions(ctx context.Context) (all []partition, now time.Time, err error) {
	err = c.transact(ctx, ddlLockWait, func(tx pgx.Tx) (err error) {
		rows, _ := tx.Query(ctx, c.sql(`
			SELECT relname::text, bounds[1]::timestamptz, bounds[2]::timestamptz
			FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid, regexp_match(pg_get_expr(relpartbound, 0), $$'(.*)'.*'(.*)'$$) bounds
			WHERE inhparent = '{schema}.walrelay_log'::regclass AND bounds IS NOT NULL ORDER BY 2`))
		all, err = pgx.CollectRows(rows, pgx.RowToStructByPos[partition])
		if err != nil {
			return err
		}
		return tx.QueryRow(ctx, `SELECT now()`).Scan(&now)
	})
	return all, now, explain("list the log's partitions", err)
}

// Extend creates the coming partitions. It leaves out a range that has rows in the default partition.
func (c *Capture) Extend(ctx context.Context, r Retention) error {
	const operation = "create a partition of the log"
	const checkViolation, duplicateTable = "23514", "42P07"
	all, now, err := c.partitions(ctx)
	if err != nil {
		return explain(operation, err)
	}
	for _, p := range missingPartitions(all, now, r) {
		err := c.exec(ctx, upkeepLockWait, c.createSQL(p)+c.attachSQL(p))
		if err != nil && !postgres.HasCode(err, checkViolation, duplicateTable) {
			return explain(operation, err)
		}
	}
	return nil
}

// missingPartitions returns the partitions that would cover the time until r.Precreate from now.
// They fit round the existing ones, which may have been made with another interval.
func missingPartitions(existing []partition, now time.Time, r Retention) []partition {
	var missing []partition
	horizon := now.Add(r.Precreate)
	for from := now.Truncate(r.Interval); !from.After(horizon); {
		next := slices.IndexFunc(existing, func(p partition) bool { return p.To.After(from) })
		if next >= 0 && !existing[next].From.After(from) {
			from = existing[next].To
			continue
		}
		to := from.Truncate(r.Interval).Add(r.Interval)
		if next >= 0 && existing[next].From.Before(to) {
			to = existing[next].From
		}
		missing = append(missing, partition{From: from, To: to})
		from = to
	}
	return missing
}

// tableOf returns a partition's name as SQL. One that has no name is named after its start.
func (c *Capture) tableOf(p partition) string {
	return identifier(c.schema, cmp.Or(p.Name, source.LogTable+p.From.UTC().Format("_20060102_150405")))
}

// createSQL gives the table a replica identity, for the sake of any publication of all tables.
func (c *Capture) createSQL(p partition) string {
	return fmt.Sprintf(c.sql("CREATE TABLE %s (LIKE {schema}.walrelay_log); ALTER TABLE %[1]s REPLICA IDENTITY FULL;"), c.tableOf(p))
}

// attachSQL makes a table a partition of the log. Unlike PARTITION OF, it does not block the log's writers.
func (c *Capture) attachSQL(p partition) string {
	return c.sql("ALTER TABLE {schema}.walrelay_log ATTACH PARTITION ") +
		fmt.Sprintf("%s FOR VALUES FROM (%s) TO (%s);", c.tableOf(p), instant(p.From), instant(p.To))
}

func instant(t time.Time) string { return literal(t.UTC().Format(time.RFC3339Nano)) }

var errUndelivered = errors.New("undelivered")

// isDelivered is SQL for whether a row of the log is in a batch that has been confirmed, and has left any replay window.
func (c *Capture) isDelivered() string {
	return `pg_visible_in_snapshot(xid::text::xid8, (SELECT snapshot FROM ` + c.lastExpendableBatch() + `))`
}

// Expire drops the partitions that are old and wholly delivered, and counts the old ones that it has to keep.
func (c *Capture) Expire(ctx context.Context, r Retention) (blocked int, err error) {
	const operation = "expire the log"
	all, now, err := c.partitions(ctx)
	if err != nil {
		return 0, explain(operation, err)
	}
	cutoff := now.Add(-r.Keep)
	for _, p := range all {
		if !p.To.Before(cutoff) {
			break
		}
		err := c.dropIfDelivered(ctx, p)
		if errors.Is(err, errUndelivered) || postgres.HasCode(err, lockNotAvailable) {
			blocked++
		} else if err != nil {
			return blocked, explain(operation, err)
		}
	}
	deleteStrays := c.sql(`DELETE FROM {schema}.walrelay_log_default WHERE at < ` + instant(cutoff) + ` AND ` + c.isDelivered())
	return blocked, explain(operation, c.exec(ctx, upkeepLockWait, deleteStrays))
}

// dropIfDelivered drops a partition, or returns errUndelivered.
func (c *Capture) dropIfDelivered(ctx context.Context, p partition) error {
	return c.transact(ctx, upkeepLockWait, func(tx pgx.Tx) error {
		// The first check spares the writers a needless lock.
		if err := c.checkDelivered(ctx, tx, p); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, c.sql("LOCK ONLY {schema}.walrelay_log")); err != nil {
			return err
		}
		// The second covers what they committed meanwhile.
		if err := c.checkDelivered(ctx, tx, p); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, "DROP TABLE "+c.tableOf(p))
		return err
	})
}

// checkDelivered returns errUndelivered if the partition has a row that is not delivered.
func (c *Capture) checkDelivered(ctx context.Context, tx pgx.Tx, p partition) error {
	// The bound on xid lets the index skip the rows that are certainly delivered.
	condition := c.sql(`xid >= (SELECT pg_snapshot_xmin(snapshot)::text::int8 FROM ` + c.lastExpendableBatch() + `)
		AND NOT ` + c.isDelivered())
	var undelivered bool
	if err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM `+c.tableOf(p)+` WHERE `+condition+`)`).Scan(&undelivered); err != nil {
		return err
	}
	if undelivered {
		return errUndelivered
	}
	return nil
}

// Coverage is how well the log is partitioned.
type Coverage struct {
	// Ahead is how far from now the partitions reach.
	Ahead time.Duration
	// Strays counts the rows in the default partition.
	Strays int64
	// FirstStray is when the oldest of them was logged.
	FirstStray time.Time
}

// Coverage measures how far the partitions reach without a break, and what has fallen outside them.
func (c *Capture) Coverage(ctx context.Context) (Coverage, error) {
	var coverage Coverage
	all, now, err := c.partitions(ctx)
	if err != nil {
		return coverage, err
	}
	for _, p := range all {
		if reach := now.Add(coverage.Ahead); !p.From.After(reach) && p.To.After(reach) {
			coverage.Ahead = p.To.Sub(now)
		}
	}
	sql := c.sql(`SELECT count(*), coalesce(min(at), now()) FROM {schema}.walrelay_log_default`)
	err = c.pool.QueryRow(ctx, sql).Scan(&coverage.Strays, &coverage.FirstStray)
	return coverage, err
}

// Repair moves a range's rows from the default partition into a new one, and counts
// the default's rows before and after. The application's writes wait for it.
func (c *Capture) Repair(ctx context.Context, name string, from, to time.Time) (before, after int64, err error) {
	if _, err := c.Require(ctx); err != nil {
		return 0, 0, err
	}
	p := partition{Name: name, From: from, To: to}
	err = c.transact(ctx, ddlLockWait, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, c.sql("LOCK {schema}.walrelay_log;")+c.createSQL(p)); err != nil {
			return err
		}
		err := tx.QueryRow(ctx, c.sql(`
			WITH taken AS (DELETE FROM {schema}.walrelay_log_default WHERE at >= $1 AND at < $2 RETURNING *),
			moved AS (INSERT INTO `)+c.tableOf(p)+c.sql(` SELECT * FROM taken RETURNING 1)
			SELECT count(*), count(*) - (SELECT count(*) FROM moved) FROM {schema}.walrelay_log_default`), from, to).Scan(&before, &after)
		if err != nil {
			return err
		}
		_, err = tx.Exec(ctx, c.attachSQL(p))
		return err
	})
	return before, after, explain("repair the default partition", err)
}
