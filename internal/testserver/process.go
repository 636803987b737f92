// Package testserver starts real, throwaway servers on loopback for tests and
// benchmarks. It finds their programs on PATH, where scripts/test puts them.
package testserver

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

// T is the part of testing.TB that this package uses.
type T interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

// Patience bounds every wait. It is generous, since no test measures speed.
const Patience = 60 * time.Second

// Await polls until check returns nil.
func Await(t T, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for wait := time.Millisecond; ; wait = min(2*wait, 50*time.Millisecond) {
		err := check()
		if err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %v", err)
		}
		time.Sleep(wait)
	}
}

// Until polls until the condition, which what describes, holds.
func Until(t T, what string, holds func() bool) {
	t.Helper()
	Await(t, func() error {
		if !holds() {
			return fmt.Errorf("never saw %s", what)
		}
		return nil
	})
}

// Must fails the test if err is not nil.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// FreePort returns a port that stays free across a server's restarts: it lies
// below the ephemeral range, and its UDP twin is held as a lock against other tests.
func FreePort(t T) int {
	for {
		port := 10000 + rand.IntN(20000)
		lock, err := net.ListenPacket("udp", address(port))
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = lock.Close() })
		if listener, err := net.Listen("tcp", address(port)); err == nil {
			Must(t, listener.Close())
			return port
		}
	}
}

func address(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }

// TempDir returns a folder that is removed after the test.
func TempDir(t T) string {
	dir, err := os.MkdirTemp("", "walrelay-test-")
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// Process is a running program.
type Process struct {
	Stdout, Stderr Output

	t      T
	cmd    *exec.Cmd
	exited chan struct{}
}

// Start runs cmd until the test ends.
func Start(t T, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.Stdout
	}
	cmd.Stderr, cmd.WaitDelay = &p.Stderr, time.Second
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v; scripts/test installs the servers that tests need", err)
	}
	go func() {
		_ = cmd.Wait() // the outcome is in ProcessState
		close(p.exited)
	}()
	t.Cleanup(func() { p.Stop(syscall.SIGKILL) })
	return p
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// PeakMiB returns its peak resident memory. That is 0 once it has ended, and without Linux's /proc.
func (p *Process) PeakMiB() float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, _ = fmt.Sscan(rest, &kibibytes)
	return kibibytes / 1024
}

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Stop sends a signal and waits for the exit code.
func (p *Process) Stop(signal syscall.Signal) int {
	p.t.Helper()
	p.Signal(signal)
	return p.Wait()
}

// Wait returns the exit code.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Fatalf("%s did not exit:\n%s", p.cmd.Path, p.Stderr.String())
	}
	return p.cmd.ProcessState.ExitCode()
}

// Await polls until check returns nil, and fails at once if the process exits first.
func (p *Process) Await(check func() error) {
	p.t.Helper()
	Await(p.t, func() error {
		p.t.Helper()
		exited := p.Exited()
		err := check()
		if err != nil && exited {
			p.t.Fatalf("%s exited: %v\n%s%s", p.cmd.Path, err, p.Stdout.String(), p.Stderr.String())
		}
		return err
	})
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Output collects what a process prints.
type Output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
