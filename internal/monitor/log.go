package monitor

import (
	"context"
	"log/slog"
	"time"

	dto "github.com/prometheus/client_model/go"
)

// logMetrics is for platforms that make metrics of log lines. It ignores LOG_LEVEL, since alarms depend on it.
func (m *Monitor) logMetrics(ctx context.Context, interval time.Duration) {
	for ticks := time.Tick(interval); ticks != nil; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		all, line := m.gather(), slog.NewRecord(time.Now(), slog.LevelInfo, "metrics", 0)
		for _, name := range []string{"streaming", "wal_lag_bytes", "retained_wal_bytes", "sink_lag_seconds", "dlq_entries", "table_gaps"} {
			var most float64
			all.each(name, nil, func(_ *dto.Metric, value float64) { most = max(most, value) })
			line.Add(name, int64(most))
		}
		_ = m.program.Log.Handler().Handle(ctx, line) // there is nowhere else to say so
	}
}
