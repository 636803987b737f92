// Package replication reads a logical replication slot, whatever its output plugin.
package replication

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/postgres"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
)

// Conn is a replication connection.
type Conn struct {
	// SystemID and Timeline identify the cluster.
	SystemID string
	Timeline int32
	Database string
	// PID is the server process that holds the slot while this connection streams.
	PID uint32

	// NewDecoder must be set before Read.
	NewDecoder func(source.Handler) source.Decoder

	pg     *pgconn.PgConn
	socket *socket
	// beforeWait runs when every buffered message has been handled.
	beforeWait func() error
	// temporarySlot is the SQL that made this connection's temporary slot, which any error on the connection drops.
	temporarySlot string

	sending   sync.Mutex // guards writes to pg, and confirmed
	confirmed change.LSN
}

// Connect opens a replication connection with an ordinary connection's config.
func Connect(ctx context.Context, config *pgconn.Config) (*Conn, error) {
	c := &Conn{beforeWait: func() error { return nil }}
	config = config.Copy()
	config.RuntimeParams["replication"] = "database"
	config.AfterConnect = postgres.PinSession
	dial := config.DialFunc
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &socket{Conn: conn}, nil
	}
	config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		hooked := hookedReader{postgres.WatchReads(r, w), c}
		return pgproto3.NewFrontend(bufio.NewReaderSize(hooked, gatherBytes), w)
	}

	var err error
	c.pg, err = pgconn.ConnectConfig(ctx, config)
	if postgres.HasCode(err, postgres.InsufficientPrivilege) {
		err = fmt.Errorf("%w: have an administrator run ALTER ROLE %s REPLICATION; -- on RDS and Aurora, grant it rds_replication instead",
			err, pgx.Identifier{config.User}.Sanitize())
	}
	if err != nil {
		return nil, fmt.Errorf("open a replication connection: %w", err)
	}
	c.socket = socketOf(c.pg.Conn())
	if err := c.identify(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// identify asks which cluster, database and server process the connection has reached.
func (c *Conn) identify(ctx context.Context) error {
	system, err := pglogrepl.IdentifySystem(ctx, c.pg)
	if postgres.HasCode(err, postgres.SyntaxError) {
		err = fmt.Errorf("%w: a connection pooler seems to be in the way; point `Config.DatabaseURL` at the server's direct host", err)
	}
	if err != nil {
		return fmt.Errorf("identify the server: %w", err)
	}
	c.SystemID = system.SystemID
	c.Timeline = system.Timeline
	c.Database = system.DBName

	// A proxy that carries replication may have announced a process id of its own, so the server is asked.
	results, err := c.pg.Exec(ctx, "SELECT pg_backend_pid()").ReadAll()
	if err != nil {
		return fmt.Errorf("identify the server process: %w", err)
	}
	if _, err := fmt.Sscan(string(results[0].Rows[0][0]), &c.PID); err != nil {
		return fmt.Errorf("identify the server process: %w", err)
	}
	return nil
}

// Sender returns the server process behind the connection.
func (c *Conn) Sender() *postgres.Backend { return postgres.BackendOf(c.pg) }

// hookedReader runs the connection's beforeWait ahead of each read from the socket.
type hookedReader struct {
	io.Reader
	conn *Conn
}

func (r hookedReader) Read(p []byte) (int, error) {
	if err := r.conn.beforeWait(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}

// ForkedAt returns where the server's history left an earlier timeline.
func (c *Conn) ForkedAt(ctx context.Context, timeline int32) (lsn change.LSN, found bool, err error) {
	if timeline > c.Timeline {
		return 0, false, nil
	}
	history, err := pglogrepl.TimelineHistory(ctx, c.pg, c.Timeline)
	if err != nil {
		return 0, false, fmt.Errorf("read the timeline's history: %w", err)
	}
	for line := range strings.Lines(string(history.Content)) {
		if words := strings.Fields(line); len(words) >= 2 && words[0] == fmt.Sprint(timeline) {
			lsn, err = change.ParseLSN(words[1])
			return lsn, err == nil, err
		}
	}
	return 0, false, nil
}

// EnableFailover lets standbys keep a copy of a slot, which must be idle.
func (c *Conn) EnableFailover(ctx context.Context, slot string) error {
	return c.pg.Exec(ctx, "ALTER_REPLICATION_SLOT "+pgx.Identifier{slot}.Sanitize()+" (FAILOVER)").Close()
}

// CopyPrefix starts the name of each copy of a slot. The id of the server process that holds the copy follows.
func CopyPrefix(slot string) string { return fmt.Sprintf("%.44s_catchup_", slot) }

// CopySlot makes a copy of a slot that lasts as long as this connection.
func (c *Conn) CopySlot(ctx context.Context, slot string) (name string, err error) {
	return c.CopySlotAs(ctx, slot, CopyPrefix(slot))
}

// CopySlotAs is CopySlot for a copy whose name has another prefix.
func (c *Conn) CopySlotAs(ctx context.Context, slot, prefix string) (name string, err error) {
	name = fmt.Sprint(prefix, c.PID)
	sql := fmt.Sprintf("SELECT pg_copy_logical_replication_slot(%s, %s, true)", postgres.Literal(slot), postgres.Literal(name))
	if err := c.makeTemporary(ctx, sql); err != nil {
		return "", fmt.Errorf("copy slot %q: %w", slot, err)
	}
	return name, nil
}

// CreateTemporarySlot makes a slot that lasts as long as this connection.
func (c *Conn) CreateTemporarySlot(ctx context.Context, name, plugin string) error {
	sql := fmt.Sprintf("SELECT pg_create_logical_replication_slot(%s, %s, true)", postgres.Literal(name), postgres.Literal(plugin))
	return catalog.ExplainSlot(c.makeTemporary(ctx, sql), name, plugin)
}

func (c *Conn) makeTemporary(ctx context.Context, sql string) error {
	c.temporarySlot = sql
	return c.pg.Exec(ctx, sql).Close()
}

// Option is one of an output plugin's options.
type Option struct {
	Name, Value string
	// Optional is set if an older version of the plugin may not know it.
	Optional bool
}

// Start takes the slot. The stream begins at from, or where the slot was last
// confirmed if that is later. lacking is set if the optional options were refused.
func (c *Conn) Start(ctx context.Context, slot, plugin string, options []Option, from change.LSN) (lacking bool, err error) {
	const invalidParameter = "22023"
	err = c.start(ctx, slot, options, from)
	required := slices.DeleteFunc(slices.Clone(options), func(o Option) bool { return o.Optional })
	if postgres.HasCode(err, invalidParameter) && len(required) < len(options) {
		return true, catalog.ExplainSlot(c.startAgain(ctx, slot, required, from), slot, plugin)
	}
	return false, catalog.ExplainSlot(err, slot, plugin)
}

// startAgain follows a start that the server refused, which has also dropped any temporary slot.
func (c *Conn) startAgain(ctx context.Context, slot string, options []Option, from change.LSN) error {
	if err := c.awaitReady(ctx); err != nil {
		return err
	}
	if c.temporarySlot != "" {
		if err := c.makeTemporary(ctx, c.temporarySlot); err != nil {
			return err
		}
	}
	return c.start(ctx, slot, options, from)
}

func (c *Conn) start(ctx context.Context, slot string, options []Option, from change.LSN) error {
	var arguments []string
	for _, o := range options {
		arguments = append(arguments, pgx.Identifier{o.Name}.Sanitize()+" "+postgres.Literal(o.Value))
	}
	return pglogrepl.StartReplication(ctx, c.pg, pgx.Identifier{slot}.Sanitize(), pglogrepl.LSN(from),
		pglogrepl.StartReplicationOptions{Mode: pglogrepl.LogicalReplication, PluginArgs: arguments})
}

func (c *Conn) awaitReady(ctx context.Context) error {
	for {
		message, err := c.pg.ReceiveMessage(ctx)
		if _, ready := message.(*pgproto3.ReadyForQuery); ready || err != nil {
			return err
		}
	}
}

// Close drops the connection at once, which also ends Read.
func (c *Conn) Close() { _ = c.socket.Close() }
