package redisstream

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/sinks"
	"github.com/walrelay/walrelay/pkg/sinks/internal/redisclient"
)

// bulkEntries is the size of batch from which a transaction is worth its guard.
// Passing entries through Lua doubles what Redis spends on them.
const bulkEntries = 200

// errNotBulk means that nothing was written, and the script should find out why.
var errNotBulk = errors.New("the transaction did not run")

// refusal is the first error among a transaction's results. The zero value means that there was none.
type refusal struct {
	// command counts from the first entry.
	command int
	reply   string
}

// appendInBulk writes a.entries and the cursor in one transaction.
func (a *appender) appendInBulk(ctx context.Context) (int, error) {
	trim := &a.call // Without entries, the script only trims the streams that it is given.
	a.startUnguarded(trim)
	for i := range a.entries {
		if startsRun(a.entries, i) {
			trim.declare(a.entries[i].stream)
		}
	}
	if 2*len(trim.keys)+fixedArguments > redisclient.MaxArguments {
		return 0, errNotBulk // The guard takes two arguments for each stream.
	}

	wire, release, err := a.client.Wire(ctx)
	if err != nil {
		return 0, errNotBulk
	}
	defer release()
	if held := a.holdGuard(wire, trim.keys); !held {
		return 0, errNotBulk
	}
	a.streams.absent = a.guard.absent // This comes first, since the transaction may create them and then lose its reply.
	refused, err := a.transact(wire, trim)
	if err != nil {
		return 0, err
	}
	return a.conclude(ctx, refused)
}

// transact fills and executes the transaction that the guard has opened. The next batch's guard goes right behind it.
func (a *appender) transact(wire *redisclient.Wire, trim *call) (refusal, error) {
	last := a.lastPosition().String()
	writeEntries(wire, a.entries)
	wire.Command("hset", a.cursorKey(), "position", last)
	writeScript(wire, trim)
	wire.Command("exec")
	a.guard = guard{wire: wire, streams: a.guard.streams, cursor: a.cursorFields(last)}
	a.guard.write(a.cursorKey())

	refused, err := readResults(wire, len(a.entries)+2)
	a.guard.read()
	return refused, err
}

func (a *appender) lastPosition() change.Position { return a.entries[len(a.entries)-1].position }

// conclude follows a transaction that has run.
func (a *appender) conclude(ctx context.Context, refused refusal) (written int, err error) {
	before := a.position
	a.position = a.lastPosition()
	if refused.reply == "" {
		return len(a.entries), nil
	}
	if refused.command >= len(a.entries) {
		return len(a.entries), redisclient.ClassifyReply(refused.reply, fmt.Errorf("trim streams: %s", refused.reply))
	}
	// Only a stream whose last id was set by hand gets here. The cursor goes back to
	// before the failed entry, since repeating what followed is better than skipping it.
	written = refused.command
	if err := a.moveCursor(ctx, positionAfter(a.entries[:written], before)); err != nil {
		return 0, err
	}
	return written, redisclient.ClassifyReply(refused.reply, fmt.Errorf("append to %q: %s", a.entries[written].stream, refused.reply))
}

func writeEntries(wire *redisclient.Wire, entries []entry) {
	var command, id []byte
	// shared is the length of the part of command that is the same for all of a stream's entries.
	var shared int
	for i := range entries {
		e := &entries[i]
		if startsRun(entries, i) {
			command = redisclient.AppendCount(command[:0], 7)
			for _, word := range [...]string{"xadd", e.stream, "*", "event_id"} {
				command = redisclient.AppendWord(command, word)
			}
			shared = len(command)
		}
		id = e.position.Append(id[:0])
		command = redisclient.AppendWord(command[:shared], id)
		command = redisclient.AppendWord(command, "payload")
		wire.CommandEndingIn(command, e.payload)
	}
}

func writeScript(wire *redisclient.Wire, c *call) {
	words := append([]string{"eval", appendSource, strconv.Itoa(len(c.keys))}, c.keys...)
	for _, argument := range c.args {
		words = append(words, fmt.Sprint(argument))
	}
	wire.Command(words...)
}

// readResults reads the replies to a transaction of so many commands.
// It returns errNotBulk if Redis has dropped the transaction, and any other error if the outcome is unknown.
func readResults(wire *redisclient.Wire, commands int) (refused refusal, err error) {
	for range commands {
		wire.Skip() // If Redis has refused to queue a command, it refuses EXEC too.
	}
	results := wire.Next()
	if results.IsError() || results.IsNull() {
		return refusal{}, errNotBulk
	}
	for i := range results.Length {
		if result := wire.Skip(); result.IsError() && refused.reply == "" {
			refused = refusal{command: i, reply: string(result.Text)}
		}
	}
	if err := wire.Err(); err != nil {
		return refusal{}, sinks.Unavailable(fmt.Errorf("append to streams: %w", err))
	}
	if results.Length != commands {
		wire.Close()
		return refusal{}, sinks.Unavailable(fmt.Errorf("append to streams: %d commands have %d results", commands, results.Length))
	}
	return refused, nil
}
