package wiring

import (
	"context"
	"maps"
	"sync"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay"
	"github.com/walrelay/walrelay/pkg/state"
)

// Pair is one table in one sink.
type Pair struct {
	Sink  string
	Table change.TableName
}

// Redelivered counts the dead letters that this process has delivered. The state store counts them only by sink.
type Redelivered struct {
	mu     sync.Mutex // guards counts
	counts map[Pair]int64
}

// Counts returns the counts so far.
func (r *Redelivered) Counts() map[Pair]int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.counts)
}

func (r *Redelivered) add(entry state.DeadLetter) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts[Pair{Sink: entry.Sink, Table: entry.Table}]++
}

// outcomeFunc is told how an entry's retry went.
type outcomeFunc = func(entry state.DeadLetter, failure error) error

// counting returns a relay's Redeliver, which counts here what it delivers.
func (r *Redelivered) counting(retrier *relay.Relay) func(context.Context, []state.DeadLetter, outcomeFunc) error {
	return func(ctx context.Context, entries []state.DeadLetter, outcome outcomeFunc) error {
		return retrier.Redeliver(ctx, entries, func(entry state.DeadLetter, failure error) error {
			if failure == nil {
				r.add(entry)
			}
			return outcome(entry, failure)
		})
	}
}
