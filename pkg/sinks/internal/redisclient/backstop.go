package redisclient

import (
	"net"
	"sync/atomic"
	"syscall"
	"time"
)

// defaultBackstop bounds each read and write for which the caller has set no deadline.
const defaultBackstop = 30 * time.Second

// rawConn is a connection whose descriptor the client can inspect, to see whether an idle one has been closed.
type rawConn interface {
	net.Conn
	syscall.Conn
}

// boundedConn never waits without a deadline. The client sets one before each
// command, and sets none for work of its own, such as reloading a cluster's slots.
type boundedConn struct {
	rawConn
	backstop time.Duration
	closes   *atomic.Int64
}

func (c boundedConn) Close() error {
	c.closes.Add(1)
	return c.rawConn.Close()
}

func (c boundedConn) SetReadDeadline(deadline time.Time) error {
	return c.rawConn.SetReadDeadline(c.orBackstop(deadline))
}

func (c boundedConn) SetWriteDeadline(deadline time.Time) error {
	return c.rawConn.SetWriteDeadline(c.orBackstop(deadline))
}

func (c boundedConn) orBackstop(deadline time.Time) time.Time {
	if deadline.IsZero() {
		return time.Now().Add(c.backstop)
	}
	return deadline
}
