package verify

import (
	"context"
	"errors"
	"time"

	"github.com/walrelay/walrelay/pkg/internal/pause"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
	"github.com/walrelay/walrelay/pkg/relay/internal/chunk"
)

// A rejected chunk is read again after a wait that doubles, until it is longer than this.
const longestWait = 15 * time.Second

// throughRelay runs read between two marks. When it returns, the sink has every
// change that read saw, and read has seen every change that the sink had before.
func (v *Verifier) throughRelay(ctx context.Context, read func(*chunk.Chunk) error) error {
	return untilAdmitted(ctx, func() error { return v.exchange(ctx, "", read) })
}

// underWatch is throughRelay for a read that gives its chunk Removals.
func (v *Verifier) underWatch(ctx context.Context, read func(*chunk.Chunk) error) error {
	return untilAdmitted(ctx, func() error { return v.exchange(ctx, v.Sink, read) })
}

func untilAdmitted(ctx context.Context, attempt func() error) error {
	for wait := 10 * time.Millisecond; ; wait *= 2 {
		err := attempt()
		if !errors.Is(err, chunk.ErrRejected) || wait > longestWait {
			return err
		}
		if err := pause.For(ctx, wait); err != nil {
			return err
		}
	}
}

// exchange takes one chunk from its low mark to its verdict.
func (v *Verifier) exchange(ctx context.Context, watch string, read func(*chunk.Chunk) error) error {
	parcel, err := v.Sender.Open(ctx, v.Reading.ID, watch)
	if err != nil {
		return err
	}
	stopRenewing := func() {}
	if watch != "" {
		stopRenewing = v.Sender.KeepWatch(ctx, parcel)
	}
	c := &chunk.Chunk{Sinks: []string{v.Sink}, Table: v.Reading.Table, Rules: v.Rules}
	err = read(c)
	stopRenewing()
	if err != nil {
		return err
	}
	if err := v.Sender.Send(ctx, parcel, c); err != nil {
		return err
	}
	_, err = v.Sender.Await(ctx, parcel)
	return err
}

// send delivers the rows with these keys, in chunks of bounded size.
func (v *Verifier) send(ctx context.Context, keys [][]string) error {
	if len(keys) == 0 {
		return nil
	}
	selection := catalog.Selection{Keys: keys, Limit: len(keys)}
	for {
		// cutAt is the key of the row that filled the chunk, if one did.
		var cutAt []string
		err := v.throughRelay(ctx, func(c *chunk.Chunk) (err error) {
			cutAt = nil
			c.Snapshot, err = v.Catalog.Read(ctx, v.Reading, selection, func(texts [][]byte) {
				if cutAt != nil {
					return
				}
				c.Add(texts)
				if c.Size() >= chunk.MaxBytes {
					cutAt = v.Reading.KeyText(texts)
				}
			})
			return err
		})
		if err != nil || cutAt == nil {
			return err
		}
		selection.After = cutAt
	}
}
