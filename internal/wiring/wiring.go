// Package wiring builds a relay and its sinks from the settings.
package wiring

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"

	"github.com/walrelay/walrelay/internal/awsapi"
	"github.com/walrelay/walrelay/internal/listeners"
	"github.com/walrelay/walrelay/internal/settings"
	"github.com/walrelay/walrelay/internal/sinkconfig"
	"github.com/walrelay/walrelay/pkg/relay"
	"github.com/walrelay/walrelay/pkg/relay/backfill"
	"github.com/walrelay/walrelay/pkg/relay/dlq"
	"github.com/walrelay/walrelay/pkg/state"
	"github.com/walrelay/walrelay/pkg/state/redisstage"
)

// Program is what each command starts from.
type Program struct {
	Settings    *settings.Settings
	Log         *slog.Logger
	Metrics     *prometheus.Registry
	Relay       *relay.Relay
	Backfill    *backfill.Client
	DeadLetters *dlq.Queue
	// Listeners is nil without a listeners file. With one, they are the only sinks.
	Listeners *listeners.File

	sinkConfig *sinkconfig.Config
	stage      state.Stage
	closers    []func()
}

// Load reads the settings and builds the program. It connects to nothing, but for any secrets in AWS.
func Load(overrides ...func(variables map[string]string)) (*Program, error) {
	variables, err := settings.Environment()
	if err != nil {
		return nil, err
	}
	for _, override := range overrides {
		override(variables)
	}
	if err := settings.FetchSecrets(variables, awsapi.Secret); err != nil {
		return nil, fmt.Errorf("invalid settings:\n%w", err)
	}
	file, err := loadListeners(variables)
	if err != nil {
		return nil, fmt.Errorf("invalid settings:\n%w", err)
	}
	s, warnings, settingsErr := settings.Load(variables)
	log := newLogger(s)
	if file != nil {
		warnings = append(warnings, file.Warnings...)
	}
	for _, warning := range warnings {
		log.Warn(warning)
	}
	redis.SetLogger(redisLog{log})

	p := &Program{Settings: s, Log: log, Metrics: prometheus.NewRegistry(), Listeners: file}
	sinkConfig, configErr := sinkconfig.Load(s)
	p.sinkConfig = cmp.Or(sinkConfig, &sinkconfig.Config{})
	streamed, err := p.destinations(p.Metrics)
	if s.StateRedisURL != "" {
		if stage, stageErr := redisstage.New(s.StateRedisURL); stageErr != nil {
			err = errors.Join(err, fmt.Errorf("STATE_REDIS_URL: %w", stageErr))
		} else {
			p.stage = stage
			p.closeWith(stage)
		}
	}
	if err = errors.Join(settingsErr, err, configErr); err != nil {
		return nil, fmt.Errorf("invalid settings:\n%w", err)
	}
	return p, p.build(streamed)
}

func newLogger(s *settings.Settings) *slog.Logger {
	options := &slog.HandlerOptions{Level: s.LogLevel}
	if s.LogFormat == "text" {
		return slog.New(slog.NewTextHandler(os.Stderr, options))
	}
	return slog.New(slog.NewJSONHandler(os.Stderr, options))
}

func (p *Program) build(streamed []relay.Destination) (err error) {
	s := p.Settings
	if p.Relay, err = p.newRelay(streamed, p.Metrics); err != nil {
		return err
	}
	// Retries need sinks of their own, since a sink serves one goroutine at a time.
	spare, err := p.destinations(nil)
	if err != nil {
		return err
	}
	retrier, err := p.newRelay(spare, nil)
	if err != nil {
		return err
	}
	p.DeadLetters, err = dlq.New(dlq.Config{
		StateDatabaseURL: cmp.Or(s.StateDatabaseURL, s.DatabaseURL), Slot: s.SlotName,
		Redeliver: retrier.Redeliver, Backoff: s.DLQRetryBackoff, MaxRetries: s.DLQMaxRetries,
	})
	if err != nil {
		return err
	}
	p.Backfill, err = backfill.New(backfill.Config{
		DatabaseURL: s.DatabaseURL, StateDatabaseURL: s.StateDatabaseURL, Slot: s.SlotName, Stage: p.stage, Logger: p.Log,
	})
	if err == nil {
		p.closers = append(p.closers, p.DeadLetters.Close, p.Backfill.Close)
	}
	return err
}

func (p *Program) destinations(metrics prometheus.Registerer) ([]relay.Destination, error) {
	if p.Listeners != nil {
		return p.listenerDestinations(metrics)
	}
	built, err := destinations(p.Settings, p.sinkConfig)
	for i := 0; err == nil && i < len(built); i++ {
		if closer, ok := built[i].Sink.(io.Closer); ok {
			p.closeWith(closer)
		}
	}
	return built, err
}

func (p *Program) closeWith(closer io.Closer) {
	p.closers = append(p.closers, func() { _ = closer.Close() }) // whatever mattered has been acknowledged
}

// Work works off backfill requests, and reports whether any are left.
func (p *Program) Work(ctx context.Context) (remaining bool, err error) {
	s := p.Settings
	return p.Backfill.Work(ctx, backfill.Job{
		ChunkRows: s.BackfillChunkSize, ChunkDelay: s.BackfillChunkDelay, Concurrency: s.BackfillConcurrency,
		Lease: s.BackfillLease, RelayWait: s.BackfillRelayWait, Prune: p.Relay.Prune,
	})
}

// Close releases every connection.
func (p *Program) Close() {
	for _, release := range slices.Backward(p.closers) {
		release()
	}
}

// redisLog demotes the client's own messages: the lanes report each failure once.
type redisLog struct{ log *slog.Logger }

func (l redisLog) Printf(ctx context.Context, format string, args ...any) {
	l.log.DebugContext(ctx, fmt.Sprintf(format, args...))
}
