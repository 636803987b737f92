package route

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
	"github.com/walrelay/walrelay/pkg/relay/internal/join"
	"github.com/walrelay/walrelay/pkg/relay/internal/transform"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// Database is where joins find their tables.
type Database struct {
	Catalog *catalog.Catalog
	// Publications are those of the stream. Without any, every table counts as published.
	Publications []string
	Tables       Tables
}

// Tables is what the relay knows of the database's tables.
type Tables interface {
	Lineage(table *change.Table) Lineage
	Table(id uint32) state.KnownTable
	// Names has the present name of each table that the relay has come across.
	Names() map[uint32]change.TableName
}

// Bind binds the joins of a table, which is given by its ID and by the name that its rules go by.
func (r *Router) Bind(ctx context.Context, db Database, id uint32, name change.TableName) (*join.Tree, error) {
	for _, related := range r.Related(name) {
		if r.Withheld(related) {
			err := fmt.Errorf("it is joined with %s, which no sink may have: take that off `Config.ExcludedTables`", related)
			return nil, &join.MisfitError{Err: err}
		}
	}
	entry := r.lookUp(name)
	binder := join.Binder{
		Catalog: db.Catalog,
		Known:   db.Tables.Table,
		Resolve: func(written string) change.TableName { return relatedName(name, written) },
		Fit: func(table *change.Table, enclosing join.Specs) (*transform.Pipeline, error) {
			return r.fitJoin(table, db.Tables.Lineage(table), entry, enclosing)
		},
	}
	// Events are enriched once, so for them a related table need not be published.
	if r.naming.Layout != sinks.Events {
		binder.Publications = db.Publications
	}
	return binder.Bind(ctx, id, entry.joins)
}

// fitJoin compiles the transform of the last of the joins, each of which is nested in the one before.
// It hides all that the sink's rules would hide if they sent the table as itself, so a join cannot get around a mask.
func (r *Router) fitJoin(table *change.Table, lineage Lineage, root tableRules, enclosing join.Specs) (*transform.Pipeline, error) {
	spec := enclosing[len(enclosing)-1]
	table, lineage, err := widen(table, lineage, spec.Nested)
	if err != nil {
		return nil, err
	}
	outer := r.steps(root)
	for _, each := range enclosing {
		outer = append(outer, each.Step)
	}
	own := spec.Step.Keeping(lineage.joined)
	ofEntry := r.entryFor(table, lineage).step.HidingBeyond(own).Keeping(lineage.joined)
	steps := []*transform.Step{r.step.MasksAndDrops(), transform.Formatting(outer), own, ofEntry, spec.Narrowing()}
	steps = slices.DeleteFunc(steps, func(step *transform.Step) bool { return step == nil })
	steps = r.keepingMasks(table, lineage, steps, true)

	p := plan{table: table, lineage: lineage, pipeline: transform.Compile(table, lineage.ruleNames(table), steps...)}
	return p.pipeline, r.checkJoin(fitting{table: table, plan: p}, spec)
}

// checkJoin refuses a join whose transform names a column that its table lacks.
func (r *Router) checkJoin(f fitting, spec *join.Spec) error {
	problems := []error{r.checkShaping(f.table, &f.plan)}
	for _, missing := range f.plan.pipeline.MissingColumns() {
		problems = append(problems, f.explainFilter(missing))
	}
	if spec.Step == nil {
		return errors.Join(problems...)
	}
	lineage := f.plan.lineage
	for _, column := range lineage.unknownTo(f.table, spec.Step.Columns) {
		problems = append(problems, fmt.Errorf("columns lists %q, which %s lacks: %s", column, f.table, advise(column, f)))
	}
	for _, column := range lineage.unknownTo(f.table, spec.Step.Renamed()) {
		problems = append(problems, errNothingToRename(column, f))
	}
	if missing := hidingNothing(spec.Step.Hidden(), lineage.everyName(f.table)); len(missing) > 0 {
		problems = append(problems, errNoSuchColumns(missing, f.table.String()+" lacks"))
	}
	return errors.Join(problems...)
}
