//go:build chaos

package chaos

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/test/harness"
)

// event is a change, as the audit or a sink has it. Op is an envelope's operation.
type event struct {
	Op        string
	OldID, ID int
	V         int64

	id          string
	at          position
	time        time.Time
	transaction uint32
	digest      [sha256.Size]byte
}

// position is an event's id in numbers.
type position struct{ commit, place uint64 }

func (p position) compare(other position) int {
	return cmp.Or(cmp.Compare(p.commit, other.commit), cmp.Compare(p.place, other.place))
}

func (w *world) parsePosition(id string) position {
	var high, low, place uint64
	if _, err := fmt.Sscanf(id, "%X/%X:%d", &high, &low, &place); err != nil {
		w.t.Fatalf("the position %q: %v", id, err)
	}
	return position{commit: high<<32 | low, place: place}
}

func (w *world) parse(payload string) event {
	if strings.Contains(payload, clearText) {
		w.t.Fatalf("promise 7: a masked value is in %s", payload)
	}
	envelope := harness.ParseEvent(w.t, payload)
	var old, row struct {
		ID int
		V  int64
	}
	testserver.Must(w.t, json.Unmarshal(envelope.New, &row))
	old.ID = row.ID
	testserver.Must(w.t, json.Unmarshal(envelope.Old, &old))
	return event{
		Op:          envelope.Operation,
		OldID:       old.ID,
		ID:          row.ID,
		V:           row.V,
		id:          envelope.ID,
		at:          w.parsePosition(envelope.ID),
		time:        envelope.Metadata.Timestamp,
		transaction: envelope.Metadata.TransactionID,
		digest:      sha256.Sum256([]byte(envelope.Operation + string(envelope.Old) + string(envelope.New))),
	}
}

// history has each key's versions in order, with 0 wherever it had no row.
type history map[int][]int64

func (h history) now(id int) int64 {
	if len(h[id]) == 0 {
		return 0
	}
	return h[id][len(h[id])-1]
}

func (h history) apply(e event) {
	if e.Op == "TRUNCATE" {
		for id := range h {
			h[id] = append(h[id], 0)
		}
	}
	if e.Op == "DELETE" || e.Op == "UPDATE" && e.OldID != e.ID {
		h[e.OldID] = append(h[e.OldID], 0)
	}
	if e.Op == "INSERT" || e.Op == "UPDATE" {
		h[e.ID] = append(h[e.ID], e.V)
	}
}

// historyOf returns the history that the events tell. It also reports the first READ that is not the row
// as the events before it left it.
func (w *world) historyOf(events []event) (h history, staleRead error) {
	h = history{}
	for id, v := range w.initial {
		h[id] = []int64{v}
	}
	for _, e := range events {
		h.apply(e)
		if e.Op == "READ" && e.V != h.now(e.ID) && staleRead == nil {
			staleRead = fmt.Errorf("READ %s has version %d of row %d, which was at %d", e.id, e.V, e.ID, h.now(e.ID))
		}
	}
	return h, staleRead
}

// checkEvents compares each event sink, the listeners and the outbox with the audit.
func (w *world) checkEvents() {
	audit := testserver.Column[event](w.pg.Database, `SELECT payload::jsonb FROM audit ORDER BY n`)
	if hasListeners() {
		w.checkListeners(audit)
	}
	w.run("dlq-handler retry --all")
	truth, _ := w.historyOf(audit)
	w.checkOutbox(truth)

	arrivals := map[string][]event{}
	for _, s := range w.eventSinks() {
		for _, payload := range s.events() {
			arrivals[s.title] = append(arrivals[s.title], w.parse(payload))
		}
	}
	changes := w.mergeChanges(arrivals)
	for _, s := range w.eventSinks() {
		events := w.distinctEvents(s, arrivals[s.title])
		repeats := len(arrivals[s.title]) - len(events)
		if s.title == "webhook" {
			// A frozen relay may finish its posts late. The changes among them are repeats; the READs are not.
			events = slices.DeleteFunc(w.undoParking(events), func(e event) bool {
				_, excused := w.fromWoken.Load(e.id)
				return excused && e.Op == "READ"
			})
		}
		for _, g := range w.gaps[s.title] {
			events = fillGap(events, g, changes)
		}
		w.checkHistory(s.title, events, truth)
		w.checkFirstRows(s.title, events)
		for _, r := range w.replays[s.title] {
			w.checkReplay(r, arrivals[s.title], changes)
		}
		w.t.Logf("%s has all %d changes but for %d reported gaps, with %d READs, and %d repeats after %d replays",
			s.title, len(audit), len(w.gaps[s.title]), len(events)-len(audit), repeats, len(w.replays[s.title]))
	}
}

// checkOutbox checks that each of the audit's rows was published once, and each item's in order.
func (w *world) checkOutbox(truth history) {
	payloads := streamPayloads(w.messages, outboxStream)
	events := make([]event, len(payloads))
	for i, payload := range payloads {
		testserver.Must(w.t, json.Unmarshal([]byte(payload), &events[i]))
	}
	w.checkHistory("the outbox", events, truth)
}

// mergeChanges returns every change that any sink has, in the order of their ids. It checks that an id means the same in all sinks.
func (w *world) mergeChanges(arrivals map[string][]event) []event {
	byID := map[string]event{}
	for title, events := range arrivals {
		for _, e := range events {
			if first, known := byID[e.id]; known && first.digest != e.digest {
				w.t.Fatalf("promise 3: %s has another event under the id %s", title, e.id)
			}
			byID[e.id] = e
		}
	}
	maps.DeleteFunc(byID, func(_ string, e event) bool { return e.Op == "READ" })
	return slices.SortedFunc(maps.Values(byID), func(a, b event) int { return a.at.compare(b.at) })
}

// distinctEvents returns a sink's events without repeats. Unless the sink may repeat, each of those must be a replay's.
func (w *world) distinctEvents(s sink, arrivals []event) (events []event) {
	seen := map[string]bool{}
	for place, e := range arrivals {
		if !seen[e.id] {
			seen[e.id] = true
			events = append(events, e)
			continue
		}
		isReplayed := slices.ContainsFunc(w.replays[s.title], func(r replay) bool { return r.explains(e, place) })
		if !s.mayRepeat && !isReplayed {
			w.t.Fatalf("promise 4: %s got %s twice", s.title, e.id)
		}
	}
	return events
}

// checkHistory checks that a sink's events tell the true history of every row.
func (w *world) checkHistory(sink string, events []event, truth history) {
	got, staleRead := w.historyOf(events)
	for id := range keys + 1 {
		if at := firstDifference(got[id], truth[id]); at >= 0 {
			w.t.Fatalf("promises 1 and 3: in %s, row %d goes on %.60s, and in the source %.60s",
				sink, id, fmt.Sprint(got[id][at:]), fmt.Sprint(truth[id][at:]))
		}
	}
	if staleRead != nil {
		w.t.Fatalf("promise 3: in %s, %v", sink, staleRead)
	}
}

// checkFirstRows checks that a sink has a READ of each row that was there before the first relay.
func (w *world) checkFirstRows(sink string, events []event) {
	unread := maps.Clone(w.initial)
	for _, e := range events {
		if e.Op == "READ" && e.V == unread[e.ID] {
			delete(unread, e.ID)
		}
	}
	if len(unread) > 0 {
		w.t.Fatalf("promise 1: %s never got %d of the first rows", sink, len(unread))
	}
}

// undoParking moves each event that was rejected, and accepted later, back to where it was rejected.
func (w *world) undoParking(accepted []event) (events []event) {
	waiting := map[string]event{}
	for _, e := range accepted {
		waiting[e.id] = e
	}
	for _, post := range w.receiver.Posts() {
		id := post.Header.Get("X-GTC-Event-Id")
		if e, ok := waiting[id]; ok && post.Status != http.StatusServiceUnavailable {
			events = append(events, e)
			delete(waiting, id)
		}
	}
	return events
}

func firstDifference(a, b []int64) int {
	for i := range max(len(a), len(b)) {
		if i >= len(a) || i >= len(b) || a[i] != b[i] {
			return i
		}
	}
	return -1
}
