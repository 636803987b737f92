package feed

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/datatest"
)

var table = datatest.Table(1, "users", "id", "bio")

func needing(need Need) func(*change.Table) Plan {
	return func(*change.Table) Plan { return Plan{Need: need} }
}

// writerTo returns a writer whose spans the queues must all have room for.
func writerTo(t *testing.T, need Need, queues ...*Queue) *Writer {
	return NewWriter(needing(need), func(span Span) error {
		for _, queue := range queues {
			if !queue.Put(span) {
				t.Fatal("a queue is full")
			}
		}
		return nil
	})
}

// event returns the nth event, whose row takes some more bytes.
func event(n, size int) *change.Event {
	row := datatest.Row(strconv.Itoa(n), strings.Repeat(strconv.Itoa(n%10), size))
	return &change.Event{Position: datatest.At(n), Op: change.Insert, Table: table, New: row}
}

func write(t *testing.T, w *Writer, numbers ...int) {
	for _, n := range numbers {
		datatest.Check(t, w.Change(event(n, 0)))
	}
	datatest.Check(t, w.Flush())
}

// take takes and releases a batch, and returns its events' numbers, then its controls' tokens.
func take(q *Queue, limit int) (got []string, batch Batch) {
	q.Take(&batch, limit)
	for _, m := range batch.Messages {
		got = append(got, string(m.New[0].Text))
	}
	for _, control := range batch.Controls {
		got = append(got, control.Token)
	}
	q.Release(&batch)
	return got, batch
}

// reader checks that a queue gives events 1, 2, 3 and so on, or controls in their places.
type reader struct {
	queue *Queue
	batch Batch
	next  int
}

func (r *reader) read(t *testing.T, limit int) {
	r.queue.Take(&r.batch, limit)
	if r.batch.len() > limit {
		t.Fatalf("a batch has %d, and the limit is %d", r.batch.len(), limit)
	}
	for _, m := range r.batch.Messages {
		want := event(r.next, len(m.New[1].Text))
		if m.Position != want.Position || fmt.Sprint(datatest.Texts(m.New)) != fmt.Sprint(datatest.Texts(want.New)) {
			t.Fatalf("event %d has position %s and key %s", r.next, m.Position, m.New[0].Text)
		}
		r.next++
	}
	for _, control := range r.batch.Controls {
		if control.Position != datatest.At(r.next) {
			t.Fatalf("control %d has position %s", r.next, control.Position)
		}
		r.next++
	}
	if !datatest.At(r.next).After(r.batch.Through) {
		t.Fatalf("a batch goes through %s, and %d is still to come", r.batch.Through, r.next)
	}
	r.queue.Release(&r.batch)
}

func TestQueuesThatShareBlocksEachGetEverythingIntactAndInOrder(t *testing.T) {
	for seed := range uint64(5) {
		random := rand.New(rand.NewPCG(seed, 0))
		fast := &reader{queue: NewQueue("fast"), next: 1}
		slow := &reader{queue: NewQueue("slow"), next: 1}
		w := writerTo(t, NeedRows, fast.queue, slow.queue)
		const count = 600
		for n := 1; n <= count; n++ {
			if random.IntN(10) == 0 {
				datatest.Check(t, w.Control(Control{Kind: Remove, Position: datatest.At(n)}))
			} else {
				datatest.Check(t, w.Change(event(n, random.IntN(10_000))))
			}
			if random.IntN(4) == 0 {
				datatest.Check(t, w.Flush())
				fast.read(t, 1+random.IntN(20))
			}
			if random.IntN(20) == 0 {
				slow.read(t, 1+random.IntN(20))
			}
		}
		datatest.Check(t, w.Flush())
		for _, r := range []*reader{fast, slow} {
			for r.queue.Waiting() > 0 {
				r.read(t, 50)
			}
			if r.next != count+1 || r.queue.bytes != 0 {
				t.Errorf("seed %d: queue %s stopped before %d, and still counts %d bytes", seed, r.queue.name, r.next, r.queue.bytes)
			}
		}
	}
}

func TestWriterCopiesOnlyWhatIsNeeded(t *testing.T) {
	rowAndPayload := map[Need]string{NeedNothing: "", NeedPosition: "[] false", NeedRows: "[7 777] false", NeedPayload: "[7 777] true"}
	for need, want := range rowAndPayload {
		q := NewQueue("")
		w := writerTo(t, need, q)
		e := event(7, 3)
		datatest.Check(t, w.Change(e))
		clear(e.New[1].Text) // A source reuses its buffer.
		datatest.Check(t, w.Flush())

		var batch Batch
		q.Take(&batch, 10)
		var got string
		for _, m := range batch.Messages {
			got += fmt.Sprint(datatest.Texts(m.New), strings.Contains(string(m.Payload), `"bio":"777"`))
		}
		datatest.Prints(t, fmt.Sprint("need ", need), got, want)
	}
}

func TestTableCacheCompilesEachShapeOnceAndStaysBounded(t *testing.T) {
	var compiled int
	cache := NewTableCache(func(table *change.Table) string {
		compiled++
		return table.Name
	})
	other := datatest.Table(2, "orders", "id")
	names := []string{*cache.Get(table), *cache.Get(table), *cache.Get(other), *cache.Get(table)}
	datatest.Prints(t, "values, and compilations", []any{names, compiled}, "[[users users orders users] 2]")
	for range 20_000 {
		cache.Get(&change.Table{})
	}
	if len(cache.compiled) > 10_000 {
		t.Errorf("it holds %d shapes", len(cache.compiled))
	}
}
