package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/pause"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/chore"
	"github.com/walrelay/walrelay/pkg/relay/internal/feed"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
)

// urgentInterval is how often the relay looks at the source, and moves the slot, once half of the WAL budget is spent.
const urgentInterval = 200 * time.Millisecond

// budget keeps the WAL that sinks hold within the pipeline's budget. Only the goroutine that polls the source uses it.
type budget struct {
	// leastLag has, for each sink that is over the budget, the least that it has held since it became the bottleneck.
	leastLag map[*worker]uint64
	// promptedAt is how far the slot was confirmed when the server was last prompted to recycle WAL.
	promptedAt change.LSN
	prompting  chore.Outcome
	// oldestOpen is the oldest open transaction, and openSince where the WAL ended when it was first seen to be that.
	oldestOpen uint32
	openSince  change.LSN
}

// isShortOfWAL reports whether the pipeline has a budget, and keeps more than half of that.
func (s *session) isShortOfWAL() bool {
	polled := s.pulse.state.Load()
	retained, _ := s.pipeline.Source.BytesBetween(polled.Oldest, polled.End)
	return s.pipeline.WALBudget > 0 && retained > s.pipeline.WALBudget/2
}

// keepBudget follows each poll of the source.
func (s *session) keepBudget(ctx context.Context, polled source.State) {
	if s.pipeline.WALBudget == 0 {
		return
	}
	s.noteOpenTransaction(polled)
	for _, w := range s.engine.workers {
		if s.isOverBudget(w, polled) {
			w.overBudget.Store(true)
			chore.Wake(w.news)
		}
	}
	confirmed, _ := s.pipeline.Source.BytesBetween(s.budget.promptedAt, polled.Confirmed)
	if confirmed > s.pipeline.WALBudget/16 {
		s.budget.promptedAt = polled.Confirmed
		s.budget.prompting.Record(s.log, "prompting the server to recycle WAL", s.view.Catalog.PromptRecycling(ctx))
	}
}

func (s *session) noteOpenTransaction(polled source.State) {
	if oldest := polled.Sight.OldestRunning(); oldest != s.budget.oldestOpen {
		s.budget.oldestOpen = oldest
		s.budget.openSince = polled.End
	}
}

// holdsTooMuch reports whether the WAL is past the budget on a sink's account. It also returns the sink's lag.
func (s *session) holdsTooMuch(w *worker, polled source.State) (lag uint64, tooMuch bool) {
	since := func(position change.LSN) uint64 {
		bytes, _ := s.pipeline.Source.BytesBetween(position, polled.End)
		return bytes
	}
	limit := s.pipeline.WALBudget
	passed := w.lane.Cursor().Passed.Commit
	lag = since(passed)
	if lag > limit {
		return lag, true
	}
	// A slot may keep much more than it has yet to confirm, and sheds that only
	// by moving. That frees nothing which an open transaction holds.
	keepsSlotStill := w.lane.Restart() <= polled.Confirmed
	movingWouldHelp := since(polled.Restart) > limit && since(s.budget.openSince) < limit/2
	// A busy server may not have shed the WAL by the time that giveUp stopped waiting, and then the cursor must move again.
	isExpendable := lag > limit/2 || uint64(passed) == w.givenUpThrough.Load()
	return lag, keepsSlotStill && movingWouldHelp && isExpendable
}

// isOverBudget reports whether a sink holds too much WAL, and is itself the reason. After the relay has been down
// every sink is far behind. One that is working that off, or is only waiting for the stream, is left to do so.
func (s *session) isOverBudget(w *worker, polled source.State) bool {
	lag, tooMuch := s.holdsTooMuch(w, polled)
	if !tooMuch || w.overBudget.Load() {
		delete(s.budget.leastLag, w)
		return false
	}
	if w.isPaused() || w.lane.FailingFor() > feed.Patience {
		return true
	}
	queue := w.queue.Load()
	isBottleneck := !queue.Light() || queue.Closed() || w.lane.FailingFor() > 0
	least, wasOver := s.budget.leastLag[w]
	if !wasOver || !isBottleneck || lag < least {
		s.budget.leastLag[w] = lag
		return false
	}
	return lag-least > s.pipeline.WALBudget/4
}

// giveUp moves a halted lane up to the present, and returns its place on the shared stream.
// The cursor only ever follows that stream, which must see every change for the sake of the tables' records.
func (s *session) giveUp(ctx context.Context, w *worker) (*feed.Outlet, error) {
	present := s.pulse.state.Load().Due
	if err := s.giveUpUntil(ctx, w, func() bool { return s.hub.Through().Commit >= present }); err != nil {
		return nil, err
	}
	// The server frees WAL only once the slot has passed a record that was written after it last moved. A cursor
	// that stopped now would keep a whole budget more. Something else may hold the slot too, so the wait is bounded.
	deadline := time.Now().Add(5 * time.Second)
	isFreed := func() bool { return s.pulse.state.Load().Restart >= present || time.Now().After(deadline) }
	if err := s.giveUpUntil(ctx, w, isFreed); err != nil {
		return nil, err
	}

	// A stream of the lane's own would start from a copy of the slot, and so keep all the WAL that is being given up.
	outlet := s.newOutlet(w)
	if err := s.giveUpThrough(ctx, w, s.hub.AttachAnywhere(outlet)); err != nil {
		s.hub.Detach(outlet)
		return nil, err
	}
	w.overBudget.Store(false)
	w.lane.Log.Error("the sink held more WAL than `Config.WALBudget`, so the changes that waited for it were given up",
		"through", w.lane.Cursor().Passed.String())
	return outlet, nil
}

// giveUpUntil has the cursor follow the shared stream until a condition holds.
func (s *session) giveUpUntil(ctx context.Context, w *worker, isDone func() bool) error {
	for !isDone() {
		if err := s.giveUpThrough(ctx, w, s.hub.Through()); err != nil {
			return err
		}
		if err := pause.For(ctx, urgentInterval); err != nil {
			return err
		}
	}
	return nil
}

// giveUpThrough moves the cursor to the end of the transaction that a position is in, once the loss is on record.
// It waits out the store's outages, during which the slot could not move anyway.
func (s *session) giveUpThrough(ctx context.Context, w *worker, reached change.Position) error {
	if reached.Ordinal > 0 {
		reached.Commit++
	}
	through := change.Position{Commit: source.After(reached.Commit)}
	if !through.After(w.lane.Cursor().Passed) {
		return nil
	}
	for {
		err := s.recordLoss(ctx, w, through)
		if err == nil {
			w.lane.GiveUp(through)
			w.givenUpThrough.Store(uint64(through.Commit))
			return nil
		}
		if errors.Is(err, state.ErrFenced) || pause.For(ctx, time.Second) != nil {
			return fmt.Errorf("give up its changes: %w", err)
		}
	}
}

// recordLoss has a sink's documents resynced, and gives it a gap for what no backfill can bring back.
func (s *session) recordLoss(ctx context.Context, w *worker, through change.Position) error {
	ctx, cancel := context.WithTimeout(ctx, s.pipeline.AttemptTimeout)
	defer cancel()
	if w.destination.Sink.KeepsDocuments() {
		err := s.resync.Missed(ctx, w.name, "changes were given up to stay within `Config.WALBudget`")
		if err != nil || !w.destination.Router.Invalidates() {
			return err
		}
	}

	now := time.Now().UTC()
	gap := state.SinkGap{From: w.lane.Cursor().Passed.String(), To: through.String(), Oldest: now.Add(-w.lag()), Newest: now}
	s.steering.Lock()
	defer s.steering.Unlock()
	stored, err := s.term.Steer(ctx, w.name, func(steering *state.Steering) {
		if earlier := steering.Gap; earlier != nil {
			gap.From = earlier.From
			gap.Oldest = earlier.Oldest
		}
		steering.Gap = &gap
	})
	if err != nil {
		return err
	}
	w.steer(stored)
	return nil
}
