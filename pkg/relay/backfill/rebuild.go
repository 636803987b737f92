package backfill

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/walrelay/walrelay/pkg/internal/pause"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/route"
)

// Rebuild has the relay replace one of a sink's indexes with a freshly filled one, and works off requests until that is done.
// It joins a rebuild that is under way. If ctx ends first the rebuild goes on, and any job can fill it.
func (c *Client) Rebuild(ctx context.Context, sink, index string, job Job) error {
	if err := c.RequestRebuild(ctx, sink, index); err != nil {
		return err
	}
	job = job.withDefaults()
	ctx, stop := c.sender.WhileRelayStreams(ctx, job.RelayWait)
	defer stop()
	err := c.followRebuild(ctx, sink, index, job)
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("the rebuild is not finished, and goes on when this is run again: %w", context.Cause(ctx))
	}
	return err
}

// RequestRebuild is Rebuild without the work, which it leaves to the jobs.
func (c *Client) RequestRebuild(ctx context.Context, sink, index string) error {
	if _, err := c.sender.Publications(ctx); err != nil {
		return err
	}
	if err := c.checkRebuildable(ctx, sink, index); err != nil {
		return err
	}
	return c.store.RequestRebuild(ctx, sink, index)
}

// checkRebuildable goes by what the relay has recorded, since a job need not have the sinks' settings.
func (c *Client) checkRebuildable(ctx context.Context, sink, index string) error {
	ledger, err := c.store.Ledger(ctx)
	if err != nil {
		return err
	}
	var sinks, indexes []string
	for _, copied := range ledger.Copies {
		if copied.Away {
			continue
		}
		sinks = append(sinks, copied.Sink)
		if copied.Sink == sink && copied.Basis.Index != "" {
			indexes = append(indexes, copied.Basis.Index)
		}
	}
	switch {
	case len(sinks) == 0:
		return errors.New("the relay has recorded no table in any sink: start a relay of this version that takes some, and run this again")
	case !slices.Contains(sinks, sink):
		return fmt.Errorf("no sink named %q takes any table: the sinks are %q", sink, distinct(sinks))
	case len(indexes) == 0:
		return fmt.Errorf("sink %s has no indexes that it can rebuild: "+
			"to send it every row again, run `backfill-job --all --sink %[1]s`", sink)
	case !slices.Contains(indexes, index):
		return fmt.Errorf("sink %s writes to no index named %q: its indexes are %q", sink, index, distinct(indexes))
	default:
		return nil
	}
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// followRebuild works whenever the rebuild has rows to send, and returns when it has ended or needs someone's help.
func (c *Client) followRebuild(ctx context.Context, sink, index string, job Job) error {
	var lastNote string
	for {
		checkpoint, err := c.store.Checkpoint(ctx)
		if err != nil {
			return err
		}
		r, err := c.readRebuild(ctx, sink, index)
		switch {
		case err != nil:
			return err
		case r.Active() && checkpoint.Steering[sink].IsPaused():
			return fmt.Errorf("sink %s is paused, so the rebuild of index %s goes on only after `relay resume`", sink, index)
		case r.State == state.Done:
			c.awaitRemoval(ctx, r, job.RelayWait)
			return nil
		case r.State == state.Canceled:
			return fmt.Errorf("the rebuild of index %s was canceled", index)
		case !r.Active():
			return fmt.Errorf("the rebuild of index %s failed: %s", index, r.Note)
		case r.Parked > 0 && r.Note != "":
			return fmt.Errorf("the rebuild of index %s is not finished: %s", index, r.Note)
		case slices.Contains(r.BackfillStates, state.Failed):
			return fmt.Errorf("a backfill of index %s has failed: `backfill-job status` says why; "+
				"mend that, and run this again once the relay has retried it, or after `backfill-job cancel` to start over", index)
		case slices.Contains(r.BackfillStates, state.Pending), slices.Contains(r.BackfillStates, state.Running):
			if _, err := c.Work(ctx, job); err != nil {
				return err
			}
		case r.Note != lastNote && r.Note != "":
			c.log.Warn("the rebuild is held up", "reason", r.Note)
		}
		lastNote = r.Note
		if err := pause.For(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}

// awaitRemoval waits a while for the relay to delete the index that was replaced.
func (c *Client) awaitRemoval(ctx context.Context, r state.Rebuild, patience time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for pause.For(ctx, 50*time.Millisecond) == nil {
		now, err := c.readRebuild(ctx, r.Sink, r.Index)
		if err == nil && (now.Shadow == "" || now.Shadow != r.Shadow) {
			return
		}
	}
	c.log.Warn("the relay has yet to delete the old index, and keeps trying: its log says why", "index", r.Shadow)
}

func (c *Client) readRebuild(ctx context.Context, sink, index string) (state.Rebuild, error) {
	rebuilds, err := c.store.Rebuilds(ctx)
	if err != nil {
		return state.Rebuild{}, err
	}
	for _, r := range rebuilds {
		if r.Sink == sink && r.Index == index {
			return r, nil
		}
	}
	return state.Rebuild{}, errors.New("the rebuild is no longer in the state store")
}

// cancelRebuilds cancels the rebuilds of the indexes that the tables go to, or of all if none is named. It lists those indexes' tables.
func (c *Client) cancelRebuilds(ctx context.Context, tables []string) (canceled []string, err error) {
	ledger, err := c.store.Ledger(ctx)
	if err != nil {
		return nil, err
	}
	for _, r := range ledger.Rebuilds {
		var inIndex []string
		chosen := len(tables) == 0
		for _, copied := range ledger.Copies {
			if copied.Sink == r.Sink && copied.Basis.Index == r.Index && !copied.Away {
				inIndex = append(inIndex, copied.Table.String())
				chosen = chosen || slices.ContainsFunc(tables, func(name string) bool { return route.Names(copied.Table, name) })
			}
		}
		if !chosen || !r.Active() {
			continue
		}
		ended, err := c.store.CancelRebuild(ctx, r)
		if err != nil {
			return canceled, err
		}
		if ended {
			canceled = append(canceled, distinct(inIndex)...)
		}
	}
	return canceled, nil
}
