package chunk

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/postgres"
	"github.com/walrelay/walrelay/pkg/relay/internal/datatest"
	"github.com/walrelay/walrelay/pkg/sinks"
)

const absent = datatest.Absent

var row = datatest.Row

func reads(messages []sinks.Message) (rows [][]string) {
	for _, m := range messages {
		if m.Op == change.Read {
			rows = append(rows, datatest.Texts(m.New))
		}
	}
	return rows
}

func TestRowsFollowTheHighMarkAtPositionsOfTheirOwn(t *testing.T) {
	s := newStream(t)
	s.low("a", "")
	s.high("a", chunkOf([]string{"1", "", datatest.Null}, []string{"2", "line\nbreak", "\x01"}))
	s.low("b", "")
	s.high("b", chunkOf([]string{"3", "", ""}))
	messages, _ := s.drain()
	datatest.Prints(t, "rows", fmt.Sprintf("%q", reads(messages)), `[["1" "" "<null>"] ["2" "line\nbreak" "\x01"] ["3" "" ""]]`)
	datatest.Prints(t, "positions", []change.Position{messages[0].Position, messages[1].Position}, "[0/10:2 0/10:3]")
	if messages[0].Table != messages[2].Table || messages[0].XID != 0 {
		t.Errorf("two chunks of one shape have two tables, or a READ has transaction %d", messages[0].XID)
	}
}

func TestChangesBetweenTheMarksWin(t *testing.T) {
	s := newStream(t)
	s.low("a", "")
	s.commit(users, change.Update, nil, row("1", "new", "new"))
	s.commit(users, change.Delete, row("2", absent, absent), nil)
	s.commit(users, change.Update, nil, row("3", "new", absent))
	s.commit(users, change.Update, row("4", absent, absent), row("9", "old", "old"))
	s.commit(orders, change.Delete, row("5"), nil)
	c := chunkOf()
	for id := range 5 {
		c.Add([][]byte{[]byte(strconv.Itoa(id + 1)), []byte("old"), []byte("old")})
	}
	datatest.Prints(t, "verdict", s.high("a", c), "admitted")
	messages, _ := s.drain()
	datatest.Prints(t, "rows", reads(messages), "[[3 new old] [5 old old]]")
}

func TestRowIsStillReadIfASinkMayIgnoreItsChange(t *testing.T) {
	s := newStream(t)
	s.merger.MayIgnore = func(change.TableName) bool { return true }
	s.low("a", "")
	s.commit(users, change.Update, nil, row("1", "new", "new"))
	s.commit(users, change.Update, nil, row("1", "newer", absent))
	s.commit(users, change.Delete, row("2", absent, absent), nil)
	s.commit(users, change.Update, row("3", absent, absent), row("2", "moved", "moved"))
	s.high("a", chunkOf([]string{"1", "old", "old"}, []string{"2", "old", "old"}, []string{"3", "old", "old"}))
	messages, _ := s.drain()
	datatest.Prints(t, "rows", reads(messages), "[[1 newer new] [2 moved moved]]")
}

func TestChunkThatIsNotProvablySafeIsRejected(t *testing.T) {
	wider := datatest.Table(users.ID, "users", "id", "name", "bio", "age")
	for _, c := range []struct {
		want    string
		between func(*stream, *Chunk)
	}{
		{"was truncated", func(s *stream, _ *Chunk) { s.commit(users, change.Truncate, nil, nil) }},
		{"columns changed", func(s *stream, _ *Chunk) { s.commit(wider, change.Insert, nil, row("2", "", "", "")) }},
		{"columns changed", func(s *stream, _ *Chunk) {
			s.commit(wider, change.Insert, nil, row("2", "", "", ""))
			s.commit(users, change.Insert, nil, row("3", "", ""))
		}},
		{"changed its key", func(s *stream, _ *Chunk) {
			s.commit(users, change.Update, row("1", absent, absent), row("2", "", absent))
		}},
		{"changed its key", func(s *stream, _ *Chunk) {
			s.commit(users, change.Update, row("2", absent, absent), row("1", "", absent))
		}},
		{"too much", func(s *stream, _ *Chunk) {
			s.commit(users, change.Update, nil, row("2", strings.Repeat("x", windowBytes), absent))
			s.commit(users, change.Insert, nil, row("3", "", ""))
		}},
		{"too much", func(s *stream, _ *Chunk) {
			time.Sleep(windowLifetime + time.Second)
			s.commit(users, change.Insert, nil, row("3", "", ""))
		}},
		{"not visible yet", func(_ *stream, c *Chunk) { c.Snapshot = "1:9:1" }},
		{"damaged", func(_ *stream, c *Chunk) { c.Rows++ }},
		{"damaged", func(_ *stream, c *Chunk) { c.Table = nil }},
		{"damaged", func(_ *stream, c *Chunk) { c.Table = datatest.Table(9, "other", "id", "name", "bio") }},
		{"not in the stage", func(s *stream, _ *Chunk) { s.merger.Stages = nil }},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newStream(t)
			s.commit(users, change.Insert, nil, row("1", "", ""))
			s.low("a", "")
			sent := chunkOf([]string{"1", "", ""})
			c.between(s, sent)
			verdict := s.high("a", sent)
			if messages, _ := s.drain(); !strings.Contains(verdict, c.want) || len(reads(messages)) > 0 {
				t.Errorf("the verdict is %q, want %q, and the rows are %v", verdict, c.want, reads(messages))
			}
			datatest.Prints(t, "open windows", len(s.merger.windows), "0")
		})
	}
}

func TestBackfillResumesOnceForgottenWritesHaveBeenSeen(t *testing.T) {
	s := newStream(t)
	s.merger.Unseen = NewUnseen(endsOf(&postgres.XIDRange{First: 100, Last: 200}), postgres.Snapshot{}, 0)
	s.low("a", "")
	datatest.Prints(t, "before", s.high("a", chunkOf()), "the relay was restarting or far behind")
	now := datatest.At(s.transactions).Commit
	s.merger.Unseen.Refresh(snapshot(t, seesAll), now, now)
	s.low("b", "")
	datatest.Prints(t, "after", s.high("b", chunkOf()), "admitted")
}

func TestEveryLaneSeesItsOwnPipelinesMarksEvenWhileCatchingUp(t *testing.T) {
	s := newStream(t)
	s.merger.Lanes = nil
	s.mark(mark{Slot: "another", Token: "a"})
	s.mark(mark{Renews: "a"})
	s.low("b", "sink")
	s.high("b", chunkOf([]string{"1", "", ""}))
	datatest.Check(t, s.merger.Flush())
	datatest.Prints(t, "messages, verdicts and staged chunks", []int{s.queue.Waiting(), len(s.verdicts), len(s.stage)}, "[2 0 1]")
}

// model is a table by key. It also serves as a sink that applies messages.
type model map[string][]string

func (m model) apply(event *change.Event) {
	kept := []string{absent, absent, absent}
	if event.Old != nil {
		if before := m[string(event.Old[0].Text)]; before != nil {
			kept = before
		}
		delete(m, string(event.Old[0].Text))
	}
	if event.New == nil {
		return
	}
	texts := datatest.Texts(event.New)
	if before := m[texts[0]]; before != nil && event.Old == nil {
		kept = before
	}
	if texts[2] == absent {
		texts[2] = kept[2]
	}
	m[texts[0]] = texts
}

// randomChange returns a change that the table allows. Some leave out the last column, as for an unchanged TOAST value.
func (m model) randomChange(random *rand.Rand) *change.Event {
	key, other := strconv.Itoa(random.IntN(5)), strconv.Itoa(random.IntN(5))
	value := strconv.Itoa(random.IntN(1000))
	if m[key] == nil {
		return &change.Event{Op: change.Insert, New: row(key, value, value)}
	}
	event := &change.Event{Op: change.Update, New: row(key, value, []string{value, absent}[random.IntN(2)])}
	switch kind := random.IntN(5); {
	case kind == 0:
		return &change.Event{Op: change.Delete, Old: row(key, absent, absent)}
	case kind == 1 && m[other] == nil:
		event.Old = row(key, absent, absent)
		event.New[0].Text = []byte(other)
	}
	return event
}

func TestAdmittedChunkLeavesAnEmptySinkEqualToTheTable(t *testing.T) {
	var admitted int
	for seed := range uint64(400) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := newStream(t)
		table := model{"0": {"0", "a", "b"}, "1": {"1", "c", "d"}, "2": {"2", "e", "f"}}
		churn := func() {
			for range random.IntN(5) {
				event := table.randomChange(random)
				table.apply(event)
				s.commit(users, event.Op, event.Old, event.New)
			}
		}
		s.low("a", "")
		churn()
		c := chunkOf(slices.Collect(maps.Values(table))...)
		churn()
		if s.high("a", c) != "admitted" {
			continue
		}
		admitted++
		sink := model{}
		messages, _ := s.drain()
		for _, m := range messages {
			sink.apply(&m.Event)
		}
		datatest.Prints(t, fmt.Sprint("the sink with seed ", seed), sink, fmt.Sprint(table))
	}
	if admitted < 250 {
		t.Errorf("only %d chunks were admitted", admitted)
	}
}
