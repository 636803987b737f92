package main

import (
	"time"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/test/harness"
)

// idleSetups each start a pipeline on a server of its own, given the settings for Redis Streams.
var idleSetups = []struct {
	name  string
	start func(*bench, *testserver.Postgres, harness.Env)
}{
	{"Redis Streams", func(b *bench, _ *testserver.Postgres, env harness.Env) {
		b.programs.StartRelay(b, env).AwaitReady()
	}},
	{"with RedisJSON", func(b *bench, _ *testserver.Postgres, env harness.Env) {
		b.programs.StartRelay(b, env.With("REDIS_JSON_URL", testserver.NewRedisJSON(b).URL)).AwaitReady()
	}},
	{"as no superuser", func(b *bench, pg *testserver.Postgres, env harness.Env) {
		pg.Exec(`CREATE ROLE relay LOGIN REPLICATION; GRANT CREATE ON DATABASE app TO relay; ALTER TABLE orders OWNER TO relay`)
		b.programs.StartRelay(b, env.With("DATABASE_URL", pg.URLFor("relay", "app"))).AwaitReady()
	}},
	{"with a standby relay", func(b *bench, _ *testserver.Postgres, env harness.Env) {
		b.programs.StartRelay(b, env).AwaitReady()
		b.programs.StartRelay(b, env).AwaitNotReady("standing by")
	}},
	{"from triggers", func(b *bench, _ *testserver.Postgres, env harness.Env) {
		env = env.With("CDC_SOURCE", "trigger")
		b.installTriggers(env)
		b.programs.StartRelay(b, env).AwaitReady()
	}},
}

// idle counts what each source logs in one minute in which nobody writes. Counts need no quiet machine, so the setups share the minute.
func idle(b *bench) {
	// This is long enough for the first backfills to end, and for a standby to reach its longest wait between attempts.
	const settling = 30 * time.Second
	b.measure(func(b *bench, f *figures) {
		var sources []*testserver.Postgres
		for _, setup := range idleSetups {
			pg := testserver.NewPostgres(b, testserver.LogTraffic...)
			pg.Exec(createOrders)
			fill(pg, 10, 10)
			setup.start(b, pg, harness.Env{"DATABASE_URL": pg.URL, "REDIS_URL": newRedis(b).URL, "CDC_AUDIT_INTERVAL": "0"})
			sources = append(sources, pg)
		}
		time.Sleep(settling)
		var before []int
		for _, pg := range sources {
			before = append(before, len(pg.Traffic()))
		}
		time.Sleep(time.Minute)
		for i, pg := range sources {
			minute := pg.Traffic()[before[i]:]
			f.record(idleSetups[i].name+", statements", float64(minute.Statements()))
			f.record(idleSetups[i].name+", new connections", float64(minute.Connections()))
		}
	})
}
