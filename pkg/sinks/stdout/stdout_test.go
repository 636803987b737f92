package stdout

import (
	"bytes"
	"context"
	"io"
	"testing"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/sinks"
)

func TestWriteThatTimesOutIsNotRepeated(t *testing.T) {
	reader, writer := io.Pipe()
	sink := New(writer)
	messages := []sinks.Message{{Payload: []byte("1")}, {Payload: []byte("2")}}
	for i := range messages {
		messages[i].Position = change.Position{Commit: 1, Ordinal: uint64(i + 1)}
	}
	expired, cancel := context.WithCancel(t.Context())
	cancel()
	if n, err := sink.Write(expired, messages[:1]); n != 0 || sinks.FaultOf(err) != sinks.FaultOutage {
		t.Fatal(n, err)
	}

	go func() {
		for len(messages) > 0 {
			n, _ := sink.Write(t.Context(), messages)
			messages = messages[n:]
		}
		_ = writer.Close()
	}()
	if got, _ := io.ReadAll(reader); string(got) != "1\n2\n" {
		t.Errorf("got %q", got)
	}
}

func TestLargeBatchIsWrittenInPartsThatKeepAnEventWhole(t *testing.T) {
	var out, want bytes.Buffer
	var messages []sinks.Message
	for i, ordinal := range []uint64{1, 1, 2} {
		m := sinks.Message{Payload: bytes.Repeat([]byte{'a' + byte(i)}, writeBytes)}
		m.Position = change.Position{Commit: 1, Ordinal: ordinal}
		messages = append(messages, m)
		want.Write(m.Payload)
		want.WriteByte('\n')
	}
	sink := New(&out)
	for _, part := range []int{2, 1} {
		if n, err := sink.Write(t.Context(), messages); n != part || err != nil {
			t.Fatalf("took %d messages, want %d: %v", n, part, err)
		}
		messages = messages[part:]
	}
	if !bytes.Equal(out.Bytes(), want.Bytes()) {
		t.Errorf("the output differs: it has %d bytes, want %d", out.Len(), want.Len())
	}
}
