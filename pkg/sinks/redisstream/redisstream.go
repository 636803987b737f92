// Package redisstream appends events to Redis Streams, each exactly once.
package redisstream

import (
	"context"

	"github.com/walrelay/walrelay/pkg/sinks"
	"github.com/walrelay/walrelay/pkg/sinks/internal/batch"
)

// Name is the sink's name in metrics and in the state store.
const Name = "redis-stream"

// Trim says what trimming may remove.
type Trim string

const (
	// TrimConsumed keeps entries that a consumer group has yet to read or acknowledge.
	TrimConsumed Trim = "consumed"
	// TrimMaxLen removes the oldest entries whoever still needs them.
	TrimMaxLen Trim = "maxlen"
)

// Config describes the sink. Only URL is required.
type Config struct {
	URL string
	// Prefix starts every key. The default is "cdc".
	Prefix string
	// MaxLen is about how many entries a stream keeps. Zero keeps all.
	MaxLen int64
	// Trim defaults to TrimConsumed.
	Trim Trim
}

// Sink writes to the stream <prefix>:<schema>:<table>.
type Sink struct{ appender }

// New checks config. It does not connect.
func New(config Config) (*Sink, error) {
	s := &Sink{}
	return s, s.init(config, eventFormat)
}

// Naming implements sinks.Namer.
func (s *Sink) Naming() sinks.Naming {
	return sinks.Naming{Prefix: s.config.Prefix, Pattern: "{{.Prefix}}:{{.Schema}}:{{.Table}}"}
}

// Write implements sinks.Sink.
func (s *Sink) Write(ctx context.Context, messages []sinks.Message) (int, error) {
	// Redis serves nobody else while it runs a batch, so a batch is kept short.
	const mostEntries = 2500
	for i := range batch.Cut(messages, mostEntries) {
		m := &messages[i]
		e := entry{stream: m.Key, table: m.Table, position: m.Position, payload: m.Payload, replayed: m.Replay != 0}
		// Only an entry that spells out its fields can have an id that is not also the cursor's next position.
		if m.Record != nil || e.replayed {
			e.fields = fieldsOf(m)
			e.continues = !batch.EndsEvent(messages, i)
		}
		s.entries = append(s.entries, e)
	}
	return s.flush(ctx)
}

func fieldsOf(m *sinks.Message) []any {
	fields := []any{"event_id", m.EventID(), "payload", m.Payload}
	if m.Record == nil {
		return fields
	}
	if m.Record.Key != nil {
		fields = append(fields, "key", m.Record.Key)
	}
	for _, header := range m.Record.Headers {
		fields = append(fields, header.Name, header.Value)
	}
	return fields
}
