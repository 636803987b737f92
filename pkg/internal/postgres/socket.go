package postgres

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// writePiece bounds one write to the network, so that a large message over a slow link shows progress.
const writePiece = 256 << 10

// socket is a connection's network end, below TLS. It counts its reads and writes, which is all that the watchdog costs them.
type socket struct {
	net.Conn
	// direct opens another connection to the same address.
	direct *pgconn.Config

	// reads and writes count both the starts and the ends of the user's calls, so each is odd while a call waits.
	reads, writes atomic.Uint64
	// arrivals counts the reads from the network that have returned.
	arrivals atomic.Uint64

	// open ends when the socket is closed. Its cause is a *SilenceError if the watchdog did that.
	open context.Context
	end  context.CancelCauseFunc

	// backend is nil until the server has said who serves the connection.
	backend atomic.Pointer[Backend]
	// waits is where the connection's present user wants to hear of a long wait, or nil.
	waits atomic.Pointer[Waits]
	// ping is set once the connection is a stream.
	ping atomic.Pointer[func()]
	// exempt is set if the connection's user bounds every wait.
	exempt atomic.Bool
}

// dialSockets makes a config's connections run over sockets. Call it before setting the config's
// hooks, which the watchdog's own connections must not run, except for those that they log in with.
func dialSockets(config *pgconn.Config) {
	// The watchdog dials an address that it already has, whatever has become of the name or of the server's role.
	plain := config.Copy()
	plain.ValidateConnect = nil
	plain.LookupFunc = func(_ context.Context, host string) ([]string, error) { return []string{host}, nil }
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := plain.DialFunc(ctx, network, address)
		if err != nil {
			return nil, err
		}
		s := &socket{Conn: conn, direct: plain.Copy()}
		s.open, s.end = context.WithCancelCause(context.Background())
		// Of several hosts or addresses, only this one knows what has become of the connection.
		s.direct.DialFunc = func(ctx context.Context, _, _ string) (net.Conn, error) { return plain.DialFunc(ctx, network, address) }
		return s, nil
	}
	config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		return pgproto3.NewFrontend(WatchReads(r, w), w)
	}
}

// WatchReads takes the arguments of a config's BuildFrontend, and returns the reader on which that must build.
// The watchdog counts only that reader's calls as waits. A read on the socket may be for nothing:
// after a slow write, pgx goes on reading in the background even when the connection is idle.
func WatchReads(r io.Reader, w io.Writer) io.Reader {
	return watchedReader{reader: r, socket: socketBeneath(w)}
}

type watchedReader struct {
	reader io.Reader
	socket *socket
}

func (r watchedReader) Read(p []byte) (int, error) {
	r.socket.reads.Add(1)
	defer r.socket.reads.Add(1)
	return r.reader.Read(p)
}

// socketOf returns the socket of a connection, which must have been made from a config of ParseConfig's.
func socketOf(conn *pgconn.PgConn) *socket { return socketBeneath(conn.Conn()) }

// socketBeneath finds the socket beneath whatever wraps it.
func socketBeneath(layer io.Writer) *socket {
	for {
		if s, found := layer.(*socket); found {
			return s
		}
		layer = layer.(interface{ NetConn() net.Conn }).NetConn()
	}
}

// NetConn returns the connection that the socket wraps, as a tls.Conn does.
func (s *socket) NetConn() net.Conn { return s.Conn }

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	s.arrivals.Add(1)
	return n, s.explain(err)
}

func (s *socket) Write(p []byte) (written int, err error) {
	for written < len(p) {
		s.writes.Add(1)
		n, err := s.Conn.Write(p[written:min(written+writePiece, len(p))])
		s.writes.Add(1)
		written += n
		if err != nil {
			return written, s.explain(err)
		}
	}
	return written, nil
}

func (s *socket) Close() error {
	s.end(nil)
	return s.Conn.Close()
}

// explain replaces the error of a call that the watchdog has cut short.
func (s *socket) explain(err error) error {
	if err == nil {
		return nil
	}
	if silence, cut := errors.AsType[*SilenceError](context.Cause(s.open)); cut {
		return silence
	}
	return err
}

// progress returns a count that any traffic changes, and whether a call is waiting for the server.
func (s *socket) progress() (count uint64, waiting bool) {
	reads, writes, arrivals := s.reads.Load(), s.writes.Load(), s.arrivals.Load()
	switch {
	case s.exempt.Load():
		return 0, false
	case s.ping.Load() != nil:
		// A stream's writes prove nothing, since the kernel takes them whether or not they arrive.
		return reads + arrivals, reads%2 == 1
	default:
		return reads + writes + arrivals, reads%2 == 1 || writes%2 == 1
	}
}
