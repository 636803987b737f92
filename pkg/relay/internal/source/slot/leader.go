package slot

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/postgres"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/activity"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
	"github.com/walrelay/walrelay/pkg/relay/internal/source/slot/replication"
)

// stream implements source.Stream.
type stream struct {
	*replication.Conn
	plugin plugin
}

// start takes a slot on a connection, and has the server stream the identity's publications.
func (s *Source) start(ctx context.Context, conn *replication.Conn, slot string, identity state.Source, from change.LSN) (stream, error) {
	options := s.plugin.options(identity.PublicationNames())
	old, err := conn.Start(ctx, slot, string(s.plugin), options, from)
	if err != nil {
		return stream{}, err
	}
	if shortcoming := s.plugin.shortcoming(old); shortcoming != "" {
		s.warnOfPlugin.Do(func() { s.config.Log.Warn(shortcoming) })
	}
	return stream{Conn: conn, plugin: s.plugin}, nil
}

func (s stream) Read(ctx context.Context, known source.Knowledge, handler source.Handler) error {
	s.NewDecoder = func(handler source.Handler) source.Decoder { return s.plugin.decoder(known, handler) }
	err := s.Conn.Read(ctx, handler)
	if errors.Is(err, replication.ErrPublicationMissing) {
		return source.NewFinalGap("%s", err)
	}
	return err
}

// leader implements source.Leader.
type leader struct {
	stream
	source         *Source
	identity       state.Source
	statusInterval time.Duration
	// standby is nil unless the server was a standby when the stream began.
	standby *standby

	waits postgres.Waits
	// end and due are those of the last poll.
	end, due change.LSN
}

func (l *leader) Read(ctx context.Context, known source.Knowledge, handler source.Handler) error {
	ctx = l.waits.Collect(ctx, l.source.config.Log)
	if l.standby != nil {
		guard := &timelineGuard{Handler: handler, ctx: ctx, source: l.source, timeline: l.identity.Timeline}
		defer guard.close()
		handler = guard
	}
	err := l.stream.Read(ctx, known, handler)
	l.source.silences.Note(err)
	return err
}

func (l *leader) Confirm(lsn change.LSN) error {
	if l.standby != nil {
		lsn = l.standby.confirmable(lsn)
	}
	return l.stream.Confirm(lsn)
}

func (l *leader) Identity() state.Source { return l.identity }

func (l *leader) StatusInterval() time.Duration { return l.statusInterval }

func (l *leader) Poll(ctx context.Context) (source.State, error) {
	current, holder, err := l.source.read(ctx)
	if err != nil {
		return current, err
	}
	if holder != l.PID {
		return current, source.ErrLost
	}
	end := current.End
	if l.standby != nil {
		end = max(end, l.standby.upstreamEnd()) // What the standby has yet to replay is lag too.
	}
	current.Due = l.dueAt(end)
	return current, nil
}

const walPage = 8192

// dueAt returns how far a stream can get when the WAL is flushed up to end. The server flushes an open transaction's
// WAL in whole pages, which may end inside a record. No stream reaches such a position until more has been flushed.
func (l *leader) dueAt(end change.LSN) change.LSN {
	switch {
	case end%walPage != 0:
		l.due = end
	case end != l.end:
		l.due = l.end
	}
	l.end = end
	return l.due
}

// Follow reads a temporary copy of the slot, which is never ahead of any sink's cursor.
func (l *leader) Follow(ctx context.Context, from change.LSN, log *slog.Logger) (_ source.Stream, err error) {
	conn, err := l.source.dial(ctx)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			conn.Close()
		}
	}()
	temporary, err := conn.CopySlot(ctx, l.source.config.Name)
	if err != nil {
		return nil, err
	}
	log.Info("catching up from a temporary slot", "from", from.String())
	return l.source.start(ctx, conn, temporary, l.identity, from)
}

// Maintain only watches a standby's replay. The server looks after the slot.
func (l *leader) Maintain(ctx context.Context, _ source.Knowledge, _ *activity.Monitor) error {
	if l.standby != nil {
		return l.standby.watch(ctx)
	}
	<-ctx.Done()
	return ctx.Err()
}

func (l *leader) Failure() error {
	if l.standby == nil {
		return l.waits.Failure()
	}
	return cmp.Or(l.waits.Failure(), l.standby.outcome.Failure())
}

// Hold is always false, since only listeners can have events before a relay knows of them.
func (l *leader) Hold(change.TableName) bool { return false }

func (l *leader) Holding() bool { return false }
