package transform

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/walrelay/walrelay/pkg/change"
)

// Difference is what an UPDATE did to a column. The greatest of several columns' is what it did to all of them.
type Difference uint8

// The differences. Unknown means that the event lacks the old value.
const (
	Same Difference = iota
	Unknown
	Differs
)

// comparer compares the rows of one table's updates, as the source gave them. A mask would hide a change.
type comparer struct {
	// implied is set for the columns that are known to be the same if an update has no old row.
	implied []bool
}

// newComparer leaves out the table's last columns, which joins have added.
func newComparer(table *change.Table, joined int) comparer {
	columns := table.Columns[:len(table.Columns)-joined]
	// Under REPLICA IDENTITY FULL every update has an old row. One that has none was written
	// under another identity, or to a partition that has another, so only its key is sure.
	isFull := table.ReplicaIdentity == "f"
	if table.ReplicaIdentity == "" {
		isFull = !slices.ContainsFunc(columns, func(c change.Column) bool { return !c.Identity })
	}
	c := comparer{implied: make([]bool, len(columns))}
	for i, column := range columns {
		c.implied[i] = column.Identity && (!isFull || slices.Contains(table.Key, i))
	}
	return c
}

func (c comparer) compare(old, row change.Row, column int) Difference {
	switch {
	case column >= len(c.implied): // A joined field is no part of the row that was updated.
		return Same
	case row[column].State == change.Absent: // PostgreSQL leaves out only a TOAST value that it has not touched.
		return Same
	case old == nil && c.implied[column]:
		return Same
	case old == nil || old[column].State == change.Absent:
		return Unknown
	case old[column].State == row[column].State && bytes.Equal(old[column].Text, row[column].Text):
		return Same
	default:
		return Differs
	}
}

// WithJoined says how many of the source's last columns are joined fields, which no update changes.
func (p *Pipeline) WithJoined(joined int) *Pipeline {
	p.update.comparer = newComparer(p.source, joined)
	return p
}

// Compare says what an UPDATE, which has not been transformed, did to the source's column at a place.
func (p *Pipeline) Compare(update *change.Event, column int) Difference {
	return p.update.comparer.compare(update.Old, update.New, column)
}

// update holds the source's rows of the event that is being filtered.
type update struct {
	comparer comparer
	old, new change.Row
}

// forgetRows keeps the last event from holding its block of the feed in memory.
func (u *update) forgetRows() { u.old, u.new = nil, nil }

// changedColumns is the value of changedVariable. Expressions only ever index it.
type changedColumns struct {
	traits.Mapper
	update *update
	// columns maps each column that the filter can see to its place in the source.
	columns map[string]int
}

func newChangedColumns(u *update, visible []Origin) *changedColumns {
	c := &changedColumns{Mapper: noFields, update: u, columns: map[string]int{}}
	for _, origin := range visible {
		c.columns[origin.Name] = origin.Index
	}
	return c
}

func (c *changedColumns) Find(key ref.Val) (ref.Val, bool) {
	name := string(key.(types.String))
	difference, exists := c.differenceOf(name)
	if !exists {
		return nil, false
	}
	if difference == Unknown {
		return types.WrapErr(&unknownChangeError{Read{Row: changedVariable, Column: name}}), true
	}
	return types.Bool(difference == Differs), true
}

func (c *changedColumns) differenceOf(name string) (difference Difference, exists bool) {
	if column, exists := c.columns[name]; exists {
		return c.compare(column), true
	}
	if name != anyColumn {
		return Unknown, false
	}
	for _, column := range c.columns {
		difference = max(difference, c.compare(column))
	}
	return difference, true
}

func (c *changedColumns) compare(column int) Difference {
	if c.update.new == nil {
		return Same
	}
	return c.update.comparer.compare(c.update.old, c.update.new, column)
}

// unknownChangeError means that a filter asks whether a column changed, of an update that does not say.
type unknownChangeError struct{ read Read }

func (e *unknownChangeError) Error() string {
	return fmt.Sprintf("the filter asks %s, and this update does not carry the old value, because the table's replica identity "+
		"lacked it at the time: look at the row yourself, and run `relay doctor` for the ALTER that later updates need", e.read)
}
