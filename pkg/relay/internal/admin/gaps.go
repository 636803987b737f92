package admin

import (
	"context"
	"fmt"
	"slices"

	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/pipeline"
	"github.com/walrelay/walrelay/pkg/relay/internal/resync"
)

// AcceptGap gives up the changes that a relay has reported missing, and returns the reports.
func AcceptGap(ctx context.Context, p *pipeline.Pipeline) (accepted []string, err error) {
	checkpoint, err := p.Store.CheckpointIfAny(ctx)
	if err != nil || checkpoint.History == "" {
		return nil, err
	}
	if checkpoint.Gap != nil {
		accepted, err = acceptPipelineGap(ctx, p, *checkpoint.Gap)
		if err != nil {
			return nil, err
		}
	}
	gaps, err := p.Store.TableGaps(ctx)
	if err != nil {
		return accepted, err
	}
	for _, gap := range gaps {
		if err := p.Store.ClearTableGap(ctx, gap.Table); err != nil {
			return accepted, err
		}
		accepted = append(accepted, fmt.Sprintf("table %s %s", gap.Table, gap.Cause))
	}
	for _, sink := range p.Destinations.Names() {
		if checkpoint.Steering[sink].Gap == nil {
			continue
		}
		report, err := AcceptSinkGap(ctx, p, sink)
		if err != nil {
			return accepted, err
		}
		accepted = append(accepted, report)
	}
	stale, err := acceptDefects(ctx, p)
	return append(accepted, stale...), err
}

// acceptDefects leaves as they are the documents that nothing is mending.
func acceptDefects(ctx context.Context, p *pipeline.Pipeline) (accepted []string, err error) {
	ledger, err := p.Store.Ledger(ctx)
	if err != nil {
		return nil, err
	}
	for _, d := range resync.Unattended(ledger) {
		if err := p.Store.Resolve(ctx, d, state.Accepted); err != nil {
			return accepted, err
		}
		accepted = append(accepted, fmt.Sprintf("table %s stays as it is in sink %s: %s", ledger.Copies[d.CopyID].Table, d.Sink, d.Cause))
	}
	slices.Sort(accepted)
	return accepted, nil
}

// acceptPipelineGap leaves alone a gap that a relay with other settings has met, since those may have been mistyped.
func acceptPipelineGap(ctx context.Context, p *pipeline.Pipeline, gap state.Gap) (accepted []string, err error) {
	target, err := p.Source.Target(ctx)
	if err != nil {
		return nil, err
	}
	if target != gap.Target && !gap.Lasting {
		return nil, nil
	}
	return []string{gap.Cause}, p.StartHistory(ctx, gap)
}
