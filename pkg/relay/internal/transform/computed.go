package transform

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/encode"
)

// Field is a computed field, bound to one table.
type Field struct {
	Name, Expression string
	Type             change.Type
	// Inputs has the columns that its value can depend on.
	Inputs []Origin

	formula *formula
	// missing has the reads that can fail because the table lacks their columns.
	missing []*MissingColumnError
}

// computer adds the computed fields to one table's rows.
type computer struct {
	fields []*Field
	scope  *scope
	forms  encode.Forms
}

func newComputer(table *change.Table, forms encode.Forms) *computer {
	c := &computer{scope: newScope(table), forms: forms}
	c.scope.new.converted = make([]ref.Val, len(table.Columns))
	return c
}

// bind adds a field. origins describes the columns of the computer's table.
func (c *computer) bind(name string, f *formula, origins []Origin) {
	field := &Field{Name: name, Expression: f.expression.source, Type: f.columnType(), formula: f}
	for _, origin := range origins {
		if f.expression.uses(origin.Name) {
			field.Inputs = append(field.Inputs, origin)
		}
	}
	field.missing = f.expression.missingColumns(c.scope)
	for _, missing := range field.missing {
		missing.Field = name
	}
	c.fields = append(c.fields, field)
}

// extend returns a row with the fields at its end, in the buffer. A field that fails is absent, and the first failure is returned.
func (c *computer) extend(row change.Row, buffer *Buffer) (_ change.Row, failure error) {
	if row == nil {
		return nil, nil
	}
	c.scope.new.row = row
	defer c.scope.forgetRows()

	first := len(buffer.values)
	buffer.values = append(buffer.values, row...)
	for _, field := range c.fields {
		c.scope.new.lacked = false
		value, err := c.valueOf(field, buffer)
		if c.scope.new.lacked {
			// Even a test for the column would give a value that the whole row does not.
			value, err = change.Value{}, nil
		}
		failure = cmp.Or(failure, err)
		buffer.values = append(buffer.values, value)
	}
	return slices.Clip(buffer.values[first:]), failure
}

func (c *computer) valueOf(field *Field, buffer *Buffer) (change.Value, error) {
	result, _, err := field.formula.expression.program.Eval(c.scope)
	if err != nil {
		return c.afterFailure(field, err)
	}
	if isNull(result) || field.Name == geoField && lacksCoordinate(result) {
		return change.Value{State: change.Null}, nil
	}
	start := len(buffer.Text)
	buffer.Text, err = c.appendText(buffer.Text, field, result)
	if err != nil {
		return change.Value{}, fmt.Errorf("the computed field %q failed on this row: %w", field.Name, err)
	}
	return change.Value{Text: slices.Clip(buffer.Text[start:]), State: change.Present}, nil
}

// afterFailure says what becomes of a field whose expression has failed. As in SQL, a
// NULL or a key that JSON lacks makes it null. Its errors quote no value, though the values are masked.
func (c *computer) afterFailure(field *Field, err error) (change.Value, error) {
	null := change.Value{State: change.Null}
	if key, ok := missingKey(err); ok {
		for _, missing := range field.missing {
			if missing.Column == key {
				return change.Value{}, missing
			}
		}
		return null, nil
	}
	kind := strings.Replace(failureKind(err), "out of", "out of range", 1)
	if kind == "" && field.formula.meetsNull(c.scope) {
		return null, nil
	}
	return change.Value{}, fmt.Errorf("the computed field %q failed on this row (%s): test for such values first, as in test ? a : b",
		field.Name, cmp.Or(kind, "a value has the wrong type or form"))
}

var errOtherType = errors.New("its value is not of the type that its expression promises: wrap the expression in dyn()")

// appendText appends a value as the text of a column of the field's type.
func (c *computer) appendText(dst []byte, field *Field, value ref.Val) ([]byte, error) {
	if isJSON(field.Type.OID) {
		return appendJSON(dst, value, c.forms)
	}
	if value.Type().TypeName() != field.formula.result.TypeName() {
		return dst, errOtherType
	}
	switch value := value.(type) {
	case types.String:
		return append(dst, value...), nil
	case types.Int:
		return strconv.AppendInt(dst, int64(value), 10), nil
	case types.Double:
		return appendFloat(dst, float64(value)), nil
	case types.Bool:
		if value {
			return append(dst, 't'), nil
		}
		return append(dst, 'f'), nil
	default:
		return dst, errOtherType
	}
}

// geoField is where Meilisearch looks for a place. It takes null there, and refuses a document with a null coordinate.
const geoField = "_geo"

func lacksCoordinate(value ref.Val) bool {
	place, isMap := value.(traits.Mapper)
	return isMap && (isNull(place.Get(types.String("lat"))) || isNull(place.Get(types.String("lng"))))
}

func isNull(value ref.Val) bool {
	_, null := value.(types.Null)
	return null
}
