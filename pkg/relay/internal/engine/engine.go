// Package engine streams a pipeline. It takes the source and a term, runs a lane for
// each sink, saves checkpoints, and starts over whenever the stream is lost.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/pause"
	"github.com/walrelay/walrelay/pkg/internal/postgres"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/health"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
	"github.com/walrelay/walrelay/pkg/relay/internal/lane"
	"github.com/walrelay/walrelay/pkg/relay/internal/pipeline"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
	"github.com/walrelay/walrelay/pkg/sinks"
)

var (
	errStarting     = errors.New("starting")
	errStopped      = errors.New("stopped")
	errReconnecting = errors.New("reconnecting")
)

// Config holds the settings that only streaming needs. They mean what they do in relay.Config.
type Config struct {
	BatchMaxEvents int
	BatchLinger    time.Duration
	Retry          lane.Policy
	DeadLetters    DeadLetters
	Jobs           Jobs

	StatusInterval, SlotRetryInterval time.Duration
	StartTimeout, DrainTimeout        time.Duration

	OnSchemaChange func(context.Context, change.SchemaChange) error
}

// DeadLetters is relay.DeadLetters.
type DeadLetters struct {
	Disabled              bool
	Threshold, MaxEntries int
}

// Engine runs one pipeline. Its lanes outlast its sessions, so a reconnection repeats nothing.
type Engine struct {
	pipeline *pipeline.Pipeline
	config   Config
	log      *slog.Logger
	workers  []*worker
	servers  servers

	// Only Run's goroutine uses these two. indexes is nil until the rules have been found to fit
	// the tables, and previous is the last session that took a term.
	indexes  pipeline.Indexes
	previous *session
	// furthestRead is the last event of the present history that the shared stream has read. Only that stream uses it.
	furthestRead change.Position
	// loggedChange is the sequence number of the last schema change that was logged.
	loggedChange int64

	phase atomic.Pointer[phase]
	// started is set once the engine has streamed or stood by.
	started atomic.Bool
	// followRefusedAt is when the source last had no second stream to spare, in Unix seconds.
	followRefusedAt atomic.Int64
	deadLetters     atomic.Pointer[health.DeadLetters]
}

// phase is what the engine is doing.
type phase struct {
	state health.State
	// session is set while it streams. Otherwise idle says why it does not.
	session *session
	idle    error
}

// New returns an engine that has yet to Run.
func New(p *pipeline.Pipeline, config Config) *Engine {
	e := &Engine{pipeline: p, config: config, log: p.Log, servers: newServers(p)}
	for _, destination := range p.Destinations {
		e.workers = append(e.workers, newWorker(destination, p, config))
	}
	e.phase.Store(&phase{state: health.Starting, idle: errStarting})
	e.deadLetters.Store(&health.DeadLetters{})
	return e
}

// Run streams until ctx is done. It returns an error only for what waiting cannot mend.
func (e *Engine) Run(ctx context.Context) error {
	defer e.phase.Store(&phase{state: health.Stopped, idle: errStopped})
	defer e.repairBeforeExit(ctx)
	stopLaunching := e.startLauncher(ctx)
	defer stopLaunching()

	const firstRetry = 100 * time.Millisecond
	startDeadline := time.Now().Add(e.config.StartTimeout)
	for wait := firstRetry; ; wait = min(2*wait, e.config.SlotRetryInterval) {
		streamedFor, err := e.stream(ctx)
		if streamedFor > e.config.SlotRetryInterval {
			wait = firstRetry
		}
		if gap, ok := errors.AsType[*source.Gap](err); ok {
			err = e.acceptUnasked(ctx, gap)
			if errors.Is(err, errNotAccepted) {
				return e.refuse(ctx, gap)
			}
			err = cmp.Or(err, errReconnecting)
		}

		// Once the databases have been reached, the relay waits for them for good.
		starting := !e.started.Load() && !errors.Is(err, source.ErrStandby)
		switch {
		case isFatal(err):
			return err
		case ctx.Err() != nil:
			return nil
		case starting && isMisconfiguration(err):
			return err
		case starting && time.Now().After(startDeadline):
			return fmt.Errorf("gave up after %s: %w", e.config.StartTimeout, err)
		}
		e.reportIdle(err)
		if pause.For(ctx, wait) != nil {
			return nil
		}
		if errors.Is(err, source.ErrStandby) && wait == e.config.SlotRetryInterval {
			e.standBy(ctx)
		}
	}
}

// stream runs one session, if it can get one, and returns why that ended.
func (e *Engine) stream(ctx context.Context) (streamedFor time.Duration, err error) {
	if !e.started.Load() {
		if err := e.checkStandby(ctx); err != nil {
			return 0, err
		}
	}
	var waits postgres.Waits // There is no session yet to show them, so they are only logged.
	s, err := e.acquire(waits.Collect(ctx, e.log))
	if err != nil {
		return 0, err
	}
	began := time.Now()
	err = s.run(ctx)
	return time.Since(began), err
}

// checkStandby refuses settings that cannot work with a source that is a standby.
func (e *Engine) checkStandby(ctx context.Context) error {
	view, err := e.pipeline.Look(ctx)
	if err != nil {
		return err
	}
	return e.pipeline.CheckStandby(ctx, view)
}

// reportIdle notes why the relay is not streaming, and logs each reason once.
func (e *Engine) reportIdle(reason error) {
	now := &phase{state: health.Retrying, idle: reason}
	if errors.Is(reason, source.ErrStandby) {
		now.state = health.Standby
		e.started.Store(true)
		for _, w := range e.workers {
			w.forgetSteering()
		}
	}
	before := e.phase.Swap(now)
	switch {
	case before.idle.Error() == reason.Error():
	case now.state == health.Standby:
		e.log.Info(reason.Error(), "slot", e.pipeline.Name)
	default:
		e.log.Warn("not streaming; retrying", "error", reason)
	}
}

func isFatal(err error) bool {
	if _, refused := errors.AsType[*source.Refusal](err); refused {
		return true
	}
	return sinks.FaultOf(err) == sinks.FaultFatal ||
		errors.Is(err, state.ErrNewerStore) ||
		errors.Is(err, source.ErrProtocol) ||
		errors.Is(err, catalog.ErrNoPlugin)
}

// isMisconfiguration recognizes what is a mistake at startup. Later on the same
// errors may pass, as they do while a password is rotated.
func isMisconfiguration(err error) bool {
	if catalog.IsPrimaryMisset(err) {
		return true
	}
	return postgres.HasCode(err, postgres.InvalidAuthorization, postgres.InvalidPassword, postgres.UnknownDatabase,
		postgres.InsufficientPrivilege, postgres.SyntaxError, postgres.LimitExceeded)
}
