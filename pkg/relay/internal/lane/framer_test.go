package lane

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/datatest"
	"github.com/walrelay/walrelay/pkg/sinks"
)

func isWanted(m *sinks.Message) bool { return string(m.New[0].Text) == "yes" }

func describePlace(m sinks.Message) string {
	return fmt.Sprint(m.Position, m.Transaction, string(m.New[0].Text))
}

// randomTransactions returns a stream, and what a sink should get of it.
func randomTransactions(random *rand.Rand) (stream []sinks.Message, want []string) {
	for n := 1; n <= 20; n++ {
		var wanted []sinks.Message
		for ordinal := range uint64(1 + random.IntN(6)) {
			position := change.Position{Commit: datatest.At(n).Commit, Ordinal: ordinal + 1}
			row := datatest.Row([]string{"yes", "no"}[random.IntN(2)])
			m := sinks.Message{Event: change.Event{Position: position, Op: change.Insert, XID: uint32(n), New: row}}
			stream = append(stream, m)
			if isWanted(&m) {
				wanted = append(wanted, m)
			}
		}
		for i, m := range wanted {
			m.Transaction = sinks.Transaction{ID: uint32(n), Index: uint64(i), Last: i == len(wanted)-1}
			want = append(want, describePlace(m))
		}
	}
	return stream, want
}

func TestPlacesDoNotDependOnWhereBatchesEnd(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		stream, want := randomTransactions(random)
		f := &framer{sift: isWanted}
		var got []string
		var passed change.Position
		take := func(batch []sinks.Message, through change.Position) {
			previewed := f.preview(isWanted, batch, through)
			ready, cursor := f.frame(nil, batch, through)
			datatest.Prints(t, "the preview", len(previewed), fmt.Sprint(len(ready)))
			for _, m := range ready {
				if !m.Position.After(passed) {
					t.Fatalf("seed %d: the cursor had passed %s before it was ready", seed, m.Position)
				}
				got = append(got, describePlace(m))
			}
			passed = cursor
			for _, m := range batch {
				clear(m.New[0].Text) // The lane gives the batch's memory back.
			}
		}
		for len(stream) > 0 {
			n := 1 + random.IntN(min(len(stream), 5))
			take(stream[:n], stream[n-1].Position)
			stream = stream[n:]
		}
		end := change.Position{Commit: datatest.At(21).Commit}
		take(nil, end)
		if !slices.Equal(got, want) || passed != end {
			t.Fatalf("seed %d: at %s got\n%q, want\n%q", seed, passed, got, want)
		}
	}
}
