package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/chore"
	"github.com/walrelay/walrelay/pkg/relay/internal/feed"
	"github.com/walrelay/walrelay/pkg/relay/internal/lane"
	"github.com/walrelay/walrelay/pkg/relay/internal/pipeline"
	"github.com/walrelay/walrelay/pkg/relay/internal/replay"
	"github.com/walrelay/walrelay/pkg/relay/internal/route"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// replayPatience is how long a replay may be stuck while its sink takes live events. It keeps WAL for all that time.
const replayPatience = 15 * time.Minute

// hopeless marks a failure that ends a replay, where others only make it wait.
type hopeless struct{ error }

// replayRun is one spell of work on a replay. It has a stream, a queue and a lane of its own, and shares only the sink.
type replayRun struct {
	session *session
	request state.Replay
	log     *slog.Logger
	worker  *worker
	lane    *lane.Lane

	mu sync.Mutex // guards progress while the lane runs
	// progress is the present, and saved is what the store has.
	progress, saved state.ReplayProgress
}

// run returns nil once the replay is complete.
func (r *replayRun) run(ctx context.Context) error {
	s := r.session
	at := slices.IndexFunc(s.engine.workers, func(w *worker) bool { return w.name == r.request.Sink })
	if at < 0 {
		return hopeless{errors.New("the sink is not in the settings of the relay that streams")}
	}
	r.worker = s.engine.workers[at]
	if err := r.worker.destination.CheckReplays(); err != nil {
		return hopeless{err}
	}
	if err := r.worker.replayHold(); err != nil {
		return err
	}
	if r.progress.State == state.Pending {
		r.progress.State = state.Running
		r.progress.Through = r.worker.lane.Cursor().Passed
	}
	if !r.progress.Through.After(r.progress.Passed) {
		return nil
	}

	stream, err := s.pipeline.Source.Rewind(ctx, s.leader.Identity(), r.progress.Restart)
	if err != nil {
		return classifyStreamFailure(err)
	}
	defer stream.Close()
	r.log.Info("replaying", "sink", r.request.Sink, "from", r.progress.Passed.String(), "through", r.progress.Through.String())
	return r.pump(ctx, stream)
}

// classifyStreamFailure marks the failures that another stream would meet too. They are no gap of the pipeline's.
func classifyStreamFailure(err error) error {
	if gap, ok := errors.AsType[*source.Gap](err); ok {
		return hopeless{fmt.Errorf("%s: replay from a later time", gap.Record.Cause)}
	}
	if errors.Is(err, source.ErrLeftWindow) || errors.Is(err, source.ErrProtocol) {
		return hopeless{err}
	}
	return err
}

// pump runs the stream and the lane until the lane has delivered everything, or either must stop.
func (r *replayRun) pump(ctx context.Context, stream source.Stream) (err error) {
	taking, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	r.lane, err = r.newLane(taking)
	if err != nil {
		return hopeless{err}
	}
	queue := feed.NewQueue(r.request.Sink)
	selector := r.newSelector(taking, queue)
	// The write in hand may finish, because cutting it short can cost the live lane its connection too.
	writing, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	context.AfterFunc(taking, func() {
		stream.Close()
		queue.Close()
		time.AfterFunc(r.session.engine.config.DrainTimeout, abandon)
	})

	var helpers sync.WaitGroup
	helpers.Go(func() {
		err := stream.Read(taking, r.session.knowledge(), r.session.watcher.Gathering(selector))
		if !errors.Is(err, replay.ErrComplete) {
			stop(classifyStreamFailure(err))
		}
		stream.Close()
		queue.Close()
	})
	helpers.Go(func() { stop(r.supervise(taking)) })
	helpers.Go(func() {
		// This runs apart from the store, which can block. If it fails, so does the read, unless that is complete.
		_ = chore.Every(taking, replayPoll, func() error { return stream.Confirm(r.lane.Restart()) })
	})

	err = r.lane.Run(writing, r.newShift(taking, queue))
	if cause := context.Cause(taking); cause != nil {
		err = cause
	}
	stop(nil)
	helpers.Wait()
	r.noteCursor()
	if sinks.FaultOf(err) == sinks.FaultFatal {
		return hopeless{err}
	}
	return err
}

func (r *replayRun) newSelector(ctx context.Context, queue *feed.Queue) *replay.Selector {
	named := route.NewNameSet(r.request.Tables)
	known := r.session.watcher.Known()
	plan := func(table *change.Table) feed.Plan {
		// The request has a table's present name, and the stream the one that it had then.
		isWanted := len(r.request.Tables) == 0 || named.Has(table.TableName) || named.Has(known[table.ID].TableName)
		if !isWanted {
			return feed.Plan{Need: feed.NeedNothing}
		}
		return feed.Plan{Need: pipeline.Destinations{r.worker.destination}.Need(table.TableName)}
	}
	publish := func(span feed.Span) error { return queue.PutWhenRoom(ctx, span) }
	request := r.request
	request.ReplayProgress = r.progress
	return &replay.Selector{Writer: feed.NewWriter(plan, publish), Replay: request, Window: r.session.pipeline.Source.Window}
}

// supervise saves the lane's progress, and returns once the run should stop.
func (r *replayRun) supervise(ctx context.Context) error {
	return chore.Every(ctx, replayPoll, func() error {
		r.noteCursor()
		r.save(ctx)
		if failure := r.lane.Failure(); failure != nil && r.lane.FailingFor() > replayPatience {
			return hopeless{fmt.Errorf("stuck for %s: %w", replayPatience, failure)}
		}
		return r.worker.replayHold()
	})
}

func (r *replayRun) noteCursor() {
	r.mu.Lock()
	defer r.mu.Unlock()
	// The restart point is read first, so that it cannot be ahead of the cursor.
	r.progress.Restart = max(r.progress.Restart, r.lane.Restart())
	r.progress.Passed = r.lane.Cursor().Passed
	r.progress.Note = ""
	if failure := r.lane.Failure(); failure != nil && r.lane.FailingFor() > 0 {
		r.progress.Note = failure.Error()
	}
}

// save stores the progress if it has changed. If that fails, the worst that follows is that some events are sent once more.
func (r *replayRun) save(ctx context.Context) {
	r.mu.Lock()
	progress := r.progress
	r.mu.Unlock()
	if progress == r.saved {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if r.session.term.SaveReplay(ctx, r.request.ID, progress) == nil {
		r.saved = progress
	}
}
