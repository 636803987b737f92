package redisstream

import (
	"slices"
	"strconv"

	"github.com/walrelay/walrelay/pkg/change"
)

// entry is one message on its way into a stream.
type entry struct {
	stream   string
	table    *change.Table
	position change.Position
	// Most entries have the event's id and a payload. Any other has the names and values of all its fields.
	payload bytesArg
	fields  []any
	// continues is set if the next entry is of the same event, so that the cursor may not stop at this one.
	continues bool
	// replayed is set on a replay's entry, which lies behind the cursor.
	replayed bool

	// streamIndex and eventID are set by call.add, and point into that call's text.
	streamIndex, eventID bytesArg
}

func (e *entry) movesCursor() bool { return !e.continues && !e.replayed }

// startsRun reports whether an entry is for another stream than the one before it. Most are not.
func startsRun(entries []entry, i int) bool {
	return i == 0 || entries[i].stream != entries[i-1].stream
}

// bytesArg goes into an interface as a pointer, where a []byte would allocate.
type bytesArg []byte

func (b *bytesArg) MarshalBinary() ([]byte, error) { return *b, nil }

// call gathers the keys and arguments of one script call in reused buffers.
type call struct {
	keys    []string
	indexes map[string]int
	args    []any
	text    []byte
}

func (c *call) reset(header ...any) {
	c.keys = c.keys[:0]
	c.args = append(c.args[:0], header...)
	c.text = c.text[:0]
	c.indexes = map[string]int{}
}

// declare adds a key to the script's KEYS unless it is there, and returns its index, counted from 1.
func (c *call) declare(key string) int {
	index, declared := c.indexes[key]
	if !declared {
		c.keys = append(c.keys, key)
		index = len(c.keys)
		c.indexes[key] = index
	}
	return index
}

// add declares an entry's stream, and appends its arguments as append.lua reads them.
func (c *call) add(e *entry) {
	start := len(c.text)
	c.text = strconv.AppendInt(c.text, int64(c.declare(e.stream)), 10)
	middle := len(c.text)
	c.text = e.position.Append(c.text)
	e.streamIndex = c.text[start:middle]
	e.eventID = c.text[middle:]
	if !e.movesCursor() {
		e.eventID = nil
	}
	if e.fields == nil {
		c.args = append(c.args, &e.streamIndex, &e.eventID, 0, &e.payload)
		return
	}
	c.args = append(c.args, &e.streamIndex, &e.eventID, len(e.fields))
	c.args = append(c.args, e.fields...)
}

// arguments counts what add appends, and a key for the stream.
func (e *entry) arguments() int { return 4 + max(len(e.fields), 1) }

// positionAfter returns where the cursor stands once it has passed some entries.
func positionAfter(entries []entry, before change.Position) change.Position {
	for _, e := range slices.Backward(entries) {
		if e.movesCursor() {
			return e.position
		}
	}
	return before
}
