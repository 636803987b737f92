package transform

import (
	"errors"
	"fmt"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/walrelay/walrelay/pkg/change"
)

// Filter is a compiled CEL expression that says which events pass, for any table.
type Filter struct {
	expression *expression
	// partial is the same expression, compiled so that variables can be left unknown.
	partial cel.Program
	// isAboutTransitions is set if it picks out changes, where any other filter may be meant to pick out rows.
	isAboutTransitions bool
}

// CompileFilter checks an expression's syntax and types.
func CompileFilter(source string) (*Filter, error) {
	env, err := filterEnvironment()
	if err != nil {
		return nil, err
	}
	checked, issues := env.Compile(source)
	if issues.Err() != nil {
		return nil, explainIssues(issues, "the filter", "a column is new.name or old.name")
	}
	if result := checked.OutputType(); !result.IsAssignableType(cel.BoolType) {
		return nil, fmt.Errorf("the filter gives %s: it must give true or false", result)
	}
	compiled, err := newExpression(env, checked, source)
	if err != nil {
		return nil, err
	}
	partial, err := env.Program(checked, cel.EvalOptions(cel.OptPartialEval))
	if err != nil {
		return nil, err
	}
	return &Filter{expression: compiled, partial: partial, isAboutTransitions: compiled.isAboutTransitions()}, nil
}

// Verdict is what a filter says of an operation before seeing any row.
type Verdict uint8

// The verdicts, from the least to the most restrictive.
const (
	Always Verdict = iota
	Depends
	Never
)

// boundFilter evaluates a filter for one table.
type boundFilter struct {
	expression *expression
	partial    cel.Program
	scope      *scope
	shortcut   shortcut

	isAboutTransitions bool
}

func (f *Filter) bind(table *change.Table, changed *changedColumns) *boundFilter {
	scope := newScope(table)
	scope.changed = changed
	return &boundFilter{
		expression:         f.expression,
		partial:            f.partial,
		scope:              scope,
		shortcut:           newShortcut(f.expression.tree.Expr(), table),
		isAboutTransitions: f.isAboutTransitions,
	}
}

func (b *boundFilter) verdict(op change.Op) Verdict {
	b.scope.load(op, nil, nil)
	b.scope.context = nil
	unknown := []string{"new", "old", changedVariable}
	if op != change.Read { // A backfill's rows have no context.
		unknown = append(unknown, "context", noContextVariable)
	}
	switch b.withUnknown(unknown...) {
	case types.True:
		return Always
	case types.False:
		return Never
	default:
		return Depends
	}
}

// withUnknown evaluates the filter as far as it can be without these variables.
func (b *boundFilter) withUnknown(variables ...string) ref.Val {
	var patterns []*cel.AttributePatternType
	for _, name := range variables {
		patterns = append(patterns, cel.AttributePattern(name))
	}
	activation, err := cel.PartialVars(b.scope, patterns...)
	if err != nil {
		return types.WrapErr(err)
	}
	result, _, _ := b.partial.Eval(activation) // An error comes back as the result too.
	return result
}

// keeps reports whether the filter lets an event through.
func (b *boundFilter) keeps(event *change.Event) (bool, error) {
	if result := b.shortcut(event); result != unsure {
		return result == yes, nil
	}
	return b.evaluate(event)
}

// evaluate is keeps without the shortcut.
func (b *boundFilter) evaluate(event *change.Event) (bool, error) {
	b.scope.load(event.Op, event.Old, event.New)
	defer b.scope.forgetRows()
	b.scope.context = event.Context
	result, _, err := b.expression.program.Eval(b.scope)
	switch {
	case result == types.True:
		return true, nil
	case result == types.False, result == types.NullValue: // NULL counts as false, as in SQL's WHERE.
		return false, nil
	case err == nil:
		return false, fmt.Errorf("the filter gave %s, not true or false", result.Type().TypeName())
	case event.New == nil && types.IsUnknown(b.withUnknown("new")):
		// The filter failed only because a DELETE or a TRUNCATE has no new row. Whoever follows
		// some rows must hear that they are gone, but such an event is not the transition that was asked for.
		return !b.isAboutTransitions, nil
	default:
		return false, b.withoutValues(err)
	}
}

// explainAbsent says why the event in hand lacks a column that the filter reads. It returns nil if the filter reads no such column.
func (b *boundFilter) explainAbsent(column string) error {
	rows := map[string]*lazyRow{"new": &b.scope.new, "old": &b.scope.old, changedVariable: &b.scope.new}
	for _, read := range b.expression.reads {
		switch {
		case read.Column != column || rows[read.Row].Contains(types.String(column)) == types.True:
		case !b.scope.hasColumn(column):
			return &MissingColumnError{Read: read, Expression: b.expression.source}
		case read.Row == "old":
			return fmt.Errorf("the filter reads %q of the old row, which this event lacks: test for it first, as in %s. "+
				"Only an UPDATE or a DELETE has an old row, and it has every column only under REPLICA IDENTITY FULL", column, read.Guard())
		default:
			return fmt.Errorf("the filter reads %q, which this event lacks: test for it first, as in %s", column, read.Guard())
		}
	}
	return nil
}

// withoutValues rewrites an evaluation error, which may quote an unmasked value.
func (b *boundFilter) withoutValues(err error) error {
	if unknown, ok := errors.AsType[*unknownChangeError](err); ok {
		return unknown
	}
	key, isMissing := missingKey(err)
	if isMissing {
		if explained := b.explainAbsent(key); explained != nil {
			return explained
		}
	}
	if b.expression.usesVariable("context") && failureKind(err) == "" {
		return errors.New("the filter failed on a null, which is what a key that the context lacks reads as: " +
			"write context.skip != true rather than !context.skip, and has(context.user) && before context.user.id")
	}
	if isMissing {
		return errors.New("the filter failed on this row (no such key in a column's value): test for it first, as in has(new.data.key)")
	}
	if kind := failureKind(err); kind != "" {
		return fmt.Errorf("the filter failed on this row (%s)", kind)
	}
	return errors.New("the filter failed on this row: check for NULL before comparing, and that the types agree")
}
