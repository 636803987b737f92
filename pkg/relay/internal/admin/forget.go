package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/pipeline"
)

// Forget deletes a sink's cursor, so that the pipeline may run without it.
func Forget(ctx context.Context, p *pipeline.Pipeline, sink string) error {
	checkpoint, err := p.Store.CheckpointIfAny(ctx)
	if err != nil {
		return err
	}
	if _, known := checkpoint.Cursors[sink]; !known {
		others := slices.Sorted(maps.Keys(checkpoint.Cursors))
		return fmt.Errorf("slot %q has no cursor for a sink named %q; it has %q", p.Name, sink, others)
	}
	// A later sink of the same name must not inherit a pause or a gap.
	if _, steered := checkpoint.Steering[sink]; steered {
		if _, err := p.Store.Steer(ctx, sink, forgetSteering); err != nil {
			return err
		}
	}
	return p.Store.ForgetSink(ctx, sink)
}

func forgetSteering(steering *state.Steering) error {
	*steering = state.Steering{}
	return nil
}
