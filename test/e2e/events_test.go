package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/test/require"
)

func TestOperations(t *testing.T) {
	p := newPipeline(t)
	p.pg.Exec(`CREATE TABLE u (id int PRIMARY KEY)`)
	p.start()
	p.pg.Exec(
		`INSERT INTO t VALUES (1, 0, `+big+`)`,
		`UPDATE t SET n = NULL`,
		`BEGIN; UPDATE t SET n = 99; ROLLBACK`,
		`UPDATE t SET id = 2`,
		`BEGIN; SAVEPOINT s; UPDATE t SET n = 98; ROLLBACK TO s; DELETE FROM t; COMMIT`,
		`SELECT pg_logical_emit_message(false, 'other', 'x')`,
		`TRUNCATE t, u`)
	p.requireEvents(tStream,
		`INSERT t null {"id":1,"n":0,"body":BIG}`,
		`UPDATE t null {"id":1,"n":null} [body]`,
		`UPDATE t {"id":1} {"id":2,"n":null} [body]`,
		`DELETE t {"id":2} null`,
		`TRUNCATE t null null`)
	p.requireEvents("cdc:public:u", `TRUNCATE u null null`)
	require.Equal(t, "keys besides the two streams and the cursor", p.redis.Do("DBSIZE").(int64), 3)
}

func TestFullIdentityCompletesTheNewRow(t *testing.T) {
	p := newPipeline(t)
	p.pg.Exec(`ALTER TABLE t REPLICA IDENTITY FULL`)
	p.start()
	p.pg.Exec(`INSERT INTO t VALUES (1, NULL, ` + big + `); UPDATE t SET n = 1; DELETE FROM t`)
	p.requireEvents(tStream,
		`INSERT t null {"id":1,"n":null,"body":BIG}`,
		`UPDATE t {"id":1,"n":null,"body":BIG} {"id":1,"n":1,"body":BIG}`,
		`DELETE t {"id":1,"n":1,"body":BIG} null`)
}

func TestCopiedRowsHaveDistinctIDsThatAReplayKeeps(t *testing.T) {
	p := newPipeline(t)
	p.pg.Exec(`CREATE TABLE noise (id int PRIMARY KEY)`, `CREATE PUBLICATION cdc_demo_publication FOR ALL TABLES`,
		`SELECT pg_create_logical_replication_slot('cdc_demo_slot', 'pgoutput')`,
		`SELECT pg_copy_logical_replication_slot('cdc_demo_slot', 'replay')`)
	var lines strings.Builder
	for id := 1; id <= 500; id++ {
		fmt.Fprintln(&lines, id)
	}
	_, err := p.pg.Connect().PgConn().CopyFrom(t.Context(), strings.NewReader(lines.String()),
		`INSERT INTO noise VALUES (1); COPY t (id) FROM STDIN`)
	testserver.Must(t, err)

	p.start()
	p.requireRows(500)
	p.start("CDC_SLOT_NAME", "replay", "REDIS_STREAM_PREFIX", "replay", "CDC_BATCH_MAX_EVENTS", "7", "CDC_EXCLUDED_TABLES", "noise")
	p.awaitLength("replay:public:t", 500)
	first, replay := p.events(tStream), p.events("replay:public:t")
	require.Equal(t, "the LSN of two copied rows", first[0].Metadata.LSN, first[1].Metadata.LSN)
	for i := range first {
		require.Equal(t, "the replayed id", replay[i].ID, first[i].ID)
	}
	require.Equal(t, "excluded events", p.redis.Length("replay:public:noise"), 0)
}

const partitioned = `
	CREATE TABLE e (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
	CREATE TABLE e1 PARTITION OF e FOR VALUES FROM (0) TO (10);`

func TestPartitionsGoByTheirRoot(t *testing.T) {
	for _, publication := range []string{"auto", "tables", "the user's, naming leaves"} {
		t.Run(publication, func(t *testing.T) {
			p := newPipeline(t)
			p.pg.Exec(partitioned)
			if publication == "auto" || publication == "tables" {
				p.set("CDC_PUBLICATION_MODE", publication)
			} else {
				p.pg.Exec(`CREATE PUBLICATION cdc_demo_publication FOR ALL TABLES`)
			}
			p.start()
			p.pg.Exec(`INSERT INTO e VALUES (1, 'a')`,
				`CREATE TABLE e2 PARTITION OF e FOR VALUES FROM (10) TO (20)`,
				`UPDATE e SET id = 15`, `TRUNCATE e2`, `TRUNCATE e`)
			p.requireEvents("cdc:public:e",
				`INSERT e null {"id":1,"v":"a"}`, `DELETE e {"id":1} null`, `INSERT e null {"id":15,"v":"a"}`, `TRUNCATE e null null`)
		})
	}
}

func TestRowsOfADroppedPartitionStillGoByTheirRoot(t *testing.T) {
	p := newPipeline(t)
	p.pg.Exec(partitioned + `CREATE PUBLICATION cdc_demo_publication FOR ALL TABLES`)
	relay := p.start()
	p.pg.Await(`SELECT count(*) = 1 FROM walrelay.tables WHERE table_name = 'e1'`)
	p.stop(relay)
	p.pg.Exec(`INSERT INTO e VALUES (1, 'a')`, `DROP TABLE e1`)
	p.start()
	p.requireEvents("cdc:public:e", `INSERT e null {"id":1,"v":"a"}`)
}

func TestFullIdentityOnOnlyTheRootInventsNoNulls(t *testing.T) {
	p := newPipeline(t)
	p.pg.Exec(partitioned + `ALTER TABLE e REPLICA IDENTITY FULL; INSERT INTO e VALUES (1, 'a')`)
	p.start()
	p.pg.Exec(`DELETE FROM e`)
	p.requireEvents("cdc:public:e", `DELETE e {"id":1} null`)
}

func TestTypeOfACommitThatIsStreamedBeforeItIsVisible(t *testing.T) {
	p := newPipeline(t, "synchronous_standby_names = 'absent'", "synchronous_commit = local")
	p.start()
	committed := make(chan error)
	go func() {
		committed <- p.pg.Try(`SET synchronous_commit = on`,
			`CREATE DOMAIN d AS int; CREATE TABLE fresh (id d PRIMARY KEY); INSERT INTO fresh VALUES (1)`)
	}()
	p.pg.Await(`SELECT count(*) > 0 FROM pg_stat_activity WHERE query LIKE 'SELECT pg_current_snapshot()%'`)
	p.pg.Exec(`SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'`)
	testserver.Must(t, <-committed)
	p.requireEvents("cdc:public:fresh", `INSERT fresh null {"id":1}`)
}

func TestOddNames(t *testing.T) {
	p := newPipeline(t)
	p.pg.Exec(`CREATE SCHEMA "a.b"; CREATE TABLE "a.b"."It's ""é"";" ("Key ""1""" int PRIMARY KEY)`)
	p.start("CDC_PUBLICATION_NAME", `My "Pub", it's`, "CDC_PUBLICATION_MODE", "tables")
	p.pg.Exec(`INSERT INTO "a.b"."It's ""é"";" VALUES (1)`)
	p.requireEvents(`cdc:a.b:It's "é";`, `INSERT It's "é"; null {"Key \"1\"":1}`)
}
