package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/postgres"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/chore"
	"github.com/walrelay/walrelay/pkg/relay/internal/feed"
	"github.com/walrelay/walrelay/pkg/relay/internal/pipeline"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
)

// farBehind is how much WAL the other lanes will not wait to have replayed.
const farBehind = 32 << 20

var errRejoined = errors.New("caught up with the shared stream")

// canFollow is false for a while after the source has refused a second stream.
func (e *Engine) canFollow() bool {
	return time.Since(time.Unix(e.followRefusedAt.Load(), 0)) > 10*time.Minute
}

// sharedStart chooses where the shared stream begins, or 0 for the checkpoint.
// A lane that is far behind the rest is left to catch up on its own.
func (e *Engine) sharedStart(checkpoint state.Checkpoint) change.LSN {
	var furthest change.LSN
	for _, w := range e.workers {
		furthest = max(furthest, checkpoint.Cursors[w.name].Passed.Commit)
	}
	if furthest <= checkpoint.LSN+farBehind || !e.canFollow() {
		return 0
	}
	start := furthest
	for _, w := range e.workers {
		if passed := checkpoint.Cursors[w.name].Passed.Commit; furthest-passed <= farBehind {
			start = min(start, passed)
		}
	}
	if !source.Restartable(start) {
		return 0
	}
	return start
}

// catchUp feeds an outlet from a stream of its own, until it can join the shared stream again.
func (s *session) catchUp(life lifetime, w *worker, outlet *feed.Outlet) (stop func(), err error) {
	stream, err := s.leader.Follow(life.streaming, w.lane.Restart(), w.lane.Log)
	if postgres.HasCode(err, postgres.LimitExceeded, postgres.TooManyConnections) {
		s.engine.followRefusedAt.Store(time.Now().Unix())
	}
	if err != nil {
		return nil, fmt.Errorf("restarting the stream for it to catch up, since a temporary slot is not to be had: %w", err)
	}

	ctx, cancel := context.WithCancel(w.lane.OwnWaits(life.streaming))
	context.AfterFunc(ctx, stream.Close)
	go func() {
		// Confirming the lane's progress keeps the stream alive, and lets the server recycle the WAL behind it.
		// If that fails, so does the read, which reports it.
		interval := min(s.leader.StatusInterval(), time.Second)
		_ = chore.Every(ctx, interval, func() error { return stream.Confirm(w.lane.Restart()) })
	}()

	done := make(chan struct{})
	go func() {
		defer close(done)
		defer cancel()
		err := stream.Read(ctx, s.knowledge(), s.watcher.Gathering(s.newFollower(ctx, w, outlet)))
		switch {
		case errors.Is(err, errRejoined):
			w.catchingUp.Store(false)
			w.lane.Log.Info(errRejoined.Error())
		case ctx.Err() == nil:
			life.stop(fmt.Errorf("catch up sink %s: %w", w.name, err))
		}
	}()
	return func() {
		cancel()
		<-done
	}, nil
}

func (s *session) newFollower(ctx context.Context, w *worker, outlet *feed.Outlet) *follower {
	f := &follower{ctx: ctx, hub: s.hub, outlet: outlet}
	plan := func(table *change.Table) feed.Plan {
		// The shared stream has counted these events already.
		return feed.Plan{Need: pipeline.Destinations{w.destination}.Need(table.TableName)}
	}
	f.Handler = s.newMerger(feed.NewWriter(plan, f.publish))
	return f
}
