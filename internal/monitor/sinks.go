package monitor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/walrelay/walrelay/internal/wording"
	"github.com/walrelay/walrelay/pkg/relay/dlq"
	"github.com/walrelay/walrelay/pkg/relay/health"
)

// Sink is one sink's part of Stats.
type Sink struct {
	Name         string           `json:"name"`
	Healthy      bool             `json:"healthy"`
	BreakerState string           `json:"breaker_state"`
	Succeeded    int64            `json:"succeeded"`
	Failed       int64            `json:"failed"`
	Filtered     int64            `json:"filtered"`
	Retries      int64            `json:"retries"`
	ErrorsByType map[string]int64 `json:"errors_by_type"`
	LagBytes     int64            `json:"lag_bytes"`
	LagSeconds   float64          `json:"lag_seconds"`
	CatchingUp   bool             `json:"catching_up"`
	LastError    string           `json:"last_error,omitempty"`
	LastErrorAt  time.Time        `json:"last_error_at,omitzero"`

	Kind  string    `json:"kind"`
	State SinkState `json:"state"`
	// Delivered is Succeeded, and the dead letters that any handler has delivered since this process began.
	Delivered int64 `json:"delivered"`
	// Parked counts the dead letters that are in the queue now. ParkedError is an example of their commonest cause.
	Parked      int       `json:"parked"`
	ParkedError string    `json:"parked_error,omitempty"`
	PausedAt    time.Time `json:"paused_at,omitzero"`
	Stuck       *Stuck    `json:"stuck,omitempty"`
	Gap         *Gap      `json:"gap,omitempty"`
}

// Stuck is the event at which a failing sink has stopped.
type Stuck struct {
	EventID string `json:"event_id"`
	Table   string `json:"table"`
}

// Gap is the range of changes that a sink has missed.
type Gap struct {
	From   string    `json:"from"`
	To     string    `json:"to"`
	Oldest time.Time `json:"oldest"`
	Newest time.Time `json:"newest"`
}

func (m *Monitor) sinkStats(snapshot health.Snapshot, parked dlq.Stats, withErrors bool) (all []Sink) {
	descriptions := m.program.Describe()
	redelivered := m.redelivered(snapshot)
	for _, sink := range snapshot.Sinks {
		stats := sinkOf(sink)
		stats.Kind = descriptions[sink.Name].Kind
		stats.Delivered = sink.Succeeded + redelivered[sink.Name]
		stats.Parked = parked.BySink[sink.Name]
		stats.State = stateOf(snapshot, sink, stats.Parked)
		if withErrors {
			stats.LastError = textOf(sink.LastError)
			stats.ParkedError = commonestError(parked, sink.Name)
		}
		all = append(all, stats)
	}
	slices.SortFunc(all, func(a, b Sink) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// sinkOf leaves out errors, and whatever the snapshot alone does not tell.
func sinkOf(sink health.Sink) Sink {
	stats := Sink{
		Name:         sink.Name,
		Healthy:      sink.Failure == nil,
		BreakerState: sink.Breaker.String(),
		Succeeded:    sink.Succeeded,
		Failed:       sink.Failed,
		Filtered:     sink.Filtered,
		Retries:      sink.Retries,
		ErrorsByType: sink.Errors,
		LagBytes:     int64(sink.LagBytes),
		LagSeconds:   sink.Lag.Seconds(),
		CatchingUp:   sink.CatchingUp,
		LastErrorAt:  sink.LastErrorAt.UTC(),
		PausedAt:     sink.PausedAt.UTC(),
	}
	if stuck := sink.Stuck; stuck != nil {
		stats.Stuck = &Stuck{EventID: stuck.Event.String(), Table: stuck.Table.String()}
	}
	if gap := sink.Gap; gap != nil {
		stats.Gap = &Gap{From: gap.From.String(), To: gap.To.String(), Oldest: gap.Oldest.UTC(), Newest: gap.Newest.UTC()}
	}
	return stats
}

// textOf returns "" for nil.
func textOf(err error) string {
	if err == nil {
		return ""
	}
	return wording.Text(err.Error())
}

func commonestError(parked dlq.Stats, sink string) string {
	for _, group := range parked.ByTable {
		if group.Sink == sink {
			return wording.Text(group.ExampleError)
		}
	}
	return ""
}

// redelivered counts each sink's dead letters that have been delivered since this process began.
func (m *Monitor) redelivered(snapshot health.Snapshot) map[string]int64 {
	counts := map[string]int64{}
	for pair, count := range m.program.Redelivered.Counts() {
		counts[pair.Sink] += count
	}
	earlier := m.earlierRetries.Load()
	if earlier == nil {
		return counts
	}
	// The store's counts include every handler's retries, and are up to a second old.
	for _, retries := range snapshot.DeadLetters.Retries {
		counts[retries.Sink] = max(counts[retries.Sink], retries.Succeeded-(*earlier)[retries.Sink])
	}
	return counts
}

// readEarlierRetries tries until the state store answers, which a new one does only once a relay has set it up.
func (m *Monitor) readEarlierRetries(ctx context.Context) {
	for {
		counts, err := m.program.DeadLetters.Redelivered(ctx)
		if err == nil {
			m.earlierRetries.Store(&counts)
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
	}
}
