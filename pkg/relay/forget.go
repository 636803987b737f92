package relay

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// MissingSinkError means that changes are waiting for a destination that is not in the Config.
type MissingSinkError struct {
	// Sink is its name, if it has a cursor. Otherwise Listener is that of a listener with events.
	Sink, Listener string
}

func (e *MissingSinkError) Error() string {
	if e.Sink == "" {
		return fmt.Sprintf("listener %s has events in the log but is not in the settings: restore it", e.Listener)
	}
	return fmt.Sprintf("sink %s has a cursor but is not in the settings, and would miss changes: restore its settings, or run `relay forget %[1]s`", e.Sink)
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
