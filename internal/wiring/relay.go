package wiring

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/walrelay/walrelay/internal/launcher"
	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay"
	"github.com/walrelay/walrelay/pkg/sinks/redisstream"
)

func (p *Program) newRelay(destinations []relay.Destination, metrics prometheus.Registerer) (*relay.Relay, error) {
	s := p.Settings
	onSchemaChange, err := p.schemaPublisher(metrics)
	if err != nil {
		return nil, err
	}
	r, err := relay.New(relay.Config{
		DatabaseURL:        s.DatabaseURL,
		StateDatabaseURL:   s.StateDatabaseURL,
		Destinations:       destinations,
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
			Schema: s.TriggerSchema, Reconcile: s.Reconcile, AllowDelete: s.ReconcileDelete, PollInterval: s.TriggerPollInterval, ListenURL: s.TriggerListenURL,
			Keep: s.TriggerKeep, PartitionInterval: s.TriggerPartitionInterval, Precreate: s.TriggerPrecreate,
		},
		DeadLetters:       relay.DeadLetters{Disabled: !s.DLQEnabled, Threshold: s.DLQThreshold, MaxEntries: s.DLQMaxEntries},
		Backfill:          p.backfills(),
		Resync:            s.OnGap == "resync",
		StatusInterval:    s.StandbyTimeout,
		SlotRetryInterval: s.SlotRetryInterval,
		StartTimeout:      s.SlotRetryTimeout,
		DrainTimeout:      s.DrainTimeout,
		OnSchemaChange:    onSchemaChange,
		Logger:            p.Log,
		Metrics:           metrics,
	})
	if err == nil {
		p.closers = append(p.closers, r.Close)
	}
	return r, err
}

func (p *Program) backfills() relay.Backfill {
	s := p.Settings
	b := relay.Backfill{Auto: s.BackfillMode == "auto", Stage: p.stage, Jobs: s.BackfillJobs, DispatchTimeout: s.BackfillLaunchTimeout}
	if s.BackfillStateTable != "none" {
		b.GTCProgressTable = s.BackfillStateTable
	}
	if s.BackfillMode == "off" {
		return b
	}
	switch s.BackfillLauncher {
	case "local":
		b.Launch = launcher.Local(s.BackfillJobs).Run
	case "kubernetes":
		b.Dispatch = launcher.Kubernetes{Template: s.KubernetesTemplate, Account: s.KubernetesAccount}.Dispatch
	case "ecs":
		b.Dispatch = launcher.ECS{Cluster: s.ECSCluster, Definition: s.ECSTaskDefinition, Subnets: s.ECSSubnets, SecurityGroups: s.ECSSecurityGroups, PublicIP: s.ECSPublicIP}.Dispatch
	case "lambda":
		b.Dispatch = launcher.Lambda(s.LambdaFunction).Dispatch
	}
	return b
}

func (p *Program) schemaPublisher(metrics prometheus.Registerer) (func(context.Context, change.SchemaChange) error, error) {
	s := p.Settings
	if !s.SchemaEvents || s.RedisURL == "" || p.Listeners != nil {
		return nil, nil
	}
	stream, err := redisstream.NewSchemaStream(redisstream.Config{URL: s.RedisURL, Prefix: s.RedisStreamPrefix})
	if err != nil {
		return nil, err
	}
	p.closeWith(stream)
	failures := promauto.With(metrics).NewCounter(prometheus.CounterOpts{
		Name: "cdc_schema_publish_errors_total", Help: "Failed attempts to publish a schema change.", ConstLabels: prometheus.Labels{"target": "redis"},
	})
	return func(ctx context.Context, c change.SchemaChange) error {
		err := stream.Publish(ctx, c)
		if err != nil {
			failures.Inc()
		}
		return err
	}, nil
}
