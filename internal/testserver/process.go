package testserver

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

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
	cmd.Stderr = &p.Stderr
	cmd.WaitDelay = time.Second
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v; scripts/test installs the servers that tests need", err)
	}
	go func() {
		_ = cmd.Wait() // The outcome is in ProcessState.
		close(p.exited)
	}()
	t.Cleanup(func() { p.Stop(syscall.SIGKILL) })
	if watcher, watches := t.(ProcessWatcher); watches {
		watcher.Started(p)
	}
	return p
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// PeakMiB returns the process's peak resident memory. It returns 0 once the process has ended, or without Linux's /proc.
func (p *Process) PeakMiB() float64 { return p.statusMiB("VmHWM:") }

// FileMiB returns how much of the process's resident memory is its program's file.
func (p *Process) FileMiB() float64 { return p.statusMiB("RssFile:") }

func (p *Process) statusMiB(label string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	_, rest, _ := strings.Cut(string(status), label)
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
