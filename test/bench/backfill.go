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
	return newBackfillerInto(b, l, "REDIS_URL", newRedis(b))
}

// newBackfillerInto gives the server to the sink whose URL is in that variable.
func newBackfillerInto(b *bench, l *backlog, variable string, server *testserver.Redis) backfiller {
	l.copies++
	env := harness.Env{
		"DATABASE_URL":          l.pg.URL,
		variable:                server.URL,
		"CDC_SLOT_NAME":         fmt.Sprint("backfill_", l.copies),
		"CDC_PUBLICATION_NAME":  "bench",
		"CDC_BACKFILL_MODE":     "manual",
		"CDC_BACKFILL_LAUNCHER": "none",
	}
	return backfiller{env: env, redis: server, relay: b.programs.StartRelay(b, env).AwaitReady()}
}

func (f backfiller) startJob(b *bench) *testserver.Process {
	return testserver.Start(b, b.programs.Command(b, f.env, "backfill-job", "--table", "orders"))
}

// startAtFullSpeed starts a job, and waits until it is past its start. It returns how many rows are left.
func (f backfiller) startAtFullSpeed(b *bench, rows int) (job *testserver.Process, left int) {
	job = f.startJob(b)
	f.relay.AwaitMetric(backfilledRows, float64(rows)/20)
	return job, rows - int(f.relay.Metric(backfilledRows))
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
		clock := b.startClock()
		peak := awaitSuccess(b, f.startJob(b))
		figures.recordRate(backfillRate, clock.stop(l.rows))
		figures.record("job's peak memory, MiB", peak)
		figures.record(peakMiB, stopAndWeigh(b, f.relay))
		requireAdded(b, f.redis, l.rows)
		figures.recordRate(limitRate, redisLimit(b, f.redis, l.rows))
	}).ratio("backfill / Redis's own limit", backfillRate, limitRate)
}

// backfillLive starts writes to another table once a backfill is at full speed, and measures both until the backfill ends.
func backfillLive(b *bench) {
	const liveRate = "the same beside live changes, rows/s"
	l := newOldTable(b)
	b.measure(func(b *bench, figures *figures) {
		l.pg.Exec(`TRUNCATE live`)
		b.within(func(b *bench) {
			job, left := newBackfiller(b, l).startAtFullSpeed(b, l.rows)
			clock := b.startClock()
			awaitSuccess(b, job)
			figures.recordRate(backfillRate, clock.stop(left))
		})

		f := newBackfiller(b, l)
		job, left := f.startAtFullSpeed(b, l.rows)
		clock := b.startClock()
		measureLatency(b, figures, l.pg, f.redis, func(int) bool { return !job.Exited() })
		figures.recordRate(liveRate, clock.stop(left))
		awaitSuccess(b, job)
		requireAdded(b, f.redis, l.rows)
	}).ratio("beside live changes / alone", liveRate, backfillRate)
}
