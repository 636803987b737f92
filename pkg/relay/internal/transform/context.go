package transform

import (
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/walrelay/walrelay/pkg/change"
)

var noFields = types.NewRefValMap(types.DefaultTypeAdapter, nil)

// fields is a traits.Mapper without Find, through which CEL would learn that a key is missing, and fail.
type fields interface {
	ref.Val
	traits.Container
	traits.Iterable
	traits.Sizer
}

// contextValue is a filter's context. A key that it lacks reads as null, since most
// databases have writers that give no context, and their events must not be parked for that.
type contextValue struct {
	fields
	object traits.Mapper
	// of is what the value was made from.
	of *change.Context
}

func newContextValue(context *change.Context) *contextValue {
	object := noFields
	if context != nil {
		parsed := nestedConverter(change.Type{OID: pgtype.JSONOID})(context.JSON)
		if mapper, isObject := parsed.(traits.Mapper); isObject {
			object = mapper
		}
	}
	return &contextValue{fields: object, object: object, of: context}
}

// Get implements traits.Indexer.
func (c *contextValue) Get(key ref.Val) ref.Val {
	if value, found := c.object.Find(key); found {
		return value
	}
	return types.NullValue
}

// IsSet implements traits.FieldTester, for has().
func (c *contextValue) IsSet(key ref.Val) ref.Val { return c.Contains(key) }

// contextValue parses each context once, however many events share it.
func (s *scope) contextValue() *contextValue {
	if s.parsed == nil || s.parsed.of != s.context {
		s.parsed = newContextValue(s.context)
	}
	return s.parsed
}
