package main

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/test/harness"
)

const (
	ordersStream = "cdc:public:orders"
	streamsRate  = "Redis Streams, events/s"
	peakMiB      = "relay's peak memory, MiB"
)

func newRedis(b *bench) *testserver.Redis { return testserver.NewRedis(b, "--appendonly", "no") }

func (l *backlog) drainToStreams(b *bench, pairs ...string) drained {
	server := newRedis(b)
	result := l.drain(b, "redis-stream", append(pairs, "REDIS_URL", server.URL)...)
	requireAdded(b, server, l.rows)
	return result
}

// requireAdded checks the relay's count against Redis's own.
func requireAdded(b *bench, server *testserver.Redis, want int) {
	info, err := server.Client.XInfoStream(context.Background(), ordersStream).Result()
	testserver.Must(b, err)
	requireCount(b, int(info.EntriesAdded), want)
}

func streamsCatchUp(b *bench) { compareStreams(b, newBacklog(b, *rows, 1000)) }
func oneTransaction(b *bench) { compareStreams(b, newBacklog(b, *rows, *rows)) }

func pluginCatchUp(plugin string, options ...string) func(*bench) {
	return func(b *bench) { compareStreams(b, newPluginBacklog(b, *rows, 1000, plugin, options...)) }
}

func compareStreams(b *bench, l *backlog) {
	b.measure(func(b *bench, f *figures) {
		f.recordRate(baselineRate, l.baseline(b))
		l.drainToStreams(b).record(f, streamsRate)
	}).ratio("Redis Streams / pg_recvlogical", streamsRate, baselineRate)
}

func redisDown(b *bench) {
	l := newBacklog(b, *rows, 1000)
	b.measure(func(b *bench, f *figures) {
		server := newRedis(b)
		server.Kill()
		relay := b.programs.StartRelay(b, l.env(b, "REDIS_URL", server.URL))
		time.Sleep(10 * time.Second) // This is the length of the outage.
		f.record("peak memory during the outage, MiB", relay.PeakMiB())
		server.Start()
		awaitDelivered(relay, "redis-stream", l.rows)
		f.record("peak memory after catching up, MiB", stopAndWeigh(b, relay))
		requireAdded(b, server, l.rows)
	})
}

func latency(b *bench) {
	b.measure(func(b *bench, f *figures) {
		pg, server := newDatabase(b), newRedis(b)
		b.programs.StartRelay(b, harness.Env{"DATABASE_URL": pg.URL, "CDC_PUBLICATION_NAME": "bench", "REDIS_URL": server.URL}).AwaitReady()
		measureLatency(b, f, pg, server, 10_000)
	})
}

// writers is how many connections share the writes of measureLatency.
const writers = 4

// writeOnSchedule commits one writer's share of the rows. Row n is due n milliseconds after the start.
func writeOnSchedule(conn *pgx.Conn, start time.Time, writer, rows int) error {
	const insert = `INSERT INTO live SELECT ` + orderValues + ` FROM (VALUES ($1::int)) v (g)`
	for id := writer; id < rows; id += writers {
		time.Sleep(time.Until(start.Add(time.Duration(id) * time.Millisecond)))
		if _, err := conn.Exec(context.Background(), insert, id); err != nil {
			return err
		}
	}
	return nil
}

// measureLatency commits 1,000 single-row transactions a second to a table of
// their own, and times each from the commit's timestamp, which is taken before
// its WAL is flushed, to the return of a blocked XREAD.
func measureLatency(b *bench, f *figures, pg *testserver.Postgres, server *testserver.Redis, transactions int) {
	ctx := context.Background()
	began := time.Now()
	failures := make(chan error, writers)
	for writer := range writers {
		conn := pg.Connect()
		go func() { failures <- writeOnSchedule(conn, began, writer, transactions) }()
	}

	var milliseconds []float64
	for last := "0"; len(milliseconds) < transactions; {
		streams, err := server.Client.XRead(ctx, &redis.XReadArgs{Streams: []string{"cdc:public:live", last}, Block: time.Minute}).Result()
		arrived := time.Now()
		testserver.Must(b, err)
		for _, entry := range streams[0].Messages {
			event := harness.ParseEvent(b, entry.Values["payload"].(string))
			milliseconds = append(milliseconds, arrived.Sub(event.Metadata.Timestamp).Seconds()*1000)
			last = entry.ID
		}
	}
	for range writers {
		testserver.Must(b, <-failures)
	}
	f.record("transactions/s", float64(transactions)/time.Since(began).Seconds())
	f.record("commit to XREAD, median ms", percentile(milliseconds, 50))
	f.record("commit to XREAD, p99 ms", percentile(milliseconds, 99))
}
