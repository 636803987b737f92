package monitor

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/walrelay/walrelay/internal/wiring"
)

const (
	interval = 5 * time.Second
	kept     = 360
)

// Sample is one point of the charts.
type Sample struct {
	// T is in Unix milliseconds.
	T int64 `json:"t"`
	// EventsTotal goes on from an earlier relay's, where the history does.
	EventsTotal int64   `json:"events_total"`
	WALLag      int64   `json:"wal_lag_bytes"`
	LagSeconds  float64 `json:"lag_seconds"`
	Inflight    int64   `json:"inflight"`
	DLQEntries  int64   `json:"dlq_entries"`
}

// History is the answer to GET /api/history.
type History struct {
	IntervalSeconds int      `json:"interval_seconds"`
	Samples         []Sample `json:"samples"`
}

// Monitor samples a relay while it streams. With a state Redis the samples are
// kept there too, for its standbys and successors.
type Monitor struct {
	program *wiring.Program
	began   time.Time
	redis   *redis.Client
	key     string
	started atomic.Bool

	mu      sync.Mutex // guards samples
	samples []Sample
}

// New does not connect.
func New(program *wiring.Program) (*Monitor, error) {
	m := &Monitor{program: program, began: time.Now(), key: "walrelay:history:" + program.Settings.SlotName}
	if url := program.Settings.StateRedisURL; url != "" {
		options, err := redis.ParseURL(url)
		if err != nil {
			return nil, errors.New("STATE_REDIS_URL is not a valid Redis URL")
		}
		options.MaxRetries, options.DialerRetries, options.ContextTimeoutEnabled = -1, 1, true
		m.redis = redis.NewClient(options)
	}
	return m, nil
}

// Start samples until stop is called.
func (m *Monitor) Start(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var sampling sync.WaitGroup
	sampling.Go(func() { m.run(ctx) })
	sampling.Go(func() { m.logMetrics(ctx, m.program.Settings.MetricsLogInterval) })
	return func() {
		cancel()
		if sampling.Wait(); m.redis != nil {
			_ = m.redis.Close()
		}
	}
}

func (m *Monitor) run(ctx context.Context) {
	var counted int64
	for wait, wasStreaming := time.Duration(0), false; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		stats := m.counted()
		if !wasStreaming || !stats.Streaming {
			m.load(ctx)
		}
		if wasStreaming, wait = stats.Streaming, time.Second; stats.Streaming {
			m.add(ctx, stats, stats.EventsTotal-counted)
			counted, wait = stats.EventsTotal, interval
		}
	}
}

// load adopts the shared samples, if they are newer. Redis may be down: it holds only charts.
func (m *Monitor) load(ctx context.Context) {
	if m.redis == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var shared []Sample
	if content, err := m.redis.Get(ctx, m.key).Bytes(); err != nil || json.Unmarshal(content, &shared) != nil || len(shared) == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.samples) == 0 || shared[len(shared)-1].T > m.samples[len(m.samples)-1].T {
		m.samples = shared
	}
}

func (m *Monitor) add(ctx context.Context, stats Stats, events int64) {
	sample := Sample{T: time.Now().UnixMilli(), EventsTotal: events, WALLag: stats.WALLag, Inflight: stats.Inflight, DLQEntries: stats.DLQ.Entries}
	for _, sink := range stats.Sinks {
		sample.LagSeconds = max(sample.LagSeconds, sink.LagSeconds)
	}
	m.mu.Lock()
	if n := len(m.samples); n > 0 {
		sample.EventsTotal += m.samples[n-1].EventsTotal
	}
	m.samples = append(m.samples[max(0, len(m.samples)+1-kept):], sample)
	content, err := json.Marshal(m.samples)
	m.mu.Unlock()

	if m.redis != nil && err == nil {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		m.redis.Set(ctx, m.key, content, kept*interval)
	}
}

// History returns the samples, the oldest first.
func (m *Monitor) History() History {
	m.mu.Lock()
	defer m.mu.Unlock()
	return History{IntervalSeconds: int(interval.Seconds()), Samples: append([]Sample{}, m.samples...)}
}
