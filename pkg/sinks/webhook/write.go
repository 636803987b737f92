package webhook

import (
	"context"
	"slices"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/sinks"
	"github.com/walrelay/walrelay/pkg/sinks/internal/batch"
)

// writeSlice is how long a Write goes on starting requests. It then reports its progress,
// so that a slow receiver neither holds back checkpoints nor runs into the deadline.
const writeSlice = time.Second

// Write implements sinks.Sink. With batches or a Limiter, its error may be sinks.Deferred.
func (s *Sink) Write(ctx context.Context, messages []sinks.Message) (int, error) {
	if s.config.batches() && slices.ContainsFunc(messages, hasRecord) {
		return 0, sinks.Fatal(errRecordInBatch)
	}
	w := &write{
		sink:     s,
		messages: messages,
		plan:     newSchedule(messages, s.config.Concurrency > 1),
		stopAt:   s.endOfSlice(ctx),
		answers:  make(chan answer, s.config.Concurrency),
		failed:   failure{index: len(messages)},
	}
	w.run(ctx)
	n := 0
	for n < len(messages) && s.accepted[batch.IDOf(&messages[n])] {
		delete(s.accepted, batch.IDOf(&messages[n]))
		n++
	}
	return n, w.explain(n)
}

func hasRecord(m sinks.Message) bool { return m.Record != nil }

// HasAccepted reports whether the receiver took an event that no Write has acknowledged yet.
func (s *Sink) HasAccepted(position change.Position) bool {
	return s.accepted.Has(position)
}

// endOfSlice returns when to stop starting requests, so that the last one still has its whole timeout.
func (s *Sink) endOfSlice(ctx context.Context) time.Time {
	slice := writeSlice
	if deadline, ok := ctx.Deadline(); ok {
		slice = min(slice, time.Until(deadline)-s.config.Timeout)
	}
	return time.Now().Add(slice)
}

// write is the state of one call to Write. It knows an event by its index in messages.
type write struct {
	sink     *Sink
	messages []sinks.Message
	plan     *schedule
	stopAt   time.Time

	inFlight int
	answers  chan answer
	// failed is the earliest failure, and askedWait the longest wait that any answer has asked for.
	failed    failure
	askedWait time.Duration
	// heldUntil is when the limiter will admit the request that it has last turned away. It is zero once one is admitted.
	heldUntil time.Time
}

// answer is the outcome of one request.
type answer struct {
	// taken is what the schedule gave out for the request.
	taken []int
	load  *load
	err   error
}

// failure is that of a request, and has the index of its first event.
type failure struct {
	index int
	err   error
}

// run posts events for one slice of time, and notes in the sink those that the receiver took.
func (w *write) run(ctx context.Context) {
	// The first round starts however little time there is, so that every Write makes progress.
	for firstRound := true; ; firstRound = false {
		var admitted <-chan time.Time
		if firstRound || time.Now().Before(w.stopAt) {
			admitted = w.startRequests(ctx)
		}
		if w.inFlight == 0 && admitted == nil {
			return
		}
		var canceled <-chan struct{}
		if w.inFlight == 0 {
			canceled = ctx.Done() // A request in flight ends with the context by itself.
		}
		select {
		case a := <-w.answers:
			w.inFlight--
			w.note(a)
		case <-admitted:
		case <-canceled:
			return
		}
	}
}

// startRequests starts as many as it may. If the limiter will admit another within the slice, the channel tells when.
func (w *write) startRequests(ctx context.Context) (admitted <-chan time.Time) {
	for w.inFlight < w.sink.config.Concurrency && w.hasWork() {
		wait := w.sink.config.Limiter.admit()
		if wait > 0 {
			w.heldUntil = time.Now().Add(wait)
			if w.heldUntil.Before(w.stopAt) {
				return time.After(wait)
			}
			return nil
		}
		w.heldUntil = time.Time{}
		taken, l := w.nextLoad()
		w.inFlight++
		go func() { w.answers <- answer{taken: taken, load: l, err: w.sink.post(ctx, l)} }()
	}
	return nil
}

// hasWork passes over the events that an earlier Write has got through, and reports whether another may be posted.
func (w *write) hasWork() bool {
	for {
		// After a failure only earlier events go on, so that the first one left is one that failed.
		i, ok := w.plan.firstBefore(w.failed.index)
		if !ok || !w.isAccepted(i) {
			return ok
		}
		w.plan.skipFirst()
	}
}

func (w *write) isAccepted(i int) bool { return w.sink.accepted[batch.IDOf(&w.messages[i])] }

// nextLoad fills a request from the events that are ready. It never waits for more.
func (w *write) nextLoad() (taken []int, l *load) {
	l = &load{most: max(w.sink.config.BatchSize, 1)}
	taken = w.plan.take(w.failed.index, func(i int) bool {
		if len(l.messages) == l.most {
			return false
		}
		return w.isAccepted(i) || w.sink.add(l, &w.messages[i])
	})
	return taken, l
}

func (w *write) note(a answer) {
	w.askedWait = max(w.askedWait, sinks.WaitOf(a.err))
	posted := a.load.messages
	if sinks.FaultOf(a.err) == sinks.FaultEvent && len(posted) > 1 {
		w.sink.narrow(posted)
		w.plan.putBack(a.taken)
		if w.askedWait > 0 {
			w.stopAt = time.Now()
		}
		return
	}
	// After any other failure of a batch, the relay itself shrinks its writes until the guilty event stands alone.
	for _, m := range posted {
		delete(w.sink.narrowed, batch.IDOf(m))
	}
	if a.err != nil {
		if a.taken[0] < w.failed.index {
			w.failed = failure{index: a.taken[0], err: a.err}
		}
		return
	}
	for _, m := range posted {
		w.sink.accepted[batch.IDOf(m)] = true
	}
	w.plan.finish(a.taken)
}

// explain returns Write's error, given that the receiver has the first n events.
func (w *write) explain(n int) error {
	if n == len(w.messages) {
		return nil
	}
	if n == w.failed.index {
		return sinks.RetryAfter(w.failed.err, w.askedWait)
	}

	// Time ran out before the turn of messages[n], which must not take the blame for a later event.
	isHeld := !w.heldUntil.IsZero()
	_, isNarrowed := w.sink.narrowed[batch.IDOf(&w.messages[n])]
	putOff := isHeld || isNarrowed
	receiverWorks := w.failed.err == nil || sinks.FaultOf(w.failed.err) == sinks.FaultEvent
	switch {
	case putOff && receiverWorks:
		return sinks.Deferred(max(w.askedWait, time.Until(w.heldUntil)))
	case w.failed.err != nil:
		return sinks.RetryAfter(sinks.Unavailable(w.failed.err), w.askedWait)
	case w.askedWait > 0:
		return sinks.Deferred(w.askedWait)
	default:
		return nil
	}
}
