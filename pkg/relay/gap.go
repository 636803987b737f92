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
	"github.com/walrelay/walrelay/pkg/relay/internal/trigger"
	"github.com/walrelay/walrelay/pkg/sinks"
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

// resync accepts a gap unasked, if it is in this pipeline's own slot or
// publication. Any other may well be a wrong setting, and is the user's to judge.
func (r *Relay) resync(ctx context.Context, gap *gapError) (resynced bool, err error) {
	checkpoint, err := r.store.CheckpointIfAny(ctx)
	if err != nil || gap.foreign || checkpoint.Source != nil && !r.sameSettings(checkpoint.Source) {
		return false, err
	}
	r.log.Warn("changes may have been missed; starting afresh with a backfill", "cause", gap.Cause)
	return true, r.startHistory(ctx, gap.Gap)
}

func (r *Relay) sameSettings(was *state.Source) bool {
	return was.Kind == string(r.config.Source) && (r.config.Source != PGOutput || was.Publications[r.config.Publication] != 0)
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

	if gap := checkpoint.Gap; gap != nil && gap.Lasting {
		return &gapError{Gap: *gap}
	}
	furthest := checkpoint.LSN
	for _, cursor := range checkpoint.Cursors {
		furthest = max(furthest, cursor.Passed.Commit)
	}
	if err := s.checkNotRewound(ctx, before.Timeline, furthest); err != nil {
		return err
	}
	err := s.checkMemory(ctx, checkpoint)
	if gap, ok := errors.AsType[*gapError](err); ok {
		gap.Lasting = true
	}
	return err
}

// checkMemory sees what the store cannot if it is in the source, and went back in time with it.
func (s *session) checkMemory(ctx context.Context, checkpoint state.Checkpoint) error {
	last := s.previous
	if last == nil || last.history != checkpoint.History {
		return nil
	} else if last.identity.Timeline == s.identity.Timeline && checkpoint.LSN < last.saved.LSN {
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

func checkPublications(before, now map[string]uint32) error {
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if now[name] != before[name] {
			return newGap(true, "publication %q was dropped or recreated, or CDC_PUBLICATION_NAME has changed", name)
		}
	}
	return nil
}

// stdoutName is the one sink that may come and go.
const stdoutName = "stdout"

// checkSinks refuses to move the slot past what a missing sink has yet to get.
func (r *Relay) checkSinks(checkpoint state.Checkpoint) error {
	for _, name := range slices.Sorted(maps.Keys(checkpoint.Cursors)) {
		if name != stdoutName && r.laneNamed(name) == nil {
			return sinks.Fatal(&MissingSinkError{Sink: name})
		}
	}
	return nil
}

// Forget deletes a sink's cursor, so that the pipeline may run without it.
func (r *Relay) Forget(ctx context.Context, sink string) error {
	checkpoint, err := r.store.CheckpointIfAny(ctx)
	if err != nil {
		return err
	}
	if _, known := checkpoint.Cursors[sink]; !known {
		return fmt.Errorf("slot %q has no cursor for a sink named %q; it has %q",
			r.config.Slot, sink, slices.Sorted(maps.Keys(checkpoint.Cursors)))
	}
	return r.store.ForgetSink(ctx, sink)
}

// AcceptGap gives up the changes that the relay has reported missing, and
// returns the reports. After an ErrGap the next Run starts a new history, on a
// new slot if the old one is of no more use. With no gap it changes nothing.
func (r *Relay) AcceptGap(ctx context.Context) (accepted []string, err error) {
	checkpoint, err := r.store.CheckpointIfAny(ctx)
	if err != nil || checkpoint.History == "" {
		return nil, err
	}
	if checkpoint.Gap != nil {
		target, err := r.target(ctx)
		if err == nil && target == checkpoint.Gap.Target {
			accepted, err = []string{checkpoint.Gap.Cause}, r.startHistory(ctx, *checkpoint.Gap)
		}
		if err != nil {
			return nil, err
		}
	}
	gaps, err := r.store.TableGaps(ctx)
	for _, gap := range gaps {
		if err := r.store.ClearTableGap(ctx, gap.Table); err != nil {
			return accepted, err
		}
		accepted = append(accepted, fmt.Sprintf("table %s %s", gap.Table, gap.Cause))
	}
	return accepted, err
}

func (r *Relay) startHistory(ctx context.Context, gap state.Gap) error {
	switch slot, err := r.slot(ctx); {
	case err != nil:
		return err
	case slot != nil && slot.Active:
		return r.errInUse(slot, "stop what is reading it first")
	}
	var err error
	if r.capture != nil {
		err = r.restartLog(ctx)
	} else if gap.EndsSlot {
		err = r.newCatalog().DropSlot(ctx, r.config.Slot)
	}
	if err != nil {
		return err
	}
	return r.store.StartHistory(ctx)
}

func (r *Relay) errInUse(slot *catalog.Slot, remedy string) error {
	if r.capture != nil {
		return fmt.Errorf("a relay is reading the log: %s, or wait %s if it was killed", remedy, trigger.Lease)
	}
	return fmt.Errorf("slot %q is in use by server process %d: %s", r.config.Slot, slot.HolderPID, remedy)
}
