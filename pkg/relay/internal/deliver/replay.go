package deliver

import (
	"context"
	"errors"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// errRolledBack makes a lane claim its sink, and so find out what a replay's claim has found.
var errRolledBack = sinks.Unavailable(errors.New("the sink's cursor has gone back"))

// CheckReplays returns why an event sink cannot be given replays between its lane's writes, or nil.
func (s *Sink) CheckReplays() error {
	if s.Settler != nil {
		return errors.New("it is a sinks.Settler, whose writes for a replay would be counted among the live ones")
	}
	replayer, ok := s.newest.Load().sink.(sinks.Replayer)
	if s.CursorKeeper != nil && (!ok || !replayer.TakesReplays()) {
		return errors.New("a replay would move its cursor back: make it a sinks.Replayer")
	}
	return nil
}

// Replay describes a second lane's use of a sink.
type Replay struct {
	// ID becomes each message's Replay.
	ID int64
	// Claim returns the claim that the sink's own lane would make now.
	Claim func() sinks.Claim
	// AwaitTurn is called before each write. Its error is the write's.
	AwaitTurn func(context.Context) error
}

// ForReplay returns the sink as a replay's lane sees it. That one has no cursor, and takes turns with the sink's own lane.
func (s *Sink) ForReplay(replay Replay) (*Sink, error) {
	return Resolve(s.Name, &replayer{live: s, replay: replay})
}

// replayer passes a replay's messages on to the sink.
type replayer struct {
	live   *Sink
	replay Replay
}

// Prepare repeats the live lane's claim, which a failed write may have cost. That lane may be idle, and so not about to.
func (r *replayer) Prepare(ctx context.Context, _ []sinks.Index) error {
	if err := r.live.Prepare(ctx, nil); err != nil {
		return err
	}
	if r.live.CursorKeeper == nil {
		return nil
	}
	return r.live.do(ctx, func(in *instance) error {
		claim := r.replay.Claim()
		held, err := in.sink.(sinks.CursorKeeper).Claim(ctx, claim)
		if err != nil {
			return err
		}
		in.unclaimed = false
		in.rolledBack = in.rolledBack || claim.Written.After(held)
		return nil
	})
}

func (r *replayer) Write(ctx context.Context, messages []sinks.Message) (int, error) {
	if err := r.replay.AwaitTurn(ctx); err != nil {
		return 0, err
	}
	for i := range messages {
		messages[i].Replay = r.replay.ID
	}
	r.live.replayWrites.Add(1)
	defer r.live.replayWrites.Add(-1)
	return r.live.Deliver(ctx, Request{Messages: messages})
}

// HasAccepted implements acceptor.
func (r *replayer) HasAccepted(position change.Position) bool { return r.live.HasAccepted(position) }
