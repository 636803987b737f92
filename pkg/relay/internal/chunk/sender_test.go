package chunk

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/datatest"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
)

// world is a Sender's store and its source. Marks go straight to a stream's merger.
type world struct {
	Store
	stream *stream

	term int64
	// rejection, if set, is every chunk's verdict.
	rejection *string
	// stopsAt is when the relay stops streaming.
	stopsAt time.Time
}

func (w *world) Streamer(context.Context) (int64, state.Source, error) {
	return w.term, state.Source{}, nil
}
func (w *world) SourceOf(context.Context, string) (*state.Source, error) { return &state.Source{}, nil }
func (w *world) InUse(context.Context) (bool, error)                     { return time.Now().Before(w.stopsAt), nil }

func (w *world) PutChunk(ctx context.Context, token string, content []byte) error {
	return w.stream.stage.PutChunk(ctx, token, content)
}

func (w *world) TakeVerdict(context.Context, string) (*state.Verdict, int64, error) {
	if w.rejection == nil {
		return nil, w.term, nil
	}
	return &state.Verdict{Rejection: *w.rejection}, w.term, nil
}

func (w *world) WriteMark(ctx context.Context, _ source.MarkSide, content []byte) error {
	w.stream.clock = time.Now()
	return w.stream.merger.Mark(ctx, w.stream.next(), content)
}

func withSender(t *testing.T, test func(*testing.T, *Sender, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{stream: newStream(t)}
		test(t, &Sender{Store: w, Slot: "slot", Marker: func(state.Source) source.Marker { return w }}, w)
	})
}

type brokenStage struct{ state.Stage }

func (brokenStage) PutChunk(context.Context, string, []byte) error {
	return errors.New("the stage is down")
}

func TestChunkReachesTheMergerThroughTheStoreIfTheStageIsDown(t *testing.T) {
	withSender(t, func(t *testing.T, s *Sender, w *world) {
		s.Stage = brokenStage{}
		parcel, err := s.Open(t.Context(), users.ID, "")
		datatest.Check(t, err)
		datatest.Check(t, s.Send(t.Context(), parcel, chunkOf([]string{"1", "a", "b"})))
		messages, _ := w.stream.drain()
		datatest.Prints(t, "rows", reads(messages), "[[1 a b]]")
	})
}

func TestSenderKeepsItsWatchThroughALongRead(t *testing.T) {
	withSender(t, func(t *testing.T, s *Sender, w *world) {
		parcel, err := s.Open(t.Context(), users.ID, "sink")
		datatest.Check(t, err)
		stop := s.KeepWatch(t.Context(), parcel)
		time.Sleep(3 * time.Hour)
		stop()
		_, err = s.Open(t.Context(), orders.ID, "") // At this mark an abandoned watch would end.
		datatest.Check(t, err)
		datatest.Check(t, s.Send(t.Context(), parcel, removing("7")))
		controls := strings.Join(w.stream.controls(), " ")
		datatest.Prints(t, "controls", strings.ReplaceAll(controls, parcel.Token, ""), "watch: remove:7 unwatch:")
	})
}

func TestAwaitTellsWhetherToReadAgain(t *testing.T) {
	for _, c := range []struct {
		rejection *string
		term      int64
		want      error
		after     time.Duration
	}{
		{rejection: new("")},
		{rejection: new(""), term: 1},
		{rejection: new("busy"), want: ErrRejected},
		{rejection: new(ErrOtherRules.Error()), want: ErrOtherRules},
		{term: 1, want: ErrRejected},
		{want: ErrRejected, after: 5 * time.Minute},
	} {
		withSender(t, func(t *testing.T, s *Sender, w *world) {
			w.rejection = c.rejection
			w.term = c.term
			for _, patience := range []time.Duration{c.after, 2 * c.after} {
				began := time.Now()
				_, err := s.Await(t.Context(), Parcel{})
				if waited := time.Since(began).Truncate(time.Second); !errors.Is(err, c.want) || waited != patience {
					t.Errorf("got %v after %s, want %v after %s", err, waited, c.want, patience)
				}
			}
		})
	}
}

func TestJobEndsOnlyOnceTheRelayHasBeenGoneForLong(t *testing.T) {
	withSender(t, func(t *testing.T, s *Sender, w *world) {
		w.stopsAt = time.Now().Add(time.Minute)
		ctx, stop := s.WhileRelayStreams(t.Context(), 30*time.Second)
		defer stop()
		<-ctx.Done()
		if gone := time.Since(w.stopsAt); !errors.Is(context.Cause(ctx), ErrNoRelay) || gone != 30*time.Second {
			t.Errorf("it ended %s after the relay, with %v", gone, context.Cause(ctx))
		}
	})
}
