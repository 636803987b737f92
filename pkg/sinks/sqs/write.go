package sqs

import (
	"context"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/sinks"
	"github.com/walrelay/walrelay/pkg/sinks/internal/batch"
)

const (
	// window is the most messages that one Write looks at.
	window = 5000
	// writeSlice is how long a Write goes on starting requests. It then reports its
	// progress, so that a busy row neither holds back checkpoints nor runs into the deadline.
	writeSlice = time.Second
)

// HasAccepted reports whether SQS took an event that no Write has acknowledged yet.
func (s *Sink) HasAccepted(position change.Position) bool {
	return s.accepted.Has(position)
}

// Write implements sinks.Sink.
func (s *Sink) Write(ctx context.Context, messages []sinks.Message) (int, error) {
	if err := s.connect(ctx); err != nil {
		return 0, err
	}
	messages = messages[:min(len(messages), window)]
	w := &write{sink: s, messages: messages, plan: s.newSchedule(messages), failed: failure{index: len(messages)}}
	w.run(ctx)
	s.heed(w.failed.err)

	n := 0
	for n < len(messages) && w.plan[n].stage == stored {
		delete(s.accepted, batch.IDOf(&messages[n]))
		n++
	}
	for i := n; i < len(messages); i++ {
		if w.plan[i].stage == stored {
			s.accepted[batch.IDOf(&messages[i])] = true
		}
	}
	if n < w.failed.index {
		// Time ran out before the turn of messages[n], which must not take the blame for a later message.
		return n, nil
	}
	return n, w.failed.err
}

// failure is an error about the message at an index in the Write.
type failure struct {
	index int
	err   error
}

// write is the state of one call to Write.
type write struct {
	sink     *Sink
	messages []sinks.Message
	plan     schedule
	// failed is the earliest failure. Until there is one, its index lies past the last message.
	failed failure
}

// run sends requests for one slice of time, and waits for their answers.
func (w *write) run(ctx context.Context) {
	stopAt := time.Now().Add(writeSlice)
	outcomes := make(chan outcome)
	inFlight := 0
	// The first round starts however long it takes to put together, so that every Write makes progress.
	for firstRound := true; ; firstRound = false {
		for inFlight < w.sink.config.Concurrency && (firstRound || time.Now().Before(stopAt)) {
			request := w.nextRequest()
			if len(request) == 0 {
				break
			}
			inFlight++
			go func() { outcomes <- w.sink.send(ctx, request) }()
		}
		if inFlight == 0 {
			return
		}

		answered := <-outcomes
		inFlight--
		for _, i := range answered.stored {
			w.plan[i].stage = stored
		}
		w.note(answered.failed)
	}
}

// nextRequest takes the earliest messages that may be sent now. After a failure
// it takes only earlier ones, so that the first message left is the one that failed.
func (w *write) nextRequest() (request []entry) {
	size := 0
	for i := 0; i < w.failed.index && len(request) < mostEntries; i++ {
		if !w.plan.mayJoin(i) {
			continue
		}
		e, err := w.sink.newEntry(&w.messages[i], i)
		if err != nil {
			w.note(failure{index: i, err: err})
			break
		}
		size += e.size
		if size > mostBytes {
			break
		}
		w.plan[i].stage = joined
		request = append(request, e)
	}
	for _, e := range request {
		w.plan[e.index].stage = sent
	}
	return request
}

func (w *write) note(f failure) {
	if f.err != nil && f.index < w.failed.index {
		w.failed = f
	}
}
