package catalog

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/postgres"
)

// SlotNames names a pipeline's slots.
type SlotNames struct {
	Main, Trailer string
	// CopyPrefixes has how the names of the temporary copies begin. Each ends in its holder's process id.
	CopyPrefixes []string
}

// Pulse is what the relay asks of a slot's server every second.
type Pulse struct {
	// Slot is the main slot, or nil.
	Slot *Slot
	// Oldest is the earliest WAL that any of the slots keeps, and End is how far a stream could have read.
	Oldest, End change.LSN
	Sight       Sight
}

// Pulse takes one statement.
func (c *Catalog) Pulse(ctx context.Context, names SlotNames) (p Pulse, err error) {
	var slot Slot
	var exists bool
	var snapshot string
	fields := append(slot.fields(), &exists, &p.Oldest, &p.End, &snapshot, &p.Sight.Replayed)
	err = c.pool.QueryRow(ctx, `
		WITH slots AS MATERIALIZED (SELECT * FROM pg_replication_slots)
		SELECT `+slotColumns+`, slot_name IS NOT NULL, oldest, `+walEnd+` - '0/0', pg_current_snapshot()::text,
			CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() - '0/0' ELSE 0 END
		FROM (
			SELECT coalesce(min(restart_lsn) - '0/0', 0) FROM slots
			WHERE slot_name IN (@main, @trailer) OR temporary AND slot_name IN (SELECT unnest(@prefixes::text[]) || active_pid)
		) kept (oldest)
		LEFT JOIN slots s ON slot_name = @main`,
		pgx.NamedArgs{"main": names.Main, "trailer": names.Trailer, "prefixes": names.CopyPrefixes}).Scan(fields...)
	if err != nil {
		return p, fmt.Errorf("read slot %q: %w", names.Main, err)
	}
	if exists {
		p.Slot = &slot
	}
	p.Sight.Snapshot, err = postgres.ParseSnapshot(snapshot)
	return p, err
}
