package activity

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/postgres"
	"github.com/walrelay/walrelay/test/require"
)

// world is one poll, and a source and a store whose pulses the test takes. Its clock is synctest's.
type world struct {
	t             *testing.T
	source, store *Server
	// nextXID and replayed are the source's.
	nextXID  uint32
	replayed change.LSN

	storeIsSilent bool
	again         atomic.Bool
	polls         atomic.Int64
}

func (w *world) snapshot(nextXID uint32) postgres.Snapshot {
	snapshot, err := postgres.ParseSnapshot(fmt.Sprintf("%d:%[1]d:", nextXID))
	if err != nil {
		w.t.Fatal(err)
	}
	return snapshot
}

// pollsIn takes some pulses, and returns how often the poll was made meanwhile.
func (w *world) pollsIn(pulses int) int {
	for range pulses {
		<-time.After(Interval + time.Millisecond) // A pulse takes a moment, and so never ties with a rest.
		w.source.Note(w.snapshot(w.nextXID), w.replayed)
		if !w.storeIsSilent {
			w.store.Note(w.snapshot(1), 0)
		}
		synctest.Wait()
	}
	return int(w.polls.Swap(0))
}

func TestPollIsMadeOnlyForAReason(t *testing.T) {
	for name, c := range map[string]struct {
		happen       func(*world)
		pulses, want int
	}{
		"nothing":          {func(*world) {}, 20, 0},
		"a commit":         {func(w *world) { w.nextXID++ }, 1, 1},
		"its aftermath":    {func(w *world) { w.nextXID++ }, 20, 2},
		"a standby's":      {func(w *world) { w.replayed++ }, 1, 1},
		"a failed pulse":   {func(w *world) { w.source.Forget() }, 1, 1},
		"a silent server":  {func(w *world) { w.storeIsSilent = true }, 20, 19},
		"a minute of rest": {func(*world) {}, 100, 1},
		"a routine commit": {func(w *world) {
			w.source.Ignore(w.nextXID)
			w.nextXID++
		}, 20, 0},
		"a poll that asks for another": {func(w *world) {
			w.again.Store(true)
			w.nextXID++
		}, 20, 20},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				monitor := NewMonitor()
				w := &world{t: t, source: monitor.AddServer(), store: monitor.AddServer(), nextXID: 100}
				ctx, stop := context.WithCancel(t.Context())
				defer stop()
				go func() {
					_ = monitor.Every(ctx, Interval, func() bool { // It fails only once it is stopped.
						w.polls.Add(1)
						return w.again.Load()
					})
				}()
				w.pollsIn(5)
				c.happen(w)
				require.Equal(t, "the polls", w.pollsIn(c.pulses), c.want)
			})
		})
	}
}
