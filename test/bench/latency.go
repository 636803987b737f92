package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/test/harness"
)

// writers is how many connections share the writes of measureLatency.
const writers = 4

func latency(b *bench) {
	b.measure(func(b *bench, f *figures) {
		pg, server := newDatabase(b), newRedis(b)
		b.programs.StartRelay(b, harness.Env{"DATABASE_URL": pg.URL, "CDC_PUBLICATION_NAME": "bench", "REDIS_URL": server.URL}).AwaitReady()
		measureLatency(b, f, pg, server, func(transaction int) bool { return transaction < 10_000 })
	})
}

// measureLatency commits 1,000 single-row transactions a second to a table of their own, for as long as goOn says so.
// It times each from the commit's timestamp, which is taken before its WAL is flushed, to the return of a blocked XREAD.
func measureLatency(b *bench, f *figures, pg *testserver.Postgres, server *testserver.Redis, goOn func(transaction int) bool) {
	var conns [writers]*pgx.Conn
	for writer := range conns {
		conns[writer] = pg.Connect()
	}
	clock := b.startClock()
	var committed, finished atomic.Int64
	var writing errgroup.Group
	for writer, conn := range conns {
		writing.Go(func() error {
			defer finished.Add(1)
			for id := writer; goOn(id); id += writers {
				if err := writeOnSchedule(conn, clock.began, id); err != nil {
					return err
				}
				committed.Add(1)
			}
			return nil
		})
	}

	var milliseconds []float64
	for last := "0"; finished.Load() < writers || len(milliseconds) < int(committed.Load()); {
		last, milliseconds = readDelays(b, server, last, milliseconds)
	}
	testserver.Must(b, writing.Wait())
	f.recordRate("transactions/s", clock.stop(len(milliseconds)))
	f.record("commit to XREAD, median ms", percentile(milliseconds, 50))
	f.record("commit to XREAD, p99 ms", percentile(milliseconds, 99))
}

// writeOnSchedule commits row n, which is due n milliseconds after the start.
func writeOnSchedule(conn *pgx.Conn, start time.Time, n int) error {
	const insert = `INSERT INTO live SELECT ` + orderValues + ` FROM (VALUES ($1::int)) v (g)`
	time.Sleep(time.Until(start.Add(time.Duration(n) * time.Millisecond)))
	_, err := conn.Exec(context.Background(), insert, n)
	return err
}

// readDelays waits a little for the entries after an id, and appends their delays. It returns the last id that it has seen.
func readDelays(b *bench, server *testserver.Redis, after string, milliseconds []float64) (last string, _ []float64) {
	read := &redis.XReadArgs{Streams: []string{"cdc:public:live", after}, Block: 50 * time.Millisecond}
	streams, err := server.Client.XRead(context.Background(), read).Result()
	arrived := time.Now()
	if errors.Is(err, redis.Nil) {
		return after, milliseconds
	}
	testserver.Must(b, err)
	for _, entry := range streams[0].Messages {
		event := harness.ParseEvent(b, entry.Values["payload"].(string))
		milliseconds = append(milliseconds, arrived.Sub(event.Metadata.Timestamp).Seconds()*1000)
		last = entry.ID
	}
	return last, milliseconds
}
