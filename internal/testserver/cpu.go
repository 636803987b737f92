package testserver

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// ProcessWatcher is a T that wants to know of each process that is started for it.
type ProcessWatcher interface {
	Started(*Process)
}

// Name returns the name of the process's program.
func (p *Process) Name() string { return filepath.Base(p.cmd.Path) }

// CPU returns the processor time that the process and its descendants have used. While it runs, that takes Linux's /proc.
func (p *Process) CPU() time.Duration {
	if p.Exited() {
		return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
	}
	return treeCPU(strconv.Itoa(p.PID()))
}

func treeCPU(pid string) time.Duration {
	const tick = 10 * time.Millisecond
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	if err != nil {
		return 0
	}
	// These four fields are the user and system time of the process, and of the children that have ended.
	_, afterName, _ := strings.Cut(string(stat), ") ")
	var used time.Duration
	for _, field := range strings.Fields(afterName)[11:15] {
		ticks, _ := strconv.Atoi(field)
		used += time.Duration(ticks) * tick
	}
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%[1]s/task/%[1]s/children", pid))
	for child := range strings.FieldsSeq(string(children)) {
		used += treeCPU(child)
	}
	return used
}
