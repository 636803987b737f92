// Package monitor turns a running relay's metrics into the dashboard's numbers.
package monitor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/walrelay/walrelay/internal/report"
	"github.com/walrelay/walrelay/internal/version"
	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay"
	"github.com/walrelay/walrelay/pkg/relay/dlq"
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
	Tables          []*Table          `json:"tables"`
	Backfill        []report.Backfill `json:"backfill"`
	BackfillEnabled bool              `json:"backfill_enabled"`
	DLQ             DLQ               `json:"dlq"`
	// StoreError is set if the state store did not answer, so that Backfill and DLQ are not current.
	StoreError string `json:"store_error,omitempty"`
}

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
}

// Table counts one table's events.
type Table struct {
	Table    string `json:"table"`
	Insert   int64  `json:"insert"`
	Update   int64  `json:"update"`
	Delete   int64  `json:"delete"`
	Read     int64  `json:"read"`
	Truncate int64  `json:"truncate"`
	Total    int64  `json:"total"`
}

// DLQ is the dead-letter queue's part of Stats.
type DLQ struct {
	Enabled      bool  `json:"enabled"`
	Entries      int64 `json:"entries"`
	ParkedTotal  int64 `json:"parked_total"`
	RetriedTotal int64 `json:"retried_total"`
}

// Stats takes a snapshot. Errors can quote rows, so they are included only on request.
func (m *Monitor) Stats(ctx context.Context, withErrors bool) Stats {
	stats, s := m.counted(), m.program.Settings
	stats.UptimeSeconds, stats.Version = int64(time.Since(m.began).Seconds()), version.String()
	stats.SlotName, stats.Publication, stats.BackfillEnabled, stats.DLQ.Enabled = s.SlotName, s.PublicationName, s.BackfillMode != "off", s.DLQEnabled
	obstacle := m.program.Relay.Ready()
	stats.Ready, stats.Standby, stats.Reasons = obstacle == nil, errors.Is(obstacle, relay.ErrStandby), []string{}

	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	backfills, err := m.program.Backfill.Status(ctx)
	stats.Backfill = report.Backfills(backfills, withErrors)["tables"]
	if err != nil {
		stats.StoreError = "the state store does not answer"
	} else if parked, err := m.program.DeadLetters.Stats(ctx, dlq.Filter{}); err == nil {
		stats.DLQ.Entries = int64(parked.Total)
	}

	if obstacle != nil && withErrors {
		stats.Reasons = strings.Split(obstacle.Error(), "\n")
	}
	for i := 0; !withErrors && i < len(stats.Sinks); i++ {
		stats.Sinks[i].LastError = ""
	}
	return stats
}

// Started reports whether the relay has been seen to stream or stand by.
func (m *Monitor) Started() bool {
	if !m.started.Load() && (errors.Is(m.program.Relay.Ready(), relay.ErrStandby) || m.gather().sum("streaming") == 1) {
		m.started.Store(true)
	}
	return m.started.Load()
}

func (m *Monitor) gather() series {
	families, _ := m.program.Metrics.Gather() // what could be gathered is still of use
	all := series{}
	for _, family := range families {
		all[strings.TrimPrefix(family.GetName(), "cdc_")] = family.GetMetric()
	}
	return all
}

// counted is the part of Stats that needs no database.
func (m *Monitor) counted() Stats {
	all := m.gather()
	whole := func(name string, labels ...string) int64 { return int64(all.sum(name, labels...)) }
	stats := Stats{
		Streaming: whole("streaming") == 1, CurrentLSN: change.LSN(whole("last_processed_lsn")).String(),
		WALLag: whole("wal_lag_bytes"), RetainedWAL: whole("retained_wal_bytes"), Inflight: whole("inflight_events"),
		EventsTotal: whole("events_received_total"), Operations: all.by("events_received_total", "operation"), Tables: all.tables(),
		DLQ: DLQ{Entries: whole("dlq_entries"), ParkedTotal: whole("dlq_parked_total"), RetriedTotal: whole("dlq_retried_total")},
	}
	for _, health := range m.program.Relay.Sinks() {
		of := func(name string, labels ...string) int64 { return whole(name, append(labels, "sink", health.Name)...) }
		sink := Sink{
			Name: health.Name, Healthy: !health.Failing, BreakerState: []string{"closed", "half-open", "open"}[of("circuit_breaker_state")],
			Succeeded: of("events_processed_total", "status", "success"), Failed: of("events_processed_total", "status", "failure"),
			Filtered: of("events_filtered_total"), Retries: of("retry_attempts_total"), ErrorsByType: all.by("sink_errors_total", "error_type", "sink", health.Name),
			LagBytes: of("sink_lag_bytes"), LagSeconds: all.sum("sink_lag_seconds", "sink", health.Name), CatchingUp: of("sink_catching_up") == 1,
		}
		if health.LastError != nil {
			sink.LastError, sink.LastErrorAt = health.LastError.Error(), health.LastErrorAt.UTC()
		}
		stats.Sinks = append(stats.Sinks, sink)
	}
	slices.SortFunc(stats.Sinks, func(a, b Sink) int { return cmp.Compare(a.Name, b.Name) })
	return stats
}

// series holds the gathered metrics by name. Labels are given as name, value, name, value.
type series map[string][]*dto.Metric

func label(metric *dto.Metric, name string) string {
	for _, pair := range metric.GetLabel() {
		if pair.GetName() == name {
			return pair.GetValue()
		}
	}
	return ""
}

func (s series) each(name string, labels []string, visit func(metric *dto.Metric, value float64)) {
	for _, metric := range s[name] {
		matches := true
		for pair := range slices.Chunk(labels, 2) {
			matches = matches && label(metric, pair[0]) == pair[1]
		}
		if matches {
			visit(metric, metric.GetCounter().GetValue()+metric.GetGauge().GetValue())
		}
	}
}

func (s series) sum(name string, labels ...string) (total float64) {
	s.each(name, labels, func(_ *dto.Metric, value float64) { total += value })
	return total
}

func (s series) by(name, key string, labels ...string) map[string]int64 {
	totals := map[string]int64{}
	s.each(name, labels, func(metric *dto.Metric, value float64) { totals[label(metric, key)] += int64(value) })
	return totals
}

func (s series) tables() []*Table {
	tables, byName := []*Table{}, map[[2]string]*Table{}
	s.each("events_received_total", nil, func(metric *dto.Metric, value float64) {
		name := [2]string{label(metric, "schema"), label(metric, "table")}
		t := byName[name]
		if t == nil {
			t = &Table{Table: name[0] + "." + name[1]}
			tables, byName[name] = append(tables, t), t
		}
		counts := map[change.Op]*int64{change.Insert: &t.Insert, change.Update: &t.Update, change.Delete: &t.Delete, change.Read: &t.Read, change.Truncate: &t.Truncate}
		*counts[change.Op(label(metric, "operation"))], t.Total = int64(value), t.Total+int64(value)
	})
	slices.SortStableFunc(tables, func(a, b *Table) int { return cmp.Compare(b.Total, a.Total) })
	return tables
}
