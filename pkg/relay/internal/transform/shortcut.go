package transform

import (
	"bytes"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/walrelay/walrelay/pkg/change"
)

// A shortcut evaluates the usual parts of a filter on a row's own text, which spares CEL's lookups and
// allocations. Of anything else, and of whatever would fail, it is unsure, and CEL then evaluates the whole filter.
type shortcut func(event *change.Event) answer

type answer uint8

const (
	unsure answer = iota
	no
	yes
)

func answerOf(holds bool) answer {
	if holds {
		return yes
	}
	return no
}

func alwaysUnsure(*change.Event) answer { return unsure }

// relations says, for each operator, which results of a comparison it holds for.
var relations = map[string]func(order int) bool{
	operators.Equals:        func(order int) bool { return order == 0 },
	operators.NotEquals:     func(order int) bool { return order != 0 },
	operators.Less:          func(order int) bool { return order < 0 },
	operators.LessEquals:    func(order int) bool { return order <= 0 },
	operators.Greater:       func(order int) bool { return order > 0 },
	operators.GreaterEquals: func(order int) bool { return order >= 0 },
}

var textSearches = map[string]func(text, part []byte) bool{
	overloads.StartsWith: bytes.HasPrefix,
	overloads.EndsWith:   bytes.HasSuffix,
	overloads.Contains:   bytes.Contains,
}

// newShortcut compiles a filter, or a part of one, for a table.
func newShortcut(e ast.Expr, table *change.Table) shortcut {
	if subject, ok := asSubject(e, table); ok {
		return subject.isTrue()
	}
	call := e.AsCall()
	function, args := call.FunctionName(), call.Args()
	switch function {
	case operators.LogicalNot:
		return negate(newShortcut(args[0], table))
	case operators.LogicalAnd:
		return inTurnWhile(yes, newShortcut(args[0], table), newShortcut(args[1], table))
	case operators.LogicalOr:
		return inTurnWhile(no, newShortcut(args[0], table), newShortcut(args[1], table))
	}

	if call.IsMemberFunction() {
		args = append([]ast.Expr{call.Target()}, args...)
	}
	if len(args) != 2 {
		return alwaysUnsure
	}
	subject, ok := asSubject(args[0], table)
	switch {
	case !ok:
		return alwaysUnsure
	case function == operators.In:
		return subject.isAmong(args[1])
	case relations[function] != nil:
		return subject.compares(function, constantOf(args[1]))
	case textSearches[function] != nil:
		return subject.has(textSearches[function], constantOf(args[1]))
	default:
		return alwaysUnsure
	}
}

func negate(operand shortcut) shortcut {
	opposites := [...]answer{unsure: unsure, no: yes, yes: no}
	return func(event *change.Event) answer { return opposites[operand(event)] }
}

// inTurnWhile asks the second only if the first has given the answer that leaves the result open.
func inTurnWhile(open answer, first, second shortcut) shortcut {
	return func(event *change.Event) answer {
		if result := first(event); result != open {
			return result
		}
		return second(event)
	}
}

// constantOf returns the value of a literal, or of timestamp() of one. For anything else it returns nil.
func constantOf(e ast.Expr) ref.Val {
	call := e.AsCall()
	if call.FunctionName() != overloads.TypeConvertTimestamp || len(call.Args()) != 1 {
		return e.AsLiteral()
	}
	text, isText := call.Args()[0].AsLiteral().(types.String)
	if !isText {
		return nil
	}
	return text.ConvertToType(types.TimestampType)
}
