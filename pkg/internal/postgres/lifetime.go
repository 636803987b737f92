package postgres

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/walrelay/walrelay/pkg/login"
)

const (
	// connectionLifetime is short because the server's smart shutdown waits for every session to end.
	connectionLifetime = 10 * time.Second
	// A connection that KeepOpen has kept is closed all the same after longestLifetime, or once it has had no use for longestDisuse.
	longestLifetime = time.Hour
	longestDisuse   = 5 * time.Minute
	// pingAfter is longer than a second, so that a query which is made every second does not cost a ping as well.
	pingAfter = 1500 * time.Millisecond
)

// Pool is a pool that replaces its connections every few seconds, unless KeepOpen puts that off.
type Pool struct {
	*pgxpool.Pool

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
	config.ShouldPing = func(_ context.Context, conn pgxpool.ShouldPingParams) bool { return conn.IdleDuration > pingAfter }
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

// KeepOpen gives the connections of some pools a new lifetime, if theirs might end before the next call and their server is not
// shutting down. The pools must all lead to one server, and interval is the time until the next call.
func KeepOpen(ctx context.Context, interval time.Duration, pools ...*Pool) {
	const margin = 1500 * time.Millisecond
	if !slices.ContainsFunc(pools, func(p *Pool) bool { return p.renewsWithin(interval + margin) }) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	conn, err := pools[0].Acquire(ctx)
	if err != nil {
		return
	}
	defer conn.Release()
	if !isStayingUp(ctx, conn.Conn()) {
		return
	}
	for _, p := range pools {
		p.postponeRenewal()
	}
}

// isStayingUp reports whether a connection's server is known not to be shutting down. A smart shutdown tells
// no session. It shows only in the server's pid file, and in that new connections are refused.
func isStayingUp(ctx context.Context, conn *pgx.Conn) bool {
	if status, known := statusInPIDFile(ctx, conn); known {
		return status == "ready" || status == "standby"
	}
	trial, err := pgconn.ConnectConfig(ctx, BackendOf(conn.PgConn()).direct.Copy())
	if err != nil {
		return false
	}
	_ = trial.Close(ctx) // The server has answered the question by letting it in.
	return true
}

// readsFilesKey is where a connection's CustomData says whether its role may read the server's files.
const readsFilesKey = "reads files"

// statusInPIDFile returns the status by which pg_ctl goes. That says nothing of a pooler, which may be shutting down itself.
func statusInPIDFile(ctx context.Context, conn *pgx.Conn) (status string, known bool) {
	if Pooled(conn.PgConn()) {
		return "", false
	}
	notes := conn.PgConn().CustomData()
	mayRead, asked := notes[readsFilesKey].(bool)
	if !asked {
		// Simply trying would put an error into the server's log.
		err := conn.QueryRow(ctx, `SELECT has_function_privilege('pg_read_file(text)', 'EXECUTE')`).Scan(&mayRead)
		if err != nil {
			return "", false
		}
	}
	if mayRead {
		err := conn.QueryRow(ctx, `SELECT split_part(pg_read_file('postmaster.pid'), E'\n', 8)`).Scan(&status)
		mayRead = err == nil
	}
	notes[readsFilesKey] = mayRead
	return strings.TrimSpace(status), mayRead
}
