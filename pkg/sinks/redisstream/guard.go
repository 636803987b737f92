package redisstream

import (
	"slices"
	"strconv"
	"time"

	"github.com/walrelay/walrelay/pkg/sinks/internal/redisclient"
)

// guardLifetime is how long an unused guard is relied on. After a longer rest, the server may have hung up.
const guardLifetime = time.Second

// guard opens a transaction that will fail if the cursor or any of some streams changes, and checks them all.
// A transaction cannot stop at a failed entry, so it gets entries only once nothing is left that could fail one.
type guard struct {
	wire *redisclient.Wire
	// streams is sorted.
	streams []string
	// cursor is what the cursor's fields must be.
	cursor []string

	// The rest is set by read. opened says that MULTI was accepted, and heldAt is zero unless every check was good.
	opened bool
	heldAt time.Time
	absent []string
}

// cursorFields returns the history, the term and the position as the cursor's hash has them.
func (a *appender) cursorFields(position string) []string {
	return []string{a.claim.History, strconv.FormatInt(a.claim.Term, 10), position}
}

func (g *guard) write(cursorKey string) {
	const lastMillisecond = "18446744073709551614-0"
	g.wire.Command(slices.Concat([]string{"watch", cursorKey}, g.streams)...)
	g.wire.Command("hmget", cursorKey, "history", "term", "position")
	// This fails on a key of another type, and finds something in a stream that is running out of ids.
	ids := slices.Repeat([]string{lastMillisecond}, len(g.streams))
	g.wire.Command(slices.Concat([]string{"xread", "count", "1", "streams"}, g.streams, ids)...)
	for _, stream := range g.streams {
		g.wire.Command("exists", stream)
	}
	// If an ACL or a proxy refused this, any entries behind it would be written unguarded.
	g.wire.Command("multi")
}

func (g *guard) read() {
	watching := !g.wire.Skip().IsError()
	var stored []string
	for range min(g.wire.Next().Length, len(g.cursor)) {
		stored = append(stored, string(g.wire.Next().Text))
	}
	streamsAreFit := g.wire.Skip().IsNull()
	for _, stream := range g.streams {
		if string(g.wire.Skip().Text) == "0" {
			g.absent = append(g.absent, stream)
		}
	}
	g.opened = !g.wire.Skip().IsError()

	isOurs := slices.Equal(stored, g.cursor)
	if g.wire.Err() == nil && watching && isOurs && streamsAreFit && g.opened {
		g.heldAt = time.Now()
	}
}

// spoil is for when the sink itself changes the cursor's key, after which Redis would drop the guard's transaction.
func (g *guard) spoil() { g.heldAt = time.Time{} }

// covers reports whether the guard holds, and would do in place of the one that is wanted.
func (g *guard) covers(wanted *guard) bool {
	if g.wire != wanted.wire || time.Since(g.heldAt) > guardLifetime || !slices.Equal(g.cursor, wanted.cursor) {
		return false
	}
	isUnwatched := func(stream string) bool {
		_, found := slices.BinarySearch(g.streams, stream)
		return !found
	}
	return !slices.ContainsFunc(wanted.streams, isUnwatched)
}

// holdGuard reports whether a.guard holds for some streams. In a backlog the last transaction has left one that does.
func (a *appender) holdGuard(wire *redisclient.Wire, streams []string) (held bool) {
	wanted := guard{wire: wire, streams: slices.Sorted(slices.Values(streams)), cursor: a.cursorFields(a.position.String())}
	if a.guard.covers(&wanted) {
		return true
	}
	mustEndUnused := a.guard.wire == wire && a.guard.opened
	if mustEndUnused {
		wire.Command("exec") // The transaction is empty, and unlike DISCARD this needs no further right.
	}
	a.guard = wanted
	a.guard.write(a.cursorKey())
	if mustEndUnused {
		wire.Skip()
	}
	a.guard.read()
	return !a.guard.heldAt.IsZero()
}
