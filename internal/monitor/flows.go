package monitor

import (
	"cmp"
	"slices"

	"github.com/walrelay/walrelay/internal/wiring"
	"github.com/walrelay/walrelay/internal/wording"
	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/dlq"
	"github.com/walrelay/walrelay/pkg/relay/health"
)

// Flow says what has become of one table's events in one sink.
type Flow struct {
	Sink   string `json:"sink"`
	Schema string `json:"schema"`
	Table  string `json:"table"`
	// Delivered includes the dead letters that this process has retried.
	Delivered int64 `json:"delivered"`
	Filtered  int64 `json:"filtered"`
	// Parked counts the dead letters that are in the queue now. ParkedError is an example of their commonest cause.
	Parked      int    `json:"parked"`
	ParkedError string `json:"parked_error,omitempty"`
}

// flowsOf lists the pairs that have anything to count.
func flowsOf(snapshot health.Snapshot, redelivered map[wiring.Pair]int64, parked []dlq.Group, withErrors bool) []Flow {
	flows := map[wiring.Pair]*Flow{}
	flowOf := func(sink string, table change.TableName) *Flow {
		pair := wiring.Pair{Sink: sink, Table: table}
		if flows[pair] == nil {
			flows[pair] = &Flow{Sink: sink, Schema: table.Schema, Table: table.Name}
		}
		return flows[pair]
	}
	for _, table := range snapshot.Tables {
		for sink, count := range table.Delivered {
			flowOf(sink, table.Name).Delivered = count
		}
		for sink, count := range table.Filtered {
			flowOf(sink, table.Name).Filtered = count
		}
	}
	for pair, count := range redelivered {
		flowOf(pair.Sink, pair.Table).Delivered += count
	}
	for _, group := range parked {
		flow := flowOf(group.Sink, change.TableName{Schema: group.Schema, Name: group.Table})
		flow.Parked = group.Entries
		if withErrors {
			flow.ParkedError = wording.Text(group.ExampleError)
		}
	}

	all := make([]Flow, 0, len(flows))
	for _, flow := range flows {
		all = append(all, *flow)
	}
	slices.SortFunc(all, func(a, b Flow) int {
		return cmp.Or(cmp.Compare(a.Schema, b.Schema), cmp.Compare(a.Table, b.Table), cmp.Compare(a.Sink, b.Sink))
	})
	return all
}
