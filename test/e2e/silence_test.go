package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/test/harness"
	"github.com/walrelay/walrelay/test/require"
)

const (
	goneSilent = "a connection to PostgreSQL has gone silent"
	streamLag  = `cdc_sink_lag_seconds{sink="redis-stream"}`
)

// withEachSource runs a test on pgoutput and on triggers.
func withEachSource(t *testing.T, test func(*testing.T, *pipeline)) {
	t.Parallel()
	t.Run("pgoutput", func(t *testing.T) { test(t, newPipeline(t)) })
	t.Run("triggers", func(t *testing.T) { test(t, newTriggered(t)) })
}

// addSilencer routes the source's connections through a proxy. Each query sends its text, so that the proxy can tell whose it is.
func (p *pipeline) addSilencer() *testserver.Silencer {
	silencer, url := p.pg.NewSilencer()
	p.set("DATABASE_URL", url+"?default_query_exec_mode=cache_describe", "STATE_DATABASE_URL", p.pg.URL)
	return silencer
}

// requireStallShows commits the second row, which a silent stream leaves unread.
func (p *pipeline) requireStallShows(relay *harness.Relay) {
	p.t.Helper()
	p.insert(2, 2)
	relay.AwaitMetric(streamLag, 2)
	relay.AwaitNotReady(goneSilent)
}

func (p *pipeline) awaitNoLag(relay *harness.Relay) {
	p.t.Helper()
	testserver.Until(p.t, "the lag at 0", func() bool { return relay.Metric(streamLag) == 0 })
}

func TestSilentReplicationIsShownAndReconnected(t *testing.T) {
	for _, timeout := range []string{"60s", "0"} {
		t.Run("wal_sender_timeout="+timeout, func(t *testing.T) {
			p := newPipeline(t, "wal_sender_timeout = "+timeout)
			silencer := p.addSilencer()
			relay := p.start()
			p.insert(1, 1)
			p.requireRows(1)

			silencer.Links("replication")[0].Silence()
			p.requireStallShows(relay)
			p.requireRows(2)
			relay.AwaitReady()
			p.awaitNoLag(relay)
		})
	}
}

func TestSenderThatNeverHeardItsConnectionCloseIsEnded(t *testing.T) {
	p := newPipeline(t, "wal_sender_timeout = 0")
	silencer := p.addSilencer()
	p.start()
	silencer.Links("replication")[0].SilenceServer()
	p.insert(1, 1)
	p.requireRows(1)
}

// freezeSender stops the WAL sender until resume is called or the test ends, and returns its process id.
func (p *pipeline) freezeSender() (sender int, resume func()) {
	p.t.Helper()
	sender = p.pg.Int(`SELECT active_pid FROM pg_replication_slots`)
	resume = func() { _ = syscall.Kill(sender, syscall.SIGCONT) }
	p.t.Cleanup(resume)
	// A sender that was stopped in the middle of its work could not be told from a busy one.
	testserver.Until(p.t, "the sender stopped while idle", func() bool {
		resume()
		p.pg.Await(`SELECT wait_event_type = 'Client' FROM pg_stat_activity WHERE pid = $1`, sender)
		testserver.Must(p.t, syscall.Kill(sender, syscall.SIGSTOP))
		return p.pg.Is(`SELECT wait_event_type = 'Client' FROM pg_stat_activity WHERE pid = $1`, sender)
	})
	return sender, resume
}

func TestStoppedSenderIsShownAndReplaced(t *testing.T) {
	p := newPipeline(t)
	relay := p.start()
	p.insert(1, 1)
	p.requireRows(1)

	sender, resume := p.freezeSender()
	p.requireStallShows(relay)
	relay.AwaitNotReady(fmt.Sprintf("see whether process %d is stopped", sender))

	resume()
	p.requireRows(2)
	relay.AwaitReady()
}

// The sender is kept from answering by a lock on a catalog that only it reads here. To the relay that is a long decode.
func TestBusySenderIsShownAndNotCutOff(t *testing.T) {
	p := newPipeline(t, "wal_sender_timeout = 0")
	p.pg.Exec(`CREATE TYPE mood AS ENUM ('calm'); CREATE TABLE moods (id int PRIMARY KEY, mood mood)`)
	relay := p.start()
	sender := p.pg.Int(`SELECT active_pid FROM pg_replication_slots`)
	commitRow := p.begin(`INSERT INTO moods VALUES (1, 'calm')`)
	unlock := p.begin(`LOCK pg_enum`)
	commitRow("")

	relay.AwaitNotReady("waiting for a lock on table pg_catalog.pg_enum")
	relay.AwaitMetric(streamLag, 13) // A silent connection has been closed by then.
	unlock("")
	p.requireEvents("cdc:public:moods", `INSERT moods null {"id":1,"mood":"calm"}`)
	relay.AwaitReady()
	require.Equal(t, "the sender", p.pg.Int(`SELECT active_pid FROM pg_replication_slots`), sender)
}

func TestSilentTriggerReaderGivesWayToItsStandby(t *testing.T) {
	p := newTriggered(t)
	silencer := p.addSilencer()
	first := p.start()
	standby := p.launch("DATABASE_URL", p.pg.URL).AwaitNotReady("standing by")
	p.insert(1, 1)
	p.requireRows(1)

	silencer.SilenceNext("WITH known AS")
	testserver.Until(t, "the reader silenced", silencer.Sprung)
	p.requireStallShows(first)
	standby.AwaitReady()
	p.requireRows(2)

	p.stop(standby)
	first.AwaitReady()
	p.insert(3, 3)
	p.requireRows(3)
	p.awaitNoLag(first)
}

// A process that is stopped in the middle of a query looks busy for good.
func TestTriggerReaderWhoseServerProcessIsStoppedGivesWay(t *testing.T) {
	p := newTriggered(t)
	first := p.start("CDC_TRIGGER_POLL_INTERVAL", "100ms")
	standby := p.launch().AwaitNotReady("standing by")

	const reader = `SELECT pid FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE '%WITH known AS%'`
	unlock := p.begin(`LOCK ` + logSchema + `.walrelay_log`)
	p.pg.Await(`SELECT EXISTS (` + reader + `)`)
	process := p.pg.Int(reader)
	testserver.Must(t, syscall.Kill(process, syscall.SIGSTOP))
	t.Cleanup(func() { _ = syscall.Kill(process, syscall.SIGCONT) })
	unlock("")

	p.insert(1, 1)
	first.AwaitLog("a query of the log has had no answer")
	standby.AwaitReady()
	p.requireRows(1)
}

func TestSilentTableWatcherAndBackfillAreShownAndReconnected(t *testing.T) {
	withEachSource(t, func(t *testing.T, p *pipeline) {
		p.insert(1, 10)
		p.set("CDC_BACKFILL_LAUNCHER", "none")
		relaySilencer := p.addSilencer()
		relay := p.start()
		relaySilencer.SilenceNext("relrowsecurity")

		jobSilencer := p.addSilencer()
		jobSilencer.SilenceNext("IN ACCESS SHARE MODE")
		job := p.spawn("backfill-job --table t")

		relay.AwaitNotReady(goneSilent)
		require.Equal(t, "the job's exit code", job.Wait(), 0)
		require.Contains(t, job.Stderr.String(), goneSilent)
		require.Equal(t, "rows", len(reads(p.events(tStream))), 10)
		relay.AwaitReady()
	})
}

// lockTable returns how a wait for the lock is described, and what releases it.
func (p *pipeline) lockTable() (description string, unlock func()) {
	commit := p.begin(`LOCK t`)
	pid := p.pg.Int(`SELECT pid FROM pg_locks WHERE relation = 't'::regclass AND mode = 'AccessExclusiveLock'`)
	return fmt.Sprint("waiting for a lock on table public.t, behind server process ", pid), func() { commit("") }
}

func TestLockThatHoldsUpAFetchOfToastIsShown(t *testing.T) {
	withEachSource(t, func(_ *testing.T, p *pipeline) {
		documents := p.addRedisJSON()
		p.set("SINK_CONFIG", `redis_json: {tables: {t: {filter: "new.n == 0"}}}`)
		relay := p.start()
		p.pg.Exec(`INSERT INTO t VALUES (1, 1, ` + big + `)`)
		p.settle()
		p.stop(relay)
		p.pg.Exec(`UPDATE t SET n = 0`)
		want := map[string]string{"1": `{"id":1,"n":0,"body":BIG}`}

		// The relay is started first, since its checks at startup may need the table too.
		documents.Signal(syscall.SIGSTOP)
		relay = p.launch()
		relay.AwaitLog(`"msg":"streaming"`)
		wait, unlock := p.lockTable()
		documents.Signal(syscall.SIGCONT)
		if p.env["CDC_SOURCE"] == "trigger" {
			p.settle() // A trigger has logged the whole row, so the lock holds up nothing.
		} else {
			relay.AwaitNotReady("sink redis-json: " + wait)
			relay.AwaitMetric(`cdc_sink_lag_seconds{sink="redis-json"}`, 2)
		}
		unlock()
		p.settle()
		relay.AwaitReady()
		p.requireDocuments("RedisJSON", documents.Documents("cdc:public:t:"), want)
	})
}

func TestBackfillWaitsForALockAndSaysSo(t *testing.T) {
	withEachSource(t, func(t *testing.T, p *pipeline) {
		p.insert(1, 10)
		p.set("CDC_BACKFILL_LAUNCHER", "none")
		p.start()
		wait, unlock := p.lockTable()
		// With one connection, the wait leaves the job none for asking whether a relay streams.
		p.set("DATABASE_URL", p.pg.URL+"?pool_max_conns=1", "STATE_DATABASE_URL", p.pg.URL, "CDC_BACKFILL_RELAY_WAIT", "2s")
		job := p.spawn("backfill-job --table t")
		job.Await(func() error {
			if !strings.Contains(job.Stderr.String(), wait) {
				return fmt.Errorf("the job's log lacks %q:\n%s", wait, job.Stderr.String())
			}
			return nil
		})
		// A job that could not ask would have given up by now.
		p.pg.Await(`SELECT bool_or(waitstart < now() - interval '7 s') FROM pg_locks WHERE relation = 't'::regclass`)
		unlock()
		require.Equal(t, "the job's exit code", job.Wait(), 0)
		require.Equal(t, "rows", len(reads(p.events(tStream))), 10)
	})
}

func TestIdleDatabaseHasNoLagAndKeepsItsStream(t *testing.T) {
	withEachSource(t, func(t *testing.T, p *pipeline) {
		relay := p.start("CDC_STANDBY_TIMEOUT", "1h", "CDC_TRIGGER_POLL_INTERVAL", "1h")
		// An open transaction's WAL is flushed in whole pages, which no stream can reach, and none of it is committed.
		p.begin(`INSERT INTO t (id) SELECT generate_series(1, 1000)`)
		began := p.pg.Text(`SELECT now()::text`)
		testserver.Until(t, "more quiet than closes a silent connection", func() bool {
			require.Equal(t, "the lag", relay.Metric(streamLag), 0)
			return p.pg.Is(`SELECT now() > $1::text::timestamptz + interval '13 s'`, began)
		})
		require.Equal(t, "sessions", strings.Count(relay.Stderr.String(), `"msg":"streaming"`), 1)
	})
}
