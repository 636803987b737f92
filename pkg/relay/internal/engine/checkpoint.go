package engine

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/chore"
)

const checkpointInterval = 200 * time.Millisecond

// keepCheckpoints saves promptly after deliveries or while WAL is short, and otherwise only at the status interval.
// A checkpoint in the source is itself WAL, and so progress: saving that promptly too would never end.
func (s *session) keepCheckpoints(ctx context.Context) error {
	savedAt := time.Now()
	return chore.Every(ctx, checkpointInterval, func() error {
		isPressing := s.hasUnsavedDeliveries() || s.shapes.Unsaved() || s.isShortOfWAL()
		if !isPressing && time.Since(savedAt) < s.engine.config.StatusInterval {
			return nil
		}
		savedAt = time.Now()
		attempt, cancel := context.WithTimeout(ctx, s.pipeline.AttemptTimeout)
		defer cancel()
		err := s.checkpoint(attempt)
		if errors.Is(err, state.ErrFenced) || ctx.Err() != nil {
			return err
		}
		// Delivery goes on without the store. The source is not confirmed meanwhile, so nothing is at risk.
		s.saving.Record(s.log, "saving checkpoints", err)
		return nil
	})
}

func (s *session) hasUnsavedDeliveries() bool {
	return slices.ContainsFunc(s.engine.workers, func(w *worker) bool {
		now, saved := w.lane.Cursor(), s.saved.Cursors[w.name]
		return now != saved && now.Written.Commit >= saved.Passed.Commit
	})
}

// checkpoint saves before it confirms. The server may recycle the WAL that is confirmed,
// and a source that is ahead of the checkpoint is how a gap is recognized.
func (s *session) checkpoint(ctx context.Context) error {
	lsn, cursors := s.progress()
	if err := s.shapes.Save(ctx, s.term); err != nil {
		return err
	}
	if !maps.Equal(cursors, s.saved.Cursors) {
		s.refreshUnseen(ctx)
		if err := s.term.SaveCheckpoint(ctx, lsn, cursors, s.unseen.Invisible()); err != nil {
			return err
		}
		s.saved.LSN = lsn
		s.saved.Cursors = cursors
	}
	return s.leader.Confirm(s.saved.LSN)
}

// progress returns the lanes' cursors, and the LSN from which a stream would give each lane what it lacks.
func (s *session) progress() (change.LSN, map[string]state.Cursor) {
	cursors := map[string]state.Cursor{}
	restart := change.LSN(math.MaxUint64)
	for _, w := range s.engine.workers {
		// The restart point is read first, so that it cannot be ahead of the cursor.
		restart = min(restart, w.lane.Restart())
		cursors[w.name] = w.lane.Cursor()
	}
	// This is asked last. It turns true before any lane passes an event that must be held.
	if s.leader.Holding() {
		return s.saved.LSN, cursors
	}
	return max(restart, s.saved.LSN), cursors
}

// refreshUnseen forgets the streamed transactions that queries now see. If it
// fails they are only remembered for longer.
func (s *session) refreshUnseen(ctx context.Context) {
	if s.unseen.Empty() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	streamed := s.hub.Through().Commit
	if snapshot, now, err := s.view.Catalog.Snapshot(ctx); err == nil {
		s.unseen.Refresh(snapshot, now, streamed)
	}
}
