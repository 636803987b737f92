package transform

import "github.com/walrelay/walrelay/pkg/change"

// These are the lengths of a buffer's blocks, which come to 64 KiB each.
const textBlock, valuesBlock = 64 << 10, 2 << 10

// Buffer holds the rows that pipelines make, until it is reset.
type Buffer struct {
	// Text is the block to append to. It holds only what has been appended since MakeRoom last moved on.
	Text   []byte
	values []change.Value
	// unmasked is the text that is being masked.
	unmasked []byte

	textBlocks  blocks[byte]
	valueBlocks blocks[change.Value]
}

// Len counts the bytes of text since the last reset.
func (b *Buffer) Len() int { return b.textBlocks.filled + len(b.Text) }

// MakeRoom moves on from blocks that are nearly full. Whoever makes many rows calls it before each event. One array would
// grow by copying, and the earlier rows would keep all of its earlier copies alive, at several times their own size.
func (b *Buffer) MakeRoom() {
	b.Text = b.textBlocks.makeRoom(b.Text, textBlock)
	b.values = b.valueBlocks.makeRoom(b.values, valuesBlock)
}

// Reset invalidates everything in the buffer.
func (b *Buffer) Reset() {
	const worthKeeping = 8 << 20
	clear(b.values)
	for _, block := range b.valueBlocks.full {
		clear(block)
	}
	b.values = b.valueBlocks.reset(b.values)
	b.Text = b.textBlocks.reset(b.Text)

	size := cap(b.Text) + cap(b.unmasked)
	for _, block := range b.textBlocks.spare {
		size += cap(block)
	}
	if size > worthKeeping {
		*b = Buffer{}
	}
}

// blocks holds a buffer's arrays, apart from the current one.
type blocks[T any] struct {
	full, spare [][]T
	// filled counts the elements in the full ones.
	filled int
}

// makeRoom returns the block to go on with. An event that outgrows that block just makes append enlarge it.
func (b *blocks[T]) makeRoom(current []T, length int) []T {
	if cap(current)-len(current) >= length/16 {
		return current
	}
	if len(current) > 0 {
		b.full = append(b.full, current)
		b.filled += len(current)
	}
	last := len(b.spare) - 1
	if last < 0 {
		return make([]T, 0, length)
	}
	next := b.spare[last]
	b.spare[last] = nil
	b.spare = b.spare[:last]
	return next[:0]
}

// reset makes the full blocks spare, and returns the current one emptied.
func (b *blocks[T]) reset(current []T) []T {
	b.spare = append(b.spare, b.full...)
	clear(b.full)
	b.full = b.full[:0]
	b.filled = 0
	return current[:0]
}
