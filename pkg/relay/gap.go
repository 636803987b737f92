package relay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
)

// ErrGap means that changes may have been missed. See AcceptGap.
var ErrGap = errors.New("changes may have been missed")

type gapError struct {
	state.Gap
	// foreign is set if the checkpoint or a sink belongs to another database.
	foreign bool
}

func newForeignGap(format string, args ...any) error {
	return &gapError{Gap: state.Gap{Cause: fmt.Sprintf(format, args...)}, foreign: true}
}

func newGap(endsSlot bool, format string, args ...any) error {
	return &gapError{Gap: state.Gap{Cause: fmt.Sprintf(format, args...), EndsSlot: endsSlot}}
}

func (g *gapError) Error() string {
	return fmt.Sprintf("%s: %s. If the settings are wrong, correct them. Otherwise run `relay accept-gap` to stream on "+
		"with a fresh backfill; CDC_ON_GAP=resync does that by itself", ErrGap, g.Cause)
}

func (g *gapError) Unwrap() error { return ErrGap }

// refuse records a gap, so that AcceptGap accepts exactly what was reported.
func (r *Relay) refuse(ctx context.Context, gap *gapError) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	err := r.store.Migrate(ctx)
	if err == nil {
		gap.Target, err = r.target(ctx)
	}
	if err == nil {
		err = r.store.RecordGap(ctx, gap.Gap)
	}
	return errors.Join(gap, err)
}

// target tells a gap that these settings met from one that a mistyped setting
// did, which must never cost the pipeline its slot.
func (r *Relay) target(ctx context.Context) (string, error) {
	if r.capture != nil {
		server, err := r.newCatalog().Server(ctx)
		return fmt.Sprintf("%s %s %q %q", r.config.Source, server.SystemID, server.Database, r.config.Triggers.Schema), err
	}
	conn, err := r.connect(ctx)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	return fmt.Sprintf("%s %s %q %q", r.config.Source, conn.SystemID, conn.Database, r.config.Publication), nil
}

// checkContinuity checks that this is the stream the checkpoint belongs to.
func (s *session) checkContinuity(ctx context.Context, checkpoint state.Checkpoint, slot *catalog.Slot) error {
	before, now := checkpoint.Source, s.identity
	switch {
	case before.SystemID != now.SystemID:
		return newForeignGap("the checkpoint is from another cluster (system identifier %s; this one is %s)", before.SystemID, now.SystemID)
	case before.DatabaseID != now.DatabaseID:
		return newForeignGap("the checkpoint is from another database of this cluster")
	case slot == nil:
		return newGap(false, "slot %q is gone: it was dropped, or this is a promoted standby or a restored backup that lacks it", s.config.Slot)
	}
	if err := checkPublications(before.Publications, now.Publications); err != nil {
		return err
	}

	furthest := checkpoint.LSN
	for _, cursor := range checkpoint.Cursors {
		furthest = max(furthest, cursor.Passed.Commit)
	}
	return s.checkNotRewound(ctx, before.Timeline, furthest)
}

// checkMemory sees what the store cannot if it is in the source, and went back in time with it.
// What one relay has seen this way binds the others.
func (s *session) checkMemory(ctx context.Context, checkpoint state.Checkpoint) error {
	if err := checkNoLastingGap(checkpoint); err != nil {
		return err
	}
	err := s.compareWithPrevious(ctx, checkpoint)
	if gap, ok := errors.AsType[*gapError](err); ok {
		gap.Lasting = true
	}
	return err
}

func checkNoLastingGap(checkpoint state.Checkpoint) error {
	if gap := checkpoint.Gap; gap != nil && gap.Lasting {
		return &gapError{Gap: *gap, foreign: checkpoint.Source == nil}
	}
	return nil
}

func (s *session) compareWithPrevious(ctx context.Context, checkpoint state.Checkpoint) error {
	last := s.previous
	switch {
	case last == nil:
		return nil
	case checkpoint.Source == nil && !checkpoint.AfterGap:
		return newForeignGap("the checkpoint has vanished: the database or the state store was replaced")
	case last.history != checkpoint.History:
		return nil
	case last.identity.Timeline == s.identity.Timeline && checkpoint.LSN < last.saved.LSN:
		return newGap(false, "the checkpoint has gone back from %s to %s: the state store was restored from a backup", last.saved.LSN, checkpoint.LSN)
	}
	var furthest change.LSN
	for _, l := range s.lanes {
		furthest = max(furthest, l.Cursor().Passed.Commit)
	}
	return s.checkNotRewound(ctx, last.identity.Timeline, furthest)
}

// checkNotRewound checks that the server still has what was streamed on a timeline.
func (s *session) checkNotRewound(ctx context.Context, timeline int32, furthest change.LSN) error {
	if timeline != s.identity.Timeline {
		fork, related, err := s.conn.ForkedAt(ctx, timeline)
		if err != nil {
			return err
		} else if !related || furthest > fork {
			return newGap(false, "the server's timeline %d does not contain the checkpoint, %s on timeline %d", s.identity.Timeline, furthest, timeline)
		}
	}
	end, err := s.catalog.WALEnd(ctx)
	if err == nil && furthest > end {
		return newGap(false, "the server's WAL ends at %s, before the checkpoint at %s: it was restored from a backup", end, furthest)
	}
	return err
}

func (s *session) checkNotAhead(checkpoint state.Checkpoint, slot *catalog.Slot) error {
	if checkpoint.Source != nil && slot.Confirmed > checkpoint.LSN {
		return newGap(false, "slot %q is at %s, ahead of the checkpoint at %s: it was recreated, advanced or read by something else",
			s.config.Slot, slot.Confirmed, checkpoint.LSN)
	}
	return nil
}

func checkPublications(before, now map[string]uint32) error {
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if now[name] != before[name] {
			return newGap(true, "publication %q was dropped or recreated, or CDC_PUBLICATION_NAME has changed", name)
		}
	}
	return nil
}
