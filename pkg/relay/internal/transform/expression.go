package transform

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"

	"github.com/walrelay/walrelay/pkg/change"
)

// environment is what filters and computed fields are compiled in.
var environment = sync.OnceValues(func() (*cel.Env, error) {
	row := cel.MapType(cel.StringType, cel.DynType)
	return cel.NewEnv(
		cel.Variable("op", cel.StringType),
		cel.Variable("schema", cel.StringType),
		cel.Variable("table", cel.StringType),
		cel.Variable("new", row),
		cel.Variable("old", row),
		cel.CrossTypeNumericComparisons(true),
		cel.EnableMacroCallTracking(), // Without it an expression that has a macro cannot be printed, and so compared.
		ext.Strings(),
		ext.Lists(),
		ext.Math(),
		inOrderFunction(),
	)
})

// expression is compiled CEL, for any table.
type expression struct {
	source  string
	program cel.Program

	// env and tree serve to evaluate parts of the expression, and reads lists the columns that it takes.
	env   *cel.Env
	tree  *ast.AST
	reads []Read
	// named lists the columns that it reads or tests for. usesWholeRow is set if it may get at others too.
	named        []string
	usesWholeRow bool
}

func newExpression(env *cel.Env, checked *cel.Ast, source string) (*expression, error) {
	program, err := env.Program(checked, cel.EvalOptions(cel.OptOptimize))
	if err != nil {
		return nil, err
	}
	e := &expression{source: source, program: program, env: env, tree: checked.NativeRep()}
	root := ast.NavigateAST(e.tree)
	e.reads = readsIn(root)
	e.noteColumns(root)
	return e, nil
}

// explainIssues reports the first thing that is wrong with an expression.
func explainIssues(issues *cel.Issues, what, advice string) error {
	first := issues.Errors()[0]
	message := strings.TrimSuffix(first.Message, " (in container '')")
	return fmt.Errorf("%s, at character %d of %s; %s", message, first.Location.Column()+1, what, advice)
}

func (e *expression) noteColumns(part ast.NavigableExpr) {
	if read, ok := asRead(part); ok {
		e.named = append(e.named, read.Column)
		e.usesWholeRow = e.usesWholeRow || read.isAnyChange()
		return
	}
	if column, ok := asPresenceTest(part); ok {
		e.named = append(e.named, column)
		return
	}
	if isRow(part.AsIdent()) {
		e.usesWholeRow = true
	}
	for _, operand := range part.Children() {
		e.noteColumns(operand)
	}
}

// asPresenceTest recognizes has(new.name) and "name" in new.
func asPresenceTest(e ast.Expr) (column string, ok bool) {
	if test := e.AsSelect(); test.IsTestOnly() {
		return test.FieldName(), isRow(test.Operand().AsIdent())
	}
	if call := e.AsCall(); call.FunctionName() == operators.In {
		name, isLiteral := call.Args()[0].AsLiteral().(types.String)
		return string(name), isLiteral && isRow(call.Args()[1].AsIdent())
	}
	return "", false
}

// uses reports whether the expression's value can depend on a column.
func (e *expression) uses(column string) bool {
	return e.usesWholeRow || slices.Contains(e.named, column)
}

// failureKind names an evaluation error that a value caused, without quoting the value. For other errors it returns "".
func failureKind(err error) string {
	for _, kind := range []string{"division by zero", "modulus by zero", "overflow", "conversion", "out of"} {
		if strings.Contains(err.Error(), kind) {
			return kind
		}
	}
	return ""
}

// missingKey returns the key that an evaluation did not find in a row or another map.
func missingKey(err error) (key string, ok bool) {
	return strings.CutPrefix(err.Error(), "no such key: ")
}

// scope is the cel.Activation that supplies an expression's variables, for one table.
type scope struct {
	schema, table, op ref.Val
	old, new          lazyRow

	// Only filters have the rest. parsed is the context that was read last.
	changed *changedColumns
	context *change.Context
	parsed  *contextValue
}

func newScope(table *change.Table) *scope {
	columns := newCELColumns(table)
	return &scope{
		schema: types.String(table.Schema),
		table:  types.String(table.Name),
		old:    lazyRow{columns: columns},
		new:    lazyRow{columns: columns},
	}
}

func (s *scope) Parent() cel.Activation { return nil }

func (s *scope) ResolveName(name string) (any, bool) {
	switch name {
	case "new":
		return &s.new, true
	case "old":
		return &s.old, true
	case "op":
		return s.op, true
	case "schema":
		return s.schema, true
	case "table":
		return s.table, true
	case changedVariable:
		return s.changed, true
	case "context":
		return s.contextValue(), true
	case noContextVariable:
		return types.Bool(s.context == nil), true
	default:
		return nil, false
	}
}

// load sets the variables for one event.
func (s *scope) load(op change.Op, old, row change.Row) {
	if s.op != types.String(op) { // The assignment allocates, so it is spared where it can be.
		s.op = types.String(op)
	}
	s.old.row = old
	s.new.row = row
}

// forgetRows ends an evaluation. A scope lasts as long as its table, and a
// row that it kept would hold its whole block of the feed in memory, for each table and sink.
func (s *scope) forgetRows() {
	s.old.row = nil
	s.new.row = nil
	clear(s.new.converted)
}

func (s *scope) hasColumn(name string) bool {
	_, exists := s.new.columns[name]
	return exists
}
