package health

import (
	"fmt"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
)

// SyncState says whether what a sink has of a table can be trusted.
type SyncState string

// The states. A Syncing copy is being backfilled. A Stale one is known to be wrong, and nothing is mending it.
const (
	InSync  SyncState = "in_sync"
	Syncing SyncState = "syncing"
	Stale   SyncState = "stale"
)

// Copy is the state of what one sink has of one table.
type Copy struct {
	Sink  string
	Table change.TableName
	State SyncState
	Since time.Time
	// Cause says why it is not InSync. One that is may have a caveat here.
	Cause string
	// Failure is the error of a backfill that is failing. Unlike Cause, it may quote a row.
	Failure string
	// Remedy is what to do about a Stale copy.
	Remedy string
	// Gap is set if the cause is one of the Snapshot's TableGaps, or its sink's Gap.
	Gap bool
}

// Explain returns the Cause, with any Failure.
func (c Copy) Explain() string {
	if c.Failure == "" {
		return c.Cause
	}
	return fmt.Sprintf("%s (%s)", c.Cause, c.Failure)
}

// Count counts the copies that are in a state.
func (s Snapshot) Count(state SyncState) (copies int) {
	for _, c := range s.Copies {
		if c.State == state {
			copies++
		}
	}
	return copies
}

// staleCopies describes the first few stale copies, since a wiped sink may have thousands.
// It leaves out the gaps, and the sinks that are paused.
func (s Snapshot) staleCopies() (problems []error) {
	const mostNamed = 20
	paused := map[string]bool{}
	for _, sink := range s.Sinks {
		paused[sink.Name] = !sink.PausedAt.IsZero()
	}
	var stale int
	for _, c := range s.Copies {
		if c.State != Stale || c.Gap || paused[c.Sink] {
			continue
		}
		stale++
		if stale <= mostNamed {
			problems = append(problems, fmt.Errorf("table %s is stale in sink %s: %s: %s", c.Table, c.Sink, c.Explain(), c.Remedy))
		}
	}
	if stale > mostNamed {
		problems = append(problems, fmt.Errorf("%d more tables are stale: `relay status` lists them", stale-mostNamed))
	}
	return problems
}
