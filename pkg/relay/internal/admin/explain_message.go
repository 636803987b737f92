package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/explain"
	"github.com/walrelay/walrelay/pkg/relay/internal/encode"
	"github.com/walrelay/walrelay/pkg/relay/internal/pipeline"
	"github.com/walrelay/walrelay/pkg/sinks"
)

const protobufFormat = "protobuf"

func formatOf(d *pipeline.Destination) string {
	switch {
	case d.Sink.KeepsDocuments():
		return "document"
	case d.IsOutbox():
		return "outbox"
	case d.Router.NewEncoder != nil:
		return protobufFormat
	case d.Router.Debezium != 0:
		return "debezium"
	case d.Router.CloudEvents:
		return "cloudevents"
	default:
		return "json"
	}
}

// describeMessage copies a shaped message into a form that can be printed. It fails if the sink would refuse the document.
func describeMessage(ctx context.Context, d *pipeline.Destination, m *sinks.Message) (explain.Message, error) {
	described := explain.Message{Operation: m.Op, Table: m.Table.String(), Key: m.Key}
	if m.Record != nil {
		described.RecordKey = string(m.Record.Key)
		described.Headers = map[string]string{}
		for _, header := range m.Record.Headers {
			described.Headers[header.Name] = string(header.Value)
		}
	}
	switch {
	case d.Sink.KeepsDocuments():
		return described, addDocumentOf(ctx, &described, d, m)
	case d.IsOutbox() && d.Router.Outbox == nil:
		described.Payload = encode.Compile(m.Table).AppendRow(nil, m.New)
		described.Notice = "this is the outbox's row, of which the sink makes an entry in the stream of its topic"
	case formatOf(d) == protobufFormat:
		described.Payload = encode.Compile(m.Table).AppendEvent(nil, &m.Event)
		described.Bytes = bytes.Clone(m.Payload)
	case json.Valid(m.Payload):
		described.Payload = bytes.Clone(m.Payload)
	default: // An outbox's message may be anything.
		described.Payload = encode.String(nil, m.Payload)
		described.Bytes = bytes.Clone(m.Payload)
	}
	return described, nil
}

// addDocumentOf asks the sink what it would store. That makes no request, but has to wait for the sink's turn.
func addDocumentOf(ctx context.Context, described *explain.Message, d *pipeline.Destination, m *sinks.Message) error {
	if m.Op == change.Truncate {
		return nil
	}
	own := *m
	stored, err := askSink(ctx, func(context.Context) (explain.Message, error) {
		id, document, err := d.Sink.Inspector.Document(&own)
		return explain.Message{DocumentID: id, Payload: bytes.Clone(document)}, err
	})
	described.DocumentID = stored.DocumentID
	if m.Op != change.Delete {
		described.Payload = stored.Payload
	}
	return err
}

var errSinkSilent = fmt.Errorf("the sink has not answered in %s", sinkTimeout)

// askSink gives up after sinkTimeout, even on a call that heeds no context.
func askSink[Answer any](ctx context.Context, ask func(context.Context) (Answer, error)) (none Answer, _ error) {
	ctx, cancel := context.WithTimeoutCause(ctx, sinkTimeout, errSinkSilent)
	defer cancel()
	var answer Answer
	done := make(chan error, 1)
	go func() {
		var err error
		answer, err = ask(ctx)
		done <- err
	}()
	select {
	case err := <-done:
		return answer, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
