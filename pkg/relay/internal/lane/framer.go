package lane

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// framer gives each event that a sink gets its place in its transaction. Whether an event is the last is known only from
// the next one or from the commit, so the framer holds back at most one event, and only while its transaction is still arriving.
//
// Every shift's stream starts between two transactions. So a lane that goes on inside one counts the same places as before.
type framer struct {
	// sift reports whether the sink gets an event.
	sift func(*sinks.Message) bool

	// commit and next describe the transaction in hand. next is the place of its next event.
	commit change.LSN
	next   sinks.Transaction
	// held is nil unless an event is being held back. It has memory of its own.
	held *sinks.Message
}

// frame appends to dst the events that are ready, in a stream that has been read through a position.
// It returns how far the lane's cursor may go once they are delivered.
func (f *framer) frame(dst, in []sinks.Message, through change.Position) (ready []sinks.Message, passed change.Position) {
	wasHeld := f.held
	// open is set while the last of dst may be the last of its transaction.
	open := wasHeld != nil
	if open {
		dst = append(dst, *wasHeld)
	}
	for i := range in {
		m := &in[i]
		transaction := cmp.Or(m.Group, m.XID)
		if m.Position.Commit != f.commit || transaction != f.next.ID {
			if open {
				dst[len(dst)-1].Transaction.Last = true
			}
			open = false
			f.commit = m.Position.Commit
			f.next = sinks.Transaction{ID: transaction}
		}
		if !f.sift(m) {
			continue
		}
		dst = append(dst, *m)
		if m.Op != change.Read {
			dst[len(dst)-1].Transaction = f.next
			f.next.Index++
			open = true
		}
	}

	f.held = nil
	if !open {
		return dst, through
	}
	last := &dst[len(dst)-1]
	if through.Commit > f.commit {
		last.Transaction.Last = true
		return dst, through
	}
	f.held = wasHeld
	if wasHeld == nil || wasHeld.Position != last.Position {
		f.held = clone(last)
	}
	return dst[:len(dst)-1], change.Position{Commit: last.Position.Commit, Ordinal: last.Position.Ordinal - 1}
}

// preview frames events that are still queued, with a sift that counts nothing, and leaves the framer as it is.
func (f *framer) preview(sift func(*sinks.Message) bool, queued []sinks.Message, through change.Position) []sinks.Message {
	ahead := *f
	ahead.sift = sift
	ready, _ := ahead.frame(nil, queued, through)
	return ready
}

// clone copies a message out of its block. It leaves out the payload that all lanes share, which has no place in it.
func clone(m *sinks.Message) *sinks.Message {
	cloneRow := func(row change.Row) change.Row {
		row = slices.Clone(row)
		for i := range row {
			row[i].Text = bytes.Clone(row[i].Text)
		}
		return row
	}
	cloned := &sinks.Message{Event: m.Event, Transaction: m.Transaction}
	cloned.Old = cloneRow(m.Old)
	cloned.New = cloneRow(m.New)
	return cloned
}
