package redisstream

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/sinks"
	"github.com/walrelay/walrelay/pkg/sinks/internal/redisclient"
)

//go:embed append.lua
var appendSource string

var appendScript = redis.NewScript(appendSource)

// The two sinks, as append.lua knows them.
const (
	eventFormat  = "events"
	outboxFormat = "outbox"
)

// fixedArguments counts what a call of append.lua has besides its streams and entries:
// the command, the script, the number of keys, the cursor's key and the seven that start adds.
const fixedArguments = 11

// appender adds entries to streams under a cursor. Sink and Outbox embed it for the interfaces that it implements.
type appender struct {
	config Config
	format string
	client *redisclient.Client
	// sharded is set once a server that reports no cluster has refused keys of different slots, as a proxy in front of shards does.
	sharded bool
	// streamPrefix starts the key of each stream.
	streamPrefix string

	// name is the destination's, and keySuffix is what that adds to the cursor's key.
	name, keySuffix string

	claim sinks.Claim
	// position is what we believe Redis holds. A write is refused unless it
	// does, which stops a request that timed out from landing beside its retry.
	position change.Position

	// entries is the batch being written. It and call are reused from batch to batch.
	entries []entry
	call    call
	// guard is the latest that was written to the wire.
	guard guard
	// recent holds the streams that this process has written to.
	recent map[string]bool
	// ahead is used on a cluster. It holds the last position in each stream that got further than the cursor.
	ahead map[string]change.Position

	streams streamWatch
}

func (a *appender) init(config Config, format string) (err error) {
	config.Prefix = cmp.Or(config.Prefix, "cdc")
	config.Trim = cmp.Or(config.Trim, TrimConsumed)
	if config.Trim != TrimConsumed && config.Trim != TrimMaxLen {
		return fmt.Errorf("trim mode %q is not %s or %s", config.Trim, TrimConsumed, TrimMaxLen)
	}
	a.config = config
	a.format = format
	a.streamPrefix = config.Prefix
	a.recent = map[string]bool{}
	a.ahead = map[string]change.Position{}
	a.name = a.defaultName()
	a.client, err = redisclient.New(config.URL)
	return err
}

// Ping implements sinks.Pinger.
func (a *appender) Ping(ctx context.Context) error {
	if err := a.client.Probe(ctx); err != nil {
		return err
	}
	a.lookForStreams(ctx)
	return nil
}

// Close releases the connections.
func (a *appender) Close() error { return a.client.Close() }

// flush writes a.entries and empties it. It returns how many leading entries Redis has.
func (a *appender) flush(ctx context.Context) (int, error) {
	written, err := a.appendEntries(ctx)
	a.watchStreams(ctx, a.entries[:written])
	a.rememberStreams()
	if err != nil && strings.Contains(err.Error(), "OOM ") {
		a.trimRecent(ctx)
	}
	clear(a.entries) // Their payloads may be huge.
	a.entries = a.entries[:0]
	return written, err
}

func (a *appender) appendEntries(ctx context.Context) (written int, err error) {
	if !a.isSharded() && len(a.entries) >= bulkEntries && a.entries[0].fields == nil {
		written, err := a.appendInBulk(ctx)
		if !errors.Is(err, errNotBulk) {
			return written, err
		}
	}
	for written < len(a.entries) {
		n, err := a.appendByScript(ctx, oneScriptOf(a.entries[written:]))
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

func (a *appender) isSharded() bool {
	_, clustered := a.client.Cluster()
	return clustered || a.sharded
}

// oneScriptOf returns the leading entries that fit into one call of append.lua, even if each has a stream of its own.
func oneScriptOf(entries []entry) []entry {
	room := redisclient.MaxArguments - fixedArguments
	whole := 0
	for i := range entries {
		room -= entries[i].arguments()
		if room < 0 && whole > 0 {
			break
		}
		if !entries[i].continues {
			whole = i + 1
		}
	}
	return entries[:whole]
}

func (a *appender) appendByScript(ctx context.Context, entries []entry) (int, error) {
	if a.isSharded() {
		return a.appendToCluster(ctx, entries)
	}
	written, err := a.appendGuarded(ctx, entries, a.position)
	if redisclient.IsCrossSlot(err) {
		a.sharded = true // The script was refused before it ran, so nothing is written twice.
		return a.appendToCluster(ctx, entries)
	}
	return written, err
}

func (a *appender) rememberStreams() {
	const most = 4096
	for i := range a.entries {
		if startsRun(a.entries, i) && len(a.recent) < most {
			a.recent[a.entries[i].stream] = true
		}
	}
}

// trimRecent frees what consumers have finished with. Streams are otherwise
// trimmed after an append, which a full Redis never allows again.
func (a *appender) trimRecent(ctx context.Context) {
	pipeline := a.client.Pipeline()
	for stream := range a.recent {
		var c call
		a.startUnguarded(&c)
		appendScript.Eval(ctx, pipeline, []string{stream}, c.args...)
	}
	_, _ = pipeline.Exec(ctx) // The append's error is the one to report.
}

// moveCursor fails, as an append does, if the stored cursor is no longer ours.
func (a *appender) moveCursor(ctx context.Context, position change.Position) error {
	_, err := a.appendGuarded(ctx, nil, position)
	return err
}

// appendGuarded appends entries and moves the cursor to the last that Redis took. Without any, it moves the cursor to position.
func (a *appender) appendGuarded(ctx context.Context, entries []entry, position change.Position) (int, error) {
	a.start(&a.call, a.claim.History, position)
	a.call.declare(a.cursorKey())
	for i := range entries {
		a.call.add(&entries[i])
	}
	reply := appendScript.Run(ctx, a.client, a.call.keys, a.call.args...)
	written, err := a.readAppendReply(reply, func(i int) string {
		if i < len(entries) {
			return entries[i].stream
		}
		return a.cursorKey()
	})
	if written > 0 {
		a.position = positionAfter(entries[:written], a.position)
	} else if err == nil {
		a.position = position
	}
	return written, err
}

// start gives a call the arguments that append.lua takes before its entries.
func (a *appender) start(c *call, history string, position change.Position) {
	c.reset(history, a.claim.Term, a.position.String(), position.String(), string(a.config.Trim), a.config.MaxLen, a.format)
}

// startUnguarded starts a call that neither checks nor moves the cursor.
func (a *appender) startUnguarded(c *call) { a.start(c, "", a.position) }

// readAppendReply returns how many entries append.lua wrote, and why it stopped if it did. It notes the streams that were absent.
func (a *appender) readAppendReply(cmd *redis.Cmd, streamOf func(entry int) string) (int, error) {
	reply, err := cmd.Slice()
	if err != nil {
		return 0, redisclient.Classify(fmt.Errorf("append to streams: %w", err))
	}
	written, _ := reply[0].(int64)
	failure, _ := reply[1].(string)
	for _, absent := range reply[2:] {
		stream, _ := absent.(string)
		a.streams.absent = append(a.streams.absent, stream)
	}
	if failure == "" {
		return int(written), nil
	}
	return int(written), redisclient.ClassifyReply(failure, fmt.Errorf("append to %q: %s", streamOf(int(written)), failure))
}
