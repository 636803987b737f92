// Package tracing says which W3C trace headers a message has.
package tracing

import "github.com/walrelay/walrelay/pkg/sinks"

// The headers' names, which NATS and Kafka compare with regard to case.
const (
	ParentHeader = "traceparent"
	StateHeader  = "tracestate"
)

// Of returns the values of a message's trace headers. A header whose value is "" is not sent.
func Of(m *sinks.Message) (parent, state string) {
	if m.Context == nil || m.Context.TraceParent == "" {
		return "", ""
	}
	return m.Context.TraceParent, m.Context.TraceState
}
