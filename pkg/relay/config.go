package relay

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/login"
	"github.com/walrelay/walrelay/pkg/relay/internal/engine"
	"github.com/walrelay/walrelay/pkg/relay/internal/lane"
	"github.com/walrelay/walrelay/pkg/relay/internal/pipeline"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
	"github.com/walrelay/walrelay/pkg/relay/internal/source/open"
	"github.com/walrelay/walrelay/pkg/relay/internal/tables"
)

// Config describes a pipeline. DatabaseURL and Destinations are required; every
// other field's zero value stands for its default.
type Config struct {
	// DatabaseURL is the source, as a URL or a keyword string.
	DatabaseURL string
	// PrimaryURL is where marks and DDL go while DatabaseURL is a standby.
	PrimaryURL string
	// StateDatabaseURL is where the state store lives, by default the source or its primary.
	StateDatabaseURL string
	// Login, if set, supplies the credentials of each connection to any of the databases.
	Login        login.Hook
	Destinations []Destination

	// Source defaults to PGOutput.
	Source   Source
	Triggers Triggers
	// Slot names the replication slot and the pipeline: "cdc_demo_slot".
	Slot string
	// Publication defaults to "cdc_demo_publication".
	Publication string
	// RequireSlot and RequirePublication refuse to create what is missing.
	RequireSlot, RequirePublication bool
	// ListTables keeps the relay from creating a publication FOR ALL TABLES.
	ListTables bool
	// ExcludedTables reach no sink. Each is "schema.table", or a name in any schema.
	ExcludedTables []string
	// MaskKey keys the hmac256 mask.
	MaskKey string

	// BatchMaxEvents is the most that a sink is handed at once: 5000.
	BatchMaxEvents int
	// BatchLinger is how long a lane waits for a batch to fill: not at all.
	BatchLinger time.Duration
	Retry       RetryPolicy

	DeadLetters DeadLetters
	Backfill    Backfill
	Repairs     Repairs
	// Resync recovers from a lost slot or a table's gap by itself: it backfills,
	// and removes the documents whose rows went meanwhile.
	Resync bool
	// ReplayWindow is how long delivered changes are kept, so that they can be replayed: not at all.
	ReplayWindow time.Duration
	// WALBudget is how many bytes of WAL the pipeline may keep: any number. Past it the relay gives
	// up the ReplayWindow, and then the changes that wait for the sink which is furthest behind.
	WALBudget uint64

	// StatusInterval is the longest time between status messages to the server,
	// and between checkpoints of an idle database: 10s.
	StatusInterval time.Duration
	// SlotRetryInterval is how often a standby asks for the slot: 5s.
	SlotRetryInterval time.Duration
	// StartTimeout is how long a database may be unreachable at startup: 60s.
	// Once it has been reached, the relay waits for it for good.
	StartTimeout time.Duration
	// DrainTimeout is how long sinks get to finish when the relay stops: 5s.
	DrainTimeout time.Duration

	// OnSchemaChange, if set, is called with each change to a routed table, in
	// order and at least once. It is called again until it returns nil.
	OnSchemaChange func(context.Context, change.SchemaChange) error

	// Logger defaults to slog.Default().
	Logger *slog.Logger
	// Metrics receives the relay's series, if set.
	Metrics prometheus.Registerer
}

// Source is a way of reading changes. All give the same events, as far as they can.
type Source string

// The sources. Wal2JSON and Decoderbufs need a plugin on the server. Trigger needs no logical decoding.
const (
	PGOutput    Source = source.PGOutput
	Wal2JSON    Source = source.Wal2JSON
	Decoderbufs Source = source.Decoderbufs
	Trigger     Source = source.Trigger
)

// DeadLetters says when to park an event that a sink cannot take; see package dlq.
type DeadLetters struct {
	// Disabled stops the sink's lane at such an event instead, as a full queue does.
	Disabled bool
	// Threshold is how often an event must fail for no known reason: 3.
	Threshold int
	// MaxEntries bounds the queue: 10000.
	MaxEntries int
}

// Backfill is the relay's part in backfills. Jobs do the reading; see package backfill.
type Backfill struct {
	// Auto requests a backfill for a new slot, a newly published table, a new sink, and documents that are out of step.
	Auto bool
	// Off says that no job is going to work off backfills. A stale table's remedy is then to Verify and repair it.
	Off bool
	// Launch, if set, is called when work is waiting. It starts a job, and
	// returns when that has ended.
	Launch func(context.Context) error
	// Dispatch, if set in place of Launch, starts jobs that outlive this process, and returns at once.
	// After a restart or an error it may be called again with the same id, and should then start no more.
	Dispatch func(ctx context.Context, id string, jobs int) (started int, err error)
	// Jobs is how many Dispatch keeps running (1), and DispatchTimeout how long one may take to start (5m).
	Jobs            int
	DispatchTimeout time.Duration
	// Stage, if set, is where jobs stage chunks in place of the state store.
	Stage state.Stage
	// GTCProgressTable, if set, is read when a slot is adopted, for the tables
	// that GTC had not finished.
	GTCProgressTable string
}

// Repairs says how the relay looks for documents that are out of step. It mends them if Backfill.Auto
// is set. Otherwise they stay stale, and the relay is not Ready, until they are backfilled or verified.
type Repairs struct {
	// MaxRows is the size of the largest table that is read again unasked: 10 million. A negative value is no limit.
	MaxRows int64
	// AuditInterval is how often a sample of one table's documents is verified: 1m. A negative value is never.
	AuditInterval time.Duration
	// Patience is how long repairs may copy no rows before their tables are stale: 1m, or with Dispatch its timeout.
	Patience time.Duration
}

// RetryPolicy says how a lane treats a failing sink. It never gives up.
type RetryPolicy struct {
	// AttemptTimeout bounds one write: 30s.
	AttemptTimeout time.Duration
	// Attempts is how many failed writes count as one failure: 4.
	Attempts int
	// The wait between attempts doubles from InitialBackoff (100ms) to MaxBackoff (10s).
	InitialBackoff, MaxBackoff time.Duration
	// BreakerThreshold failures in a row (5) rest the sink for BreakerTimeout (30s).
	BreakerThreshold int
	BreakerTimeout   time.Duration
}

func (c Config) withDefaults() Config {
	c.StateDatabaseURL = cmp.Or(c.StateDatabaseURL, c.PrimaryURL, c.DatabaseURL)
	c.Backfill.Jobs = cmp.Or(c.Backfill.Jobs, 1)
	c.Backfill.DispatchTimeout = cmp.Or(c.Backfill.DispatchTimeout, 5*time.Minute)
	c.Repairs.MaxRows = cmp.Or(c.Repairs.MaxRows, 10_000_000)
	c.Repairs.AuditInterval = cmp.Or(c.Repairs.AuditInterval, time.Minute)
	if c.Backfill.Dispatch != nil {
		c.Repairs.Patience = cmp.Or(c.Repairs.Patience, max(c.Backfill.DispatchTimeout, time.Minute))
	}
	c.Repairs.Patience = cmp.Or(c.Repairs.Patience, time.Minute)
	c.Source = cmp.Or(c.Source, PGOutput)
	c.Slot = cmp.Or(c.Slot, "cdc_demo_slot")
	c.Triggers = c.Triggers.withDefaults(c.Slot)
	c.Publication = cmp.Or(c.Publication, "cdc_demo_publication")
	c.BatchMaxEvents = cmp.Or(c.BatchMaxEvents, 5000)
	c.StatusInterval = cmp.Or(c.StatusInterval, 10*time.Second)
	c.SlotRetryInterval = cmp.Or(c.SlotRetryInterval, 5*time.Second)
	c.StartTimeout = cmp.Or(c.StartTimeout, time.Minute)
	c.DrainTimeout = cmp.Or(c.DrainTimeout, 5*time.Second)
	c.DeadLetters.Threshold = cmp.Or(c.DeadLetters.Threshold, 3)
	c.DeadLetters.MaxEntries = cmp.Or(c.DeadLetters.MaxEntries, 10_000)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.Retry = RetryPolicy{
		AttemptTimeout:   cmp.Or(c.Retry.AttemptTimeout, 30*time.Second),
		Attempts:         cmp.Or(c.Retry.Attempts, 4),
		InitialBackoff:   cmp.Or(c.Retry.InitialBackoff, 100*time.Millisecond),
		MaxBackoff:       cmp.Or(c.Retry.MaxBackoff, 10*time.Second),
		BreakerThreshold: cmp.Or(c.Retry.BreakerThreshold, 5),
		BreakerTimeout:   cmp.Or(c.Retry.BreakerTimeout, 30*time.Second),
	}
	return c
}

func (c Config) forPipeline() pipeline.Config {
	config := pipeline.Config{
		DatabaseURL:      c.DatabaseURL,
		PrimaryURL:       c.PrimaryURL,
		StateDatabaseURL: c.StateDatabaseURL,
		Login:            c.Login,
		Source: open.Config{
			Kind:               string(c.Source),
			Slot:               c.Slot,
			Publication:        c.Publication,
			RequireSlot:        c.RequireSlot,
			RequirePublication: c.RequirePublication,
			Triggers:           open.Triggers(c.Triggers),
			StatusInterval:     c.StatusInterval,
			ReplayWindow:       c.ReplayWindow,
			StateElsewhere:     c.StateDatabaseURL != c.DatabaseURL && c.StateDatabaseURL != c.PrimaryURL,
		},
		ListTables:     c.ListTables,
		ExcludedTables: c.ExcludedTables,
		MaskKey:        c.MaskKey,
		Backfills: tables.Policy{
			Auto:             c.Backfill.Auto,
			Off:              c.Backfill.Off,
			Resync:           c.Resync,
			GTCProgressTable: c.Backfill.GTCProgressTable,
		},
		Repairs: pipeline.Repairs{
			MaxRows:       c.Repairs.MaxRows,
			AuditInterval: c.Repairs.AuditInterval,
			Patience:      c.Repairs.Patience,
		},
		WALBudget:      c.WALBudget,
		Stage:          c.Backfill.Stage,
		AttemptTimeout: c.Retry.AttemptTimeout,
		Log:            c.Logger,
		Registerer:     c.Metrics,
	}
	for _, d := range c.Destinations {
		config.Destinations = append(config.Destinations, d.forPipeline())
		if d.NoAutoBackfill {
			config.Backfills.Exempt = append(config.Backfills.Exempt, d.Name)
		}
	}
	return config
}

func (c Config) forEngine() engine.Config {
	return engine.Config{
		BatchMaxEvents: c.BatchMaxEvents,
		BatchLinger:    c.BatchLinger,
		Retry:          lane.Policy(c.Retry),
		DeadLetters:    engine.DeadLetters(c.DeadLetters),
		Jobs: engine.Jobs{
			Launch:          c.Backfill.Launch,
			Dispatch:        c.Backfill.Dispatch,
			Count:           c.Backfill.Jobs,
			DispatchTimeout: c.Backfill.DispatchTimeout,
		},
		StatusInterval:    c.StatusInterval,
		SlotRetryInterval: c.SlotRetryInterval,
		StartTimeout:      c.StartTimeout,
		DrainTimeout:      c.DrainTimeout,
		OnSchemaChange:    c.OnSchemaChange,
	}
}
