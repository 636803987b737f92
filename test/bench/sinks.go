package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/walrelay/walrelay/internal/testserver"
)

const bulkRate = "bulk load, documents/s"

func jetStream(b *bench) {
	const rate = "JetStream, events/s"
	l := newBacklog(b, *rows, 1000)
	b.measure(func(b *bench, f *figures) {
		f.recordRate(baselineRate, l.baseline(b))
		server := testserver.NewNATS(b)
		l.drain(b, "nats", "NATS_URL", server.URL).record(f, rate)
		stream, err := server.JetStream().Stream(context.Background(), "GTC")
		testserver.Must(b, err)
		requireCount(b, int(stream.CachedInfo().State.Msgs), l.rows)
	}).ratio("JetStream / pg_recvlogical", rate, baselineRate)
}

func requireCount(b *bench, got, want int) {
	if got != want {
		b.Fatalf("the sink has %d, want %d", got, want)
	}
}

// documents returns the rows as the relay would write them, for a bulk load.
func (l *backlog) documents() []string {
	return testserver.Column[string](l.pg.Database, `
		SELECT row_to_json(o)::text FROM (
			SELECT id, customer_id, email, amount::text, paid,
				to_char(created_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"') AS created_at, note
			FROM orders ORDER BY id) o`)
}

func redisJSON(b *bench) {
	const rate = "RedisJSON, events/s"
	l := newBacklog(b, *rows, 1000)
	documents := l.documents()
	b.measure(func(b *bench, f *figures) {
		f.recordRate(baselineRate, l.baseline(b))
		b.within(func(b *bench) {
			f.recordRate(bulkRate, loadKeys(b, testserver.NewRedisJSON(b), documents, "JSON.SET", "$"))
		})
		server := testserver.NewRedisJSON(b)
		l.drain(b, "redis-json", "REDIS_JSON_URL", server.URL).record(f, rate)
		requireCount(b, len(server.Do("KEYS", "cdc:public:*").([]any)), l.rows)
	}).ratio("RedisJSON / the lower baseline", rate, bulkRate, baselineRate)
}

// meilisearch takes a fifth of the rows, as indexing is that much slower.
func meilisearch(b *bench) {
	const rate = "Meilisearch, events/s"
	l := newBacklog(b, *rows/5, 1000)
	documents := []byte(strings.Join(l.documents(), "\n"))
	b.measure(func(b *bench, f *figures) {
		f.recordRate(baselineRate, l.baseline(b))
		b.within(func(b *bench) {
			server := testserver.NewMeilisearch(b)
			server.Call("POST", "/indexes", []byte(`{"uid":"orders","primaryKey":"id"}`), nil)
			clock := b.startClock()
			server.Call("POST", "/indexes/orders/documents", documents, nil)
			server.AwaitIdle()
			f.recordRate(bulkRate, clock.stop(l.rows))
			requireCount(b, indexed(server), l.rows)
		})
		server := testserver.NewMeilisearch(b)
		l.drain(b, "meilisearch", "MEILISEARCH_URL", server.URL, "MEILISEARCH_API_KEY", testserver.MeilisearchKey,
			"SINK_CONFIG", "meilisearch: {tables: {orders: orders}}").record(f, rate)
		requireCount(b, indexed(server), l.rows)
	}).ratio("Meilisearch / the lower baseline", rate, bulkRate, baselineRate)
}

func indexed(server *testserver.Meilisearch) int {
	var stats struct{ NumberOfDocuments int }
	server.Call("GET", "/indexes/orders/stats", nil, &stats)
	return stats.NumberOfDocuments
}

func transforms(b *bench) {
	const rate = "with a filter and two masks, events/s"
	l := newBacklog(b, *rows, 1000)
	b.measure(func(b *bench, f *figures) {
		f.recordRate(streamsRate, l.drainToStreams(b).timing)
		l.drainToStreams(b, "SINK_CONFIG", `redis_stream: {tables: {orders: {`+
			`filter: "new.amount >= 0 && new.email.endsWith('.com')", mask: {email: sha256, note: last4}}}}`).record(f, rate)
	}).ratio("transformed / plain", rate, streamsRate)
}

// isolation passes 2 GB of WAL, at the default size, while NATS is down.
func isolation(b *bench) {
	total := *rows / 5
	b.measure(func(b *bench, f *figures) {
		pg := newDatabase(b)
		server := newRedis(b)
		nats := testserver.NewNATS(b)
		pg.Exec(`ALTER TABLE orders ALTER note SET STORAGE EXTERNAL`)
		relay := b.programs.StartRelay(b, map[string]string{
			"DATABASE_URL": pg.URL, "CDC_PUBLICATION_NAME": "bench", "REDIS_URL": server.URL, "NATS_URL": nats.URL,
		}).AwaitReady()
		nats.Kill()
		for first := 1; first <= total; first += 1000 {
			const insert = `INSERT INTO orders (id, note) SELECT g, repeat(md5(g::text), 300) FROM generate_series(%d, %d) g`
			pg.Exec(fmt.Sprintf(insert, first, min(first+999, total)))
		}
		awaitDelivered(relay, "redis-stream", total)
		measureLatency(b, f, pg, server, func(transaction int) bool { return transaction < 3000 })
		f.record("WAL waiting for NATS, MiB", relay.Metric(`cdc_sink_lag_bytes{sink="nats"}`)/(1<<20))

		nats.Start()
		awaitDelivered(relay, "nats", total+3000)
		f.record(peakMiB, stopAndWeigh(b, relay))
		requireAdded(b, server, total)
	})
}
