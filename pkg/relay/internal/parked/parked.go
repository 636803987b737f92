// Package parked is the stored form of a parked event. Entries outlive
// releases, so a field may be added here and never changed.
package parked

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// Event is an event after its sink's masks, with what a retry needs.
type Event struct {
	change.Event
	// Masked names the columns that hold a mask's output, and Dropped those that were removed.
	Masked, Dropped []string
	// Paths has, for each JSON column, the paths in it that were masked or dropped.
	Paths map[string][]string
	// Joined counts the table's last columns, which joins have added.
	Joined int
	// Unfiltered is set if the filter failed, and so has yet to accept the event.
	Unfiltered bool
	// Documents are those that the event was to write or remove, in a document sink.
	Documents []Document
	// Changed names the columns that an UPDATE changed. It is nil unless that was known, and the sink wanted it.
	Changed     []string
	Transaction sinks.Transaction
	// Replay is the id of the replay that was sending it, or 0.
	Replay int64
}

// SourceTable returns the event's table without the columns that joins have added.
func (e *Event) SourceTable() *change.Table {
	table := *e.Table
	table.Columns = table.Columns[:len(table.Columns)-e.Joined]
	return &table
}

// Altered names the columns that no longer hold what the source has.
func (e *Event) Altered() []string {
	return slices.Concat(e.Masked, slices.Sorted(maps.Keys(e.Paths)))
}

// Document identifies a document, by either field or both.
type Document struct {
	ID string `json:"id,omitempty"`
	// Key is the key of the document's row in the source. It is set only if it is unmasked, and is what names the document.
	Key []string `json:"key,omitempty"`
}

type stored struct {
	Position    string              `json:"position"`
	Op          change.Op           `json:"op"`
	LSN         change.LSN          `json:"lsn"`
	XID         uint32              `json:"xid"`
	CommitTime  time.Time           `json:"commit_time"`
	Schema      string              `json:"schema"`
	Table       string              `json:"table"`
	TableID     uint32              `json:"table_id"`
	Columns     []column            `json:"columns"`
	Key         []int               `json:"key"`
	Old         []*value            `json:"old"`
	New         []*value            `json:"new"`
	Masked      []string            `json:"masked,omitempty"`
	Dropped     []string            `json:"dropped,omitempty"`
	Paths       map[string][]string `json:"paths,omitempty"`
	Joined      int                 `json:"joined,omitempty"`
	Unfiltered  bool                `json:"unfiltered,omitempty"`
	Documents   []Document          `json:"documents,omitempty"`
	Changed     []string            `json:"changed,omitzero"`
	Transaction transaction         `json:"transaction,omitzero"`
	Context     *context            `json:"context,omitempty"`
	Replay      int64               `json:"replay,omitempty"`
}

type transaction struct {
	ID    uint32 `json:"id"`
	Last  bool   `json:"last"`
	Index uint64 `json:"index"`
}

type context struct {
	JSON        []byte `json:"json"`
	TraceParent string `json:"traceparent,omitempty"`
	TraceState  string `json:"tracestate,omitempty"`
}

type column struct {
	Name     string      `json:"name"`
	Type     *columnType `json:"type"`
	Identity bool        `json:"identity,omitempty"`
	// Modifier is the declared type's. Debezium's format encodes some values by it.
	Modifier string `json:"modifier,omitempty"`
}

type columnType struct {
	OID       uint32      `json:"oid"`
	Name      string      `json:"name,omitempty"`
	Element   *columnType `json:"element,omitempty"`
	Delimiter byte        `json:"delimiter,omitempty"`
}

// value is nil for an absent column. Its text is bytes, which need not be UTF-8.
type value struct {
	Text []byte `json:"text,omitempty"`
	Null bool   `json:"null,omitempty"`
}

// Encode returns the stored form.
func (e *Event) Encode() ([]byte, error) {
	s := stored{
		Position:    e.Position.String(),
		Op:          e.Op,
		LSN:         e.LSN,
		XID:         e.XID,
		CommitTime:  e.CommitTime,
		Schema:      e.Table.Schema,
		Table:       e.Table.Name,
		TableID:     e.Table.ID,
		Key:         e.Table.Key,
		Old:         storeRow(e.Old),
		New:         storeRow(e.New),
		Masked:      e.Masked,
		Dropped:     e.Dropped,
		Paths:       e.Paths,
		Joined:      e.Joined,
		Unfiltered:  e.Unfiltered,
		Documents:   e.Documents,
		Changed:     e.Changed,
		Transaction: transaction(e.Transaction),
		Context:     (*context)(e.Context),
		Replay:      e.Replay,
	}
	for _, c := range e.Table.Columns {
		s.Columns = append(s.Columns, column{Name: c.Name, Type: storeType(&c.Type), Identity: c.Identity, Modifier: c.Declared.Modifier})
	}
	return json.Marshal(s)
}

var errDamaged = errors.New("the entry is damaged: discard it and backfill its table")

// Decode reads the stored form.
func Decode(content []byte) (*Event, error) {
	var s stored
	if json.Unmarshal(content, &s) != nil {
		return nil, errDamaged
	}
	position, err := change.ParsePosition(s.Position)
	if err != nil || !s.fits(s.Old) || !s.fits(s.New) || s.Joined < 0 || s.Joined > len(s.Columns) {
		return nil, errDamaged
	}
	return &Event{
		Event: change.Event{
			Position:   position,
			Op:         s.Op,
			Table:      s.loadTable(),
			Old:        loadRow(s.Old),
			New:        loadRow(s.New),
			LSN:        s.LSN,
			XID:        s.XID,
			CommitTime: s.CommitTime,
			Context:    (*change.Context)(s.Context),
		},
		Masked:      s.Masked,
		Dropped:     s.Dropped,
		Paths:       s.Paths,
		Joined:      s.Joined,
		Unfiltered:  s.Unfiltered,
		Documents:   s.Documents,
		Changed:     s.Changed,
		Transaction: sinks.Transaction(s.Transaction),
		Replay:      s.Replay,
	}, nil
}

// fits reports whether a row is missing altogether, or has a value for each column.
func (s *stored) fits(row []*value) bool { return row == nil || len(row) == len(s.Columns) }

func (s *stored) loadTable() *change.Table {
	table := &change.Table{TableName: change.TableName{Schema: s.Schema, Name: s.Table}, ID: s.TableID, Key: s.Key}
	for _, c := range s.Columns {
		loaded := change.Column{Name: c.Name, Identity: c.Identity, Declared: change.DeclaredType{Modifier: c.Modifier}}
		if c.Type != nil {
			loaded.Type = *c.Type.load()
		}
		table.Columns = append(table.Columns, loaded)
	}
	return table
}

func storeType(t *change.Type) *columnType {
	if t == nil {
		return nil
	}
	return &columnType{OID: t.OID, Name: t.Name, Element: storeType(t.Element), Delimiter: t.Delimiter}
}

func (t *columnType) load() *change.Type {
	if t == nil {
		return nil
	}
	return &change.Type{OID: t.OID, Name: t.Name, Element: t.Element.load(), Delimiter: t.Delimiter}
}

func storeRow(row change.Row) []*value {
	if row == nil {
		return nil
	}
	values := make([]*value, len(row))
	for i, v := range row {
		if v.State != change.Absent {
			values[i] = &value{Text: v.Text, Null: v.State == change.Null}
		}
	}
	return values
}

func loadRow(values []*value) change.Row {
	if values == nil {
		return nil
	}
	row := make(change.Row, len(values))
	for i, v := range values {
		switch {
		case v == nil:
			row[i].State = change.Absent
		case v.Null:
			row[i].State = change.Null
		default:
			row[i] = change.Value{Text: v.Text, State: change.Present}
		}
	}
	return row
}
