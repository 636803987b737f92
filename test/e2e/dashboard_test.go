package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"testing"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/test/require"
)

func TestDashboard(t *testing.T) {
	p := newBackfill(t)
	receiver := p.addWebhook()
	receiver.Answer(refuse(http.StatusBadRequest, "script"))
	p.pg.Exec(`CREATE TABLE "<img src=x>" (id int PRIMARY KEY)`)
	relay := p.start("CDC_API_TOKEN", "sesame")
	standby := p.launch().AwaitNotReady("standing by")
	p.pg.Exec(`ALTER TABLE "<img src=x>" ADD "<b>note</b>" text; INSERT INTO "<img src=x>" VALUES (1);
		INSERT INTO t VALUES (1, 0, 'script'), (9007199254740993, 0, '<script>alert(1)</script>')`)
	p.settle()

	chromium, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	testserver.Must(t, err)
	cmd := exec.Command("node", "../browser/dashboard.js", chromium, relay.URL, standby.URL)
	done, err := cmd.StdinPipe()
	testserver.Must(t, err)
	browser := testserver.Start(t, cmd)
	for _, step := range []struct {
		name string
		do   func()
	}{
		{"mend the receiver", func() { receiver.AnswerWith(http.StatusOK) }},
		{"run a job", func() { p.run(0, "backfill-job") }},
		{"stop the standby", func() { p.stop(standby) }},
	} {
		browser.Await(func() error { return lacks(browser.Stdout.String(), step.name) })
		step.do()
		_, err := fmt.Fprintln(done)
		testserver.Must(t, err)
	}
	require.Equal(t, browser.Stderr.String(), browser.Wait(), 0)
	require.Equal(t, "rows posted", fmt.Sprint(rowIDs(p.posted(receiver))), "[1 9007199254740993 1 9007199254740993]")
}
