package engine

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/chore"
)

// announcer logs and publishes schema changes. It works from the store, so that each is announced at least once.
type announcer struct {
	session *session
	outcome chore.Outcome
	// behind is set while changes that have been logged may still have to be published.
	behind bool
}

func (s *session) announceSchemaChanges(ctx context.Context) error {
	a := &announcer{session: s, behind: true}
	return s.polls.Every(ctx, pollInterval/2, func() (again bool) { return !a.announce(ctx) })
}

// announce reports whether it has left no change unannounced.
func (a *announcer) announce(ctx context.Context) (done bool) {
	s := a.session
	attempt, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	fresh, err := s.pipeline.Store.Unannounced(attempt, s.engine.loggedChange)
	if err != nil {
		return false
	}
	for _, notice := range fresh {
		a.log(ctx, notice.Change)
		s.engine.loggedChange = notice.Sequence
		a.behind = true
	}
	if !a.behind {
		return true
	}
	err = a.publishThrough(attempt, s.engine.loggedChange)
	a.behind = err != nil
	if ctx.Err() == nil {
		a.outcome.Record(s.log, "publishing schema changes", err)
	}
	return !a.behind
}

func (a *announcer) log(ctx context.Context, c change.SchemaChange) {
	table := change.TableName{Schema: c.Schema, Name: c.Table}
	level := slog.LevelInfo
	if c.Breaking {
		level = slog.LevelWarn
	}
	a.session.log.Log(ctx, level, "a table has changed", "table", table.String(), "change", c.Summary, "breaking", c.Breaking, "lsn", c.LSN)
	for _, kind := range c.Kinds {
		a.session.pipeline.Metrics.Table(table).SchemaChanges.Of(kind).Add(1)
	}
}

// publishThrough publishes the changes up to a sequence number, a page at a time.
func (a *announcer) publishThrough(ctx context.Context, last int64) error {
	for {
		published, err := a.publishPage(ctx, last)
		if published == 0 {
			return err
		}
		if err := errors.Join(err, a.session.term.MarkAnnounced(ctx, published)); err != nil {
			return err
		}
	}
}

// publishPage returns the sequence number of the last change that it published, or 0.
func (a *announcer) publishPage(ctx context.Context, last int64) (published int64, err error) {
	notices, err := a.session.pipeline.Store.Unannounced(ctx, 0)
	if err != nil {
		return 0, err
	}
	publish := a.session.engine.config.OnSchemaChange
	for _, notice := range notices {
		if notice.Sequence > last {
			break
		}
		if publish != nil {
			if err := publish(ctx, notice.Change); err != nil {
				return published, err
			}
		}
		published = notice.Sequence
	}
	return published, nil
}
