package tables

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
	"github.com/walrelay/walrelay/pkg/relay/internal/datatest"
	"github.com/walrelay/walrelay/pkg/relay/internal/metrics"
	"github.com/walrelay/walrelay/pkg/relay/internal/route"
	"github.com/walrelay/walrelay/pkg/relay/rules"
	"github.com/walrelay/walrelay/pkg/sinks"
)

func named(name string) change.TableName { return change.TableName{Schema: "public", Name: name} }

// demand routes every table but those whose names start with "unrouted".
type demand struct{}

func (demand) Routed(table change.TableName) bool { return !strings.HasPrefix(table.Name, "unrouted") }

func (d demand) Captures(table change.TableName) bool { return d.Routed(table) }
func (demand) Gathers(change.TableName) bool          { return false }
func (demand) ListedTables() []string                 { return nil }
func (demand) UseContext() bool                       { return false }
func (demand) Privileges(change.TableName) string     { return "" }

func newPublisher() *Publisher {
	routed := demand{}.Routed
	return &Publisher{
		Slot:         "slot",
		Demand:       demand{},
		LosesASink:   func(before, after change.TableName) bool { return routed(before) && !routed(after) },
		Readers:      func(change.TableName) map[string]bool { return map[string]bool{"events": false} },
		HasEventSink: routed,
		Log:          datatest.Log,
	}
}

// listed returns a table as the catalog lists it.
func listed(id, root uint32, name string, columns ...string) catalog.TableInfo {
	table := catalog.TableInfo{TableName: named(name), ID: id, RootID: root, Key: []string{"id"}, Columns: map[int16]string{}}
	for i, column := range columns {
		table.Columns[int16(i+1)] = column
	}
	return table
}

// check does what Check does in memory.
func check(w *Watcher, tables ...catalog.TableInfo) differences {
	publications := catalog.Everything(catalog.Server{})
	d := compare(w.known, w.Observe(tables, publications), w.publisher, publications)
	w.remember(d.changed)
	return d
}

func newWatcher() *Watcher { return Knowing(newPublisher(), map[uint32]state.KnownTable{}) }

func TestOnlyWhatHasChangedIsSavedAgain(t *testing.T) {
	w := newWatcher()
	users, own := listed(1, 1, "users", "id"), listed(2, 2, "walrelay_log", "id")
	var saved []int
	for _, tables := range [][]catalog.TableInfo{{users, own}, {users, own}, {listed(1, 1, "users", "id", "age")}, {}, {}} {
		saved = append(saved, len(check(w, tables...).changed))
	}
	datatest.Prints(t, "saved when new, unchanged, altered, dropped and still dropped", saved, "[1 0 1 1 0]")
}

func TestUnpublishedTableHasNoReaders(t *testing.T) {
	tables := []catalog.TableInfo{listed(1, 1, "in"), listed(2, 2, "out")}
	seen := newWatcher().Observe(tables, catalog.Triggered(catalog.Server{}, map[uint32]uint32{1: 100}))
	datatest.Prints(t, "readers", []any{seen[1].Readers, seen[2].Readers}, "[map[events:false] map[]]")
}

func TestLineageOutlastsRenamesAndARestart(t *testing.T) {
	w := newWatcher()
	check(w, listed(1, 1, "users", "id", "email"))
	check(w, listed(1, 1, "people", "id", "mail", "age"), listed(2, 2, "users", "id"))
	w = Knowing(w.publisher, w.Known())

	lineage := w.Lineage(datatest.Table(1, "people", "id", "mail", "age"))
	datatest.Prints(t, "names", lineage.Names, "[public.users public.people]")
	datatest.Prints(t, "aliases", lineage.Aliases, "[[id] [email mail] [age]]")
	datatest.Prints(t, "columns", w.ColumnNames(1), "map[1:[id] 2:[email mail] 3:[age]]")
	datatest.Prints(t, "holders of the name", w.FormerHolders(named("users")), "[1 2]")
}

// Masks follow aliases, so a column must have its first name among them however its renames fell between the checks.
func TestRenamedColumnIsAlwaysTracedToItsFirstName(t *testing.T) {
	first := []string{"id", "email", "phone"}
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := newWatcher()
		columns := slices.Clone(first)
		check(w, listed(1, 1, "users", columns...))
		var shapes []*change.Table
		for step := range 6 {
			columns[random.IntN(len(columns))] = fmt.Sprint("name", step)
			shapes = append(shapes, datatest.Table(1, "users", columns...))
			if random.IntN(2) == 0 {
				check(w, listed(1, 1, "users", columns...))
			}
		}
		for _, shape := range shapes { // The stream runs behind the catalog.
			for i, aliases := range w.Lineage(shape).Aliases {
				if !slices.Contains(aliases, first[i]) {
					t.Fatalf("seed %d: %s was %s, and its aliases are %v", seed, shape.Columns[i].Name, first[i], aliases)
				}
			}
		}
	}
}

func TestPartitionIsStillKnownByItsRootOnceDetachedOrDropped(t *testing.T) {
	w := newWatcher()
	root := listed(1, 1, "events", "id")
	check(w, root, listed(2, 1, "detached"), listed(3, 1, "dropped"))
	datatest.Prints(t, "holders of the root's name", w.FormerHolders(root.TableName), "[1]")
	check(w, listed(1, 1, "events", "key"), listed(2, 2, "detached", "id"))

	datatest.Prints(t, "former roots", []uint32{w.FormerRoot(1), w.FormerRoot(2), w.FormerRoot(3)}, "[0 1 1]")
	datatest.Prints(t, "names", w.Lineage(datatest.Table(2, "detached", "id")).Names, "[public.events public.detached]")
	facts := w.withMemory(3, nil)
	datatest.Prints(t, "the dropped one's root and key", []any{facts.Root, facts.Key}, "[public.events [[id id key]]]")
	datatest.Prints(t, "a table never seen", w.withMemory(9, nil), "<nil>")

	facts = w.withMemory(1, &catalog.Facts{Root: root.TableName, RootID: 1, Key: [][]string{{"pk"}}, Columns: map[int16]string{1: "pk"}})
	datatest.Prints(t, "a key that was renamed since the last check", facts.Key, "[[pk id key pk]]")
}

func TestTableBelongsInThePublicationThatCannotBreakItsWrites(t *testing.T) {
	main := catalog.Triggered(catalog.Server{}, map[uint32]uint32{1: 100})[0]
	companion := catalog.Triggered(catalog.Server{}, map[uint32]uint32{2: 200})[0]
	names := map[*catalog.Publication]string{main: "main", companion: "companion", nil: "none"}
	for want, table := range map[string]catalog.TableInfo{
		"main to main":      {ID: 1},
		"main to companion": {ID: 1, Keyless: true},
		"main to none":      {ID: 1, TableName: named("unrouted")},
		"companion to main": {ID: 2},
		"none to main":      {ID: 3},
		"none to companion": {ID: 3, Keyless: true},
	} {
		table.RootID = table.ID
		from, to := newPublisher().placement(table, main, companion)
		datatest.Prints(t, "move", names[from]+" to "+names[to], want)
	}
}

func TestTroubleIsLoggedOnceForAsLongAsItLasts(t *testing.T) {
	everything := catalog.Everything(catalog.Server{})
	usersOwn := catalog.Publications{{Name: "theirs", AllTables: true, Updates: true}}
	ours := catalog.Publications{{Name: "ours", Owner: "slot"}, {Name: "ours_inserts", Owner: "slot"}}
	keyless := catalog.TableInfo{ID: 1, RootID: 1, Keyless: true}
	for want, c := range map[string]struct {
		publications catalog.Publications
		table        catalog.TableInfo
	}{
		"UPDATE and DELETE on this table now fail": {usersOwn, keyless},
		"only this table's inserts are streamed":   {everything, keyless},
		"only this table's inserts are published":  {ours, keyless},
		"the relay's role does not own it":         {ours, catalog.TableInfo{ID: 1, RootID: 1}},
		"generated columns are not streamed":       {everything, catalog.TableInfo{ID: 1, RootID: 1, Generated: []string{"total"}}},
	} {
		var log bytes.Buffer
		p := newPublisher()
		p.Log = slog.New(slog.NewTextHandler(&log, nil))
		for _, tables := range [][]catalog.TableInfo{{c.table}, {c.table}, {c.table}, {}, {c.table}} {
			p.Reconcile(t.Context(), c.publications, tables)
		}
		datatest.Prints(t, want, strings.Count(log.String(), want), "2")
	}
}

func TestFullIdentityIsOfferedOnlyWhereItHelps(t *testing.T) {
	var offered []bool
	for _, table := range []catalog.TableInfo{{}, {Partitioned: true}, {Generated: []string{"total"}}} {
		offered = append(offered, strings.Contains(IdentityFix(table), "REPLICA IDENTITY FULL"))
	}
	datatest.Prints(t, "for a plain table, a partitioned one and one with a generated column", offered, "[true true false]")
}

func TestCommandsCanBePasted(t *testing.T) {
	datatest.Prints(t, "a plain name", TableArgument(named("Users")), `public.Users`)
	datatest.Prints(t, "one like a flag", TableArgument(change.TableName{Schema: "-a", Name: "b"}), `'"-a"."b"'`)
	datatest.Prints(t, "an awkward one", TableArgument(change.TableName{Schema: "a.b", Name: "it's $x"}), `'"a.b"."it'\''s $x"'`)
}

func TestRebuiltTableGetsOnlyTheColumnsOnAllOfItsLists(t *testing.T) {
	router, err := route.New(route.Config{
		Name:    "sink",
		Sink:    datatest.Resolve(t, datatest.NewDocuments(sinks.KeyedDocuments)),
		Rules:   rules.Rules{Tables: map[string]rules.Table{"*": {NewColumns: rules.DropNewColumns}}},
		Log:     datatest.Log,
		Metrics: metrics.New(),
	})
	datatest.Check(t, err)
	lists := newColumnLists(state.ColumnLists{
		{Sink: "sink", Table: named("rebuilt")}: {"id", "name", "secret"},
		{Sink: "sink", Table: named("users")}:   {"id", "name"},
	}, route.Routers{router})
	datatest.Prints(t, "after the swap", lists.listFor(router, []change.TableName{named("rebuilt"), named("users")}), "[id name]")
	datatest.Prints(t, "a new tenant's", lists.listFor(router, []change.TableName{{Schema: "new", Name: "users"}}), "[id name]")
	datatest.Prints(t, "another table has a list", lists.listFor(router, []change.TableName{named("other")}) != nil, "false")
}
