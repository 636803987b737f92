package main

import (
	"syscall"
	"time"

	"github.com/walrelay/walrelay/internal/testserver"
)

// benchProcess is the name of this program's own processor time, which is that of the baselines' clients and of the polling.
const benchProcess = "bench"

// timing is how fast some work went, and the CPU seconds that each program spent meanwhile.
type timing struct {
	rate float64
	cpu  map[string]float64
}

// clock times one piece of work.
type clock struct {
	bench     *bench
	began     time.Time
	cpuBefore map[string]float64
}

func (b *bench) startClock() clock {
	return clock{bench: b, cpuBefore: b.cpuSeconds(), began: time.Now()}
}

// stop returns the timing of work that came to so many events or rows.
func (c clock) stop(count int) timing {
	rate := float64(count) / time.Since(c.began).Seconds()
	cpu := c.bench.cpuSeconds()
	for program := range cpu {
		cpu[program] -= c.cpuBefore[program]
	}
	return timing{rate: rate, cpu: cpu}
}

// Started implements testserver.ProcessWatcher.
func (b *bench) Started(p *testserver.Process) { b.processes = append(b.processes, p) }

// cpuSeconds returns what each program that this bench or one around it started has used so far.
func (b *bench) cpuSeconds() map[string]float64 {
	var own syscall.Rusage
	testserver.Must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &own))
	seconds := map[string]float64{benchProcess: time.Duration(own.Utime.Nano() + own.Stime.Nano()).Seconds()}
	for ; b != nil; b = b.parent {
		for _, p := range b.processes {
			seconds[p.Name()] += p.CPU().Seconds()
		}
	}
	return seconds
}
