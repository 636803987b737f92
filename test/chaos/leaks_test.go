//go:build chaos

package chaos

import (
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/walrelay/walrelay/internal/testserver"
)

// gauge measures something that must end flat.
type gauge struct {
	name string
	read func() int
	// slack is how much it may grow without a leak, as when a pool or a buffer fills.
	slack int
	// first is the reading that the last is compared with.
	first int
}

// watch takes the first reading of some gauges.
func (c *campaign) watch(gauges []gauge) {
	for _, g := range gauges {
		g.first = g.read()
		c.gauges = append(c.gauges, g)
	}
}

// checkFlat prints the first and last reading of each gauge, and fails if one has grown by more than its slack.
// It gives them time to come down, since idle connections and old rows go only after a minute or so.
func (c *campaign) checkFlat() {
	if outlastsSweep() {
		c.ageHistory()
	}
	deadline := time.Now().Add(testserver.Patience)
	hasGrown := false
	const row = "\n%-36s %7v %7v %7v"
	report := fmt.Sprintf(row, "", "first", "last", "limit")
	for _, g := range c.gauges {
		limit := g.first + g.slack
		last := g.read()
		for last > limit && time.Now().Before(deadline) {
			time.Sleep(200 * time.Millisecond)
			last = g.read()
		}
		report += fmt.Sprintf(row, g.name, g.first, last, limit)
		if last > limit {
			c.t.Errorf("%s: grew from %d to %d", g.name, g.first, last)
			hasGrown = true
		}
	}
	c.t.Logf("what must end flat:%s", report)
	if hasGrown {
		c.saveProfile("heap")
		c.saveProfile("goroutine")
	}
}

// saveProfile keeps one of the streaming relay's profiles in a file that outlives the campaign.
func (w *world) saveProfile(name string) {
	_, profile := w.relays[w.streaming()].Get("/debug/pprof/" + name)
	w.t.Logf("go tool pprof %s shows the %s profile", w.saveFile(name+".pprof", profile), name)
}

// spareOneRelay stops the standby, and ends the faults that replace a relay.
// One process then meets every other fault, and keeps whatever those make it leak.
func (c *campaign) spareOneRelay() {
	c.stopped = c.relays[1-c.streaming()]
	c.stopped.Stop(syscall.SIGTERM)
	c.sparing = true
	c.flood(c.sinks()) // The relay may be new, and its buffers grow until they have held a full batch.
	c.watch(c.relayGauges())
}

func (w *world) relayGauges() []gauge {
	relay := w.relays[w.streaming()]
	files := func() int { return int(relay.Metric("process_open_fds")) }
	// Idle HTTP connections come and go, with two goroutines each. They would hide a small leak, so they count only as sockets.
	goroutines := func() int {
		_, stacks := relay.Get("/debug/pprof/goroutine?debug=2")
		return len(strings.Split(stacks, "\n\n")) - strings.Count(stacks, "created by net/http.(*Transport).dialConn ")
	}
	liveHeap := func() int {
		// What is in a sync.Pool outlives one collection.
		relay.Get("/debug/pprof/heap?gc=1")
		relay.Get("/debug/pprof/heap?gc=1")
		return int(relay.Metric("go_memstats_heap_alloc_bytes")) >> 10
	}
	sessions := func() int {
		return w.pg.Int(`SELECT count(*) FROM pg_stat_activity WHERE application_name = 'walrelay'`)
	}
	return []gauge{
		{name: "the relay's live heap, KiB", read: liveHeap, slack: 24 << 10},
		{name: "the relay's goroutines", read: goroutines, slack: 12},
		{name: "the relay's sockets and files", read: files, slack: 15},
		{name: "the relay's sessions in the source", read: sessions, slack: 6},
	}
}

// serverGauges measures what the relays leave in the servers. That outlives them, so it is watched from the first round on.
func (w *world) serverGauges() []gauge {
	w.pg.Await(`SELECT count(*) = 0 FROM pg_replication_slots WHERE temporary`) // A sink may still be catching up.
	slots := func() int { return w.pg.Int(`SELECT count(*) FROM pg_replication_slots`) }
	indexes := func() int {
		var page struct{ Total int }
		w.search.Call("GET", "/indexes", nil, &page)
		return page.Total + len(w.openSearch.Indexes("items*"))
	}
	store := w.stateStore()
	const stateTables = `FROM pg_class WHERE relnamespace = 'walrelay'::regnamespace AND relkind = 'r'`
	size := func() int { return store.Int(`SELECT sum(pg_total_relation_size(oid))::int8 / 1024 ` + stateTables) }
	gauges := []gauge{
		{name: "replication slots", read: slots},
		{name: "search indexes", read: indexes},
		{name: "the state tables on disk, KiB", read: size, slack: 4 << 10},
	}
	for _, table := range testserver.Column[string](store.Database, `SELECT relname::text `+stateTables+` ORDER BY 1`) {
		if _, isHistory := aging[table]; isHistory && !outlastsSweep() {
			continue
		}
		rows := func() int { return store.Int(`SELECT count(*) FROM walrelay.` + table) }
		slack := keptRows[table]
		if table == "dead_letter_turns" && hasListeners() {
			slack += len(listenerRules) // Each sink whose dead letters were retried keeps one row.
		}
		gauges = append(gauges, gauge{name: "rows in " + table, read: rows, slack: slack})
	}
	return gauges
}

// keptRows has the state tables that fill up to a fixed number of rows. Any other must end with no more rows than it began with.
var keptRows = map[string]int{
	"backfill_jobs":     1,                               // the last job
	"dead_letter_turns": 1,                               // the webhook's
	"rebuilds":          2,                               // the last of each index
	"replays":           51,                              // the latest
	"schema_changes":    1000,                            // the latest
	"shapes":            7,                               // one for each of the source's tables
	"waypoints":         int(replayWindow.Seconds()) + 5, // one for each step of the window
}

// aging has the state tables whose rows are kept for a time, of a week at most, each with the column that the time goes by.
var aging = map[string]string{
	"backfill_jobs":  "alive_until",
	"backfills":      "completed_at",
	"chunk_verdicts": "created_at",
	"staged_chunks":  "created_at",
}

// outlastsSweep reports whether the campaign is long enough to wait for the relay to delete old rows, which it does once a minute.
func outlastsSweep() bool { return *minutes >= 1 }

// ageHistory makes the rows that are kept for a time look older than that.
func (w *world) ageHistory() {
	for table, column := range aging {
		w.stateStore().Exec(fmt.Sprintf(`UPDATE walrelay.%s SET %s = %[2]s - interval '8 days'`, table, column))
	}
	w.run("backfill-job") // A job removes the rows of the jobs before it.
}

func (w *world) stateStore() *testserver.Postgres {
	if w.store != nil {
		return w.store
	}
	return w.pg
}
