package source

import (
	"bytes"
	"encoding/json"
	"regexp"
	"unicode/utf8"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/encode"
)

// ContextName is both the prefix of the logical message and the name of the setting in which an application gives its context.
const ContextName = "walrelay.context"

// MaxContextBytes bounds a context, which every event of its transaction repeats.
const MaxContextBytes = 8192

// ParseContext reads what an application gave. It returns nil if that is empty. Text that
// is not JSON becomes a JSON string, and so does the start of text that is too long.
func ParseContext(text []byte) *change.Context {
	if len(text) == 0 {
		return nil
	}
	var compact bytes.Buffer
	if len(text) > MaxContextBytes || !utf8.Valid(text) || json.Compact(&compact, text) != nil {
		return &change.Context{JSON: encode.String(nil, text[:min(len(text), MaxContextBytes)])}
	}
	context := &change.Context{JSON: compact.Bytes()}
	context.TraceParent, context.TraceState = traceIn(context.JSON)
	return context
}

// These are the forms that W3C Trace Context gives its headers. A later version may add fields to a traceparent.
var (
	traceParent      = regexp.MustCompile(`^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}(-[0-9a-z-]+)?$`)
	forbiddenParents = regexp.MustCompile(`^ff|^..-0{32}|^.{35}-0{16}|^00.{54}`)
	traceState       = regexp.MustCompile(`^[ -~]+$`)
)

func traceIn(context []byte) (parent, state string) {
	var fields struct{ TraceParent, TraceState string }
	_ = json.Unmarshal(context, &fields) // A context of another shape has no trace.
	if !traceParent.MatchString(fields.TraceParent) || forbiddenParents.MatchString(fields.TraceParent) {
		return "", ""
	}
	const longestState = 512
	if len(fields.TraceState) > longestState || !traceState.MatchString(fields.TraceState) {
		return fields.TraceParent, ""
	}
	return fields.TraceParent, fields.TraceState
}
