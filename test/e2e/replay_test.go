package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/test/harness"
	"github.com/walrelay/walrelay/test/require"
)

const trailingSlot = `pg_replication_slots WHERE slot_name LIKE 'cdc\_demo\_slot\_replay\_%'`

type replayReport struct {
	ID           int
	State, Note  string
	Sent, Parked int
}

type replaysReport struct {
	Window  struct{ Start, Note string }
	Replays []replayReport
}

func (p *pipeline) replays(relay *harness.Relay) replaysReport {
	_, body := relay.Get("/replay")
	return require.JSON[replaysReport](p.t, body)
}

// startWithWindow starts a relay, and returns the start of its replay window once that has passed.
func (p *pipeline) startWithWindow(length string) (relay *harness.Relay, start string) {
	p.set("CDC_REPLAY_WINDOW", length)
	relay = p.start()
	return relay, p.awaitWindow(relay, "")
}

// awaitWindow returns the window's start, once that is another than before.
func (p *pipeline) awaitWindow(relay *harness.Relay, before string) (start string) {
	testserver.Until(p.t, "the replay window's start", func() bool {
		start = p.replays(relay).Window.Start
		return start != "" && start != before
	})
	p.pg.Await(`SELECT now() > $1::text::timestamptz`, start)
	return start
}

func (p *pipeline) awaitReplay(relay *harness.Relay, holds func(newest replayReport) bool) replayReport {
	var newest replayReport
	relay.Await(func() error {
		newest = p.replays(relay).Replays[0]
		if !holds(newest) {
			return fmt.Errorf("the replay is %+v", newest)
		}
		return nil
	})
	return newest
}

func (p *pipeline) sourceTime() string {
	return p.pg.Text(`SELECT to_char(clock_timestamp() AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')`)
}

func (p *pipeline) streamEntries(stream string) (entries []string) {
	for _, entry := range p.redis.Entries(stream) {
		entries = append(entries, fmt.Sprint(entry.Values))
	}
	return entries
}

func requireSame(t *testing.T, what string, got, want []string) {
	t.Helper()
	require.Equal(t, what, strings.Join(got, "\n"), strings.Join(want, "\n"))
}

func TestReplayEqualsWhatWasFirstSent(t *testing.T) {
	for name, create := range map[string]func(*testing.T, ...string) *pipeline{"slot": newPipeline, "triggers": newTriggered} {
		t.Run(name, func(t *testing.T) {
			p := create(t)
			p.pg.Exec(`CREATE TABLE other (id int PRIMARY KEY)`)
			p.set("SINK_CONFIG", `redis_stream: {sync_all: true, include: [transaction]}`)
			relay, start := p.startWithWindow("1h")
			p.insert(1, 700)
			p.pg.Exec(`INSERT INTO other VALUES (1)`)
			p.settle()
			between := p.sourceTime()
			p.pg.Exec(`UPDATE t SET body = 'secret' WHERE id = 1; DELETE FROM t WHERE id = 2`, `TRUNCATE t`)
			p.settle()
			first := p.streamEntries(tStream)
			require.Equal(t, "the live events", len(first), 703)

			require.Contains(t, p.run(0, "relay replay redis-stream --since", start), "done, 704 sent")
			p.run(0, "relay replay redis-stream --table t --since", start, "--until", between)
			cursor := p.redis.Do("HGET", "cdc:_walrelay:cursor:"+slot, "position")
			require.Equal(t, "the live cursor", fmt.Sprint(cursor), p.events(tStream)[702].ID)
			p.run(0, "relay replay redis-stream --since", between)
			requireSame(t, "the stream", p.streamEntries(tStream), slices.Concat(first, first, first[:700], first[700:]))
			require.Equal(t, "the other table's events", p.redis.Length("cdc:public:other"), 2)

			// The window outlasts the relay, and today's masks apply.
			p.redis.Do("DEL", tStream)
			p.stop(relay)
			p.start("SINK_CONFIG", `redis_stream: {sync_all: true, tables: {t: {mask: {body: redact}}}}`)
			p.run(0, "relay replay redis-stream --since", between)
			p.insert(1, 1)
			p.settle()
			masked := p.streamEntries(tStream)
			require.Equal(t, "the events after a restart", len(masked), 4)
			require.Equal(t, "the secret shows", strings.Contains(masked[0], "secret"), false)
		})
	}
}

func TestReplayReachesSinksThatDeduplicate(t *testing.T) {
	p := newPipeline(t)
	queue := p.addSQS(testserver.SQSOptions{FIFO: true})
	jetStream, broker, receiver := p.addNATS(), p.addKafka(), p.addWebhook()
	p.set("KAFKA_PARTITIONS", "1")
	relay, start := p.startWithWindow("1h")
	p.insert(1, 1)
	p.insert(2, 2)
	p.settle()
	until := p.sourceTime()
	p.insert(3, 3)
	p.settle()
	first := receiver.Accepted()
	for _, sink := range []string{"nats", "kafka", "sqs", "webhook"} {
		request := fmt.Sprintf(`{"sink":%q,"since":%q,"until":%q}`, sink, start, until)
		status, body := relay.Request(http.MethodPost, "/replay", request)
		require.Equal(t, body, status, http.StatusAccepted)
	}
	p.pg.Await(`SELECT count(*) = 4 FROM walrelay.replays WHERE state = 'done' AND sent = 2`)

	twice := slices.Concat(first, first[:2])
	requireSame(t, "JetStream", jetStream.Last("GTC", 5), twice)
	requireSame(t, "Kafka", broker.Payloads("cdc.public.t"), twice)
	cursors := broker.Payloads("cdc._walrelay")
	require.Contains(t, cursors[len(cursors)-1], harness.ParseEvent(t, first[2]).ID)
	requireSame(t, "SQS", slices.Sorted(slices.Values(queue.Bodies())), slices.Sorted(slices.Values(twice)))
	posts := receiver.Posts()
	require.Equal(t, "the event's id", posts[3].Header.Get("X-Gtc-Event-Id"), posts[0].Header.Get("X-Gtc-Event-Id"))
	require.Equal(t, "the delivery's id", posts[3].Header.Get("webhook-id"), posts[0].Header.Get("webhook-id")+":replay-4")
}

func TestReplayOutlastsAKillBesideLiveDelivery(t *testing.T) {
	p := newPipeline(t)
	receiver := p.addWebhook()
	var limit atomic.Int64
	limit.Store(50)
	isReplayed := func(post testserver.Post) bool { return strings.Contains(post.Header.Get("webhook-id"), ":replay-") }
	receiver.Answer(func(post testserver.Post, _ http.Header) int {
		switch id := require.JSON[int64](t, harness.ParseEvent(t, post.Body).Field("id")); {
		case isReplayed(post) && id > limit.Load():
			return http.StatusServiceUnavailable
		case isReplayed(post) && id == 100:
			return http.StatusUnprocessableEntity
		default:
			return http.StatusOK
		}
	})
	p.set("REDIS_URL", "", "WEBHOOK_CONCURRENCY", "1", "CDC_RETRY_BACKOFF_MAX", "100ms", "CDC_CIRCUIT_BREAKER_TIMEOUT", "100ms")
	relay, start := p.startWithWindow("1h")
	p.insert(1, 100)
	p.settle()
	for range 2 {
		replay := require.JSON[replayReport](t, p.run(0, "relay replay webhook --no-wait --json --since", start))
		require.Equal(t, "the replay's id", replay.ID, 1)
	}
	p.awaitReplay(relay, func(r replayReport) bool { return r.Sent == 50 && strings.Contains(r.Note, "503") })
	p.insert(101, 101)
	p.settle()
	relay.AwaitReady()

	relay.Stop(syscall.SIGKILL)
	limit.Store(1000)
	relay = p.start()
	done := p.awaitReplay(relay, func(r replayReport) bool { return r.State == "done" })
	require.Equal(t, "the replay", done, replayReport{ID: 1, State: "done", Sent: 99, Parked: 1})
	var replayed []harness.Event
	for _, post := range receiver.Posts() {
		if isReplayed(post) && post.Status == http.StatusOK {
			replayed = append(replayed, harness.ParseEvent(t, post.Body))
		}
	}
	requireSequence(t, replayed, 99)
	p.requireParked("webhook 100")

	limit.Store(0)
	follower := p.spawn("relay replay webhook --since", start)
	p.pg.Await(`SELECT count(*) = 1 FROM walrelay.replays WHERE state = 'running'`)
	require.Contains(t, p.run(0, "relay replay --cancel 2"), "canceled")
	require.Equal(t, "the exit status of the command that followed it", follower.Wait(), 1)
	p.pg.Await(`SELECT count(*) = 0 FROM pg_replication_slots WHERE temporary`)
}

func TestReplayWindowMovesAndRefusesToGoFurther(t *testing.T) {
	p := newPipeline(t)
	require.Contains(t, p.run(1, "relay replay redis-stream --since 1h"), "set CDC_REPLAY_WINDOW")
	relay, start := p.startWithWindow("1s")
	p.insert(1, 1)
	p.pg.Await(`SELECT confirmed_flush_lsn >= $1::text::pg_lsn FROM `+trailingSlot, p.walEnd())
	require.Contains(t, p.run(1, "relay replay redis-stream --since", start), "goes back only to")
	for body, want := range map[string]int{
		`{"sink":"redis-stream","since":"1h"}`:                   http.StatusConflict,
		`{"sink":"redis-stream","since":"yesterday"}`:            http.StatusBadRequest,
		`{"sink":"redis-stream","since":"1ms","until":"1h"}`:     http.StatusBadRequest,
		`{"sink":"redis-stream","since":"1ms","tables":["tee"]}`: http.StatusBadRequest,
		`{"sink":"nobody","since":"1ms"}`:                        http.StatusBadRequest,
	} {
		status, _ := relay.Request(http.MethodPost, "/replay", body)
		require.Equal(t, body, status, want)
	}
	p.set("MEILISEARCH_URL", "http://127.0.0.1:"+relay.Port)
	require.Contains(t, p.run(1, "relay replay meilisearch --since 1s"), "relay backfill run --all --sink meilisearch")
}

func TestReplayWindowLetsGoOfTheLogsBatches(t *testing.T) {
	p := newTriggered(t)
	_, start := p.startWithWindow("1s")
	for id := 1; id <= 3; id++ {
		p.insert(id, id)
		p.settle()
	}
	p.pg.Await(`SELECT count(*) = 1 FROM ` + p.pg.Text(`SELECT oid::regclass::text FROM pg_class WHERE relname = 'walrelay_batches'`))
	require.Contains(t, p.run(1, "relay replay redis-stream --since", start), "goes back only to")
}

func TestReplayWindowLeavesNoSlotBehind(t *testing.T) {
	p := newPipeline(t)
	relay, start := p.startWithWindow("1h")
	require.Contains(t, p.run(0, "relay doctor"), "replay window")

	p.pg.Await(`SELECT count(pg_drop_replication_slot(slot_name)) = 1 FROM ` + trailingSlot + ` AND NOT active`)
	p.awaitWindow(relay, start)
	require.Contains(t, p.run(1, "relay replay redis-stream --since", start), "the window was lost")

	p.run(0, "relay upgrade prepare")
	require.Equal(t, "the slots during an upgrade", p.pg.Int(`SELECT count(*) FROM pg_replication_slots`), 0)
	p.run(0, "relay upgrade cancel")
	p.pg.Await(`SELECT count(*) = 1 FROM ` + trailingSlot)

	p.stop(relay)
	p.awaitSlotFree()
	p.pg.Exec(`SELECT pg_drop_replication_slot('` + slot + `')`)
	p.requireRefusal(p.launch(), "is gone")
	p.run(0, "relay accept-gap")
	require.Equal(t, "the slots after a gap", p.pg.Int(`SELECT count(*) FROM pg_replication_slots`), 0)
	require.Contains(t, p.run(0, "relay replay"), "Nothing can be replayed")

	relay, _ = p.startWithWindow("1h")
	p.stop(relay)
	relay = p.start("CDC_REPLAY_WINDOW", "0")
	p.pg.Await(`SELECT count(*) = 0 FROM ` + trailingSlot)
	p.stop(relay)

	relay, _ = p.startWithWindow("1h")
	p.stop(relay)
	p.awaitSlotFree()
	require.Contains(t, p.run(0, "relay destroy --confirm"), "which keeps the replay window", "drop publication")
	require.Equal(t, "the slots", p.pg.Int(`SELECT count(*) FROM pg_replication_slots`), 0)
}

func TestWALBudgetShrinksTheReplayWindow(t *testing.T) {
	const budget = 16 << 20
	p := newPipeline(t)
	receiver := p.addWebhook()
	p.set("REDIS_URL", "", "CDC_WAL_BUDGET", "16MB", "SINK_CONFIG", slimSinks)
	relay, start := p.startWithWindow("1h")
	p.insert(1, 1)
	p.settle()
	receiver.Answer(func(post testserver.Post, _ http.Header) int {
		if strings.Contains(post.Header.Get("webhook-id"), ":replay-") {
			return http.StatusServiceUnavailable
		}
		return http.StatusOK
	})
	p.run(0, "relay replay webhook --no-wait --since", start)
	p.awaitReplay(relay, func(r replayReport) bool { return r.State == "running" })

	const retained = `SELECT (pg_current_wal_lsn() - min(restart_lsn))::int8 FROM pg_replication_slots`
	for round := range 16 {
		p.insertHeavy(2+30*round, 31+30*round)
		p.settle()
		if kept := p.pg.Int(retained); kept > 2*budget {
			t.Fatalf("after %d rounds the slots keep %d bytes", round+1, kept)
		}
	}
	failed := p.awaitReplay(relay, func(r replayReport) bool { return r.State == "failed" })
	require.Contains(t, failed.Note, "CDC_WAL_BUDGET")
	require.Contains(t, p.run(1, "relay replay webhook --since", start), "goes back only to", "CDC_WAL_BUDGET")
	requireSequence(t, p.posted(receiver), 481)
}
