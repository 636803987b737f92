package wiring

import (
	"context"
	"errors"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/walrelay/walrelay/internal/settings"
	"github.com/walrelay/walrelay/internal/sinkconfig"
	"github.com/walrelay/walrelay/internal/sinkkind"
	"github.com/walrelay/walrelay/internal/yamlfile"
	"github.com/walrelay/walrelay/pkg/relay"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// HasSinks reports whether any sink is set. Listeners and the fallback to stdout do not count.
func (p *Program) HasSinks() bool { return len(p.SinkNames()) > 0 }

// SinkNames lists the sinks that HasSinks counts.
func (p *Program) SinkNames() (names []string) {
	for _, sink := range p.sinks.Sinks {
		names = append(names, sink.Name)
	}
	if p.sinks.Outbox != nil {
		names = append(names, sinkkind.OutboxName)
	}
	return names
}

func (p *Program) fallsBack() bool { return p.Listeners == nil && !p.HasSinks() }

func (p *Program) requireSink() error {
	if p.Settings.RequireSink && p.fallsBack() && !p.validating {
		return errors.New("CDC_REQUIRE_SINK: no sink is set: give one's URL, such as REDIS_URL")
	}
	return nil
}

// openDestinations builds a new sink for every destination. It registers the listeners' metrics, unless metrics is nil.
func (p *Program) openDestinations(metrics prometheus.Registerer) ([]relay.Destination, error) {
	destinations, err := p.openSinks()
	if err != nil || p.Listeners == nil {
		return destinations, err
	}
	listeners, err := p.openListeners(metrics)
	return append(destinations, listeners...), err
}

// openSinks tries every sink, so that its error has a line for each that is wrong.
func (p *Program) openSinks() ([]relay.Destination, error) {
	chosen := p.sinks.Sinks
	if p.fallsBack() {
		chosen = []sinkconfig.Sink{p.sinks.Fallback}
	}
	var destinations []relay.Destination
	var problems []error
	for _, sink := range chosen {
		destination, err := p.openSink(sink)
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", sink.Origin, err))
			continue
		}
		destinations = append(destinations, destination)
	}
	if len(problems) > 0 || p.sinks.Outbox == nil {
		return destinations, errors.Join(problems...)
	}
	outbox, err := p.openOutbox()
	if err != nil {
		return destinations, err
	}
	return append(destinations, outbox), nil
}

func (p *Program) openSink(described sinkconfig.Sink) (relay.Destination, error) {
	format := map[string]relay.Format{
		"json":            relay.JSON,
		"protobuf":        Protobuf(p.Settings),
		"debezium":        relay.Debezium,
		"debezium-schema": relay.DebeziumWithSchema,
		"cloudevents":     relay.CloudEvents,
	}[described.Format]
	sink, err := openRotating(p, "sink "+described.Name, described, func(config sinkkind.Config) (sinks.Sink, error) {
		return config.Open(sinkkind.Pipeline{Name: p.Settings.SlotName, Format: format, Outbox: described.Outbox})
	})
	if err != nil {
		return relay.Destination{}, err
	}
	destination := relay.Destination{
		Name:           described.Name,
		Rules:          described.Rules,
		Format:         format,
		NoAutoBackfill: described.NoAutoBackfill,
		Outbox:         described.Outbox.For(described.Config),
	}
	return withSink(destination, sink), nil
}

func (p *Program) openOutbox() (relay.Destination, error) {
	outbox := p.sinks.Outbox
	streams := p.sinks.Default(sinkkind.Streams)
	sink, err := openRotating(p, "sink "+sinkkind.OutboxName, streams, outbox.Open)
	if err != nil {
		return relay.Destination{}, err
	}
	return withSink(relay.Destination{Name: sinkkind.OutboxName, Outbox: outbox.For(streams.Config)}, sink), nil
}

// sinkSecrets is all of a sink's settings that may be rotated.
type sinkSecrets struct {
	config sinkkind.Config
	// files has the contents of the files that the settings name.
	files []string
}

// openRotating builds something from a sink's settings. It goes by their tags, so it serves every kind of sink.
func openRotating[Built any](
	p *Program, name string, described sinkconfig.Sink, open func(sinkkind.Config) (Built, error),
) (*Rotating[Built], error) {
	return newRotating(p, recipe[sinkSecrets, Built]{
		name:  name,
		first: sinkSecrets{config: described.Config, files: settings.ReadFiles(described.Config)},
		read: func(lookUp yamlfile.LookUp) (sinkSecrets, error) {
			config, err := described.Reread(lookUp)
			return sinkSecrets{config: config, files: settings.ReadFiles(described.Config)}, err
		},
		build: func(now sinkSecrets) (Built, error) { return open(now.config) },
	})
}

// withSink gives a destination its sink, and the means to renew that. The relay closes the ones that it replaces.
func withSink(destination relay.Destination, sink *Rotating[sinks.Sink]) relay.Destination {
	destination.Sink = *sink.load()
	destination.Renew = func(ctx context.Context) sinks.Sink {
		if replaced := sink.renew(ctx); replaced == nil {
			return nil
		}
		return *sink.load()
	}
	return destination
}

// Protobuf returns the variant of that format that the settings ask for.
func Protobuf(s *settings.Settings) relay.Format {
	if s.ProtobufNumeric == "string" {
		return relay.ProtobufExactNumeric
	}
	return relay.Protobuf
}
