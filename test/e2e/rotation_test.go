package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/test/harness"
	"github.com/walrelay/walrelay/test/require"
)

// The passwords before and after a rotation. No log may have either.
const (
	oldPassword = "hunter2-old"
	newPassword = "hunter2-new"
)

// secretInFile gives a variable as NAME_FILE, and returns what rewrites the file.
func (p *pipeline) secretInFile(name, value string) (rewrite func(string)) {
	path := filepath.Join(p.t.TempDir(), name)
	rewrite = func(value string) {
		testserver.Must(p.t, os.WriteFile(path+".new", []byte(value+"\n"), 0o600))
		testserver.Must(p.t, os.Rename(path+".new", path))
	}
	rewrite(value)
	p.set(name, "", name+"_FILE", path)
	return rewrite
}

// secretInAWS gives a variable as NAME_SECRET_ARN, and returns what changes the secret. A pipeline can have one such variable.
func (p *pipeline) secretInAWS(name, value string) (rewrite func(string)) {
	var secret atomic.Value
	secret.Store(value)
	manager := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]any{"SecretString": secret.Load()})
	}))
	p.t.Cleanup(manager.Close)
	p.set(name, "", name+"_SECRET_ARN", "arn:aws:secretsmanager:us-east-1:123456789012:secret:s-AbCdEf",
		"AWS_ENDPOINT_URL", manager.URL, "AWS_EC2_METADATA_DISABLED", "true", "AWS_ACCESS_KEY_ID", "test", "AWS_SECRET_ACCESS_KEY", "test")
	return func(value string) { secret.Store(value) }
}

// demandPasswords makes a role "app", and has every role but the tests' own give its password.
func demandPasswords(pg *testserver.Postgres) {
	pg.Exec(`CREATE ROLE app LOGIN SUPERUSER PASSWORD '` + oldPassword + `'`)
	pg.WriteFile("pg_hba.conf", []byte("host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"))
	pg.Exec(`SELECT pg_reload_conf()`)
}

// changePassword also ends the sessions that logged in with the old one.
func changePassword(pg *testserver.Postgres) {
	pg.Exec(`ALTER ROLE app PASSWORD '` + newPassword + `'`)
	// A login that is under way may still pass with the old password. It holds a lock before it is listed as a session.
	pg.Await(`SELECT NOT EXISTS (SELECT FROM pg_locks WHERE pid NOT IN (SELECT pid FROM pg_stat_activity))`)
	pg.Exec(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'app'`)
}

// requireRotationsLogged checks that the log names what was rotated, and has no secret.
func requireRotationsLogged(t *testing.T, process *testserver.Process, names ...string) {
	t.Helper()
	for _, name := range names {
		process.Await(func() error { return lacks(process.Stderr.String(), `using the new ones","of":"`+name+`"`) })
	}
	require.Equal(t, "a password is in the log", strings.Contains(process.Stderr.String(), "hunter2"), false)
}

func TestDatabasePasswordsRotateUnderARelayAndAJob(t *testing.T) {
	p := newBackfill(t)
	store := p.separateState()
	demandPasswords(p.pg)
	demandPasswords(store)
	rewriteSource := p.secretInFile("DATABASE_URL", p.pg.URLFor("app:"+oldPassword, "app"))
	rewriteStore := p.secretInAWS("STATE_DATABASE_URL", store.URLFor("app:"+oldPassword, "app"))
	p.pg.Exec(`CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1)`)
	relay := p.start()
	p.insert(1, 10)
	unlock := p.begin(`LOCK u`)
	job := p.spawn("backfill-job --table u")
	// The relay may wait for the lock too, so only a lease shows that the job is past its start.
	store.Await(`SELECT count(*) > 0 FROM walrelay.backfill_ranges WHERE holder IS NOT NULL`)
	p.pg.Await(`SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND usename = 'app'`)

	// The source's new secret also has a new user, as when two take turns.
	p.pg.Exec(`CREATE ROLE other LOGIN SUPERUSER PASSWORD 'hunter2-other'`)
	rewriteSource(p.pg.URLFor("other:hunter2-other", "app"))
	rewriteStore(store.URLFor("app:"+newPassword, "app"))
	changePassword(p.pg)
	changePassword(store)
	unlock("")

	p.insert(11, 20)
	p.requireRows(20)
	requireRotationsLogged(t, relay.AwaitReady().Process, "DATABASE_URL", "STATE_DATABASE_URL")
	code := job.Wait()
	require.Equal(t, "the job's status, after "+job.Stderr.String(), code, 0)
	require.Equal(t, "rows backfilled", len(reads(p.events("cdc:public:u"))), 1)
	require.Contains(t, job.Stderr.String(), "the credentials have changed")
}

func TestRereadDatabaseURLIsNotFollowedToAnotherServer(t *testing.T) {
	p := newPipeline(t)
	demandPasswords(p.pg)
	rewrite := p.secretInFile("DATABASE_URL", p.pg.URLFor("app:"+oldPassword, "app"))
	relay := p.start()
	rewrite(p.pg.URLFor("app:"+newPassword, "postgres"))
	changePassword(p.pg)
	relay.AwaitLog("DATABASE_URL now names another server or database")
	relay.AwaitNotReady("password authentication failed")

	rewrite(p.pg.URLFor("app:"+newPassword, "app"))
	p.insert(1, 1)
	p.requireRows(1)
}

func TestPasswordVariableRotatesAndReachesALaunchedJob(t *testing.T) {
	p := newPipeline(t)
	demandPasswords(p.pg)
	p.set("DATABASE_URL", p.pg.URLFor("app", "app"), "CDC_BACKFILL_MODE", "auto")
	p.pg.Exec(`CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1); CREATE PUBLICATION cdc_demo_publication FOR TABLE t`)
	rewrite := p.secretInFile("PGPASSWORD", oldPassword)
	p.insert(1, 1)
	relay := p.start()
	p.awaitBackfills(1)
	rewrite(newPassword)
	changePassword(p.pg)
	requireRotationsLogged(t, relay.Process, "DATABASE_URL")
	p.pg.Exec(`ALTER PUBLICATION cdc_demo_publication ADD TABLE u`)
	p.awaitBackfills(2)
}

func TestWarmFunctionFollowsARotation(t *testing.T) {
	p := newPipeline(t)
	demandPasswords(p.pg)
	p.stop(p.start())
	p.set("DATABASE_URL", p.pg.URLFor("app", "app"))
	rewrite := p.secretInAWS("PGPASSWORD", oldPassword)
	call := p.function("dlq-handler")
	require.Contains(t, call(`{"action":"stats"}`), `"total":0`)
	rewrite(newPassword)
	changePassword(p.pg)
	require.Contains(t, call(`{"action":"stats"}`), `"total":0`)
}

func TestListenersAndTheirConnectionsRotate(t *testing.T) {
	n := newNoty(t)
	demandPasswords(n.pg)
	var token atomic.Value
	token.Store(oldPassword)
	n.receiver.Answer(func(post testserver.Post, _ http.Header) int {
		if post.Header.Get("X-Token") != token.Load() {
			return http.StatusUnauthorized
		}
		return http.StatusOK
	})
	rewriteURL := n.secretInFile("DATABASE_URL", n.pg.URLFor("app:"+oldPassword, "app"))
	rewriteToken := n.secretInFile("TOKEN", oldPassword)
	n.configure("auto_reconcile: true", `name: orders, operations: [insert], destination: {url: ${HOOK}, headers: {X-Token: ${TOKEN}}}`)
	rewriteListen := n.secretInFile("CDC_TRIGGER_LISTEN_URL", n.pg.URLFor("app:"+oldPassword, "app?application_name=listen"))
	relay := n.serve()
	n.order("ann", 1)
	n.received(1)

	rewriteURL(n.pg.URLFor("app:"+newPassword, "app"))
	rewriteListen(n.pg.URLFor("app:"+newPassword, "app?application_name=listen"))
	rewriteToken(newPassword)
	token.Store(newPassword)
	changePassword(n.pg)
	n.order("bob", 2)
	require.Contains(t, strings.Join(n.received(2), "\n"), "bob")
	require.Equal(t, "dead events", n.pg.Int(`SELECT count(*) FROM walrelay.dead_letters`), 0)
	requireRotationsLogged(t, relay.Process, "DATABASE_URL", "sink listener-orders")
}

// demandRedisPassword gives a Redis the user "app" with only this password, ends that user's connections, and returns its URL.
func demandRedisPassword(server *testserver.Redis, password string) string {
	server.Do("ACL", "SETUSER", "app", "on", "resetpass", ">"+password, "~*", "+@all")
	server.Do("CLIENT", "KILL", "USER", "app")
	return "redis://app:" + password + "@" + server.Address()
}

func TestEverythingInRedisRotatesAndNoEventComesTwice(t *testing.T) {
	p := newBackfill(t)
	p.pg.Exec(`CREATE TABLE outbox (id int PRIMARY KEY, topic text, payload text)`)
	stage := testserver.NewRedis(t)
	rewriteSink := p.secretInFile("REDIS_URL", demandRedisPassword(p.redis, oldPassword))
	rewriteStage := p.secretInFile("STATE_REDIS_URL", demandRedisPassword(stage, oldPassword))
	p.set("SINK_CONFIG", `{redis_stream: {sync_all: true}, outbox: {table: outbox}}`)
	relay := p.start()
	p.insert(1, 100)
	p.awaitLength(tStream, 1)

	rewriteSink(demandRedisPassword(p.redis, newPassword))
	rewriteStage(demandRedisPassword(stage, newPassword))
	p.insert(101, 200)
	p.pg.Exec(`INSERT INTO outbox VALUES (1, 'news', '{}'); ALTER TABLE t ADD extra int`)
	p.insert(201, 201)
	p.requireRows(201)
	p.announced(1)
	// Only a relay that can log in to the stage gets the chunks that a job puts there.
	p.run(0, "backfill-job --table t")
	require.Equal(t, "rows backfilled", len(reads(p.events(tStream))), 201)
	require.Contains(t, stage.Do("INFO", "commandstats").(string), "cmdstat_getdel")
	requireRotationsLogged(t, relay.Process, "sink redis-stream", "sink outbox", "the stream of schema changes", "STATE_REDIS_URL")
}

func TestNamedSinksRotateAndTheMaskKeyDoesNot(t *testing.T) {
	p := newPipeline(t)
	receiver, search := testserver.NewReceiver(t), testserver.NewMeilisearch(t)
	var token atomic.Value
	token.Store(oldPassword)
	receiver.Answer(func(post testserver.Post, _ http.Header) int {
		if post.Header.Get("Authorization") != fmt.Sprint("Bearer ", token.Load()) {
			return http.StatusBadRequest // This would have the event parked.
		}
		return http.StatusOK
	})
	newKey := func() (made struct{ Key, UID string }) {
		search.Call("POST", "/keys", []byte(`{"actions":["*"],"indexes":["*"],"expiresAt":null}`), &made)
		return made
	}
	first := newKey()
	rewriteKey := p.secretInFile("SEARCH_KEY", first.Key)
	rewriteToken := p.secretInAWS("TOKEN", oldPassword)
	rewriteMask := p.secretInFile("CDC_MASK_HMAC_KEY", "the first key of the mask")
	p.set("REDIS_URL", "", "SINK_CONFIG", fmt.Sprintf(`sinks:
  hook: {type: webhook, url: %q, auth_header: "Bearer ${TOKEN}", tables: {t: {mask: {body: hmac256}}}}
  search: {type: meilisearch, url: %q, api_key: "${SEARCH_KEY}", tables: {t: t}}`, receiver.URL, search.URL))
	relay := p.start()
	p.pg.Exec(`INSERT INTO t VALUES (1, 0, 'same')`)
	p.settle()

	rewriteMask("the second key of the mask")
	rewriteToken(newPassword)
	token.Store(newPassword)
	rewriteKey(newKey().Key)
	search.Call("DELETE", "/keys/"+first.UID, nil, nil)
	p.pg.Exec(`INSERT INTO t VALUES (2, 0, 'same')`)
	p.settle()

	posted := p.posted(receiver)
	requireSequence(t, posted, 2)
	require.Equal(t, "the masked value", posted[1].Field("body"), posted[0].Field("body"))
	p.requireDocuments("Meilisearch", search.Documents("t", "id"), p.selected(`SELECT id, to_jsonb(t) FROM t`))
	requireRotationsLogged(t, relay.Process, "sink hook", "sink search")
}

func TestRereadSinkURLsThatNameOtherServersMeetTheirChecks(t *testing.T) {
	p := newPipeline(t)
	documents := testserver.NewRedisJSON(t)
	rewriteDocuments := p.secretInFile("REDIS_JSON_URL", documents.URL)
	rewriteStreams := p.secretInFile("REDIS_URL", p.redis.URL)
	relay := p.start("CDC_BACKFILL_MODE", "auto")
	p.insert(1, 3)
	p.requireRows(3)

	emptyDocuments, emptyStreams := testserver.NewRedisJSON(t), testserver.NewRedis(t)
	rewriteDocuments(emptyDocuments.URL)
	rewriteStreams(emptyStreams.URL)
	documents.Kill()
	p.redis.Kill()
	p.insert(4, 4)
	relay.AwaitMetric(`cdc_sink_rollbacks_total{sink="redis-stream"}`, 1)
	testserver.Until(t, "every document on the new server", func() bool { return len(emptyDocuments.Documents("cdc:public:t:")) == 4 })
}

func TestIAMLoginSignsAFreshTokenForEachConnection(t *testing.T) {
	p := newBackfill(t)
	store := p.separateState()
	sourceRDS, storeRDS := p.pg.NewRDS(), store.NewRDS()
	keys := filepath.Join(t.TempDir(), "credentials")
	useKey := func(id string) {
		testserver.Must(t, os.WriteFile(keys, []byte("[default]\naws_access_key_id="+id+"\naws_secret_access_key=hunter2"+id), 0o600))
		sourceRDS.Allow(id, "hunter2"+id)
		storeRDS.Allow(id, "hunter2"+id)
	}
	reconnect := func() {
		const end = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'walrelay'`
		p.pg.Exec(end)
		store.Exec(end)
	}
	useKey("FIRST")
	p.set("DATABASE_URL", sourceRDS.URL, "STATE_DATABASE_URL", storeRDS.URL, "DATABASE_AUTH", "aws-iam",
		"AWS_SHARED_CREDENTIALS_FILE", keys, "AWS_REGION", testserver.RDSRegion,
		"AWS_EC2_METADATA_DISABLED", "true", "AWS_ENDPOINT_URL", testserver.NewReceiver(t).URL)
	sourceRDS.NoReplication.Store(true)
	p.requireRefusal(p.launch(), "set the parameter rds.iam_auth_for_replication to 1")
	sourceRDS.NoReplication.Store(false)
	relay := p.start()
	p.insert(1, 1)
	p.requireRows(1)

	sourceRDS.ExpireTokens()
	storeRDS.ExpireTokens()
	reconnect()
	p.insert(2, 2)
	p.requireRows(2)

	useKey("SECOND")
	reconnect()
	p.insert(3, 3)
	p.requireRows(3)
	p.run(0, "backfill-job --table t")
	require.Equal(t, "a replication login with the new key", slices.Contains(sourceRDS.Logins(), "replication SECOND"), true)
	require.Equal(t, "a login to the store with the new key", slices.Contains(storeRDS.Logins(), "ordinary SECOND"), true)
	require.Equal(t, "a token is in the log", strings.Contains(relay.Stderr.String(), "X-Amz"), false)

	// A store with a password of its own keeps to that.
	demandPasswords(store)
	p.set("STATE_DATABASE_URL", store.URLFor("app:"+oldPassword, "app"))
	p.run(0, "relay status")
	p.set("STATE_DATABASE_AUTH", "aws-iam")
	require.Contains(t, p.run(1, "relay status"), "IAM login needs TLS")
	p.set("DATABASE_URL", p.pg.URL+"?sslmode=disable")
	require.Contains(t, p.run(1, "relay status"), "DATABASE_URL: IAM login needs TLS")
}

func TestNATSCredentialsRotateAndNoEventComesTwice(t *testing.T) {
	p := newPipeline(t)
	configFile := filepath.Join(t.TempDir(), "nats.conf")
	demandToken := func(token string) {
		testserver.Must(t, os.WriteFile(configFile, fmt.Appendf(nil, "authorization { token: %q }", token), 0o600))
	}
	demandToken(oldPassword)
	server := testserver.NewNATS(t, "-c", configFile)
	p.set("NATS_URL", server.URL, "REDIS_URL", "")
	rewrite := p.secretInFile("NATS_TOKEN", oldPassword)
	relay := p.start()
	p.insert(1, 100)
	p.settle()

	// The server changes first, so the relay is locked out for a while. On a reload, it ends the connections that used the old token.
	demandToken(newPassword)
	server.Signal(syscall.SIGHUP)
	relay.AwaitNotReady("Authorization Violation")
	p.insert(101, 200)
	rewrite(newPassword)
	p.settle()

	var events []harness.Event
	for _, message := range server.Messages("GTC", nats.Token(newPassword)) {
		events = append(events, harness.ParseEvent(t, string(message.Data())))
	}
	requireSequence(t, events, 200)
	requireRotationsLogged(t, relay.AwaitReady().Process, "sink nats")
	p.requireParked()
}
