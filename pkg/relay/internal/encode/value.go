// Package encode turns PostgreSQL's text into JSON by appending, without
// allocating and without ever parsing a number. It expects the text of a
// session with the relay's pinned settings.
package encode

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/walrelay/walrelay/pkg/change"
)

// Func appends the JSON form of one value's text to dst.
type Func func(dst, text []byte) []byte

// For returns the encoder of a type.
func For(typ change.Type) Func {
	if encode := special(typ); encode != nil {
		return encode
	}
	return String
}

// special returns the encoder of a type whose JSON is more than its text in a string. For other types it returns nil.
func special(typ change.Type) Func {
	if typ.Element != nil {
		return Array(For(*typ.Element), typ.Delimiter)
	}
	switch typ.OID {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.OIDOID, pgtype.Float4OID, pgtype.Float8OID:
		return appendNumber
	case pgtype.BoolOID:
		return appendBool
	case pgtype.DateOID, pgtype.TimestampOID, pgtype.TimestamptzOID:
		return appendTime
	case pgtype.ByteaOID:
		return appendBytea
	case pgtype.JSONOID, pgtype.JSONBOID:
		return appendCompact
	default:
		return nil
	}
}

// Plain returns an encoder of a value as it reads in an event, but without a
// string's quotes and escapes. Keys and masks are made from that.
func Plain(typ change.Type) Func {
	toJSON := special(typ)
	if toJSON == nil {
		return func(dst, text []byte) []byte { return append(dst, text...) }
	}
	return func(dst, text []byte) []byte {
		start := len(dst)
		dst = toJSON(dst, text)
		return append(dst[:start], Unquote(dst[start:])...)
	}
}

// Unquote returns a JSON string's text, and any other JSON as it is. The result may be a part of value.
func Unquote(value []byte) []byte {
	if len(value) < 2 || value[0] != '"' {
		return value
	}
	last := len(value) - 1
	if inner := value[1:last]; value[last] == '"' && plainPrefix(inner) == len(inner) {
		return inner
	}
	var text string
	if json.Unmarshal(value, &text) != nil {
		return value
	}
	return []byte(text)
}

func appendNumber(dst, text []byte) []byte {
	if len(text) == 0 || text[len(text)-1] > '9' { // JSON has no number for NaN or the infinities.
		return String(dst, text)
	}
	return append(dst, text...)
}

func appendBool(dst, text []byte) []byte {
	if string(text) == "t" {
		return append(dst, "true"...)
	}
	return append(dst, "false"...)
}

// appendTime encodes a date or a timestamp in RFC 3339's form, in UTC.
func appendTime(dst, text []byte) []byte {
	const dateLength = len("2006-01-02")
	// RFC 3339 has no infinity, no BC and no fifth digit in the year.
	if len(text) < dateLength || text[4] != '-' || text[len(text)-1] == 'C' {
		return String(dst, text)
	}
	dst = append(dst, '"')
	dst = append(dst, text[:dateLength]...)
	if len(text) == dateLength {
		return append(dst, `T00:00:00Z"`...)
	}
	dst = append(dst, 'T')
	dst = append(dst, bytes.TrimSuffix(text[dateLength+1:], []byte("+00"))...)
	return append(dst, `Z"`...)
}

// appendBytea turns PostgreSQL's hex into a string of base64.
func appendBytea(dst, text []byte) []byte {
	var chunk [3 * 64]byte // The size is a multiple of three, so that only the last chunk is padded.
	start := len(dst)
	dst = append(dst, '"')
	for digits := bytes.TrimPrefix(text, []byte(`\x`)); len(digits) > 0; {
		take := min(len(digits), 2*len(chunk))
		n, err := hex.Decode(chunk[:], digits[:take])
		if err != nil {
			return String(dst[:start], text)
		}
		dst = base64.StdEncoding.AppendEncode(dst, chunk[:n])
		digits = digits[take:]
	}
	return append(dst, '"')
}
