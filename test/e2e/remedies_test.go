package e2e

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/pkg/relay"
	"github.com/walrelay/walrelay/test/require"
)

// psql runs a script as an administrator would.
func (p *pipeline) psql(script string) {
	p.t.Helper()
	psql := exec.Command("psql", "--no-psqlrc", "--set", "ON_ERROR_STOP=1", p.pg.URL)
	psql.Stdin = strings.NewReader(script)
	if output, err := psql.CombinedOutput(); err != nil {
		p.t.Fatalf("psql failed on\n%.2000s\n%s", script, output)
	}
}

// findings returns the checks of doctor that have not passed.
func (p *pipeline) findings() (found []relay.Check) {
	p.t.Helper()
	doctor := p.spawn("relay doctor --json")
	doctor.Wait()
	for _, check := range require.JSON[struct{ Checks []relay.Check }](p.t, doctor.Stdout.String()).Checks {
		if check.Severity != relay.OK {
			found = append(found, check)
		}
	}
	return found
}

// finding returns the first of the findings that has a name, or nothing.
func (p *pipeline) finding(name string) relay.Check {
	p.t.Helper()
	for _, check := range p.findings() {
		if check.Name == name {
			return check
		}
	}
	return relay.Check{}
}

var (
	remedySQL     = regexp.MustCompile(`\b(ALTER|BEGIN|CREATE|GRANT|SELECT)\b.*;.*$`)
	remedySetting = regexp.MustCompile(`^set (CDC_\w+) to (\w+)`)
	remedyCommand = regexp.MustCompile("`((?:\\w+=\\w+ )?(?:relay|backfill-job) [^`]+)`")
)

// paste does what a remedy says: it changes a setting, runs its SQL
// from the first keyword to the end, or else runs its commands up to any alternative.
func (p *pipeline) paste(remedy string) {
	p.t.Helper()
	if setting := remedySetting.FindStringSubmatch(remedy); setting != nil {
		p.set(setting[1], setting[2])
		return
	}
	if sql := remedySQL.FindString(remedy); sql != "" {
		p.psql(sql)
		if strings.Contains(remedy, "restart PostgreSQL") {
			p.pg.Stop(testserver.Fast)
			p.pg.Start()
		}
		return
	}
	first, _, _ := strings.Cut(remedy, ", or ")
	commands := remedyCommand.FindAllStringSubmatch(first, -1)
	if commands == nil {
		p.t.Fatalf("there is nothing to paste in %q", remedy)
	}
	for _, command := range commands {
		shell := p.programs.Command(p.t, p.env.With("PATH", string(p.programs)), "relay")
		shell.Path = "/bin/sh"
		shell.Args = []string{"sh", "-c", command[1]}
		process := testserver.Start(p.t, shell)
		code := process.Wait()
		require.Equal(p.t, "the exit code of "+command[1]+", after "+process.Stderr.String(), code, 0)
		if strings.Contains(remedy, "run the SQL that") {
			p.psql(process.Stdout.String())
		}
	}
}

// followDoctor pastes doctor's first remedy, until it finds nothing. It returns the findings' names.
func (p *pipeline) followDoctor() (names []string) {
	p.t.Helper()
	hasRemedy := func(check relay.Check) bool { return check.Remedy != "" }
	pasted := map[relay.Check]bool{}
	for {
		var found []relay.Check
		// A table that the relay is syncing, or is about to, has no remedy but to wait.
		testserver.Until(p.t, "doctor to find nothing, or something with a remedy", func() bool {
			found = p.findings()
			return len(found) == 0 || slices.ContainsFunc(found, hasRemedy)
		})
		if len(found) == 0 {
			return names
		}
		first := found[slices.IndexFunc(found, hasRemedy)]
		if pasted[first] {
			p.t.Fatalf("doctor still says this after its remedy was pasted: %+v", first)
		}
		pasted[first] = true
		names = append(names, first.Name)
		p.paste(first.Remedy)
	}
}

const awkwardTables = `
	CREATE ROLE "the relay" LOGIN; REVOKE ALL ON SCHEMA public FROM PUBLIC;
	CREATE SCHEMA "Odd Schema"; CREATE TABLE "Odd Schema"."it's" (id int PRIMARY KEY); INSERT INTO "Odd Schema"."it's" VALUES (1);
	CREATE TABLE keyless (a int);
	CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE);
	CREATE TABLE nothing (id int PRIMARY KEY); ALTER TABLE nothing REPLICA IDENTITY NOTHING;
	CREATE TABLE parted (a int) PARTITION BY LIST (a); CREATE TABLE part PARTITION OF parted DEFAULT;
	ALTER TABLE t ENABLE ROW LEVEL SECURITY`

func TestDoctorsRemediesWorkWhenPasted(t *testing.T) {
	p := newPipeline(t, "wal_level = replica", "max_replication_slots = 1", "wal_sender_timeout = 2s")
	p.programs = plainPrograms // Doctor runs about twenty times.
	p.pg.Exec(awkwardTables, `SELECT pg_create_physical_replication_slot('forgotten', true)`)
	p.set("DATABASE_URL", p.pg.URLFor("the%20relay", "app"), "CDC_BACKFILL_MODE", "auto")
	require.Contains(t, fmt.Sprint(p.followDoctor()), "state store", "wal_level", "replication", "wal_sender_timeout", "WAL retention",
		"WAL budget", "publication", "max_replication_slots", "idle slot",
		"public.keyless", "public.deferred", "public.nothing", "public.parted")

	running := p.start()
	p.awaitLength(`cdc:Odd Schema:it's`, 1)
	p.pg.Exec(`
		CREATE TABLE later (a int); CREATE TABLE secured (id int PRIMARY KEY);
		ALTER PUBLICATION cdc_demo_publication DROP TABLE "Odd Schema"."it's";
		ALTER PUBLICATION cdc_demo_publication ADD TABLE "Odd Schema"."it's"`)
	running.AwaitNotReady("published anew")
	require.Contains(t, fmt.Sprint(p.followDoctor()), "Odd Schema.it's", "public.later", "public.secured")
	running.AwaitReady()

	p.pg.Exec(`INSERT INTO later VALUES (1)`, `UPDATE later SET a = 2`)
	p.requireEvents("cdc:public:later", `INSERT later null {"a":1}`, `UPDATE later {"a":1} {"a":2}`)
}

func TestErrorsRemediesWorkWhenPasted(t *testing.T) {
	p := newPipeline(t, "wal_level = replica")
	p.pg.Exec(awkwardTables)
	p.set("DATABASE_URL", p.pg.URLFor("the%20relay", "app"))
	for _, cause := range []string{"wal_level", "REPLICATION", "create publication"} {
		refused := p.launch()
		p.requireRefusal(refused, cause)
		lines := strings.Split(strings.TrimSpace(refused.Stderr.String()), "\n")
		p.paste(lines[len(lines)-1])
	}
	p.start()
	p.insert(1, 1)
	p.requireRows(1)
}

func TestRefusedBackfillBlamesAFilterThatLeavesOutReads(t *testing.T) {
	p := newPipeline(t)
	p.addWebhook()
	p.set("SINK_CONFIG", `{redis_stream: {sync_all: true}, webhook: {tables: {t: {filter: 'op != "READ"'}}}}`)
	p.start()
	require.Contains(t, p.run(1, "backfill-job --table t --sink webhook"), "its filter leaves out READ events")
}

func TestKeylessTablesWithGeneratedColumnsHaveRemedies(t *testing.T) {
	p := newPipeline(t)
	p.pg.Exec(`
		CREATE TABLE plain (row_id int, twice int GENERATED ALWAYS AS (2 * row_id) STORED); INSERT INTO plain VALUES (1), (1);
		CREATE TABLE "de ferred" ("the id" int PRIMARY KEY DEFERRABLE, twice int GENERATED ALWAYS AS (2 * "the id") STORED);
		CREATE TABLE whole (LIKE plain INCLUDING ALL); ALTER TABLE whole REPLICA IDENTITY FULL;
		CREATE PUBLICATION cdc_demo_publication FOR TABLE t, plain`)
	for _, check := range p.findings() {
		if check.Area == "Tables" && !strings.Contains(check.Detail, "events lack") {
			p.paste(check.Remedy)
		}
	}
	require.Equal(t, "published tables", p.pg.Int(`SELECT count(*) FROM pg_publication_tables`), 4)
	p.pg.Exec(`DELETE FROM plain; DELETE FROM "de ferred"; DELETE FROM whole`)
}

func TestRemediesWorkWithoutBackfillsAndWithSlotsMadeByHand(t *testing.T) {
	p := newPipeline(t, "max_slot_wal_keep_size = 1GB")
	p.programs = plainPrograms
	p.pg.Exec(`CREATE TABLE "it's" (id int PRIMARY KEY); CREATE TABLE keyless (a int); CREATE TABLE gone (id int PRIMARY KEY)`)
	store := p.separateState()
	store.Exec(`CREATE ROLE "the store" LOGIN`)
	p.set("STATE_DATABASE_URL", store.URLFor("the%20store", "app"), "CDC_BACKFILL_MODE", "off", "CDC_AUTO_CREATE_SLOT", "false")
	(&pipeline{t: t, pg: store}).paste(p.finding("state store").Remedy)
	p.paste(p.finding("slot").Remedy)
	p.paste(p.finding("slot").Remedy)
	require.Equal(t, "what is wrong with the slot", p.finding("slot").Detail, "")

	// Only a backfill closes one table's gap and leaves the others', and no backfill can read those.
	running := p.start()
	p.pg.Exec(`
		ALTER PUBLICATION cdc_demo_publication DROP TABLE "it's", gone; ALTER PUBLICATION cdc_demo_publication ADD TABLE "it's";
		ALTER PUBLICATION cdc_demo_publication_inserts DROP TABLE keyless;
		ALTER PUBLICATION cdc_demo_publication_inserts ADD TABLE keyless`)
	store.Await(`SELECT count(*) = 3 FROM walrelay.table_gaps`)
	p.paste(p.finding("public.it's").Remedy)
	require.Equal(t, "gaps", store.Int(`SELECT count(*) FROM walrelay.table_gaps`), 2)
	require.Contains(t, p.finding("public.gone").Remedy, "publish it again")
	p.pg.Exec(`DROP TABLE gone`)
	running.AwaitNotReady("no backfill can read public.gone")
	p.paste(p.finding("public.keyless").Remedy)
	running.AwaitReady()

	p.stop(running)
	p.addWebhook()
	p.set("REDIS_URL", "")
	_, forget, _ := strings.Cut(p.finding("cursors").Remedy, ", or ")
	p.paste(forget)
	p.start()
}
