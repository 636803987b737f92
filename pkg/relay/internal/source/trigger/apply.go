package trigger

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walrelay/walrelay/pkg/internal/postgres"
)

// Apply makes a plan under the run lock, and takes those of its steps that choose returns. Each step
// is a transaction of its own, so no table stays locked while another is waited for.
func (c *Capture) Apply(
	ctx context.Context, wanted Wanted, lockWait time.Duration, choose func([]Step) ([]Step, error),
) (taken []Step, err error) {
	// This transaction does nothing but hold the run lock.
	err = c.transact(ctx, lockWait, func(lock pgx.Tx) error {
		if _, err := lock.Exec(ctx, `SELECT pg_advisory_xact_lock($1)`, c.lockKey("run")); err != nil {
			return c.explainRunLock(ctx, err)
		}
		planned, orphans, err := c.plan(ctx, wanted)
		if err != nil {
			return err
		}
		chosen, err := choose(planned)
		if err != nil {
			return err
		}
		for _, step := range chosen {
			if err := c.take(ctx, step); err != nil {
				return err
			}
			taken = append(taken, step)
		}
		for _, function := range orphans {
			if err := c.exec(ctx, ddlLockWait, c.dropSQL(function)); err != nil {
				return err
			}
		}
		return nil
	})
	return taken, err
}

// explainRunLock names the process that holds the run lock, if err is a wait for it that timed out.
func (c *Capture) explainRunLock(ctx context.Context, err error) error {
	if !postgres.HasCode(err, lockNotAvailable) {
		return err
	}
	// The holder may have just let go, so finding none is no error.
	var holder int32
	_ = c.pool.QueryRow(ctx, `SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted AND classid::int8 << 32 | objid::int8 = $1`,
		c.lockKey("run")).Scan(&holder)
	return fmt.Errorf("server process %d holds the run lock of %q: raise --run-lock-wait, or stop the other apply", holder, c.pipeline)
}

// take carries out one step, in a transaction.
func (c *Capture) take(ctx context.Context, step Step) error {
	err := c.transact(ctx, ddlLockWait, func(tx pgx.Tx) error {
		if step.script != "" {
			_, err := tx.Exec(ctx, step.script)
			return err
		}
		// The triggers go with their function, since only a table's owner may drop them by name.
		if err := execOne(ctx, tx, c.dropSQL(step.unit.function)); err != nil {
			return err
		}
		if step.Action == Drop {
			return nil
		}
		for _, sql := range c.statements(step.unit) {
			if err := execOne(ctx, tx, sql); err != nil {
				return err
			}
		}
		return c.writeReceipt(ctx, tx, step.unit)
	})
	return explain(string(step.Action)+" "+step.Subject, err)
}

// execOne uses the extended protocol, which refuses a second statement, whatever a user's condition holds.
func execOne(ctx context.Context, tx pgx.Tx, sql string) error {
	_, err := tx.Conn().PgConn().ExecParams(ctx, sql, nil, nil, nil, nil).Close()
	return err
}

// writeReceipt stores, as the comment of a unit's function, what has just been installed.
func (c *Capture) writeReceipt(ctx context.Context, tx pgx.Tx, u unit) error {
	function := identifier(c.schema, u.function) + "()"
	r := receipt{Subject: u.subject, Definition: u.definition()}
	err := tx.QueryRow(ctx, c.sql(`SELECT {schema}.walrelay_installed($1::text::regprocedure, $2)`), function, u.listens).Scan(&r.Installed)
	if err != nil {
		return err
	}
	comment, _ := json.Marshal(r) // Strings always encode.
	_, err = tx.Exec(ctx, "COMMENT ON FUNCTION "+function+" IS "+literal(string(comment)))
	return err
}
