package transform

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/encode"
)

// celColumn says where a column is in a row, and how its text becomes a CEL value.
type celColumn struct {
	index   int
	convert func(text []byte) ref.Val
}

func newCELColumns(table *change.Table) map[string]celColumn {
	columns := make(map[string]celColumn, len(table.Columns))
	for i, column := range table.Columns {
		columns[column.Name] = celColumn{index: i, convert: converter(column.Type)}
	}
	return columns
}

// lazyRow is a CEL map that converts only the columns that an expression reads.
type lazyRow struct {
	columns map[string]celColumn
	row     change.Row
	// converted, unless nil, keeps the row's values, so that several computed fields parse a JSON column only once.
	converted []ref.Val
	// lacked is set whenever a column is asked for that the table has and the row lacks.
	lacked bool
}

func (r *lazyRow) Find(key ref.Val) (ref.Val, bool) {
	name, _ := key.(types.String)
	column, exists := r.columns[string(name)]
	if !exists || r.row == nil {
		return nil, false
	}
	switch value := r.row[column.index]; value.State {
	case change.Absent:
		r.lacked = true
		return nil, false
	case change.Present:
		return r.convert(column, value.Text), true
	default:
		return types.NullValue, true
	}
}

func (r *lazyRow) convert(column celColumn, text []byte) ref.Val {
	if r.converted == nil {
		return column.convert(text)
	}
	if r.converted[column.index] == nil {
		r.converted[column.index] = column.convert(text)
	}
	return r.converted[column.index]
}

func (r *lazyRow) Get(key ref.Val) ref.Val {
	if value, found := r.Find(key); found {
		return value
	}
	return types.NewErr("no such key: %v", key)
}

func (r *lazyRow) Contains(key ref.Val) ref.Val {
	_, found := r.Find(key)
	return types.Bool(found)
}

// whole converts every column, for the rare expression that uses a row as a value.
func (r *lazyRow) whole() traits.Mapper {
	values := map[ref.Val]ref.Val{}
	for name := range r.columns {
		if value, found := r.Find(types.String(name)); found {
			values[types.String(name)] = value
		}
	}
	return types.NewRefValMap(types.DefaultTypeAdapter, values)
}

func (r *lazyRow) Type() ref.Type                               { return types.MapType }
func (r *lazyRow) Value() any                                   { return r.whole().Value() }
func (r *lazyRow) Size() ref.Val                                { return r.whole().Size() }
func (r *lazyRow) Iterator() traits.Iterator                    { return r.whole().Iterator() }
func (r *lazyRow) Equal(other ref.Val) ref.Val                  { return r.whole().Equal(other) }
func (r *lazyRow) ConvertToType(to ref.Type) ref.Val            { return r.whole().ConvertToType(to) }
func (r *lazyRow) ConvertToNative(to reflect.Type) (any, error) { return r.whole().ConvertToNative(to) }

// converter returns the function that turns a type's text into a CEL value.
func converter(typ change.Type) func([]byte) ref.Val {
	switch {
	case typ.OID == pgtype.TextOID || typ.OID == pgtype.VarcharOID:
		return func(text []byte) ref.Val { return types.String(text) }
	case typ.Element != nil || isJSON(typ.OID):
		return nestedConverter(typ)
	default:
		return scalarConverter(typ)
	}
}

func isJSON(oid uint32) bool { return oid == pgtype.JSONOID || oid == pgtype.JSONBOID }

// leafOf returns the type of an array's innermost elements, and any other type as it is.
func leafOf(typ change.Type) change.Type {
	for typ.Element != nil {
		typ = *typ.Element
	}
	return typ
}

func scalarConverter(typ change.Type) func([]byte) ref.Val {
	plain := encode.Plain(typ)
	var buffer []byte
	return func(text []byte) ref.Val {
		buffer = plain(buffer[:0], text)
		return scalar(typ.OID, string(buffer))
	}
}

// nestedConverter converts arrays and JSON by way of the JSON that an event would have.
func nestedConverter(typ change.Type) func([]byte) ref.Val {
	toJSON := encode.For(typ)
	leaf := leafOf(typ)
	return func(text []byte) ref.Val {
		decoder := json.NewDecoder(bytes.NewReader(toJSON(nil, text)))
		decoder.UseNumber()
		var value any
		if err := decoder.Decode(&value); err != nil {
			return types.WrapErr(err)
		}
		return nested(leaf.OID, value)
	}
}

// nested converts decoded JSON whose leaves are of type oid.
func nested(oid uint32, value any) ref.Val {
	switch value := value.(type) {
	case []any:
		items := make([]ref.Val, len(value))
		for i, item := range value {
			items[i] = nested(oid, item)
		}
		return types.NewRefValList(types.DefaultTypeAdapter, items)
	case map[string]any:
		fields := make(map[ref.Val]ref.Val, len(value))
		for name, field := range value {
			fields[types.String(name)] = nested(oid, field)
		}
		return types.NewRefValMap(types.DefaultTypeAdapter, fields)
	case json.Number:
		if isJSON(oid) {
			oid = pgtype.NumericOID
		}
		return scalar(oid, string(value))
	case string:
		return scalar(oid, value)
	default:
		return types.DefaultTypeAdapter.NativeToValue(value)
	}
}

// scalarKind says what a type that is neither an array nor JSON becomes in CEL.
type scalarKind uint8

const (
	textKind scalarKind = iota
	boolKind
	integerKind
	numberKind
	timeKind
	bytesKind
)

func kindOf(oid uint32) scalarKind {
	switch oid {
	case pgtype.BoolOID:
		return boolKind
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.OIDOID:
		return integerKind
	case pgtype.Float4OID, pgtype.Float8OID, pgtype.NumericOID:
		return numberKind
	case pgtype.DateOID, pgtype.TimestampOID, pgtype.TimestamptzOID:
		return timeKind
	case pgtype.ByteaOID:
		return bytesKind
	default:
		return textKind
	}
}

// scalar converts a value from the form that encode.Plain gives it.
func scalar(oid uint32, text string) ref.Val {
	switch kindOf(oid) {
	case boolKind:
		return types.Bool(text == "true")
	case integerKind:
		n, _ := strconv.ParseInt(text, 10, 64)
		return types.Int(n)
	case numberKind:
		if n, isLong := longInteger(text); isLong {
			return n
		}
		return double(text)
	case timeKind:
		return types.Timestamp{Time: parseTime(text)}
	case bytesKind:
		decoded, _ := base64.StdEncoding.DecodeString(text)
		return types.Bytes(decoded)
	default:
		return types.String(text)
	}
}

// longInteger recognizes a whole number so long that a double could round it.
func longInteger(text string) (n types.Int, ok bool) {
	if len(text) <= 15 {
		return 0, false
	}
	parsed, err := strconv.ParseInt(text, 10, 64)
	return types.Int(parsed), err == nil
}

func double(text string) types.Double {
	n, _ := strconv.ParseFloat(text, 64) // A number that is out of range gives an infinity.
	return types.Double(n)
}

// parseTime clamps what CEL cannot hold, so that comparisons still come out right.
func parseTime(text string) time.Time {
	if parsed, err := time.Parse(time.RFC3339Nano, text); err == nil {
		return parsed
	}
	if text == "-infinity" || strings.HasSuffix(text, "BC") {
		return time.Time{}
	}
	return time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)
}
