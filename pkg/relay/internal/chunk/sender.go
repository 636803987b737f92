package chunk

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/walrelay/walrelay/pkg/internal/pause"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
)

// ErrRejected means that a chunk must be read again.
var ErrRejected = errors.New("the relay did not take the chunk")

// ErrOtherRules means that a job would take the relay's documents for wrong ones.
var ErrOtherRules = errors.New("the relay has other rules for it: " +
	"give this job the relay's `Destination.Rules`, prefix and `Config.MaskKey`")

// ErrNoRelay means that nothing is there to deliver chunks.
var ErrNoRelay = errors.New("no relay is streaming")

// Store is the part of a state.Store that a Sender uses.
type Store interface {
	CheckpointIfAny(ctx context.Context) (state.Checkpoint, error)
	SourceOf(ctx context.Context, slot string) (*state.Source, error)
	Streamer(ctx context.Context) (term int64, streamed state.Source, err error)
	PutChunk(ctx context.Context, token string, content []byte) error
	TakeVerdict(ctx context.Context, token string) (verdict *state.Verdict, term int64, err error)
}

// Sender sends a job's chunks to the relay. It is safe for concurrent use.
type Sender struct {
	// Marker opens the source that the relay streams from.
	Marker func(streamed state.Source) source.Marker
	// CheckPrimary, if set, returns an error if the source is a standby and its marks have nowhere to go.
	CheckPrimary func(context.Context) error
	Store        Store
	// Stage, if set, is tried before the store.
	Stage state.Stage
	Slot  string

	// timeouts counts the verdicts that never came.
	timeouts atomic.Int32
	// streamed remembers the pipeline's source, so that an outage of the store is not taken for the relay's.
	streamed atomic.Pointer[state.Source]
}

// Publications names the publications that the relay streams, after checking the store's version and that marks can be written.
func (s *Sender) Publications(ctx context.Context) ([]string, error) {
	if s.CheckPrimary != nil {
		// Any other error may pass, and whatever needs the primary will meet it again.
		if err := s.CheckPrimary(ctx); catalog.IsPrimaryMisset(err) {
			return nil, err
		}
	}
	checkpoint, err := s.Store.CheckpointIfAny(ctx)
	if err != nil {
		return nil, err
	}
	if checkpoint.Source == nil {
		return nil, fmt.Errorf("%w from slot %q, and none has yet: "+
			"start the relay first, or check `Config.Slot` and `Config.StateDatabaseURL`", ErrNoRelay, s.Slot)
	}
	return slices.Collect(maps.Keys(checkpoint.Source.Publications)), nil
}

// Parcel is one chunk between its low mark and its verdict.
type Parcel struct {
	Token  string
	term   int64
	source state.Source
}

// Open writes the low mark. The rows must be read after it returns. A chunk
// that is to have Removals needs a watch, and watch then names its sink.
func (s *Sender) Open(ctx context.Context, table uint32, watch string) (Parcel, error) {
	term, streamed, err := s.Store.Streamer(ctx)
	if err != nil {
		return Parcel{}, err
	}
	p := Parcel{Token: rand.Text(), term: term, source: streamed}
	return p, s.writeMark(ctx, p, mark{Slot: s.Slot, Token: p.Token, Table: table, Watch: watch})
}

// KeepWatch renews a parcel's watch until stop is called. Reading a large table
// can take hours, and the relay ends the watch of a job that it does not hear from.
func (s *Sender) KeepWatch(ctx context.Context, p Parcel) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var renewer sync.WaitGroup
	renewer.Go(func() {
		for pause.For(ctx, watchLifetime/5) == nil {
			_ = s.writeMark(ctx, p, mark{Renews: p.Token}) // If they all fail, the chunk is rejected and read again.
		}
	})
	return func() {
		cancel()
		renewer.Wait()
	}
}

// Send is Put and then Close.
func (s *Sender) Send(ctx context.Context, p Parcel, c *Chunk) error {
	if err := s.Put(ctx, p, c); err != nil {
		return err
	}
	return s.Close(ctx, p)
}

// Put stages the chunk. It falls back on the store if the Stage fails.
func (s *Sender) Put(ctx context.Context, p Parcel, c *Chunk) error {
	content, err := c.encode()
	if err != nil {
		return err
	}
	if s.Stage != nil {
		if err := s.Stage.PutChunk(ctx, p.Token, content); err == nil {
			return nil
		}
	}
	return s.Store.PutChunk(ctx, p.Token, content)
}

// Close writes the high mark, which gives the staged rows their place in the stream. Until then, live changes go ahead of them.
func (s *Sender) Close(ctx context.Context, p Parcel) error {
	return s.writeMark(ctx, p, mark{Slot: s.Slot, Token: p.Token, High: true})
}

func (s *Sender) writeMark(ctx context.Context, p Parcel, m mark) error {
	content, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if err := s.Marker(p.source).WriteMark(ctx, source.MarkSide(m.High), content); err != nil {
		return fmt.Errorf("write a mark into the change stream: %w", err)
	}
	return nil
}

// Await returns without an error once every sink that was to get the chunk has it.
func (s *Sender) Await(ctx context.Context, p Parcel) (state.Feedback, error) {
	// A verdict can be lost, but a sink can also be that slow, so patience doubles with each timeout.
	patience := 5 * time.Minute << min(s.timeouts.Load(), 8)
	began := time.Now()
	for {
		wait := min(4*time.Millisecond+time.Since(began)/4, 250*time.Millisecond)
		if err := pause.For(ctx, wait); err != nil {
			return state.Feedback{}, err
		}
		verdict, term, err := s.Store.TakeVerdict(ctx, p.Token)
		switch {
		case err != nil:
			return state.Feedback{}, err
		case verdict != nil:
			return verdict.Feedback, errorOf(verdict.Rejection)
		case term != p.term:
			return state.Feedback{}, fmt.Errorf("%w: the relay has restarted", ErrRejected)
		case time.Since(began) > patience:
			s.timeouts.Add(1)
			return state.Feedback{}, fmt.Errorf("%w: it gave no answer", ErrRejected)
		}
	}
}

// errorOf turns a verdict's rejection, which is empty if there was none, into an error.
func errorOf(rejection string) error {
	switch rejection {
	case "":
		return nil
	case ErrOtherRules.Error():
		return ErrOtherRules
	default:
		return fmt.Errorf("%w: %s", ErrRejected, rejection)
	}
}

// RelayStreams reports whether the slot, or the triggers' log, is in use.
func (s *Sender) RelayStreams(ctx context.Context) (active bool, err error) {
	streamed := s.streamed.Load()
	if streamed == nil {
		streamed, err = s.Store.SourceOf(ctx, s.Slot)
		if err != nil || streamed == nil {
			return false, err
		}
		s.streamed.Store(streamed)
	}
	return s.Marker(*streamed).InUse(ctx)
}

// WhileRelayStreams returns a context that ends, with ErrNoRelay as its cause,
// once the slot has been unused for patience.
func (s *Sender) WhileRelayStreams(ctx context.Context, patience time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() { cancel(s.awaitRelayGone(ctx, patience)) }()
	return ctx, func() { cancel(nil) }
}

// awaitRelayGone returns an error once the slot has been unused for patience, or ctx has ended.
func (s *Sender) awaitRelayGone(ctx context.Context, patience time.Duration) error {
	lastSeen := time.Now()
	for {
		if err := pause.For(ctx, min(patience/4, time.Second)); err != nil {
			return err
		}
		attempt, cancel := context.WithTimeout(ctx, max(patience, 5*time.Second))
		active, err := s.RelayStreams(attempt)
		cancel()
		if active {
			lastSeen = time.Now()
			continue
		}
		if time.Since(lastSeen) > patience {
			gone := fmt.Errorf("%w from slot %q, and rows reach the sinks only through it: "+
				"start the relay and run this again (waited %s)", ErrNoRelay, s.Slot, patience)
			return errors.Join(gone, err)
		}
	}
}
