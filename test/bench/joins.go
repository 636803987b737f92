package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/test/harness"
)

// createShop takes the number of products, and SQL for the category of product g.
const createShop = `
	CREATE EXTENSION pg_stat_statements;
	CREATE TABLE categories AS SELECT g AS id, 'category ' || g AS name FROM generate_series(0, 999) g;
	CREATE TABLE tags AS SELECT g AS id, 'tag ' || g AS name FROM generate_series(0, 999) g;
	CREATE TABLE products AS SELECT g AS id, 'product ' || g AS name, repeat(md5(g::text), 3) AS description, %[2]s AS category_id
		FROM generate_series(1, %[1]d) g;
	CREATE TABLE variants AS SELECT g AS id, (g + 4) / 5 AS product_id, 'sku-' || g AS sku, g %% 5000 AS price, g %% 20 AS stock
		FROM generate_series(1, 5 * %[1]d) g;
	CREATE TABLE product_tags AS SELECT g AS product_id, (g + 331 * n) %% 1000 AS tag_id
		FROM generate_series(1, %[1]d) g, generate_series(1, 3) n;

	ALTER TABLE categories ADD PRIMARY KEY (id);
	ALTER TABLE tags ADD PRIMARY KEY (id);
	ALTER TABLE products ADD PRIMARY KEY (id), ADD FOREIGN KEY (category_id) REFERENCES categories;
	ALTER TABLE variants ADD PRIMARY KEY (id), ADD FOREIGN KEY (product_id) REFERENCES products, REPLICA IDENTITY FULL;
	ALTER TABLE product_tags ADD PRIMARY KEY (product_id, tag_id),
		ADD FOREIGN KEY (product_id) REFERENCES products, ADD FOREIGN KEY (tag_id) REFERENCES tags;
	CREATE INDEX ON products (category_id); CREATE INDEX ON variants (product_id); CREATE INDEX ON product_tags (tag_id)`

const shopRules = `
redis_json:
  tables:
    products:
      join:
        category: {one: categories}
        tags: {many: tags, through: product_tags, pick: name}
        variants: {many: variants, columns: [id, sku, price, stock]}`

// shopDocuments gives the same documents as shopRules.
const shopDocuments = `
	SELECT p.id, json_build_object('id', p.id, 'name', p.name, 'description', p.description, 'category_id', p.category_id,
		'category', json_build_object('id', c.id, 'name', c.name),
		'tags', (SELECT json_agg(name ORDER BY id) FROM product_tags JOIN tags ON id = tag_id WHERE product_id = p.id),
		'variants', (
			SELECT json_agg(json_build_object('id', id, 'sku', sku, 'price', price, 'stock', stock) ORDER BY id)
			FROM variants WHERE product_id = p.id))::text
	FROM products p JOIN categories c ON c.id = category_id`

const productKeys = "cdc:public:products:"

// shop is a database of products, each with a category, three tags and five variants.
type shop struct {
	pg       *testserver.Postgres
	products int
}

func newShop(b *bench, products int, category string) shop {
	pg := newDatabase(b, "shared_preload_libraries = pg_stat_statements")
	pg.Exec(fmt.Sprintf(createShop, products, category), `VACUUM ANALYZE`, `CHECKPOINT`)
	return shop{pg: pg, products: products}
}

// start starts a relay into a new RedisJSON server. It backfills nothing by itself.
func (s shop) start(b *bench, pairs ...string) (*harness.Relay, harness.Env, *testserver.Redis) {
	server := testserver.NewRedisJSON(b)
	env := harness.Env{"DATABASE_URL": s.pg.URL, "REDIS_JSON_URL": server.URL, "SINK_CONFIG": shopRules, "CDC_BACKFILL_MODE": "manual"}
	env = env.With(pairs...)
	b.Cleanup(func() {
		s.pg.Await(`SELECT NOT bool_or(active) FROM pg_replication_slots`)
		s.pg.Exec(`SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots`, `DROP SCHEMA walrelay CASCADE`)
	})
	return b.programs.StartRelay(b, env).AwaitReady(), env, server
}

func joinedLoad(b *bench) {
	const baseline, rate = "json_agg into the server, documents/s", "joined backfill, documents/s"
	s := newShop(b, *rows/10, "g % 1000")
	b.measure(func(b *bench, f *figures) {
		b.within(func(b *bench) { f.recordRate(baseline, s.loadByHand(b)) })

		relay, env, server := s.start(b, "CDC_BACKFILL_LAUNCHER", "none")
		s.pg.Exec(`SELECT pg_stat_statements_reset()`)
		clock := b.startClock()
		awaitSuccess(b, testserver.Start(b, b.programs.Command(b, env, "backfill-job", "--table", "products")))
		f.recordRate(rate, clock.stop(s.products))
		f.record("queries of variants", float64(s.pg.Int(`SELECT sum(calls) FROM pg_stat_statements WHERE query LIKE '%"variants"%'`)))
		f.record(peakMiB, stopAndWeigh(b, relay))
		requireCount(b, len(server.Do("KEYS", productKeys+"*").([]any)), s.products)
	}).ratio("joined backfill / json_agg", rate, baseline)
}

// loadByHand pipes one query's documents into a new server, reading and writing at once.
func (s shop) loadByHand(b *bench) timing {
	ctx := context.Background()
	server, conn := testserver.NewRedisJSON(b), s.pg.Connect()
	clock := b.startClock()
	var writer errgroup.Group
	writer.SetLimit(1)
	write := func(pipeline redis.Pipeliner) {
		writer.Go(func() error {
			_, err := pipeline.Exec(ctx)
			return err
		})
	}

	documents, err := conn.Query(ctx, shopDocuments)
	testserver.Must(b, err)
	pipeline := server.Client.Pipeline()
	for documents.Next() {
		var id int
		var document string
		testserver.Must(b, documents.Scan(&id, &document))
		pipeline.Do(ctx, "JSON.SET", fmt.Sprint(productKeys, id), "$", document)
		if pipeline.Len() == 1000 {
			write(pipeline)
			pipeline = server.Client.Pipeline()
		}
	}
	testserver.Must(b, documents.Err())
	write(pipeline)
	testserver.Must(b, writer.Wait())
	return clock.stop(s.products)
}

func joinedLatency(b *bench) {
	const perSecond, changes = 200, 2000
	s := newShop(b, *rows/10, "g % 1000")
	b.measure(func(b *bench, f *figures) {
		_, _, server := s.start(b)
		delays := s.timeChanges(b, server, 1, perSecond, func(made int) bool { return made < changes })
		f.record("changed child to document, median ms", percentile(delays, 50))
		f.record("changed child to document, p99 ms", percentile(delays, 99))
	})
}

// joinedFanOut renames a category that all but a thousand products have, and meanwhile changes those thousand.
func joinedFanOut(b *bench) {
	const others = 1000
	roots := *rows / 5
	s := newShop(b, roots+others, fmt.Sprintf("(g > %d)::int", roots))
	b.measure(func(b *bench, f *figures) {
		relay, _, server := s.start(b)
		clock := b.startClock()
		s.pg.Exec(`UPDATE categories SET name = name || '!' WHERE id = 0`)
		delays := s.timeChanges(b, server, roots+1, 10, func(int) bool {
			return !s.pg.Is(`SELECT EXISTS (SELECT FROM walrelay.backfills WHERE state = 'done')`)
		})
		f.recordRate("fan-out, documents/s", clock.stop(roots))
		f.record("other documents' delay, median ms", percentile(delays, 50))
		f.record("other documents' delay, worst ms", slices.Max(delays))
		f.record(peakMiB, stopAndWeigh(b, relay))
		requireCount(b, len(server.Do("KEYS", productKeys+"*").([]any)), roots+min(len(delays), others))
	})
}

// timeChanges changes a variant of each product from the first on, at a steady rate and while goOn says so.
// It returns the milliseconds from just before each update until its document had it.
func (s shop) timeChanges(b *bench, server *testserver.Redis, first, perSecond int, goOn func(made int) bool) (delays []float64) {
	type update struct {
		product int
		sku     string
		at      time.Time
	}
	ctx, conn := context.Background(), s.pg.Connect()
	updates := make(chan update, 100_000)
	var writer errgroup.Group
	writer.Go(func() error {
		defer close(updates)
		began := time.Now()
		for made := 0; goOn(made); made++ {
			time.Sleep(time.Until(began.Add(time.Duration(made) * time.Second / time.Duration(perSecond))))
			u := update{product: first + made%(s.products-first+1), sku: fmt.Sprint("sku-", time.Now().UnixNano()), at: time.Now()}
			if _, err := conn.Exec(ctx, `UPDATE variants SET sku = $2 WHERE id = 5 * $1`, u.product, u.sku); err != nil {
				return err
			}
			updates <- u
		}
		return nil
	})

	for u := range updates {
		for !strings.Contains(fmt.Sprint(server.Client.Do(ctx, "JSON.GET", fmt.Sprint(productKeys, u.product)).Val()), u.sku) {
			if time.Since(u.at) > time.Minute {
				b.Fatalf("a change to product %d has not reached its document", u.product)
			}
			time.Sleep(500 * time.Microsecond)
		}
		delays = append(delays, time.Since(u.at).Seconds()*1000)
	}
	testserver.Must(b, writer.Wait())
	return delays
}
