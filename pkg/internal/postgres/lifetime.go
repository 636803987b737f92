package postgres

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/walrelay/walrelay/pkg/login"
)

const (
	// connectionLifetime is short because the server's smart shutdown waits for every session to end.
	connectionLifetime = 10 * time.Second
	// A connection that KeepOpen has kept is closed all the same after longestLifetime, or once it has had no use for longestDisuse.
	longestLifetime = time.Hour
	longestDisuse   = 5 * time.Minute
	// A connection that has rested for pingAfter is tried before it is used. In a pool that is
	// kept open that takes pingKeptAfter, so that a query which is made every second does not cost a ping as well.
	pingAfter     = time.Second
	pingKeptAfter = 1500 * time.Millisecond
)

// Pool is a pool that replaces its connections every few seconds, unless KeepOpen puts that off.
type Pool struct {
	*pgxpool.Pool
	// kept is set once the pool has been given to KeepOpen.
	kept atomic.Bool

	mu sync.Mutex // guards the rest
	// renewal closes the connections at renewAt. It is nil while the pool has made none since it last did that.
	renewal *time.Timer
	renewAt time.Time
}

// NewPool returns a pool that connects on first use. The hook may be nil.
func NewPool(connString string, hook login.Hook) (*Pool, error) {
	config, err := ParseHooked(connString, hook)
	if err != nil {
		return nil, err
	}
	p := &Pool{}
	config.MaxConnLifetime = longestLifetime
	config.MaxConnIdleTime = longestDisuse
	// A health check shuffles the idle connections, so that the next query gets one that has rested long enough to need a ping.
	config.HealthCheckPeriod = time.Minute
	config.ShouldPing = p.shouldPing
	config.AfterConnect = func(context.Context, *pgx.Conn) error {
		p.scheduleRenewal()
		return nil
	}
	p.Pool, err = pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Pool) shouldPing(_ context.Context, conn pgxpool.ShouldPingParams) bool {
	if p.kept.Load() {
		return conn.IdleDuration > pingKeptAfter
	}
	return conn.IdleDuration > pingAfter
}

func (p *Pool) scheduleRenewal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.renewal == nil {
		p.renewAt = time.Now().Add(connectionLifetime)
		p.renewal = time.AfterFunc(connectionLifetime, p.renew)
	}
}

// renew closes the idle connections at once, and the others when they are released.
func (p *Pool) renew() {
	p.mu.Lock()
	p.renewal = nil
	p.mu.Unlock()
	p.Reset()
}

func (p *Pool) renewsWithin(d time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.renewal != nil && time.Until(p.renewAt) < d
}

func (p *Pool) postponeRenewal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.renewal != nil && p.renewal.Stop() {
		p.renewAt = time.Now().Add(connectionLifetime)
		p.renewal.Reset(connectionLifetime)
	}
}

// KeepOpen gives the connections of some pools a new lifetime, if theirs might end before the next call and new ones would be
// no different. The pools must all lead to one server, and interval is the time until the next call.
func KeepOpen(ctx context.Context, interval time.Duration, pools ...*Pool) {
	const margin = 1500 * time.Millisecond
	for _, p := range pools {
		p.kept.Store(true)
	}
	isDue := func(p *Pool) bool { return p.renewsWithin(interval + margin) }
	if interval >= connectionLifetime || !slices.ContainsFunc(pools, isDue) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	conn, err := pools[0].Acquire(ctx)
	if err != nil {
		return
	}
	defer conn.Release()
	if !isAsGoodAsNew(ctx, conn.Conn()) {
		return
	}
	for _, p := range pools {
		p.postponeRenewal()
	}
}
