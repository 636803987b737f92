package redisstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/walrelay/walrelay/pkg/sinks/internal/redisclient"
)

// Passing entries through Lua doubles what Redis spends on them. From this many
// on, a transaction is worth its second round trip.
const bulkEntries = 200

// errNotBulk means that nothing was written, and the script should find out why.
var errNotBulk = errors.New("the transaction did not run")

// commands are XADDs whose arguments point into a slice of entries, so they serve batch after batch.
type commands struct {
	first *entry
	list  []redis.Cmder
}

func (c *commands) xadds(entries []entry) []redis.Cmder {
	if c.first != &entries[0] {
		c.first, c.list = &entries[0], nil
	}
	for i := len(c.list); i < len(entries); i++ {
		e := &entries[i]
		c.list = append(c.list, redis.NewStatusCmd(context.Background(), "xadd", &e.stream, "*", "event_id", &e.eventID, "payload", &e.fields[0]))
	}
	for _, command := range c.list[:len(entries)] {
		command.SetErr(nil)
	}
	return c.list[:len(entries)]
}

// appendInBulk writes a.entries and the cursor in one transaction. That cannot
// stop at a failed entry, so it runs only once nothing is left that could fail one.
func (a *appender) appendInBulk(ctx context.Context, client *redis.Client) (written int, err error) {
	conn := client.Conn()
	defer func() { _ = conn.Close() }()
	c := &a.call
	a.start(c, "", a.position)
	for i := range a.entries {
		c.name(&a.entries[i])
	}
	if err := a.watch(ctx, conn, c.keys); err != nil {
		return 0, err
	}

	tx, last := conn.TxPipeline(), a.entries[len(a.entries)-1].position
	_ = tx.BatchProcess(ctx, a.commands.xadds(a.entries)...) // it only queues
	tx.HSet(ctx, a.cursorKey(), "position", last.String())
	appendScript.Eval(ctx, tx, c.keys, c.args...) // with no entries, it trims
	replies, err := tx.Exec(ctx)
	if _, fromServer := errors.AsType[redis.Error](err); err != nil && !fromServer {
		return 0, redisclient.Classify(fmt.Errorf("append to streams: %w", err))
	} else if replies[len(a.entries)].Err() != nil {
		return 0, errNotBulk
	}

	before := a.position
	a.position = last
	written = slices.IndexFunc(replies[:len(a.entries)], func(reply redis.Cmder) bool { return reply.Err() != nil })
	if written < 0 {
		return len(a.entries), redisclient.Classify(err)
	}
	// Only a stream whose last id was set by hand gets here. Better to repeat what followed than to skip the entry.
	if written > 0 {
		before = a.entries[written-1].position
	}
	if _, err := a.guarded(ctx, nil, before); err != nil {
		return 0, err
	}
	return written, redisclient.Classify(fmt.Errorf("append to %q: %w", a.entries[written].stream, replies[written].Err()))
}

// watch checks the cursor and the streams, and has the next transaction on conn fail if any of them changes.
func (a *appender) watch(ctx context.Context, conn *redis.Conn, streams []string) error {
	const lastMillisecond = "18446744073709551614-0"
	watched := []any{"watch", a.cursorKey()}
	for _, stream := range streams {
		watched = append(watched, stream)
	}
	pipeline := conn.Pipeline()
	// If an ACL or a proxy refused MULTI, the entries behind it would be written unguarded.
	pipeline.Do(ctx, "multi")
	pipeline.Do(ctx, "exec")
	pipeline.Do(ctx, watched...)
	cursor := pipeline.HMGet(ctx, a.cursorKey(), "history", "term", "position")
	// This fails on a key of another type, and finds something in a stream that is running out of ids.
	ends := pipeline.XRead(ctx, &redis.XReadArgs{Streams: streams, ID: lastMillisecond, Count: 1, Block: -1})
	_, err := pipeline.Exec(ctx)
	if _, fromServer := errors.AsType[redis.Error](err); err != nil && !fromServer {
		return redisclient.Classify(fmt.Errorf("append to streams: %w", err))
	}
	expected := []any{a.claim.History, strconv.FormatInt(a.claim.Term, 10), a.position.String()}
	if !errors.Is(err, redis.Nil) || !errors.Is(ends.Err(), redis.Nil) || !slices.Equal(cursor.Val(), expected) {
		return errNotBulk
	}
	return nil
}
