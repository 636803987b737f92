package relay

import (
	"context"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/health"
	"github.com/walrelay/walrelay/pkg/relay/internal/admin"
)

// Status is a pipeline as the databases know it, whether or not a relay is running.
type Status struct {
	// Checkpoint is zero if no relay has streamed yet.
	Checkpoint change.LSN
	SavedAt    time.Time
	Cursors    map[string]change.Position
	// PausedSinks says since when each of them has been paused.
	// StuckAt has the id of the event at which each failing sink last stopped.
	PausedSinks map[string]time.Time
	StuckAt     map[string]string
	// Gaps says which changes may have been missed.
	Gaps []string
	// Paused is set while the pipeline is prepared for an upgrade of PostgreSQL.
	Paused bool
	// Copies has the state of each table in each sink.
	Copies []health.Copy
	// The rest comes from the source, unless SourceError is set. Slot is nil if there is none.
	SourceError error
	WALEnd      change.LSN
	Slot        *SlotStatus
	// InBytes is set if the distance between two positions is bytes of WAL, which it is not with triggers.
	InBytes bool
}

// SlotStatus is the replication slot's state, or that of the triggers' log.
type SlotStatus struct {
	Active bool
	// Restart is the oldest WAL that it, or a temporary copy of it, keeps.
	Confirmed, Restart change.LSN
	// Invalidated is why the server gave it up, if it did.
	Invalidated string
}

// Status reads the state store and the slot.
func (r *Relay) Status(ctx context.Context) (status Status, err error) {
	read, err := admin.ReadStatus(ctx, r.pipeline)
	if err != nil {
		return status, err
	}
	status = Status{
		Checkpoint:  read.Checkpoint.LSN,
		SavedAt:     read.Checkpoint.SavedAt,
		Cursors:     map[string]change.Position{},
		PausedSinks: map[string]time.Time{},
		StuckAt:     map[string]string{},
		Gaps:        read.Gaps,
		Paused:      read.Checkpoint.Upgrade() != nil,
		Copies:      read.Copies,
		SourceError: read.SourceError,
		WALEnd:      read.Source.End,
	}
	_, status.InBytes = r.pipeline.Source.BytesBetween(read.Source.Oldest, read.Source.End)
	for sink, cursor := range read.Checkpoint.Cursors {
		status.Cursors[sink] = cursor.Passed
	}
	for sink, steering := range read.Checkpoint.Steering {
		if steering.IsPaused() {
			status.PausedSinks[sink] = steering.PausedAt
		}
		if steering.Stuck != nil {
			status.StuckAt[sink] = steering.Stuck.Event
		}
	}
	if slot := read.Source; slot.Exists {
		status.Slot = &SlotStatus{Active: slot.InUse, Confirmed: slot.Confirmed, Restart: slot.Oldest, Invalidated: slot.Invalidated}
	}
	return status, nil
}

// SchemaChanges returns the latest changes to routed tables, the newest first, and how many are on record.
func (r *Relay) SchemaChanges(ctx context.Context, limit int) (changes []change.SchemaChange, total int, err error) {
	return admin.SchemaChanges(ctx, r.pipeline, limit)
}
