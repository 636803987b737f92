package engine

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/feed"
	"github.com/walrelay/walrelay/pkg/relay/internal/lane"
	"github.com/walrelay/walrelay/pkg/relay/internal/pipeline"
)

// worker is a destination at work: its lane, and the queue that feeds the lane now.
type worker struct {
	name        string
	destination *pipeline.Destination
	lane        *lane.Lane

	queue atomic.Pointer[feed.Queue]
	// catchingUp is set while the queue is fed from a stream of its own.
	catchingUp atomic.Bool
	// restarts counts the times that the lane has dropped its queue.
	restarts atomic.Int64
	// rescheduled receives when one of the sink's events has been given a time for its retry.
	rescheduled chan struct{}

	// steering is never nil. overBudget is set until the changes that wait for the sink have been given up.
	// news receives when either may have changed.
	steering   atomic.Pointer[state.Steering]
	overBudget atomic.Bool
	news       chan struct{}
	// givenUpThrough is the LSN that the cursor was last moved to for the sake of the WAL budget.
	givenUpThrough atomic.Uint64
	// resting is set while the lane has stopped for a pause.
	resting atomic.Bool
}

func newWorker(destination *pipeline.Destination, p *pipeline.Pipeline, config Config) *worker {
	w := &worker{
		news:        make(chan struct{}, 1),
		name:        destination.Name,
		destination: destination,
		rescheduled: make(chan struct{}, 1),
		lane: lane.New(lane.Config{
			Name:      destination.Name,
			Sink:      destination.Sink,
			MaxEvents: config.BatchMaxEvents,
			Linger:    config.BatchLinger,
			Policy:    config.Retry,
			Threshold: config.DeadLetters.Threshold,
			Log:       p.Log,
			Metrics:   p.Metrics,
		}),
	}
	w.steering.Store(&state.Steering{})
	return w
}

// lag is the age of the oldest committed change that the sink has yet to take, whether or not the relay has read it.
func (w *worker) lag() time.Duration {
	queue := w.queue.Load()
	if queue == nil {
		return 0 // No session has begun.
	}
	return max(w.lane.Lag(queue.Oldest()), w.lane.UnreadLag(queue.Through().Commit))
}

// isWorking reports whether a sink has been reached, and is neither failing nor paused.
func (e *Engine) isWorking(sink string) bool {
	return slices.ContainsFunc(e.workers, func(w *worker) bool { return w.name == sink && w.lane.Failure() == nil && !w.isPaused() })
}

func (e *Engine) isPaused(sink string) bool {
	return slices.ContainsFunc(e.workers, func(w *worker) bool { return w.name == sink && w.isPaused() })
}
