package replay

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/feed"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
)

// disorder is how far a commit's time may lie before that of an earlier commit.
const disorder = time.Minute

// ErrComplete ends the stream of a replay that has been given all of its changes.
var ErrComplete = errors.New("the replay has all of its changes")

// Selector is a source.Handler that passes on the transactions of a replay's span of time, each one whole.
// That includes the one which the replay's last position is in, so that its events can be numbered as they first were.
type Selector struct {
	Writer *feed.Writer
	Replay state.Replay
	Window source.Window

	// current is the transaction in hand, and selected is set if it is passed on.
	current  transaction
	selected bool
	complete bool
}

type transaction struct {
	commit change.LSN
	id     uint32
}

// Change implements source.Handler.
func (s *Selector) Change(event *change.Event) error {
	if its := (transaction{commit: event.Position.Commit, id: cmp.Or(event.Group, event.XID)}); its != s.current {
		s.begin(its, event)
	}
	if s.complete {
		return s.Flush()
	}
	if !s.selected {
		return nil
	}
	return s.Writer.Change(event)
}

func (s *Selector) begin(next transaction, first *change.Event) {
	s.current = next
	s.selected = !s.Window.CommittedBy(first).Before(s.Replay.Since) && !first.CommitTime.After(s.Replay.Until)
	if first.Position.After(s.Replay.Through) || first.CommitTime.After(s.Replay.Until.Add(disorder)) {
		s.complete = true
		s.Writer.Progress(next.commit + 1) // A lane holds a transaction's last event back until the stream has gone past it.
	}
}

// Mark implements source.Handler. A backfill's rows are not in the stream, so they cannot be replayed.
func (s *Selector) Mark(context.Context, change.Event, []byte) error { return nil }

// Progress implements source.Handler.
func (s *Selector) Progress(lsn change.LSN) {
	s.Writer.Progress(lsn)
	if !s.Replay.Through.After(change.Position{Commit: lsn}) {
		s.complete = true
	}
}

// Flush implements source.Handler.
func (s *Selector) Flush() error {
	if err := s.Writer.Flush(); err != nil {
		return err
	}
	if s.complete {
		return ErrComplete
	}
	return nil
}
