//go:build chaos

package chaos

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/test/harness"
)

// world is the servers, and two relays that reach each of them through a link.
type world struct {
	t        *testing.T
	programs harness.Programs
	env      harness.Env
	links    map[string]*link

	pg, store, copy                  *testserver.Postgres
	streams, documents, cache, stage *testserver.Redis
	messages                         *testserver.Redis
	search                           *testserver.Meilisearch
	openSearch                       *testserver.OpenSearch
	broker                           *testserver.Kafka
	queue                            *testserver.SQS
	nats                             *testserver.NATS
	receiver                         *testserver.Receiver
	receiverDown                     atomic.Bool
	stdout                           *sharedOutput
	// listeners is nil unless hasListeners.
	listeners *listenerReceiver

	relays [2]*harness.Relay
	// stopped is the last relay that a fault ended.
	stopped *harness.Relay
	// verifier is this round's verify job, if it has one.
	verifier *testserver.Process
	// drifted is set if a fault of this round has made documents wrong, and redacting while the rules redact their secrets.
	drifted, redacting bool
	// woken holds the number of a relay from its SIGCONT to the end of the round, and fromWoken what it posted then.
	woken     atomic.Value
	fromWoken sync.Map
	// initial is the table before the first relay started.
	initial map[int]int64
	// marks has the versions that mark has written.
	marks []string
	lulls []lull

	// starved names the sinks that overrun the WAL budget in this round.
	starved     []string
	lastOverrun time.Time
	// replaying is this round's replay, if it has one.
	replaying *replay
	// gaps and replays go by the sinks' titles.
	gaps    map[string][]gap
	replays map[string][]replay

	mu sync.Mutex // guards the rest
	// everyProcess is kept for its output.
	everyProcess []*testserver.Process
	jobs         []*testserver.Process
}

func newWorld(t *testing.T, programs harness.Programs) *world {
	w := &world{
		t:        t,
		programs: programs,
		links:    map[string]*link{},
		gaps:     map[string][]gap{},
		replays:  map[string][]replay{},
		pg: testserver.NewPostgres(t,
			// No standby ever answers, so a commit that asks for one is streamed before it is visible.
			"synchronous_standby_names = absent", "synchronous_commit = local",
			"wal_sender_timeout = 3s", "deadlock_timeout = 20ms", "max_replication_slots = 30", "max_wal_senders = 30"),
		streams:    testserver.NewRedis(t),
		documents:  testserver.NewRedisJSON(t),
		stage:      testserver.NewRedis(t, "--appendonly", "no"),
		search:     testserver.NewMeilisearch(t),
		nats:       testserver.NewNATS(t),
		receiver:   testserver.NewReceiver(t),
		copy:       testserver.NewPostgres(t),
		cache:      testserver.NewRedis(t),
		messages:   testserver.NewRedis(t),
		stdout:     newSharedOutput(t),
		openSearch: testserver.NewOpenSearch(t),
		queue:      testserver.NewSQS(t, testserver.SQSOptions{FIFO: true, WithoutMoto: true}),
	}
	// A client goes to the address that the broker announces, so this link lies in the broker's own listener.
	w.broker = testserver.NewKafka(t, testserver.BehindProxy(t, w.newLink("Kafka").tamper))
	w.pg.AllowPlugins()
	w.createTables()
	w.rejectSomeEventsOnce()
	subjects := jetstream.StreamConfig{Name: "GTC", Subjects: []string{"cdc.>"}, Duplicates: 24 * time.Hour}
	_, err := w.nats.JetStream().CreateStream(context.Background(), subjects)
	testserver.Must(t, err)

	w.env = harness.Env{
		"DATABASE_URL":                w.through("source", w.pg.URL),
		"STATE_REDIS_URL":             w.through("state Redis", w.stage.URL),
		"REDIS_URL":                   w.through("Redis", w.streams.URL),
		"REDIS_JSON_URL":              w.through("RedisJSON", w.documents.URL),
		"NATS_URL":                    w.through("NATS", w.nats.URL),
		"WEBHOOK_URL":                 w.through("webhook", w.receiver.URL),
		"MEILISEARCH_URL":             w.through("Meilisearch", w.search.URL),
		"MEILISEARCH_API_KEY":         testserver.MeilisearchKey,
		"REDIS_CACHE_URL":             w.through("cache", w.cache.URL),
		"POSTGRES_SINK_URL":           w.through("copy", w.copy.URL),
		"OPENSEARCH_URL":              w.through("OpenSearch", w.openSearch.URL),
		"MESSAGES_URL":                w.through("outbox", w.messages.URL),
		"KAFKA_BROKERS":               w.broker.Address(),
		"KAFKA_PARTITIONS":            "1",
		"SINK_CONFIG":                 sinkConfig,
		"CDC_SOURCE":                  *source,
		"CDC_RECONCILE":               "true",
		"REDIS_MAX_STREAM_LEN":        "0",
		"WEBHOOK_CONCURRENCY":         "8",
		"CDC_BACKFILL_LAUNCHER":       "none",
		"CDC_BACKFILL_CHUNK_SIZE":     "100",
		"CDC_BACKFILL_LEASE":          "2s",
		"CDC_BATCH_MAX_EVENTS":        "500",
		"CDC_SLOT_RETRY_INTERVAL":     "200ms",
		"CDC_STANDBY_TIMEOUT":         "500ms",
		"CDC_RETRY_BACKOFF_MAX":       "500ms",
		"CDC_CIRCUIT_BREAKER_TIMEOUT": "1s",
		"CDC_TRIGGER_POLL_INTERVAL":   "100ms",
		"CDC_AUDIT_INTERVAL":          "0",
		"CDC_PROCESS_TIMEOUT":         "2s",
		"CDC_REPLAY_WINDOW":           replayWindow.String(),
		"CDC_PPROF_ENABLED":           "true",
	}
	w.env = w.env.With(w.queue.Env()...)
	// With one group, the queue has a TRUNCATE and a change of key in order with the rest.
	w.env = w.env.With("SQS_QUEUE_URL", w.through("SQS", w.env["SQS_QUEUE_URL"]), "SQS_GROUP_BY", "table")
	if hasBudget() {
		w.env["CDC_WAL_BUDGET"] = fmt.Sprint(walBudget>>20, "MB")
	}
	if hasListeners() {
		w.addListeners()
	}
	if *audit {
		w.env["CDC_AUDIT_INTERVAL"] = "1s"
	}
	if *seed%2 == 1 {
		w.store = testserver.NewPostgres(t)
		w.env["STATE_DATABASE_URL"] = w.through("state store", w.store.URL)
	}
	t.Cleanup(w.keepLogsOfAFailure)
	for i := range w.relays {
		w.startRelay(i)
		w.relays[0].AwaitReady()
	}
	return w
}

// rejectSomeEventsOnce keeps the dead-letter queue in use.
func (w *world) rejectSomeEventsOnce() {
	var rejected sync.Map
	w.receiver.Answer(func(post testserver.Post, _ http.Header) int {
		if post.Header.Get("Authorization") == w.woken.Load() {
			w.fromWoken.Store(post.Header.Get("X-GTC-Event-Id"), true)
		}
		if w.receiverDown.Load() {
			return http.StatusServiceUnavailable
		}
		// A replay must be complete when it is done, so none of its events is parked.
		isReplayed := strings.Contains(post.Header.Get("Webhook-Id"), ":replay-")
		if strings.Contains(post.Body, `77,"live"`) && !isReplayed {
			if _, again := rejected.LoadOrStore(post.Header.Get("X-GTC-Event-Id"), true); !again {
				return http.StatusUnprocessableEntity
			}
		}
		return http.StatusNoContent
	})
}

func (w *world) startRelay(i int) {
	w.relays[i] = w.programs.StartRelay(w.t, w.env.With("WEBHOOK_AUTH_HEADER", fmt.Sprint(i)), w.stdout.attach)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.everyProcess = append(w.everyProcess, w.relays[i].Process)
}

// streaming waits until just one relay is streaming, and returns its number.
func (w *world) streaming() (i int) {
	testserver.Until(w.t, "one relay streaming", func() bool {
		w.checkRelays()
		first, second := w.relays[0].Metric("cdc_streaming"), w.relays[1].Metric("cdc_streaming")
		i = int(second)
		return first+second == 1
	})
	return i
}

func (w *world) startJob(commandLine string) *testserver.Process {
	words := strings.Fields(commandLine)
	job := testserver.Start(w.t, w.programs.Command(w.t, w.env, words[0], words[1:]...))
	w.mu.Lock()
	defer w.mu.Unlock()
	w.everyProcess = append(w.everyProcess, job)
	w.jobs = append(w.jobs, job)
	return job
}

// run repeats a command until it succeeds, and returns its output. A server may only just be coming back.
func (w *world) run(commandLine string) (output string) {
	w.t.Helper()
	testserver.Await(w.t, func() error {
		job := w.startJob(commandLine)
		code := job.Wait()
		output = job.Stdout.String()
		if code != 0 {
			return fmt.Errorf("%s exited with %d: %s%s", commandLine, code, output, job.Stderr.String())
		}
		return nil
	})
	return output
}

func (w *world) keepLogsOfAFailure() {
	if !w.t.Failed() {
		return
	}
	var lines []string
	for _, process := range w.everyProcess {
		for line := range strings.Lines(process.Stderr.String()) {
			lines = append(lines, fmt.Sprint(strings.TrimSpace(line), " pid ", process.PID()))
		}
	}
	slices.Sort(lines) // they start with the time
	w.t.Log("the programs' logs are in", w.saveFile("log", strings.Join(lines, "\n")))
}

// saveFile writes a temporary file that the campaign leaves behind, and returns its path.
func (w *world) saveFile(extension, content string) string {
	file, err := os.CreateTemp("", "walrelay-chaos-*."+extension)
	testserver.Must(w.t, err)
	_, err = file.WriteString(content)
	testserver.Must(w.t, errors.Join(err, file.Close()))
	return file.Name()
}
