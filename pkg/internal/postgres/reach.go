package postgres

import (
	"context"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// isAsGoodAsNew reports whether a new connection would be let in, and would reach the same server as conn. No session is
// told of a smart shutdown, nor that its server's name now leads elsewhere, and an idle server may be one that has been left behind.
func isAsGoodAsNew(ctx context.Context, conn *pgx.Conn) bool {
	if status, known := statusInPIDFile(ctx, conn); known {
		return (status == "ready" || status == "standby") && stillResolves(ctx, conn)
	}
	return reachesSameServer(ctx, conn)
}

// reachesSameServer opens a connection to find out.
func reachesSameServer(ctx context.Context, conn *pgx.Conn) bool {
	backend := BackendOf(conn.PgConn())
	config := conn.Config().Config.Copy()
	config.AfterConnect = nil
	config.BuildContextWatcherHandler = backend.direct.BuildContextWatcherHandler
	rows, err := askThrough(ctx, config, "SELECT FROM "+backend.rows())
	if Pooled(conn.PgConn()) {
		return err == nil && stillResolves(ctx, conn) // A pooler chooses the server anew for each transaction.
	}
	return err == nil && len(rows) > 0
}

// stillResolves reports whether the connection's host still has the address that it is connected to.
func stillResolves(ctx context.Context, conn *pgx.Conn) bool {
	address, _, _ := net.SplitHostPort(conn.PgConn().Conn().RemoteAddr().String())
	config := conn.Config()
	addresses, err := config.LookupFunc(ctx, config.Host)
	return err == nil && slices.Contains(addresses, address)
}

// pidFileKey is where a connection's CustomData says whether the server's pid file is of use to it.
const pidFileKey = "pid file"

// statusInPIDFile returns the status by which pg_ctl goes, if the role may read that and nothing but the name chooses the server.
func statusInPIDFile(ctx context.Context, conn *pgx.Conn) (status string, known bool) {
	notes := conn.PgConn().CustomData()
	if _, asked := notes[pidFileKey]; !asked {
		notes[pidFileKey] = hasUseForPIDFile(ctx, conn)
	}
	if !notes[pidFileKey].(bool) {
		return "", false
	}
	if err := conn.QueryRow(ctx, `SELECT split_part(pg_read_file('postmaster.pid'), E'\n', 8)`).Scan(&status); err != nil {
		notes[pidFileKey] = false
		return "", false
	}
	return strings.TrimSpace(status), true
}

// hasUseForPIDFile is false for a list of hosts, and where a pooler or a proxy lies between.
func hasUseForPIDFile(ctx context.Context, conn *pgx.Conn) bool {
	config := conn.Config()
	isAnotherHost := func(fallback *pgconn.FallbackConfig) bool {
		return fallback.Host != config.Host || fallback.Port != config.Port
	}
	if Pooled(conn.PgConn()) || config.ValidateConnect != nil || slices.ContainsFunc(config.Fallbacks, isAnotherHost) {
		return false
	}
	// Simply trying to read the file would put an error into the server's log.
	var mayRead bool
	var host string
	var port int
	err := conn.QueryRow(ctx, `
		SELECT has_function_privilege('pg_read_file(text)', 'EXECUTE'), host(inet_server_addr()), inet_server_port()
		WHERE inet_server_addr() IS NOT NULL`).Scan(&mayRead, &host, &port)
	isDirect := net.JoinHostPort(host, strconv.Itoa(port)) == conn.PgConn().Conn().RemoteAddr().String()
	return err == nil && mayRead && isDirect
}
