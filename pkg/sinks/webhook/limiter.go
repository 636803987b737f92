package webhook

import (
	"sync"
	"time"
)

// Limiter spaces requests evenly. It allows no burst, so the limit holds however the receiver cuts time into windows.
// Sinks that are given the same one share the limit. A nil Limiter allows everything.
type Limiter struct {
	interval time.Duration

	mu sync.Mutex // guards next
	// next is the earliest start of the next request.
	next time.Time
}

// NewLimiter returns a limiter that lets one request start in each interval.
func NewLimiter(interval time.Duration) *Limiter { return &Limiter{interval: interval} }

// admit returns 0 if a request may start now, and counts that request. Otherwise it returns how long to wait before asking again.
func (l *Limiter) admit() time.Duration {
	if l == nil {
		return 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if now.Before(l.next) {
		return l.next.Sub(now)
	}
	l.next = now.Add(l.interval)
	return 0
}
