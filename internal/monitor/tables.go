package monitor

import (
	"cmp"
	"slices"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/health"
)

// TableStats counts one table's events.
type TableStats struct {
	Table    string `json:"table"`
	Insert   int64  `json:"insert"`
	Update   int64  `json:"update"`
	Delete   int64  `json:"delete"`
	Read     int64  `json:"read"`
	Truncate int64  `json:"truncate"`
	Total    int64  `json:"total"`
}

// counting is one of the two ways to count a table's events.
type counting func(health.TableCounts) map[change.Op]int64

func received(table health.TableCounts) map[change.Op]int64 { return table.Received }

func changes(table health.TableCounts) map[change.Op]int64 { return table.Changes }

// tableStats lists the tables that have had events, the busiest first.
func tableStats(snapshot health.Snapshot, count counting) []TableStats {
	all := []TableStats{}
	for _, table := range snapshot.Tables {
		counts := count(table)
		stats := TableStats{
			Table:    table.Name.String(),
			Insert:   counts[change.Insert],
			Update:   counts[change.Update],
			Delete:   counts[change.Delete],
			Read:     counts[change.Read],
			Truncate: counts[change.Truncate],
			Total:    sum(counts),
		}
		if stats.Total > 0 {
			all = append(all, stats)
		}
	}
	slices.SortStableFunc(all, func(a, b TableStats) int { return cmp.Compare(b.Total, a.Total) })
	return all
}

func operations(snapshot health.Snapshot) map[string]int64 {
	byOperation := map[string]int64{}
	for _, table := range snapshot.Tables {
		for op, count := range table.Received {
			byOperation[string(op)] += count
		}
	}
	return byOperation
}

// totals counts the events of all tables, in both ways.
type totals struct{ events, changes int64 }

func totalsOf(snapshot health.Snapshot) (all totals) {
	for _, table := range snapshot.Tables {
		all.events += sum(table.Received)
		all.changes += sum(table.Changes)
	}
	return all
}

func sum(counts map[change.Op]int64) (total int64) {
	for _, count := range counts {
		total += count
	}
	return total
}
