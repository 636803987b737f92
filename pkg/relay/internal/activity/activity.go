// Package activity lets the relay's polls rest while their answers cannot have changed.
//
// Nearly all that the relay polls for, from DDL to an operator's pause, comes about by a commit, and every commit changes its
// server's snapshot. So one query a second, the pulse, brings each server's snapshot to a Monitor, and the other polls wait there.
package activity

import (
	"slices"
	"sync"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/postgres"
)

const (
	// Interval is the time between two pulses.
	Interval = time.Second
	// trust is how long a pulse speaks for its server. While one is late or failing, the polls go on without it.
	trust = Interval * 3 / 2
	// aftermath is how long polls go on after a commit was seen, since what one poll finds may give another something to find.
	aftermath = Interval
)

// Monitor knows when anything was last committed on the servers that the relay polls. It is safe for concurrent use.
type Monitor struct {
	mu      sync.Mutex // guards the rest, and the servers' fields
	servers []*Server
	// activeUntil is the end of the last commit's aftermath.
	activeUntil time.Time
	// nextPulse is closed by the next pulse.
	nextPulse chan struct{}
	// mayBackstop is set until some poll has taken the last pulse's one turn to be made without a reason.
	mayBackstop bool
}

// NewMonitor returns a monitor that has no servers yet.
func NewMonitor() *Monitor { return &Monitor{nextPulse: make(chan struct{})} }

// Server is one server's part in a Monitor.
type Server struct {
	monitor *Monitor
	// These are from the last pulse. pulsedAt is zero if that failed.
	snapshot postgres.Snapshot
	replayed change.LSN
	pulsedAt time.Time
	// routine has the transactions to ignore, until a pulse has seen them end.
	routine []uint32
}

// AddServer adds a server. No poll rests until its first pulse.
func (m *Monitor) AddServer() *Server {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := &Server{monitor: m}
	m.servers = append(m.servers, s)
	return s
}

// Ignore is told of the relay's own transactions that change no poll's answer, such as checkpoints.
func (s *Server) Ignore(xids ...uint32) {
	s.monitor.mu.Lock()
	defer s.monitor.mu.Unlock()
	if !s.pulsedAt.IsZero() { // Otherwise the next pulse may be of another server, where these ids are still to come.
		s.routine = append(s.routine, xids...)
	}
}

// Note takes a pulse's result, and reports whether the server is idle. replayed is how far
// a standby has replayed, or 0. A standby's snapshot lists no running transactions, so it does not show every commit.
func (s *Server) Note(snapshot postgres.Snapshot, replayed change.LSN) (idle bool) {
	m := s.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	idle = !s.pulsedAt.IsZero() && replayed == s.replayed && snapshot.AddsOnly(s.snapshot, s.routine)
	if !idle {
		m.activeUntil = now.Add(aftermath)
	}
	s.snapshot = snapshot
	s.replayed = replayed
	s.pulsedAt = now
	s.routine = slices.DeleteFunc(s.routine, snapshot.Sees)

	m.mayBackstop = true
	close(m.nextPulse)
	m.nextPulse = make(chan struct{})
	return idle
}

// Forget is for when a pulse has failed or is no longer taken. Whatever answers next may be another server.
func (s *Server) Forget() {
	s.monitor.mu.Lock()
	defer s.monitor.mu.Unlock()
	s.pulsedAt = time.Time{}
	s.routine = nil
}
