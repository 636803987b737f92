// Package stdout writes events as lines, or as frames.
package stdout

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// Name is the sink's name in metrics and in the state store.
const Name = "stdout"

// writeBytes is about the most that is written at once. The sink copies that much, and a larger write would be no faster.
const writeBytes = 128 << 10

// Sink writes one line for each event.
type Sink struct {
	out    io.Writer
	framed bool
	lines  []byte

	// A write to a full pipe cannot be interrupted, so it may outlive its
	// call. The next call waits for it rather than tear or repeat its lines.
	inFlight chan error
	// through and replay describe the last event in the write that was last started.
	through change.Position
	replay  int64
}

// New returns a sink that writes to out.
func New(out io.Writer) *Sink { return &Sink{out: out} }

// NewFramed returns a sink for binary events. Each has its length in front, as eight bytes, big-endian.
func NewFramed(out io.Writer) *Sink { return &Sink{out: out, framed: true} }

// Write implements sinks.Sink.
func (s *Sink) Write(ctx context.Context, messages []sinks.Message) (int, error) {
	if s.inFlight == nil {
		s.start(messages)
	}
	select {
	case <-ctx.Done():
		return 0, sinks.Unavailable(fmt.Errorf("nothing is reading the output: %w", ctx.Err()))
	case err := <-s.inFlight:
		s.inFlight = nil
		if err != nil {
			return 0, sinks.Fatal(fmt.Errorf("write events: %w", err))
		}
	}
	n := 0
	for n < len(messages) && messages[n].Replay == s.replay && !messages[n].Position.After(s.through) {
		n++
	}
	if n == 0 && len(messages) > 0 { // The write that finished was of an earlier batch.
		return s.Write(ctx, messages)
	}
	return n, nil
}

func (s *Sink) start(messages []sinks.Message) {
	s.lines = s.lines[:0]
	for i := range messages {
		// Write knows what was written by its position, so the messages of one event stay together.
		if len(s.lines) >= writeBytes && messages[i].Position.After(s.through) {
			break
		}
		payload := messages[i].Payload
		if s.framed {
			s.lines = binary.BigEndian.AppendUint64(s.lines, uint64(len(payload)))
			s.lines = append(s.lines, payload...)
		} else {
			s.lines = append(s.lines, payload...)
			s.lines = append(s.lines, '\n')
		}
		s.through = messages[i].Position
		s.replay = messages[i].Replay
	}
	done := make(chan error, 1)
	s.inFlight = done
	go func() {
		_, err := s.out.Write(s.lines)
		done <- err
	}()
}
