package redisstream

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/pkg/sinks"
)

func TestLargeBatchesBypassTheScript(t *testing.T) {
	server := testserver.NewRedis(t)
	sink := claimed(t, Config{URL: server.URL}, 1)
	write(t, sink, 1, 300)
	keepGuard(t, sink)
	write(t, sink, 301, 1000)
	keepGuard(t, sink)
	write(t, sink, 1001, 1200)
	stats := server.Client.Info(t.Context(), "commandstats").Val()
	// There is a guard before the first transaction and behind each. The four scripts are the claim and three trims.
	if !strings.Contains(stats, "cmdstat_watch:calls=4,") || !strings.Contains(stats, "cmdstat_eval:calls=4,") {
		t.Error(stats)
	}
	for i, entry := range server.Entries(stream) {
		if want := messages(i+1, i+1)[0].Position.String(); entry.Values["event_id"] != want {
			t.Fatalf("entry %d is %v, want %s", i+1, entry.Values, want)
		}
	}
	if cursor := claimed(t, Config{URL: server.URL}, 2).position; cursor.Ordinal != 1200 || server.Length(stream) != 1200 {
		t.Errorf("the cursor is %s, with %d entries", cursor, server.Length(stream))
	}
}

func TestLargeBatchStopsAtWhatFails(t *testing.T) {
	const last = "18446744073709551615-18446744073709551615"
	for name, c := range map[string]struct {
		commands        [][]any
		written, length int
		fault           sinks.Fault
	}{
		"another type":        {[][]any{{"SET", "odd", "x"}}, 100, 100, sinks.FaultEvent},
		"no ids left":         {[][]any{{"XADD", "odd", last, "f", "v"}}, 100, 100, sinks.FaultEvent},
		"last id set by hand": {[][]any{{"XADD", "odd", "1", "f", "v"}, {"XSETID", "odd", last}}, 100, 299, sinks.FaultEvent},
		"full":                {[][]any{{"CONFIG", "SET", "maxmemory", "1"}}, 0, 0, sinks.FaultOutage},
		"another term":        {[][]any{{"HSET", "cdc:_walrelay:cursor:p", "term", "2"}}, 0, 0, sinks.FaultUnknown},
		"another position":    {[][]any{{"HSET", "cdc:_walrelay:cursor:p", "position", "0/0:0x"}}, 0, 0, sinks.FaultUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			server := testserver.NewRedis(t)
			sink := claimed(t, Config{URL: server.URL}, 1)
			for _, command := range c.commands {
				server.Do(command...)
			}
			batch := messages(1, 300)
			batch[100].Key = "odd"
			n, err := sink.Write(t.Context(), batch)
			if n != c.written || err == nil || sinks.FaultOf(err) != c.fault || server.Length(stream) != c.length {
				t.Errorf("wrote %d, the stream has %d: %v", n, server.Length(stream), err)
			}
			stored := server.Client.HGet(t.Context(), sink.cursorKey(), "position").Val()
			if n > 0 && stored != batch[n-1].Position.String() {
				t.Errorf("the cursor is %s", stored)
			}
		})
	}
}

func TestLargeBatchNeedsNoMoreRightsThanASmallOne(t *testing.T) {
	for _, command := range []string{"multi", "exec", "watch", "xread"} {
		server := testserver.NewRedis(t)
		sink := claimed(t, Config{URL: server.URL}, 1)
		server.Do("ACL", "SETUSER", "default", "-"+command)
		write(t, sink, 1, 300)
		if server.Length(stream) != 300 {
			t.Errorf("without %s the stream has %d entries", command, server.Length(stream))
		}
	}
}

func TestClaimCancelsATransactionThatIsOnItsWay(t *testing.T) {
	server := testserver.NewRedis(t)
	old := claimed(t, Config{URL: server.URL}, 1)
	wire, release, err := old.client.Wire(t.Context())
	testserver.Must(t, err)
	defer release()
	if !old.holdGuard(wire, []string{stream}) {
		t.Fatal("the guard does not hold")
	}
	claimed(t, Config{URL: server.URL}, 1) // the same term: a retry after a timeout
	wire.Command("xadd", stream, "*", "f", "v")
	wire.Command("exec")
	if _, err := readResults(wire, 1); !errors.Is(err, errNotBulk) || server.Length(stream) != 0 {
		t.Errorf("the late transaction ran: %v", err)
	}
}

// keepGuard has the sink rely on the guard that its last transaction left, however long the test takes.
func keepGuard(t *testing.T, sink *Sink) {
	t.Helper()
	if sink.guard.heldAt.IsZero() {
		t.Fatal("no guard was left")
	}
	sink.guard.heldAt = time.Now().Add(time.Hour)
}

func TestGuardLeftBehindHeedsWhatHappensBeforeTheNextBatch(t *testing.T) {
	for name, c := range map[string]struct {
		command []any
		written int
	}{
		"a successor's claim":   {[]any{"HSET", "cdc:_walrelay:cursor:p", "term", "2"}, 0},
		"a wipe":                {[]any{"FLUSHALL"}, 0},
		"another type":          {[]any{"SET", stream, "x"}, 0},
		"MULTI being forbidden": {[]any{"ACL", "SETUSER", "default", "-multi"}, 300},
		"EXEC being forbidden":  {[]any{"ACL", "SETUSER", "default", "-exec"}, 300},
	} {
		t.Run(name, func(t *testing.T) {
			server := testserver.NewRedis(t)
			sink := claimed(t, Config{URL: server.URL}, 1)
			write(t, sink, 1, 300)
			keepGuard(t, sink)
			server.Do(c.command...)
			n, err := sink.Write(t.Context(), messages(301, 600))
			if n != c.written || (err == nil) != (n > 0) {
				t.Fatalf("wrote %d: %v", n, err)
			}
			if n == 0 {
				return
			}
			write(t, sink, 601, 900)
			if server.Length(stream) != 900 {
				t.Errorf("the stream has %d entries", server.Length(stream))
			}
		})
	}
}

func TestGuardLeftBehindDoesNotCoverAnotherStream(t *testing.T) {
	server := testserver.NewRedis(t)
	sink := claimed(t, Config{URL: server.URL}, 1)
	server.Do("SET", "odd", "x")
	write(t, sink, 1, 300)
	keepGuard(t, sink)
	batch := messages(301, 600)
	batch[100].Key = "odd"
	if n, _ := sink.Write(t.Context(), batch); n != 100 || server.Length(stream) != 400 {
		t.Errorf("wrote %d, and the stream has %d", n, server.Length(stream))
	}
}

func TestLargeBatchLogsInAndChoosesItsDatabase(t *testing.T) {
	server := testserver.NewRedis(t)
	server.Do("ACL", "SETUSER", "relay", "on", ">p w", "~*", "+@all")
	server.Do("ACL", "SETUSER", "default", "-xadd")
	url := "redis://relay:p%20w@" + server.Client.Options().Addr + "/3"
	write(t, claimed(t, Config{URL: url}, 1), 1, 300)
	info := server.Client.Info(t.Context(), "everything").Val()
	if !strings.Contains(info, "cmdstat_exec:calls=1,") || !strings.Contains(info, "db3:keys=2,") || strings.Contains(info, "db0:") {
		t.Error(info)
	}
}

func TestLargeBatchDoesNotFailBecauseAnIdleConnectionWasClosed(t *testing.T) {
	server := testserver.NewRedis(t)
	sink := claimed(t, Config{URL: server.URL}, 1)
	write(t, sink, 1, 300)
	sink.guard.heldAt = time.Now().Add(-2 * guardLifetime)
	server.Do("CLIENT", "KILL", "TYPE", "normal")
	write(t, sink, 301, 600)
	write(t, sink, 601, 900)
	if server.Length(stream) != 900 {
		t.Errorf("the stream has %d entries", server.Length(stream))
	}
}
