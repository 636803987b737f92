// Package harness builds the real programs and runs them as a user would.
package harness

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/walrelay/walrelay/internal/testserver"
)

// Env is a program's whole environment.
type Env map[string]string

// With returns a copy with more variables, given as name, value, name, value.
func (e Env) With(pairs ...string) Env {
	merged := maps.Clone(e)
	for i := 0; i < len(pairs); i += 2 {
		merged[pairs[i]] = pairs[i+1]
	}
	return merged
}

// Programs is a folder of built programs.
type Programs string

// Build compiles every command into a new folder, which the caller removes.
func Build(flags ...string) (Programs, error) {
	dir, err := os.MkdirTemp("", "walrelay-bin-")
	if err != nil {
		return "", err
	}
	// Linking takes half as long without debug information, which stack traces do not need.
	args := slices.Concat([]string{"build", "-ldflags=-w", "-o", dir}, flags, []string{"github.com/walrelay/walrelay/cmd/..."})
	if output, err := Go(args...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return Programs(dir), nil
}

// Go prepares the go command. It switches cgo on if the arguments ask for the race detector, which needs that.
func Go(args ...string) *exec.Cmd {
	cmd := exec.Command("go", args...)
	if slices.Contains(args, "-race") {
		cmd.Env = append(cmd.Environ(), "CGO_ENABLED=1")
	}
	return cmd
}

// Command prepares a program to run in an empty folder.
func (p Programs) Command(t testserver.T, env Env, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(string(p), program), args...)
	cmd.Dir = testserver.TempDir(t)
	cmd.Env = []string{"GORACE=halt_on_error=1 atexit_sleep_ms=0"}
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

// Relay is a running relay.
type Relay struct {
	*testserver.Process
	URL, Port string
	t         testserver.T
}

// StartRelay starts a relay, without waiting for it. adjust may change its command.
func (p Programs) StartRelay(t testserver.T, env Env, adjust ...func(*exec.Cmd)) *Relay {
	t.Helper()
	port := strconv.Itoa(testserver.FreePort(t))
	cmd := p.Command(t, env.With("HTTP_HOST", "127.0.0.1", "HTTP_PORT", port), "relay")
	for _, change := range adjust {
		change(cmd)
	}
	return &Relay{Process: testserver.Start(t, cmd), URL: "http://127.0.0.1:" + port, Port: port, t: t}
}

// Get returns a route's status and body, or 0 and the error.
func (r *Relay) Get(path string) (status int, body string) {
	return r.Request(http.MethodGet, path, "")
}

// Request is Get for any method, with headers written as "Name: value".
func (r *Relay) Request(method, path, content string, headers ...string) (status int, body string) {
	request, err := http.NewRequest(method, r.URL+path, strings.NewReader(content))
	testserver.Must(r.t, err)
	for _, header := range headers {
		name, value, found := strings.Cut(header, ": ")
		switch {
		case name == "Host":
			request.Host = value
		case found:
			request.Header.Set(name, value)
		}
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(text)
}

// AwaitReady waits until the relay is ready.
func (r *Relay) AwaitReady() *Relay {
	r.t.Helper()
	r.awaitReadiness(http.StatusOK, "")
	return r
}

// AwaitNotReady waits until the relay says that it is not ready, for this reason.
func (r *Relay) AwaitNotReady(reason string) *Relay {
	r.t.Helper()
	r.awaitReadiness(http.StatusServiceUnavailable, reason)
	return r
}

func (r *Relay) awaitReadiness(want int, reason string) {
	r.t.Helper()
	r.Await(func() error {
		status, body := r.Get("/readiness")
		var reply struct{ Reasons []string }
		_ = json.Unmarshal([]byte(body), &reply) // If the body is not JSON, the status is wrong too.
		if status != want || !strings.Contains(strings.Join(reply.Reasons, "\n"), reason) {
			return fmt.Errorf("readiness is %d %s, want %d %s", status, body, want, reason)
		}
		return nil
	})
}

// AwaitLog waits until the log holds text.
func (r *Relay) AwaitLog(text string) {
	r.t.Helper()
	r.Await(func() error {
		if !strings.Contains(r.Stderr.String(), text) {
			return fmt.Errorf("the log lacks %q:\n%s", text, r.Stderr.String())
		}
		return nil
	})
}

// Metric returns the value of a series, which is named as it is on /metrics. An absent series has the value 0.
func (r *Relay) Metric(series string) float64 {
	_, page := r.Get("/metrics")
	for line := range strings.Lines(page) {
		if text, found := strings.CutPrefix(line, series+" "); found {
			value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			testserver.Must(r.t, err)
			return value
		}
	}
	return 0
}

// AwaitMetric waits until a series has reached a value.
func (r *Relay) AwaitMetric(series string, atLeast float64) {
	r.t.Helper()
	r.Await(func() error {
		if value := r.Metric(series); value < atLeast {
			return fmt.Errorf("%s is %v, want %v", series, value, atLeast)
		}
		return nil
	})
}
