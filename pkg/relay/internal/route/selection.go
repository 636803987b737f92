package route

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/transform"
	"github.com/walrelay/walrelay/pkg/relay/rules"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// selection says which of a table's events a sink wants, apart from its filters. A zero field leaves the choice to a less exact entry.
type selection struct {
	// operations is a filter on op, so that all that follows from a filter which ignores an operation holds for it too.
	operations *transform.Step
	updates    rules.Updates
}

func (s selection) over(other selection) selection {
	return selection{operations: cmp.Or(s.operations, other.operations), updates: cmp.Or(s.updates, other.updates)}
}

func (p *ruleParser) selection(where string, operations []change.Op, updates rules.Updates) selection {
	if !slices.Contains([]rules.Updates{"", rules.AllUpdates, rules.ChangedUpdates}, updates) {
		p.note(where, fmt.Errorf("its Updates is %q: use all or changed", updates))
	}
	if operations == nil {
		return selection{updates: updates}
	}
	if len(operations) == 0 {
		p.note(where, errors.New("its Operations is empty: list those to send, or leave it nil for all"))
	}
	var names []string
	for _, op := range operations {
		if !slices.Contains(transform.EveryOp, op) {
			p.note(where, fmt.Errorf("its Operations has %q: use %s", op, transform.EveryOp))
		}
		names = append(names, strconv.Quote(string(op)))
	}
	slices.Sort(names) // Another order must not look like a change of the rules.
	filter := "op in [" + strings.Join(slices.Compact(names), ", ") + "]"
	return selection{operations: p.step(where, rules.Transform{Filter: filter}), updates: updates}
}

// checkRowFilter refuses a filter that is about the change, where it has to say which rows belong.
func (p *ruleParser) checkRowFilter(where string, step *transform.Step) {
	const why = "this filter says which rows belong, so it cannot "
	if step.ComparesRows() {
		p.note(where, errors.New(why+"use changed(): to leave out updates that change nothing, set `Rules.Updates = ChangedUpdates`"))
	}
	if step.ReadsContext() {
		p.note(where, errors.New(why+"read the context: filter on a column"))
	}
}

// selectionOf returns a table's selection, with the sink's filled in.
func (r *Router) selectionOf(entry tableRules) selection { return entry.selection.over(r.selection) }

// watchedColumns returns the places of the source's columns, one of which an update must change for the sink to get it.
func (r *Router) watchedColumns(p *plan) []int {
	watched := []int{}
	for i, column := range p.table.Columns[:len(p.table.Columns)-len(p.lineage.joined)] {
		isSent := p.pipeline.SentAs(column.Name) != ""
		// A document also depends on the columns that its filter and its joins go by.
		shapesDocument := r.naming.Layout != sinks.Events && (p.pipeline.DependsOn(column.Name) || len(p.lineage.joined) > 0)
		if isSent || shapesDocument {
			watched = append(watched, i)
		}
	}
	return watched
}

// ignores reports whether the sink does not want an event, as far as can be told without running its filters.
func (p *plan) ignores(event *change.Event) bool {
	if p.verdicts[event.Op] == transform.Never {
		return true
	}
	if p.watched == nil || event.Op != change.Update {
		return false
	}
	mayDiffer := func(column int) bool { return p.pipeline.Compare(event, column) != transform.Same }
	return !slices.ContainsFunc(p.watched, mayDiffer)
}

// Sift reports whether an event sink gets an event, and counts it as filtered if that is why it does not.
// An event that the rules fail on counts as one that the sink gets, since a retry may deliver it.
func (s *Shaper) Sift(m *sinks.Message) bool {
	p := s.plans.Get(m.Table)
	if !p.usable() {
		return !p.skip
	}
	keep := !p.ignores(&m.Event)
	if keep && p.verdicts[m.Op] == transform.Depends {
		s.sifted.Reset()
		event := p.widened(m.Event)
		passes, err := p.pipeline.Hide(&event, true, &s.sifted)
		keep = passes || err != nil
	}
	if !keep {
		p.countFiltered(m.Position)
	}
	return keep
}

// MayIgnoreNewerRow reports whether the sink could want a row's READ, and yet not get the change that has made that READ obsolete.
func (r *Router) MayIgnoreNewerRow(table change.TableName) bool {
	if !r.Reads(table) {
		return false
	}
	entry := r.lookUp(table)
	pipeline := transform.Compile(&change.Table{TableName: table}, nil, r.steps(entry)...)
	return r.selectionOf(entry).updates == rules.ChangedUpdates || !pipeline.FollowsRows()
}
