package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/test/harness"
	"github.com/walrelay/walrelay/test/require"
)

const (
	rebuildUsers = "backfill-job rebuild --sink meilisearch --index users"
	isFilling    = `SELECT count(*) > 0 FROM walrelay.rebuilds WHERE state = 'filling' AND backfills IS NOT NULL`
)

// searched is a pipeline whose table of users goes to the Meilisearch index users.
type searched struct {
	*synced
	search *testserver.Meilisearch
}

func newSearched(t *testing.T, source, tables string) *searched {
	s := &searched{synced: newSynced(t, source)}
	s.search = s.addMeilisearch()
	s.set("REDIS_JSON_URL", "", "CDC_BACKFILL_LEASE", "1s")
	s.tables(tables)
	return s
}

func (s *searched) tables(yaml string) { s.rules(`meilisearch: {tables: {` + yaml + `}}`) }

// indexes lists the server's indexes as name:key, with every shadow called shadow.
func (s *searched) indexes() string {
	var page struct {
		Results []struct{ UID, PrimaryKey string }
	}
	s.search.Call("GET", "/indexes", nil, &page)
	var names []string
	for _, index := range page.Results {
		if strings.Contains(index.UID, "_walrelay_") {
			index.UID = "shadow"
		}
		names = append(names, index.UID+":"+index.PrimaryKey)
	}
	return strings.Join(names, " ")
}

func (s *searched) awaitIndexes(want string) {
	s.t.Helper()
	testserver.Until(s.t, "the indexes being "+want, func() bool { return s.indexes() == want })
}

func (s *searched) requireUsers() {
	s.t.Helper()
	s.settle()
	s.search.AwaitIdle()
	s.requireDocuments("Meilisearch", s.search.Documents("users", "id"), s.selected(allUsers))
}

// beginRebuild leaves a rebuild with its shadow open and its backfills still to do. It needs manual backfills.
func (s *searched) beginRebuild() {
	s.t.Helper()
	job := testserver.Start(s.t, s.programs.Command(s.t, s.env.With("CDC_BACKFILL_CHUNK_DELAY", "1h"),
		"backfill-job", strings.Fields(rebuildUsers)[1:]...))
	s.pg.Await(isFilling)
	job.Stop(syscall.SIGTERM)
}

// repeatedly calls do until stop is called.
func repeatedly(t *testing.T, do func(round int)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for round := 0; ctx.Err() == nil; round++ {
			do(round)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// addTraps puts a proxy before Meilisearch that withholds the answers to some requests, in turn,
// once the server has carried them out. Each is given by its start, as in "POST /swap-indexes".
func (s *searched) addTraps(requests ...string) (sprung *atomic.Int32) {
	server, err := url.Parse(s.search.URL)
	testserver.Must(s.t, err)
	sprung = &atomic.Int32{}
	proxy := httputil.NewSingleHostReverseProxy(server)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.ModifyResponse = func(response *http.Response) error {
		request := response.Request
		next := int(sprung.Load())
		if next < len(requests) && strings.HasPrefix(request.Method+" "+request.URL.Path+" ", requests[next]) {
			sprung.Add(1)
			<-request.Context().Done()
		}
		return nil
	}
	listening := httptest.NewServer(proxy)
	s.t.Cleanup(listening.Close)
	s.set("MEILISEARCH_URL", listening.URL)
	return sprung
}

func TestSearchesSeeAWholeIndexThroughARebuildWithKills(t *testing.T) {
	s := newSearched(t, "pgoutput", `users: {index: users, filterable_attributes: [id, email], settings: {stopWords: [the]}}`)
	// An UPDATE of the price does not carry the email, and so gives the shadow half a document until the backfill comes by.
	s.pg.Exec(`ALTER TABLE users ALTER email SET STORAGE EXTERNAL`, `UPDATE users SET email = repeat('x', 2500)`)
	s.stop(s.awaitInSync(s.launch()))
	sprung := s.addTraps("POST /indexes ", "POST /swap-indexes", "DELETE /indexes/users_walrelay_")
	s.set("CDC_BACKFILL_MODE", "manual", "CDC_BACKFILL_CHUNK_SIZE", "20", "CDC_AUDIT_INTERVAL", "200ms")
	relay := s.start()
	s.search.Call("POST", "/indexes/users/documents", []byte(`{"id":9999}`), nil)
	s.search.Call("PUT", "/indexes/users/settings/synonyms", []byte(`{"tv":["telly"]}`), nil)

	stopWriting := repeatedly(t, func(round int) {
		s.pg.Exec(fmt.Sprintf(`UPDATE users SET price = price + 1 WHERE id = 1 + %[1]d * 37 %% 100;
			INSERT INTO users VALUES (1000 + %[1]d); DELETE FROM users WHERE id = 1000 + %[1]d - 5 AND id >= 1000`, round))
		// On a busy machine the writer would outrun Meilisearch, and each chunk would wait behind a longer backlog than the last.
		if round%10 == 9 {
			s.settle()
		}
	})
	stopSearching := repeatedly(t, func(int) {
		var found struct{ TotalHits int }
		s.search.Call("POST", "/indexes/users/search", []byte(`{"filter":"id <= 100 AND email EXISTS","hitsPerPage":0}`), &found)
		if found.TotalHits != 100 {
			t.Errorf("a search found %d whole documents of 100", found.TotalHits)
		}
	})

	relays := []*harness.Relay{relay}
	killRelay := func() {
		standby := s.launch()
		standby.AwaitLog("standing by")
		relays[len(relays)-1].Stop(syscall.SIGKILL)
		relays = append(relays, standby)
	}
	killRelayAtTrap := func(number int32) {
		testserver.Until(t, fmt.Sprint("trap ", number), func() bool { return sprung.Load() >= number })
		killRelay()
	}
	job := s.spawn(rebuildUsers)
	killRelayAtTrap(1)
	s.pg.Await(`SELECT count(*) > 0 FROM walrelay.backfills b, walrelay.rebuilds r WHERE b.id = ANY (r.backfills) AND rows_copied > 0`)
	job.Stop(syscall.SIGKILL)
	killRelay()
	job = s.spawn(rebuildUsers)
	killRelayAtTrap(2)
	killRelayAtTrap(3)
	require.Equal(t, "the job's status", job.Wait(), 0)

	stopWriting()
	s.awaitInSync(relays[len(relays)-1])
	s.requireUsers()
	stopSearching()
	require.Equal(t, "the indexes", s.indexes(), "users:id")
	require.Equal(t, "swaps", s.search.Tasks("types=indexSwap"), 1)
	var settings struct{ StopWords, Synonyms any }
	s.search.Call("GET", "/indexes/users/settings", nil, &settings)
	require.Equal(t, "the settings", fmt.Sprint(settings), "{[the] map[tv:[telly]]}")
	for _, relay := range relays {
		require.Equal(t, "a table was stale", strings.Contains(relay.Stderr.String(), "the table is stale"), false)
	}
}

func TestIndexThatNeedsAnotherKeyFollowsTheStreamUntilItIsRebuilt(t *testing.T) {
	s := newSearched(t, "pgoutput", `users: users`)
	s.pg.Exec(`ALTER TABLE users REPLICA IDENTITY FULL`)
	relay := s.awaitInSync(s.launch())

	s.tables(`users: {index: users, primary_key: price}`)
	s.set("CDC_BACKFILL_MODE", "off")
	require.Contains(t, s.run(0, "relay doctor"), "another primary key", rebuildUsers)
	relay = s.restart(relay).AwaitNotReady(rebuildUsers)
	s.pg.Exec(`UPDATE users SET price = 500 WHERE id = 1; DELETE FROM users WHERE id = 2; INSERT INTO users VALUES (200, '', true, 200)`)
	s.requireUsers()
	require.Contains(t, s.run(1, "backfill-job verify"), rebuildUsers)

	s.beginRebuild()
	require.Contains(t, s.run(0, "backfill-job status"), "rebuild of index users")
	require.Contains(t, s.run(0, "backfill-job cancel --table users"), "Canceled public.users")
	s.awaitIndexes("users:id")
	relay.AwaitNotReady("its rebuild was canceled")

	s.run(0, rebuildUsers)
	require.Equal(t, "the indexes", s.indexes(), "users:price")
	s.awaitInSync(relay)
	s.pg.Exec(`DELETE FROM users WHERE id = 3`)
	s.requireUsers()

	// With automatic backfills the relay sees to it by itself, here because a second table joins the index.
	s.insert(1, 5)
	s.tables(`users: users, t: users`)
	s.set("CDC_BACKFILL_MODE", "auto")
	relay = s.restart(relay)
	s.awaitIndexes("users:_id")
	s.awaitInSync(relay)
	require.Equal(t, "documents", len(s.search.Documents("users", "_id")), 99+5)
	s.run(0, "backfill-job verify")
	require.Equal(t, "a table was stale", strings.Contains(relay.Stderr.String(), "the table is stale"), false)
}

func TestIndexWithACompositeKeyIsRebuiltWhenItsSharingChanges(t *testing.T) {
	s := newSearched(t, "pgoutput", `pairs: pairs`)
	s.pg.Exec(`CREATE TABLE pairs (a int, b int, n int, PRIMARY KEY (a, b)); INSERT INTO pairs VALUES (1, 2, 0), (3, 4, 0)`)
	s.insert(7, 7)
	relay := s.awaitInSync(s.launch())
	ids := func() string {
		s.settle()
		s.search.AwaitIdle() // The relay does not wait for the tasks of an index that is to be replaced.
		return keysOf(s.search.Documents("pairs", "_id"))
	}

	s.tables(`pairs: pairs, t: pairs`)
	s.set("CDC_BACKFILL_MODE", "manual")
	relay = s.restart(relay).AwaitNotReady("its index needs another primary key")
	s.pg.Exec(`UPDATE pairs SET n = 1; DELETE FROM pairs WHERE a = 3`)
	require.Equal(t, "the ids before the rebuild", ids(), "_k-1-2")
	s.run(0, "backfill-job rebuild --sink meilisearch --index pairs")
	s.awaitInSync(relay)
	require.Equal(t, "the ids in a shared index", ids(), "_k-public_2epairs-1-2 _k-public_2et-7")

	s.tables(`pairs: pairs`)
	s.set("CDC_BACKFILL_MODE", "auto")
	relay = s.restart(relay)
	relay.AwaitLog("the index is rebuilt")
	s.awaitInSync(relay)
	require.Equal(t, "the ids of the lone table", ids(), "_k-1-2")
}

func TestOldKeyThatIsNowMaskedAddsNoDocuments(t *testing.T) {
	s := newSearched(t, "pgoutput", `users: {index: users, primary_key: price}`)
	s.pg.Exec(`ALTER TABLE users REPLICA IDENTITY FULL`)
	relay := s.awaitInSync(s.launch())
	s.tables(`users: {index: users, mask: {price: sha256}}`)
	s.set("CDC_BACKFILL_MODE", "manual")
	s.restart(relay).AwaitNotReady(rebuildUsers)
	s.pg.Exec(`UPDATE users SET active = true`)
	s.settle()
	require.Equal(t, "documents", len(s.search.Documents("users", "price")), 100)
	s.run(0, rebuildUsers)
	s.run(0, "backfill-job verify")
}

func TestDeadLetterFromBeforeAnotherKeyRemovesNoOtherRowsDocument(t *testing.T) {
	s := newSearched(t, "pgoutput", `users: {index: users, sortable_attributes: [_geo]}`)
	s.pg.Exec(`ALTER TABLE users ADD _geo jsonb, REPLICA IDENTITY FULL; UPDATE users SET price = 101 - id`)
	relay := s.awaitInSync(s.launch())
	s.pg.Exec(`UPDATE users SET _geo = '"nowhere"' WHERE id = 5`)
	s.requireParked("meilisearch 5")
	s.pg.Exec(`UPDATE users SET _geo = NULL WHERE id = 5`)
	s.tables(`users: {index: users, primary_key: price}`)
	s.restart(relay).AwaitLog("the index is rebuilt")
	s.run(0, "dlq-handler retry --all")
	require.Contains(t, s.search.Documents("users", "price")["5"], `"id":96`)
}

func TestIndexWhoseKeyIsRenamedIsRepairedWhenTheRulesGoBack(t *testing.T) {
	s := newSearched(t, "pgoutput", `users: users`)
	relay := s.awaitInSync(s.launch())
	original := s.env

	s.tables(`users: {index: users, rename: {id: user_id}}`)
	s.set("CDC_BACKFILL_MODE", "manual")
	relay = s.restart(relay).AwaitNotReady(rebuildUsers)
	s.beginRebuild()
	s.pg.Exec(`UPDATE users SET price = 500 WHERE id = 1; DELETE FROM users WHERE id = 2`)
	s.settle()
	documents := s.search.Documents("users", "id")
	require.Contains(t, documents["1"], `"id":1`, `"user_id":1`, `"price":500`)
	require.Equal(t, "documents", len(documents), 99)

	s.env = original
	relay = s.restart(relay)
	s.awaitIndexes("users:id")
	s.awaitInSync(relay)
	s.requireUsers()
	require.Equal(t, "swaps", s.search.Tasks("types=indexSwap"), 0)
}

func TestRebuildOfASharedIndexHeedsTruncatesLossesAndDeadLetters(t *testing.T) {
	s := newSearched(t, "trigger", `users: {index: users, sortable_attributes: [_geo]}, t: users`)
	s.pg.Exec(`ALTER TABLE users ADD _geo jsonb`)
	s.insert(1, 5)
	s.stop(s.awaitInSync(s.launch()))
	s.set("CDC_BACKFILL_MODE", "manual")
	relay := s.start()

	// A shadow that is deleted comes back with the next write, and must not be taken for the one that was being filled.
	s.beginRebuild()
	s.search.Call("DELETE", "/indexes/"+s.pg.Text(`SELECT shadow FROM walrelay.rebuilds`), nil, nil)
	s.insert(6, 6)
	relay.AwaitLog("the shadow was deleted or replaced")
	s.pg.Await(isFilling)

	// Nor can a shadow be trusted after DDL that changes rows without streaming them.
	s.pg.Exec(`ALTER TABLE t ADD filled int DEFAULT 1`)
	relay.AwaitLog("a table has gone out of step since it began")
	s.pg.Await(isFilling + ` AND opened_at > (SELECT max(noticed_at) FROM walrelay.defects)`)

	s.pg.Exec(`INSERT INTO t VALUES (7)`, `TRUNCATE t`, `INSERT INTO t VALUES (8)`, `UPDATE users SET _geo = '"nowhere"' WHERE id = 1`)
	require.Contains(t, s.run(1, rebuildUsers), "the swap waits", "dlq-handler")
	require.Contains(t, s.run(0, "relay status"), "its index is being rebuilt", "the swap waits")
	_, backfills := relay.Get("/backfill")
	require.Contains(t, backfills, `"rebuild":"users"`, `"running"`)
	require.Equal(t, "swaps", s.search.Tasks("types=indexSwap"), 0)

	s.pg.Exec(`UPDATE users SET _geo = NULL WHERE id = 1`)
	s.run(0, "dlq-handler retry --all")
	relay.AwaitLog("the index is rebuilt")
	s.awaitIndexes("users:_id")
	require.Equal(t, "documents", len(s.search.Documents("users", "_id")), 100+1)
	s.run(0, "backfill-job verify")

	s.beginRebuild()
	s.stop(relay)
	require.Contains(t, s.run(0, "relay destroy --confirm"), "which a rebuild left")
	require.Equal(t, "the indexes", s.indexes(), "users:_id")
}

func TestRebuildThatCannotWorkIsRefused(t *testing.T) {
	s := newSearched(t, "pgoutput", "")
	s.set("REDIS_JSON_URL", s.documents.URL)
	s.rules(fmt.Sprintf(`
redis_json: {tables: {users: }}
meilisearch: {tables: {users: users, t: {index: t, filter: 'op != "READ"'}}}
sinks: {second: {type: meilisearch, url: %q, api_key: "${MEILISEARCH_API_KEY}", tables: {t: users}}}`, s.search.URL))
	s.set("CDC_BACKFILL_MODE", "manual")
	s.search.Call("POST", "/indexes", []byte(`{"uid":"users","primaryKey":"id"}`), nil)
	s.search.AwaitIdle()
	s.start()
	for arguments, want := range map[string]string{
		"--sink redis-json --index users":  "sink redis-json has no indexes that it can rebuild",
		"--sink search --index users":      `the sinks are ["meilisearch" "redis-json" "second"]`,
		"--sink meilisearch --index user":  `its indexes are ["t" "users"]`,
		"--sink meilisearch --index t":     "the filter of public.t ignores READ",
		"--sink meilisearch --index users": "another sink or pipeline also writes to index users",
	} {
		require.Contains(t, s.run(1, "backfill-job rebuild "+arguments), want)
	}
	require.Equal(t, "the indexes", s.indexes(), "t:id users:id")
}
