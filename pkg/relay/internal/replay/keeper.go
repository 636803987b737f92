// Package replay keeps the window of changes that can be sent again, and picks one replay's changes out of a stream.
package replay

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/pause"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/chore"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
)

const (
	lookInterval = time.Second
	// budgetLookInterval is short, because the WAL grows unchecked between two looks.
	budgetLookInterval = 200 * time.Millisecond

	overBudget = "older changes were given up to stay within `Config.WALBudget`"
)

// Keeper moves the replay window along, for one session. Every change to the source
// follows a write under the term, so a relay that has been replaced makes none.
type Keeper struct {
	// Length and Budget are 0 if they are off.
	Length time.Duration
	Budget uint64

	Window source.Window
	Store  *state.Store
	Term   *state.Term
	Log    *slog.Logger
	// PromptRecycling gives the server a point from which a slot need keep no earlier WAL.
	PromptRecycling func(context.Context) error
	// Interrupt ends the streams of the running replays, which may keep WAL that the window has given up.
	Interrupt func()

	// waypoints is the store's list. It is nil until that has been read.
	waypoints []state.Waypoint
	// lostBecause is why the last window was given up, until there is a new one.
	lostBecause string
	// shrunkAt is the newest waypoint when the window was last shrunk.
	shrunkAt  time.Time
	prompting chore.Outcome
}

// Run keeps the window until ctx is done. Without a window it returns nil, once it has removed any earlier one.
// It goes on through every failure, because the pipeline does not depend on it.
func (k *Keeper) Run(ctx context.Context) error {
	step, activity := k.look, "keeping the replay window"
	if k.Length == 0 {
		step, activity = k.switchOff, "removing the replay window"
	}
	var outcome chore.Outcome
	for {
		err := step(ctx)
		if ctx.Err() != nil || errors.Is(err, state.ErrFenced) {
			return err
		}
		outcome.Record(k.Log, activity, err)
		if err == nil && k.Length == 0 {
			return nil
		}
		wait := lookInterval
		if err != nil {
			k.waypoints = nil // The failed step may have changed them.
		} else if k.Budget > 0 {
			wait = budgetLookInterval
		}
		if err := pause.For(ctx, wait); err != nil {
			return err
		}
	}
}

func (k *Keeper) switchOff(ctx context.Context) error {
	return k.close(ctx, "`Config.ReplayWindow` was switched off")
}

func (k *Keeper) close(ctx context.Context, reason string) error {
	if err := k.Term.ClearWindow(ctx, reason); err != nil {
		return err
	}
	k.waypoints = nil
	k.Interrupt()
	return k.Window.CloseWindow(ctx)
}

func (k *Keeper) look(ctx context.Context) error {
	if k.waypoints == nil {
		if err := k.reload(ctx); err != nil {
			return err
		}
	}
	if len(k.waypoints) == 0 {
		return k.open(ctx)
	}
	reach, err := k.Window.Reach(ctx)
	if err != nil {
		return err
	}
	if cause := reach.Lacks(k.waypoints[0]); cause != "" {
		return k.startOver(ctx, "the window was lost: "+cause)
	}
	now, err := k.Window.Now(ctx)
	if err != nil {
		return err
	}

	last := k.waypoints[len(k.waypoints)-1]
	isDue := now.At.Sub(last.At) >= k.stride()
	if isDue || k.exceeds(last.Position, now, k.Budget/8) {
		if err := k.extend(ctx, now); err != nil {
			return err
		}
	}
	if k.exceeds(reach.KeptByReplays, now, k.Budget) {
		if err := k.shrink(ctx, now); err != nil {
			return err
		}
	}
	if !isDue || len(k.waypoints) == 0 {
		return nil
	}
	return k.trim(ctx, now)
}

// stride is the time between two moves of the window. They are few, because each has the server decode some WAL again.
func (k *Keeper) stride() time.Duration { return min(max(k.Length/60, time.Second), 5*time.Minute) }

// exceeds reports whether there is a budget, and more than some bytes of WAL have been written since a position.
func (k *Keeper) exceeds(from change.LSN, now state.Waypoint, bytes uint64) bool {
	return k.Budget > 0 && from+change.LSN(bytes) < now.Position
}

func (k *Keeper) reload(ctx context.Context) (err error) {
	k.waypoints, err = k.Store.Waypoints(ctx)
	return err
}

// open starts a window at the present. What an earlier history has left goes first.
func (k *Keeper) open(ctx context.Context) error {
	if err := k.close(ctx, "the window was lost in a gap"); err != nil {
		return err
	}
	if err := k.Window.OpenWindow(ctx); err != nil {
		return err
	}
	start, err := k.Window.Now(ctx)
	if err != nil {
		return err
	}
	start.Note = k.lostBecause
	if err := k.Term.AddWaypoint(ctx, start); err != nil {
		return err
	}
	k.lostBecause = ""
	k.Log.Info("keeping changes for replays", "since", start.At, "window", k.Length.String())
	return nil
}

func (k *Keeper) startOver(ctx context.Context, reason string) error {
	k.Log.Warn("earlier changes can no longer be replayed; the replay window starts anew", "cause", reason)
	k.lostBecause = reason
	if err := k.close(ctx, reason); err != nil {
		return err
	}
	return k.open(ctx)
}

func (k *Keeper) extend(ctx context.Context, now state.Waypoint) error {
	// A window that is cut at this waypoint can free WAL only up to the prompt before it.
	if k.exceeds(k.waypoints[len(k.waypoints)-1].Position, now, k.Budget/8) {
		k.prompting.Record(k.Log, "prompting the server to recycle the replay window's WAL", k.PromptRecycling(ctx))
	}
	if err := k.Term.AddWaypoint(ctx, now); err != nil {
		return err
	}
	k.waypoints = append(k.waypoints, now)
	return nil
}

// trim lets go of what is older than the window's length, unless a replay needs it.
func (k *Keeper) trim(ctx context.Context, now state.Waypoint) error {
	if err := k.Term.TrimWindow(ctx, now.At.Add(-k.Length)); err != nil {
		return err
	}
	if err := k.reload(ctx); err != nil || len(k.waypoints) == 0 {
		return err
	}
	return k.Window.AdvanceWindow(ctx, k.waypoints[0].Position)
}

// shrink cuts the window down to half of the budget, which leaves room for the WAL that a slot keeps before its position.
// If that does not free enough in time, it gives up the whole window.
func (k *Keeper) shrink(ctx context.Context, now state.Waypoint) error {
	newest := k.waypoints[len(k.waypoints)-1]
	if newest.At.Equal(k.shrunkAt) {
		return nil // Too little has been written since the last try for another to do better.
	}
	k.shrunkAt = newest.At
	// The newest waypoint always fits, since look adds one for each eighth of the budget.
	first := slices.IndexFunc(k.waypoints, func(w state.Waypoint) bool { return !k.exceeds(w.Position, now, k.Budget/2) })
	start := k.waypoints[first]
	if first > 0 {
		start.Note = overBudget
		if err := k.Term.CutWindow(ctx, start); err != nil {
			return err
		}
		k.waypoints = k.waypoints[first:]
		k.Log.Warn("the replay window was shortened to stay within `Config.WALBudget`", "since", start.At)
	}
	k.Interrupt()

	advanceErr := k.free(ctx, start.Position)
	reach, err := k.Window.Reach(ctx)
	if err != nil {
		return err
	}
	// While the pipeline's own slot keeps as much, as it does for an open transaction, a new window would keep no less.
	if k.exceeds(reach.Kept, now, k.Budget) && reach.Kept < reach.Needed {
		return k.startOver(ctx, overBudget)
	}
	return advanceErr
}

// free advances the window twice, since a slot frees the WAL that one advance has passed only during the next.
func (k *Keeper) free(ctx context.Context, to change.LSN) error {
	const bytesASecond = 200 << 20
	ctx, cancel := context.WithTimeout(ctx, time.Duration(1+k.Budget/bytesASecond)*time.Second)
	defer cancel()
	if err := k.Window.AdvanceWindow(ctx, to); err != nil {
		return err
	}
	return k.Window.AdvanceWindow(ctx, to)
}
