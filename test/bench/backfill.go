package main

import (
	"fmt"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/test/harness"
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

func backfill(b *bench) {
	const rate = "backfill into Redis Streams, rows/s"
	l := newBacklog(b, *rows, 1000)
	l.pg.Exec(`VACUUM ANALYZE orders`, `CHECKPOINT`) // The table is then like one that has been there for a while.
	b.measure(func(b *bench, figures *figures) {
		figures.recordRate(baselineRate, l.baseline(b))
		f := newBackfiller(b, l)
		clock := b.startClock()
		peak := awaitSuccess(b, f.startJob(b))
		figures.recordRate(rate, clock.stop(l.rows))
		figures.record("job's peak memory, MiB", peak)
		figures.record(peakMiB, stopAndWeigh(b, f.relay))
		requireAdded(b, f.redis, l.rows)
	}).ratio("backfill / pg_recvlogical", rate, baselineRate)
}

// backfillLive measures another table's latency while a backfill runs at full speed.
func backfillLive(b *bench) {
	l := newBacklog(b, *rows, 1000)
	l.pg.Exec(`VACUUM ANALYZE orders`, `CHECKPOINT`)
	b.measure(func(b *bench, figures *figures) {
		l.pg.Exec(`TRUNCATE live`, `DROP SCHEMA IF EXISTS walrelay CASCADE`)
		f := newBackfiller(b, l)
		job := f.startJob(b)
		f.relay.AwaitMetric(`cdc_backfill_rows_total{schema="public",table="orders"}`, float64(l.rows)/20)
		measureLatency(b, figures, l.pg, f.redis, l.rows/400)
		if job.Exited() {
			b.Fatalf("the backfill ended before the measurement did:\n%s", job.Stderr.String())
		}
	})
}
