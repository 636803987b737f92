package postgres

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/walrelay/walrelay/internal/testserver"
)

func TestMain(m *testing.M) {
	lookInterval = 200 * time.Millisecond
	m.Run()
}

func openPool(t *testing.T, url string) *pgxpool.Pool {
	pool, err := NewPool(url, nil)
	testserver.Must(t, err)
	t.Cleanup(pool.Close)
	return pool.Pool
}

// startQuery runs sql in the background. Its waits go to waits, and its outcome to the channel.
func startQuery(t *testing.T, pool *pgxpool.Pool, waits *Waits, sql string) <-chan error {
	ctx := waits.Collect(t.Context(), slog.New(slog.DiscardHandler))
	outcome := make(chan error, 1)
	go func() {
		_, err := pool.Exec(ctx, sql)
		outcome <- err
	}()
	return outcome
}

func awaitReport(t *testing.T, waits *Waits, phrase string) {
	t.Helper()
	testserver.Await(t, func() error {
		if report := fmt.Sprint(waits.Failure()); !strings.Contains(report, phrase) {
			return fmt.Errorf("the report is %q, want %q", report, phrase)
		}
		return nil
	})
}

func TestLongQueryIsReportedAndLeftToFinish(t *testing.T) {
	for name, c := range map[string]struct {
		url    func(*testserver.Postgres) string
		report string
	}{
		"direct": {func(pg *testserver.Postgres) string { return pg.URL }, "busy (PgSleep)"},
		"pooled": {func(pg *testserver.Postgres) string { return pg.NewPooler("transaction") }, "busy (PgSleep)"},
		"under another role, with no tracking": {func(pg *testserver.Postgres) string {
			pg.Exec(`CREATE ROLE team; CREATE ROLE ann LOGIN IN ROLE team; ALTER ROLE ann SET role = team;
				ALTER ROLE ann SET track_activities = off`)
			return pg.URLFor("ann", "app")
		}, "busy (PgSleep)"},
		"with no connection to spare": {func(pg *testserver.Postgres) string {
			pg.Exec(`CREATE ROLE ann LOGIN CONNECTION LIMIT 1`)
			return pg.URLFor("ann", "app")
		}, "too many connections"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pg := testserver.NewPostgres(t)
			var waits Waits
			outcome := startQuery(t, openPool(t, c.url(pg)), &waits, `SELECT pg_sleep(600)`)
			awaitReport(t, &waits, c.report) // This takes more looks than it does to close a silent connection.
			pg.Exec(`SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'`)
			const canceled = "57014"
			if err := <-outcome; !HasCode(err, canceled) {
				t.Fatalf("the query ended with %v", err)
			}
			awaitReport(t, &waits, "<nil>")
		})
	}
}

func TestSilentConnectionIsClosedAndItsTransactionEnded(t *testing.T) {
	t.Parallel()
	pg := testserver.NewPostgres(t)
	silencer, url := pg.NewSilencer()
	pool := openPool(t, url)
	tx, err := pool.Begin(t.Context())
	testserver.Must(t, err)
	defer func() { _ = tx.Rollback(t.Context()) }()
	_, err = tx.Exec(t.Context(), `SELECT pg_advisory_xact_lock(1)`)
	testserver.Must(t, err)

	silencer.SilenceNext("lost")
	_, err = tx.Exec(t.Context(), `SELECT 'lost'`)
	if _, silent := errors.AsType[*SilenceError](err); !silent {
		t.Fatalf("the query ended with %v", err)
	}
	_, err = pool.Exec(t.Context(), `SELECT pg_advisory_xact_lock(1)`)
	testserver.Must(t, err)
}

func TestSilenceIsNoticedBehindAPoolerAndBeforeTheFirstAnswer(t *testing.T) {
	for _, lost := range []string{"'lost'", "client_encoding"} {
		t.Run(lost, func(t *testing.T) {
			t.Parallel()
			pooler := testserver.NewPostgres(t).NewPooler("transaction")
			address := strings.TrimSuffix(strings.TrimPrefix(pooler, "postgres://postgres@"), "/app")
			silencer := testserver.NewSilencer(t, address)
			silencer.SilenceNext(lost)
			_, err := openPool(t, strings.Replace(pooler, address, silencer.Address, 1)).Exec(t.Context(), `SELECT 'lost'`)
			if _, silent := errors.AsType[*SilenceError](err); !silent {
				t.Fatalf("the query ended with %v", err)
			}
		})
	}
}

func TestLockWaitNamesTheTableAndTheBlockerAndLeavesRoomForUrgentQueries(t *testing.T) {
	t.Parallel()
	pg := testserver.NewPostgres(t)
	pg.Exec(`CREATE TABLE t ()`)
	blocker := pg.Connect()
	_, err := blocker.Exec(t.Context(), `BEGIN; LOCK t`)
	testserver.Must(t, err)

	pool := openPool(t, pg.URL+"?pool_max_conns=1")
	var waits Waits
	outcome := startQuery(t, pool, &waits, `SELECT FROM t`)
	awaitReport(t, &waits, fmt.Sprint("a lock on table public.t, behind server process ", blocker.PgConn().PID()))
	testserver.Must(t, Urgently(t.Context(), pool, func(db Querier) error { return db.QueryRow(t.Context(), `SELECT 1`).Scan(new(int)) }))

	_, err = blocker.Exec(t.Context(), `COMMIT`)
	testserver.Must(t, err)
	testserver.Must(t, <-outcome)
}

func TestWaitOfManyQueriesShowsUntilItIsOver(t *testing.T) {
	t.Parallel()
	var waits Waits
	over := ReportIfLong(waits.Collect(t.Context(), slog.New(slog.DiscardHandler)), errors.New("the cause"))
	awaitReport(t, &waits, "the cause")
	over()
	testserver.Must(t, waits.Failure())
}
