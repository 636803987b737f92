package lane

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/walrelay/walrelay/pkg/internal/pause"
	"github.com/walrelay/walrelay/pkg/relay/internal/deliver"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// ErrStartOver means that a write failed after its messages were released, so the
// lane must be fed again from its cursor.
var ErrStartOver = errors.New("its events must be read again")

const (
	maxUnsettled = 512
	// A write of more than largeWrite messages, with others waiting behind it, shows a backlog.
	largeWrite = 100
	// carefulFor is how long after starting over the lane goes on settling each write before the next.
	carefulFor = time.Minute
)

// releasedWrite is what the lane remembers of an unsettled write whose messages it no longer has.
type releasedWrite struct {
	messages      int
	lastCommitted time.Time
}

// settling reports whether a Settler has writes that have yet to settle.
func (r *run) settling() bool { return len(r.lane.unsettled) > 0 }

// submitted follows a Settler's write of n messages. Such a sink is much faster when it has
// a lot to work on, so with a backlog the messages are released at once: should they fail,
// the WAL still has them. Otherwise they are kept until they settle.
func (r *run) submitted(ctx context.Context, d *delivery, n int) (acknowledged int, err error) {
	last := &d.pending[n-1]
	r.lane.unsettled = append(r.lane.unsettled, last.Position)
	if r.mayRelease(d, n) {
		r.released = append(r.released, releasedWrite{messages: n, lastCommitted: last.CommitTime})
		d.pending = d.pending[n:]
		return 0, nil
	}

	// This wait has no deadline, because sending a slow task again would only make it slower.
	failure, err := r.awaitSettled(ctx)
	switch {
	case err != nil:
		return 0, err
	case failure == nil:
		d.widen()
		return n, nil
	case sinks.FaultOf(failure) == sinks.FaultEvent && n > 1:
		d.limit = n / 2 // The sink does not say which message it was.
		return 0, nil
	default:
		return 0, failure
	}
}

// mayRelease reports whether to go on without waiting for the write of the first n pending messages.
func (r *run) mayRelease(d *delivery, n int) bool {
	backlog := len(r.released) > 0 || n > largeWrite && r.shift.Queue.Waiting() > 0
	seekingFault := d.limit < len(d.pending)
	careful := !d.pending[n-1].Position.After(r.lane.carefulThrough) || !time.Now().After(r.lane.carefulUntil)
	return backlog && d.endsAnEvent(n) && !seekingFault && !careful && len(r.lane.unsettled) < maxUnsettled
}

// awaitSettled waits for every write. A failure is that of the last one, whose
// messages are still in hand. An error means that the shift cannot go on.
func (r *run) awaitSettled(ctx context.Context) (failure, err error) {
	for wait := time.Millisecond; r.settling(); wait = min(2*wait, deliver.SettlePoll) {
		if err := pause.For(ctx, wait); err != nil {
			return nil, err
		}
		failure, err = r.settle(ctx)
		if failure != nil || err != nil {
			return failure, err
		}
	}
	return nil, nil
}

// settle asks the sink about its writes until it answers, and moves the cursor past those that have succeeded.
func (r *run) settle(ctx context.Context) (failure, err error) {
	var settlement sinks.Settlement
	err = r.retryIfFailing(ctx, func(ctx context.Context) (err error) {
		settlement, err = r.lane.Sink.Settler.Settle(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	for range settlement.Succeeded {
		r.oldestSucceeded()
	}
	if settlement.Failure != nil {
		last := r.lane.unsettled[len(r.lane.unsettled)-1]
		r.lane.unsettled = nil // The sink has forgotten the failed write and all later ones.
		if len(r.released) > 0 {
			r.lane.carefulThrough = last
			r.lane.carefulUntil = time.Now().Add(carefulFor)
			return nil, fmt.Errorf("%w: %s", ErrStartOver, settlement.Failure.Error())
		}
	}
	r.advance(r.handled)
	return settlement.Failure, nil
}

// oldestSucceeded takes the oldest write off the list. Unless it was released, its delivery acknowledges it.
func (r *run) oldestSucceeded() {
	through := r.lane.unsettled[0]
	r.lane.unsettled = r.lane.unsettled[1:]
	if len(r.released) == 0 {
		return
	}
	write := r.released[0]
	r.released = r.released[1:]
	r.lane.counts.Succeeded.Add(int64(write.messages))
	r.lane.lag.begin(write.lastCommitted)
	r.lane.pass(through)
	r.lane.setWritten(through)
}
