// Package pipeline is what the engine, the administration and the repairs all share: the settings,
// the connections, the source, and the sinks with their rules. None of it changes once it is built,
// so a diagnosis or a repair cannot disturb a relay that is streaming.
package pipeline

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/walrelay/walrelay/pkg/internal/postgres"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/login"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
	"github.com/walrelay/walrelay/pkg/relay/internal/chunk"
	"github.com/walrelay/walrelay/pkg/relay/internal/metrics"
	"github.com/walrelay/walrelay/pkg/relay/internal/schema"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
	"github.com/walrelay/walrelay/pkg/relay/internal/source/open"
	"github.com/walrelay/walrelay/pkg/relay/internal/tables"
)

// Config describes a pipeline. It is relay.Config, checked and with its defaults filled in.
type Config struct {
	DatabaseURL, PrimaryURL, StateDatabaseURL string
	Login                                     login.Hook
	Destinations                              []DestinationConfig
	Source                                    open.Config
	ListTables                                bool
	ExcludedTables                            []string
	MaskKey                                   string
	// Backfills says which backfills the relay requests by itself.
	Backfills tables.Policy
	Repairs   Repairs
	WALBudget uint64
	// Stage, if set, is where jobs stage chunks in place of the state store.
	Stage state.Stage
	// AttemptTimeout bounds one write to a sink.
	AttemptTimeout time.Duration
	Log            *slog.Logger
	Registerer     prometheus.Registerer
}

// Repairs says how sinks are kept in step. It is relay.Repairs, in which a value that is not positive means none.
type Repairs struct {
	MaxRows       int64
	AuditInterval time.Duration
	// Patience is how long repairs may make no progress.
	Patience time.Duration
}

// Pipeline is one source and its destinations. It is safe for concurrent use.
type Pipeline struct {
	// Name is the slot's name, under which the state is stored.
	Name           string
	Backfills      tables.Policy
	Repairs        Repairs
	Stage          state.Stage
	AttemptTimeout time.Duration
	// ReplayWindow and WALBudget are 0 if they are off.
	ReplayWindow time.Duration
	WALBudget    uint64

	Log          *slog.Logger
	Metrics      *metrics.Metrics
	Store        *state.Store
	Source       *open.Source
	Destinations Destinations

	pools catalog.Pools
	// storeInSource is set if the state store is reached through DatabaseURL.
	storeInSource bool
	publication   string
	// publishAll allows a publication FOR ALL TABLES.
	publishAll bool
	// loggedNeeds has each IdentityNeed that has been logged.
	loggedNeeds *sync.Map
}

// New builds a pipeline. It does not connect.
func New(config Config) (_ *Pipeline, err error) {
	p := &Pipeline{
		Name:           config.Source.Slot,
		Backfills:      config.Backfills,
		Repairs:        config.Repairs,
		Stage:          config.Stage,
		AttemptTimeout: config.AttemptTimeout,
		ReplayWindow:   config.Source.ReplayWindow,
		WALBudget:      config.WALBudget,
		Log:            config.Log,
		Metrics:        metrics.New(),
		storeInSource:  config.StateDatabaseURL == config.DatabaseURL,
		loggedNeeds:    &sync.Map{},
		publication:    config.Source.Publication,
	}
	p.Destinations, err = newDestinations(config, p.Metrics)
	if err != nil {
		return nil, err
	}
	p.publishAll = p.Destinations.takeUnlistedTables() && !config.ListTables && len(config.ExcludedTables) == 0

	p.pools, err = catalog.OpenPools(config.DatabaseURL, config.PrimaryURL, config.Login)
	if err != nil {
		return nil, err
	}
	for _, d := range p.Destinations {
		guard := &loopGuard{pools: p.pools}
		d.Sink.OnConnect(guard.check)
	}
	p.Store, err = state.Open(config.StateDatabaseURL, p.Name, config.Login)
	if err != nil {
		p.pools.Close()
		return nil, fmt.Errorf("StateDatabaseURL: %w", err)
	}
	p.Source, err = open.New(config.Source, open.Pipeline{
		Pools:             p.pools,
		Login:             config.Login,
		Store:             p.Store,
		Log:               p.Log,
		Metrics:           config.Registerer,
		Demand:            p.Destinations,
		Sinks:             len(p.Destinations),
		Listeners:         p.Destinations.listeners(),
		CreatePublication: p.createPublication,
	})
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Close releases the database connections.
func (p *Pipeline) Close() {
	p.pools.Close()
	p.Store.Close()
}

// HasStoreInSource reports whether the state store is known to be in the source's database.
func (p *Pipeline) HasStoreInSource() bool { return p.storeInSource }

// KeepSourceConnections is postgres.KeepOpen for the connections to the source, which include those of a state store there.
func (p *Pipeline) KeepSourceConnections(ctx context.Context, interval time.Duration) {
	if p.storeInSource {
		p.Store.KeepConnections(ctx, interval, p.pools.Keepable)
		return
	}
	postgres.KeepOpen(ctx, interval, p.pools.Keepable)
}

// Role is the role with which the pipeline logs in to the source.
func (p *Pipeline) Role() string { return p.pools.Source.Config().ConnConfig.User }

// Look asks the source's server about itself.
func (p *Pipeline) Look(ctx context.Context) (source.View, error) {
	return source.Look(ctx, p.Source.NewCatalog())
}

// NewPublisher returns a publisher that works through the given catalog, and shares nothing with any other.
func (p *Pipeline) NewPublisher(through *catalog.Catalog) *tables.Publisher {
	return &tables.Publisher{
		Catalog:      through,
		Name:         p.publication,
		Slot:         p.Name,
		Demand:       p.Destinations,
		Routers:      p.Destinations.Routers(),
		LosesASink:   p.Destinations.losesASink,
		Readers:      p.Destinations.Readers,
		HasEventSink: p.Destinations.HasEventSink,
		Backfill:     p.Backfills,
		AllTables:    p.publishAll,
		LostTable:    p.Source.LostTable(),
		Log:          p.Log,
	}
}

func (p *Pipeline) createPublication(ctx context.Context, view source.View) error {
	return p.NewPublisher(view.Catalog).Create(ctx, view.Server)
}

// RecallTables returns what relays have seen of the tables' earlier names and columns.
func (p *Pipeline) RecallTables(ctx context.Context, through *catalog.Catalog) (*tables.Watcher, error) {
	return tables.Recall(ctx, p.NewPublisher(through), p.Store)
}

// AddRemedies says how to close each of the tables' gaps.
func (p *Pipeline) AddRemedies(ctx context.Context, gaps []state.TableGap) {
	if len(gaps) == 0 {
		return
	}
	known, _ := p.Store.Tables(ctx) // Without the tables, each gap gets the usual remedy.
	p.Backfills.AddRemedies(gaps, known)
}

// Knowledge joins what is known of the tables with what is known of their shapes. It implements source.Knowledge.
type Knowledge struct {
	*tables.Watcher
	*schema.Tracker
}

// NewSender returns a sender of chunks, for work beside the relay that streams.
func (p *Pipeline) NewSender() *chunk.Sender {
	return open.NewSender(p.pools, p.Store, p.Stage, p.Name)
}

// StartHistory gives up the changes that a gap has cost. The next relay starts afresh.
func (p *Pipeline) StartHistory(ctx context.Context, gap state.Gap) error {
	if err := p.Source.Reset(ctx, gap); err != nil {
		return err
	}
	return p.Store.StartHistory(ctx)
}
