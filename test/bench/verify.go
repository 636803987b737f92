package main

import (
	"encoding/json"

	"github.com/walrelay/walrelay/internal/testserver"
)

// verify compares a verification of RedisJSON documents with the backfill that wrote them.
func verify(b *bench) {
	const backfillRate, verifyRate = "backfill into RedisJSON, rows/s", "verify, rows/s"
	l := newOldTable(b)
	b.measure(func(b *bench, f *figures) {
		backfiller := newBackfillerInto(b, l, "REDIS_JSON_URL", testserver.NewRedisJSON(b))

		clock := b.startClock()
		awaitSuccess(b, backfiller.startJob(b))
		f.recordRate(backfillRate, clock.stop(*rows))

		clock = b.startClock()
		verifier := testserver.Start(b, b.programs.Command(b, backfiller.env, "backfill-job", "verify", "--table", "orders", "--json"))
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
