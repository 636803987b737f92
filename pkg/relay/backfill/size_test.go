package backfill

import (
	"testing"
	"time"

	"github.com/walrelay/walrelay/pkg/relay/internal/chunk"
)

// sizesOf sends so many chunks of rows of one width, and returns how many rows each had.
func sizesOf(size *chunkSize, chunks, rowBytes int, crowding func(rows int) float64) (sizes []int) {
	for range chunks {
		rows := size.next()
		sizes = append(sizes, rows)
		size.noteRead(rows, rows*rowBytes)
		size.noteDelivery(rows, 0, crowding(rows))
	}
	return sizes
}

func TestChunkSizeSettles(t *testing.T) {
	quiet := func(int) float64 { return 0 }
	for name, c := range map[string]struct {
		most, rowBytes int
		crowding       func(rows int) float64
		low, high      int
	}{
		"at the most without live changes":       {5000, 100, quiet, 5000, 5000},
		"at what fits for wide rows":             {5000, chunk.MaxBytes / 10, quiet, 10, 10},
		"at one row for huge rows":               {5000, 2 * chunk.MaxBytes, quiet, 1, 1},
		"where live changes wait as long as may": {5000, 100, func(rows int) float64 { return 0.25 + float64(rows)/1600 }, 1150, 1250},
		"at the most if that delays nothing":     {5000, 100, func(int) float64 { return 0.1 }, 5000, 5000},
		"above nothing if the sink is swamped":   {5000, 100, func(int) float64 { return 500 }, smallChunkRows, smallChunkRows},
		"within a small setting":                 {7, 100, func(int) float64 { return 500 }, 7, 7},
	} {
		size := newChunkSize(c.most)
		sizes := sizesOf(&size, 20, c.rowBytes, c.crowding)
		if last := sizes[len(sizes)-1]; last < c.low || last > c.high {
			t.Errorf("%s: %v", name, sizes)
		}
	}
}

func TestChunksGrowBackOnceLiveChangesEnd(t *testing.T) {
	size := newChunkSize(5000)
	sizesOf(&size, 5, 100, func(int) float64 { return 9 })
	sizes := sizesOf(&size, 4, 100, func(int) float64 { return 0 })
	if sizes[0] != smallChunkRows || sizes[3] != 5000 || size.isCrowded() {
		t.Error(sizes)
	}
}

func TestVerySlowSinkGetsSmallerChunksWithoutLiveChanges(t *testing.T) {
	size := newChunkSize(5000)
	size.noteDelivery(4000, slowDelivery+time.Second, 0)
	if size.next() != 500 {
		t.Error(size.next())
	}
}
