package transform

import (
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"

	"github.com/walrelay/walrelay/pkg/change"
)

// EveryOp lists the operations.
var EveryOp = []change.Op{change.Insert, change.Update, change.Delete, change.Truncate, change.Read}

// StrangeOperations lists the texts that the step's filter compares op with, and that are no operation's name. s may be nil.
func (s *Step) StrangeOperations() (texts []string) {
	if s == nil || s.filter == nil {
		return nil
	}
	for _, comparison := range ast.MatchDescendants(ast.NavigateAST(s.filter.expression.tree), comparesOp) {
		for _, operand := range comparison.Children() {
			for _, item := range slices.Concat(operand.AsList().Elements(), []ast.Expr{operand}) {
				text, isText := item.AsLiteral().(types.String)
				if isText && !slices.Contains(EveryOp, change.Op(text)) {
					texts = append(texts, string(text))
				}
			}
		}
	}
	return texts
}

func comparesOp(e ast.NavigableExpr) bool {
	call := e.AsCall()
	isComparison := slices.Contains([]string{operators.Equals, operators.NotEquals, operators.In}, call.FunctionName())
	return isComparison && slices.ContainsFunc(call.Args(), func(operand ast.Expr) bool { return operand.AsIdent() == "op" })
}
