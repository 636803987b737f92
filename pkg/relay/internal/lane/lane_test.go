package lane

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/datatest"
	"github.com/walrelay/walrelay/pkg/relay/internal/feed"
	"github.com/walrelay/walrelay/pkg/relay/internal/metrics"
	"github.com/walrelay/walrelay/pkg/sinks"
)

var (
	table = datatest.Table(1, "users", "id")

	errOdd      = errors.New("something went wrong")
	errDown     = sinks.Unavailable(errors.New("the sink is down"))
	errRejected = sinks.Rejected(errors.New("the event is bad"))
)

// numberOf returns n for a message at datatest.At(n).
func numberOf(m *sinks.Message) int { return int(m.Position.Commit / 8) }

func sequence(first, last int) (numbers []int) {
	for n := first; n <= last; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

// recorder is a sink that takes each event for which fail returns nil.
type recorder struct {
	fail  func(n int) error
	taken []int
	// writes has the size of each write.
	writes []int
}

func (s *recorder) Write(_ context.Context, messages []sinks.Message) (int, error) {
	s.writes = append(s.writes, len(messages))
	for i := range messages {
		n := numberOf(&messages[i])
		if s.fail != nil {
			if err := s.fail(n); err != nil {
				return i, err
			}
		}
		s.taken = append(s.taken, n)
	}
	return len(messages), nil
}

// failing returns a recorder's fail that gives err for some events.
func failing(err error, numbers ...int) func(int) error {
	return func(n int) error {
		if slices.Contains(numbers, n) {
			return err
		}
		return nil
	}
}

// shaperFunc shapes one event at a time, and turns each Remove into a message.
type shaperFunc func(in sinks.Message) ([]sinks.Message, error)

func (f shaperFunc) Shape(_ context.Context, in []sinks.Message) (out []sinks.Message, consumed int, err error) {
	for i := range in {
		shaped, err := f(in[i])
		if err != nil && i == 0 {
			return nil, 0, err
		}
		if err != nil {
			return out, i, nil
		}
		out = append(out, shaped...)
	}
	return out, len(in), nil
}

func (shaperFunc) Origin(in, _ *sinks.Message) *sinks.Message { return in }

func (shaperFunc) ReleaseBuffers() {}

func (shaperFunc) Obey(controls []feed.Control) (messages []sinks.Message) {
	for _, control := range controls {
		if control.Kind == feed.Remove {
			messages = append(messages, sinks.Message{Event: change.Event{Position: control.Position, Op: change.Delete, Table: table}})
		}
	}
	return messages
}

// deadLetters records what is parked.
type deadLetters struct {
	err    atomic.Pointer[error]
	has    bool
	parked []int
	// cursors has the cursor that was stored with each.
	cursors []change.Position
}

// fail makes parking fail with err from now on, or succeed if that is nil.
func (d *deadLetters) fail(err error) { d.err.Store(&err) }

func (d *deadLetters) Park(_ context.Context, in *sinks.Message, _ error, _ int, passed change.Position) error {
	if err := *d.err.Load(); err != nil {
		return err
	}
	d.parked = append(d.parked, numberOf(in))
	d.cursors = append(d.cursors, passed)
	return nil
}

func (d *deadLetters) KnownCause(_ context.Context, _ *sinks.Message, failure error) error {
	if d.has {
		return failure
	}
	return nil
}

func (d *deadLetters) HasRoom(context.Context) bool { return *d.err.Load() == nil }

// rig runs a lane inside a synctest bubble.
type rig struct {
	t     *testing.T
	lane  *Lane
	shift Shift
	shape shaperFunc
	dead  *deadLetters

	writer *feed.Writer
	ending chan struct{}
	result chan error
}

// withLane runs a test on a lane that has yet to be started.
func withLane(t *testing.T, sink sinks.Sink, test func(t *testing.T, r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, dead: &deadLetters{}, ending: make(chan struct{})}
		r.dead.fail(nil)
		patient := policy
		patient.BreakerTimeout = 30 * time.Second
		r.shape = func(in sinks.Message) ([]sinks.Message, error) { return []sinks.Message{in}, nil }
		r.lane = New(Config{
			Name:      "sink",
			Sink:      datatest.Resolve(t, sink),
			MaxEvents: 200,
			Policy:    patient,
			Threshold: 2,
			Log:       datatest.Log,
			Metrics:   metrics.New(),
		})
		r.shift = Shift{NewShaper: func() Shaper { return r.shape }, DeadLetters: r.dead, WALEnd: 1 << 30, Ending: r.ending}
		r.newQueue()
		test(t, r)
	})
}

func (r *rig) newQueue() {
	queue := feed.NewQueue("sink")
	r.shift.Queue = queue
	r.writer = feed.NewWriter(nil, func(span feed.Span) error { return queue.PutWhenRoom(r.t.Context(), span) })
}

// put queues events, each of a row of its own.
func (r *rig) put(numbers ...int) {
	for _, n := range numbers {
		r.putRow(n, strconv.Itoa(n))
	}
}

func (r *rig) putRow(n int, key string) {
	event := change.Event{Position: datatest.At(n), Op: change.Update, Table: table, New: datatest.Row(key), CommitTime: time.Now()}
	datatest.Check(r.t, r.writer.Append(sinks.Message{Event: event}))
	datatest.Check(r.t, r.writer.Flush())
}

func (r *rig) start() {
	r.result = make(chan error, 1)
	go func() { r.result <- r.lane.Run(r.t.Context(), r.shift) }()
}

// wait lets the bubble's time pass. The lane is blocked when it returns.
func (r *rig) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// finish closes the queue, and returns what the shift ends with.
func (r *rig) finish() error {
	r.t.Helper()
	r.shift.Queue.Close()
	select {
	case err := <-r.result:
		return err
	case <-time.After(time.Hour):
		r.t.Fatal("the lane is stuck")
		return nil
	}
}

// deliver runs a whole shift.
func (r *rig) deliver(numbers ...int) error {
	r.t.Helper()
	r.put(numbers...)
	r.start()
	return r.finish()
}

func (r *rig) expectPassed(n int) {
	r.t.Helper()
	if passed := int(r.lane.Cursor().Passed.Commit / 8); passed != n {
		r.t.Errorf("the cursor has passed event %d, want %d", passed, n)
	}
}
