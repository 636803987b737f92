package backfill

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// While there are live changes, a job has this many chunks in the same sinks' queues: one is written, and the next is on its way.
	places = 2
	// placePatience bounds the wait for a place, so that a stuck chunk holds up no other for long.
	placePatience = time.Second

	// A commit is slow if it takes this much more than twice the job's quickest.
	slowCommit = 100 * time.Millisecond
	// These bound the rest before each chunk while the source or a sink is struggling.
	shortestRest = 50 * time.Millisecond
	longestRest  = 5 * time.Second
)

// pacer keeps all of a job's workers together from crowding out live changes, and from overloading the source or a sink.
type pacer struct {
	log *slog.Logger
	// inFlight counts the chunks that are under way.
	inFlight atomic.Int32

	mu sync.Mutex // guards the rest
	// taken has, for each list of sinks, an element for each place that is taken.
	taken          map[string]chan struct{}
	quickestCommit time.Duration
	rest           time.Duration
}

func newPacer(log *slog.Logger) *pacer { return &pacer{log: log, taken: map[string]chan struct{}{}} }

// awaitPlace waits until there is room for a chunk in the queues of some sinks. Call leave once it has its verdict.
func (p *pacer) awaitPlace(ctx context.Context, sinks []string) (leave func()) {
	taken := p.placesOf(sinks)
	select {
	case taken <- struct{}{}:
		return sync.OnceFunc(func() { <-taken })
	case <-time.After(placePatience):
	case <-ctx.Done():
	}
	return func() {}
}

func (p *pacer) placesOf(sinks []string) chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := strings.Join(sinks, ",")
	if p.taken[key] == nil {
		p.taken[key] = make(chan struct{}, places)
	}
	return p.taken[key]
}

// restNeeded returns how long to wait before the next chunk.
func (p *pacer) restNeeded() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.rest
}

// noteChunk doubles the rest if a chunk has met with trouble, and otherwise halves it. commit is how long its high
// mark took. That is a tiny transaction, so it meets what the application's own do, whatever the table is like.
func (p *pacer) noteChunk(commit time.Duration, strained bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.quickestCommit == 0 || commit < p.quickestCommit {
		p.quickestCommit = commit
	}
	switch {
	case commit > 2*p.quickestCommit+slowCommit:
		p.backOff("the source is slow to commit")
	case strained:
		p.backOff("a sink has been failing")
	default:
		p.speedUp()
	}
}

func (p *pacer) backOff(reason string) {
	if p.rest == 0 {
		p.log.Info("backing off", "reason", reason)
	}
	p.rest = min(max(2*p.rest, shortestRest), longestRest)
}

func (p *pacer) speedUp() {
	if p.rest == 0 {
		return
	}
	p.rest /= 2
	if p.rest < shortestRest {
		p.rest = 0
		p.log.Info("back at full speed")
	}
}
