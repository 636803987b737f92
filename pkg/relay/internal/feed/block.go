// Package feed carries events from one stream to any number of lanes. Each
// event is copied and encoded once, into pooled blocks that the lanes share.
package feed

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/sinks"
)

const blockBytes = 256 << 10

// block is append-only while it is in use, so lanes can read what has been
// published while the writer adds more. If a slice outgrows its array, earlier
// messages simply keep the old one.
type block struct {
	messages []sinks.Message
	values   []change.Value
	text     []byte
	// context is that of the last message. contextBytes counts those that the messages keep in memory.
	context      *change.Context
	contextBytes int
	// holders counts the writer and each queued span that refers to the block.
	holders atomic.Int32
}

var blocks = sync.Pool{New: func() any { return &block{} }}

func newBlock() *block {
	b := blocks.Get().(*block)
	b.holders.Store(1)
	return b
}

// next returns a block with room for what this one holds. Narrow rows need mostly headers and wide ones
// mostly text, so arrays of fixed sizes would stand half empty, and arrays that grow would leave their old copies behind.
func (b *block) next() *block {
	next := newBlock()
	next.messages = withRoomFor(next.messages, len(b.messages))
	next.values = withRoomFor(next.values, len(b.values))
	next.text = withRoomFor(next.text, min(len(b.text), blockBytes))
	return next
}

// withRoomFor returns an empty slice that holds n elements. A new one holds a little more, since no two blocks are quite alike.
func withRoomFor[T any](empty []T, n int) []T {
	if cap(empty) >= n {
		return empty
	}
	return make([]T, 0, n+n/16)
}

func (b *block) size() int {
	headers := len(b.values)*int(unsafe.Sizeof(change.Value{})) + len(b.messages)*int(unsafe.Sizeof(sinks.Message{}))
	return len(b.text) + b.contextBytes + headers
}

func (b *block) add(message sinks.Message) {
	b.messages = append(b.messages, message)
	if message.Context != nil && message.Context != b.context {
		b.context = message.Context
		b.contextBytes += len(message.Context.JSON)
	}
}

// release ends one hold on the block. After the last, its memory is used again.
func (b *block) release() {
	if b.holders.Add(-1) != 0 {
		return
	}
	if cap(b.text) > 2*blockBytes {
		return // A huge row's block is not worth keeping.
	}
	b.messages = b.messages[:0]
	b.values = b.values[:0]
	b.text = b.text[:0]
	b.context = nil
	b.contextBytes = 0
	blocks.Put(b)
}

func (b *block) copyRow(row change.Row) change.Row {
	if row == nil {
		return nil
	}
	if len(row) == 0 {
		return change.Row{}
	}
	first := len(b.values)
	for _, value := range row {
		start := len(b.text)
		b.text = append(b.text, value.Text...)
		b.values = append(b.values, change.Value{Text: b.text[start:len(b.text):len(b.text)], State: value.State})
	}
	return b.values[first:len(b.values):len(b.values)]
}
