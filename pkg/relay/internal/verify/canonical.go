package verify

import (
	"bytes"
	"encoding/json"
	"slices"
	"unicode/utf8"
)

// maxDepth bounds how often a part of a document is moved, which is once for each object around it.
const maxDepth = 32

// canonicalizer makes the form that appendCanonical does, straight from a document's text. Decoding
// each document into maps would cost more than all the rest of a verification. It reuses its memory.
type canonicalizer struct {
	// rest is the text that has yet to be read, and out is the form so far.
	rest, out []byte
	// fields holds the fields of the objects that have begun and not ended.
	fields []field
}

// field is one member of an object. The forms of its name and value are out[start:end].
type field struct {
	name       []byte
	start, end int
	isNull     bool
}

// form returns a document's canonical form, valid until the next call. It gives up on text that is not JSON or is deeply nested.
func (c *canonicalizer) form(document []byte) (form []byte, ok bool) {
	c.rest = document
	c.out = c.out[:0]
	c.fields = c.fields[:0]
	ok = c.value(0)
	c.peek()
	return c.out, ok && len(c.rest) == 0
}

// peek skips white space, and returns the next byte, or 0 at the end.
func (c *canonicalizer) peek() byte {
	for ; len(c.rest) > 0; c.rest = c.rest[1:] {
		if next := c.rest[0]; next != ' ' && next != '\n' && next != '\t' && next != '\r' {
			return next
		}
	}
	return 0
}

// take reads one punctuation mark, if that comes next.
func (c *canonicalizer) take(mark byte) bool {
	if c.peek() != mark {
		return false
	}
	c.rest = c.rest[1:]
	return true
}

func (c *canonicalizer) value(depth int) bool {
	if depth > maxDepth {
		return false
	}
	switch c.peek() {
	case '{':
		return c.object(depth)
	case '[':
		return c.array(depth)
	case '"':
		_, ok := c.text()
		return ok
	case 't':
		return c.word("true", "true")
	case 'f':
		return c.word("false", "false")
	case 'n':
		return c.word("null", nullForm)
	default:
		return c.number()
	}
}

func (c *canonicalizer) word(word, form string) (found bool) {
	c.rest, found = bytes.CutPrefix(c.rest, []byte(word))
	c.out = append(c.out, form...)
	return found
}

func (c *canonicalizer) array(depth int) bool {
	c.take('[')
	c.out = append(c.out, '[')
	for first := true; !c.take(']'); first = false {
		if !first && !c.take(',') {
			return false
		}
		if !c.value(depth + 1) {
			return false
		}
	}
	c.out = append(c.out, ']')
	return true
}

func (c *canonicalizer) object(depth int) bool {
	c.take('{')
	c.out = append(c.out, '{')
	start := len(c.out)
	outer := len(c.fields)
	for first := true; !c.take('}'); first = false {
		if !first && !c.take(',') {
			return false
		}
		if !c.field(depth) {
			return false
		}
	}
	c.sortFields(c.fields[outer:], start, depth == 0)
	c.fields = c.fields[:outer]
	c.out = append(c.out, '}')
	return true
}

func (c *canonicalizer) field(depth int) bool {
	start := len(c.out)
	name, ok := c.text()
	if !ok || !c.take(':') {
		return false
	}
	isNull := c.peek() == 'n'
	if !c.value(depth + 1) {
		return false
	}
	c.fields = append(c.fields, field{name: name, start: start, end: len(c.out), isNull: isNull})
	return true
}

// sortFields puts an object's fields, which are all of out from start on, in the order of their names.
// Where a name is repeated it keeps the last value, as a decoder does.
func (c *canonicalizer) sortFields(fields []field, start int, withoutNulls bool) {
	slices.SortStableFunc(fields, func(a, b field) int { return bytes.Compare(a.name, b.name) })
	unsortedEnd := len(c.out)
	for i, f := range fields {
		isReplaced := i+1 < len(fields) && bytes.Equal(f.name, fields[i+1].name)
		if isReplaced || f.isNull && withoutNulls {
			continue
		}
		c.out = append(c.out, c.out[f.start:f.end]...)
	}
	c.out = slices.Delete(c.out, start, unsortedEnd)
}

// text reads a string, and returns what it says.
func (c *canonicalizer) text() (text []byte, ok bool) {
	if c.peek() != '"' {
		return nil, false
	}
	length, isLiteral := measureString(c.rest)
	if length == 0 {
		return nil, false
	}
	text = c.rest[1 : length-1]
	if !isLiteral {
		var decoded string
		if json.Unmarshal(c.rest[:length], &decoded) != nil {
			return nil, false
		}
		text = []byte(decoded)
	}
	c.rest = c.rest[length:]
	c.out = appendString(c.out, text)
	return text, true
}

// isPlain marks the ASCII characters that stand for themselves in a string.
var isPlain = func() (plain [256]bool) {
	for b := ' '; b < utf8.RuneSelf; b++ {
		plain[b] = b != '"' && b != '\\'
	}
	return plain
}()

// measureString returns the length, with its quotes, of the string that a text starts with, or 0 if that never ends.
// The string is literal if it says just what stands between its quotes.
func measureString(text []byte) (length int, isLiteral bool) {
	isLiteral = true
	isASCII := true
	for i := 1; i < len(text); i++ {
		switch b := text[i]; {
		case isPlain[b]:
		case b == '"':
			return i + 1, isLiteral && (isASCII || utf8.Valid(text[:i]))
		case b >= utf8.RuneSelf:
			isASCII = false
		case b == '\\':
			isLiteral = false
			i++
		default:
			isLiteral = false
		}
	}
	return 0, false
}

func (c *canonicalizer) number() bool {
	rest := bytes.TrimLeft(c.rest, "0123456789+-.eE")
	number := c.rest[:len(c.rest)-len(rest)]
	c.rest = rest
	c.out = append(c.out, numberMark)
	if isPlainInteger(number) {
		c.out = append(c.out, number...)
		return true
	}
	c.out = appendNumber(c.out, json.Number(number))
	return json.Valid(number)
}

// isPlainInteger recognizes the usual number, which is its own canonical form: it is positive, and surely fits an int64.
func isPlainInteger(number []byte) bool {
	const mostDigits = 18
	if len(number) == 0 || len(number) > mostDigits || number[0] == '0' {
		return false
	}
	return !slices.ContainsFunc(number, func(b byte) bool { return b < '0' || b > '9' })
}
