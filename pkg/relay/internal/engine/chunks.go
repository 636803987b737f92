package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/chore"
	"github.com/walrelay/walrelay/pkg/relay/internal/chunk"
	"github.com/walrelay/walrelay/pkg/relay/internal/feed"
	"github.com/walrelay/walrelay/pkg/relay/internal/metrics"
	"github.com/walrelay/walrelay/pkg/sinks"
)

const (
	// chunkBudget bounds the chunks in the lanes. They do not count toward a
	// queue's own limit, so that a backfill never blocks the stream.
	chunkBudget = 32 << 20
	// chunkPatience is how long a sink may fail before a backfill goes on without it.
	chunkPatience = 5 * time.Second
)

// chunkTracker follows admitted chunks through the lanes, and gives each its verdict. It implements chunk.Lanes.
type chunkTracker struct {
	workers []*worker
	hub     *feed.Hub
	metrics *metrics.Metrics
	// news receives when there may be a verdict to collect.
	news chan struct{}
	// rejected holds the tokens of the latest rejected chunks. Only the stream's goroutine uses it.
	rejected []string
	traffic  liveTraffic

	mu       sync.Mutex // guards the rest
	underWay []*trackedChunk
	verdicts []state.Verdict
	// admittedAt is when the latest chunk came.
	admittedAt time.Time
}

// trackedChunk is a chunk that some lane has yet to deliver.
type trackedChunk struct {
	verdict     state.Verdict
	table       change.TableName
	rows, bytes int
	admittedAt  time.Time
	// addressees are the workers that the chunk is for.
	addressees []*worker
	// last is the position of its last message.
	last change.Position
	// waiting maps each worker that has yet to deliver it to that worker's restarts when it was queued.
	waiting map[*worker]int64
	// delivered is set once any sink has it.
	delivered bool
	// obstacle is why the last sink to miss it did.
	obstacle string
}

func newChunkTracker(workers []*worker, hub *feed.Hub, counts *metrics.Metrics) *chunkTracker {
	return &chunkTracker{workers: workers, hub: hub, metrics: counts, news: make(chan struct{}, 1)}
}

// Reject implements chunk.Lanes.
func (t *chunkTracker) Reject(token, reason string) {
	const remembered = 256
	t.rejected = append(t.rejected[max(0, len(t.rejected)-remembered):], token)

	t.mu.Lock()
	defer t.mu.Unlock()
	t.verdicts = append(t.verdicts, state.Verdict{Token: token, Rejection: reason})
	chore.Wake(t.news)
}

// Admit implements chunk.Lanes.
func (t *chunkTracker) Admit(token string, c *chunk.Chunk, at change.Position, emit func([]string) (change.Position, error)) (err error) {
	addressees := slices.DeleteFunc(slices.Clone(t.workers), func(w *worker) bool { return !slices.Contains(c.Sinks, w.name) })
	tracked := &trackedChunk{
		verdict:    state.Verdict{Token: token, Backfill: c.Backfill},
		table:      c.Table.TableName,
		rows:       c.Rows,
		bytes:      footprint(c),
		admittedAt: time.Now(),
		addressees: addressees,
		waiting:    map[*worker]int64{},
	}
	if objection := t.objection(c, addressees); objection != "" {
		t.Reject(token, objection)
		return nil
	}

	var audience []string
	for _, w := range addressees {
		restarts := w.restarts.Load()
		if !t.canTake(w, at) {
			tracked.miss(w)
			continue
		}
		audience = append(audience, w.name)
		tracked.waiting[w] = restarts
	}
	if len(audience) > 0 {
		tracked.last, err = emit(audience)
		if err != nil {
			return err
		}
	}
	for w := range tracked.waiting {
		// The hub may have let a lane go while the chunk was being queued.
		if queue := w.queue.Load(); !t.hub.Has(queue) || queue.Through() != tracked.last {
			tracked.miss(w)
		}
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	t.underWay = append(t.underWay, tracked)
	t.admittedAt = tracked.admittedAt
	chore.Wake(t.news)
	return nil
}

// expectsMore reports whether chunks have been coming of late.
func (t *chunkTracker) expectsMore() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Since(t.admittedAt) < 2*time.Second
}

// footprint estimates the memory that a chunk takes in the lanes, where it is held as rows and again as JSON.
func footprint(c *chunk.Chunk) int {
	perMessage := 450 + 48*len(c.Table.Columns)
	return 2*c.Size() + (c.Rows+len(c.Removals))*perMessage
}

// objection says why a chunk must be read again, or "".
func (t *chunkTracker) objection(c *chunk.Chunk, addressees []*worker) string {
	// The job will read this chunk's rows again along with the earlier one's, so they would be delivered twice.
	if slices.Contains(t.rejected, c.Follows) {
		return "the chunk before it was rejected"
	}
	if used := t.bytesUnderWay(); used > 0 && used+footprint(c) > chunkBudget {
		return "the sinks are busy with other chunks"
	}
	for _, w := range addressees {
		if c.Rules != "" && c.Rules != w.destination.Router.Fingerprint(c.Table.TableName) {
			return chunk.ErrOtherRules.Error()
		}
	}
	return ""
}

// canTake reports whether a lane would get a chunk that starts at a position. One that reads
// from its own stream, or has rejoined from further on, would pass that place without getting it.
func (t *chunkTracker) canTake(w *worker, at change.Position) bool {
	queue := w.queue.Load()
	return t.hub.Has(queue) && !queue.Through().After(at) && w.lane.FailingFor() < chunkPatience
}

func (t *chunkTracker) bytesUnderWay() (bytes int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, tracked := range t.underWay {
		bytes += tracked.bytes
	}
	return bytes
}

// collect returns the verdicts that are due, and whether more are to come.
func (t *chunkTracker) collect() (verdicts []state.Verdict, more bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	verdicts = t.verdicts
	t.verdicts = nil

	var underWay []*trackedChunk
	for _, tracked := range t.underWay {
		tracked.checkLanes()
		if len(tracked.waiting) > 0 {
			underWay = append(underWay, tracked)
			continue
		}
		verdicts = append(verdicts, t.conclude(tracked))
	}
	t.underWay = underWay
	return verdicts, len(underWay) > 0
}

// conclude rejects a chunk that every sink has missed. If only some have, they get a backfill of their own.
func (t *chunkTracker) conclude(tracked *trackedChunk) state.Verdict {
	verdict := tracked.verdict
	if len(verdict.Missed) > 0 && !tracked.delivered {
		verdict.Rejection = tracked.obstacle
		verdict.Missed = nil
		return verdict
	}
	verdict.Feedback = tracked.feedback(t.traffic.isRecent())
	t.metrics.Table(tracked.table).BackfillRows.Add(int64(tracked.rows))
	return verdict
}

// checkLanes stops waiting for the lanes that have delivered the chunk, or never will.
func (c *trackedChunk) checkLanes() {
	for w, restarts := range c.waiting {
		// The cursor is read before the restarts, because a lane that starts over passes the chunk's place without its rows.
		passed := !c.last.After(w.lane.Cursor().Passed)
		restarted := w.restarts.Load() != restarts
		switch {
		case restarted:
			c.miss(w)
		case passed:
			c.delivered = true
			delete(c.waiting, w)
		case !c.worthWaitingFor(w):
			c.miss(w)
		}
	}
}

// worthWaitingFor bears longer with a lone sink that may be about to park one of the
// rows, because reading the chunk again would repeat all of the rows before that one.
func (c *trackedChunk) worthWaitingFor(w *worker) bool {
	if w.lane.FailingFor() < chunkPatience {
		return true
	}
	alone := len(c.waiting) == 1 && !c.delivered && c.verdict.Backfill != 0
	return alone && sinks.FaultOf(w.lane.Failure()) == sinks.FaultUnknown
}

func (c *trackedChunk) miss(w *worker) {
	delete(c.waiting, w)
	c.verdict.Missed = append(c.verdict.Missed, w.name)
	c.obstacle = fmt.Sprintf("sink %s is catching up", w.name)
	if err := w.lane.Failure(); err != nil {
		c.obstacle = fmt.Sprintf("sink %s is failing: %.500s", w.name, err)
	}
	if w.isPaused() {
		c.obstacle = fmt.Sprintf("sink %s is paused", w.name)
	}
}

// saveVerdicts tells jobs what became of their chunks.
func (s *session) saveVerdicts(ctx context.Context) error {
	var unsaved []state.Verdict
	for {
		due, more := s.chunks.collect()
		unsaved = append(unsaved, due...)

		var again <-chan time.Time
		if more {
			again = time.After(3 * time.Millisecond)
		}
		if len(unsaved) > 0 {
			switch err := s.term.SaveVerdicts(ctx, unsaved); {
			case err == nil:
				unsaved = nil
			case errors.Is(err, state.ErrFenced):
				return err
			default:
				again = time.After(time.Second)
			}
		}

		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-again:
		case <-s.chunks.news:
		}
	}
}
