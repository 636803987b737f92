// Package monitor turns a running relay's health into the dashboard's numbers.
package monitor

import (
	"context"
	"slices"
	"time"

	"github.com/walrelay/walrelay/internal/report"
	"github.com/walrelay/walrelay/internal/version"
	"github.com/walrelay/walrelay/internal/wording"
	"github.com/walrelay/walrelay/pkg/relay/dlq"
	"github.com/walrelay/walrelay/pkg/relay/health"
	"github.com/walrelay/walrelay/pkg/state"
)

// Stats is the answer to GET /api/stats.
type Stats struct {
	UptimeSeconds   int64             `json:"uptime_seconds"`
	Version         string            `json:"version"`
	SlotName        string            `json:"slot_name"`
	Publication     string            `json:"publication"`
	Ready           bool              `json:"ready"`
	Streaming       bool              `json:"streaming"`
	Standby         bool              `json:"standby"`
	Reasons         []string          `json:"reasons"`
	CurrentLSN      string            `json:"current_lsn"`
	WALLag          int64             `json:"wal_lag_bytes"`
	RetainedWAL     int64             `json:"retained_wal_bytes"`
	Inflight        int64             `json:"inflight"`
	EventsTotal     int64             `json:"events_total"`
	Operations      map[string]int64  `json:"operations"`
	Sinks           []Sink            `json:"sinks"`
	Tables          []TableStats      `json:"tables"`
	Sync            []report.Copy     `json:"sync"`
	Backfill        []report.Backfill `json:"backfill"`
	BackfillEnabled bool              `json:"backfill_enabled"`
	DLQ             DLQ               `json:"dlq"`
	// StoreError is set if the state store did not answer, so that Backfill and DLQ are not current.
	StoreError string `json:"store_error,omitempty"`

	// ChangesTotal and TableChanges are EventsTotal and Tables without the changes that were read again after a reconnection.
	ChangesTotal int64        `json:"changes_total"`
	TableChanges []TableStats `json:"table_changes"`
	Flows        []Flow       `json:"flows"`
	// Stalled is set while changes wait in the source, and the relay is not reading them.
	Stalled bool `json:"stalled"`
	// WALBudget is 0 if there is none.
	WALBudget int64 `json:"wal_budget_bytes"`
	// Trusted says whether this client may see errors and rows, and change things.
	Trusted bool `json:"trusted"`
}

// DLQ is the dead-letter queue's part of Stats.
type DLQ struct {
	Enabled      bool  `json:"enabled"`
	Entries      int64 `json:"entries"`
	ParkedTotal  int64 `json:"parked_total"`
	RetriedTotal int64 `json:"retried_total"`
}

// Stats describes the relay now. Errors can quote rows, so they are included only on request.
func (m *Monitor) Stats(ctx context.Context, withErrors bool) Stats {
	settings := m.program.Settings
	stored := m.readStored(ctx)
	snapshot := m.program.Relay.Health()
	slowest := snapshot.Slowest()
	obstacle := snapshot.Ready()
	read := totalsOf(snapshot)
	flows := flowsOf(snapshot, m.program.Redelivered.Counts(), stored.parked.ByTable, withErrors)
	stats := Stats{
		UptimeSeconds:   int64(time.Since(m.began).Seconds()),
		Version:         version.String(),
		SlotName:        settings.SlotName,
		Publication:     settings.PublicationName,
		Ready:           obstacle == nil,
		Streaming:       snapshot.State == health.Streaming,
		Standby:         snapshot.State == health.Standby,
		Reasons:         []string{},
		CurrentLSN:      slowest.Passed.String(),
		WALLag:          int64(slowest.LagBytes),
		RetainedWAL:     int64(snapshot.RetainedWAL),
		Inflight:        int64(slowest.Queued),
		EventsTotal:     read.events,
		Operations:      operations(snapshot),
		Sinks:           m.sinkStats(snapshot, stored.parked, withErrors),
		Tables:          tableStats(snapshot, received),
		Sync:            report.Copies(snapshot.Copies, withErrors),
		BackfillEnabled: settings.BackfillMode != "off",
		DLQ:             deadLetterStats(snapshot, settings.DLQEnabled),
		Backfill:        report.Backfills(stored.backfills, withErrors)["tables"],
		ChangesTotal:    read.changes,
		TableChanges:    tableStats(snapshot, changes),
		Flows:           flows,
		WALBudget:       int64(snapshot.WALBudget),
		Trusted:         withErrors,
	}
	if obstacle != nil && withErrors {
		stats.Reasons = wording.Lines(obstacle)
	}
	stats.Stalled = slices.ContainsFunc(stats.Sinks, func(sink Sink) bool { return sink.State == sinkStalled })
	if stored.failed {
		stats.StoreError = "the state store does not answer"
	}
	if stored.parked.BySink != nil {
		stats.DLQ.Entries = int64(stored.parked.Total)
	}
	return stats
}

// stored is what other processes change in the state store. A standby knows it in no other way.
type stored struct {
	backfills []state.Backfill
	// parked is the zero value if the queue could not be read.
	parked dlq.Stats
	failed bool
}

func (m *Monitor) readStored(ctx context.Context) stored {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	backfills, err := m.program.Backfill.Status(ctx)
	if err != nil {
		return stored{backfills: backfills, failed: true}
	}
	parked, err := m.program.DeadLetters.Stats(ctx, dlq.Filter{})
	if err != nil {
		return stored{backfills: backfills} // There is no queue until a relay has streamed.
	}
	return stored{backfills: backfills, parked: parked}
}

func deadLetterStats(snapshot health.Snapshot, enabled bool) DLQ {
	stats := DLQ{Enabled: enabled, Entries: snapshot.DeadLetters.Entries}
	for _, sink := range snapshot.Sinks {
		stats.ParkedTotal += sink.Parked
	}
	for _, retries := range snapshot.DeadLetters.Retries {
		stats.RetriedTotal += retries.Succeeded + retries.Failed
	}
	return stats
}
