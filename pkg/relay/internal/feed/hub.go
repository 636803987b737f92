package feed

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
)

// Patience is how long a queue may keep the others waiting.
const Patience = 2 * time.Second

// Hub hands the shared stream's spans to every attached queue. A queue that
// holds up the others is closed and detached, and its lane catches up from elsewhere.
type Hub struct {
	mu sync.Mutex // guards the rest
	// outlets is replaced and never changed, so that Publish can use it without the lock.
	outlets []*Outlet
	through change.Position
}

// Outlet is a queue with the rule for detaching it.
type Outlet struct {
	Queue *Queue
	// Expendable says whether to detach the queue, now that it is full and has
	// kept others waiting for this long of late.
	Expendable func(waited time.Duration) bool

	// waited is how long the queue has kept others waiting of late, and waitedAt when it last made the hub wait.
	waited   time.Duration
	waitedAt time.Time
}

// NewHub returns a hub for a stream that starts at from.
func NewHub(from change.LSN) *Hub { return &Hub{through: change.Position{Commit: from}} }

// Attach adds an outlet whose lane has, or has queued, everything up to a
// position. It fails if the stream has moved past that.
func (h *Hub) Attach(outlet *Outlet, has change.Position) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.through.After(has) {
		return false
	}
	h.outlets = append(slices.Clip(h.outlets), outlet)
	return true
}

// AttachAnywhere adds an outlet, and returns the position after which it gets the stream.
func (h *Hub) AttachAnywhere(outlet *Outlet) change.Position {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.outlets = append(slices.Clip(h.outlets), outlet)
	return h.through
}

// Has reports whether a queue is attached.
func (h *Hub) Has(queue *Queue) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.ContainsFunc(h.outlets, func(o *Outlet) bool { return o.Queue == queue })
}

// Through returns how far the stream has been read.
func (h *Hub) Through() change.Position {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.through
}

// Detach takes an outlet off the hub, and closes its queue.
func (h *Hub) Detach(outlet *Outlet) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.outlets = slices.DeleteFunc(slices.Clone(h.outlets), func(o *Outlet) bool { return o == outlet })
	outlet.Queue.Close()
}

// Publish returns once every queue has the span or has been detached.
func (h *Hub) Publish(ctx context.Context, span Span) error {
	h.mu.Lock()
	h.through = change.Max(h.through, span.Through)
	outlets := h.outlets
	h.mu.Unlock()

	var full []*Outlet
	for _, outlet := range outlets {
		if !outlet.Queue.Put(span) {
			full = append(full, outlet)
		}
	}
	for _, outlet := range full {
		if time.Since(outlet.waitedAt) > Patience {
			outlet.waited = 0
		}
		for !outlet.Queue.Put(span) {
			if err := h.await(ctx, outlet); err != nil {
				return err
			}
		}
	}
	return nil
}

// await waits a little for room in a full queue, or detaches it. Short waits add
// up, because a slow sink delays the others as much as a dead one.
func (h *Hub) await(ctx context.Context, outlet *Outlet) error {
	h.mu.Lock()
	delaysOthers := slices.ContainsFunc(h.outlets, func(o *Outlet) bool { return o != outlet && !o.Queue.Full() })
	h.mu.Unlock()
	if delaysOthers && outlet.Expendable(outlet.waited) {
		h.Detach(outlet)
		return nil
	}
	began := time.Now()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-outlet.Queue.Room():
	case <-time.After(Patience / 20):
	}
	outlet.waitedAt = time.Now()
	if delaysOthers {
		outlet.waited += outlet.waitedAt.Sub(began)
	}
	return nil
}
