package backfill

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/walrelay/walrelay/pkg/internal/state"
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

	mu             sync.Mutex // guards the rest, and every audience
	quickestCommit time.Duration
	source         backoff
	// audiences is keyed by the sinks' names, so that one sink's trouble slows no backfill of another.
	audiences map[string]*audience
}

// audience is the sinks that some backfills are for.
type audience struct {
	// queued counts the chunks between their high marks and their verdicts. left is closed when one of them leaves.
	queued int
	left   chan struct{}
	// crowded is set if the last chunk was delivered beside live changes.
	crowded bool
	backoff backoff
}

func newPacer(log *slog.Logger) *pacer {
	source := backoff{log: log.With("reason", "the source is slow to commit")}
	return &pacer{log: log, source: source, audiences: map[string]*audience{}}
}

func (p *pacer) audienceOf(sinks []string) *audience {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := strings.Join(sinks, ",")
	if p.audiences[key] == nil {
		log := p.log.With("reason", "a sink has been failing", "sinks", key)
		p.audiences[key] = &audience{left: make(chan struct{}), backoff: backoff{log: log}}
	}
	return p.audiences[key]
}

// takePlace counts a chunk as queued for some sinks, until leave is called. While there are live changes it first waits for room,
// if it may. A worker that has a chunk under way may not, because that leaves only once the worker has fetched its verdict.
func (p *pacer) takePlace(ctx context.Context, sinks []string, mayWait bool) (leave func()) {
	audience := p.audienceOf(sinks)
	ctx, cancel := context.WithTimeout(ctx, placePatience)
	defer cancel()
	for {
		left, taken := p.tryPlace(audience, mayWait && ctx.Err() == nil)
		if taken {
			return sync.OnceFunc(func() { p.leavePlace(audience) })
		}
		select {
		case <-left:
		case <-ctx.Done():
		}
	}
}

func (p *pacer) tryPlace(a *audience, mayWait bool) (left <-chan struct{}, taken bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if mayWait && a.crowded && a.queued >= places {
		return a.left, false
	}
	a.queued++
	return nil, true
}

func (p *pacer) leavePlace(a *audience) {
	p.mu.Lock()
	defer p.mu.Unlock()
	a.queued--
	close(a.left)
	a.left = make(chan struct{})
}

// restNeeded returns how long to wait before the next chunk for some sinks.
func (p *pacer) restNeeded(sinks []string) time.Duration {
	audience := p.audienceOf(sinks)
	p.mu.Lock()
	defer p.mu.Unlock()
	return max(p.source.rest, audience.backoff.rest)
}

// noteChunk follows a chunk's delivery. commit is how long its high mark took. That is
// a tiny transaction, so it meets what the application's own do, whatever the table is like.
func (p *pacer) noteChunk(sinks []string, commit time.Duration, feedback state.Feedback) {
	audience := p.audienceOf(sinks)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.quickestCommit == 0 || commit < p.quickestCommit {
		p.quickestCommit = commit
	}
	p.source.note(commit > 2*p.quickestCommit+slowCommit)
	audience.backoff.note(feedback.Strained)
	audience.crowded = feedback.Crowding > 0
}

// backoff is a rest that doubles with each chunk that meets with trouble, and halves with each that does not.
type backoff struct {
	log  *slog.Logger
	rest time.Duration
}

func (b *backoff) note(trouble bool) {
	switch {
	case trouble && b.rest == 0:
		b.rest = shortestRest
		b.log.Info("backing off")
	case trouble:
		b.rest = min(2*b.rest, longestRest)
	case b.rest > shortestRest:
		b.rest /= 2
	case b.rest > 0:
		b.rest = 0
		b.log.Info("no longer backing off")
	}
}
