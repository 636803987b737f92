package relay

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/walrelay/walrelay/pkg/internal/postgres"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
	"github.com/walrelay/walrelay/pkg/relay/internal/chunk"
	"github.com/walrelay/walrelay/pkg/relay/internal/schema"
	"github.com/walrelay/walrelay/pkg/relay/internal/tables"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// acquire takes the slot, which is the lock between relays, and then a term,
// which fences whoever held it before.
func (r *Relay) acquire(ctx context.Context) (_ *session, err error) {
	if err := r.repairLateWrites(ctx); err != nil {
		return nil, err
	}
	s, err := r.look(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.checkServer(); err != nil {
		return nil, sinks.Fatal(err)
	}
	if r.capture != nil {
		if err := s.acquireLog(ctx); err != nil {
			return nil, err
		}
		return s, nil
	}
	if s.conn, err = r.connect(ctx); err != nil {
		return nil, err
	}
	s.stream = s.conn
	defer func() {
		if err != nil {
			s.conn.Close()
		}
	}()

	if err := s.checkRules(ctx); err != nil {
		return nil, err
	}
	if err := s.prepare(ctx); err != nil {
		return nil, err
	}
	err = s.startStream(ctx, s.conn, r.config.Slot, s.start)
	if postgres.HasCode(err, postgres.ObjectInUse) {
		return nil, ErrStandby
	} else if err != nil {
		return nil, err
	}
	if err := s.takeTerm(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *session) checkServer() error {
	server := s.server
	if server.Version < 140000 {
		return fmt.Errorf("the server is PostgreSQL %d: upgrade it to 14 or later", server.Version/10000)
	}
	if s.capture != nil {
		return nil
	} else if server.WALLevel != "logical" {
		return fmt.Errorf("wal_level is %q: run ALTER SYSTEM SET wal_level = logical and restart PostgreSQL", server.WALLevel)
	}
	return s.checkEncoding()
}

func (s *session) checkEncoding() error {
	if s.config.Source != PGOutput && s.server.Encoding != "UTF8" && s.server.Encoding != "SQL_ASCII" {
		return fmt.Errorf("%s does not convert the database's encoding, %s: use CDC_SOURCE=pgoutput", s.config.Source, s.server.Encoding)
	}
	return nil
}

func (s *session) publicationNames() []string {
	return slices.Sorted(maps.Keys(s.identity.Publications))
}

// prepare checks that an old pipeline can go on, or sets up a new one.
func (s *session) prepare(ctx context.Context) error {
	// Read first, so that whatever another relay made before its checkpoint is seen too.
	checkpoint, err := s.store.CheckpointIfAny(ctx)
	if err != nil {
		return err
	}
	slot, err := s.catalog.Slot(ctx, s.config.Slot)
	if err != nil {
		return err
	}
	publications, err := s.readPublications(ctx)
	if err != nil {
		return err
	}
	s.identify(publications)
	if err := s.checkPlugin(slot); err != nil {
		return err
	}
	if checkpoint.Source != nil {
		// The sinks too, so that a standby that could not take over fails its rollout.
		if err := cmp.Or(s.checkContinuity(ctx, checkpoint, slot), s.checkSinks(checkpoint)); err != nil {
			return err
		}
	}
	if err := s.checkMemory(ctx, checkpoint); err != nil {
		return err
	}
	if slot != nil {
		if err := s.checkSlot(slot); err != nil {
			return err
		}
		s.enableFailover(ctx, slot)
	}
	if checkpoint.Source == nil {
		return s.provision(ctx, len(publications) > 0, slot != nil)
	}
	s.start = s.sharedStart(checkpoint)
	return nil
}

// enableFailover is for a slot that was adopted, or made before an upgrade to 17.
func (s *session) enableFailover(ctx context.Context, slot *catalog.Slot) {
	if slot.Failover || !s.server.HasFailoverSlots() {
		return
	}
	if err := s.conn.EnableFailover(ctx, s.config.Slot); err != nil {
		s.log.Warn("the slot will not survive a failover", "error", err)
	}
}

func (s *session) identify(publications catalog.Publications) {
	s.identity = state.Source{
		Kind: string(s.config.Source), SystemID: s.conn.SystemID, Timeline: s.conn.Timeline, DatabaseID: s.server.DatabaseID, Publications: publications.IDs(),
	}
}

func (s *session) checkPlugin(slot *catalog.Slot) error {
	if slot != nil && slot.Plugin != string(s.config.Source) {
		return sinks.Fatal(fmt.Errorf("slot %q is for %s, not %s: set CDC_SOURCE to match it, or choose another CDC_SLOT_NAME",
			s.config.Slot, slot.Plugin, s.config.Source))
	}
	return nil
}

func (s *session) checkSlot(slot *catalog.Slot) error {
	switch name := s.config.Slot; {
	case slot.DatabaseID != s.server.DatabaseID:
		return sinks.Fatal(fmt.Errorf("slot %q belongs to another database of this server: choose another CDC_SLOT_NAME", name))
	case slot.Invalidated != "":
		return newGap(true, "the server has invalidated slot %q (%s; see max_slot_wal_keep_size)", name, slot.Invalidated)
	case slot.HolderPID != 0:
		return ErrStandby
	default:
		return nil
	}
}

// provision makes the publication before anything else: a slot can never get
// past a change made while its publication did not exist.
func (s *session) provision(ctx context.Context, hasPublication, hasSlot bool) error {
	if !hasSlot && s.config.RequireSlot {
		return sinks.Fatal(fmt.Errorf("slot %q does not exist and CDC_AUTO_CREATE_SLOT is false: "+
			"run SELECT pg_create_logical_replication_slot('%[1]s', '%s')", s.config.Slot, s.config.Source))
	}
	if !hasPublication {
		if s.config.RequirePublication {
			return sinks.Fatal(fmt.Errorf("publication %q does not exist and CDC_AUTO_CREATE_PUBLICATION is false: "+
				"create it, before the slot, with CREATE PUBLICATION", s.config.Publication))
		}
		if err := s.publisher.Create(ctx, s.server); err != nil {
			return err
		}
		publications, err := s.readPublications(ctx)
		if err != nil {
			return err
		} else if len(publications) == 0 {
			return fmt.Errorf("publication %q was not created", s.config.Publication)
		}
		s.identity.Publications = publications.IDs()
		s.log.Info("created the publication", "publication", s.config.Publication, "all_tables", publications[0].AllTables)
	}
	if err := s.store.Migrate(ctx); err != nil {
		return err
	}
	if s.config.Source == Decoderbufs {
		if err := s.catalog.CreateMarkTable(ctx); err != nil {
			return err
		}
	}
	if hasSlot {
		s.log.Info("adopting a slot that has no checkpoint", "slot", s.config.Slot)
		return nil
	}
	if err := s.store.ExpectFreshSlot(ctx); err != nil {
		return err
	}
	s.log.Info("creating the slot", "slot", s.config.Slot)
	return s.catalog.CreateSlot(ctx, s.config.Slot, string(s.config.Source), s.server.HasFailoverSlots(), s.log)
}

// takeTerm runs once the slot is ours, when nobody else can move it.
func (s *session) takeTerm(ctx context.Context) error {
	slot, err := s.slot(ctx)
	if err != nil {
		return err
	}
	if slot == nil {
		return errSlotLost
	}
	checkpoint, err := s.store.Checkpoint(ctx)
	if err != nil {
		return err
	}
	if err := cmp.Or(s.checkNotAhead(checkpoint, slot), s.checkSinks(checkpoint)); err != nil {
		return err
	}
	walEnd, err := s.catalog.WALEnd(ctx)
	if err != nil {
		return err
	}
	s.walEnd.Store(uint64(walEnd))

	var names []string
	for _, l := range s.lanes {
		names = append(names, l.Name)
	}
	if s.term, s.saved, err = s.store.TakeTerm(ctx, s.identity, slot.Confirmed, names); err != nil {
		return err
	}
	if gap := s.saved.Gap; gap != nil { // recorded since the checks
		return &gapError{Gap: *gap}
	}
	// Stdout's reader is gone with its process, so nobody waits for what it missed.
	if _, stale := s.saved.Cursors[stdoutName]; stale && !slices.Contains(names, stdoutName) {
		if err := s.store.ForgetSink(ctx, stdoutName); err != nil {
			return err
		}
	}
	s.history, s.afterGap = s.saved.History, s.saved.AfterGap
	for _, l := range s.lanes {
		l.Resume(s.saved.History, s.saved.Cursors[l.Name], s.previous == nil || s.previous.term.Number+1 != s.term.Number)
	}
	s.tenure.term, s.tenure.written, s.previous = s.term, map[documents]time.Time{}, s
	s.unseen = chunk.NewUnseen(s.saved.Unseen, walEnd)
	if s.watcher, err = tables.Watch(ctx, s.publisher, s.store, s.term); err != nil {
		return err
	}
	shapes, err := s.store.Shapes(ctx)
	if err != nil {
		return err
	}
	s.schema = schema.NewTracker(shapes, s.routed)
	return s.checkTables(ctx) // before any row flows, so that masks know the columns and backfills are on record
}
