package relay

import (
	"context"
	"sync"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// tenure keeps a replaced relay from writing old events after its successor's, in sinks
// that cannot refuse a write by its term. A relay stops writing as soon as it can
// know, and has the documents that it may have written too late repaired.
type tenure struct {
	term *state.Term

	mu   sync.Mutex // guards the rest
	over bool
	// heldUntil is the last time that the term is known to have been the newest.
	askedAt, heldUntil time.Time
	// written has the end of the last write of each table's documents.
	written map[documents]time.Time
}

type documents struct {
	lane    *destination
	table   change.TableName
	tableID uint32
}

// guard returns the lane's Write.
func (t *tenure) guard(d *destination) func(context.Context, []sinks.Message) (int, error) {
	if _, fencesItself := d.Sink.(sinks.CursorKeeper); fencesItself {
		return d.Sink.Write
	}
	_, keepsDocuments := d.Sink.(sinks.Inspector)
	return func(ctx context.Context, messages []sinks.Message) (int, error) {
		if !t.mayWrite(ctx) {
			return 0, state.ErrFenced
		} else if keepsDocuments {
			defer t.note(d, messages)
		}
		return d.Sink.Write(ctx, messages)
	}
}

// mayWrite says yes if the store does not answer: delivery goes on without it.
func (t *tenure) mayWrite(ctx context.Context) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.over && time.Since(t.askedAt) > 2*time.Second {
		ctx, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		defer cancel()
		_ = t.ask(ctx)
	}
	return !t.over
}

func (t *tenure) ask(ctx context.Context) error {
	ended, heldUntil, err := t.term.Ended(ctx)
	if t.over, t.askedAt = t.over || ended, time.Now(); heldUntil.After(t.heldUntil) {
		t.heldUntil = heldUntil
	}
	return err
}

func (t *tenure) note(d *destination, messages []sinks.Message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	for i := range messages {
		if table := messages[i].Table; i == 0 || table != messages[i-1].Table {
			t.written[documents{d, table.TableName, table.ID}] = now
		}
	}
}

// end is for when the slot is no longer ours.
func (t *tenure) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.over = true
}

// repairLateWrites runs between sessions, and must succeed before another term is taken.
func (r *Relay) repairLateWrites(ctx context.Context) error {
	if r.previous == nil || len(r.previous.tenure.written) == 0 {
		return nil
	}
	t := &r.previous.tenure
	if checkpoint, err := r.store.CheckpointIfAny(ctx); err != nil || checkpoint.Source == nil {
		return err // with no checkpoint, a gap is next
	} else if err := t.ask(ctx); err != nil {
		return err
	}
	for of, at := range t.written {
		if at.After(t.heldUntil) {
			sink := []string{of.lane.Name}
			if err := r.store.RequestRepair(ctx, state.Backfill{Table: of.table, TableID: of.tableID, Sinks: sink, Prune: sink}); err != nil {
				return err
			}
			of.lane.Log.Warn("this relay may have written documents after another took over; a backfill is queued to repair them", "table", of.table.String())
		}
		delete(t.written, of)
	}
	return nil
}

func (r *Relay) repairBeforeExit(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if err := r.repairLateWrites(ctx); err != nil {
		r.log.Warn("if another relay took over before this one stopped, run backfill-job verify --repair", "error", err)
	}
}
