package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/pipeline"
	"github.com/walrelay/walrelay/pkg/relay/internal/route"
)

// These are the errors of package relay that have the same names.
var (
	ErrBadReplay     = errors.New("the request for a replay is not valid")
	ErrReplayRefused = errors.New("the replay cannot be made")
	ErrUnknownReplay = errors.New("there is no such replay")
)

// replayError is one of those errors, in words of its own.
type replayError struct {
	kind error
	text string
}

func (e replayError) Error() string { return e.text }

func (e replayError) Unwrap() error { return e.kind }

func newReplayError(kind error, format string, args ...any) error {
	return replayError{kind: kind, text: fmt.Sprintf(format, args...)}
}

// ReplayRequest is relay.ReplayRequest.
type ReplayRequest struct {
	Sink, Since, Until string
	Tables             []string
}

// ReplayWindow is relay.ReplayWindow.
type ReplayWindow struct {
	Length time.Duration
	Start  time.Time
	Note   string
}

// Replays returns the window and the replays, the newest first.
func Replays(ctx context.Context, p *pipeline.Pipeline) (ReplayWindow, []state.Replay, error) {
	window, err := readWindow(ctx, p)
	if err != nil {
		return window, nil, err
	}
	replays, err := readReplays(ctx, p)
	return window, replays, err
}

func readReplays(ctx context.Context, p *pipeline.Pipeline) ([]state.Replay, error) {
	hasStore, err := p.Store.KeepsReplays(ctx)
	if err != nil || !hasStore {
		return nil, err
	}
	return p.Store.Replays(ctx)
}

// readWindow asks the source too, since the store does not know of a slot that was lost while no relay ran.
func readWindow(ctx context.Context, p *pipeline.Pipeline) (ReplayWindow, error) {
	window := ReplayWindow{Length: p.ReplayWindow, Note: "no relay has begun to keep changes: start one, or see its log and `relay doctor`"}
	if p.ReplayWindow == 0 {
		window.Note = "the relay keeps no past changes: set `Config.ReplayWindow`, such as to 2h, and it keeps them from then on"
	}
	hasStore, err := p.Store.KeepsReplays(ctx)
	if err != nil || !hasStore {
		return window, err
	}
	// The source is asked first. The relay moves it only after the waypoints, so this order cannot make it seem to be ahead of them.
	reach, reachErr := p.Source.Reach(ctx)
	waypoints, err := p.Store.Waypoints(ctx)
	if err != nil || len(waypoints) == 0 {
		return window, err
	}
	if reachErr != nil {
		return window, reachErr
	}
	if cause := reach.Lacks(waypoints[0]); cause != "" {
		window.Note = "the window was lost: " + cause + "; a relay that streams starts a new one"
		return window, nil
	}
	// The start is rounded up, so that a request can name it as it is shown.
	window.Start = waypoints[0].At.Add(time.Millisecond - 1).Truncate(time.Millisecond).UTC()
	window.Note = waypoints[0].Note
	return window, nil
}

// RequestReplay stores a request for the streaming relay. If the same one is active, it returns that.
func RequestReplay(ctx context.Context, p *pipeline.Pipeline, request ReplayRequest) (none state.Replay, _ error) {
	destination := p.Destinations.Named(request.Sink)
	if destination == nil {
		return none, newReplayError(ErrBadReplay, "there is no sink %q: name one of %s",
			request.Sink, strings.Join(p.Destinations.Names(), ", "))
	}
	if err := destination.CheckReplays(); err != nil {
		return none, newReplayError(ErrReplayRefused, "%s", err)
	}
	window, err := readWindow(ctx, p)
	if err != nil {
		return none, err
	}
	if window.Start.IsZero() {
		return none, newReplayError(ErrReplayRefused, "%s", window.Note)
	}
	now, err := p.Source.Now(ctx)
	if err != nil {
		return none, err
	}
	replay, err := request.resolve(now.At)
	if err != nil {
		return none, err
	}
	if err := checkReplayTables(ctx, p, destination, request.Tables); err != nil {
		return none, err
	}

	stored, err := p.Store.RequestReplay(ctx, replay)
	if errors.Is(err, state.ErrBeforeWindow) {
		return none, explainTooEarly(ctx, p, now.At)
	}
	return stored, err
}

// explainTooEarly reads the window again, since it may have moved during the request.
func explainTooEarly(ctx context.Context, p *pipeline.Pipeline, now time.Time) error {
	window, err := readWindow(ctx, p)
	if err != nil {
		return err
	}
	if window.Start.IsZero() {
		return newReplayError(ErrReplayRefused, "%s", window.Note)
	}
	age := now.Sub(window.Start).Truncate(time.Second).String() + " ago"
	if window.Note != "" {
		age += "; " + window.Note
	}
	return newReplayError(ErrReplayRefused, "the replay window goes back only to %s (%s): replay since then or later",
		window.Start.Format(time.RFC3339Nano), age)
}

// resolve turns the request's times into moments by the source's clock.
func (r ReplayRequest) resolve(now time.Time) (replay state.Replay, err error) {
	replay = state.Replay{Sink: r.Sink, Until: now, Tables: slices.Compact(slices.Sorted(slices.Values(r.Tables)))}
	replay.Wording = fmt.Sprintf("%q %q %q", r.Since, r.Until, replay.Tables)
	replay.Since, err = parseMoment("since", r.Since, now)
	if err != nil {
		return replay, err
	}
	if r.Until != "" {
		replay.Until, err = parseMoment("until", r.Until, now)
		if err != nil {
			return replay, err
		}
	}
	if replay.Until.After(now) {
		replay.Until = now
	}
	if !replay.Since.Before(replay.Until) {
		return replay, newReplayError(ErrBadReplay, "since must be earlier than until, and than the source's present time of %s",
			now.UTC().Format(time.RFC3339))
	}
	return replay, nil
}

func parseMoment(name, text string, now time.Time) (time.Time, error) {
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	moment, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return moment, newReplayError(ErrBadReplay,
			"%s is %.100q: write how long ago, such as 90m or 2h, or a time with its zone, such as 2026-01-31T09:00:00Z", name, text)
	}
	return moment, nil
}

// checkReplayTables refuses a name that would select nothing, which is more likely a typing mistake than a wish.
func checkReplayTables(ctx context.Context, p *pipeline.Pipeline, destination *pipeline.Destination, names []string) error {
	known, err := p.Store.Tables(ctx)
	if err != nil {
		return err
	}
	taken := map[string]bool{}
	named := route.NewNameSet(names)
	for id, table := range known {
		if id != table.RootID || !destination.Router.Takes(table.TableName) {
			continue
		}
		for _, name := range named.Matching(table.TableName) {
			taken[name] = true
		}
	}
	for _, name := range names {
		if !taken[name] {
			return newReplayError(ErrBadReplay, "sink %s takes no table %q: name one that it takes, as schema.table",
				destination.Name, name)
		}
	}
	return nil
}

// FindReplay returns a replay as it stands. It needs only the state store.
func FindReplay(ctx context.Context, p *pipeline.Pipeline, id int64) (none state.Replay, _ error) {
	replays, err := readReplays(ctx, p)
	if err != nil {
		return none, err
	}
	at := slices.IndexFunc(replays, func(r state.Replay) bool { return r.ID == id })
	if at < 0 {
		return none, newReplayError(ErrUnknownReplay, "there is no replay %d: `relay replay` lists them", id)
	}
	return replays[at], nil
}

// CancelReplay ends a replay unless it has ended, and returns it as it then stands.
func CancelReplay(ctx context.Context, p *pipeline.Pipeline, id int64) (state.Replay, error) {
	replay, err := FindReplay(ctx, p, id)
	if err != nil || !replay.Active() {
		return replay, err
	}
	if err := p.Store.CancelReplay(ctx, id); err != nil {
		return replay, err
	}
	return FindReplay(ctx, p, id)
}
