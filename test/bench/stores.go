package main

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walrelay/walrelay/internal/testserver"
)

func cache(b *bench) {
	const rate = "cache, events/s"
	l := newBacklog(b, *rows, 1000)
	documents := l.documents()
	b.measure(func(b *bench, f *figures) {
		f.recordRate(baselineRate, l.baseline(b))
		b.within(func(b *bench) { f.recordRate(bulkRate, loadKeys(b, newRedis(b), documents, "SET")) })
		server := newRedis(b)
		l.drain(b, "redis-cache", "REDIS_CACHE_URL", server.URL).record(f, rate)
		const marker = 1
		requireCount(b, int(server.Do("DBSIZE").(int64))-marker, l.rows)
	}).ratio("cache / the lower baseline", rate, bulkRate, baselineRate)
}

// loadKeys writes documents straight into a server. Any path goes before each document.
func loadKeys(b *bench, server *testserver.Redis, documents []string, command string, path ...any) timing {
	ctx := context.Background()
	clock := b.startClock()
	id := 0
	for chunk := range slices.Chunk(documents, 5000) {
		pipeline := server.Client.Pipeline()
		for _, document := range chunk {
			id++
			pipeline.Do(ctx, slices.Concat([]any{command, fmt.Sprint("cdc:public:orders:", id)}, path, []any{document})...)
		}
		_, err := pipeline.Exec(ctx)
		testserver.Must(b, err)
	}
	return clock.stop(len(documents))
}

func postgresCopy(b *bench) {
	const rate, copyRate = "PostgreSQL, events/s", "COPY, rows/s"
	ctx := context.Background()
	l := newBacklog(b, *rows, 1000)
	var text bytes.Buffer
	_, err := l.pg.Connect().PgConn().CopyTo(ctx, &text, `COPY orders TO STDOUT`)
	testserver.Must(b, err)
	b.measure(func(b *bench, f *figures) {
		f.recordRate(baselineRate, l.baseline(b))
		b.within(func(b *bench) {
			conn := newDatabase(b).Connect().PgConn()
			clock := b.startClock()
			_, err := conn.CopyFrom(ctx, bytes.NewReader(text.Bytes()), `COPY orders FROM STDIN`)
			testserver.Must(b, err)
			f.recordRate(copyRate, clock.stop(l.rows))
		})
		target := newDatabase(b)
		l.drain(b, "postgres", "POSTGRES_SINK_URL", target.URL).record(f, rate)
		requireCount(b, target.Int(`SELECT count(*) FROM orders`), l.rows)
	}).ratio("PostgreSQL / the lower baseline", rate, copyRate, baselineRate)
}

func kafkaTopic(b *bench) {
	const rate, topic = "Kafka, events/s", "cdc.public.orders"
	l := newBacklog(b, *rows, 1000)
	documents := l.documents()
	b.measure(func(b *bench, f *figures) {
		f.recordRate(baselineRate, l.baseline(b))
		b.within(func(b *bench) { f.recordRate(bulkRate, loadTopic(b, topic, documents)) })
		broker := testserver.NewKafka(b)
		l.drain(b, "kafka", "KAFKA_BROKERS", broker.Address()).record(f, rate)
		requireCount(b, len(broker.Payloads(topic)), l.rows)
	}).ratio("Kafka / the lower baseline", rate, bulkRate, baselineRate)
}

// loadTopic produces documents to a new broker, without transactions.
func loadTopic(b *bench, topic string, documents []string) timing {
	ctx := context.Background()
	broker := testserver.NewKafka(b)
	testserver.Must(b, broker.CreateTopic(topic, 3, nil))
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Address()), kgo.DefaultProduceTopic(topic))
	testserver.Must(b, err)
	defer client.Close()

	clock := b.startClock()
	failure := kgo.AbortingFirstErrPromise(client)
	for i, document := range documents {
		client.Produce(ctx, kgo.KeyStringRecord(fmt.Sprintf(`{"id":%d}`, i+1), document), failure.Promise())
	}
	testserver.Must(b, failure.Err())
	return clock.stop(len(documents))
}
