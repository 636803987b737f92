package chunk

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/postgres"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/datatest"
	"github.com/walrelay/walrelay/pkg/relay/internal/feed"
	"github.com/walrelay/walrelay/pkg/sinks"
)

var (
	users  = datatest.Table(1, "users", "id", "name", "bio")
	orders = datatest.Table(2, "orders", "id")
)

// seesAll is a snapshot taken after every transaction of a test.
const seesAll = "9000000:9000000:"

// stage is a state.Stage in memory.
type stage map[string][]byte

func (s stage) PutChunk(_ context.Context, token string, content []byte) error {
	s[token] = content
	return nil
}

func (s stage) TakeChunk(_ context.Context, token string) ([]byte, error) {
	defer delete(s, token)
	return s[token], nil
}

// stream drives a Merger as a source would, and is its Lanes. Transaction n has XID n.
type stream struct {
	t      *testing.T
	merger *Merger
	queue  *feed.Queue
	stage  stage

	transactions int
	clock        time.Time
	// verdicts has each chunk's rejection, or "admitted".
	verdicts map[string]string
}

func newStream(t *testing.T) *stream {
	s := &stream{t: t, queue: feed.NewQueue("sink"), stage: stage{}, clock: time.Unix(1e9, 0), verdicts: map[string]string{}}
	plan := func(*change.Table) feed.Plan { return feed.Plan{Need: feed.NeedRows} }
	writer := feed.NewWriter(plan, func(span feed.Span) error {
		s.queue.Put(span)
		return nil
	})
	unseen := NewUnseen(nil, postgres.Snapshot{}, 0)
	s.merger = &Merger{Writer: writer, Slot: "slot", Unseen: unseen, Lanes: s, Stages: []state.Stage{stage{}, s.stage}}
	return s
}

func (s *stream) Admit(token string, c *Chunk, _ change.Position, emit func([]string) (change.Position, error)) error {
	s.verdicts[token] = "admitted"
	_, err := emit(c.Sinks)
	return err
}

func (s *stream) Reject(token, reason string) { s.verdicts[token] = reason }

func (s *stream) next() change.Event {
	s.transactions++
	return change.Event{Position: datatest.At(s.transactions), XID: uint32(s.transactions), CommitTime: s.clock}
}

func (s *stream) commit(table *change.Table, op change.Op, before, after change.Row) {
	event := s.next()
	event.Table, event.Op = table, op
	event.Old, event.New = before, after
	datatest.Check(s.t, s.merger.Change(&event))
}

func (s *stream) mark(m mark) {
	content, err := json.Marshal(m)
	datatest.Check(s.t, err)
	datatest.Check(s.t, s.merger.Mark(s.t.Context(), s.next(), content))
}

func (s *stream) low(token, watch string) {
	s.mark(mark{Slot: "slot", Token: token, Table: users.ID, Watch: watch})
}

// high stages a chunk, streams its high mark and returns the verdict.
func (s *stream) high(token string, c *Chunk) string {
	content, err := c.encode()
	datatest.Check(s.t, err)
	s.stage[token] = content
	s.mark(mark{Slot: "slot", Token: token, High: true})
	return s.verdicts[token]
}

// drain returns what the lane has been sent, but for the marks.
func (s *stream) drain() (messages []sinks.Message, controls []string) {
	datatest.Check(s.t, s.merger.Flush())
	names := map[feed.ControlKind]string{feed.Watch: "watch", feed.Remove: "remove", feed.Unwatch: "unwatch"}
	for s.queue.Waiting() > 0 {
		var batch feed.Batch
		s.queue.Take(&batch, 1000)
		for _, m := range batch.Messages {
			if m.Table != markTable {
				messages = append(messages, m)
			}
		}
		for _, control := range batch.Controls {
			controls = append(controls, fmt.Sprintf("%s:%s%s", names[control.Kind], control.Token, control.DocumentID))
		}
	}
	return messages, controls
}

func (s *stream) controls() []string {
	_, controls := s.drain()
	return controls
}

func chunkOf(rows ...[]string) *Chunk {
	c := &Chunk{Sinks: []string{"sink"}, Table: users, Snapshot: seesAll}
	for _, row := range rows {
		texts := make([][]byte, len(row))
		for i, text := range row {
			if text != datatest.Null {
				texts[i] = append([]byte{}, text...)
			}
		}
		c.Add(texts)
	}
	return c
}
