//go:build chaos

package chaos

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/walrelay/walrelay/internal/testserver"
)

// listenersConfig repeats the pipeline's name, its log's schema and some of its settings, since the file wins over the variables.
// No event runs out of attempts, so one is dead only if the receiver has rejected it.
const listenersConfig = `
version: 1
instance: cdc_demo_slot
database: {url: "${DATABASE_URL}", schema: walrelay_cdc_demo_slot}
worker:
  batch_size: ${CDC_BATCH_MAX_EVENTS}
  poll_interval: ${CDC_TRIGGER_POLL_INTERVAL}
  lease_timeout: ${CDC_PROCESS_TIMEOUT}
  drain_timeout: 5s
  concurrency: 4
  allowed_destination_cidrs: [127.0.0.1/32]
defaults: {timeout: 1s, retry: {max_attempts: 1000, initial_interval: 1s, max_interval: 4s}}
listeners:
  - name: all
    table: public.items
    operations: [insert, update, delete]
    payload: {exclude: [body, secret], include_old: true}
    destination: {url: "${LISTENER_URL}", signing: {secrets: ["${LISTENER_SECRET}"]}}
  - name: some
    table: public.items
    operations:
      insert: {when: NEW.v % 2 = 0}
      update: {columns: [id], is_distinct: true}
    payload: {mode: columns, columns: [id, v], include_old: true}
    destination: {url: "${LISTENER_URL}", signing: {secrets: ["${LISTENER_SECRET}"]}}`

const listenerSecret = "signs the listeners' requests"

// listenerRule says in Go what listenersConfig asks of one listener.
type listenerRule struct {
	name string
	// columns are those of each row that it sends, in alphabetical order.
	columns []string
	takes   func(event) bool
}

var listenerRules = []listenerRule{
	{name: "all", columns: []string{"grade", "id", "live", "v"}, takes: func(e event) bool { return e.Op != "TRUNCATE" }},
	{name: "some", columns: []string{"id", "v"}, takes: func(e event) bool {
		return e.Op == "INSERT" && e.V%2 == 0 || e.Op == "UPDATE" && e.OldID != e.ID
	}},
}

// hasListeners is true only for trigger capture, because a listeners file makes every sink of its relay use that.
func hasListeners() bool { return *source == "trigger" }

// listenerReceiver is what both listeners call.
type listenerReceiver struct {
	*testserver.Receiver
	down atomic.Bool
	// rejected has the ids of the events that it has answered with a status that makes them dead.
	rejected sync.Map
}

// answer rejects about one event in a hundred, once, so that dead events are retried under faults too.
func (r *listenerReceiver) answer(post testserver.Post, _ http.Header) int {
	if r.down.Load() {
		return http.StatusServiceUnavailable
	}
	if strings.Contains(post.Body, `77, "id"`) && !isOfRowZero(post.Body) {
		if _, again := r.rejected.LoadOrStore(post.Header.Get("X-Pg-Noty-Event-Id"), true); !again {
			return http.StatusUnprocessableEntity
		}
	}
	return http.StatusNoContent
}

func isOfRowZero(body string) bool { return strings.Contains(body, `"id": 0,`) }

// marks returns the accepted posts of row 0, written as the other sinks write them.
// Listeners keep no order, so any number of other posts may follow a mark.
func (r *listenerReceiver) marks() (bodies []string) {
	for _, body := range r.Accepted() {
		if isOfRowZero(body) {
			bodies = append(bodies, strings.ReplaceAll(body, " ", ""))
		}
	}
	return bodies
}

// addListeners makes the relays serve listeners beside their other sinks.
func (w *world) addListeners() {
	w.listeners = &listenerReceiver{Receiver: testserver.NewReceiver(w.t)}
	w.listeners.Answer(w.listeners.answer)
	w.env = w.env.With(
		"CDC_LISTENERS", listenersConfig,
		"CDC_SINKS_BESIDE_LISTENERS", "true",
		"LISTENER_URL", w.through("listener", w.listeners.URL),
		"LISTENER_SECRET", listenerSecret)
}

// listenerSinks has the listener that takes every change, since the other gets no marks.
func (w *world) listenerSinks() []sink {
	if !hasListeners() {
		return nil
	}
	return []sink{{title: "listener", name: "listener-all", latest: w.listeners.marks}}
}

func failListeners(c *campaign) func() {
	c.listeners.down.Store(true)
	return func() { c.listeners.down.Store(false) }
}

// listenerEvents returns the ids of the listeners' events that are pending, or of those that are dead.
func (w *world) listenerEvents(status string) (ids []string) {
	for line := range strings.Lines(w.run("relay events list --status " + status)) {
		if cells := strings.Fields(line); len(cells) > 2 && cells[2] == status {
			ids = append(ids, cells[0])
		}
	}
	return ids
}

// awaitListeners waits until no event is pending, and checks that no fault has made one dead.
func (w *world) awaitListeners() {
	w.await("promise 1: the end of the listeners' pending events", func() bool { return len(w.listenerEvents("pending")) == 0 })
	for _, id := range w.listenerEvents("dead") {
		if _, rejected := w.listeners.rejected.Load(id); !rejected {
			w.t.Fatalf("the listeners' event %s is dead, and the receiver never rejected it", id)
		}
	}
}

// listenerPost is the body of a listener's request.
type listenerPost struct {
	ID           json.Number
	Listener, Op string
	Data         struct{ New, Old map[string]json.RawMessage }
}

// checkListeners retries the dead events, and compares what each listener has delivered with the audit.
func (w *world) checkListeners(audit []event) {
	w.run("relay events retry --status dead")
	w.awaitListeners()
	posts := w.distinctListenerPosts()
	for _, rule := range listenerRules {
		w.checkListener(rule, posts[rule.name], audit)
	}
	w.t.Logf("the listeners made %d requests, of which %d were accepted", len(w.listeners.Posts()), len(w.listeners.Accepted()))
}

// distinctListenerPosts returns each listener's accepted posts without repeats.
// It checks that every request was signed, and that an id always came with the same body.
func (w *world) distinctListenerPosts() map[string][]listenerPost {
	posts := map[string][]listenerPost{}
	bodies := map[string]string{}
	accepted := map[string]bool{}
	for _, request := range w.listeners.Posts() {
		var post listenerPost
		testserver.Must(w.t, json.Unmarshal([]byte(request.Body), &post))
		id := request.Header.Get("X-Pg-Noty-Event-Id")
		if id != post.ID.String() || !isSigned(request) {
			w.t.Fatalf("a listener sent %s with the headers %v", request.Body, request.Header)
		}
		if first, known := bodies[id]; known && first != request.Body {
			w.t.Fatalf("promise 3: the listeners sent both %s and %s", first, request.Body)
		}
		bodies[id] = request.Body
		if request.Status == http.StatusNoContent && !accepted[id] {
			accepted[id] = true
			posts[post.Listener] = append(posts[post.Listener], post)
		}
	}
	return posts
}

func isSigned(request testserver.Post) bool {
	mac := hmac.New(sha256.New, []byte(listenerSecret))
	mac.Write([]byte(request.Header.Get("X-Pg-Noty-Timestamp") + "." + request.Body))
	return request.Header.Get("X-Pg-Noty-Signature") == fmt.Sprintf("v1=%x", mac.Sum(nil))
}

// checkListener checks that a listener has each change that it takes under just one id, and no other change.
// It counts them, because listeners keep no order.
func (w *world) checkListener(rule listenerRule, posts []listenerPost, audit []event) {
	written := map[event]int{}
	for _, e := range audit {
		if rule.takes(e) {
			written[e]++
		}
	}
	delivered := map[event]int{}
	for _, post := range posts {
		w.checkColumns(rule, post)
		delivered[w.changeOf(post)]++
	}
	for _, counts := range []map[event]int{written, delivered} {
		for e := range counts {
			if delivered[e] != written[e] {
				w.t.Fatalf("promises 1 and 3: listener %s has %d events for the %s of row %d to row %d at version %d, and should have %d",
					rule.name, delivered[e], e.Op, e.OldID, e.ID, e.V, written[e])
			}
		}
	}
	w.t.Logf("listener %s has all %d of its changes", rule.name, len(posts))
}

func (w *world) checkColumns(rule listenerRule, post listenerPost) {
	for _, row := range []map[string]json.RawMessage{post.Data.Old, post.Data.New} {
		columns := slices.Sorted(maps.Keys(row))
		if row != nil && !slices.Equal(columns, rule.columns) {
			w.t.Fatalf("listener %s sent the columns %v in event %s, and should send %v", rule.name, columns, post.ID, rule.columns)
		}
	}
}

// changeOf returns a post's change as the audit has it.
func (w *world) changeOf(post listenerPost) event {
	e := event{Op: strings.ToUpper(post.Op)}
	if old := post.Data.Old; old != nil {
		testserver.Must(w.t, json.Unmarshal(old["id"], &e.OldID))
	}
	if row := post.Data.New; row != nil {
		testserver.Must(w.t, json.Unmarshal(row["id"], &e.ID))
		testserver.Must(w.t, json.Unmarshal(row["v"], &e.V))
	}
	return e
}
