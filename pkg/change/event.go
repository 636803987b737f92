// Package change holds the plain data that flows through the relay: events,
// the tables they belong to and the positions that order them.
package change

import "time"

// Event is one committed change to one table.
type Event struct {
	Position Position
	Op       Op
	Table    *Table

	// Old is the row before a DELETE, or before an UPDATE that changed the
	// replica identity. It has only the identity's columns, which are all of
	// them under REPLICA IDENTITY FULL.
	Old Row
	// New is the row after an INSERT or UPDATE, or at a READ. A column is absent from it
	// when its value is stored out of line (TOAST) and did not change.
	New Row

	// LSN locates the change's WAL record. It is neither unique nor increasing.
	LSN LSN
	XID uint32
	// Group is set only with triggers, which deliver the changes of overlapping transactions interleaved. It is the
	// XID of the first of those, and the group's events follow one another without any other between them.
	Group      uint32
	CommitTime time.Time
	// Context is nil unless the application gave one earlier in the transaction. A sink gets it only if its rules include it.
	Context *Context
}

// Op says what happened.
type Op string

// The operations, spelled as they are in the JSON envelope.
const (
	Insert   Op = "INSERT"
	Update   Op = "UPDATE"
	Delete   Op = "DELETE"
	Truncate Op = "TRUNCATE"
	// Read is a row as a backfill found it.
	Read Op = "READ"
)

// Row has one Value for each of its table's columns, or is nil.
type Row []Value

// Value is one column of one row. The zero Value is absent.
type Value struct {
	// Text is PostgreSQL's text form, in UTF-8, when State is Present.
	Text  []byte
	State State
}

// State tells an unknown value from SQL NULL.
type State uint8

// The three states of a column.
const (
	Absent State = iota
	Null
	Present
)
