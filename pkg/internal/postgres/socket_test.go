package postgres

import (
	"context"
	"net"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walrelay/walrelay/internal/testserver"
)

// starvedWriter is a connection whose writer can be made to lose the CPU right after it has sent a query.
type starvedWriter struct {
	net.Conn
	t       *testing.T
	starved bool
	// begun and returned count reads.
	begun, returned atomic.Int64
}

func (c *starvedWriter) NetConn() net.Conn { return c.Conn }

func (c *starvedWriter) Read(p []byte) (int, error) {
	c.begun.Add(1)
	defer c.returned.Add(1)
	return c.Conn.Read(p)
}

// Write returns, if the writer is starved, only once pgx has read the answer in the background and is reading on.
func (c *starvedWriter) Write(p []byte) (int, error) {
	before := c.returned.Load()
	n, err := c.Conn.Write(p)
	if c.starved {
		testserver.Until(c.t, "a read past the answer", func() bool {
			returned := c.returned.Load()
			return returned > before && c.begun.Load() > returned
		})
	}
	return n, err
}

func TestIdleConnectionIsNotWaitingAfterASlowWrite(t *testing.T) {
	t.Parallel()
	pooled, err := ParseConfig(testserver.NewPostgres(t).URL + "?sslmode=disable")
	testserver.Must(t, err)
	config := &pooled.ConnConfig.Config
	writer := &starvedWriter{t: t}
	dial := config.DialFunc
	config.DialFunc = func(ctx context.Context, network, address string) (_ net.Conn, err error) {
		writer.Conn, err = dial(ctx, network, address)
		return writer, err
	}
	conn, err := pgconn.ConnectConfig(t.Context(), config)
	testserver.Must(t, err)
	defer func() { _ = conn.Close(t.Context()) }()

	writer.starved = true
	testserver.Must(t, conn.Exec(t.Context(), `SELECT 1`).Close())
	writer.starved = false
	if _, waiting := socketOf(conn).progress(); waiting {
		t.Fatal("the watchdog takes the idle connection for one that waits for an answer")
	}
}
