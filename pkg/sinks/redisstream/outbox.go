package redisstream

import (
	"cmp"
	"context"

	"github.com/walrelay/walrelay/pkg/internal/outbox"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// OutboxName is the outbox's name in metrics and in the state store.
const OutboxName = "outbox"

// OutboxConfig describes the outbox table's messages. Every field has a default.
type OutboxConfig struct {
	// StreamPrefix starts each stream's name. The default is "events".
	StreamPrefix string
	// DefaultTopic is the topic of rows that have none.
	DefaultTopic string
	Columns      OutboxColumns
}

// OutboxColumns names the table's columns: by default id, topic, aggregate_id,
// payload and event_type.
type OutboxColumns struct{ ID, Topic, Key, Payload, EventType string }

// Outbox publishes each inserted row to the stream <prefix>:<topic>. It trims
// only what every consumer group has acknowledged, whatever Config.Trim says.
type Outbox struct {
	appender
	reader *outbox.Reader
}

// NewOutbox checks the configs. It does not connect.
func NewOutbox(config Config, messages OutboxConfig) (*Outbox, error) {
	config.Trim = TrimConsumed
	o := &Outbox{reader: outbox.NewReader(outbox.Columns(messages.Columns), messages.DefaultTopic)}
	err := o.init(config, outboxFormat)
	o.streamPrefix = cmp.Or(messages.StreamPrefix, "events")
	return o, err
}

// MissingColumns implements sinks.ColumnChecker. A table must have the columns
// without which every row would be rejected, and any other that was given a name of its own.
func (o *Outbox) MissingColumns(tables []sinks.Index) (missing []sinks.MissingColumn) {
	for _, column := range o.reader.Missing(tables[0].Table) {
		missing = append(missing, sinks.MissingColumn{Name: column.Name, Setting: "`redisstream.OutboxColumns." + column.Field + "`"})
	}
	return missing
}

// Write implements sinks.Sink.
func (o *Outbox) Write(ctx context.Context, messages []sinks.Message) (int, error) {
	var rejection error
	for i := range messages {
		e, err := o.entryFor(&messages[i])
		if err != nil {
			rejection = sinks.Rejected(err)
			break
		}
		o.entries = append(o.entries, e)
	}
	n, err := o.flush(ctx)
	if err != nil {
		return n, err
	}
	return n, rejection
}

func (o *Outbox) entryFor(m *sinks.Message) (entry, error) {
	message, err := o.reader.Read(&m.Event)
	if err != nil {
		return entry{}, err
	}
	fields := []any{"id", message.ID, "payload", message.Payload}
	if len(message.EventType) > 0 {
		fields = append(fields, "type", message.EventType)
	}
	if len(message.Key) > 0 {
		fields = append(fields, "key", message.Key)
	}
	stream := o.streamPrefix + ":" + message.Topic
	return entry{stream: stream, table: m.Table, position: m.Position, fields: fields, replayed: m.Replay != 0}, nil
}
