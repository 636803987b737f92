package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/pkg/relay/explain"
	"github.com/walrelay/walrelay/test/require"
)

const (
	explainedTables = `
		CREATE TABLE teams (id int PRIMARY KEY, name text, secret text);
		CREATE TABLE people (id int PRIMARY KEY, email text, active bool, team int REFERENCES teams);
		ALTER TABLE people REPLICA IDENTITY FULL;
		INSERT INTO teams VALUES (1, 'red', 'clear-team');
		INSERT INTO people SELECT g, 'clear-' || g || '@example.com', g <> 2, 1 FROM generate_series(1, 4) g`
	explainedRules = `
sinks:
  docs:
    type: redis_cache
    url: ${CACHE}
    tables:
      people:
        key: 'person:{{.Key}}'
        filter: new.active
        mask: {email: last4}
        join: {of: {one: teams, drop_columns: [secret]}}
  billing:
    type: webhook
    url: ${HOOK}
    backfill: false
    include: [changed_columns, transaction]
    tables:
      people: {operations: [update], filter: 'changed("active")', mask: {email: redact}}
`
)

func newExplained(t *testing.T, source string) (*pipeline, *testserver.Receiver) {
	p := newPipeline(t)
	receiver := testserver.NewReceiver(t)
	p.pg.Exec(explainedTables)
	p.set("REDIS_URL", "", "CACHE", p.redis.URL, "HOOK", receiver.URL, "SINK_CONFIG", explainedRules,
		"CDC_SOURCE", source, "CDC_BACKFILL_MODE", "auto", "CDC_AUDIT_INTERVAL", "0")
	if source == "trigger" {
		p.set("CDC_RECONCILE", "true")
	}
	return p, receiver
}

// explain returns the command's text. Every value that the rules hide starts with "clear-".
func (p *pipeline) explain(arguments string, more ...string) string {
	p.t.Helper()
	text := p.run(0, "relay explain "+arguments, more...)
	requireMasked(p.t, text)
	return text
}

func requireMasked(t *testing.T, text string) {
	t.Helper()
	if strings.Contains(text, "clear-") {
		t.Fatalf("a hidden value is shown in:\n%s", text)
	}
}

func TestExplainFindsWhyARowIsMissing(t *testing.T) {
	p, receiver := newExplained(t, "pgoutput")
	require.Contains(t, p.explain("people 001"), "public.people id=1: the row exists", "no publication yet", "NO DOCUMENT")
	require.Equal(t, "things made", p.pg.Int(leftovers), 0)

	relay := p.start()
	testserver.Until(t, "the documents", func() bool { return len(p.redis.Strings("person:")) == 3 })
	require.Contains(t, p.explain("people 1"), "docs gets this row", p.redis.Do("GET", "person:1").(string), "the same document",
		"billing gets this row depending on the change", "INSERT, DELETE, TRUNCATE, READ: never sent", `"email":"[REDACTED]"`)
	require.Contains(t, p.explain("people 2"), "its filter leaves it out", "no document, and needs none")
	require.Contains(t, p.explain("teams 1"), "do not list the table", "joined into this sink's documents")

	receiver.AnswerWith(http.StatusUnprocessableEntity)
	p.pg.Exec(`UPDATE people SET active = false WHERE id = 4`)
	p.pg.Await(`SELECT count(*) = 1 FROM walrelay.dead_letters`)
	p.settle()
	p.stop(relay)
	require.Contains(t, p.explain("people 4"), "parked      billing:", "422", "relay dlq retry --sink billing")

	p.redis.Do("SET", "person:3", `{"id":3,"email":"clear-3","active":false,"team":1,"of":{"secret":"clear-team"},"gone":"clear-x"}`)
	stale := p.explain("people 3")
	require.Contains(t, stale, "active is false, and should be true", `email is "[HIDDEN]", and should be "***************.com"`)
	require.Equal(t, "another row's dead letter is shown", strings.Contains(stale, "parked"), false)
	p.pg.Exec(`DELETE FROM people WHERE id = 3`)
	report := require.JSON[explain.Report](t, p.explain("people 3 --json"))
	require.Equal(t, "what is left", fmt.Sprint(report.Row, " ", report.Sinks[0].Document.State), "not_found extra")

	p.redis.Signal(syscall.SIGSTOP)
	defer p.redis.Signal(syscall.SIGCONT)
	require.Contains(t, p.explain("people 1"), "UNKNOWN, because it cannot be read", "billing gets this row")
}

func TestExplainKnowsEveryKindOfTable(t *testing.T) {
	p := newPipeline(t)
	p.pg.Exec(`
		CREATE TABLE parted (region text, id int, PRIMARY KEY (region, id)) PARTITION BY LIST (region);
		CREATE TABLE parted_rest PARTITION OF parted DEFAULT;
		CREATE TABLE keyless (a int); CREATE TABLE hidden (id int PRIMARY KEY); CREATE TABLE unsent (id int PRIMARY KEY);
		CREATE TABLE accounts (email text PRIMARY KEY); CREATE VIEW seen AS SELECT 1;
		CREATE TABLE outbox (id int PRIMARY KEY, topic text, payload text);
		INSERT INTO parted VALUES ($$it's, "x"$$, -1); INSERT INTO accounts VALUES ('clear-a');
		INSERT INTO outbox VALUES (1, 'news', 'hello');
		INSERT INTO t VALUES (1), (2); INSERT INTO unsent VALUES (1);
		CREATE PUBLICATION cdc_demo_publication FOR TABLE parted, keyless, accounts, outbox, t WHERE (id < 2)
			WITH (publish_via_partition_root)`)
	p.addCopy()
	p.set("CDC_EXCLUDED_TABLES", "hidden", "CDC_FORMAT", "protobuf", "SINK_CONFIG", `{outbox: {table: public.outbox},
		redis_stream: {sync_all: true, tables: {accounts: {mask: {email: sha256}}}}, postgres: {tables: {parted: }}}`)

	require.Contains(t, p.explain("parted_rest --", `it's, "x"`, "-1"),
		"is a part of public.parted", "cdc:public:parted", `"id":-1`, "bytes of protobuf", "NO DOCUMENT")
	require.Contains(t, p.explain("accounts clear-a"), "email=[HIDDEN]: the row exists")
	require.Contains(t, p.explain("keyless 1"), "no primary key", "redis-stream takes the table")
	require.Contains(t, p.explain("hidden 1"), "is in CDC_EXCLUDED_TABLES")
	require.Contains(t, p.explain("unsent 1"), "is not in publication", "ADD TABLE")
	require.Contains(t, p.explain("t 2"), "the publication's row filter")
	require.Contains(t, p.explain("outbox 1"), "the table is an outbox", "outbox gets this row", "hello")

	require.Contains(t, p.run(1, "relay explain acounts 1"), "did you mean accounts?")
	require.Contains(t, p.run(1, "relay explain seen 1"), "is a view")
	require.Contains(t, p.run(1, "relay explain parted 1"), "(region, id)")
	require.Contains(t, p.run(1, "relay explain t", "1' OR true --"), "the value for id is not of the type bigint")
	p.set("SINK_CONFIG", `redis_stream: {tables: {accounts: {mask: {emial: sha256}}}}`)
	require.Contains(t, p.explain("t 1"), "do not list the table")
	report := require.JSON[explain.Report](t, p.explain("accounts --json"))
	require.Equal(t, "a mistyped mask", report.Sinks[0].Reason, explain.Misfit)
}

func TestExplainAgreesWithEachKindOfSink(t *testing.T) {
	p := newPipeline(t)
	p.pg.Exec(`CREATE TABLE accounts (email text, n int, price numeric DEFAULT 1.50, PRIMARY KEY (email, n)); INSERT INTO t VALUES (1)`)
	p.addMeilisearch()
	p.addCopy()
	p.addKafka()
	p.addWebhook().AnswerWith(http.StatusUnprocessableEntity)
	p.set("REDIS_URL", "", "REDIS_CACHE_URL", p.redis.URL, "CDC_FORMAT", "debezium", "SINK_CONFIG", `
x-masked: &masked {mask: {email: sha256}}
meilisearch: {transform: *masked, tables: {accounts: all, t: all}}
postgres: {tables: {accounts: *masked}}
kafka: {tables: {accounts: *masked}}
webhook: {tables: {accounts: *masked}}
redis_cache: {transform: *masked, tables: {accounts: {as: hash}, t: {invalidate: ['page:{{.Key}}']}}}`)
	p.start()
	p.pg.Exec(`INSERT INTO accounts VALUES ('clear-a', 1), ('clear-b', 1)`)
	p.pg.Await(`SELECT count(*) = 2 FROM walrelay.dead_letters`)
	p.settle()

	text := p.explain("accounts clear-a 1")
	require.Equal(t, "documents in step", strings.Count(text, "the same document"), 3)
	require.Equal(t, "sinks without TRUNCATE", strings.Count(text, "TRUNCATE: never sent"), 2)
	require.Equal(t, "dead letters found by a masked key", strings.Count(text, "parked  "), 1)
	require.Contains(t, text, `key={"email":"58908bd8`, `"op":"c"`)
	require.Contains(t, p.explain("t 1"), "deletes     page:1")
}

func TestExplainPreviewsRulesAndKeepsTheMasks(t *testing.T) {
	p, _ := newExplained(t, "pgoutput")
	file := filepath.Join(t.TempDir(), "new.yaml")
	other := strings.NewReplacer("filter: new.active", "computed: {copy: new.email}", "mask: {email: last4}", "",
		", drop_columns: [secret]", "").Replace(explainedRules)
	testserver.Must(t, os.WriteFile(file, []byte(other), 0o600))
	require.Contains(t, p.explain("people 1 --rules", file), `copy: absent → "***************.com"`,
		"would send more of public.people.email, public.teams.secret", "nothing changes for this row")

	relay := p.start()
	post := func(rules string, wantStatus int) string {
		body, _ := json.Marshal(map[string]any{"table": "people", "key": []int{2}, "rules": rules})
		status, answer := relay.Request("POST", "/explain", string(body))
		require.Equal(t, answer, status, wantStatus)
		requireMasked(t, answer)
		return answer
	}
	docs := require.JSON[explain.Report](t, post(other, 200)).Sinks[0]
	require.Equal(t, "the verdicts", fmt.Sprint(docs.Verdict, " ", docs.Preview.Verdict), "filtered sent")
	require.Contains(t, post(`sinks: {docs: {tables: {people: {ttl: '${HOOK}'}}}}`, 400), "may not read variables")
	require.Contains(t, post(`sinks: {more: {type: webhook, url: '${HOOK}'}}`, 200), "only sinks that exist")
	require.Contains(t, post(`sinks: {billing: {tables: {people: {filter: '{"a": true}[new.email]'}}}}`, 200), `"verdict":"fails"`)
	require.Contains(t, post(`sinks: {billing: {tables: {people: {join: {am: {one: pg_catalog.pg_am, match: {id: oid}}}}}}}`, 200),
		"a preview joins only")
	requireAnswer(t, relay, "GET /explain?table=people&key=1", "", 200, `"row":"found"`)
	requireAnswer(t, relay, "GET /explain?table=peple&key=1", "", 400, "did you mean people?")
	for _, path := range []string{"/explain?table=people&key=1", "/tail?sink=docs"} {
		status, _ := relay.Request("GET", path, "", "X-Forwarded-For: 192.0.2.1")
		require.Equal(t, path+" from elsewhere", status, 403)
	}
}

func TestTailShowsWhatASinkGets(t *testing.T) {
	t.Parallel()
	for _, source := range []string{"pgoutput", "trigger"} {
		t.Run(source, func(t *testing.T) {
			p, receiver := newExplained(t, source)
			relay := p.start()
			events := p.tail("--sink billing --json")
			documents := p.tail("--sink docs --table people --format pretty")
			response, err := http.Get(relay.URL + "/tail?sink=billing&table=")
			testserver.Must(t, err)
			defer response.Body.Close()

			p.pg.Exec(`UPDATE people SET active = id < 3`, `UPDATE teams SET name = 'blue'`)
			shown := p.requireShown(events, `"last":true`)
			testserver.Until(t, "the posts", func() bool { return len(receiver.Accepted()) == 3 })
			require.Equal(t, "lines", strings.Count(shown, "\n"), 3)
			streamed := bufio.NewScanner(response.Body)
			for line := range strings.Lines(shown) {
				payload := string(require.JSON[explain.Message](t, line).Payload)
				if source == "trigger" { // The tail's batches are its own, and so are its ids.
					_, payload, _ = strings.Cut(payload, `"operation"`)
				}
				require.Contains(t, strings.Join(receiver.Accepted(), "\n"), payload)
				require.Equal(t, "a line over HTTP", streamed.Scan(), true)
				require.Contains(t, streamed.Text(), `"email":"[REDACTED]"`)
			}
			// The row's own change sends its document, and so does its team's.
			testserver.Until(t, "the refresh", func() bool { return strings.Count(documents.Stdout.String(), "person:2") == 2 })
			pretty := p.requireShown(documents, `"name":"blue"`)
			require.Contains(t, pretty, "DELETE   public.people person:3", `INSERT   public.people person:2 {"id":2,`)
			requireMasked(t, shown+pretty)

			require.Contains(t, p.run(1, "relay tail --sink docs --slot mine"), "can't be used together")
			requireAnswer(t, relay, "GET /tail?sink=nope", "", 400, "the sinks are docs, billing")
			requireAnswer(t, relay, "GET /tail?sink=billing&table=teams", "", 400, "does not take public.teams")
			second, err := http.Get(relay.URL + "/tail?sink=docs")
			testserver.Must(t, err)
			requireAnswer(t, relay, "GET /tail?sink=docs", "", 429)
			second.Body.Close()
			response.Body.Close()
			p.pg.Await(`SELECT count(*) = 0 FROM pg_replication_slots WHERE temporary`)
			require.Contains(t, p.explain("people 2"), "docs gets this row")
		})
	}
}

func TestExplainReadsAStoreOfTheFirstRelease(t *testing.T) {
	p := newPipeline(t)
	store := p.separateState()
	p.addWebhook()
	dump, err := os.ReadFile("testdata/store_format_6.sql")
	testserver.Must(t, err)
	store.Exec(string(dump))
	require.Contains(t, p.explain("t 30"), "parked      webhook:0/1954E10:1 DELETE")
	require.Contains(t, p.explain("t 9007199254740993"), "there is no such row", "parked      webhook:0/1954D98:1 INSERT")
	require.Equal(t, "the store was migrated", store.Int(`SELECT count(*) FROM pg_tables WHERE tablename = 'column_lists'`), 0)
}
