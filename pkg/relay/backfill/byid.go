package backfill

import (
	"context"
	"fmt"
	"slices"

	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/route"
)

// Repeat queues again one of the backfills that Status lists: for the same sinks, with the same condition, and of the same table,
// whatever that is called now. If the backfill filled a rebuild, it requests the rebuild. Its results are those of Request.
func (c *Client) Repeat(ctx context.Context, id int64) (queued, busy []string, err error) {
	earlier, err := c.find(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	if earlier.Rebuild != "" {
		return []string{earlier.Table.String()}, nil, c.RequestRebuild(ctx, earlier.Sinks[0], earlier.Rebuild)
	}
	table, err := c.tableOf(ctx, earlier)
	if err != nil {
		return nil, nil, err
	}
	sinks := slices.DeleteFunc(slices.Clone(earlier.Sinks), func(sink string) bool { return !goesTo(table, sink) })
	if len(sinks) == 0 {
		return nil, nil, fmt.Errorf("table %s no longer goes to any of the sinks %q, so %w there: start a new backfill",
			table.TableName, earlier.Sinks, ErrRefused)
	}
	if len(sinks) == len(table.Readers) {
		sinks = nil // Only a backfill into every sink closes a gap.
	}
	return c.queue(ctx, []state.KnownTable{table}, sinks, earlier.Where)
}

// CancelOne ends one of the backfills that Status lists, and leaves its table's others alone. If
// the backfill fills a rebuild, it ends the rebuild. It lists the tables whose backfills it has ended.
func (c *Client) CancelOne(ctx context.Context, id int64) (canceled []string, err error) {
	b, err := c.find(ctx, id)
	if err != nil {
		return nil, err
	}
	ended, err := c.cancelRebuildOf(ctx, b)
	if err != nil {
		return nil, err
	}
	if ended {
		return []string{b.Table.String()}, nil
	}
	if !canBeEnded(b) {
		return nil, nil
	}
	return []string{b.Table.String()}, c.store.EndBackfill(ctx, b.ID, state.Canceled, "")
}

func (c *Client) cancelRebuildOf(ctx context.Context, b state.Backfill) (ended bool, err error) {
	if b.Rebuild == "" {
		return false, nil
	}
	r, err := c.readRebuild(ctx, b.Sinks[0], b.Rebuild)
	if err != nil {
		return false, err
	}
	return c.store.CancelRebuild(ctx, r)
}

func (c *Client) find(ctx context.Context, id int64) (state.Backfill, error) {
	backfills, err := c.Status(ctx)
	if err != nil {
		return state.Backfill{}, err
	}
	at := slices.IndexFunc(backfills, func(b state.Backfill) bool { return b.ID == id })
	if at < 0 {
		return state.Backfill{}, ErrUnknownBackfill
	}
	return backfills[at], nil
}

// tableOf finds a backfill's table. If that has been dropped, one that has taken its name will do.
func (c *Client) tableOf(ctx context.Context, b state.Backfill) (state.KnownTable, error) {
	known, err := c.store.Tables(ctx)
	if err != nil {
		return state.KnownTable{}, err
	}
	if table, found := known[b.TableID]; found && !table.Dropped {
		return table, nil
	}
	tables, err := route.Select(known, route.Spellings(b.Table)[:1])
	if err != nil {
		return state.KnownTable{}, fmt.Errorf("%w: %s has been dropped", ErrUnknownTable, b.Table)
	}
	return tables[0], nil
}
