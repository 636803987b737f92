package e2e

import (
	"strings"
	"testing"

	"github.com/walrelay/walrelay/test/require"
)

func TestListedTableThatTheUsersPublicationLacks(t *testing.T) {
	p := newPipeline(t)
	p.pg.Exec(`CREATE TABLE orders (id int PRIMARY KEY); CREATE TABLE unlisted (id int PRIMARY KEY);
		CREATE SCHEMA archive; CREATE TABLE archive.t (id int PRIMARY KEY);
		CREATE PUBLICATION cdc_demo_publication FOR TABLE t`)
	p.set("SINK_CONFIG", `redis_stream: {sync_all: true, tables: {t: , orders: , to_come: }}`)
	const add = `ALTER PUBLICATION "cdc_demo_publication" ADD TABLE ONLY "public"."orders";`
	p.requireDiagnosis(1, "fail public.orders: is not in publication", "fail public.orders: "+add, "warn public.unlisted: not published")
	relay := p.launch().AwaitNotReady(`public.orders, which is not in publication "cdc_demo_publication": ` + add)
	require.Equal(t, "tables said not to exist", strings.Count(relay.Stderr.String(), "does not exist yet"), 1)

	p.pg.Exec(`CREATE ROLE cdc`)
	grants := p.run(0, "relay grants --role cdc")
	require.Contains(t, grants, add, `GRANT SELECT ON "public"."orders"`)
	p.psql(grants)
	relay.AwaitReady()
	require.Equal(t, "published", p.published(), "publication orders, publication t")
	p.pg.Exec(`INSERT INTO orders VALUES (1)`)
	p.requireEvents("cdc:public:orders", `INSERT orders null {"id":1}`)

	p.pg.Exec(`CREATE TABLE to_come (a int)`)
	relay.AwaitNotReady("first give it a replica identity")
	p.psql(p.run(0, "relay grants --role cdc"))
	p.pg.Exec(`UPDATE to_come SET a = 1`)
}

func TestSecondPipelineUnderTheFirstOnesPublication(t *testing.T) {
	p := newPipeline(t)
	p.pg.Exec(`CREATE TABLE orders (id int PRIMARY KEY)`)
	p.start("CDC_SLOT_NAME", "first", "SINK_CONFIG", `redis_stream: {tables: {t: }}`)
	p.set("SINK_CONFIG", `redis_stream: {tables: {orders: }}`)
	p.requireDiagnosis(1, `fail public.orders: pipeline "first" made that`, "fail public.orders: CDC_PUBLICATION_NAME of its own")
	require.Equal(t, "the rules are blamed", strings.Contains(p.run(1, "relay doctor"), "takes none of the tables"), false)
	p.stop(p.launch().AwaitNotReady(`pipeline "first" made that`))

	p.pg.Await(`SELECT NOT active FROM pg_replication_slots WHERE slot_name = $1`, slot)
	p.run(0, "relay destroy --confirm")
	p.start("CDC_PUBLICATION_NAME", "second")
	p.pg.Exec(`INSERT INTO orders VALUES (1)`)
	p.requireEvents("cdc:public:orders", `INSERT orders null {"id":1}`)
}

func TestListedRelationThatIsNoStreamedTableIsCalledWhatItIs(t *testing.T) {
	withEachSource(t, func(t *testing.T, p *pipeline) {
		p.pg.Exec(partitioned + `CREATE VIEW v AS TABLE t; CREATE MATERIALIZED VIEW m AS TABLE t;
			CREATE UNLOGGED TABLE u (id int PRIMARY KEY); CREATE SCHEMA api; CREATE VIEW api.t AS TABLE t`)
		p.set("SINK_CONFIG", `redis_stream: {tables: {t: , v: , m: , u: , e1: }}`)
		const setLogged = `ALTER TABLE "public"."u" SET LOGGED;`
		p.requireDiagnosis(1, "fail public.v: is a view", "fail public.m: is a materialized view", "fail public.u: "+setLogged,
			"fail public.e1: is a partition")
		require.Contains(t, p.run(0, "relay grants --role postgres"), "-- the rules name public.v, which is a view")
		relay := p.launch().AwaitNotReady("public.v, which is a view").AwaitNotReady("public.u, which is an unlogged table")
		require.Equal(t, "a relation is said not to exist", strings.Contains(relay.Stderr.String(), "does not exist yet"), false)

		p.pg.Exec(setLogged + `DROP VIEW v; DROP MATERIALIZED VIEW m; DROP TABLE e`)
		relay.AwaitReady()
	})
}

func TestListedTableWithoutItsTriggerFailsReadiness(t *testing.T) {
	p := newTriggered(t)
	p.set("CDC_RECONCILE", "false", "SINK_CONFIG", `redis_stream: {tables: {t: , orders: }}`)
	p.run(0, "relay bootstrap")
	p.run(0, "relay apply")
	relay := p.start()
	p.pg.Exec(`CREATE TABLE orders (id int PRIMARY KEY)`)
	relay.AwaitNotReady("public.orders, which has no trigger: run `relay apply`")
	p.run(0, "relay apply")
	relay.AwaitReady()
}
