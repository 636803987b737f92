package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/test/require"
)

func TestAPausedSinkLosesNothingAcrossARestartAndDelaysNoOther(t *testing.T) {
	onSlotAndTriggers(t, func(t *testing.T, p *pipeline) {
		other := testserver.NewRedis(t)
		p.set("SINK_CONFIG", `
redis_stream: {sync_all: true}
sinks: {other: {type: redis_stream, url: "`+other.URL+`", max_stream_len: 0, sync_all: true}}`)
		relay := p.start()
		require.Contains(t, p.run(1, "relay pause redis"), `no such sink as "redis"`, "redis-stream")
		p.insertWide(1, 500)
		require.Contains(t, p.run(0, "relay pause redis-stream --json"), `"paused":true`)
		written := p.redis.Length(tStream)

		// Each of these is more than a queue holds.
		p.insertWide(501, 1200)
		relay.Stop(syscall.SIGKILL)
		relay = p.start()
		p.insertWide(1201, 2000)
		testserver.Until(t, "the other sink has every row", func() bool { return other.Length(tStream) == 2000 })
		require.Equal(t, "the events since the pause", p.redis.Length(tStream), written)
		require.Equal(t, "the temporary slots", p.pg.Int(`SELECT count(*) FROM pg_replication_slots WHERE temporary`), 0)
		relay.AwaitReady()
		relay.AwaitMetric(`cdc_sink_paused{sink="redis-stream"}`, 1)
		require.Contains(t, p.run(2, "relay status --check"), "paused for")
		require.Contains(t, p.run(0, "relay explain t 2000"), "the sink has been paused since")
		p.requireDiagnosis(0, "warn redis-stream: relay resume redis-stream")

		requireAnswer(t, relay, "POST /sinks/resume", `{"sink":"redis-stream"}`, http.StatusOK, `"paused":false`)
		p.requireRows(2000)
		require.Contains(t, p.run(0, "relay resume redis-stream"), "was not paused")
	})
}

func TestAReplayWaitsWhileItsSinkIsPaused(t *testing.T) {
	p := newPipeline(t)
	_, since := p.startWithWindow("1h")
	p.insert(1, 3)
	p.settle()
	p.run(0, "relay pause redis-stream")
	p.run(0, "relay replay redis-stream --no-wait --since", since)
	testserver.Until(t, "the replay waits", func() bool { return strings.Contains(p.run(0, "relay replay"), "the sink is paused") })
	require.Contains(t, p.run(0, "relay status"), "Replay 1", "the sink is paused")
	require.Contains(t, p.run(1, "relay upgrade prepare"), "relay resume redis-stream")
	require.Equal(t, "the events", p.redis.Length(tStream), 3)
	p.run(0, "relay resume redis-stream")
	p.awaitLength(tStream, 6)
}

func TestNothingTouchesAPausedSinkWhileItsServerIsDown(t *testing.T) {
	p := newPipeline(t)
	documents := testserver.NewRedisJSON(t)
	p.set("REDIS_JSON_URL", documents.URL, "CDC_RESYNC_PATIENCE", "200ms", "CDC_BACKFILL_MODE", "auto")
	p.insert(1, 3)
	relay := p.start()
	p.awaitBackfills(1)
	requireAnswer(t, relay, "POST /sinks/pause", `{"sink":"redis-json"}`, http.StatusOK, `"paused":true`)
	documents.Stop(syscall.SIGTERM)

	p.pg.Exec(`ALTER TABLE t ADD added int DEFAULT 7; DELETE FROM t WHERE id = 1`)
	relay.AwaitLog("the table is syncing")
	require.Contains(t, p.run(1, "relay backfill verify"), "relay resume redis-json")
	require.Contains(t, p.run(1, "relay backfill --table public.t"), "once you run relay resume")
	relay.AwaitReady()
	require.Equal(t, "failed attempts", relay.Metric(`cdc_retry_attempts_total{sink="redis-json"}`), 0)

	documents.Start()
	p.run(0, "relay resume redis-json")
	p.awaitInSync()
	require.Contains(t, p.run(0, "relay backfill verify"), "No drift")
}

// awaitInSync waits for relay status --check to pass.
func (p *pipeline) awaitInSync() {
	p.t.Helper()
	p.settle()
	testserver.Until(p.t, "every table is in sync", func() bool { return p.spawn("relay status --check").Wait() == 0 })
}

func TestSkipParksOnlyTheEventThatASinkIsStuckAt(t *testing.T) {
	p := newPipeline(t)
	hook := testserver.NewReceiver(t)
	p.set("REDIS_URL", "", "WEBHOOK_URL", hook.URL, "SINK_CONFIG", `webhook: {tables: {t: {mask: {body: redact}}}}`)
	relay := p.start()
	require.Contains(t, p.run(1, "relay skip webhook"), "not stuck at an event")

	hook.Answer(func(post testserver.Post, reply http.Header) int {
		if strings.Contains(post.Body, `"n":13`) {
			reply.Set("Retry-After", "3600")
			return http.StatusServiceUnavailable
		}
		return http.StatusOK
	})
	p.pg.Exec(`INSERT INTO t VALUES (1, 13, 'secret'), (2, 13, ''), (3, 0, '')`)
	relay.AwaitNotReady("503")
	first := require.JSON[struct {
		Event string `json:"event_id"`
	}](t, p.spawnOutput("relay skip webhook --json")).Event

	// The sink is now stuck at the next event, which a repeated request must leave alone.
	request := fmt.Sprintf(`{"sink":"webhook","event_id":%q}`, first)
	requireAnswer(t, relay, "POST /sinks/skip", request, http.StatusOK, `"parked":true`)
	require.Equal(t, "the dead letters", len(p.deadLetters()), 1)
	require.Contains(t, p.run(0, "relay dlq show webhook:"+first), "skipped on request", "503", "[REDACTED]")

	// A skip that is asked for while no relay runs is carried out by the next.
	p.pg.Await(`SELECT coalesce(steering -> 'webhook' -> 'stuck' ->> 'event' LIKE '%:2', false) FROM walrelay.pipelines`)
	relay.Stop(syscall.SIGKILL)
	p.awaitSlotFree()
	require.Contains(t, p.run(0, "relay skip webhook"), "No relay has got to event")
	p.start()
	p.requireParked("webhook 1", "webhook 2")
	require.Equal(t, "the posts", operations(p.posted(hook)), "INSERT t 3")
}

// spawnOutput runs a program that must succeed, and returns its standard output.
func (p *pipeline) spawnOutput(commandLine string) string {
	p.t.Helper()
	process := p.spawn(commandLine)
	code := process.Wait()
	require.Equal(p.t, commandLine+": "+process.Stderr.String(), code, 0)
	return process.Stdout.String()
}

func TestDeadSinksCannotTakeTheWALPastItsBudget(t *testing.T) {
	const budget = 8 << 20
	const retained = `(SELECT (pg_current_wal_lsn() - min(restart_lsn))::int8 FROM pg_replication_slots)`
	p := newPipeline(t, "max_slot_wal_keep_size = 100MB")
	hook, documents := testserver.NewReceiver(t), testserver.NewRedisJSON(t)
	p.requireDiagnosis(0, "warn WAL budget: set CDC_WAL_BUDGET to 50MB")
	p.set("CDC_WAL_BUDGET", "8MB", "CDC_BACKFILL_MODE", "auto", "SINK_CONFIG", `
redis_stream: {tables: {t: {drop_columns: [body]}}}
sinks:
  hook: {type: webhook, url: "`+hook.URL+`", tables: {t: {drop_columns: [body]}}}
  documents: {type: redis_json, url: "`+documents.URL+`", tables: {t: {drop_columns: [body]}, gone: }}`)
	p.pg.Exec(`CREATE TABLE gone (id int PRIMARY KEY); INSERT INTO gone VALUES (1), (2)`)
	p.requireDiagnosis(0, "ok WAL budget: 8MiB")
	relay := p.start()
	p.awaitInSync()
	hook.AnswerWith(http.StatusServiceUnavailable)
	documents.Stop(syscall.SIGTERM)
	p.pg.Exec(`DELETE FROM gone WHERE id = 1`)

	// How fast the relay reacts is a matter for a benchmark. Here the writer waits whenever it has got a little ahead.
	rows, start := 0, p.walEnd()
	for p.pg.Is(`SELECT pg_current_wal_lsn() - $1::text::pg_lsn < $2`, start, 10*budget) {
		p.insertWide(rows+1, rows+100)
		rows += 100
		if kept := p.pg.Int(`SELECT ` + retained); kept >= 2*budget {
			t.Fatalf("the slots keep %d bytes", kept)
		}
		p.pg.Await(`
			SELECT `+retained+` < $1 OR pg_current_wal_lsn() - confirmed_flush_lsn < $2
			FROM pg_replication_slots WHERE slot_name = $3`, budget*5/4, budget/2, slot)
	}
	p.awaitLength(tStream, rows)
	requireSequence(t, p.events(tStream), rows)

	hook.AnswerWith(http.StatusOK)
	documents.Start()
	relay.Stop(syscall.SIGKILL)
	relay = p.launch()
	relay.AwaitNotReady("sink hook missed the changes between")
	relay.AwaitMetric(`cdc_sink_gap{sink="hook"}`, 1)
	relay.AwaitMetric(`cdc_sync_tables{sink="hook",state="stale"}`, 1)
	p.insert(rows+1, rows+1)
	p.settle()
	require.Contains(t, p.run(1, "relay doctor"), "CDC_WAL_BUDGET", "relay accept-gap")

	// The recorded range covers exactly what the sink did not get.
	bound := func(key string) change.Position {
		position, err := change.ParsePosition(p.pg.Text(`SELECT steering -> 'hook' -> 'gap' ->> $1 FROM walrelay.pipelines`, key))
		testserver.Must(t, err)
		return position
	}
	from, to, posts := bound("from"), bound("to"), strings.Join(hook.Accepted(), "")
	for _, event := range p.events(tStream) {
		position, _ := change.ParsePosition(event.ID)
		isInGap := position.After(from) && to.After(position)
		require.Equal(t, "whether the sink got "+event.ID, strings.Contains(posts, `"`+event.ID+`"`), !isInGap)
	}

	testserver.Until(t, "the documents are in sync", func() bool {
		return relay.Metric(`cdc_sync_tables{sink="documents",state="in_sync"}`) == 2
	})
	require.Contains(t, p.run(0, "relay backfill verify"), "No drift")
	require.Contains(t, p.run(0, "relay accept-gap --sink hook"), "Accepted: sink hook missed")
	relay.AwaitReady()
}

func TestASinkIsGivenUpAgainUntilTheServerHasFreedTheWAL(t *testing.T) {
	// Before PostgreSQL 16 it takes a spare slot to prompt the server. Without one, the first try frees nothing.
	p := newPipeline(t, "max_replication_slots = 1")
	p.set("CDC_WAL_BUDGET", "2MB")
	relay := p.start()
	p.run(0, "relay pause redis-stream")
	p.insertWide(1, 1000)
	relay.AwaitLog("were given up")

	testserver.Until(t, "the slot within the budget", func() bool {
		p.pg.Exec(`CHECKPOINT`) // This writes the record that the server otherwise writes every 15 seconds.
		return p.pg.Is(`SELECT pg_current_wal_lsn() - restart_lsn < 2 * 2^20 FROM pg_replication_slots`)
	})
}

func TestABacklogPastTheBudgetCostsAHealthySinkNothing(t *testing.T) {
	p := newPipeline(t)
	p.set("CDC_WAL_BUDGET", "2MB")
	p.stop(p.start())
	p.insertWide(1, 2000)
	relay := p.start()
	p.requireRows(2000)

	// A sink that is alone, and paused, holds up the shared stream no more than it does the slot.
	p.run(0, "relay pause redis-stream")
	p.insertWide(2001, 3000)
	relay.AwaitLog("were given up")
	relay.AwaitNotReady("sink redis-stream missed the changes")
	p.pg.Await(`SELECT pg_current_wal_lsn() - restart_lsn < 2 * 2^20 FROM pg_replication_slots WHERE slot_name = $1`, slot)
	p.run(0, "relay resume redis-stream")
	p.awaitEndOfGap(func() int { return p.redis.Length(tStream) })
	requireAnswer(t, relay, "POST /sinks/accept-gap", `{"sink":"redis-stream"}`, http.StatusOK, "CDC_WAL_BUDGET")
	relay.AwaitReady()
}

// awaitEndOfGap inserts rows until a sink takes one. Until then its gap may grow, and would be reported again if accepted.
func (p *pipeline) awaitEndOfGap(countEvents func() int) {
	p.t.Helper()
	before, id := countEvents(), 0
	testserver.Until(p.t, "the sink taking changes again", func() bool {
		id--
		p.insert(id, id)
		return countEvents() > before
	})
}

func TestNoSinkIsGivenUpForWALThatSomethingElseHolds(t *testing.T) {
	const budget = 8 << 20
	p := newPipeline(t)
	hook := testserver.NewReceiver(t)
	p.set("CDC_WAL_BUDGET", "8MB", "REDIS_URL", "", "WEBHOOK_URL", hook.URL)
	relay := p.start()

	// The stream stalls, and the relay sees the lag grow.
	sender := p.pg.Int(`SELECT active_pid FROM pg_replication_slots`)
	testserver.Must(t, syscall.Kill(sender, syscall.SIGSTOP))
	commit := p.begin(`INSERT INTO t VALUES (0)`)
	for i := range 2 {
		p.insertWide(1000*i+1, 1000*i+1000)
		relay.AwaitMetric(`cdc_sink_lag_bytes{sink="webhook"}`, float64((i+1)*budget))
	}
	testserver.Must(t, syscall.Kill(sender, syscall.SIGCONT))
	p.settle()

	// The open transaction now holds more than the budget, and the sink more than half of it.
	p.run(0, "relay pause webhook")
	p.insertWide(2001, 2500)
	relay.AwaitMetric(`cdc_sink_lag_bytes{sink="webhook"}`, budget/2)
	p.run(0, "relay resume webhook")
	p.settle()
	commit("")
	p.settle()
	require.Equal(t, "the posts", len(hook.Accepted()), 2501)
	relay.AwaitReady()
}

func TestAFormerLeaderReportsNoPauseOrFailureOnceItStandsBy(t *testing.T) {
	const paused = `cdc_sink_paused{sink="redis-stream"}`
	p := newPipeline(t)
	p.addWebhook().AnswerWith(http.StatusServiceUnavailable)
	former := p.start()
	p.run(0, "relay pause redis-stream")
	former.AwaitMetric(paused, 1)
	p.insert(1, 1)
	former.AwaitNotReady("503")

	former.Signal(syscall.SIGSTOP)
	p.pg.Exec(`SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots`)
	p.launch().AwaitNotReady("503").AwaitMetric(paused, 1)
	former.Signal(syscall.SIGCONT)
	former.AwaitNotReady("standing by")
	require.Equal(t, "the former leader's metric", former.Metric(paused), 0)
	_, stats := former.Get("/api/stats")
	if strings.Contains(stats, `"healthy":false`) || strings.Contains(stats, `"event_id"`) {
		t.Fatalf("the former leader still reports a failure: %s", stats)
	}
}
