package backfill

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/walrelay/walrelay/pkg/internal/pause"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
	"github.com/walrelay/walrelay/pkg/relay/internal/chunk"
)

const (
	// A range reads ahead only while the job has fewer chunks than this under way. More would only queue in the relay.
	enoughInFlight = 4
	// After this many rejections in a row, other work gets a turn.
	maxRejections = 6
	// Beside live changes chunks are small and many, so progress is saved only this often, or after a full chunk's worth of rows.
	crowdedSaveInterval = 100 * time.Millisecond
)

// rangeCopy is the progress of one range's copy.
type rangeCopy struct {
	worker  *worker
	lease   *state.Lease
	reading *catalog.Reading

	// sent has the chunks that await their verdicts, the oldest first.
	sent []sentChunk
	// delivered is the key up to which rows are delivered, and read the key up to which they have been sent.
	delivered, read []string
	// rejections counts the chunks that were rejected since one was last delivered.
	rejections int
	// unsaved counts the rows that have been delivered since progress was saved, at savedAt.
	unsaved int
	savedAt time.Time
}

type sentChunk struct {
	parcel chunk.Parcel
	sinks  []string
	// asked is the most rows that it could have had.
	asked, rows int
	// last is the key of the chunk's last row. It is nil if the range ended before the chunk was full.
	last []string

	// closedAt is when its high mark was begun, and commit how long that took.
	closedAt time.Time
	commit   time.Duration
	// leavePlace gives up its place in the sinks' queues.
	leavePlace func()
}

func (c sentChunk) endsRange() bool { return c.last == nil }

// copy delivers a range, or as much of it as it can.
func (w *worker) copy(ctx context.Context, lease *state.Lease, reading *catalog.Reading) error {
	w.sizeFor(&lease.Backfill)
	r := &rangeCopy{worker: w, lease: lease, reading: reading, delivered: lease.After, read: lease.After}
	defer r.forgetSent()
	err := r.run(ctx)
	if err == nil {
		return nil
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	_ = r.save(last) // If this fails too, a few delivered rows are sent again.
	return err
}

// run notes progress in order, so a rejection goes back to the last chunk that was delivered.
func (r *rangeCopy) run(ctx context.Context) error {
	w, lease := r.worker, r.lease
	for {
		for r.wantsChunk() {
			if err := r.sendNext(ctx); err != nil {
				return err
			}
		}

		oldest := r.sent[0]
		err := w.await(ctx, oldest)
		if errors.Is(err, chunk.ErrRejected) && r.rejections < maxRejections {
			w.log.Debug("reading a chunk again", "table", lease.Backfill.Table.String(), "reason", err.Error())
			r.goBack(ctx)
			continue
		}
		if err != nil {
			return err
		}
		if oldest.endsRange() {
			return w.finish(ctx, lease, r.unsaved+oldest.rows)
		}
		if err := r.advance(ctx); err != nil {
			return err
		}
	}
}

// sizeFor starts from small chunks again, unless the worker's last range was of the same backfill.
func (w *worker) sizeFor(backfill *state.Backfill) {
	if w.sizedFor == backfill.ID {
		return
	}
	most := w.job.ChunkRows
	if state.IsRefresh(*backfill) {
		most = min(most, refreshChunkRows)
	}
	w.sizedFor = backfill.ID
	w.size = newChunkSize(most)
}

// await waits for a chunk's verdict, and learns from it.
func (w *worker) await(ctx context.Context, sent sentChunk) error {
	feedback, err := w.sender.Await(ctx, sent.parcel)
	defer sent.leavePlace()
	if err != nil {
		return err
	}
	w.size.noteDelivery(sent.asked, time.Since(sent.closedAt), feedback.Crowding)
	w.pacer.noteChunk(sent.sinks, sent.commit, feedback)
	return nil
}

// wantsChunk reports whether to send another chunk now. The next one may be read while one is delivered. But beside
// live changes a chunk goes alone, and so it does after a rejection, as the next would likely share its fate.
func (r *rangeCopy) wantsChunk() bool {
	switch len(r.sent) {
	case 0:
		return true
	case 1:
		goesAlone := r.worker.size.isCrowded() || r.rejections > 0
		return !goesAlone && !r.sent[0].endsRange() && r.worker.pacer.inFlight.Load() < enoughInFlight
	default:
		return false
	}
}

// sendNext sends the chunk that follows the rows read so far.
func (r *rangeCopy) sendNext(ctx context.Context) error {
	w := r.worker
	backfill := &r.lease.Backfill
	c := &chunk.Chunk{Backfill: backfill.ID, Sinks: backfill.Sinks, Table: r.reading.Table}
	c.Reuse(w.spent)
	w.spent = c
	if len(r.sent) > 0 {
		c.Follows = r.sent[len(r.sent)-1].parcel.Token
	}

	w.pacer.inFlight.Add(1)
	selection := catalog.Selection{After: r.read, Through: r.lease.Through, Where: backfill.Where, Limit: w.size.next()}
	sent, err := w.send(ctx, c, r.reading, selection)
	if err != nil {
		w.pacer.inFlight.Add(-1)
		return err
	}
	r.sent = append(r.sent, sent)
	r.read = sent.last
	return nil
}

// advance follows the delivery of the oldest chunk.
func (r *rangeCopy) advance(ctx context.Context) error {
	oldest := r.sent[0]
	r.worker.pacer.inFlight.Add(-1)
	r.sent = r.sent[1:]
	r.delivered = oldest.last
	r.rejections = 0
	r.unsaved += oldest.rows
	size := &r.worker.size
	if size.isCrowded() && r.unsaved < size.most && time.Since(r.savedAt) < crowdedSaveInterval {
		return nil
	}
	return r.save(ctx)
}

func (r *rangeCopy) save(ctx context.Context) error {
	if r.unsaved == 0 {
		return nil
	}
	if err := r.lease.Advance(ctx, r.delivered, r.unsaved); err != nil {
		return err
	}
	r.unsaved = 0
	r.savedAt = time.Now()
	return nil
}

// goBack follows the rejection of the oldest chunk. After a pause, reading starts again from the last delivered row.
func (r *rangeCopy) goBack(ctx context.Context) {
	for _, behind := range r.sent[1:] {
		_, _ = r.worker.sender.Await(ctx, behind.parcel) // This only clears the chunk's verdict from the store.
	}
	_ = pause.For(ctx, 10*time.Millisecond<<r.rejections) // The next send checks ctx.
	r.forgetSent()
	r.read = r.delivered
	r.rejections++
}

// forgetSent stops counting the chunks that are under way.
func (r *rangeCopy) forgetSent() {
	for _, sent := range r.sent {
		sent.leavePlace()
	}
	r.worker.pacer.inFlight.Add(-int32(len(r.sent)))
	r.sent = nil
}

// send fills c with the selected rows, as many as fit, and sends it to the relay.
func (w *worker) send(ctx context.Context, c *chunk.Chunk, reading *catalog.Reading, selection catalog.Selection) (sentChunk, error) {
	if delay := max(w.job.ChunkDelay, w.pacer.restNeeded(c.Sinks)); delay > 0 {
		if err := pause.For(ctx, delay); err != nil {
			return sentChunk{}, err
		}
	}
	parcel, err := w.sender.Open(ctx, reading.ID, "")
	if err != nil {
		return sentChunk{}, err
	}
	var last []string
	c.Snapshot, err = w.catalog.Read(ctx, reading, selection, func(texts [][]byte) {
		// The next chunk starts after the last key, so a full one still takes the rows that share that.
		if last != nil && !slices.Equal(last, reading.KeyText(texts)) {
			return
		}
		c.Add(texts)
		if c.Rows >= selection.Limit || c.Size() >= chunk.MaxBytes {
			last = reading.KeyText(texts)
		}
	})
	if err != nil {
		return sentChunk{}, err
	}
	w.size.noteRead(c.Rows, c.Size())
	if err := w.sender.Put(ctx, parcel, c); err != nil {
		return sentChunk{}, err
	}

	sent := sentChunk{parcel: parcel, sinks: c.Sinks, asked: selection.Limit, rows: c.Rows, last: last}
	mayWait := c.Follows == ""
	sent.leavePlace = w.pacer.takePlace(ctx, c.Sinks, mayWait)
	sent.closedAt = time.Now()
	if err := w.sender.Close(ctx, parcel); err != nil {
		sent.leavePlace()
		return sentChunk{}, err
	}
	sent.commit = time.Since(sent.closedAt)
	return sent, nil
}
