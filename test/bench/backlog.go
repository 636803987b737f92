package main

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/test/harness"
)

const (
	createOrders = `CREATE TABLE orders (
		id bigint PRIMARY KEY, customer_id integer, email text, amount numeric(12,2),
		paid boolean, created_at timestamptz, note text)`
	// About 200 bytes a row, for each id in g.
	orderValues = `g, g % 50000, 'customer' || g || '@example.com', (g % 100000) / 100.0,
		g % 2 = 0, now(), repeat(md5(g::text), 4)`

	baselineRate = "pg_recvlogical, events/s"
)

var pgoutputOptions = []string{"proto_version=1", "publication_names=bench"}

// backlog is a database with changes waiting in a slot that is never read.
// Each reader gets a copy of that slot, so all of them drain the same changes.
type backlog struct {
	pg   *testserver.Postgres
	rows int
	// end is the LSN after the last change.
	end string
	// copies counts the slots that were made, to give each a new name.
	copies int
	// plugin is the slot's output plugin, and options are those that the relay gives it.
	plugin  string
	options []string
}

// newDatabase starts a server with PostgreSQL's default durability and memory.
func newDatabase(b *bench, settings ...string) *testserver.Postgres {
	settings = append(settings, "fsync = on", "shared_buffers = 128MB", "max_wal_size = 8GB", "autovacuum = off")
	pg := testserver.NewPostgres(b, settings...)
	pg.Exec(createOrders, `CREATE TABLE live (LIKE orders INCLUDING ALL); CREATE PUBLICATION bench FOR TABLE orders, live`)
	return pg
}

func newBacklog(b *bench, rows, perTransaction int) *backlog {
	return newPluginBacklog(b, rows, perTransaction, "pgoutput", pgoutputOptions...)
}

func newPluginBacklog(b *bench, rows, perTransaction int, plugin string, options ...string) *backlog {
	pg := newDatabase(b)
	pg.AllowPlugins()
	pg.Exec(`SELECT pg_create_logical_replication_slot('backlog', '` + plugin + `')`)
	fill(pg, rows, perTransaction)
	return backlogOf(pg, rows, plugin, options)
}

// backlogOf describes the changes that have been written since the slot named backlog was created.
func backlogOf(pg *testserver.Postgres, rows int, plugin string, options []string) *backlog {
	end := pg.Text(`SELECT pg_current_wal_lsn()::text`)
	return &backlog{pg: pg, plugin: plugin, options: options, rows: rows, end: end}
}

func fill(pg *testserver.Postgres, rows, perTransaction int) {
	pg.Exec(fmt.Sprintf(`
		DO $$ BEGIN FOR low IN 1..%[1]d BY %[2]d LOOP
			INSERT INTO orders SELECT %[3]s FROM generate_series(low, least(low + %[2]d - 1, %[1]d)) g;
			COMMIT;
		END LOOP; END $$`, rows, perTransaction, orderValues), `CHECKPOINT`)
}

func (l *backlog) copySlot(b *bench) string {
	l.copies++
	slot := fmt.Sprint("copy_", l.copies)
	l.pg.Exec(fmt.Sprintf(`SELECT pg_copy_logical_replication_slot('backlog', '%s')`, slot))
	b.Cleanup(func() {
		l.pg.Await(`SELECT NOT active FROM pg_replication_slots WHERE slot_name = $1`, slot)
		l.pg.Exec(fmt.Sprintf(`SELECT pg_drop_replication_slot('%s')`, slot))
	})
	return slot
}

// baseline returns pg_recvlogical's rate, from its start to its exit.
func (l *backlog) baseline(b *bench) timing {
	cmd := exec.Command("pg_recvlogical", "-d", l.pg.URL, "--slot", l.copySlot(b), "--start", "--no-loop", "--endpos", l.end,
		"-f", os.DevNull, "--fsync-interval=0")
	for _, option := range l.options {
		cmd.Args = append(cmd.Args, "-o", option)
	}
	clock := b.startClock()
	awaitSuccess(b, testserver.Start(b, cmd))
	return clock.stop(l.rows)
}

// awaitSuccess waits for a program however long it takes, and returns its peak memory in MiB.
func awaitSuccess(b *bench, p *testserver.Process) (peak float64) {
	for !p.Exited() {
		peak = max(peak, p.PeakMiB())
		time.Sleep(10 * time.Millisecond)
	}
	if p.Wait() != 0 {
		b.Fatalf("%s failed:\n%s%s", p.Name(), p.Stdout.String(), p.Stderr.String())
	}
	return peak
}

func (l *backlog) env(b *bench, pairs ...string) harness.Env {
	env := harness.Env{
		"DATABASE_URL":         l.pg.URL,
		"CDC_SOURCE":           l.plugin,
		"CDC_SLOT_NAME":        l.copySlot(b),
		"CDC_PUBLICATION_NAME": "bench",
	}
	return env.With(pairs...)
}

// drained is the result of draining a backlog: events a second, and the relay's peak memory.
type drained struct {
	timing    timing
	mebibytes float64
	// file is the part of that memory which is the program's file. It depends on how the kernel has cached that.
	file float64
}

func (d drained) record(f *figures, rate string) {
	f.recordRate(rate, d.timing)
	f.record(peakMiB, d.mebibytes)
	f.record("the same without the program's file, MiB", d.mebibytes-d.file)
}

// drain times the relay from its start until the sink has acknowledged every row.
func (l *backlog) drain(b *bench, sink string, pairs ...string) drained {
	return drain(b, l.env(b, pairs...), sink, l.rows)
}

func drain(b *bench, env harness.Env, sink string, rows int) drained {
	clock := b.startClock()
	relay := b.programs.StartRelay(b, env)
	awaitDelivered(relay, sink, rows)
	return stopDrained(b, relay, clock.stop(rows))
}

func stopDrained(b *bench, relay *harness.Relay, timing timing) drained {
	file := relay.FileMiB()
	return drained{timing: timing, mebibytes: stopAndWeigh(b, relay), file: file}
}

func awaitDelivered(relay *harness.Relay, sink string, events int) {
	series := fmt.Sprintf(`cdc_events_processed_total{sink=%q,status="success"}`, sink)
	total := float64(events)
	// Waiting for a twentieth at a time means that only a stall times out, however long the whole takes.
	for seen := 0.0; seen < total; seen = relay.Metric(series) {
		relay.AwaitMetric(series, min(total, seen+total/20))
	}
}

// stopAndWeigh stops the relay, and returns its peak resident memory, in MiB.
func stopAndWeigh(b *bench, relay *harness.Relay) float64 {
	peak := relay.PeakMiB()
	if code := relay.Stop(syscall.SIGTERM); code != 0 {
		b.Fatalf("the relay exited with %d:\n%s", code, relay.Stderr.String())
	}
	return peak
}
