package route

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
	"github.com/walrelay/walrelay/pkg/relay/internal/feed"
	"github.com/walrelay/walrelay/pkg/relay/internal/transform"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// shapeBytes bounds what one call to Shape makes, since fetched values can be of any size.
const shapeBytes = 3 << 20

// eventBytes takes the place of shapeBytes for an event sink. It is about as much payload as a batch has when
// the lanes share it, for that batch holds the rows too. A sink's rules thus leave its writes about the same size.
const eventBytes = 1 << 20

// largestPayload is well below the size at which Redis hangs up, or the store cannot park an event.
const largestPayload = 256 << 20

// Source is the database behind the stream.
type Source interface {
	Lineage(table *change.Table) Lineage
	// Complete returns each event's new row with its absent columns as they
	// are now, or nil if the row is gone. The events are of one table. It may
	// return fewer rows than events, but at least one.
	Complete(ctx context.Context, events []*change.Event) ([]change.Row, error)
	AwaitVisible(ctx context.Context, xids ...uint32) error
	Declarations(ctx context.Context, table uint32) (database string, columns map[string]catalog.Declaration, err error)
}

// Shaper turns the stream's messages into one sink's. It serves one goroutine.
type Shaper struct {
	router    *Router
	source    Source
	layout    sinks.Layout
	inspector sinks.Inspector
	plans     *feed.TableCache[plan]

	buffer            transform.Buffer
	out               []sinks.Message
	records           []sinks.Record
	toast, successors *fetcher
	// inHand is the message that shapeEvent transforms. A local variable would be allocated anew for each event.
	inHand sinks.Message
	// sifted is Sift's buffer, and changed has the changed columns of the event in hand.
	sifted  transform.Buffer
	changed []int
	// unencoded counts the bytes of the rows that have no payload in the buffer. They may have been fetched, and be of any size.
	unencoded int
	// watches holds the watches that are under way, by token.
	watches map[string]*watch
	// joining is nil unless the sink has joins.
	joining *joining
	// overflow is nil for a shaper that is given only READs.
	overflow Overflow
}

// NewShaper returns a shaper for the router's sink.
func (r *Router) NewShaper(source Source) *Shaper {
	return &Shaper{
		router:     r,
		source:     source,
		layout:     r.naming.Layout,
		inspector:  r.Sink.Inspector,
		plans:      feed.NewTableCache(func(table *change.Table) plan { return r.compile(table, source.Lineage(table)) }),
		toast:      newFetcher(source, "unchanged TOAST values", askForToast),
		successors: newFetcher(source, "the rows that may share a key", askForSuccessor),
		watches:    map[string]*watch{},
	}
}

// NewUncountedShaper returns a shaper for rows that are only being looked at, and so must not count as filtered events.
func (r *Router) NewUncountedShaper(source Source) *Shaper {
	s := r.NewShaper(source)
	s.plans = feed.NewTableCache(func(table *change.Table) plan {
		p := r.compile(table, source.Lineage(table))
		p.countFiltered = func(change.Position) {}
		return p
	})
	return s
}

// Shape handles some leading messages, and returns what the sink gets for them,
// valid until the next call. It fails only if it cannot handle the first.
func (s *Shaper) Shape(ctx context.Context, in []sinks.Message) (out []sinks.Message, consumed int, err error) {
	s.reset()
	if err := s.awaitInvalidating(ctx, in); err != nil {
		return nil, 0, err
	}
	switch {
	case s.joining != nil:
		consumed, err = s.shapeWindow(ctx, in)
	case s.layout == sinks.Events:
		consumed, err = s.shapeLeading(ctx, in, eventBytes)
	default:
		consumed, err = s.shapeLeading(ctx, in, shapeBytes)
	}
	if err != nil {
		return nil, 0, err
	}
	return s.out, consumed, nil
}

// ReleaseBuffers gives up the memory that the latest batches needed. What Shape returned last is no longer valid.
func (s *Shaper) ReleaseBuffers() {
	s.reset()
	s.buffer = transform.Buffer{}
	if s.joining != nil {
		s.joining.attempted = nil
	}
}

func (s *Shaper) reset() {
	s.buffer.Reset()
	s.inHand = sinks.Message{}
	s.unencoded = 0
	s.takeBack(0)
	s.records = slices.Delete(s.records, 0, len(s.records))
}

// size is about how many bytes the messages since the last reset hold on to.
func (s *Shaper) size() int { return s.buffer.Len() + s.unencoded }

// takeBack removes all but the first n of the messages that have been made.
func (s *Shaper) takeBack(n int) {
	s.out = slices.Delete(s.out, n, len(s.out))
	if j := s.joining; j != nil {
		j.origins = slices.Delete(j.origins, n, len(j.origins))
	}
}

// shapeLeading adds what some leading messages become, until their size has grown to a limit. It fails only if it cannot handle the first.
func (s *Shaper) shapeLeading(ctx context.Context, in []sinks.Message, limit int) (consumed int, err error) {
	for ; consumed < len(in) && s.size() < limit; consumed++ {
		m := &in[consumed]
		before := len(s.out)
		p := s.plans.Get(m.Table)
		if !p.untouched {
			s.buffer.MakeRoom()
		}
		switch {
		case p.skip:
		case p.err != nil:
			err = stopAt(m.Table, p.err)
		case p.ignores(&m.Event):
			p.countFiltered(m.Position)
		case s.layout == sinks.Events:
			err = s.shapeEvent(ctx, p, m)
		case isRemoval(m):
			s.shapeRemoval(p, m)
		case p.keyless:
			err = s.shapeKeyless(p, m)
		default:
			err = s.shapeDocument(ctx, p, in[consumed:])
		}
		if last := len(s.out) - 1; err == nil && last >= before && len(s.out[last].Payload) > largestPayload {
			err = tooLarge(m, len(s.out[last].Payload))
		}
		if err != nil {
			s.takeBack(before)
			err = s.parkAndGoOn(ctx, p, m, err)
		}
		if err == nil {
			err = s.invalidate(p, m)
		}
		if err != nil {
			s.takeBack(before)
			break
		}
		for s.joining != nil && len(s.joining.origins) < len(s.out) {
			s.joining.origins = append(s.joining.origins, m)
		}
	}
	if consumed > 0 {
		return consumed, nil // If a message has failed, the next call starts at it and fails.
	}
	return 0, err
}

// stopAt stops the lane at rules that do not fit a table. The event is never parked: this is not its
// fault, the events behind it would fail too, and the masks cannot be trusted.
func stopAt(table *change.Table, err error) error {
	return sinks.Unavailable(fmt.Errorf("the rules do not fit table %s: %w", table, err))
}

// blameFilter says whether a filter's failure is the fault of the event or of the rules.
func (p *plan) blameFilter(table *change.Table, err error) error {
	if missing, ok := errors.AsType[*transform.MissingColumnError](err); ok {
		return stopAt(table, fitting{table: table, plan: *p}.explainFilter(missing))
	}
	return sinks.Rejected(err)
}

func tooLarge(m *sinks.Message, size int) error {
	return sinks.Unavailable(fmt.Errorf("event %s of table %s has %d MiB, and the limit is %d: "+
		"add its large column to this sink's drop_columns", m.Position, m.Table, size>>20, largestPayload>>20))
}

// Ignores reports whether the filter is false for an operation whatever the row holds.
func (s *Shaper) Ignores(table *change.Table, op change.Op) bool {
	return s.plans.Get(table).verdicts[op] == transform.Never
}
