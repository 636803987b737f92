package route

import (
	"slices"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/transform"
	"github.com/walrelay/walrelay/pkg/relay/rules"
)

// Lack is the old values that a sink's rules need of a table, and that its replica identity does not give.
type Lack struct {
	// Rules names what needs them, as the user wrote it. It is empty if nothing is lacking.
	Rules []string
	// Columns has those to add to the identity, unless NeedsFull says that only REPLICA IDENTITY FULL will do.
	Columns   []string
	NeedsFull bool
	// Essential is set if the rules are of no use without the values.
	Essential bool
}

// Add makes l cover another lack too.
func (l *Lack) Add(other Lack) {
	union := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	l.Rules = union(l.Rules, other.Rules)
	l.Columns = union(l.Columns, other.Columns)
	l.NeedsFull = l.NeedsFull || other.NeedsFull
	l.Essential = l.Essential || other.Essential
}

// UsesOldValues reports whether any of the rules go by what rows were before a change.
func (r *Router) UsesOldValues() bool { return r.usesOldValues }

// MayNeedOldValues is UsesOldValues for one table.
func (r *Router) MayNeedOldValues(table change.TableName) bool {
	if !r.Takes(table) {
		return false
	}
	entry := r.lookUp(table)
	return r.selectionOf(entry).updates == rules.ChangedUpdates || slices.ContainsFunc(r.steps(entry), (*transform.Step).ReadsOld)
}

// LackedOldValues tries a table's rules on a replica identity of these columns, which is not FULL.
func (r *Router) LackedOldValues(table *change.Table, lineage Lineage, identity []string) (lack Lack) {
	p := r.compile(table, lineage)
	if !p.usable() {
		return lack
	}
	inSink := " in sink " + r.Name
	for _, read := range p.pipeline.LackedOldValues(identity) {
		lack.Add(Lack{
			Rules:     []string{read.String() + inSink},
			Columns:   []string{read.Column},
			NeedsFull: read.NeedsFull,
			Essential: read.Essential,
		})
	}
	isLacked := func(column int) bool { return !slices.Contains(identity, table.Columns[column].Name) }
	if p.verdicts[change.Update] != transform.Never && slices.ContainsFunc(p.watched, isLacked) {
		lack.Add(Lack{Rules: []string{"`Rules.Updates = ChangedUpdates`" + inSink}, NeedsFull: true, Essential: true})
	}
	return lack
}

// AskedIfChanged returns those of the columns that a table's filters name in changed().
func (r *Router) AskedIfChanged(table *change.Table, lineage Lineage, columns []string) []string {
	p := r.compile(table, lineage)
	return slices.DeleteFunc(slices.Clone(columns), func(column string) bool {
		return column == "" || !p.usable() || !p.pipeline.AsksIfChanged(column) // An expression in a key has no name.
	})
}
