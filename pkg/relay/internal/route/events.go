package route

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
	"github.com/walrelay/walrelay/pkg/relay/internal/debezium"
	"github.com/walrelay/walrelay/pkg/relay/internal/encode"
	"github.com/walrelay/walrelay/pkg/relay/internal/transform"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// shapeEvent makes the messages that an event sink gets for one event.
func (s *Shaper) shapeEvent(ctx context.Context, p *plan, in *sinks.Message) error {
	m := &s.inHand
	*m = *in
	if s.router.extras.changedColumns {
		s.changed = p.changedColumns(s.changed[:0], &in.Event)
	}
	if !p.untouched {
		keep, err := p.pipeline.Apply(&m.Event, p.verdicts[m.Op] == transform.Depends, &s.buffer)
		if err != nil {
			return p.blameFilter(in.Table, err)
		}
		if !keep {
			p.countFiltered(m.Position)
			return nil
		}
	}
	if !s.router.extras.context {
		m.Context = nil
	}
	switch {
	case s.router.Outbox != nil:
		return s.addOutboxMessage(m)
	case s.router.Debezium != 0:
		return s.addDebeziumMessages(ctx, p, m)
	case s.router.Sink.Partitions:
		m.Record = s.recordOf(p, &m.Event)
	}
	return s.addEvent(p, m)
}

// addEvent gives a transformed message its payload and its key, and adds it.
func (s *Shaper) addEvent(p *plan, m *sinks.Message) (err error) {
	s.out = append(s.out, *m)
	added := &s.out[len(s.out)-1]
	if !p.untouched {
		start := len(s.buffer.Text)
		s.buffer.Text = s.appendPayload(s.buffer.Text, p, added)
		added.Payload = s.buffer.Text[start:]
	}
	added.Key, err = p.keyer.key(&added.Event)
	if err != nil {
		return sinks.Rejected(err)
	}
	return nil
}

// keyEncoder appends the key of a row that has all of its key's columns.
type keyEncoder func(dst []byte, row change.Row) []byte

// newKeyEncoder encodes a key as a JSON object of its columns.
func newKeyEncoder(table *change.Table) keyEncoder {
	key := &change.Table{}
	for _, i := range table.Key {
		key.Columns = append(key.Columns, table.Columns[i])
	}
	encoder := encode.Compile(key)
	values := make(change.Row, len(table.Key))
	return func(dst []byte, row change.Row) []byte {
		for at, i := range table.Key {
			values[at] = row[i]
		}
		return encoder.AppendRow(dst, values)
	}
}

// newRecord returns a record that lasts until the shaper is reset.
func (s *Shaper) newRecord(record sinks.Record) *sinks.Record {
	s.records = append(s.records, record)
	return &s.records[len(s.records)-1]
}

// recordOf returns the keys of a transformed event.
func (s *Shaper) recordOf(p *plan, event *change.Event) *sinks.Record {
	record := s.newRecord(sinks.Record{})
	if p.appendKey == nil {
		return record
	}
	before := s.keyOf(p, event.Old)
	record.Key = s.keyOf(p, event.New)
	if record.Key == nil { // This is a DELETE, or an update that has left a key in TOAST as it was.
		record.Key = before
	}
	if event.Op == change.Delete || !bytes.Equal(before, record.Key) {
		record.Gone = before
	}
	return record
}

// keyOf returns nil if there is no row, or if it lacks part of its key.
func (s *Shaper) keyOf(p *plan, row change.Row) []byte {
	if row == nil || slices.ContainsFunc(p.pipeline.Table.Key, func(i int) bool { return row[i].State == change.Absent }) {
		return nil
	}
	start := len(s.buffer.Text)
	s.buffer.Text = p.appendKey(s.buffer.Text, row)
	return slices.Clip(s.buffer.Text[start:])
}

func (s *Shaper) addOutboxMessage(m *sinks.Message) error {
	message, err := s.router.Outbox.Reader.Read(&m.Event)
	if err != nil {
		return sinks.Rejected(err)
	}
	record := sinks.Record{Headers: []sinks.Header{{Name: "id", Value: message.ID}, {Name: "topic", Value: []byte(message.Topic)}}}
	if len(message.EventType) > 0 {
		record.Headers = append(record.Headers, sinks.Header{Name: "type", Value: message.EventType})
	}
	if len(message.Key) > 0 {
		record.Key = message.Key
	}
	m.Record = s.newRecord(record)
	m.Payload = message.Payload
	if m.Payload == nil {
		m.Payload = []byte{} // To a broker, no payload at all would be a tombstone.
	}
	if s.router.Sink.Keyed {
		m.Key = s.router.Outbox.TopicPrefix + message.Topic
	}
	s.out = append(s.out, *m)
	return nil
}

// checkOutbox refuses a table that lacks a column of the outbox's messages.
func (r *Router) checkOutbox(f fitting) error {
	if r.Outbox == nil {
		return nil
	}
	missing := r.Outbox.Reader.Missing(f.plan.pipeline.Table)
	if len(missing) == 0 {
		return nil
	}
	return explainSetting(sinks.MissingColumn{Name: missing[0].Name, Setting: "`OutboxColumns." + missing[0].Field + "`"}, f)
}

// addDebeziumMessages makes a change of key into a delete and a create, each of which names the other's key.
func (s *Shaper) addDebeziumMessages(ctx context.Context, p *plan, m *sinks.Message) error {
	if m.Op == change.Truncate {
		s.router.Log.Warn("a TRUNCATE is not sent in Debezium's format, so this sink's consumers keep the rows", "table", m.Table.String())
		p.countFiltered(m.Position)
		return nil
	}
	if err := s.compileFormat(ctx, p); err != nil {
		return err
	}
	m.Record = s.recordOf(p, &m.Event)
	m.Record.Headers = p.headers
	oldKey, newKey := m.Record.Gone, m.Record.Key
	if m.Op != change.Update || oldKey == nil {
		return s.addEvent(p, m)
	}

	with := func(name string, key []byte) []sinks.Header {
		return append(slices.Clip(p.headers), sinks.Header{Name: name, Value: key})
	}
	removal, creation := *m, *m
	removal.Op, removal.New = change.Delete, nil
	removal.Record = s.newRecord(sinks.Record{Key: oldKey, Gone: oldKey, Headers: with("__debezium.newkey", newKey)})
	creation.Op, creation.Old = change.Insert, nil
	creation.Record = s.newRecord(sinks.Record{Key: newKey, Headers: with("__debezium.oldkey", oldKey), Part: 1})
	if err := s.addEvent(p, &removal); err != nil {
		return err
	}
	return s.addEvent(p, &creation)
}

// compileFormat gives a plan Debezium's encoders, if it needs them. That waits for its first event, because it takes a query.
func (s *Shaper) compileFormat(ctx context.Context, p *plan) error {
	if _, compiled := p.encoder.(*debezium.Encoder); compiled || s.router.Debezium == 0 {
		return nil
	}
	table := p.pipeline.Table
	database, declared, err := s.source.Declarations(ctx, table.ID)
	if err != nil {
		return sinks.Unavailable(fmt.Errorf("describe %s: %w", table, err))
	}
	config := debezium.Config{
		Form:         s.router.Debezium,
		Name:         "cdc",
		Database:     database,
		Table:        table,
		Declarations: make([]catalog.Declaration, len(table.Columns)),
		Numeric:      p.pipeline.Numeric,
	}
	if p.keyer != nil && p.keyer.inputs.Prefix != "" {
		config.Name = p.keyer.inputs.Prefix
	}
	for i, origin := range p.pipeline.Origins {
		column := declared[origin.Name]
		// A default might show what is hidden. And the column may have another type by now, whose default and labels do not fit.
		if origin.HidesSomething() || p.wasHiddenEarlier(origin.Name) || column.Type != table.Columns[i].Type.OID {
			column = catalog.Declaration{NotNull: column.NotNull}
		}
		config.Declarations[i] = column
	}

	encoder := debezium.Compile(config)
	p.encoder = encoder
	if p.appendKey != nil {
		p.appendKey = encoder.AppendKey
	}
	if s.router.Sink.Partitions {
		p.headers = []sinks.Header{
			{Name: "__debezium.context.connectorLogicalName", Value: []byte(config.Name)},
			{Name: "__debezium.context.taskId", Value: []byte("0")},
			{Name: "__debezium.context.connectorName", Value: []byte("postgresql")},
		}
	}
	return nil
}

// wasHiddenEarlier reports whether a parked event had the column masked, as a whole or in part.
func (p *plan) wasHiddenEarlier(column string) bool {
	earlier := p.lineage.earlier
	return earlier != nil && (slices.Contains(earlier.Masked, column) || len(earlier.Paths[column]) > 0)
}
