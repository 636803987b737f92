package transform

import (
	"maps"
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/walrelay/walrelay/pkg/change"
)

// readSearch follows an expression as far as the table's name and columns let an event go.
type readSearch struct {
	expression *expression
	tree       *ast.AST
	variables  map[string]any
	// changed is the content of changedVariable, in which everything is unknown at first.
	changed map[ref.Val]ref.Val
	reached []reachedRead
}

type reachedRead struct {
	Read
	// conditional is set if only some rows lead the expression to the read.
	conditional bool
}

// newReadSearch takes it that the new row has every column of the table, and the old row those that oldHas reports.
// Nothing is known of their values.
func newReadSearch(e *expression, s *scope, oldHas func(column string) bool) *readSearch {
	unknown := types.NewUnknown(0, nil)
	row, old := map[ref.Val]ref.Val{}, map[ref.Val]ref.Val{}
	for name := range s.new.columns {
		row[types.String(name)] = unknown
		if oldHas(name) {
			old[types.String(name)] = unknown
		}
	}
	changed := maps.Clone(row)
	changed[types.String(anyColumn)] = unknown

	asMap := func(values map[ref.Val]ref.Val) ref.Val { return types.NewRefValMap(types.DefaultTypeAdapter, values) }
	return &readSearch{
		expression: e,
		tree:       e.withPresenceKnown(map[string]func(string) bool{"new": s.hasColumn, "old": oldHas}),
		changed:    changed,
		variables: map[string]any{
			"schema": s.schema, "table": s.table, "new": asMap(row), "old": asMap(old),
			changedVariable: asMap(changed), "context": unknown, noContextVariable: unknown,
		},
	}
}

// withPresenceKnown returns the tree with each has(new.name) answered. CEL would call that unknown if the column's value is.
func (e *expression) withPresenceKnown(rowHas map[string]func(column string) bool) *ast.AST {
	tree := ast.Copy(e.tree)
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(part ast.Expr) {
		test := part.AsSelect()
		if has := rowHas[test.Operand().AsIdent()]; has != nil && test.IsTestOnly() {
			part.SetKindCase(ast.NewExprFactory().NewLiteral(part.ID(), types.Bool(has(test.FieldName()))))
		}
	}))
	return tree
}

// follow adds the reads that an operation's events can reach.
func (s *readSearch) follow(op change.Op) {
	s.variables["op"] = types.String(op)
	s.visit(ast.NavigateAST(s.tree), false)
}

// readsOf lists, each once, the reads of these rows that have been reached.
func (s *readSearch) readsOf(rows ...string) (reads []Read) {
	for _, reached := range s.reached {
		if slices.Contains(rows, reached.Row) && !slices.Contains(reads, reached.Read) {
			reads = append(reads, reached.Read)
		}
	}
	return reads
}

// visit records the reads that an expression can reach. conditional says that only some rows reach the expression.
func (s *readSearch) visit(e ast.NavigableExpr, conditional bool) {
	if read, ok := asRead(e); ok {
		s.reached = append(s.reached, reachedRead{Read: read, conditional: conditional})
		return
	}
	operands := operandsOf(e)
	switch e.AsCall().FunctionName() {
	case operators.LogicalAnd, operators.LogicalOr:
		// Either operand can settle the result, and then the other one's error does not count.
		if !types.IsBool(s.evaluate(e)) {
			s.visit(operands[0], conditional || types.IsUnknown(s.evaluate(operands[1])))
			s.visit(operands[1], conditional || types.IsUnknown(s.evaluate(operands[0])))
		}
	case operators.Conditional:
		s.visit(operands[0], conditional)
		condition := s.evaluate(operands[0])
		if condition != types.False {
			s.visit(operands[1], conditional || condition != types.True)
		}
		if condition != types.True {
			s.visit(operands[2], conditional || condition != types.False)
		}
	default:
		for i, operand := range operands {
			inLoop := e.Kind() == ast.ComprehensionKind && i > 0
			s.visit(operand, conditional || inLoop)
		}
	}
}

// evaluate returns the value of a part of the expression. That is unknown if it depends on a row's values.
func (s *readSearch) evaluate(e ast.Expr) ref.Val {
	part := ast.NewCheckedAST(ast.NewAST(e, s.tree.SourceInfo()), s.tree.TypeMap(), s.tree.ReferenceMap())
	program, err := s.expression.env.PlanProgram(part)
	if err != nil {
		return types.WrapErr(err)
	}
	result, _, err := program.Eval(s.variables)
	if err != nil {
		return types.WrapErr(err)
	}
	return result
}
