package chunk

import (
	"bytes"
	"slices"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/roworder"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
)

const (
	// A window stops following changes once it is this large, or this old.
	windowBytes    = 4 << 20
	windowLifetime = 5 * time.Minute
	// watchLifetime is how long a watch lasts unless its job renews it.
	watchLifetime = 5 * time.Minute

	// These estimate the memory that a window needs beside the texts themselves.
	valueOverhead = 32
	touchOverhead = 96
)

// window is what happens to one table between a chunk's marks.
type window struct {
	// low is the mark that opened the window.
	low    mark
	opened time.Time
	// lowCommit is the position of the low mark's commit.
	lowCommit change.LSN
	// fromStandby is set if the stream comes from a standby.
	fromStandby bool
	// renewed is the commit time of the job's latest mark for this window.
	renewed time.Time
	// mustSee lists the transactions that were streamed before the low mark, and may not have been visible then.
	mustSee []uint32
	// provable is false if mustSee may lack some.
	provable bool

	// keepsRows is set if a chunk's row is to be brought up to date even if the
	// stream has given all of it, since some sink may ignore that.
	keepsRows bool

	// shape is the table as the stream's changes have shown it, or nil if there were none.
	shape *change.Table
	// touched holds what those changes did, by key.
	touched map[string]*touch
	bytes   int
	// spoiled is why the chunk's rows cannot be reconciled with the changes.
	spoiled string
	// key is the buffer of keyOf.
	key []byte
}

// touch is what the changes to one key mean for the chunk's row.
type touch struct {
	// overlay, if set, holds newer values for a row of which the stream has given
	// only a part, or for any row under keepsRows. Otherwise the stream has superseded the row.
	overlay change.Row
	// moved means that a row without all its values took or left this key, so
	// the chunk's row of that key may or may not be the same one.
	moved bool
}

func (w *window) spoil(reason string) {
	w.spoiled = reason
	w.touched = nil
}

// observe takes a change to the window's table.
func (w *window) observe(event *change.Event) {
	switch {
	case w.spoiled != "":
	case event.Op == change.Truncate:
		w.spoil("the table was truncated")
	case w.bytes > windowBytes || time.Since(w.opened) > windowLifetime:
		w.spoil("too much of the table changed while the chunk was read")
	case w.shape != nil && !sameShape(w.shape, event.Table):
		w.spoil("the table's columns changed")
	default:
		w.shape = event.Table
		w.record(event)
	}
}

// record notes what a change means for the chunk's rows under its old key and its new.
func (w *window) record(event *change.Event) {
	partial := slices.ContainsFunc(event.New, func(v change.Value) bool { return v.State == change.Absent })
	leavesKey := w.leavesKey(event)
	if leavesKey {
		t, _ := w.touchOf(event.Old)
		*t = touch{moved: t.moved || partial}
	}
	if event.New == nil {
		return
	}
	t, fresh := w.touchOf(event.New)
	if !partial || leavesKey {
		*t = touch{moved: partial}
		fresh = w.keepsRows && !partial
	}
	if fresh {
		t.overlay = make(change.Row, len(event.New))
	}
	if t.overlay == nil {
		return // This change or an earlier one has superseded the chunk's row.
	}
	for i, value := range event.New {
		if value.State != change.Absent {
			t.overlay[i] = change.Value{Text: bytes.Clone(value.Text), State: value.State}
			w.bytes += len(value.Text) + valueOverhead
		}
	}
}

// leavesKey reports whether a change deletes its row, or gives it another key.
func (w *window) leavesKey(event *change.Event) bool {
	if event.Old == nil {
		return false
	}
	if event.New == nil {
		return true
	}
	oldKey := bytes.Clone(w.keyOf(event.Old))
	return !bytes.Equal(oldKey, w.keyOf(event.New))
}

// keyOf returns a row's key, which is valid until the next call.
func (w *window) keyOf(row change.Row) []byte {
	w.key = roworder.AppendKey(w.key[:0], w.shape, row)
	return w.key
}

func (w *window) touchOf(row change.Row) (t *touch, fresh bool) {
	key := w.keyOf(row)
	if t := w.touched[string(key)]; t != nil {
		return t, false
	}
	t = &touch{}
	w.touched[string(key)] = t
	w.bytes += len(key) + touchOverhead
	return t, true
}

// objection says why the chunk is not provably safe, or "".
func (w *window) objection(c *Chunk) string {
	sight, err := catalog.ParseSight(c.Snapshot)
	switch {
	case !w.provable:
		return "the relay was restarting or far behind"
	case err != nil || c.Table.ID != w.low.Table:
		return errFormat.Error()
	case sight.OnStandby() && sight.Replayed < w.lowCommit:
		return "it was read on a standby that had yet to replay the low mark"
	case w.fromStandby && !sight.OnStandby():
		// A standby shows a commit before its primary does, so mustSee may lack what the primary was hiding.
		return "it was read on a primary, and the relay streams from a standby: give the job the relay's `Config.DatabaseURL`"
	case slices.ContainsFunc(w.mustSee, func(xid uint32) bool { return !sight.Sees(xid) }):
		return "a transaction on the table has been streamed and is not visible yet, as when it waits for a synchronous standby"
	case c.Rows == 0:
		return ""
	case w.spoiled != "":
		return w.spoiled
	case w.shape == nil: // The table has not changed.
		return ""
	case !sameShape(w.shape, c.Table):
		return "the table's columns changed"
	case w.hasMovedRow(c):
		return "a row changed its key"
	default:
		return ""
	}
}

func (w *window) hasMovedRow(c *Chunk) (moved bool) {
	_ = c.each(func(row change.Row) error { // The format was checked in decode.
		if t := w.touched[string(w.keyOf(row))]; t != nil && t.moved {
			moved = true
		}
		return nil
	})
	return moved
}

// reconcile brings a chunk's row up to the high mark, or reports that the stream already has.
func (w *window) reconcile(row change.Row) (emit bool) {
	if len(w.touched) == 0 {
		return true
	}
	t := w.touched[string(w.keyOf(row))]
	if t == nil {
		return true
	}
	for i, value := range t.overlay {
		if value.State != change.Absent {
			row[i] = value
		}
	}
	return t.overlay != nil
}

func sameShape(a, b *change.Table) bool {
	sameColumn := func(a, b change.Column) bool { return a.Name == b.Name && a.Type.OID == b.Type.OID }
	return a == b || slices.Equal(a.Key, b.Key) && slices.EqualFunc(a.Columns, b.Columns, sameColumn)
}
