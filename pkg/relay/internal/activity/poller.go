package activity

import (
	"context"
	"time"

	"github.com/walrelay/walrelay/pkg/internal/pause"
)

// backstop is the rest after which a poll is made without a reason, in case its answer has changed without a commit.
const backstop = time.Minute

// Poller times one poll. Only one goroutine may use it.
type Poller struct {
	monitor *Monitor
	// polledAt is when Wait last let the poll begin.
	polledAt time.Time
}

// NewPoller returns a poller whose first poll needs no reason.
func (m *Monitor) NewPoller() *Poller { return &Poller{monitor: m} }

// Wait rests, and then waits until there is a reason to poll. It fails only once ctx is done.
// isPending, which is asked at each pulse, gives the reasons that no commit shows, such as a poll that has failed or a timer that runs.
func (p *Poller) Wait(ctx context.Context, rest time.Duration, isPending func() bool) error {
	if err := pause.For(ctx, rest); err != nil {
		return err
	}
	for !isPending() {
		nextPulse, mayRest := p.mayRest()
		if mayRest <= 0 {
			break
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-nextPulse:
		case <-time.After(mayRest):
		}
	}
	p.polledAt = time.Now()
	return nil
}

// mayRest returns how long the poll may rest if no pulse comes first.
func (p *Poller) mayRest() (nextPulse <-chan struct{}, rest time.Duration) {
	m := p.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	if p.polledAt.Before(m.activeUntil) {
		return nil, 0
	}
	// The polls take turns, since together they would need more connections than an idle relay has.
	if m.mayBackstop && time.Since(p.polledAt) >= backstop {
		m.mayBackstop = false
		return nil, 0
	}
	rest = trust
	for _, s := range m.servers {
		rest = min(rest, time.Until(s.pulsedAt.Add(trust)))
	}
	return m.nextPulse, rest
}

// Every polls at most once an interval, until ctx is done. poll reports whether it has to be made again even if nothing is committed.
func (m *Monitor) Every(ctx context.Context, interval time.Duration, poll func() (again bool)) error {
	poller := m.NewPoller()
	again := true
	for poller.Wait(ctx, interval, func() bool { return again }) == nil {
		again = poll()
	}
	return ctx.Err()
}

// Paced is Every for a poll that is made at once and then every second, or less often where that would take over a twentieth of the time.
func (m *Monitor) Paced(ctx context.Context, poll func() (again bool)) error {
	poller := m.NewPoller()
	again := true
	var rest time.Duration
	for poller.Wait(ctx, rest, func() bool { return again }) == nil {
		began := time.Now()
		again = poll()
		rest = min(max(time.Second, 20*time.Since(began)), time.Minute)
	}
	return ctx.Err()
}
