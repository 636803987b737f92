package verify

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"testing"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
	"github.com/walrelay/walrelay/pkg/relay/internal/chunk"
	"github.com/walrelay/walrelay/pkg/relay/internal/datatest"
	"github.com/walrelay/walrelay/pkg/relay/internal/feed"
	"github.com/walrelay/walrelay/pkg/relay/internal/metrics"
	"github.com/walrelay/walrelay/pkg/relay/internal/route"
	"github.com/walrelay/walrelay/pkg/relay/rules"
	"github.com/walrelay/walrelay/pkg/sinks"
)

var users = datatest.Table(1, "users", "id", "name")

type row struct {
	name    string
	version int
}

// world is a table, a sink and a relay that runs behind. It is a Verifier's Catalog and Sender.
type world struct {
	t      *testing.T
	router *route.Router
	lane   *route.Shaper
	sink   *datatest.Documents

	rows     map[string]row
	versions int
	// backlog holds the changes that the sink has yet to get.
	backlog []sinks.Message
	// meanwhile is called before and after each read of the table.
	meanwhile func()

	// refusals holds the verdicts of the next chunks.
	refusals []error
	// deaf makes the sink ignore what is in the chunks.
	deaf bool

	// These describe the chunk that is under way. read has the keys that it may hold.
	read           []string
	readsSinceOpen int
	renewing       bool
	mostRows       int
}

func newWorld(t *testing.T, transform rules.Transform) *world {
	w := &world{t: t, sink: datatest.NewDocuments(sinks.KeyedDocuments), rows: map[string]row{}, meanwhile: func() {}}
	router, err := route.New(route.Config{
		Sink:     datatest.Resolve(t, w.sink),
		Rules:    rules.Rules{Transform: transform},
		Withheld: func(change.TableName) bool { return false },
		Log:      datatest.Log,
		Metrics:  metrics.New(),
	})
	datatest.Check(t, err)
	w.router = router
	w.lane = router.NewShaper(unrenamed{})
	return w
}

// unrenamed is a route.Source for a table that has never had other names, and has no TOAST values.
type unrenamed struct{ route.Source }

func (unrenamed) Lineage(table *change.Table) route.Lineage {
	return route.Lineage{Aliases: make([][]string, len(table.Columns))}
}

func (w *world) verifier() *Verifier {
	return &Verifier{
		Catalog:   w,
		Sender:    w,
		Reading:   &catalog.Reading{Shape: catalog.Shape{Table: users}},
		Shaper:    w.router.NewShaper(unrenamed{}),
		Sink:      "sink",
		Inspector: w.sink,
	}
}

// run verifies the table, and returns the kind and id of each document found to have drifted.
func (w *world) run(mode Mode) (v *Verifier, found []string) {
	w.t.Helper()
	v = w.verifier()
	v.Mode = mode
	v.Found = func(kind, id string) { found = append(found, kind+" "+id) }
	datatest.Check(w.t, v.Run(w.t.Context()))
	slices.Sort(found)
	return v, found
}

func (w *world) stream(event change.Event) {
	event.Table = users
	w.backlog = append(w.backlog, sinks.Message{Event: event})
}

func (w *world) put(id, name string) {
	w.versions++
	w.rows[id] = row{name: name, version: w.versions}
	w.stream(change.Event{Op: change.Insert, New: datatest.Row(id, name)})
}

func (w *world) remove(id string) {
	delete(w.rows, id)
	w.stream(change.Event{Op: change.Delete, Old: datatest.Row(id, datatest.Absent)})
}

func (w *world) catchUp() {
	for len(w.backlog) > 0 {
		out, consumed, err := w.lane.Shape(w.t.Context(), w.backlog)
		datatest.Check(w.t, err)
		_, err = w.sink.Write(w.t.Context(), out)
		datatest.Check(w.t, err)
		w.backlog = w.backlog[consumed:]
	}
}

func (w *world) Read(_ context.Context, _ *catalog.Reading, s catalog.Selection, visit func([][]byte)) (string, error) {
	w.meanwhile()
	w.read = nil
	for _, id := range slices.Sorted(maps.Keys(w.rows)) {
		chosen := s.Keys == nil || slices.ContainsFunc(s.Keys, func(key []string) bool { return key[0] == id })
		if !chosen || s.After != nil && id <= s.After[0] || len(w.read) == s.Limit {
			continue
		}
		texts := [][]byte{[]byte(id), []byte(w.rows[id].name)}
		if s.Versioned {
			texts = append(texts, []byte(strconv.Itoa(w.rows[id].version)))
		}
		w.read = append(w.read, id)
		visit(texts)
	}
	w.readsSinceOpen++
	w.meanwhile()
	return "snapshot", nil
}

func (w *world) Open(_ context.Context, _ uint32, watch string) (chunk.Parcel, error) {
	w.catchUp()
	w.readsSinceOpen = 0
	if watch == "sink" {
		w.lane.Obey([]feed.Control{{Kind: feed.Watch}})
	}
	return chunk.Parcel{}, nil
}

func (w *world) KeepWatch(context.Context, chunk.Parcel) (stop func()) {
	w.renewing = true
	return func() { w.renewing = false }
}

// Send delivers the chunk's rows as they are now, which is what reconciling them with the stream comes to.
func (w *world) Send(_ context.Context, _ chunk.Parcel, c *chunk.Chunk) error {
	if w.renewing || c.Snapshot == "" {
		w.t.Error("a chunk was sent without its snapshot, or its watch is still being renewed")
	}
	w.catchUp()
	w.mostRows = max(w.mostRows, c.Rows)
	if w.deaf || len(w.refusals) > 0 {
		return nil
	}
	var controls []feed.Control
	for _, id := range c.Removals {
		controls = append(controls, feed.Control{Kind: feed.Remove, Table: users, DocumentID: id})
	}
	w.backlog = w.lane.Obey(append(controls, feed.Control{Kind: feed.Unwatch}))
	for _, id := range w.read[:c.Rows] {
		if now, exists := w.rows[id]; exists {
			w.stream(change.Event{Op: change.Read, New: datatest.Row(id, now.name)})
		}
	}
	w.catchUp()
	return nil
}

func (w *world) Await(context.Context, chunk.Parcel) (state.Feedback, error) {
	if len(w.refusals) == 0 {
		return state.Feedback{}, nil
	}
	refusal := w.refusals[0]
	w.refusals = w.refusals[1:]
	return state.Feedback{}, refusal
}
