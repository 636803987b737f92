package nats

import (
	"strings"
	"testing"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/test/require"
)

func TestEachMessageHasItsOwnTraceAndTheContentType(t *testing.T) {
	server := testserver.NewNATS(t)
	messages := versions(1, 5)
	messages[0].Context = &change.Context{TraceParent: "a", TraceState: "s=1"}
	messages[1].Context = &change.Context{TraceParent: "b"}
	messages[3].Context = &change.Context{TraceState: "s=2"}
	messages[4].Context = messages[0].Context
	deliver(t, open(t, Config{URL: server.URL, ContentType: "application/cloudevents+json"}), messages)

	var traces []string
	for _, message := range server.Messages("GTC") {
		header := message.Headers()
		require.Equal(t, "the content type", header.Get("Content-Type"), "application/cloudevents+json")
		traces = append(traces, header.Get("traceparent")+"/"+header.Get("tracestate"))
	}
	require.Equal(t, "traces", strings.Join(traces, " "), "a/s=1 b/ / / a/s=1")
}
