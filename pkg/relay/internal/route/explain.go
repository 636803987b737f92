package route

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/explain"
	"github.com/walrelay/walrelay/pkg/relay/internal/transform"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// Trial tries a sink's rules on one table, with made-up changes. Its router's counts must be ones that nobody reads.
type Trial struct {
	shaper *Shaper
	table  *change.Table
	plan   *plan
	// steps has the transforms that apply, without the one that stands for the choice of operations.
	steps []*transform.Step
	at    time.Time
}

// NewTrial takes the shaper over. The changes are said to have been committed at the given time.
func (s *Shaper) NewTrial(table *change.Table, at time.Time) *Trial {
	t := &Trial{shaper: s, table: table, plan: s.plans.Get(table), at: at}
	t.plan.untouched = false // A made-up change has no payload.
	entry := s.router.entryFor(table, s.source.Lineage(table))
	t.steps = slices.DeleteFunc([]*transform.Step{s.router.step, entry.step}, func(step *transform.Step) bool { return step == nil })
	return t
}

// Obstacle says why the table's rows cannot reach a sink whose rules take it. It returns "" if they can.
func (t *Trial) Obstacle() (explain.Reason, error) {
	_, isKeyless := errors.AsType[keylessError](t.plan.err)
	switch {
	case isKeyless:
		return explain.Keyless, t.plan.err
	case t.plan.err != nil:
		return explain.Misfit, t.plan.err
	case t.plan.pipeline == nil:
		return explain.Keyless, errors.New("it has no key that can name its documents: add a primary key that is not deferrable")
	default:
		return "", nil
	}
}

// Filters lists the expressions that apply to the table, the sink's before the table's own.
func (t *Trial) Filters() (filters []string) {
	for _, step := range t.steps {
		if step.Filter != "" {
			filters = append(filters, step.Filter)
		}
	}
	return filters
}

// Verdicts says whether the sink gets each operation on a row, which may be nil. A document sink
// follows an operation even for a row that its filter leaves out, since that may have a document to remove.
func (t *Trial) Verdicts(ctx context.Context, row change.Row) map[change.Op]explain.Verdict {
	verdicts := map[change.Op]explain.Verdict{}
	for _, op := range transform.EveryOp {
		verdicts[op] = t.verdict(ctx, op, row)
	}
	return verdicts
}

func (t *Trial) verdict(ctx context.Context, op change.Op, row change.Row) explain.Verdict {
	ofAnyRow := t.plan.verdicts[op]
	keepsEvents := t.shaper.layout == sinks.Events
	switch {
	case ofAnyRow == transform.Never, op == change.Truncate && keepsEvents && t.shaper.router.Debezium != 0:
		return explain.Never
	case keepsEvents && ofAnyRow == transform.Depends:
		return t.askFilter(ctx, op, row)
	case op == change.Update && t.plan.watched != nil:
		return explain.Depends
	default:
		return explain.Sent
	}
}

// askFilter runs an event sink's filters, unless they need more than the row.
func (t *Trial) askFilter(ctx context.Context, op change.Op, row change.Row) explain.Verdict {
	readsChange := func(step *transform.Step) bool {
		return step.ReadsContext() || op == change.Update && (step.ReadsOld() || step.ComparesRows())
	}
	if row == nil && op != change.Truncate || slices.ContainsFunc(t.steps, readsChange) {
		return explain.Depends
	}
	out, err := t.shape(ctx, op, row, transform.Depends)
	switch {
	case err != nil:
		return explain.Fails
	case len(out) == 0:
		return explain.Filtered
	case op == change.Update && t.plan.watched != nil:
		return explain.Depends
	default:
		return explain.Sent
	}
}

// Sample returns what the sink gets for a row, by the operation that shows it best. The messages last until the trial's next call.
func (t *Trial) Sample(
	ctx context.Context, row change.Row, verdicts map[change.Op]explain.Verdict,
) (explain.Verdict, []sinks.Message, error) {
	if t.shaper.layout != sinks.Events {
		return t.sampleDocument(ctx, row)
	}
	// A DELETE passes any filter on the new row, so it speaks for the row only where nothing else is ever sent.
	for _, ops := range [][]change.Op{{change.Insert, change.Update, change.Read}, {change.Delete}} {
		for _, wanted := range []explain.Verdict{explain.Sent, explain.Depends, explain.Fails, explain.Filtered} {
			if at := slices.IndexFunc(ops, func(op change.Op) bool { return verdicts[op] == wanted }); at >= 0 {
				return t.sampleEvent(ctx, ops[at], row, wanted)
			}
		}
	}
	return explain.Never, nil, nil
}

func (t *Trial) sampleEvent(
	ctx context.Context, op change.Op, row change.Row, verdict explain.Verdict,
) (explain.Verdict, []sinks.Message, error) {
	filtering := t.plan.verdicts[op]
	if verdict == explain.Depends {
		filtering = transform.Always
	}
	out, err := t.shape(ctx, op, row, filtering)
	if err != nil {
		return explain.Fails, nil, err
	}
	return verdict, out, nil
}

func (t *Trial) sampleDocument(ctx context.Context, row change.Row) (explain.Verdict, []sinks.Message, error) {
	if t.plan.skip { // The sink only invalidates keys for the table.
		err := t.shaper.invalidate(t.plan, new(t.change(change.Update, row)))
		return explain.Sent, t.shaper.out, err
	}
	for _, op := range []change.Op{change.Read, change.Insert, change.Update} {
		if t.plan.verdicts[op] == transform.Never {
			continue
		}
		out, err := t.shape(ctx, op, row, t.plan.verdicts[op])
		switch {
		case err != nil:
			return explain.Fails, nil, err
		case len(out) == 0 || out[0].Op != change.Insert:
			return explain.Filtered, nil, nil
		default:
			return explain.Sent, out, nil
		}
	}
	return explain.Never, nil, nil
}

// shape shapes a made-up change, with the given verdict in place of the filters' own.
// Such an update changes nothing, so it must not be dropped for that.
func (t *Trial) shape(ctx context.Context, op change.Op, row change.Row, filtering transform.Verdict) ([]sinks.Message, error) {
	usual, watched := t.plan.verdicts[op], t.plan.watched
	defer func() {
		t.plan.verdicts[op] = usual
		t.plan.watched = watched
	}()
	t.plan.verdicts[op] = filtering
	t.plan.watched = nil
	out, _, err := t.shaper.Shape(ctx, []sinks.Message{t.change(op, row)})
	return out, err
}

// change makes up a change that carries as much of the row as PostgreSQL would send.
func (t *Trial) change(op change.Op, row change.Row) sinks.Message {
	m := sinks.Message{Event: change.Event{Op: op, Table: t.table, CommitTime: t.at}}
	if op != change.Read {
		m.Transaction = sinks.Transaction{ID: 1, Last: true}
	}
	if op == change.Delete || op == change.Update && t.table.ReplicaIdentity == "f" {
		m.Old = identityOf(t.table, row)
	}
	if op != change.Delete && op != change.Truncate {
		m.New = row
	}
	return m
}

// Removal returns the message that would remove a row's document, and so names it. The row
// may have only its key. ok is false if the rules name the document by something that the row lacks.
func (t *Trial) Removal(row change.Row) (m sinks.Message, ok bool) {
	p := t.plan
	if slices.ContainsFunc(p.identity, func(i int) bool { return row[i].State == change.Absent }) {
		return m, false
	}
	event := p.widened(change.Event{Op: change.Delete, Table: t.table, Old: row})
	_, _ = p.pipeline.Apply(&event, false, &transform.Buffer{}) // A document may have an id without a field that cannot be computed.
	m = sinks.Message{Event: event, Keeping: p.keeping}
	key, err := p.keyer.key(&m.Event)
	m.Key = key
	return m, err == nil
}

// Scope describes the table's documents to the sink's Inspector. It returns false if the sink keeps none.
func (t *Trial) Scope() (sinks.Message, bool) {
	if t.shaper.layout == sinks.Events {
		return sinks.Message{}, false
	}
	scope, kept, _ := t.shaper.Scope(t.table) // Obstacle has reported the error.
	return scope, kept
}

// MaskedKey returns the text of each of a row's key columns after the masks, by its name.
// It leaves out a column that is dropped, or whose mask gives different rows the same value.
func (t *Trial) MaskedKey(row change.Row) map[string]string {
	event := t.plan.widened(change.Event{Op: change.Read, Table: t.table, New: row})
	_, _ = t.plan.pipeline.Hide(&event, false, &transform.Buffer{}) // Only a filter can fail.
	key := map[string]string{}
	for at, origin := range t.plan.pipeline.Origins {
		if slices.Contains(t.table.Key, origin.Index) && !origin.Lossy {
			key[origin.Name] = string(event.New[at].Text)
		}
	}
	return key
}

// MayShowHeld reports whether a field of a stored document can be shown whatever it holds.
// One that was written under earlier rules may have a value that today's hide.
func (t *Trial) MayShowHeld(field string) bool {
	pipeline := t.plan.pipeline
	at := pipeline.Table.ColumnIndex(field)
	if at < 0 || at >= len(pipeline.Origins) { // It is computed, or no longer sent, and may have come from any column.
		dropsColumn := len(pipeline.Origins) < len(t.plan.table.Columns)
		masksColumn := slices.ContainsFunc(pipeline.Origins, transform.Origin.HidesSomething)
		return !dropsColumn && !masksColumn && !slices.ContainsFunc(t.steps, hides) && !t.joinsHide()
	}
	origin := pipeline.Origins[at]
	isJoined := slices.Contains(t.plan.lineage.joined, origin.Name)
	return !origin.HidesSomething() && (!isJoined || !t.joinsHide())
}

// joinsHide reports whether any rule may hide something in the rows that are joined to the table.
func (t *Trial) joinsHide() bool {
	r := t.shaper.router
	var steps []*transform.Step
	for _, related := range r.Related(t.table.TableName) {
		steps = append(steps, r.step, r.lookUp(related).step)
		steps = append(steps, r.joinStepsFor(related)...)
	}
	return slices.ContainsFunc(steps, hides)
}

func hides(step *transform.Step) bool {
	return step != nil && (len(step.Hidden()) > 0 || step.Columns != nil)
}

// HidesColumn reports whether the sink's rules mask or drop the table's column at a place, or would if they took the table.
func (r *Router) HidesColumn(table *change.Table, lineage Lineage, column int) bool {
	pipeline := transform.Compile(table, lineage.ruleNames(table), r.stepsFor(table, lineage)...)
	return !slices.ContainsFunc(pipeline.Origins, func(o transform.Origin) bool { return o.Index == column && !o.HidesSomething() })
}
