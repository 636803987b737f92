package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/pause"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/pipeline"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
)

var (
	// ErrUnknownSink means that no destination has the name.
	ErrUnknownSink = errors.New("there is no such sink")
	// ErrNotSkipped means that there is no event to skip, or that it cannot be parked.
	ErrNotSkipped = errors.New("nothing was skipped")
)

const (
	// answerWait is how long a command waits for the relay to act. It is within the time that a request to the API may take.
	answerWait = 35 * time.Second
	// reportWait is how long the relay may take to say that a sink is stuck.
	reportWait = 2500 * time.Millisecond
)

func steer(ctx context.Context, p *pipeline.Pipeline, sink string, edit func(*state.Steering) error) (state.Steering, error) {
	if p.Destinations.Named(sink) == nil {
		return state.Steering{}, fmt.Errorf("%w as %q: these settings have %q", ErrUnknownSink, sink, p.Destinations.Names())
	}
	return p.Store.Steer(ctx, sink, edit)
}

// awaitRelay waits until a sink's steering meets a condition, and returns the last that it has read.
// It gives up, with no error, if no relay is streaming or once its patience is spent.
func awaitRelay(
	ctx context.Context, p *pipeline.Pipeline, sink string, patience time.Duration, isAnswered func(state.Steering) bool,
) (_ state.Steering, streaming bool, _ error) {
	deadline := time.Now().Add(patience)
	for {
		checkpoint, err := p.Store.CheckpointIfAny(ctx)
		if err != nil {
			return state.Steering{}, false, err
		}
		steering := checkpoint.Steering[sink]
		current, err := p.Source.State(ctx)
		streaming = current.InUse || err != nil // A relay may still be writing while this process cannot reach the source.
		if isAnswered(steering) || !streaming || time.Now().After(deadline) {
			return steering, streaming, nil
		}
		if err := pause.For(ctx, 100*time.Millisecond); err != nil {
			return state.Steering{}, false, err
		}
	}
}

// Pause stops a sink's deliveries, and returns once no relay is writing to it. It reports since when the sink has been paused.
func Pause(ctx context.Context, p *pipeline.Pipeline, sink string) (since time.Time, err error) {
	paused, err := steer(ctx, p, sink, func(steering *state.Steering) error {
		if !steering.IsPaused() {
			steering.PausedAt = time.Now().UTC()
		}
		return nil
	})
	if err != nil {
		return since, err
	}
	isAnswered := func(now state.Steering) bool { return now.HaltedFor.Equal(now.PausedAt) || !now.IsPaused() }
	now, streaming, err := awaitRelay(ctx, p, sink, answerWait, isAnswered)
	switch {
	case err != nil:
		return paused.PausedAt, fmt.Errorf("the pause is stored, and it is not known whether the relay has stopped writing: %w", err)
	case !now.IsPaused():
		return since, errors.New("the sink has been resumed meanwhile")
	case streaming && !isAnswered(now):
		return paused.PausedAt, errors.New("the pause is stored, and the relay has yet to stop writing: see its log, and ask again")
	default:
		return paused.PausedAt, nil
	}
}

// Resume ends a sink's pause, and reports whether there was one.
func Resume(ctx context.Context, p *pipeline.Pipeline, sink string) (wasPaused bool, err error) {
	_, err = steer(ctx, p, sink, func(steering *state.Steering) error {
		wasPaused = steering.IsPaused()
		steering.PausedAt = time.Time{}
		steering.HaltedFor = time.Time{}
		return nil
	})
	return wasPaused, err
}

// Skipped is an event that was skipped.
type Skipped struct {
	Event string
	// Parked is false if no relay has got to it yet.
	Parked bool
}

// Skip parks the event at which a sink is stuck. If event is not "", it skips that one or none.
func Skip(ctx context.Context, p *pipeline.Pipeline, sink, event string) (Skipped, error) {
	if _, err := change.ParsePosition(event); err != nil && event != "" {
		return Skipped{}, fmt.Errorf("%w: %w", ErrNotSkipped, err)
	}
	request := func(steering *state.Steering) error {
		if event == "" && steering.Stuck != nil {
			event = steering.Stuck.Event
		}
		return requestSkip(steering, sink, event)
	}
	couldBeTaken := func(now state.Steering) bool { return now.IsPaused() || request(&now) == nil }
	if _, _, err := awaitRelay(ctx, p, sink, reportWait, couldBeTaken); err != nil {
		return Skipped{}, err
	}
	_, err := steer(ctx, p, sink, request)
	if err != nil {
		return Skipped{}, err
	}

	now, _, err := awaitRelay(ctx, p, sink, answerWait, func(now state.Steering) bool { return now.Skip != event })
	switch outcome := now.Skipped; {
	case err != nil:
		return Skipped{}, err
	case now.Skip == event:
		return Skipped{Event: event}, nil
	case outcome != nil && outcome.Event == event && outcome.Parked:
		return Skipped{Event: event, Parked: true}, nil
	case outcome != nil && outcome.Event == event && outcome.Refusal != "":
		return Skipped{}, fmt.Errorf("%w: %s", ErrNotSkipped, outcome.Refusal)
	default:
		return Skipped{}, fmt.Errorf("%w: the sink has got past event %s meanwhile", ErrNotSkipped, event)
	}
}

func requestSkip(steering *state.Steering, sink, event string) error {
	switch earlier := steering.Skipped; {
	case earlier != nil && earlier.Event == event && earlier.Parked: // The request has come twice.
		return nil
	case steering.IsPaused():
		return fmt.Errorf("%w: the sink is paused: run `relay resume %s` first", ErrNotSkipped, source.ShellWord(sink))
	case steering.Stuck == nil:
		return fmt.Errorf("%w: sink %s is not stuck at an event. If it is failing, it cannot be reached at all: run `relay doctor`",
			ErrNotSkipped, sink)
	case steering.Stuck.Event != event:
		return fmt.Errorf("%w: sink %s is stuck at event %s, and not at %s", ErrNotSkipped, sink, steering.Stuck.Event, event)
	default:
		steering.Skip = event
		return nil
	}
}

// AcceptSinkGap gives up the changes that one sink has missed. It returns the report of them, or "" if there was none.
func AcceptSinkGap(ctx context.Context, p *pipeline.Pipeline, sink string) (accepted string, err error) {
	_, err = steer(ctx, p, sink, func(steering *state.Steering) error {
		if gap := pipeline.GapOf(*steering); gap != nil {
			accepted = fmt.Sprintf("sink %s %s", sink, gap)
		}
		steering.Gap = nil
		return nil
	})
	if err != nil {
		return "", err
	}
	return accepted, nil
}
