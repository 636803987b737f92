package e2e

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/test/harness"
	"github.com/walrelay/walrelay/test/require"
)

// programsOf returns the folder that scripts/test provides for a major version.
func programsOf(major int) string {
	name := fmt.Sprint("POSTGRES_", major)
	return cmp.Or(os.Getenv(name), "/set/"+name)
}

const tablesToUpgrade = `
	CREATE TABLE t (id bigint PRIMARY KEY, gone int, n int); ALTER TABLE t DROP gone; INSERT INTO t VALUES (1);
	CREATE TYPE size AS ENUM ('small'); ALTER TABLE t ADD size size DEFAULT 'small';
	CREATE TABLE parted (id int PRIMARY KEY, body text) PARTITION BY LIST (id);
	CREATE TABLE leaf PARTITION OF parted DEFAULT; INSERT INTO parted VALUES (1, 'a')`

// newUpgradable returns a pipeline with automatic backfills into Redis Streams and RedisJSON, under a name of its own.
func newUpgradable(t *testing.T, pg *testserver.Postgres, name string, settings ...string) *synced {
	p := &pipeline{t: t, programs: programs, pg: pg, redis: testserver.NewRedis(t)}
	p.env = harness.Env{
		"DATABASE_URL": pg.URL, "REDIS_URL": p.redis.URL, "CDC_SLOT_NAME": name, "CDC_PUBLICATION_NAME": name,
		"CDC_SLOT_RETRY_INTERVAL": "100ms", "CDC_STANDBY_TIMEOUT": "300ms", "CDC_AUDIT_INTERVAL": "0",
	}.With(settings...)
	return &synced{pipeline: p, documents: p.addRedisJSON()}
}

// requireUnbrokenStream checks that t's stream has rows 1 to n once each, under ids that only grow.
func (s *synced) requireUnbrokenStream(n int) {
	s.t.Helper()
	s.awaitLength(tStream, n)
	events := s.events(tStream)
	requireSequence(s.t, events, n)
	var last change.Position
	for _, event := range events {
		position, err := change.ParsePosition(event.ID)
		testserver.Must(s.t, err)
		require.Equal(s.t, event.ID+" comes after "+last.String(), position.After(last), true)
		last = position
	}
}

func requireNoUpgradeLeft(t *testing.T, pg *testserver.Postgres) {
	t.Helper()
	require.Equal(t, "what is left of the upgrade", pg.Text(`SELECT concat(
		(SELECT string_agg(tgname, ' ') FROM pg_trigger WHERE tgname LIKE '%upgrade%'),
		(SELECT string_agg(proname, ' ') FROM pg_proc WHERE proname LIKE 'upgrade%'),
		(SELECT string_agg(relname, ' ') FROM pg_class WHERE relname LIKE '%upgrade%'))`), "")
}

// One run of pg_upgrade carries four pipelines, because each run is slow.
func TestUpgradeFrom17To18LosesNothingAndBackfillsNothing(t *testing.T) {
	t.Parallel()
	old, store := testserver.NewUnrelatedPostgres(t, programsOf(17)), testserver.NewPostgres(t)
	old.Exec(tablesToUpgrade, `CREATE TABLE orders (id int PRIMARY KEY)`)
	inSource := newUpgradable(t, old, "in_source", "CDC_ON_GAP", "resync")
	elsewhere := newUpgradable(t, old, "elsewhere", "STATE_DATABASE_URL", store.URL, "CDC_PUBLICATION_MODE", "tables")
	triggered := newUpgradable(t, old, "triggered", "CDC_SOURCE", "trigger", "CDC_RECONCILE", "true")
	all := []*synced{inSource, elsewhere, triggered}
	var relays []*harness.Relay
	for _, s := range all {
		relays = append(relays, s.awaitInSync(s.launch()))
	}
	listeners := &noty{pipeline: &pipeline{t: t, programs: programs, pg: old}, receiver: testserver.NewReceiver(t)}
	listeners.file = filepath.Join(t.TempDir(), "listeners.yaml")
	listeners.env = harness.Env{"DATABASE_URL": old.URL, "HOOK": listeners.receiver.URL, "CDC_SLOT_RETRY_INTERVAL": "100ms"}
	listeners.configure("auto_reconcile: true", `name: big, operations: {insert: {when: NEW.id > 0}}`)
	listening := listeners.serve()
	const history = `SELECT concat((SELECT count(*) FROM walrelay.backfills), ' backfills, ',
		(SELECT count(*) FROM walrelay.schema_changes), ' schema changes, ', string_agg(history::text, ' ' ORDER BY name))
		FROM walrelay.pipelines`
	before := old.Text(history) + store.Text(history)

	// Triggers go on capturing, so the application may write for as long as the slots are read.
	triggered.run(0, "relay upgrade prepare")
	listeners.relay(0, "upgrade prepare")
	old.Exec(`INSERT INTO t VALUES (2); INSERT INTO orders VALUES (1)`)
	inSource.run(0, "relay upgrade prepare --block-writes")
	elsewhere.run(0, "relay upgrade prepare")
	require.Contains(t, inSource.run(1, "relay upgrade finish"), "still PostgreSQL 17")

	old.Stop(testserver.Fast)
	pg := old.Upgrade(programsOf(18))
	pg.Start()
	require.Contains(t, fmt.Sprint(pg.Try(`INSERT INTO leaf VALUES (2)`)), "takes no writes while PostgreSQL is being upgraded")
	require.Contains(t, inSource.run(1, "relay upgrade cancel"), "run `relay upgrade finish`")

	// One relay is replaced in the middle, and the others stay up throughout.
	inSource.stop(relays[0])
	relays[0] = inSource.launch().AwaitNotReady("paused for an upgrade")
	require.Contains(t, inSource.run(2, "relay status --check"), "paused for an upgrade")
	inSource.requireDiagnosis(1, "fail upgrade: the pipeline is paused")
	inSource.run(0, "relay upgrade finish")
	elsewhere.run(0, "relay upgrade finish")
	pg.Exec(`INSERT INTO t VALUES (3); INSERT INTO orders VALUES (2)`)
	triggered.run(0, "relay upgrade finish")
	listeners.relay(0, "upgrade finish")
	pg.Exec(`INSERT INTO t VALUES (4)`)

	for i, s := range all {
		s.pg = pg
		s.requireUnbrokenStream(4)
		s.awaitInSync(relays[i])
		s.run(0, "backfill-job verify")
		s.run(0, "relay upgrade finish")
		s.run(0, "relay doctor")
	}
	require.Equal(t, "posts", len(listeners.received(2)), 2)
	listening.AwaitReady()
	listeners.relay(0, "plan")
	inSource.awaitSurveyed()
	require.Equal(t, "the history", pg.Text(history)+store.Text(history), before)
	requireNoUpgradeLeft(t, pg)
}

func TestUpgradeFrom14ReportsWritesAsGapsAndTakesOnlyOneCopy(t *testing.T) {
	t.Parallel()
	old := testserver.NewUnrelatedPostgres(t, programsOf(14))
	old.Exec(tablesToUpgrade, `
		CREATE TABLE late (id int PRIMARY KEY); INSERT INTO late VALUES (1), (2);
		CREATE TABLE heir (PRIMARY KEY (id)) INHERITS (late); INSERT INTO heir VALUES (3);
		CREATE TABLE retyped (id int PRIMARY KEY, price int); INSERT INTO retyped VALUES (1, 5);
		CREATE TABLE doubled (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (2 * id) STORED);
		ALTER TABLE doubled REPLICA IDENTITY FULL`)
	s := newUpgradable(t, old, slot, "CDC_ON_GAP", "resync")
	const everyTable = `{sync_all: true, tables: {late: {children: true}}}`
	s.rules(`{redis_stream: ` + everyTable + `, redis_json: ` + everyTable + `}`)
	relay := s.awaitInSync(s.launch())
	s.run(0, "relay upgrade prepare")
	s.stop(relay)
	old.Exec(`SET session_replication_role = replica; TRUNCATE leaf; ALTER TABLE retyped ALTER price TYPE int USING price * 100`)
	old.Stop(testserver.Fast)

	s.pg = old.Upgrade(programsOf(18))
	twin := s.pg.Clone()
	s.pg.Start()
	s.pg.Exec(`DELETE FROM heir; CREATE TABLE added (id int PRIMARY KEY); INSERT INTO added VALUES (1)`)
	report := s.run(2, "relay upgrade finish")
	require.Contains(t, report, "public.parted may have been written to", "public.late may have", "public.added may have")
	require.Equal(t, "gaps", strings.Count(report, "Gap:"), 3)
	s.pg.Exec(`INSERT INTO t VALUES (2); UPDATE doubled SET id = 1`)

	relay = s.launch().AwaitNotReady("public.added may have been written to")
	s.run(0, "backfill-job --table added")
	s.pg.Await(`SELECT NOT EXISTS (SELECT FROM walrelay.table_gaps)`)
	s.awaitInSync(relay)
	s.requireUnbrokenStream(2)
	s.run(0, "backfill-job verify")

	// The twin has the token, and a state store that is still paused.
	twin.Start()
	s.set("DATABASE_URL", twin.URL)
	require.Contains(t, s.run(1, "relay upgrade finish"), "fed from another copy of this database")
}

func TestUpgradeIsNotFinishedOnAnotherCluster(t *testing.T) {
	p := newPipeline(t)
	p.separateState()
	p.set("CDC_ON_GAP", "resync")
	p.stop(p.start())
	require.Contains(t, p.run(1, "relay upgrade prepare"), "no relay is streaming")
	relay := p.start()
	p.run(0, "relay upgrade prepare --block-writes")
	p.stop(relay)

	other := testserver.NewUnrelatedPostgres(t, programsOf(18))
	p.set("DATABASE_URL", other.URL)
	require.Contains(t, p.run(1, "relay upgrade finish"), "lacks the upgrade's token")
	output, err := exec.Command("sh", "-c", `pg_dump "$0" | psql -q -v ON_ERROR_STOP=1 "$1"`, p.pg.URL, other.URL).CombinedOutput()
	require.Equal(t, string(output), err, nil)
	require.Contains(t, p.run(1, "relay upgrade finish"), "loaded from a dump", "relay upgrade cancel --force")
	require.Contains(t, p.run(1, "relay upgrade cancel"), "not the database on which the upgrade was prepared")

	p.run(0, "relay upgrade cancel --force")
	requireNoUpgradeLeft(t, other)
	require.Contains(t, p.run(1, "relay upgrade finish"), "no upgrade was prepared")
	refused := p.launch()
	p.requireRefusal(refused, "another cluster", "relay accept-gap")
	require.Equal(t, "the advice names the setting that is set", strings.Contains(refused.Stderr.String(), "CDC_ON_GAP"), false)
}

func TestUpgradeCanBeCalledOff(t *testing.T) {
	p := newPipeline(t)
	receiver := p.addWebhook()
	relay := p.start("CDC_CIRCUIT_BREAKER_TIMEOUT", "200ms")
	standby := p.launch().AwaitNotReady("standing by")

	p.pg.Exec(`CREATE ROLE cdc LOGIN`)
	p.psql(p.run(0, "relay grants --role cdc"))
	p.set("DATABASE_URL", p.pg.URLFor("cdc", "app"))
	require.Contains(t, p.run(1, "relay upgrade prepare"), "does not own table public.t")
	p.set("DATABASE_URL", p.pg.URL)

	// A sink that lacks a change keeps the slot from being dropped, and the attempt leaves nothing behind.
	receiver.AnswerWith(503)
	p.insert(1, 1)
	require.Contains(t, p.run(1, "relay upgrade prepare --block-writes --wait 5s"), `"webhook"] have yet to get every change`)
	requireNoUpgradeLeft(t, p.pg)

	// So does an application that is still at work.
	prepare := p.spawn("relay upgrade prepare")
	p.pg.Await(`SELECT count(*) = 2 FROM pg_trigger WHERE tgname LIKE '%upgrade%'`)
	p.insert(2, 2)
	receiver.AnswerWith(200)
	require.Equal(t, "the exit status", prepare.Wait(), 1)
	require.Contains(t, prepare.Stderr.String(), "public.t is still being written to")

	p.run(0, "relay upgrade prepare")
	p.run(0, "relay upgrade prepare")
	standby.AwaitNotReady("paused for an upgrade")
	p.stop(standby)
	require.Equal(t, "slots", p.pg.Int(`SELECT count(*) FROM pg_replication_slots`), 0)
	p.run(0, "relay upgrade cancel")
	p.insert(3, 3)
	relay.AwaitReady()
	p.requireRows(3)

	p.run(0, "relay upgrade prepare")
	p.insert(4, 4)
	require.Contains(t, p.run(2, "relay upgrade cancel"), "backfill-job --table public.t")
	relay.AwaitNotReady("public.t may have been written to")
	p.run(0, "backfill-job --table t")
	relay.AwaitReady()
	requireNoUpgradeLeft(t, p.pg)
}
