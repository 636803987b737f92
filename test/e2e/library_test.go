package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/test/harness"
	"github.com/walrelay/walrelay/test/require"
)

// The package's examples are built as a module of their own, outside the checkout.
func TestExamplesRunFromAnotherModule(t *testing.T) {
	p := newPipeline(t)
	root, err := filepath.Abs("../..")
	testserver.Must(t, err)
	dir := testserver.TempDir(t)
	for from, to := range map[string]string{"go.mod": "go.mod", "go.sum": "go.sum", "pkg/relay/example_test.go": "main.go"} {
		content, err := os.ReadFile(filepath.Join(root, from))
		testserver.Must(t, err)
		text := strings.NewReplacer(
			"package relay_test", "package main",
			"module github.com/walrelay/walrelay", "module example.com/app",
		).Replace(string(content))
		text += map[string]string{
			"go.mod":  fmt.Sprintf("require github.com/walrelay/walrelay v0.0.0\nreplace github.com/walrelay/walrelay => %q\n", root),
			"main.go": `func main() { map[string]func(){"callback": Example, "sink": Example_ownSink}[os.Args[1]]() }`,
		}[to]
		testserver.Must(t, os.WriteFile(filepath.Join(dir, to), []byte(text), 0o600))
	}
	goCommand := func(args ...string) string {
		cmd := harness.Go(args...)
		cmd.Dir = dir
		output, err := cmd.CombinedOutput()
		require.Equal(t, string(output), err, nil)
		return string(output)
	}
	goCommand("build", "-race", "-buildvcs=false", "-o", "app")
	dependencies := goCommand("list", "-deps", "-buildvcs=false")
	linked := regexp.MustCompile(`pkg/sinks/.*|.*(redis|nats|meilisearch|envconfig|http/pprof).*`).FindAllString(dependencies, -1)
	require.Equal(t, "needless packages", fmt.Sprint(linked), "[]")

	p.pg.Exec(`CREATE TABLE users (id int PRIMARY KEY, email text); INSERT INTO users VALUES (1, 'ann@example.com')`)
	start := func(example string) (*testserver.Process, string) {
		cmd := harness.Programs(dir).Command(t, harness.Env{"DATABASE_URL": p.pg.URL, "CDC_SLOT_NAME": "ignored"}, "app", example)
		return testserver.Start(t, cmd), cmd.Dir
	}
	for row := range 2 {
		app, _ := start("callback")
		app.Await(func() error { return lacks(app.Stderr.String(), "streaming") })
		p.insert(row, row)
		app.Await(func() error { return lacks(app.Stdout.String(), fmt.Sprintf(`"new_data":{"id":%d,`, row)) })
		require.Equal(t, "exit status", app.Stop(syscall.SIGINT), 0)
		require.Equal(t, "events", strings.Count(app.Stdout.String(), "INSERT on public.t"), 1)
	}
	app, folder := start("sink")
	app.Await(func() error {
		content, _ := os.ReadFile(filepath.Join(folder, "users.jsonl"))
		return lacks(string(content), `"new_data":{"id":1,"email":"[REDACTED]"}`)
	})
}
