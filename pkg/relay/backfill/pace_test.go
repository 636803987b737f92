package backfill

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/walrelay/walrelay/pkg/internal/state"
)

func TestChunksTakeTurnsOnlyWithThoseOfTheSameSinks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPacer(slog.New(slog.DiscardHandler))
		waited := func(sink string) (time.Duration, func()) {
			began := time.Now()
			leave := p.takePlace(t.Context(), []string{sink}, true)
			return time.Since(began), leave
		}
		_, leave := waited("a")
		waited("a")
		took, leaveThird := waited("a")
		if took != 0 {
			t.Errorf("without live changes, the third chunk waited %s", took)
		}
		leaveThird()

		p.noteChunk([]string{"a"}, 0, state.Feedback{Crowding: 1})
		p.noteChunk([]string{"b"}, 0, state.Feedback{Crowding: 1})
		if took, _ := waited("b"); took != 0 {
			t.Errorf("another sink's chunk waited %s", took)
		}

		time.AfterFunc(30*time.Millisecond, leave)
		if took, _ := waited("a"); took != 30*time.Millisecond {
			t.Errorf("the third chunk waited %s", took)
		}
		leave() // A second call frees no other chunk's place.
		if took, _ := waited("a"); took != placePatience {
			t.Errorf("behind stuck chunks, one waited %s", took)
		}
	})
}

func TestRestGrowsWithTroubleAndEndsWithIt(t *testing.T) {
	const ms = time.Millisecond
	sinks := []string{"a"}
	for name, c := range map[string]struct {
		usual, commit time.Duration
		strained      bool
		want          time.Duration
	}{
		"a quick source":       {usual: ms, commit: 50 * ms},
		"a source that is far": {usual: 150 * ms, commit: 200 * ms},
		"a source that slows":  {usual: ms, commit: 200 * ms, want: longestRest},
		"a sink that fails":    {usual: ms, commit: ms, strained: true, want: longestRest},
	} {
		p := newPacer(slog.New(slog.DiscardHandler))
		p.noteChunk(sinks, c.usual, state.Feedback{})
		for range 8 {
			p.noteChunk(sinks, c.commit, state.Feedback{Strained: c.strained})
		}
		if p.restNeeded(sinks) != c.want {
			t.Errorf("%s: the rest is %s", name, p.restNeeded(sinks))
		}
		if other := p.restNeeded([]string{"b"}); c.strained && other != 0 {
			t.Errorf("%s: another sink's rest is %s", name, other)
		}
		for range 8 {
			p.noteChunk(sinks, c.usual, state.Feedback{})
		}
		if p.restNeeded(sinks) != 0 {
			t.Errorf("%s: afterwards the rest is %s", name, p.restNeeded(sinks))
		}
	}
}
