package slot

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/postgres"
	"github.com/walrelay/walrelay/pkg/relay/internal/chore"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
)

// read shows changes until ctx is done, and confirms those that have been shown.
func (t *tail) read(ctx context.Context, confirmInterval time.Duration) error {
	handler := &tailHandler{request: t.request, plugin: t.plugin, observer: t.observer}
	t.conn.NewDecoder = handler.newDecoder
	confirm := func() error { return t.conn.Confirm(change.LSN(handler.shown.Load())) }

	reading, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		// If confirming fails, so does the read, which reports it.
		_ = chore.Every(reading, confirmInterval, confirm)
		_ = confirm()
		t.conn.Leave()
		time.AfterFunc(2*time.Second, t.conn.Close)
	}()

	const programLimitExceeded = "54000"
	err := t.conn.Read(reading, handler)
	switch {
	case ctx.Err() != nil:
		return nil
	case t.plugin == source.Wal2JSON && postgres.HasCode(err, programLimitExceeded):
		return fmt.Errorf("%w: format 1 of wal2json holds a transaction in 1 GB at most: add --plugin-option format-version=2", err)
	default:
		return err
	}
}

// tailHandler hands a stream to a request's callbacks. It implements
// source.Handler, and source.Decoder for messages that are shown raw.
type tailHandler struct {
	request  source.TailRequest
	plugin   plugin
	observer *source.Observation
	// shown is the LSN before which everything has been shown.
	shown atomic.Uint64
}

func (h *tailHandler) newDecoder(handler source.Handler) source.Decoder {
	if h.request.Raw != nil {
		return h
	}
	return h.plugin.decoder(h.request.Known, handler)
}

func (h *tailHandler) Change(event *change.Event) error { return h.request.Show(event) }

func (h *tailHandler) Mark(context.Context, change.Event, []byte) error { return nil }

func (h *tailHandler) Progress(lsn change.LSN) {
	h.shown.Store(uint64(lsn))
	if h.observer != nil {
		h.observer.Handler.Progress(lsn)
	}
}

func (h *tailHandler) Flush() error {
	if h.observer == nil {
		return nil
	}
	return h.observer.Handler.Flush()
}

func (h *tailHandler) Transaction() (committed time.Time, open bool) { return time.Time{}, false }

// Decode counts any message as progress, which is safe because no row's LSN lies past its own commit.
func (h *tailHandler) Decode(_ context.Context, lsn change.LSN, message []byte) error {
	if err := h.request.Raw(string(h.plugin), message); err != nil {
		return err
	}
	h.Progress(max(lsn, change.LSN(h.shown.Load())))
	return nil
}
