package trigger

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
	"github.com/walrelay/walrelay/pkg/relay/internal/source/resolve"
)

// decoder turns pages of the log into calls of a handler.
type decoder struct {
	resolver *resolve.Resolver
	handler  source.Handler
	// shapes is keyed by a shape's text in the log.
	shapes map[string]*shape
	// listeners has the table of each listener's events.
	listeners map[string]*change.Table

	// rows and lows count the changes and the low marks of the batch in hand.
	rows uint64
	lows int
	// highs holds the contents of the batch's high marks, which must come after all of its rows.
	highs [][]byte

	// group is the first of the overlapping transactions in hand, and groupEnd the id of the last row of any of them.
	group, groupEnd int64
	// context is that of the last row, and contextText what it was parsed from.
	context     *change.Context
	contextText []byte
}

func newDecoder(catalog resolve.Catalog, handler source.Handler) *decoder {
	return &decoder{
		resolver:  resolve.NewResolver(catalog, resolve.Dialect{OldIsWhole: true}),
		handler:   handler,
		shapes:    map[string]*shape{},
		listeners: map[string]*change.Table{},
	}
}

var operations = [256]change.Op{'I': change.Insert, 'U': change.Update, 'D': change.Delete, 'T': change.Truncate}

func (d *decoder) decode(ctx context.Context, p *page) error {
	start := startOf(p.batch)
	var event change.Event // One event serves every row, so that no row allocates.
	for i := range p.entries {
		// A mark beyond maxMarks meets no case. Skipping it only costs its chunk another read.
		switch e := &p.entries[i]; {
		case e.op == highMark && len(d.highs) < maxMarks:
			d.highs = append(d.highs, bytes.Clone(e.new))
		case e.op == lowMark && d.lows < maxMarks:
			d.lows++
			if err := d.mark(ctx, p, start+change.LSN(d.lows*markStep), e.new); err != nil {
				return err
			}
		case e.id > 0:
			d.rows++
			d.joinGroup(e, p.ends[e.xid])
			event = change.Event{
				Position:   change.Position{Commit: start + rowsOffset, Ordinal: d.rows},
				Op:         operations[e.op],
				LSN:        change.LSN(e.id),
				XID:        uint32(e.xid),
				Group:      uint32(d.group),
				CommitTime: e.at,
				Context:    d.contextOf(e),
			}
			if err := d.row(ctx, e, &event); err != nil {
				return err
			}
		}
	}
	if p.last {
		if err := d.endBatch(ctx, p); err != nil {
			return err
		}
	}
	return d.handler.Flush()
}

// joinGroup adds an entry's transaction, whose last row has the id end, to the group.
// It starts a new one if every transaction so far is over.
func (d *decoder) joinGroup(e *entry, end int64) {
	if e.id > d.groupEnd {
		d.group = e.xid
	}
	d.groupEnd = max(d.groupEnd, end)
}

// contextOf parses a context once for each run of rows that repeat it.
func (d *decoder) contextOf(e *entry) *change.Context {
	if !bytes.Equal(e.context, d.contextText) {
		d.contextText = bytes.Clone(e.context)
		d.context = source.ParseContext(e.context)
	}
	return d.context
}

// endBatch hands on the high marks of the batch that p ends, and the progress past that batch.
func (d *decoder) endBatch(ctx context.Context, p *page) error {
	slices.Reverse(d.highs) // Marks have negative ids, so the newest was read first.
	for i, content := range d.highs {
		at := startOf(p.batch) + rowsOffset + change.LSN((i+1)*markStep)
		if err := d.mark(ctx, p, at, content); err != nil {
			return err
		}
	}
	d.rows = 0
	d.lows = 0
	d.highs = nil
	d.groupEnd = 0
	d.handler.Progress(startOf(p.batch + 1))
	return nil
}

func (d *decoder) mark(ctx context.Context, p *page, at change.LSN, content []byte) error {
	event := change.Event{
		Position:   change.Position{Commit: at, Ordinal: 1},
		LSN:        at,
		CommitTime: time.UnixMilli(p.batch).UTC(),
	}
	return d.handler.Mark(ctx, event, content)
}

func (d *decoder) row(ctx context.Context, e *entry, event *change.Event) error {
	s, err := d.shapeOf(e)
	if err != nil {
		return err
	}
	if e.listener != nil {
		event.Table = d.listenerTable(e.listener)
		event.New = listenerRow(s, e)
		return d.handler.Change(event)
	}
	m, fits := s.message(e)
	if !fits {
		return fmt.Errorf("%w: row %d of the log does not fit its table's columns: delete it, and backfill the table",
			source.ErrProtocol, e.id)
	}
	send, err := d.resolver.Resolve(ctx, m, event)
	if err != nil || !send {
		return err
	}
	return d.handler.Change(event)
}

// shapeOf returns the shape of an entry's table. Each shape is parsed only once.
func (d *decoder) shapeOf(e *entry) (*shape, error) {
	if s := d.shapes[string(e.shape)]; s != nil {
		return s, nil
	}
	if len(d.shapes) > 10_000 { // Tables come and go, and the map must not grow for ever.
		clear(d.shapes)
	}
	s := &shape{}
	if !s.parse(e.shape) || operations[e.op] == "" {
		return nil, fmt.Errorf("%w: row %d of the log was not written by a trigger of this version", source.ErrProtocol, e.id)
	}
	d.shapes[string(e.shape)] = s
	return s, nil
}

// listenerColumns are those of a listener's events, which have a table of their own.
var listenerColumns = []change.Column{
	{Name: "schema", Type: change.Type{OID: pgtype.TextOID, Name: "text"}},
	{Name: "table", Type: change.Type{OID: pgtype.TextOID, Name: "text"}},
	{Name: "id", Type: change.Type{OID: pgtype.Int8OID, Name: "int8"}},
	{Name: "txid", Type: change.Type{OID: pgtype.Int8OID, Name: "int8"}},
	{Name: "data", Type: change.Type{OID: pgtype.JSONBOID, Name: "jsonb"}},
}

// listenerTable returns the made-up table that a listener's events belong to.
func (d *decoder) listenerTable(name []byte) *change.Table {
	if table := d.listeners[string(name)]; table != nil {
		return table
	}
	table := &change.Table{
		TableName: source.ListenerTable(string(name)),
		ID:        crc32.ChecksumIEEE(name) | 1<<31,
		Columns:   listenerColumns,
	}
	d.listeners[string(name)] = table
	return table
}

// listenerRow returns a listener's event as a row of listenerColumns.
func listenerRow(s *shape, e *entry) change.Row {
	texts := [...][]byte{s.schema, s.table, strconv.AppendInt(nil, e.id, 10), strconv.AppendInt(nil, e.xid, 10), e.new}
	row := make(change.Row, len(texts))
	for i, text := range texts {
		row[i] = change.Value{Text: text, State: change.Present}
	}
	return row
}
