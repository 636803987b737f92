package feed

import (
	"testing"

	"github.com/walrelay/walrelay/pkg/relay/internal/datatest"
)

// An array that is outgrown stays in memory for the messages that point into it.
func TestBlocksAfterTheFirstDoNotOutgrowTheirArrays(t *testing.T) {
	for _, size := range []int{0, 200, 20_000} {
		var full []*block
		w := NewWriter(needing(NeedRows), func(span Span) error {
			span.block.holders.Add(1)
			full = append(full, span.block)
			return nil
		})
		for n := 100_000; len(full) < 50; n++ {
			datatest.Check(t, w.Change(event(n, size)))
		}
		for i, b := range full[1:] {
			first := b.messages[0].New
			if &first[0] != &b.values[0] || &first[0].Text[0] != &b.text[0] {
				t.Errorf("with rows of %d bytes, block %d has outgrown an array", size, i+1)
			}
		}
	}
}
