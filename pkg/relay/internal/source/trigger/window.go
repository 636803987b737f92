package trigger

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
)

// The replay window is the log itself. Its batches are kept from the window's start on, and a row stays while its batch does.

// firstKeptBatch is SQL, to follow FROM, for the oldest batch. A stream can start only after it.
const firstKeptBatch = `{schema}.walrelay_batches ORDER BY number LIMIT 1`

// Now implements source.Window.
func (s *Source) Now(ctx context.Context) (state.Waypoint, error) {
	return source.Now(ctx, s.NewCatalog())
}

// Reach implements source.Window.
func (s *Source) Reach(ctx context.Context) (source.Reach, error) {
	var first int64
	err := s.log.query(ctx, `SELECT number FROM `+firstKeptBatch, nil, func(row pgx.Rows) error { return row.Scan(&first) })
	return source.Reach{From: startOf(first + 1)}, explain("read the log's oldest batch", err)
}

// OpenWindow implements source.Window. There is nothing to make, since a source that has a window keeps its batches from the start.
func (s *Source) OpenWindow(context.Context) error { return nil }

// AdvanceWindow implements source.Window. The next confirmation deletes the batches.
func (s *Source) AdvanceWindow(_ context.Context, to change.LSN) error {
	s.log.windowStart.Store(int64(to))
	return nil
}

// CloseWindow implements source.Window. There is nothing to remove, since a source without a window deletes its batches as it goes.
func (s *Source) CloseWindow(context.Context) error { return nil }

// Rewind implements source.Window.
func (s *Source) Rewind(ctx context.Context, _ state.Source, from change.LSN) (source.Stream, error) {
	reach, err := s.Reach(ctx)
	if err != nil {
		return nil, err
	}
	if reach.From > from {
		return nil, source.ErrLeftWindow
	}
	rewound := s.log.follow(from)
	rewound.replays = true
	return rewound, nil
}

// CommittedBy implements source.Window. An event has the time of its write, and its commit is only known to precede its batch.
func (s *Source) CommittedBy(event *change.Event) time.Time {
	return time.UnixMilli(int64(event.Position.Commit>>batchBits) + 1)
}

// lastExpendableBatch is SQL, to follow FROM, for the last batch whose rows neither a sink nor a replay can need.
func (c *Capture) lastExpendableBatch() string {
	if c.hasWindow {
		return firstKeptBatch
	}
	return lastBatchBefore("0")
}

// firstBatchOfReplay returns the batch that a replay goes on from. Unlike batchBefore, it may lie before the confirmed position.
func (s *stream) firstBatchOfReplay(ctx context.Context) (b batch, err error) {
	err = s.log.read(ctx, `
		SELECT number, snapshot::text FROM {schema}.walrelay_batches WHERE number < $1::int8 >> 16 ORDER BY number DESC LIMIT 1`,
		[]any{int64(s.from)}, b.scan)
	if err == nil && b.number == 0 {
		return b, source.ErrLeftWindow
	}
	return b, err
}
