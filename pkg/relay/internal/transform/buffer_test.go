package transform

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/walrelay/walrelay/pkg/change"
)

// fillBuffer makes a row of each size, and fails unless all of them are intact at the end.
func fillBuffer(t *testing.T, buffer *Buffer, sizes []int) {
	t.Helper()
	textOf := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, sizes[i]) }
	var rows []change.Row
	total := 0
	for i, size := range sizes {
		buffer.MakeRoom()
		start, first := len(buffer.Text), len(buffer.values)
		buffer.Text = append(buffer.Text, textOf(i)...)
		buffer.values = append(buffer.values, change.Value{Text: buffer.Text[start:]})
		rows = append(rows, buffer.values[first:])
		total += size
	}
	for i, row := range rows {
		if !bytes.Equal(row[0].Text, textOf(i)) {
			t.Fatalf("row %d was overwritten", i)
		}
	}
	if buffer.Len() != total {
		t.Errorf("the buffer counts %d bytes of %d", buffer.Len(), total)
	}
}

func TestRowsLastUntilTheBufferIsReset(t *testing.T) {
	var buffer Buffer
	for round := range 3 {
		sizes := make([]int, 3*valuesBlock)
		for i := range sizes {
			sizes[i] = i % 200
		}
		sizes[1000*round] = 2 * textBlock
		fillBuffer(t, &buffer, sizes)
		buffer.Reset()
	}
}

func TestBufferLetsGoOfAHugeRow(t *testing.T) {
	var buffer Buffer
	fillBuffer(t, &buffer, []int{9 << 20, 1})
	buffer.Reset()
	if kept := fmt.Sprint(cap(buffer.Text), len(buffer.textBlocks.spare)); kept != "0 0" {
		t.Errorf("the capacity and the spare blocks are %s", kept)
	}
}
