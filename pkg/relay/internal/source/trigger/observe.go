package trigger

import (
	"context"
	"errors"
	"time"

	"github.com/walrelay/walrelay/pkg/internal/pause"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
)

// Observe implements source.Observer. It cuts batches of its own and stores none, because the relay's
// exist only while a relay runs, and are deleted once that has delivered them. So its events have other ids.
func (s *Source) Observe(ctx context.Context, _ source.View, o source.Observation) error {
	log, err := s.log.State(ctx)
	if err != nil {
		return err
	}
	if log.Version == 0 {
		return errors.New("the triggers have no log yet: run `relay bootstrap` and `relay apply`")
	}
	var start batch
	if err := s.log.read(ctx, `SELECT 0, pg_current_snapshot()::text`, nil, start.scan); err != nil {
		return err
	}
	s.options.Log.Info("watching for changes", "schema", s.options.Schema)
	o.Started()

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	pages := make(chan *page, 1)
	go func() {
		defer close(pages)
		stop(s.log.observeAfter(ctx, start, pages))
	}()
	decoder := newDecoder(o.Known, o.Handler)
	for p := range pages {
		if ctx.Err() != nil {
			continue // The pager stops only once its page has been taken.
		}
		if err := decoder.decode(ctx, p); err != nil {
			stop(err)
		}
		p.release()
	}
	return context.Cause(ctx)
}

// observeAfter sends the pages of whatever is logged after a batch, until it fails.
func (c *Capture) observeAfter(ctx context.Context, previous batch, pages chan<- *page) error {
	const poll = 100 * time.Millisecond
	cut := `
		SELECT greatest($1::int8 + 1, ` + nowNumber + `), pg_current_snapshot()::text
		WHERE EXISTS (SELECT FROM ` + loggedBetween("$2::text::pg_snapshot", "pg_current_snapshot()") + ` OFFSET 0)`
	reader := pager{Capture: c, pages: pages, limit: 16}
	for {
		if err := pause.For(ctx, poll); err != nil {
			return err
		}
		var next batch
		if err := c.read(ctx, cut, []any{previous.number, previous.snapshot}, next.scan); err != nil {
			return err
		}
		if next.number == 0 {
			continue
		}
		if err := reader.read(ctx, previous, next); err != nil {
			return err
		}
		previous = next
	}
}
