package catalog

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// ErrNotOfType means that a text is no value of a type. It does not quote the text, which may be one to mask.
var ErrNotOfType = errors.New("the text is no value of the type")

// Canonical returns a value's text as the stream would have it, as 7 for 007. typeName is one of a Shape's TypeNames.
func (c *Catalog) Canonical(ctx context.Context, text, typeName string) (canonical string, _ error) {
	err := c.Select(ctx, "SELECT $1::text::"+typeName, []any{text}, func(texts [][]byte) error {
		canonical = string(texts[0])
		return nil
	})
	// A domain refuses a value by a constraint, and some extensions' types by a syntax error.
	const constraintViolation, syntaxError = "23", "42601"
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if ok && (mayQuoteValue(refusal) || strings.HasPrefix(refusal.Code, constraintViolation) || refusal.Code == syntaxError) {
		return "", ErrNotOfType
	}
	return canonical, err
}
