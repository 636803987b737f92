package slot

import (
	"context"
	"slices"

	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
)

// Teardown implements source.Admin.
func (s *Source) Teardown(ctx context.Context, view source.View, checkpoint state.Checkpoint) (plan source.Teardown, err error) {
	keptSlot, err := s.planSlot(ctx, &plan, view, checkpoint)
	if err != nil {
		return plan, err
	}
	hasTrailer, err := s.hasTrailer(ctx)
	if err != nil {
		return plan, err
	}
	if hasTrailer {
		plan.Add(s.CloseWindow, "drop slot %q, which keeps the replay window", s.trailer())
	}
	if err := s.planPublications(ctx, &plan, view, checkpoint, keptSlot); err != nil {
		return plan, err
	}
	watch, err := s.writeWatch().functionID(ctx)
	if err != nil {
		return plan, err
	}
	if watch != 0 && checkpoint.Upgrade() == nil {
		plan.Add(s.ClearUpgrade, "remove the triggers that an upgrade has left")
	}
	if checkpoint.Source != nil && checkpoint.Source.Kind == source.Decoderbufs {
		drop := func(ctx context.Context) error {
			return view.Catalog.DropMarkTable(ctx, source.Decoderbufs, s.config.Name)
		}
		plan.Add(drop, "drop the table walrelay.marks, unless another slot uses it")
	}
	return plan, nil
}

// planSlot reports whether it leaves a slot in place.
func (s *Source) planSlot(ctx context.Context, plan *source.Teardown, view source.View, checkpoint state.Checkpoint) (bool, error) {
	name := s.config.Name
	slot, err := view.Catalog.Slot(ctx, name)
	if err != nil || slot == nil {
		return false, err
	}
	if slot.Active {
		return false, s.errInUse(slot, "stop the relay and its standbys first")
	}
	// A slot that is ahead of the checkpoint was made anew, or is being read, by something else.
	untouched := source.CheckNotAhead(name, checkpoint, slot.Confirmed) == nil
	if checkpoint.MadeSlot && slot.DatabaseID == view.Server.DatabaseID && untouched {
		plan.Add(func(ctx context.Context) error { return view.Catalog.DropSlot(ctx, name) }, "drop slot %q", name)
		return false, nil
	}
	plan.Note("keep slot %q, which this pipeline did not make; it holds WAL until you run SELECT pg_drop_replication_slot('%[1]s');", name)
	return true, nil
}

func (s *Source) planPublications(
	ctx context.Context, plan *source.Teardown, view source.View, checkpoint state.Checkpoint, keptSlot bool,
) error {
	owned, otherSlots, err := view.Catalog.PublicationsOf(ctx, s.config.Name)
	if err != nil {
		return err
	}
	// A trailing slot is read with the publications of the slot that it trails.
	trailers := map[string]bool{s.trailer(): true}
	for _, slot := range otherSlots {
		trailers[trailerOf(slot)] = true
	}
	readers := slices.DeleteFunc(otherSlots, func(slot string) bool { return trailers[slot] || !s.mayRead(ctx, slot, owned) })
	if keptSlot {
		readers = append(readers, s.config.Name)
	}
	for _, name := range owned {
		if len(readers) > 0 {
			plan.Note("keep publication %q, which slot %q may need; if it does not, run DROP PUBLICATION %s;",
				name, readers[0], quote(name))
			continue
		}
		plan.Add(func(ctx context.Context) error { return view.Catalog.DropPublication(ctx, name) }, "drop publication %q", name)
	}
	if streamed := checkpoint.Source; streamed != nil && len(owned) == 0 && len(streamed.Publications) > 0 {
		plan.Note("keep publication %q, which this pipeline did not make", streamed.PublicationNames()[0])
	}
	return nil
}

// mayRead reports whether another slot could be read with any of the publications.
// The server does not record that, so the answer is yes unless our own store knows better.
func (s *Source) mayRead(ctx context.Context, slot string, publications []string) bool {
	theirs, _ := s.config.Store.SourceOf(ctx, slot)
	if theirs == nil {
		return true
	}
	return slices.ContainsFunc(publications, func(name string) bool { return theirs.Publications[name] != 0 })
}
