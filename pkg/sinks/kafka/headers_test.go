package kafka_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/sinks/kafka"
	"github.com/walrelay/walrelay/test/require"
)

func TestATombstoneHasTheTraceButNoContentType(t *testing.T) {
	t.Parallel()
	broker := testserver.NewKafka(t)
	sink := open(t, broker, kafka.Config{ContentType: "json"})
	claimed(t, sink, claim)
	messages := events("t", 1, 3)
	messages[0].Context = &change.Context{TraceParent: "a", TraceState: "s=1"}
	messages[1].Context = &change.Context{TraceParent: "b"}
	messages[1].Record.Gone = messages[1].Record.Key
	writeAll(t, sink, messages)

	var headers []string
	for _, record := range broker.Records("t") {
		headers = append(headers, fmt.Sprint(record.Headers))
	}
	require.Equal(t, "headers", strings.Join(headers, " "),
		"[traceparent a tracestate s=1 content-type json] [traceparent b content-type json] [traceparent b] [content-type json]")
}
