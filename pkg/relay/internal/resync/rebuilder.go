package resync

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/chore"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// rebuildInterval is how often a rebuild that is under way is looked at.
const rebuildInterval = 200 * time.Millisecond

// rebuilder takes one sink's rebuilds through their states.
//
// The lane writes everything to both the index and its shadow, from before the backfills are requested until the swap has
// been made. Once the backfills are done the two are therefore level at every point of the stream, replays included, and
// the swap needs no place in it. Each step is stored before the next begins, and can be repeated by whoever streams next.
type rebuilder struct {
	loop *Loop
	name string
	sink sinks.Rebuilder
	term *state.Term
	log  *slog.Logger

	// news receives when a pass has found a rebuild that needs attention.
	news chan struct{}
	// hasUnchecked is set when a pass has found an index that must be compared with its tables again.
	hasUnchecked atomic.Bool
	// prepared is set once the sink has been told of the session's rebuilds. Until
	// then told belongs to the lane's goroutine, and afterwards to Rebuild's.
	prepared atomic.Bool
	told     []sinks.Rebuild

	mu sync.Mutex // guards checked
	// checked has what each index was last compared with.
	checked map[string]comparison
}

func newRebuilders(l *Loop) map[string]*rebuilder {
	rebuilders := map[string]*rebuilder{}
	for _, d := range l.pipeline.Destinations {
		if d.Sink.Rebuilder == nil {
			continue
		}
		rebuilders[d.Name] = &rebuilder{
			loop:    l,
			name:    d.Name,
			sink:    d.Sink.Rebuilder,
			term:    l.session.Term,
			log:     l.log.With("sink", d.Name),
			news:    make(chan struct{}, 1),
			checked: map[string]comparison{},
		}
	}
	return rebuilders
}

// needsAttention is false for a rebuild that has ended and left nothing behind.
func needsAttention(r state.Rebuild) bool { return r.Active() || r.Shadow != "" || r.MisfitID != "" }

// wakeRebuilders reports whether any of them has work.
func (l *Loop) wakeRebuilders(ledger state.Ledger) (woken bool) {
	for _, r := range ledger.Rebuilds {
		if b := l.rebuilders[r.Sink]; b != nil && needsAttention(r) {
			chore.Wake(b.news)
			woken = true
		}
	}
	for _, b := range l.rebuilders {
		if len(b.unchecked(ledger.Copies)) > 0 {
			b.hasUnchecked.Store(true)
			chore.Wake(b.news)
			woken = true
		}
	}
	return woken
}

// ResumeRebuilds tells a sink of its rebuilds. A lane calls it before it prepares the sink, so that no write
// misses a shadow, and so that an index of ours which does not fit is rebuilt rather than refused.
func (l *Loop) ResumeRebuilds(ctx context.Context, sink string) error {
	b := l.rebuilders[sink]
	if b == nil || b.prepared.Load() {
		return nil
	}
	if err := b.resume(ctx); err != nil {
		return sinks.Unavailable(err)
	}
	b.prepared.Store(true)
	return nil
}

func (b *rebuilder) resume(ctx context.Context) error {
	if err := b.findMisfits(ctx); err != nil {
		return err
	}
	rebuilds, err := b.read(ctx)
	if err != nil {
		return err
	}
	// A shadow that was made for other rules must get none of this session's writes.
	for _, r := range rebuilds {
		if _, _, err := b.review(ctx, r); err != nil {
			return err
		}
	}
	rebuilds, err = b.read(ctx)
	if err != nil {
		return err
	}
	b.told = describeAll(rebuilds)
	b.sink.SetRebuilds(b.told)
	if len(rebuilds) > 0 {
		b.loop.reconcileSoon(ctx) // The relay must not be called ready while an index waits for its rebuild.
	}
	return nil
}

// Rebuild carries out a sink's rebuilds, until ctx is done or the relay has been replaced.
func (l *Loop) Rebuild(ctx context.Context, sink string) error {
	b := l.rebuilders[sink]
	var outcome chore.Outcome
	var begun bool
	// The first look comes unasked, since by the time there is news the lane may be failing for want of a rebuild.
	again := time.After(rebuildInterval)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-b.news:
		case <-again:
		}
		// Nothing is changed on a server whose indexes the lane may yet refuse.
		begun = begun || b.prepared.Load() && l.session.Working(sink)
		if !begun || l.session.Paused(sink) {
			again = time.After(rebuildInterval)
			continue
		}

		busy, err := b.step(ctx)
		if ctx.Err() != nil || errors.Is(err, state.ErrFenced) {
			return cmp.Or(ctx.Err(), err)
		}
		outcome.Record(b.log, "rebuilding an index", err)
		again = nil
		if busy && err == nil { // After a failure, the next pass is soon enough.
			again = time.After(rebuildInterval)
		}
	}
}

// step takes each rebuild one step further. busy is set if another step should follow soon.
func (b *rebuilder) step(ctx context.Context) (busy bool, failures error) {
	failures = b.findNewMisfits(ctx)
	rebuilds, err := b.read(ctx)
	if err != nil {
		return false, err
	}
	if now := describeAll(rebuilds); !reflect.DeepEqual(now, b.told) {
		b.told = now
		b.sink.SetRebuilds(now)
	}
	for _, r := range rebuilds {
		busy = busy || r.Active() || r.Shadow != ""
		attempt, cancel := context.WithTimeout(ctx, 2*b.loop.pipeline.AttemptTimeout) // It may first wait for a write.
		err := b.advance(attempt, r)
		cancel()
		if err != nil && !errors.Is(err, state.ErrRebuildChanged) {
			failures = errors.Join(failures, b.noteFailure(ctx, r, err))
		}
	}
	return busy, failures
}

// noteFailure ends a rebuild that cannot succeed, and otherwise shows what is holding it up.
func (b *rebuilder) noteFailure(ctx context.Context, r state.Rebuild, failure error) error {
	if !r.Active() || ctx.Err() != nil {
		return failure
	}
	if sinks.FaultOf(failure) == sinks.FaultEvent {
		return b.fail(ctx, r, failure.Error())
	}
	return errors.Join(failure, b.note(ctx, r, "retrying: "+failure.Error()))
}

// read returns the sink's rebuilds that need attention.
func (b *rebuilder) read(ctx context.Context) ([]state.Rebuild, error) {
	rebuilds, err := b.loop.pipeline.Store.Rebuilds(ctx)
	return slices.DeleteFunc(rebuilds, func(r state.Rebuild) bool { return r.Sink != b.name || !needsAttention(r) }), err
}

func describeAll(rebuilds []state.Rebuild) (described []sinks.Rebuild) {
	for _, r := range rebuilds {
		described = append(described, describe(r, nil))
	}
	return described
}

// describe returns a rebuild as the sink sees it.
func describe(r state.Rebuild, tables []*spec) sinks.Rebuild {
	described := sinks.Rebuild{Index: r.Index, Shadow: r.Shadow, Swapping: r.State == state.Swapping}
	if r.Mirrors() {
		described.ShadowID = r.ShadowID
	}
	if r.MisfitID != "" {
		described.FormerKeys = r.FormerKeys
	}
	for _, s := range tables {
		described.Tables = append(described.Tables, s.recipe.Place.Table)
	}
	return described
}

// indexes returns the specs of the tables that go to each of the sink's indexes, in order.
func (b *rebuilder) indexes() map[string][]*spec {
	indexes := map[string][]*spec{}
	for _, s := range *b.loop.specs.Load() {
		if s.Sink == b.name && s.recipe != nil {
			indexes[s.basis.Index] = append(indexes[s.basis.Index], s)
		}
	}
	for _, tables := range indexes {
		slices.SortFunc(tables, func(a, b *spec) int { return cmp.Compare(a.TableID, b.TableID) })
	}
	return indexes
}

func keysOfTables(tables []*spec) map[uint32][]string {
	keys := map[uint32][]string{}
	for _, s := range tables {
		keys[s.TableID] = s.recipe.Place.Table.KeyNames()
	}
	return keys
}
