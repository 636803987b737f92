package state

import (
	"time"

	"github.com/walrelay/walrelay/pkg/change"
)

// The states of a Backfill.
const (
	Pending  = "pending"
	Running  = "running"
	Done     = "done"
	Skipped  = "skipped"
	Failed   = "failed"
	Canceled = "canceled"
)

// Backfill is a request to send a table's rows to some sinks, and its progress.
type Backfill struct {
	ID      int64
	Table   change.TableName
	TableID uint32
	Sinks   []string
	// Where is SQL that limits the rows, or "".
	Where string
	// Prune lists the sinks that lose their documents without a row when the backfill ends.
	Prune []string
	// ClosesGap clears the table's gap once the backfill is done.
	ClosesGap bool
	// AwaitWriters is for a table that has just been published. Transactions
	// that wrote to it before then must end first, as the stream will lack those rows.
	AwaitWriters bool
	// Rebuild names the index that the backfill fills afresh, or is "". Only a status has it.
	Rebuild string
	// Parked counts the dead letters of the table that its sinks refused while it ran, and
	// ParkedError is the newest one's error. Only a status has them.
	Parked      int
	ParkedError string

	State, Error string
	// Key names the columns by which the table is divided into ranges.
	Key                    []string
	Rows, Estimate         int64
	StartedAt, CompletedAt *time.Time
}

// Active reports whether work is left.
func (b Backfill) Active() bool { return b.State == Pending || b.State == Running }
