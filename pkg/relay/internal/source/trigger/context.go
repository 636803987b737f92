package trigger

import (
	"context"
	"fmt"

	"github.com/walrelay/walrelay/pkg/relay/internal/source"
)

// The log has a column for the application's context only once some sink wants that. The column's default reads the setting, so
// no trigger has to be replaced, which would give its table a gap. A relay that knows nothing of the column can still use the log.

// addContextColumn sets the default in a second step, or PostgreSQL would give this session's value to the rows that are there.
// It keeps one character more than the limit, so that the relay can tell a context that was too long.
var addContextColumn = fmt.Sprintf(`
	ALTER TABLE {schema}.walrelay_log ADD COLUMN context text;
	ALTER TABLE {schema}.walrelay_log ALTER COLUMN context SET DEFAULT left(nullif(current_setting('%s', true), ''), %d)`,
	source.ContextName, source.MaxContextBytes+1)

// planContext returns the step that adds the column, unless the log has it.
func (c *Capture) planContext(ctx context.Context) ([]Step, error) {
	var exists bool
	sql := c.sql(`SELECT EXISTS (SELECT FROM pg_attribute WHERE attrelid = '{schema}.walrelay_log'::regclass AND attname = 'context')`)
	if err := c.pool.QueryRow(ctx, sql).Scan(&exists); err != nil {
		return nil, explain("read the log's columns", err)
	}
	if exists {
		return nil, nil
	}
	return []Step{{Action: Create, Subject: "the log's column for " + source.ContextName, script: c.sql(addContextColumn)}}, nil
}

// contextColumn is SQL for the context of a row of the log.
func (c *Capture) contextColumn() string {
	if c.readsContext {
		return "context"
	}
	return "NULL::text"
}
