package main

import (
	"fmt"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/test/harness"
)

const (
	backfillRate   = "backfill into Redis Streams, rows/s"
	backfilledRows = `cdc_backfill_rows_total{schema="public",table="orders"}`
)

// backfiller is a relay that has caught up, and a job that it is about to serve.
type backfiller struct {
	env   harness.Env
	redis *testserver.Redis
	relay *harness.Relay
}

func newBackfiller(b *bench, l *backlog) backfiller {
	l.copies++
	f := backfiller{redis: newRedis(b)}
	f.env = harness.Env{
		"DATABASE_URL":          l.pg.URL,
		"REDIS_URL":             f.redis.URL,
		"CDC_SLOT_NAME":         fmt.Sprint("backfill_", l.copies),
		"CDC_PUBLICATION_NAME":  "bench",
		"CDC_BACKFILL_MODE":     "manual",
		"CDC_BACKFILL_LAUNCHER": "none",
	}
	f.relay = b.programs.StartRelay(b, f.env).AwaitReady()
	return f
}

func (f backfiller) startJob(b *bench) *testserver.Process {
	return testserver.Start(b, b.programs.Command(b, f.env, "backfill-job", "--table", "orders"))
}

// run backfills the table, and stops the relay.
func (f backfiller) run(b *bench, figures *figures, rows int) {
	clock := b.startClock()
	peak := awaitSuccess(b, f.startJob(b))
	figures.recordRate(backfillRate, clock.stop(rows))
	figures.record("job's peak memory, MiB", peak)
	figures.record(peakMiB, stopAndWeigh(b, f.relay))
	requireAdded(b, f.redis, rows)
}

// newOldTable returns a database whose table is like one that has been there for a while.
func newOldTable(b *bench) *backlog {
	l := newBacklog(b, *rows, 1000)
	l.pg.Exec(`VACUUM ANALYZE orders`, `CHECKPOINT`)
	return l
}

func backfill(b *bench) {
	const limitRate = "ready-made entries, pipelined, entries/s"
	l := newOldTable(b)
	b.measure(func(b *bench, figures *figures) {
		f := newBackfiller(b, l)
		f.run(b, figures, l.rows)
		figures.recordRate(limitRate, redisLimit(b, f.redis, l.rows))
	}).ratio("backfill / Redis's own limit", backfillRate, limitRate)
}

// backfillLive starts writes to another table once a backfill is at full speed, and measures both until the backfill ends.
func backfillLive(b *bench) {
	const liveRate = "the same beside live changes, rows/s"
	l := newOldTable(b)
	b.measure(func(b *bench, figures *figures) {
		l.pg.Exec(`TRUNCATE live`)
		newBackfiller(b, l).run(b, figures, l.rows)

		f := newBackfiller(b, l)
		job := f.startJob(b)
		f.relay.AwaitMetric(backfilledRows, float64(l.rows)/20)
		left := l.rows - int(f.relay.Metric(backfilledRows))
		clock := b.startClock()
		measureLatency(b, figures, l.pg, f.redis, func(int) bool { return !job.Exited() })
		figures.recordRate(liveRate, clock.stop(left))
		awaitSuccess(b, job)
		requireAdded(b, f.redis, l.rows)
	}).ratio("beside live changes / alone", liveRate, backfillRate)
}
