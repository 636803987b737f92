package postgres

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/pkg/login"
	"github.com/walrelay/walrelay/test/require"
)

func TestHookIsToldOfTheHostThatAnsweredAndOfARefusal(t *testing.T) {
	t.Parallel()
	pg := testserver.NewPostgres(t)
	url := fmt.Sprintf("postgres://ann:secret@down.test:%d,up.test:%d/app?sslmode=disable", testserver.FreePort(t), pg.Port)
	config, err := pgconn.ParseConfig(url)
	testserver.Must(t, err)
	config.LookupFunc = func(_ context.Context, host string) ([]string, error) {
		return map[string][]string{"up.test": {"127.0.0.1"}}[host], nil
	}
	var attempts []login.Attempt
	logInThrough(login.Func(func(_ context.Context, attempt login.Attempt) (login.Credentials, error) {
		attempts = append(attempts, attempt)
		if attempt.Refused {
			return login.Credentials{User: "postgres"}, nil
		}
		return attempt.Given, nil
	}), url, config)

	_, err = pgconn.ConnectConfig(t.Context(), config.Copy())
	require.Contains(t, fmt.Sprint(err), `role "ann" does not exist`)
	conn, err := pgconn.ConnectConfig(t.Context(), config.Copy())
	testserver.Must(t, err)
	testserver.Must(t, conn.Close(t.Context()))
	want := login.Attempt{URL: url, Given: login.Credentials{User: "ann", Password: "secret"}, Host: "up.test", Port: uint16(pg.Port)}
	require.Equal(t, "the first attempt", attempts[0], want)
}

func TestWatchdogLogsInThroughTheHook(t *testing.T) {
	t.Parallel()
	pg := testserver.NewPostgres(t)
	pool, err := NewPool(pg.URLFor("nobody", "app"), login.Func(func(context.Context, login.Attempt) (login.Credentials, error) {
		return login.Credentials{User: "postgres"}, nil
	}))
	testserver.Must(t, err)
	t.Cleanup(pool.Close)
	var waits Waits
	startQuery(t, pool.Pool, &waits, `SELECT pg_sleep(600)`)
	awaitReport(t, &waits, "busy (PgSleep)")
}

// announcingOwnPID returns the URL of a proxy that, like Neon's, changes nothing but the process id that the server announces.
func announcingOwnPID(t *testing.T, pg *testserver.Postgres) string {
	const backendKeyData = "K\x00\x00\x00\x0c"
	proxy := testserver.NewProxy(t, fmt.Sprint("127.0.0.1:", pg.Port), func(toServer bool, piece []byte) ([]byte, error) {
		if at := strings.Index(string(piece), backendKeyData); at >= 0 && !toServer {
			copy(piece[at+len(backendKeyData):], "\x7f\x00\x00\x01")
		}
		return piece, nil
	})
	return "postgres://postgres@" + proxy + "/app"
}

func TestNeonsProxyIsNoPoolerAndItsPoolerIs(t *testing.T) {
	t.Parallel()
	neon, other := testserver.NewPostgres(t, "neon.timeline_id = 'a1'"), testserver.NewPostgres(t)
	for name, c := range map[string]struct {
		url    string
		pooled bool
	}{
		"Neon's proxy":     {announcingOwnPID(t, neon), false},
		"Neon's pooler":    {neon.NewPooler("transaction"), true},
		"an unknown proxy": {announcingOwnPID(t, other), true},
	} {
		conn, err := openPool(t, c.url).Acquire(t.Context())
		testserver.Must(t, err)
		var pid uint32
		testserver.Must(t, conn.QueryRow(t.Context(), `SELECT pg_backend_pid()`).Scan(&pid))
		raw := conn.Conn().PgConn()
		conn.Release()
		require.Equal(t, name+" announces the server's id", raw.PID() == pid, false)
		require.Equal(t, name+" is a pooler", Pooled(raw), c.pooled)
		require.Equal(t, "the watchdog knows the process behind "+name, BackendOf(raw).PID() == pid, !c.pooled)
	}
}

func TestStandbysSnapshotIsNotSureOfATransactionThatWasRunning(t *testing.T) {
	t.Parallel()
	primary := testserver.NewPostgres(t)
	standby := primary.NewStandby()
	primary.Exec(`CREATE TABLE before ()`)
	before := uint32(primary.Int(`SELECT xmin::text::int FROM pg_class WHERE relname = 'before'`))
	conn := primary.Connect()
	_, err := conn.Exec(t.Context(), `BEGIN; CREATE TABLE running ()`)
	testserver.Must(t, err)
	var running uint32
	testserver.Must(t, conn.QueryRow(t.Context(), `SELECT pg_current_xact_id()::text::int`).Scan(&running))
	primary.Exec(`CREATE TABLE after ()`)
	standby.Await(`SELECT count(*) = 1 FROM pg_class WHERE relname = 'after'`)

	for name, server := range map[string]*testserver.Postgres{"primary": primary, "standby": standby} {
		snapshot, err := ParseSnapshot(server.Text(`SELECT pg_current_snapshot()::text`))
		testserver.Must(t, err)
		require.Equal(t, "the "+name+" seems to see it", snapshot.Sees(running), server == standby)
		require.Equal(t, "the "+name+" surely sees it", snapshot.SurelySees(running), false)
		require.Equal(t, "the "+name+" surely sees an earlier one", snapshot.SurelySees(before), true)
	}
}
