package postgres

import (
	"context"
	"net"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/test/require"
)

func TestConnectionsAreKeptOnlyWhileTheServerStaysUp(t *testing.T) {
	t.Parallel()
	pg := testserver.NewPostgres(t)
	pg.Exec(`CREATE ROLE plain LOGIN`)
	// The first role may read the server's pid file, and the second has to try a new connection.
	var pools []*Pool
	for _, role := range []string{"postgres", "plain"} {
		pool, err := NewPool(pg.URLFor(role, "app"), nil)
		testserver.Must(t, err)
		t.Cleanup(pool.Close)
		pools = append(pools, pool)
	}
	isKept := func(pool *Pool) bool {
		_ = pool.Ping(t.Context()) // This connects. If it cannot, nothing is kept.
		asked := time.Now()
		KeepOpen(t.Context(), connectionLifetime-time.Second, pool)
		pool.mu.Lock()
		defer pool.mu.Unlock()
		return pool.renewAt.After(asked.Add(connectionLifetime))
	}
	for _, pool := range pools {
		testserver.Until(t, "the connections being kept", func() bool { return isKept(pool) })
	}

	pg.Signal(testserver.Smart)
	testserver.Until(t, "the shutdown beginning", func() bool { return pg.Try() != nil })
	for _, pool := range pools {
		require.Equal(t, "the connections are kept during a smart shutdown", isKept(pool), false)
	}
}

func TestConnectionToAServerThatWasLeftBehindIsNotAsGoodAsNew(t *testing.T) {
	t.Parallel()
	old, successor := testserver.NewPostgres(t), testserver.NewPostgres(t)
	var moved atomic.Bool
	requireNoticed := func(move string, config *pgx.ConnConfig) {
		moved.Store(false)
		conn, err := pgx.ConnectConfig(t.Context(), config)
		testserver.Must(t, err)
		defer conn.Close(t.Context())
		require.Equal(t, "before "+move, isAsGoodAsNew(t.Context(), conn), true)
		moved.Store(true)
		require.Equal(t, "after "+move, isAsGoodAsNew(t.Context(), conn), false)
	}

	named, err := ParseConfig(old.URL)
	testserver.Must(t, err)
	named.ConnConfig.LookupFunc = func(_ context.Context, host string) ([]string, error) {
		if moved.Load() {
			return []string{"127.0.0.2"}, nil
		}
		return []string{host}, nil
	}
	requireNoticed("the name moves", named.ConnConfig)

	proxy := testserver.NewProxy(t, "127.0.0.1:"+strconv.Itoa(old.Port), func(_ bool, piece []byte) ([]byte, error) { return piece, nil })
	proxied, err := ParseConfig(successor.URL)
	testserver.Must(t, err)
	dial := proxied.ConnConfig.DialFunc
	proxied.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		if !moved.Load() {
			address = proxy
		}
		return dial(ctx, network, address)
	}
	requireNoticed("a proxy turns to another server", proxied.ConnConfig)
}

func TestSnapshotShowsEveryTransactionThatHasEnded(t *testing.T) {
	for _, c := range []struct {
		earlier, later string
		ignored        []uint32
		want           bool
	}{
		{"10:10:", "10:10:", nil, true},
		{"10:10:", "11:11:", nil, false},
		{"10:10:", "11:11:", []uint32{10}, true},
		{"10:10:", "12:12:", []uint32{10}, false},
		{"10:10:", "10:12:10", []uint32{11}, true},
		{"10:10:", "10:12:10", []uint32{10}, false},
		{"10:13:10,11", "10:13:10", nil, false},
		{"10:13:10,11", "10:14:10", []uint32{13}, false},
		{"10:10:", "11:11:", []uint32{9}, false},
		{"10:10:", "8:8:", nil, false},
	} {
		earlier, err := ParseSnapshot(c.earlier)
		testserver.Must(t, err)
		later, err := ParseSnapshot(c.later)
		testserver.Must(t, err)
		if got := later.AddsOnly(earlier, c.ignored); got != c.want {
			t.Errorf("%s adds only %v to %s: got %v", c.later, c.ignored, c.earlier, got)
		}
	}
}
