package slot

import (
	"context"
	"fmt"
	"slices"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/postgres"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
)

// A slot does not go through an upgrade: it is read to its end and dropped, and made anew afterwards. pg_upgrade can
// carry one from 17 on, but refuses to if even an automatic ANALYZE has committed since it was last read.

// Seal implements source.Upgrader.
func (s *Source) Seal() source.Seal {
	w := s.writeWatch()
	return source.Seal{Pool: w.pool, Table: change.TableName{Schema: state.Schema, Name: w.name}}
}

// WatchWrites implements source.Upgrader.
func (s *Source) WatchWrites(ctx context.Context, view source.View, refuse bool) (change.LSN, error) {
	captured, err := s.capturedTables(ctx, view)
	if err != nil {
		return 0, err
	}
	if err := s.writeWatch().install(ctx, captured, refuse); err != nil {
		return 0, err
	}
	return view.Catalog.WALEnd(ctx)
}

// capturedTables lists the tables whose changes go to some sink, with their partitions.
func (s *Source) capturedTables(ctx context.Context, view source.View) ([]catalog.TableInfo, error) {
	all, err := view.Catalog.Tables(ctx)
	if err != nil {
		return nil, err
	}
	publications, err := s.Publications(ctx, view)
	if err != nil {
		return nil, err
	}
	published := publications.Roots(all)
	isTaken := source.Wanted(s.config.Demand)
	captured := map[uint32]bool{}
	for _, t := range all {
		captured[t.ID] = published[t.ID] != "" && isTaken(t) && !source.IsOwn(t.TableName)
	}
	return slices.DeleteFunc(all, func(t catalog.TableInfo) bool { return !captured[t.RootID] }), nil
}

// Written implements source.Upgrader.
func (s *Source) Written(ctx context.Context, view source.View) (written []change.TableName, err error) {
	captured, err := s.capturedTables(ctx, view)
	if err != nil {
		return nil, err
	}
	untouched, err := s.writeWatch().untouched(ctx)
	if err != nil {
		return nil, err
	}
	listed := map[change.TableName]bool{}
	for _, t := range captured {
		name := t.GoesBy(s.config.Demand.Gathers)
		if t.IsRoot() && !untouched[t.ID] && !listed[name] {
			listed[name] = true
			written = append(written, name)
		}
	}
	return written, nil
}

// Suspend implements source.Upgrader.
func (s *Source) Suspend(ctx context.Context) error {
	// The trailing slot goes second, so that a relay which is still stopping has nothing to copy it from again.
	err := s.NewCatalog().DropSlot(ctx, s.config.Name)
	if err == nil {
		err = s.CloseWindow(ctx)
	}
	if err != nil {
		return fmt.Errorf("%w: the pipeline is paused, so run this again, or run `relay upgrade cancel`", err)
	}
	return nil
}

// Resume implements source.Upgrader.
func (s *Source) Resume(
	ctx context.Context, view source.View, checkpoint state.Checkpoint, upgraded bool,
) (now state.Source, start change.LSN, err error) {
	if err := s.checkServer(view); err != nil {
		return now, 0, err
	}
	conn, err := s.dial(ctx)
	if err != nil {
		return now, 0, err
	}
	defer conn.Close()
	attempt := &candidate{source: s, view: view, conn: conn}
	now, err = attempt.Check(ctx, state.Checkpoint{})
	if err != nil {
		return now, 0, err
	}
	if err := attempt.checkResumable(ctx, checkpoint, upgraded); err != nil {
		return now, 0, err
	}
	if upgraded {
		if err := attempt.keepUpdatesWorking(ctx); err != nil {
			return now, 0, err
		}
	}

	slot, err := s.restoreSlot(ctx, view)
	if err != nil || slot.Confirmed <= checkpoint.LSN { // The pause was called off before the slot was dropped.
		return now, 0, err
	}
	return now, slot.Confirmed, nil
}

// checkResumable refuses a server that lacks a publication, or whose WAL would give events the ids of earlier ones.
func (c *candidate) checkResumable(ctx context.Context, checkpoint state.Checkpoint, upgraded bool) error {
	before, now := *checkpoint.Source, c.identity()
	furthest := max(checkpoint.LSN, checkpoint.Furthest())
	if !upgraded {
		if err := source.CheckPublications(before.Publications, now.Publications); err != nil {
			return err
		}
		return c.CheckContains(ctx, before.Timeline, furthest)
	}
	// pg_upgrade gives publications new OIDs, and goes on with the old cluster's positions on a timeline of its own.
	for _, name := range before.PublicationNames() {
		if now.Publications[name] == 0 {
			return source.NewGap("publication %q is gone", name)
		}
	}
	return c.CheckContains(ctx, now.Timeline, furthest)
}

// keepUpdatesWorking has the relay's own publication send stored generated columns if it must. From
// PostgreSQL 18 on, a table whose replica identity has one that is not published refuses updates and deletes.
func (c *candidate) keepUpdatesWorking(ctx context.Context) error {
	config, main := c.source.config, c.publications[0]
	if main.Owner != config.Name {
		return nil
	}
	tables, err := c.view.Catalog.Tables(ctx)
	if err != nil || !slices.ContainsFunc(tables, main.BreaksByGenerated) {
		return err
	}
	for _, publication := range c.publications {
		sql := publication.StoredColumnsSQL()
		if _, err := (postgres.Pinned{Pool: config.Pools.Source}).Exec(ctx, sql); err != nil {
			return fmt.Errorf("%w: have an administrator run %s", err, sql)
		}
	}
	return nil
}

// restoreSlot creates the slot, unless an earlier attempt has. Either will do, since the writes are still being watched.
func (s *Source) restoreSlot(ctx context.Context, view source.View) (*catalog.Slot, error) {
	config := s.config
	if err := view.Catalog.CreateSlot(ctx, config.Name, config.Plugin, view.Server.HasFailoverSlots(), config.Log); err != nil {
		return nil, err
	}
	slot, err := view.Catalog.Slot(ctx, config.Name)
	switch {
	case err != nil:
		return nil, err
	case slot == nil:
		return nil, fmt.Errorf("slot %q was dropped as soon as it was made: run this again", config.Name)
	case slot.Active:
		return nil, s.errInUse(slot, "stop what is reading it first")
	default:
		return slot, s.checkUsable(slot, view.Server)
	}
}

// ClearUpgrade implements source.Upgrader.
func (s *Source) ClearUpgrade(ctx context.Context) error {
	// Dropping the seal may wait for a lock, as for a dump's, and the application must not.
	if _, err := s.writeWatch().disarm(ctx); err != nil {
		return err
	}
	if err := s.Seal().Remove(ctx); err != nil {
		return err
	}
	return s.writeWatch().remove(ctx)
}
