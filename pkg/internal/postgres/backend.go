package postgres

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// askTimeout bounds connecting to the server and asking it about a backend.
const askTimeout = 4 * time.Second

// Backend is the server process behind a connection.
type Backend struct {
	direct *pgconn.Config
	// pid is 0 behind a pooler, where each transaction may get another process.
	pid uint32
	// seenAt is when the process was known to exist, in seconds by the server's clock. It tells a later process with the same id.
	seenAt string
}

// startWatching sets the watchdog on a new connection, pins its encoding, and asks which process serves it.
func startWatching(ctx context.Context, conn *pgconn.PgConn) (Backend, error) {
	s := socketOf(conn)
	go s.watch()
	results, err := conn.Exec(ctx, pinEncoding+"SELECT pg_backend_pid(), extract(epoch FROM clock_timestamp())").ReadAll()
	if err != nil {
		return Backend{}, err
	}
	row := results[1].Rows[0]
	pid, err := strconv.ParseUint(string(row[0]), 10, 32)
	return Backend{direct: s.direct, pid: uint32(pid), seenAt: string(row[1])}, err
}

// endsAtPooler reports whether a new connection shares its server process with other clients. A pooler announces a process id
// of its own. So does Neon's proxy, which shares nothing unless its host has a pooler too. There the two are told apart
// by who named the application: the proxy passes on our startup message, where a pooler uses SET.
func endsAtPooler(ctx context.Context, conn *pgconn.PgConn, process Backend) (bool, error) {
	if process.pid == conn.PID() {
		return false, nil
	}
	// Nothing is pinned yet, so the role's search path could give these names other meanings.
	results, err := conn.Exec(ctx, `
		SELECT pg_catalog.set_config('search_path', 'pg_catalog', true);
		SELECT FROM pg_settings
		WHERE current_setting('neon.timeline_id', true) <> '' AND name = 'application_name' AND source = 'client'`).ReadAll()
	if err != nil {
		return false, err
	}
	return len(results[1].Rows) == 0, nil
}

// BackendOf returns the process behind a connection. It can be used after the connection has been closed.
func BackendOf(conn *pgconn.PgConn) *Backend { return socketOf(conn).backend.Load() }

// PID returns the process's id, or 0 behind a pooler.
func (b *Backend) PID() uint32 { return b.pid }

func (b *Backend) String() string {
	if b.pid == 0 {
		return "the server behind the pooler"
	}
	return fmt.Sprint("server process ", b.pid)
}

// rows is SQL, to follow FROM, for the backend's row of pg_stat_activity as a. Behind
// a pooler it is the rows of all that may be the backend, so that no honest query is cut off.
func (b *Backend) rows() string {
	const ours = `pg_stat_activity a WHERE datname = current_database() AND pid <> pg_backend_pid()`
	if b.pid != 0 {
		return fmt.Sprintf(`%s AND pid = %d AND extract(epoch FROM backend_start) <= %s`, ours, b.pid, Literal(b.seenAt))
	}
	return fmt.Sprintf(`%s AND usename = session_user AND application_name = current_setting('application_name')
		AND backend_type = 'client backend' AND coalesce(xact_start < now() - interval '%d ms', true)`, ours, lookInterval.Milliseconds())
}

// work is what a backend is busy with. It never holds a query's text, which may quote values.
type work struct {
	pid, waitEvent string
	// blockers lists the processes whose locks the backend waits for, and table names what is locked if that is a table.
	blockers, table string
}

// findWork returns nil if the backend is gone, or is itself waiting for the connection.
// A WAL sender with nothing to decode counts as that too, since it would have answered a ping.
func (b *Backend) findWork(ctx context.Context) (*work, error) {
	rows, err := b.ask(ctx, `
		SELECT pid, wait_event,
			CASE WHEN wait_event_type = 'Lock' THEN array_to_string(pg_blocking_pids(pid), ', ') END,
			CASE WHEN wait_event_type = 'Lock' THEN (
				SELECT min(nspname || '.' || relname)
				FROM pg_locks l JOIN pg_class c ON c.oid = l.relation JOIN pg_namespace n ON n.oid = c.relnamespace
				WHERE l.pid = a.pid AND NOT granted) END
		FROM `+b.rows()+` AND coalesce(wait_event_type NOT IN ('Client', 'Activity'), true)
		ORDER BY xact_start LIMIT 1`)
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	row := rows[0]
	return &work{pid: string(row[0]), waitEvent: string(row[1]), blockers: string(row[2]), table: string(row[3])}, nil
}

func (w *work) describe() error {
	switch {
	case w.blockers != "" && w.table != "":
		return fmt.Errorf("waiting for a lock on table %s, behind server process %s", w.table, w.blockers)
	case w.blockers != "":
		return fmt.Errorf("waiting for a lock, behind server process %s", w.blockers)
	case w.waitEvent != "":
		return fmt.Errorf("waiting for server process %s, which is busy (%s) and has long sent nothing", w.pid, w.waitEvent)
	default:
		return fmt.Errorf("waiting for server process %s, which has long sent nothing: "+
			"it is busy with a large query or transaction, or it was stopped in the middle of one", w.pid)
	}
}

// End tells the process to end, and reports whether it was still there. It may never hear that its connection
// was closed, and would keep its locks, its snapshot or its slot. Behind a pooler, End does nothing.
func (b *Backend) End(ctx context.Context) (found bool, err error) {
	if b.pid == 0 {
		return false, nil
	}
	rows, err := b.ask(ctx, `SELECT pg_terminate_backend(pid) FROM `+b.rows())
	return len(rows) > 0, err
}

// ask runs a query on a connection of its own, since those of the pool may all be waiting.
func (b *Backend) ask(ctx context.Context, sql string) (rows [][][]byte, err error) {
	return askThrough(ctx, b.direct.Copy(), sql)
}

// askThrough runs a query on a connection of its own.
func askThrough(ctx context.Context, config *pgconn.Config, sql string) (rows [][][]byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	conn, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close(ctx) }()
	// A role that the session has been set to may not see the sessions of the role that logged in.
	const pins = `SELECT pg_catalog.set_config('role', 'none', true), pg_catalog.set_config('search_path', 'pg_catalog', true);`
	results, err := conn.Exec(ctx, pins+sql).ReadAll()
	if err != nil {
		return nil, err
	}
	return results[1].Rows, nil
}
