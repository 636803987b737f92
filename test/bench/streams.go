package main

import (
	"context"
	"time"

	"github.com/walrelay/walrelay/internal/testserver"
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
