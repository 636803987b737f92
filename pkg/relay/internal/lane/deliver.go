package lane

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// delivery is how far one call to deliver has got.
type delivery struct {
	// in is the rest of the batch, as the stream gave it.
	in []sinks.Message
	// pending holds the shaped messages that are left to write.
	pending []sinks.Message
	// limit is how many messages to write at once. It shrinks after a failure,
	// until the guilty one stands alone, and doubles with each success.
	limit int
}

func (d *delivery) widen() { d.limit = min(2*d.limit, max(d.limit, len(d.pending))) }

// endsAnEvent reports whether the first n pending messages leave no event half written. One event can become two messages.
func (d *delivery) endsAnEvent(n int) bool {
	return n == len(d.pending) || d.pending[n].Position != d.pending[n-1].Position
}

// unshaped returns the stream's messages, from the one that became pending[0] on.
func (d *delivery) unshaped() []sinks.Message {
	first, _ := slices.BinarySearchFunc(d.in, d.pending[0].Position, func(m sinks.Message, p change.Position) int {
		return m.Position.Compare(p)
	})
	return d.in[first:]
}

// origin returns what to park if pending[0] is at fault.
func (r *run) origin(d *delivery) *sinks.Message {
	return r.shaper.Origin(&d.unshaped()[0], &d.pending[0])
}

// deliver returns once every message is acknowledged or parked, or a Settler
// has been given them to apply along with the backlog behind them.
func (r *run) deliver(ctx context.Context, in, out []sinks.Message) error {
	d := &delivery{in: in, pending: out, limit: len(out)}
	attempt := func(attemptCtx context.Context) error {
		skipped := r.skipFirst(ctx, d)
		if skipped {
			return nil
		}
		err := r.attempt(ctx, attemptCtx, d)
		if err != nil && len(d.pending) > 0 && ctx.Err() == nil {
			r.lane.obstacle.stopAt(&d.pending[0])
		}
		return err
	}
	countFailed := func() { r.lane.counts.Failed.Add(int64(len(d.pending))) }
	for {
		if len(r.lane.ahead) > 0 {
			d.pending = slices.DeleteFunc(d.pending, func(m sinks.Message) bool { return r.lane.ahead[m.Position] })
		}
		if len(d.pending) == 0 {
			return nil
		}
		if err := r.retry(ctx, attempt, countFailed); err != nil {
			return err
		}
	}
}

// attempt makes one write, within attemptCtx. What follows from the write may take as long as ctx allows.
func (r *run) attempt(ctx, attemptCtx context.Context, d *delivery) error {
	if !r.claimed {
		if err := r.claim(attemptCtx); err != nil {
			return err
		}
		// The write that failed may only have lost its reply.
		r.acknowledge(ctx, d, countThrough(d.pending, r.sinkCursor))
		if len(d.pending) == 0 {
			return nil
		}
	}

	size := min(d.limit, len(d.pending))
	for r.lane.Sink.CursorKeeper != nil && !d.endsAnEvent(size) {
		size++ // The sink would store the event's position, and a replay would then skip the rest of it.
	}
	started := time.Now()
	taken, err := r.write(attemptCtx, d.pending[:size])
	r.lane.Metrics.BatchDuration(r.lane.Name).Observe(time.Since(started).Seconds())
	switch {
	case err != nil:
	case r.lane.Sink.Settler != nil:
		taken, err = r.submitted(ctx, d, taken)
	default:
		d.widen()
	}
	if taken > 0 {
		r.lane.noteRoundTrip(time.Since(started))
	}
	r.acknowledge(ctx, d, taken)
	if err == nil {
		return nil
	}

	r.claimed = false
	if len(d.pending) == 0 || ctx.Err() != nil {
		return err
	}
	if guilty := r.blame(ctx, d, err, size == 1); guilty != nil {
		return r.parkFirst(ctx, d, guilty)
	}
	if r.isCutOff(d.pending[0].Position) {
		return ErrCutOff
	}
	return r.nameEvent(err, &d.pending[0])
}

// nameEvent says where a failure has stopped the lane, since that event may be its cause.
func (r *run) nameEvent(failure error, m *sinks.Message) error {
	if endsShift(failure) {
		return failure
	}
	return fmt.Errorf("%w (at event %s of %s%s)", failure, m.Position, m.Table, r.outlook(m.Position, failure))
}

// blame returns a verdict if a failure is the fault of pending[0], and otherwise nil. alone says that the write held no other message.
func (r *run) blame(ctx context.Context, d *delivery, failure error, alone bool) *verdict {
	if sinks.FaultOf(failure) == sinks.FaultEvent {
		return &verdict{cause: failure, attempts: 1}
	}
	if !needsTrial(failure) {
		r.acquitAll() // What failed just before an outage may have been its beginning.
		return nil
	}
	d.limit = 1
	if !alone {
		return nil
	}
	return r.judge(ctx, d, failure)
}

// parkFirst parks the event of pending[0], and goes on.
func (r *run) parkFirst(ctx context.Context, d *delivery, guilty *verdict) error {
	parkCtx, cancel := context.WithTimeout(ctx, r.lane.Policy.AttemptTimeout)
	defer cancel()
	// A retry sends all of an event's messages. Documents that share a position are parked one by one.
	parked := 1
	for !r.lane.Sink.KeepsDocuments() && !d.endsAnEvent(parked) {
		parked++
	}
	if err := r.park(parkCtx, r.origin(d), guilty.cause, guilty.attempts, d.endsAnEvent(parked)); err != nil {
		return err
	}
	if guilty.limited {
		r.lane.noteConviction()
	}
	r.lane.counts.Errors.Of(errorType(guilty.cause)).Add(1)
	d.pending = d.pending[parked:]
	// A Rescheduler's failures are routine and each is known to be its event's, so its writes stay large.
	if r.lane.Sink.Rescheduler == nil {
		d.limit = 1
	}
	if guilty.wait > 0 {
		return r.pause(ctx, guilty.wait)
	}
	return nil
}

// acknowledge records that the sink has the first n pending messages.
func (r *run) acknowledge(ctx context.Context, d *delivery, n int) {
	if n == 0 {
		return
	}
	done := d.pending[:n]
	r.lane.Metrics.CountDelivered(r.lane.Name, done)
	if d.endsAnEvent(n) {
		last := done[n-1].Position
		r.advance(last)
		r.lane.setWritten(last)
	}
	d.pending = d.pending[n:]
	if r.shift.Delivered != nil {
		r.shift.Delivered(ctx, done)
	}
	// A suspect that is delivered after all shows that the failures were an outage.
	isSuspect := func(m sinks.Message) bool { return r.suspects[m.Position] != nil }
	if len(r.suspects) > 0 && slices.ContainsFunc(done, isSuspect) {
		r.recoveredAt = time.Now()
		r.acquitAll()
	}
}
