package health

import (
	"fmt"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
)

// Stuck is the event at which a failing sink has stopped.
type Stuck struct {
	Event change.Position
	Table change.TableName
}

// SinkGap is a range of changes that a sink will never get, because the relay gave them up to stay within its WAL budget.
type SinkGap struct {
	// The sink lacks changes that come after From and before To.
	From, To change.Position
	// Oldest is about when the first of them was committed, and Newest when the last were given up.
	Oldest, Newest time.Time
}

// SinkGapRemedy says what to do about a sink's gap.
func SinkGapRemedy(sink string) string {
	return "bring its consumers up to date, as with a backfill, and then run `relay accept-gap --sink " + sink + "`"
}

func (g SinkGap) String() string {
	return fmt.Sprintf("missed the changes between %s and %s (from about %s to %s), which were given up to stay within `Config.WALBudget`",
		g.From, g.To, g.Oldest.UTC().Format(time.RFC3339), g.Newest.UTC().Format(time.RFC3339))
}

// SinkError is a failure of a sink, which may have come several times in a row.
type SinkError struct {
	Err         error
	First, Last time.Time
	Count       int
}
