package feed

import (
	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/encode"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// Need says how much of a table's events the lanes use.
type Need uint8

const (
	// NeedNothing drops the events.
	NeedNothing Need = iota
	// NeedPosition passes them on without rows.
	NeedPosition
	// NeedRows passes them on with rows, for lanes that encode their own.
	NeedRows
	// NeedPayload passes them on with rows and their JSON envelope.
	NeedPayload
)

// Plan is what to do with one table's events.
type Plan struct {
	Need Need
	// Count, if set, is called for each event.
	Count func(*change.Event)
}

// Writer turns a stream's events into spans.
type Writer struct {
	publish func(Span) error
	tables  *TableCache[tablePlan]

	block    *block
	through  change.Position
	audience []string

	// These say where the last span ended.
	flushedThrough  change.Position
	flushedMessages int
	flushedBytes    int
}

type tablePlan struct {
	plan    Plan
	encoder *encode.Encoder
}

// NewWriter returns a writer that asks plan once for each shape of each table,
// and hands its spans to publish.
func NewWriter(plan func(*change.Table) Plan, publish func(Span) error) *Writer {
	compile := func(table *change.Table) tablePlan {
		return tablePlan{plan: plan(table), encoder: encode.Compile(table)}
	}
	return &Writer{publish: publish, block: newBlock(), tables: NewTableCache(compile)}
}

// Change copies as much of an event as the lanes need.
func (w *Writer) Change(event *change.Event) error {
	table := w.tables.Get(event.Table)
	need := table.plan.Need
	if need == NeedNothing {
		return nil
	}
	if table.plan.Count != nil {
		table.plan.Count(event)
	}
	b := w.block
	message := sinks.Message{Event: *event}
	message.Old, message.New = nil, nil
	if need >= NeedRows {
		message.Old = b.copyRow(event.Old)
		message.New = b.copyRow(event.New)
	}
	if need == NeedPayload {
		start := len(b.text)
		b.text = table.encoder.AppendEvent(b.text, event)
		message.Payload = b.text[start:len(b.text):len(b.text)]
	}
	return w.Append(message)
}

// To calls write, and sends whatever that writes to the named queues alone.
func (w *Writer) To(audience []string, write func() error) error {
	if err := w.Flush(); err != nil {
		return err
	}
	w.audience = audience
	defer func() { w.audience = nil }()
	if err := write(); err != nil {
		return err
	}
	return w.Flush()
}

// Append adds a message as it is.
func (w *Writer) Append(message sinks.Message) error {
	b := w.block
	b.add(message)
	w.through = message.Position
	if b.size() < blockBytes {
		return nil
	}
	err := w.Flush()
	w.block = b.next()
	b.release()
	w.flushedMessages = 0
	w.flushedBytes = 0
	return err
}

// Control publishes controls, behind everything that has been written so far.
func (w *Writer) Control(controls ...Control) error {
	if len(controls) == 0 {
		return nil
	}
	if err := w.Flush(); err != nil {
		return err
	}
	for _, control := range controls {
		w.through = change.Max(w.through, control.Position)
	}
	w.flushedThrough = w.through
	return w.publish(Span{Through: w.through, controls: controls, block: w.block, audience: w.audience})
}

// Progress notes that every transaction that committed before lsn has been seen.
func (w *Writer) Progress(lsn change.LSN) {
	if lsn > w.through.Commit {
		w.through = change.Position{Commit: lsn}
	}
}

// Flush publishes whatever is new.
func (w *Writer) Flush() error {
	if w.through == w.flushedThrough {
		return nil
	}
	b := w.block
	span := Span{
		Through:  w.through,
		messages: b.messages[w.flushedMessages:],
		block:    b,
		bytes:    b.size() - w.flushedBytes,
		audience: w.audience,
	}
	w.flushedThrough = w.through
	w.flushedMessages = len(b.messages)
	w.flushedBytes = b.size()
	return w.publish(span)
}
