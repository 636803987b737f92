package backfill

import (
	"math"
	"time"

	"github.com/walrelay/walrelay/pkg/relay/internal/chunk"
)

const (
	// A backfill's first chunk has at most this many rows, since their size is not known yet. Live changes shrink none below it.
	smallChunkRows = 100
	// Live changes queue behind the chunks that are under way, so those of a refresh are always small.
	refreshChunkRows = 400
	// A live change may come at any time, so a sink that takes longer than this gets smaller chunks even while there is none.
	slowDelivery = 20 * time.Second
)

// chunkSize decides how many rows a worker asks for. It follows the size of the rows, and what the relay says of their delivery.
type chunkSize struct {
	most, rows int
	// ceiling is set while there are live changes.
	ceiling int
}

func newChunkSize(most int) chunkSize { return chunkSize{most: most, rows: min(most, smallChunkRows)} }

// isCrowded reports whether the last chunk was delivered beside live changes.
func (s *chunkSize) isCrowded() bool { return s.ceiling > 0 }

func (s *chunkSize) next() int {
	if s.isCrowded() {
		return min(s.rows, s.ceiling)
	}
	return s.rows
}

// noteRead follows the reading of a chunk.
func (s *chunkSize) noteRead(rows, bytes int) {
	if rows == 0 {
		return
	}
	rowsThatFit := rows * chunk.MaxBytes / bytes
	s.rows = max(1, min(s.most, 4*s.next(), rowsThatFit))
}

// noteDelivery follows the verdict on a chunk for which so many rows were asked.
func (s *chunkSize) noteDelivery(asked int, took time.Duration, crowding float64) {
	if took > slowDelivery {
		s.rows = max(1, asked/8)
	}
	if crowding == 0 {
		s.ceiling = 0
		return
	}
	// The root takes half of the step, because part of any delay is not the chunk's own doing.
	factor := min(2, 1/math.Sqrt(crowding))
	s.ceiling = max(smallChunkRows, int(float64(asked)*factor))
}
