package main

import (
	"encoding/json"
	"fmt"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/test/harness"
)

// verify compares a verification of RedisJSON documents with the backfill that wrote them.
func verify(b *bench) {
	const backfillRate, verifyRate = "backfill into RedisJSON, rows/s", "verify, rows/s"
	pg := newDatabase(b)
	fill(pg, *rows, 1000)
	pg.Exec(`VACUUM ANALYZE orders`, `CHECKPOINT`)
	var pipelines int
	b.measure(func(b *bench, f *figures) {
		pipelines++
		env := harness.Env{
			"DATABASE_URL":          pg.URL,
			"REDIS_JSON_URL":        testserver.NewRedisJSON(b).URL,
			"CDC_SLOT_NAME":         fmt.Sprint("verify_", pipelines),
			"CDC_PUBLICATION_NAME":  "bench",
			"CDC_BACKFILL_MODE":     "manual",
			"CDC_BACKFILL_LAUNCHER": "none",
		}
		b.programs.StartRelay(b, env).AwaitReady()

		clock := b.startClock()
		awaitSuccess(b, testserver.Start(b, b.programs.Command(b, env, "backfill-job", "--table", "orders")))
		f.recordRate(backfillRate, clock.stop(*rows))

		clock = b.startClock()
		verifier := testserver.Start(b, b.programs.Command(b, env, "backfill-job", "verify", "--table", "orders", "--json"))
		peak := awaitSuccess(b, verifier)
		f.recordRate(verifyRate, clock.stop(*rows))
		f.record("verify's peak memory, MiB", peak)
		requireAllClean(b, verifier.Stdout.String(), *rows)
	}).ratio("verify / backfill", verifyRate, backfillRate)
}

// requireAllClean reads the report on one table, which must say that each of so many rows has the right document.
func requireAllClean(b *bench, output string, rows int) {
	var report struct {
		Clean    bool
		Findings []struct{ Rows, Unchecked int }
	}
	testserver.Must(b, json.Unmarshal([]byte(output), &report))
	if !report.Clean || len(report.Findings) != 1 {
		b.Fatalf("verify did not find one clean table:\n%s", output)
	}
	if finding := report.Findings[0]; finding.Rows != rows || finding.Unchecked != 0 {
		b.Fatalf("verify did not check each of %d rows:\n%s", rows, output)
	}
}
