package verify

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
)

type digest [16]byte

// digestOf ignores what a sink may change without changing the document: the
// order of keys, escapes, and the digits of a number that it holds as a float.
func (c *canonicalizer) digestOf(document []byte) digest {
	if form, ok := c.form(document); ok {
		return hash(form)
	}
	return digestWith(document, appendNumber)
}

func hash(form []byte) digest {
	sum := sha256.Sum256(form)
	return digest(sum[:16])
}

// outline is a document with its numbers taken out, so that those can be compared one by one. Digests alone
// cannot allow for a parser's error: two floats, however close, may lie either side of where the rounding turns.
type outline struct {
	rest    digest
	numbers []json.Number
}

func outlineOf(document []byte) (o outline) {
	o.rest = digestWith(document, func(dst []byte, number json.Number) []byte {
		o.numbers = append(o.numbers, number)
		return dst
	})
	return o
}

func (o outline) matches(other outline) bool {
	return o.rest == other.rest && slices.EqualFunc(o.numbers, other.numbers, isSameNumber)
}

// isSameNumber compares integers exactly, and other numbers to about the twelve digits that a digest keeps.
func isSameNumber(a, b json.Number) bool {
	wholeA, errA := a.Int64()
	wholeB, errB := b.Int64()
	if errA == nil && errB == nil {
		return wholeA == wholeB
	}
	// A number that is out of range comes back as an infinity.
	floatA, _ := a.Float64()
	floatB, _ := b.Float64()
	return floatA == floatB || math.Abs(floatA-floatB) <= 1e-11*min(math.Abs(floatA), math.Abs(floatB))
}

// numberFormat appends what stands for a number in a document's canonical form.
type numberFormat func(dst []byte, number json.Number) []byte

func digestWith(document []byte, format numberFormat) digest {
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	var value any
	if decoder.Decode(&value) == nil {
		// A document from before a column was added lacks its field, and reads as if that were null.
		if fields, ok := value.(map[string]any); ok {
			maps.DeleteFunc(fields, func(_ string, field any) bool { return field == nil })
		}
		document = appendCanonical(make([]byte, 0, len(document)), value, format)
	}
	return hash(document)
}

// In a canonical form, these stand for a null and before a number. Neither can be taken for part of a number before it.
const (
	nullForm   = "_"
	numberMark = 'n'
)

// appendCanonical appends a form of a decoded JSON value that only equal values share.
func appendCanonical(dst []byte, value any, format numberFormat) []byte {
	switch value := value.(type) {
	case map[string]any:
		dst = append(dst, '{')
		for _, key := range slices.Sorted(maps.Keys(value)) {
			dst = appendCanonical(dst, key, format)
			dst = appendCanonical(dst, value[key], format)
		}
		return append(dst, '}')
	case []any:
		dst = append(dst, '[')
		for _, item := range value {
			dst = appendCanonical(dst, item, format)
		}
		return append(dst, ']')
	case string:
		return appendString(dst, value)
	case json.Number:
		return format(append(dst, numberMark), value)
	case bool:
		return strconv.AppendBool(dst, value)
	default:
		return append(dst, nullForm...)
	}
}

func appendString[Text string | []byte](dst []byte, text Text) []byte {
	dst = strconv.AppendInt(append(dst, 's'), int64(len(text)), 10)
	return append(append(dst, ':'), text...)
}

func appendNumber(dst []byte, number json.Number) []byte {
	if whole, err := number.Int64(); err == nil {
		return strconv.AppendInt(dst, whole, 10)
	}
	float, _ := number.Float64()
	if whole := int64(float); float64(whole) == float {
		return strconv.AppendInt(dst, whole, 10)
	}
	// This leaves out some of the 17 digits, because some servers' parsers are off by one in the last.
	return strconv.AppendFloat(dst, float, 'e', 11, 64)
}
