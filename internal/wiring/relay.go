package wiring

import (
	"cmp"
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/walrelay/walrelay/internal/launcher"
	"github.com/walrelay/walrelay/internal/settings"
	"github.com/walrelay/walrelay/internal/sinkkind"
	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay"
)

// newRelay builds a relay that the program closes. It registers no metrics if metrics is nil.
func (p *Program) newRelay(destinations []relay.Destination, metrics prometheus.Registerer) (*relay.Relay, error) {
	config := relayConfig(p.Settings)
	config.Destinations = destinations
	config.Backfill.Stage = p.stage
	config.Login = p.logins
	config.Logger = p.Log
	config.Metrics = metrics

	if p.Settings.SchemaEvents && !p.Settings.IgnoresSinkVariables() && p.sinks.Defaults.HasStreams() {
		publish, err := p.openSchemaPublisher(metrics)
		if err != nil {
			return nil, err
		}
		config.OnSchemaChange = publish
	}

	r, err := relay.New(config)
	if err != nil {
		return nil, err
	}
	p.closers = append(p.closers, r.Close)
	return r, nil
}

// openSchemaPublisher returns a function that makes one attempt to publish a schema change, and counts its failures.
func (p *Program) openSchemaPublisher(metrics prometheus.Registerer) (func(context.Context, change.SchemaChange) error, error) {
	publisher, err := openRotating(p, "the stream of schema changes", p.sinks.Default(sinkkind.Streams), sinkkind.OpenSchemaPublisher)
	if err != nil {
		return nil, err
	}
	failures := promauto.With(metrics).NewCounter(prometheus.CounterOpts{
		Name:        "cdc_schema_publish_errors_total",
		Help:        "Failed attempts to publish a schema change.",
		ConstLabels: prometheus.Labels{"target": "redis"},
	})
	return func(ctx context.Context, c change.SchemaChange) error {
		err := publisher.Do(ctx, func(stream sinkkind.SchemaPublisher) error { return stream.Publish(ctx, c) })
		if err != nil {
			failures.Inc()
		}
		return err
	}, nil
}

func relayConfig(s *settings.Settings) relay.Config {
	return relay.Config{
		DatabaseURL:        s.DatabaseURL,
		PrimaryURL:         s.PrimaryURL,
		StateDatabaseURL:   s.StateDatabaseURL,
		Source:             relay.Source(s.Source),
		Slot:               s.SlotName,
		Publication:        s.PublicationName,
		RequireSlot:        !s.AutoCreateSlot,
		RequirePublication: !s.AutoCreatePublication,
		ListTables:         s.PublicationMode == "tables",
		ExcludedTables:     s.ExcludedTables,
		MaskKey:            s.MaskHMACKey,
		BatchMaxEvents:     s.BatchMaxEvents,
		BatchLinger:        s.BatchLinger,
		Retry: relay.RetryPolicy{
			AttemptTimeout:   s.ProcessTimeout,
			Attempts:         s.MaxRetries + 1,
			InitialBackoff:   s.BackoffInitial,
			MaxBackoff:       s.BackoffMax,
			BreakerThreshold: s.BreakerThreshold,
			BreakerTimeout:   s.BreakerTimeout,
		},
		Triggers: relay.Triggers{
			Schema:            s.TriggerSchema,
			Reconcile:         s.Reconcile,
			AllowDelete:       s.ReconcileDelete,
			PollInterval:      s.TriggerPollInterval,
			ListenURL:         s.TriggerListenURL,
			Keep:              s.TriggerKeep,
			PartitionInterval: s.TriggerPartitionInterval,
			Precreate:         s.TriggerPrecreate,
		},
		DeadLetters: relay.DeadLetters{
			Disabled:   !s.DLQEnabled,
			Threshold:  s.DLQThreshold,
			MaxEntries: s.DLQMaxEntries,
		},
		Backfill:          backfillConfig(s),
		Repairs:           repairsConfig(s),
		Resync:            s.OnGap == "resync",
		ReplayWindow:      s.ReplayWindow,
		WALBudget:         uint64(s.WALBudget),
		StatusInterval:    s.StandbyTimeout,
		SlotRetryInterval: s.SlotRetryInterval,
		StartTimeout:      s.SlotRetryTimeout,
		DrainTimeout:      s.DrainTimeout,
	}
}

func repairsConfig(s *settings.Settings) relay.Repairs {
	const none = -1 // In the settings that is 0, which the library takes for its default.
	return relay.Repairs{
		MaxRows:       cmp.Or(int64(s.ResyncMaxRows), none),
		AuditInterval: cmp.Or(s.AuditInterval, none),
		Patience:      s.ResyncPatience,
	}
}

func backfillConfig(s *settings.Settings) relay.Backfill {
	b := relay.Backfill{Auto: s.BackfillMode == "auto", Jobs: s.BackfillJobs, DispatchTimeout: s.BackfillLaunchTimeout}
	if s.BackfillStateTable != "none" {
		b.GTCProgressTable = s.BackfillStateTable
	}
	if s.BackfillMode == "off" {
		b.Off = true
		return b
	}
	switch s.BackfillLauncher {
	case "local":
		b.Launch = launcher.Local(s.BackfillJobs).Run
	case "kubernetes":
		b.Dispatch = launcher.Kubernetes{Template: s.KubernetesTemplate, Account: s.KubernetesAccount}.Dispatch
	case "ecs":
		b.Dispatch = launcher.ECS{
			Cluster:        s.ECSCluster,
			Definition:     s.ECSTaskDefinition,
			Subnets:        s.ECSSubnets,
			SecurityGroups: s.ECSSecurityGroups,
			PublicIP:       s.ECSPublicIP,
		}.Dispatch
	case "lambda":
		b.Dispatch = launcher.Lambda(s.LambdaFunction).Dispatch
	}
	return b
}
