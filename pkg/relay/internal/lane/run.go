package lane

import (
	"context"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/deliver"
	"github.com/walrelay/walrelay/pkg/relay/internal/feed"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// Shaper turns what the stream gives into what the sink gets.
type Shaper interface {
	// Shape handles some leading messages. It handles at least the first, or fails.
	Shape(ctx context.Context, in []sinks.Message) (out []sinks.Message, consumed int, err error)
	// Origin returns what to park if out, one of the last Shape's messages for in, is rejected. out is nil if Shape rejected in.
	Origin(in, out *sinks.Message) *sinks.Message
	// Obey carries out controls, and returns the messages that they give rise to, for Shape.
	Obey(controls []feed.Control) []sinks.Message
	// ReleaseBuffers is called while the lane is idle, so that a burst's buffers do not stay in memory after it.
	ReleaseBuffers()
}

// Shift is a lane's work on one queue, from the queue's first event until it is closed.
type Shift struct {
	Queue     *feed.Queue
	NewShaper func() Shaper
	// Wants and Sift are set if events are to have their places in their transactions.
	// Both report whether the sink gets an event, and Sift also counts one that is filtered out.
	Wants, Sift func(*sinks.Message) bool
	Fence       deliver.Fence
	// DeadLetters is nil if events are not to be parked.
	DeadLetters DeadLetters
	Indexes     []sinks.Index
	Claim       sinks.Claim
	// WALEnd is where the WAL ended when the relay had taken the slot.
	WALEnd change.LSN
	// Preparing, if set, is called each time that the sink is about to be set up for writes.
	Preparing func(context.Context) error
	// Prepared, if set, is called when the sink has been set up for writes: before the first, and again after a failure.
	Prepared func(context.Context) error
	// Delivered, if set, is told of messages that the sink has acknowledged.
	Delivered func(context.Context, []sinks.Message)
	// Detached, if set, reports whether the queue will get no more events, although the stream goes on. See ErrCutOff.
	Detached func() bool
	// Ending is closed when the lane should stop waiting for a failing sink.
	Ending <-chan struct{}
	// Halted, if set, reports whether the lane should make no further write, although the sink works. Ending is then closed too.
	Halted func() bool
}

// run is the state of one call to Run.
type run struct {
	lane   *Lane
	shift  Shift
	shaper Shaper
	// framer is nil unless the shift has a Sift. framed is the buffer for its events.
	framer *framer
	framed []sinks.Message

	// suspects holds the events whose failures may be their own fault.
	suspects  map[change.Position]*suspicion
	lastTrial trial
	// recoveredAt is when the sink last took an event that had failed before.
	recoveredAt time.Time
	// rewrites holds the documents that the sink took in a trial. They are written again in their turn.
	rewrites map[change.Position]bool
	// wake, if set, says when to cut the next pause short.
	wake func(context.Context) bool

	// claimed is set while the sink is ready for writes. Any failure clears it.
	claimed bool
	// sinkCursor is the position that the sink itself last reported.
	sinkCursor change.Position
	// unproven is set until the stream has shown the transaction that sinkCursor names.
	unproven bool
	// handled is where the lane's cursor will stand once everything has settled.
	handled change.Position
	// released describes the oldest unsettled writes, whose messages the lane no longer has.
	released []releasedWrite
}

// Run delivers the queue's events until it is closed and empty. It rides out
// a sink's failures; an error means that the shift cannot go on.
func (l *Lane) Run(ctx context.Context, shift Shift) error {
	ctx = l.OwnWaits(ctx)
	r := &run{
		lane:     l,
		shift:    shift,
		shaper:   shift.NewShaper(),
		suspects: map[change.Position]*suspicion{},
		rewrites: map[change.Position]bool{},
	}
	if shift.Sift != nil {
		r.framer = &framer{sift: shift.Sift}
	}
	if err := r.open(ctx); err != nil {
		return err
	}
	if err := r.drain(ctx); err != nil {
		return err
	}
	_, err := r.awaitSettled(ctx)
	return err
}

// drain handles batches until the last one. Between them it follows a Settler's work, or probes an idle sink.
func (r *run) drain(ctx context.Context) error {
	probe := time.NewTicker(probeInterval)
	defer probe.Stop()
	var batch feed.Batch
	var wroteSinceProbe bool
	for !batch.Last {
		var settleSoon <-chan time.Time
		if r.settling() {
			settleSoon = time.After(deliver.SettlePoll)
		}
		var err error
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-settleSoon:
			_, err = r.settle(ctx)
		case <-probe.C:
			if r.settling() {
				_, err = r.settle(ctx)
			} else if !wroteSinceProbe {
				r.releaseBuffers()
				r.probe(ctx)
			}
			wroteSinceProbe = false
		case <-r.shift.Queue.News():
			before := r.lane.Cursor().Written
			err = r.handleNext(ctx, &batch)
			wroteSinceProbe = wroteSinceProbe || r.lane.Cursor().Written != before
		}
		if err != nil {
			return err
		}
		if !r.settling() {
			r.lane.lag.finish()
		}
	}
	return nil
}

func (r *run) handleNext(ctx context.Context, batch *feed.Batch) error {
	r.linger()
	r.shift.Queue.Take(batch, r.lane.MaxEvents)
	if err := r.handle(ctx, batch); err != nil {
		return err // The batch is not released, because a write may still be reading it.
	}
	r.shift.Queue.Release(batch)
	return nil
}

// releaseBuffers lets go of the last batch, and of the memory that it needed.
func (r *run) releaseBuffers() {
	r.shaper.ReleaseBuffers()
	r.framed = nil
}

// linger gives a batch some time to fill, if the lane is configured to.
func (r *run) linger() {
	queue := r.shift.Queue
	if r.lane.Linger == 0 || queue.Waiting() == 0 {
		return
	}
	timeout := time.After(r.lane.Linger)
	for queue.Waiting() < r.lane.MaxEvents && !queue.Full() {
		select {
		case <-queue.News():
		case <-timeout:
			return
		case <-r.shift.Ending:
			return
		}
	}
}

func (r *run) handle(ctx context.Context, batch *feed.Batch) error {
	if r.unproven {
		if err := r.prove(batch); err != nil {
			return err
		}
	}
	if r.unproven {
		return nil // The sink says that it has this whole batch.
	}

	passed := r.lane.Cursor().Passed
	messages, through := r.frame(batch, passed)
	if err := r.send(ctx, messages[countThrough(messages, passed):]); err != nil {
		return err
	}
	if controls := feed.ControlsAfter(batch.Controls, passed); len(controls) > 0 {
		if err := r.send(ctx, r.shaper.Obey(controls)); err != nil {
			return err
		}
	}
	r.advance(through)
	r.forgetThrough(r.lane.Cursor().Passed)
	return nil
}

// frame returns those of a batch's events that are ready, and where the cursor will stand after them.
// The events that the lane has passed count too, if they are of the transaction that it is in.
func (r *run) frame(batch *feed.Batch, passed change.Position) (ready []sinks.Message, through change.Position) {
	if r.framer == nil {
		return batch.Messages, batch.Through
	}
	earlier := countThrough(batch.Messages, change.Position{Commit: passed.Commit})
	clear(r.framed)
	r.framed, through = r.framer.frame(r.framed[:0], batch.Messages[earlier:], batch.Through)
	return r.framed, through
}

// queued returns the events that wait behind the batch in hand.
func (r *run) queued() []sinks.Message {
	through := r.shift.Queue.Through() // This comes first, so that every event before it is among those that Peek finds.
	waiting := r.shift.Queue.Peek(nil)
	if r.framer == nil {
		return waiting
	}
	return r.framer.preview(r.shift.Wants, waiting, through)
}

// send shapes messages and delivers the result, a part at a time.
func (r *run) send(ctx context.Context, in []sinks.Message) error {
	for len(in) > 0 {
		if !r.settling() {
			r.lane.lag.begin(in[0].CommitTime)
		}
		out, consumed, err := r.shape(ctx, in)
		if err != nil {
			return err
		}
		if len(out) > 0 {
			r.lane.Metrics.BatchEvents.Observe(float64(len(out)))
			if err := r.deliver(ctx, in, out); err != nil {
				return err
			}
		}
		r.advance(in[consumed-1].Position)
		in = in[consumed:]
	}
	return nil
}

// shape returns what the sink gets for some leading messages. It parks the first if the rules reject it.
func (r *run) shape(ctx context.Context, in []sinks.Message) (out []sinks.Message, consumed int, err error) {
	err = r.retryIfFailing(ctx, func(attemptCtx context.Context) (err error) {
		out, consumed, err = r.shaper.Shape(attemptCtx, in)
		if err == nil {
			return nil
		}
		consumed = 1
		if sinks.FaultOf(err) == sinks.FaultEvent {
			err = r.park(attemptCtx, r.shaper.Origin(&in[0], nil), err, 1, true)
		}
		if err == nil {
			return nil
		}
		skipped := r.skipUnshaped(ctx, &in[0], err)
		if skipped {
			return nil
		}
		r.lane.obstacle.stopAt(&in[0])
		return err
	})
	return out, consumed, err
}

// advance moves the cursor, or has it move once all writes have settled.
func (r *run) advance(through change.Position) {
	r.handled = change.Max(r.handled, through)
	if !r.settling() {
		r.lane.pass(r.handled)
	}
}

// countThrough counts the leading messages that lie at or before a position.
func countThrough(messages []sinks.Message, position change.Position) int {
	n := 0
	for n < len(messages) && !messages[n].Position.After(position) {
		n++
	}
	return n
}
