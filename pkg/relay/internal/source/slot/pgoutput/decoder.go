// Package pgoutput decodes the messages of PostgreSQL's built-in output plugin.
package pgoutput

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
	"github.com/walrelay/walrelay/pkg/relay/internal/source/slot/replication"
)

// Options returns the plugin's options.
func Options(publications []string) []replication.Option {
	quoted := make([]string, len(publications))
	for i, name := range publications {
		quoted[i] = pgx.Identifier{name}.Sanitize()
	}
	return []replication.Option{
		{Name: "proto_version", Value: "1"},
		{Name: "messages", Value: "true"},
		{Name: "publication_names", Value: strings.Join(quoted, ",")},
	}
}

// Catalog supplies what the stream leaves out.
type Catalog interface {
	Facts(ctx context.Context, id, xid uint32) (*catalog.Facts, error)
	Column(ctx context.Context, name string, oid uint32, modifier int32, xid uint32) (change.Column, error)
	Leaves(ctx context.Context, root, xid uint32) ([]uint32, error)
}

// The kinds of message, by their first byte.
const (
	beginMessage       = 'B'
	commitMessage      = 'C'
	insertMessage      = 'I'
	updateMessage      = 'U'
	deleteMessage      = 'D'
	truncateMessage    = 'T'
	relationMessage    = 'R'
	typeMessage        = 'Y'
	logicalMessage     = 'M'
	originMessage      = 'O'
	streamAbortMessage = 'A'
)

// decoder turns messages of protocol version 1 into events.
type decoder struct {
	catalog   Catalog
	handler   source.Handler
	relations map[uint32]*relation
	// typeNames has the names that the stream gave, for the types that the catalog no longer has.
	typeNames map[uint32]string

	inTransaction bool
	// event carries the transaction's fields from row to row.
	event change.Event
}

// NewDecoder returns a decoder for one stream.
func NewDecoder(catalog Catalog, handler source.Handler) source.Decoder {
	return &decoder{catalog: catalog, handler: handler, relations: map[uint32]*relation{}, typeNames: map[uint32]string{}}
}

func (d *decoder) Transaction() (time.Time, bool) { return d.event.CommitTime, d.inTransaction }

func (d *decoder) Decode(ctx context.Context, lsn change.LSN, message []byte) error {
	f := fields{rest: message}
	d.event.LSN = lsn
	switch kind := f.uint8(); kind {
	case beginMessage:
		return d.begin(&f)
	case commitMessage:
		return d.commit(&f)
	case insertMessage:
		return d.row(change.Insert, &f)
	case updateMessage:
		return d.row(change.Update, &f)
	case deleteMessage:
		return d.row(change.Delete, &f)
	case truncateMessage:
		return d.truncate(ctx, &f)
	case relationMessage:
		return d.describe(ctx, f.rest)
	case typeMessage:
		d.noteType(f.rest)
		return nil
	case logicalMessage:
		return d.message(ctx, f.rest)
	case originMessage:
		return nil
	case streamAbortMessage: // PostgreSQL 18 can abort a streamed transaction that it never sent.
		return nil
	default:
		return fmt.Errorf("%w of type %q", source.ErrProtocol, kind)
	}
}

func (d *decoder) begin(f *fields) error {
	d.inTransaction = true
	d.event.Position = change.Position{Commit: change.LSN(f.uint64())}
	d.event.CommitTime = serverTime(f.uint64())
	d.event.XID = f.uint32()
	d.event.Context = nil
	return f.check()
}

func (d *decoder) commit(f *fields) error {
	d.inTransaction = false
	f.bytes(1 + 8) // Skip the flags, and where the commit's record starts.
	end := change.LSN(f.uint64())
	if err := f.check(); err != nil {
		return err
	}
	d.handler.Progress(end)
	return nil
}

// message takes a logical message if it is an application's context, or one of the relay's marks.
func (d *decoder) message(ctx context.Context, body []byte) error {
	var m pglogrepl.LogicalDecodingMessage
	if err := m.Decode(body); err != nil {
		return fmt.Errorf("%w: %w", source.ErrProtocol, err)
	}
	if m.Transactional && m.Prefix == source.ContextName {
		d.event.Context = source.ParseContext(m.Content)
		return nil
	}
	// A mark must come first in its transaction, since the rows of a chunk take the ordinals after it.
	if !m.Transactional || m.Prefix != source.MarkPrefix || d.event.Position.Ordinal != 0 {
		return nil
	}
	d.event.Position.Ordinal++
	return d.handler.Mark(ctx, d.event, m.Content)
}

// noteType remembers a type's name. The name is only a fallback, so a message that cannot be read is ignored.
func (d *decoder) noteType(body []byte) {
	var m pglogrepl.TypeMessage
	if err := m.Decode(body); err == nil {
		d.typeNames[m.DataType] = m.Name
	}
}

func serverTime(microsSince2000 uint64) time.Time {
	const unixMicrosAt2000 = 946_684_800_000_000
	return time.UnixMicro(int64(microsSince2000) + unixMicrosAt2000).UTC()
}

func (d *decoder) relation(id uint32) (*relation, error) {
	if r := d.relations[id]; r != nil && d.inTransaction {
		return r, nil
	}
	return nil, fmt.Errorf("%w: a change to relation %d, undescribed or outside a transaction", source.ErrProtocol, id)
}

func (d *decoder) row(op change.Op, f *fields) error {
	r, err := d.relation(f.uint32())
	if err != nil {
		return err
	}
	d.event.Position.Ordinal++
	d.event.Op = op
	d.event.Table = r.table
	if err := r.parseRows(f, &d.event); err != nil {
		return fmt.Errorf("%w for %s: %w", source.ErrProtocol, r.table, err)
	}
	return d.handler.Change(&d.event)
}

// truncate emits one event a table. A publication that names partitions sends a root's
// TRUNCATE as a TRUNCATE of each leaf. If all the leaves are there, they become one event
// for the root. Fewer keep their own names, so that no sink empties the whole table.
func (d *decoder) truncate(ctx context.Context, f *fields) error {
	count := f.uint32()
	f.uint8() // Skip the flags for CASCADE and RESTART IDENTITY.
	var ids []uint32
	for ; count > 0 && !f.truncated; count-- {
		ids = append(ids, f.uint32())
	}
	if err := f.check(); err != nil {
		return err
	}

	emptiedRoots := map[uint32]bool{}
	for _, id := range ids {
		r, err := d.relation(id)
		if err != nil {
			return err
		}
		d.event.Position.Ordinal++
		table := r.table
		if r.leaf != nil {
			if emptiedRoots[r.table.ID] {
				continue
			}
			whole, err := d.coversRoot(ctx, ids, r.table.ID)
			if err != nil {
				return err
			}
			emptiedRoots[r.table.ID] = whole
			if !whole {
				table = r.leaf
			}
		}
		d.event.Op = change.Truncate
		d.event.Table = table
		d.event.Old, d.event.New = nil, nil
		if err := d.handler.Change(&d.event); err != nil {
			return err
		}
	}
	return nil
}

// coversRoot reports whether ids includes every partition that root had in this transaction.
func (d *decoder) coversRoot(ctx context.Context, ids []uint32, root uint32) (bool, error) {
	leaves, err := d.catalog.Leaves(ctx, root, d.event.XID)
	if err != nil {
		return false, err
	}
	spared := func(leaf uint32) bool { return !slices.Contains(ids, leaf) }
	return !slices.ContainsFunc(leaves, spared), nil
}

// column describes a column of a Relation message.
func (d *decoder) column(ctx context.Context, sent *pglogrepl.RelationMessageColumn) (change.Column, error) {
	const identityFlag = 1
	column, err := d.catalog.Column(ctx, sent.Name, sent.DataType, sent.TypeModifier, d.event.XID)
	if err != nil {
		return column, err
	}
	column.Identity = sent.Flags&identityFlag != 0
	if strings.HasPrefix(column.Declared.Name, "oid:") { // The type has been dropped since.
		column.Declared.Name = cmp.Or(d.typeNames[sent.DataType], column.Declared.Name)
	}
	return column, nil
}

// describe takes a Relation message, which comes before a table's first change and after any DDL on it.
func (d *decoder) describe(ctx context.Context, body []byte) error {
	var described pglogrepl.RelationMessage
	if err := described.Decode(body); err != nil {
		return fmt.Errorf("%w: %w", source.ErrProtocol, err)
	}
	table := &change.Table{
		TableName:       change.TableName{Schema: described.Namespace, Name: described.RelationName},
		ID:              described.RelationID,
		ReplicaIdentity: string(rune(described.ReplicaIdentity)),
	}
	for _, sent := range described.Columns {
		column, err := d.column(ctx, sent)
		if err != nil {
			return err
		}
		table.Columns = append(table.Columns, column)
	}
	facts, err := d.catalog.Facts(ctx, table.ID, d.event.XID)
	if err != nil {
		return err
	}
	if facts == nil { // The table has been dropped since.
		facts = &catalog.Facts{RootID: table.ID}
	}
	table.Key = catalog.KeyOf(table.Columns, facts.Key, table.ReplicaIdentity)

	r := &relation{
		table:        table,
		wholeOldRows: !facts.MixedIdentity,
		old:          make(change.Row, len(table.Columns)),
		new:          make(change.Row, len(table.Columns)),
	}
	if facts.RootID != table.ID {
		r.leaf = table
		r.table = &change.Table{TableName: facts.Root, ID: facts.RootID, Columns: table.Columns, Key: table.Key}
	}
	d.relations[described.RelationID] = r
	return nil
}
