package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/test/harness"
	"github.com/walrelay/walrelay/test/require"
)

// browserStep is something that a browser's script asks its test to do.
type browserStep struct {
	name string
	do   func()
}

// browse runs one of the scripts in test/browser/pages against some relays, and does the steps as it asks for them.
func (p *pipeline) browse(script string, relays []*harness.Relay, steps ...browserStep) {
	p.t.Helper()
	chromium, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	testserver.Must(p.t, err)
	cmd := exec.Command("node", "../browser/pages/"+script, chromium)
	for _, relay := range relays {
		cmd.Args = append(cmd.Args, relay.URL)
	}
	done, err := cmd.StdinPipe()
	testserver.Must(p.t, err)
	browser := testserver.Start(p.t, cmd)
	for _, step := range steps {
		browser.Await(func() error { return lacks(browser.Stdout.String(), step.name) })
		step.do()
		_, err := fmt.Fprintln(done)
		testserver.Must(p.t, err)
	}
	code := browser.Wait()
	require.Equal(p.t, browser.Stderr.String(), code, 0)
}

func TestDashboardSignsInAndOutlastsItsRelay(t *testing.T) {
	p := newBackfill(t)
	p.addWebhook().Answer(refuse(http.StatusBadRequest, "refused"))
	p.pg.Exec(`CREATE TABLE "<img src=x>" (id int PRIMARY KEY)`)
	relay := p.start("CDC_API_TOKEN", "sesame")
	standby := p.launch().AwaitNotReady("standing by")
	p.pg.Exec(`ALTER TABLE "<img src=x>" ADD "<b>note</b>" text; INSERT INTO "<img src=x>" VALUES (1)`)
	p.pg.Exec(`INSERT INTO t VALUES (1, 0, 'refused')`)
	p.settle()
	p.browse("frame.js", []*harness.Relay{relay, standby}, browserStep{"stop the standby", func() { p.stop(standby) }})
}

func TestDashboardShowsManyTablesAndAStalledSource(t *testing.T) {
	p := newBackfill(t)
	p.addWebhook().Answer(refuse(http.StatusBadRequest, `"id":10,`))
	p.set("SINK_CONFIG", `{redis_stream: {sync_all: true}, webhook: {tables: {t: {filter: new.id > 5}}}}`)
	forEachTable := func(statement string) {
		p.pg.Exec(`DO $$ BEGIN FOR i IN 1..299 LOOP EXECUTE format('` + statement + `', i); END LOOP; END $$`)
	}
	forEachTable(`CREATE TABLE t%s (id int PRIMARY KEY)`)
	relay := p.start()
	forEachTable(`INSERT INTO t%s VALUES (1)`)
	p.insert(1, 10)
	p.settle()
	p.browse("overview.js", []*harness.Relay{relay}, browserStep{"freeze the sender", func() {
		p.freezeSender()
		p.insert(11, 510)
	}})
}

func TestDashboardRepeatsTheSameBackfill(t *testing.T) {
	p := newBackfill(t)
	receiver := p.addWebhook()
	p.insert(1, 3)
	relay := p.start()
	receiver.AnswerWith(http.StatusBadRequest)
	p.run(0, "backfill-job --table public.t --sink webhook --where", "id <= 2")
	p.browse("backfill.js", []*harness.Relay{relay},
		browserStep{"rename the table", func() {
			p.pg.Exec(`ALTER TABLE t RENAME TO renamed`)
			p.pg.Await(`SELECT EXISTS (SELECT FROM walrelay.tables WHERE table_name = 'renamed')`)
		}},
		browserStep{"run a job", func() { p.run(0, "backfill-job") }})
	require.Equal(t, "the backfills", p.pg.Text(`SELECT string_agg(concat_ws(' ', table_name, sinks, condition, state), ', ' ORDER BY id)
		FROM walrelay.backfills`), "t {webhook} id <= 2 done, renamed {webhook} id <= 2 canceled, renamed {redis-stream}  done")
}

func TestDashboardTriagesDeadLetters(t *testing.T) {
	p := newPipeline(t)
	receiver := p.addWebhook()
	receiver.AnswerWith(http.StatusBadRequest)
	p.pg.Exec(`CREATE TABLE u (id int PRIMARY KEY)`)
	relay := p.start()
	p.insert(1, 20)
	p.settle()
	p.browse("letters.js", []*harness.Relay{relay},
		browserStep{"park two more", func() {
			p.pg.Exec(`INSERT INTO u VALUES (100); INSERT INTO t VALUES (9007199254740993, 0, '<script>alert(1)</script>')`)
			p.settle()
		}},
		browserStep{"mend the receiver", func() { receiver.AnswerWith(http.StatusOK) }})
	require.Equal(t, "the rows posted", fmt.Sprint(rowIDs(p.posted(receiver))), "[19 18 17 100 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 20]")
}

func TestDashboardSteersASink(t *testing.T) {
	p := newPipeline(t)
	receiver := testserver.NewReceiver(t)
	receiver.Answer(func(post testserver.Post, reply http.Header) int {
		if !strings.Contains(post.Body, `"n":13`) {
			return http.StatusOK
		}
		reply.Set("Retry-After", "3600")
		return http.StatusServiceUnavailable
	})
	p.set("REDIS_URL", "", "CDC_WAL_BUDGET", "4MB", "BILLING_URL", receiver.URL+"/?key=hunter2", "SECRET", "hunter2", "SINK_CONFIG", `
sinks:
  billing:
    type: webhook
    url: ${BILLING_URL}
    signing_secret: ${SECRET}
    tables: {public.t: {mask: {body: redact}, filter: 'new.body != "<b>"'}}`)
	relay := p.start()
	p.pg.Exec(`INSERT INTO t VALUES (1, 13, ''), (2, 13, ''), (3, 0, '')`)
	p.browse("sink.js", []*harness.Relay{relay},
		browserStep{"insert a row", func() { p.pg.Exec(`INSERT INTO t VALUES (9007199254740993, 0, 'private')`) }},
		browserStep{"outgrow the budget", func() { p.insertWide(4, 1000) }},
		browserStep{"await the gap's end", func() { p.awaitEndOfGap(func() int { return len(receiver.Accepted()) }) }})
	p.requireParked("billing 1", "billing 2")
}

func TestDashboardReplays(t *testing.T) {
	p := newPipeline(t)
	receiver := p.addWebhook()
	receiver.Answer(func(post testserver.Post, _ http.Header) int {
		if strings.HasSuffix(post.Header.Get("Webhook-Id"), ":replay-1") {
			return http.StatusServiceUnavailable
		}
		return http.StatusOK
	})
	relay := p.start("CDC_REPLAY_WINDOW", "1h")
	relay.Await(func() error {
		_, window := relay.Get("/replay")
		return lacks(window, `"start":"`)
	})
	p.insert(1, 3)
	p.settle()
	p.browse("replay.js", []*harness.Relay{relay})
	require.Equal(t, "the rows posted", fmt.Sprint(rowIDs(p.posted(receiver))), "[1 2 3 1 2 3]")
}

func TestDashboardLooksUpVerifiesAndRebuildsDocuments(t *testing.T) {
	s := newSearched(t, "pgoutput", `users: {index: users, filter: new.active, mask: {email: redact}}`)
	s.addWebhook()
	s.set("CDC_BACKFILL_MODE", "manual", "CDC_BACKFILL_LAUNCHER", "none")
	relay := s.start()
	s.run(0, "backfill-job --all")
	s.search.Call("PUT", "/indexes/users/documents", []byte(`{"id":2,"price":"<b>free</b>"}`), &struct{}{})
	s.search.AwaitIdle()

	var unlock func()
	s.browse("documents.js", []*harness.Relay{relay},
		browserStep{"lock the table", func() {
			commit := s.begin(`LOCK users`)
			unlock = func() { commit("") }
		}},
		browserStep{"unlock the table", func() { unlock() }},
		browserStep{"run a job", func() { s.run(0, "backfill-job") }})
	require.Contains(t, s.run(0, "backfill-job verify"), "No drift")
}
