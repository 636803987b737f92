package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/health"
	"github.com/walrelay/walrelay/pkg/relay/internal/pipeline"
	"github.com/walrelay/walrelay/pkg/relay/internal/resync"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
	"github.com/walrelay/walrelay/pkg/relay/internal/tables"
)

// Status is a pipeline as the databases know it, whether or not a relay is running.
type Status struct {
	Checkpoint state.Checkpoint
	// Gaps says which changes may have been missed, in the words that readiness uses.
	Gaps   []string
	Copies []health.Copy
	// Source is the source's state, unless SourceError is set.
	Source      source.State
	SourceError error
}

// ReadStatus reads the state store and the source. Only the store has to answer.
func ReadStatus(ctx context.Context, p *pipeline.Pipeline) (status Status, err error) {
	status.Checkpoint, err = p.Store.CheckpointIfAny(ctx)
	if err != nil {
		return Status{}, err
	}
	if gap := status.Checkpoint.Gap; gap != nil {
		status.Gaps = append(status.Gaps, "the relay refuses to stream: "+gap.Cause)
	}
	if status.Checkpoint.History != "" {
		tableGaps, err := p.Store.TableGaps(ctx)
		if err != nil {
			return Status{}, err
		}
		p.AddRemedies(ctx, tableGaps)
		for _, gap := range tableGaps {
			status.Gaps = append(status.Gaps, tables.Describe(gap))
		}
	}
	for _, sink := range slices.Sorted(maps.Keys(status.Checkpoint.Steering)) {
		if gap := pipeline.GapOf(status.Checkpoint.Steering[sink]); gap != nil {
			status.Gaps = append(status.Gaps, fmt.Sprintf("sink %s %s: %s", sink, gap, health.SinkGapRemedy))
		}
	}
	ledger, err := p.Store.Ledger(ctx)
	if err != nil {
		return Status{}, err
	}
	p.AddRemedies(ctx, ledger.Gaps)
	status.Copies = judgeCopies(ledger, status.Checkpoint)
	status.Source, status.SourceError = p.Source.State(ctx)
	return status, nil
}

// judgeCopies gives each copy the state that a streaming relay reports.
func judgeCopies(ledger state.Ledger, checkpoint state.Checkpoint) []health.Copy {
	copies := resync.Judge(ledger).Copies
	for sink, steering := range checkpoint.Steering {
		copies = pipeline.WithSinkGap(copies, sink, pipeline.GapOf(steering))
	}
	return copies
}

// SchemaChanges returns the latest changes to routed tables, the newest first, and how many are on record.
func SchemaChanges(ctx context.Context, p *pipeline.Pipeline, limit int) (changes []change.SchemaChange, total int, err error) {
	exists, err := p.Store.Exists(ctx)
	if err != nil || !exists {
		return []change.SchemaChange{}, 0, err
	}
	return p.Store.SchemaChanges(ctx, limit)
}
