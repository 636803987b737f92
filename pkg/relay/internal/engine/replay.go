package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/pause"
	"github.com/walrelay/walrelay/pkg/internal/postgres"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/replay"
)

const (
	// replayPoll is how often the relay looks for new and canceled replays, and saves the progress of the others.
	replayPoll = 250 * time.Millisecond
	// replayRetry is the wait before a replay whose stream has failed opens another.
	replayRetry = 2 * time.Second
)

// replayHold returns why a sink's replays must wait, or nil. This is the only place that decides
// it: a replay asks before each write, and gives up its stream and its temporary slot while it is held.
func (w *worker) replayHold() error {
	const patience = 10 * time.Second
	if w.isPaused() {
		return errors.New("the sink is paused")
	}
	if failure := w.lane.Failure(); failure != nil && w.lane.FailingFor() > patience {
		return fmt.Errorf("the sink is failing: %w", failure)
	}
	return nil
}

// tendReplays keeps the replay window, and carries out the replays that are requested.
func (s *session) tendReplays(ctx context.Context) error {
	// Long waits are only logged, since no sink lacks anything while a replay or its window is slow.
	var waits postgres.Waits
	ctx = waits.Collect(ctx, s.log)
	ctx, stop := context.WithCancel(ctx)
	dispatcher := &replayDispatcher{session: s, runs: map[string]*dispatched{}, stalls: map[string]*stall{}}
	defer dispatcher.running.Wait()
	defer stop()

	p := s.pipeline
	if p.ReplayWindow > 0 {
		dispatcher.running.Go(func() { dispatcher.run(ctx) })
	}
	keeper := &replay.Keeper{
		Length:          p.ReplayWindow,
		Budget:          p.WALBudget,
		Window:          p.Source.Window,
		Store:           p.Store,
		Term:            s.term,
		Log:             s.log,
		PromptRecycling: s.view.Catalog.PromptRecycling,
		Interrupt:       dispatcher.interrupt,
	}
	if err := keeper.Run(ctx); err != nil {
		return err
	}
	<-ctx.Done()
	return ctx.Err()
}

// replayDispatcher runs each sink's replays one at a time, in the order of their requests.
type replayDispatcher struct {
	session *session
	running sync.WaitGroup

	// stalls is keyed by sink. Each is used by that sink's run.
	stalls map[string]*stall

	mu sync.Mutex // guards runs
	// runs has each sink's latest run, until that is known to be over.
	runs map[string]*dispatched
}

// stall follows a replay from one run to the next, for as long as it gets nowhere.
type stall struct {
	id     int64
	passed change.Position
	since  time.Time
}

// length returns how long a replay has stood where it is. Time starts again while it is held, since its sink then keeps the WAL too.
func (s *stall) length(id int64, passed change.Position, held bool) time.Duration {
	if s.id != id || s.passed != passed || held {
		*s = stall{id: id, passed: passed, since: time.Now()}
	}
	return time.Since(s.since)
}

// dispatched is one spell of work on a replay.
type dispatched struct {
	id   int64
	stop context.CancelFunc
	done chan struct{}
}

func (d *replayDispatcher) run(ctx context.Context) {
	_ = d.session.polls.Every(ctx, replayPoll, func() (again bool) {
		// Runs are forgotten before the store is read, so that no replay starts again from older progress than its run saved.
		d.forgetEnded()
		attempt, cancel := context.WithTimeout(ctx, d.session.pipeline.AttemptTimeout)
		defer cancel()
		active, err := d.session.pipeline.Store.ActiveReplays(attempt)
		if err != nil {
			return true // keepCheckpoints reports the store's outages.
		}
		d.dispatch(ctx, active)
		return len(active) > 0
	})
}

func (d *replayDispatcher) forgetEnded() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for sink, run := range d.runs {
		select {
		case <-run.done:
			delete(d.runs, sink)
		default:
		}
	}
}

// dispatch stops the replays that are no longer active, and starts those whose turn it is.
func (d *replayDispatcher) dispatch(ctx context.Context, active []state.Replay) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, run := range d.runs {
		if !slices.ContainsFunc(active, func(r state.Replay) bool { return r.ID == run.id }) {
			run.stop()
		}
	}
	for _, request := range active {
		if d.runs[request.Sink] != nil {
			continue
		}
		running, stop := context.WithCancel(ctx)
		run := &dispatched{id: request.ID, stop: stop, done: make(chan struct{})}
		d.runs[request.Sink] = run
		stalled := cmp.Or(d.stalls[request.Sink], &stall{})
		d.stalls[request.Sink] = stalled
		d.running.Go(func() {
			defer close(run.done)
			defer stop()
			d.session.workOnReplay(running, request, stalled)
		})
	}
}

// interrupt stops every run. A replay that is still active then goes on from its saved progress.
func (d *replayDispatcher) interrupt() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, run := range d.runs {
		run.stop()
	}
}

// workOnReplay takes a replay as far as it can go for now, and stores how that went.
func (s *session) workOnReplay(ctx context.Context, request state.Replay, stalled *stall) {
	r := &replayRun{session: s, request: request, progress: request.ReplayProgress, saved: request.ReplayProgress}
	r.log = s.log.With("replay", request.ID)
	err := r.run(ctx)
	held := r.worker != nil && r.worker.replayHold() != nil
	stuckFor := stalled.length(request.ID, r.progress.Passed, held)
	if err != nil && stuckFor > replayPatience {
		err = hopeless{fmt.Errorf("stuck for %s: %w", replayPatience, err)}
	}

	_, isHopeless := errors.AsType[hopeless](err)
	switch {
	case err == nil:
		r.progress.State = state.Done
		r.progress.Note = ""
		r.log.Info("the replay is done", "sink", request.Sink, "sent", r.progress.Sent, "parked", r.progress.Parked)
	case ctx.Err() != nil:
	case isHopeless:
		r.progress.State = state.Failed
		r.progress.Note = err.Error()
		r.log.Error("the replay has failed", "sink", request.Sink, "error", err)
	default:
		r.progress.Note = err.Error()
		if r.progress.Note != request.Note {
			r.log.Warn("the replay is waiting", "sink", request.Sink, "cause", err)
		}
	}
	r.save(context.WithoutCancel(ctx))
	if r.progress.Active() {
		_ = pause.For(ctx, replayRetry) // A run that was stopped has no reason to wait.
	}
}
