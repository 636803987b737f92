package main

import (
	"context"
	"os/exec"
	"strconv"

	"github.com/walrelay/walrelay/internal/testserver"
)

var tpcbTables = []string{"accounts", "tellers", "branches", "history"}

// tpcbCatchUp drains pgbench's own load, where each transaction updates a row in three tables and inserts one into a fourth.
func tpcbCatchUp(b *bench) {
	l := newTPCBBacklog(b, *rows/len(tpcbTables))
	b.measure(func(b *bench, f *figures) {
		f.recordRate(baselineRate, l.baseline(b))
		server := newRedis(b)
		l.drain(b, "redis-stream", "REDIS_URL", server.URL).record(f, streamsRate)
		for _, table := range tpcbTables {
			info, err := server.Client.XInfoStream(context.Background(), "cdc:public:pgbench_"+table).Result()
			testserver.Must(b, err)
			requireCount(b, int(info.EntriesAdded), l.rows/len(tpcbTables))
		}
	}).ratio("Redis Streams / pg_recvlogical", streamsRate, baselineRate)
}

func newTPCBBacklog(b *bench, transactions int) *backlog {
	const clients = 4
	pg := newDatabase(b)
	awaitSuccess(b, testserver.Start(b, exec.Command("pgbench", "--initialize", "--scale", "10", pg.URL)))
	pg.Exec(`ALTER PUBLICATION bench SET TABLE pgbench_accounts, pgbench_tellers, pgbench_branches, pgbench_history`,
		`ALTER TABLE pgbench_history REPLICA IDENTITY FULL`, // It has no key.
		`SELECT pg_create_logical_replication_slot('backlog', 'pgoutput')`)

	each := transactions / clients
	load := exec.Command("pgbench", "-n", "-M", "prepared", "-c", strconv.Itoa(clients), "-t", strconv.Itoa(each), pg.URL)
	load.Env = append(load.Environ(), "PGOPTIONS=-c synchronous_commit=off") // This only makes the load take less time to write.
	awaitSuccess(b, testserver.Start(b, load))
	pg.Exec(`CHECKPOINT`)
	return backlogOf(pg, each*clients*len(tpcbTables), "pgoutput", pgoutputOptions)
}
