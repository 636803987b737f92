package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/test/harness"
	"github.com/walrelay/walrelay/test/require"
)

// pickyReceiver fails in some way on each event that has the word "poison", and takes the others.
type pickyReceiver struct {
	// cured holds the ids of the rows whose poison it takes all the same.
	cured sync.Map

	mu    sync.Mutex // guards taken
	taken []string
}

func (p *pipeline) addPickyReceiver(fail http.HandlerFunc) *pickyReceiver {
	r := &pickyReceiver{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if err != nil {
			return // The sender has gone.
		}
		// Under the race detector, parsing a huge row's padding can take longer than the relay waits for an answer.
		unpadded := strings.ReplaceAll(string(body), strings.Repeat("x", 1024), "")
		id := harness.ParseEvent(p.t, unpadded).Field("id")
		if _, cured := r.cured.Load(id); !cured && strings.Contains(unpadded, "poison") {
			fail(w, request)
			return
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.taken = append(r.taken, id)
	}))
	p.t.Cleanup(server.Close)
	p.set("WEBHOOK_URL", server.URL, "REDIS_URL", "", "CDC_RETRY_BACKOFF_INITIAL", "1ms")
	return r
}

// takenRows returns the ids of the rows whose events were taken, sorted.
func (r *pickyReceiver) takenRows() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return fmt.Sprint(slices.Sorted(slices.Values(r.taken)))
}

func TestEventThatAReceiverNeverTakesIsParkedOnceOthersGetThrough(t *testing.T) {
	t.Parallel()
	for cause, fail := range map[string]http.HandlerFunc{
		`403 Forbidden: "rule 17"`: func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "rule 17", http.StatusForbidden) },
		"hung up":                  func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"did not answer":           func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() },
	} {
		t.Run(cause, func(t *testing.T) {
			p := newPipeline(t)
			receiver := p.addPickyReceiver(fail)
			relay := p.start("WEBHOOK_TIMEOUT", "500ms")
			p.pg.Exec(`INSERT INTO t VALUES (1, 0, 'poison'); UPDATE t SET body = 'harmless'`)
			relay.AwaitNotReady(":1 of public.t, which is parked if it keeps failing")
			require.Equal(t, "taken ahead of their row's", receiver.takenRows(), "[]")
			require.Equal(t, "entries", len(p.deadLetters()), 0)

			p.insert(2, 3)
			p.requireParked("webhook 1")
			require.Contains(t, p.deadLetters()[0].Error, cause)
			require.Contains(t, receiver.takenRows(), "[1 ", " 2 ", " 3]")
			relay.AwaitReady()
		})
	}
}

func TestHugeEventThatAReceiverNeverTakesIsParkedAndHoldsUpNoRetry(t *testing.T) {
	p := newPipeline(t)
	receiver := p.addPickyReceiver(http.NotFound)
	p.start()
	p.pg.Exec(`INSERT INTO t VALUES (1, 0, 'poison' || repeat('x', 4 << 20)), (2, 0, 'poison'), (3, 0, NULL), (4, 0, NULL)`)
	p.settle()
	require.Equal(t, "parked", p.pg.Int(`SELECT count(*) FROM walrelay.dead_letters`), 2)

	receiver.cured.Store("2", true)
	require.Contains(t, p.run(2, "dlq-handler retry --all"), "1 delivered, 1 failed", "404 page not found")
	require.Equal(t, "taken", receiver.takenRows(), "[2 3 4]")
}

func TestReceiverThatRefusesEveryEventParksNothing(t *testing.T) {
	p := newPipeline(t)
	receiver := p.addWebhook()
	var status atomic.Int32
	receiver.Answer(func(testserver.Post, http.Header) int { return int(status.Load()) })
	p.start("REDIS_URL", "", "CDC_RETRY_BACKOFF_INITIAL", "1ms", "CDC_CIRCUIT_BREAKER_TIMEOUT", "5ms", "CDC_DLQ_THRESHOLD", "1")
	rows := 0
	for _, refusal := range []int32{401, 403, 404, 408, 502, 504} {
		status.Store(refusal)
		posts := len(receiver.Posts())
		p.insert(rows+1, rows+5)
		testserver.Until(t, "many tries", func() bool { return len(receiver.Posts()) > posts+50 })
		status.Store(http.StatusOK)
		rows += 5
		p.settle()
	}
	require.Equal(t, "posts accepted", len(receiver.Accepted()), rows)
	p.requireParked()
}

func TestOutageDuringABackfillLeavesADeadLetterItsCause(t *testing.T) {
	p := newBackfill(t)
	var reply atomic.Value
	reply.Store("rule 17")
	var status atomic.Int32
	status.Store(http.StatusForbidden)
	receiver := p.addPickyReceiver(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, reply.Load().(string), int(status.Load()))
	})
	p.pg.Exec(`INSERT INTO t VALUES (1, 0, 'poison'), (2, 0, NULL), (3, 0, NULL)`)
	relay := p.start("CDC_CIRCUIT_BREAKER_TIMEOUT", "10ms")
	p.run(0, "backfill-job --table t")
	p.requireParked("webhook 1")

	// This failure resembles the entry's, so the backfill need not wait for other events.
	reply.Store("the token has expired")
	p.run(0, "backfill-job --table t --where id=1")
	p.requireParked("webhook 1")
	require.Contains(t, p.deadLetters()[0].Error, `403 Forbidden: "rule 17"`)

	// This one does not, so the row waits until the outage is over.
	status.Store(http.StatusBadGateway)
	job := p.spawn("backfill-job --table t --where id=1")
	relay.AwaitNotReady("which is parked if it keeps failing")
	receiver.cured.Store("1", true)
	require.Equal(t, "exit status", job.Wait(), 0)
	p.requireParked("webhook 1")
	require.Contains(t, p.deadLetters()[0].Error, `403 Forbidden: "rule 17"`)
	require.Equal(t, "taken", receiver.takenRows(), "[1 2 3]")
}
