package transform

import (
	"bytes"
	"strconv"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/walrelay/walrelay/pkg/change"
)

// subject is what a shortcut tests: a column of the old or the new row, or the operation.
type subject struct {
	typ   change.Type
	value func(event *change.Event) change.Value
}

// asSubject recognizes op, and a read of a column that the table has, unless that is an array or JSON.
func asSubject(e ast.Expr, table *change.Table) (s subject, ok bool) {
	if e.AsIdent() == "op" {
		var text []byte
		return subject{typ: change.Type{OID: pgtype.TextOID}, value: func(event *change.Event) change.Value {
			text = append(text[:0], event.Op...)
			return change.Value{Text: text, State: change.Present}
		}}, true
	}
	read, isRead := asRead(e)
	at := table.ColumnIndex(read.Column)
	if !isRead || read.IsChange() || at < 0 {
		return subject{}, false
	}
	typ := table.Columns[at].Type
	if typ.Element != nil || isJSON(typ.OID) {
		return subject{}, false
	}
	isOld := read.Row == "old"
	return subject{typ: typ, value: func(event *change.Event) change.Value {
		row := event.New
		if isOld {
			row = event.Old
		}
		if row == nil {
			return change.Value{State: change.Absent}
		}
		return row[at]
	}}, true
}

// test returns a shortcut that asks about the subject's text, if it has one.
func (s subject) test(ifNull answer, ask func(text []byte) answer) shortcut {
	return func(event *change.Event) answer {
		switch value := s.value(event); value.State {
		case change.Present:
			return ask(value.Text)
		case change.Null:
			return ifNull
		default:
			return unsure
		}
	}
}

func (s subject) isTrue() shortcut {
	if s.typ.OID != pgtype.BoolOID {
		return alwaysUnsure
	}
	return s.test(unsure, func(text []byte) answer { return answerOf(string(text) == "t") })
}

func (s subject) has(search func(text, part []byte) bool, constant ref.Val) shortcut {
	literal, isText := constant.(types.String)
	if !isText || kindOf(s.typ.OID) != textKind {
		return alwaysUnsure
	}
	part := []byte(literal)
	return s.test(unsure, func(text []byte) answer { return answerOf(search(text, part)) })
}

// isAmong takes only a short list of integers and strings. CEL looks a value up
// in a set, which is faster for a long list, and does not round as a comparison with a double does.
func (s subject) isAmong(list ast.Expr) shortcut {
	const longest = 8
	elements := list.AsList().Elements()
	if len(elements) == 0 || len(elements) > longest {
		return alwaysUnsure
	}
	among := func(*change.Event) answer { return no }
	for _, element := range elements {
		switch constant := element.AsLiteral(); constant.(type) {
		case types.Int, types.String:
			among = inTurnWhile(no, among, s.compares(operators.Equals, constant))
		default:
			return alwaysUnsure
		}
	}
	return among
}

func (s subject) compares(operator string, constant ref.Val) shortcut {
	if constant == nil {
		return alwaysUnsure
	}
	holds := relations[operator]
	// NULL equals only null, and has no order.
	ifEqual, ifUnequal := unsure, unsure
	if operator == operators.Equals || operator == operators.NotEquals {
		ifEqual = answerOf(holds(0))
		ifUnequal = answerOf(holds(1))
	}
	if constant == types.NullValue {
		return s.test(ifEqual, func([]byte) answer { return ifUnequal })
	}
	compare := s.comparison(constant)
	return s.test(ifUnequal, func(text []byte) answer {
		order, isOrdered := compare(text).(types.Int)
		if !isOrdered {
			return unsure
		}
		return answerOf(holds(int(order)))
	})
}

// comparison returns a function that compares a text's value with a constant. As in CEL, that gives -1, 0, 1 or an error.
func (s subject) comparison(constant ref.Val) func(text []byte) ref.Val {
	literal, isText := constant.(types.String)
	switch kind := kindOf(s.typ.OID); {
	case kind == textKind && isText:
		other := []byte(literal)
		orders := [...]ref.Val{types.IntNegOne, types.IntZero, types.IntOne}
		return func(text []byte) ref.Val { return orders[bytes.Compare(text, other)+1] }
	case kind == integerKind:
		return func(text []byte) ref.Val {
			n, _ := strconv.ParseInt(string(text), 10, 64)
			return types.Int(n).Compare(constant)
		}
	case kind == numberKind:
		return func(text []byte) ref.Val {
			if n, isLong := longInteger(string(text)); isLong {
				return n.Compare(constant)
			}
			return double(string(text)).Compare(constant)
		}
	default:
		convert := converter(s.typ)
		return func(text []byte) ref.Val { return convert(text).(traits.Comparer).Compare(constant) }
	}
}
