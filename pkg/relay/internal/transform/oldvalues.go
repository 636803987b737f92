package transform

import (
	"maps"
	"slices"

	"github.com/google/cel-go/common/types"

	"github.com/walrelay/walrelay/pkg/change"
)

// OldRead is a place where a filter needs an old value.
type OldRead struct {
	Read
	// Essential is set if the filter is about transitions, which it cannot see without the value.
	// Other filters that read old may be content with the events that have it.
	Essential bool
	// NeedsFull is set if it would not do to add the column to the replica identity.
	NeedsFull bool
}

// LackedOldValues lists the old values that the filters need and a replica identity of these columns, which is not FULL, does not give.
func (p *Pipeline) LackedOldValues(identity []string) (lacked []OldRead) {
	for _, s := range p.stages {
		if s.filter == nil {
			continue
		}
		essential := s.filter.isAboutTransitions
		for _, read := range p.oldReads(s.filter) {
			if p.lacksOld(s.filter, read, identity) {
				lacked = append(lacked, OldRead{Read: read, Essential: essential, NeedsFull: read.isAnyChange()})
			}
		}
		for _, read := range p.readsOfMissingOldRow(s.filter, identity) {
			lacked = append(lacked, OldRead{Read: read, Essential: essential, NeedsFull: true})
		}
	}
	return lacked
}

// oldReads lists the reads of old values that an UPDATE or a DELETE can reach.
func (p *Pipeline) oldReads(f *boundFilter) []Read {
	search := newReadSearch(f.expression, f.scope, f.scope.hasColumn)
	for _, op := range []change.Op{change.Update, change.Delete} {
		if p.Verdict(op) != Never {
			search.follow(op)
		}
	}
	return search.readsOf("old", changedVariable)
}

func (p *Pipeline) lacksOld(f *boundFilter, read Read, identity []string) bool {
	lacks := func(column string) bool {
		isJoined := p.source.ColumnIndex(column) >= len(p.update.comparer.implied)
		return f.scope.hasColumn(column) && !isJoined && !slices.Contains(identity, column)
	}
	if read.isAnyChange() {
		return slices.ContainsFunc(slices.Collect(maps.Keys(f.scope.new.columns)), lacks)
	}
	return lacks(read.Column)
}

// readsOfMissingOldRow lists the reads of the identity's own columns that fail
// on an UPDATE which leaves those alone, and so has no old row.
func (p *Pipeline) readsOfMissingOldRow(f *boundFilter, identity []string) []Read {
	if p.Verdict(change.Update) == Never {
		return nil
	}
	search := newReadSearch(f.expression, f.scope, func(string) bool { return false })
	for _, column := range identity {
		search.changed[types.String(column)] = types.False
	}
	search.follow(change.Update)
	return slices.DeleteFunc(search.readsOf("old"), func(read Read) bool { return !slices.Contains(identity, read.Column) })
}

// ComparesRows reports whether the step's filter asks what an update changed. s may be nil.
func (s *Step) ComparesRows() bool {
	return s != nil && s.filter != nil && s.filter.expression.usesVariable(changedVariable)
}

// ReadsOld reports whether the step's filter may need an old value. s may be nil.
func (s *Step) ReadsOld() bool {
	return s != nil && s.filter != nil && s.filter.expression.usesVariable("old", changedVariable)
}

// ReadsContext reports whether the step's filter reads the application's context. s may be nil.
func (s *Step) ReadsContext() bool {
	return s != nil && s.filter != nil && s.filter.expression.usesVariable("context", noContextVariable)
}

// AsksIfChanged reports whether a filter has changed() with this column's name.
func (p *Pipeline) AsksIfChanged(column string) bool {
	return slices.ContainsFunc(p.stages, func(s stage) bool {
		return s.filter != nil && slices.Contains(s.filter.expression.reads, Read{Row: changedVariable, Column: column})
	})
}
