// Package cloudevents wraps events in the JSON format of CloudEvents 1.0.
package cloudevents

import (
	"strings"
	"time"
	"unicode"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/encode"
)

// Wrapper wraps the events of one table.
type Wrapper struct {
	// shared has the attributes that are the same for all of them.
	shared []byte
}

// NewWrapper takes the pipeline's name, which is safe in a URI. An event's id is unique only within its pipeline.
func NewWrapper(pipeline string, table change.TableName) *Wrapper {
	shared := []byte(`{"specversion":"1.0","source":"/walrelay/` + pipeline + `","subject":`)
	shared = encode.String(shared, []byte(strings.Map(allowed, table.String())))
	return &Wrapper{shared: append(shared, `,"datacontenttype":"application/json"`...)}
}

// allowed replaces the characters that the specification keeps out of attributes.
func allowed(r rune) rune {
	if unicode.In(r, unicode.Cc, unicode.Noncharacter_Code_Point) {
		return unicode.ReplacementChar
	}
	return r
}

var eventTypes = map[change.Op]string{
	change.Insert:   "walrelay.insert",
	change.Update:   "walrelay.update",
	change.Delete:   "walrelay.delete",
	change.Truncate: "walrelay.truncate",
	change.Read:     "walrelay.read",
}

// Append appends a CloudEvent, whose data is the JSON that appendData appends.
func (w *Wrapper) Append(dst []byte, event *change.Event, appendData func(dst []byte) []byte) []byte {
	dst = append(dst, w.shared...)
	dst = append(dst, `,"id":"`...)
	dst = event.Position.Append(dst)
	dst = append(dst, `","type":"`...)
	dst = append(dst, eventTypes[event.Op]...)
	dst = append(dst, `","time":"`...)
	dst = event.CommitTime.UTC().AppendFormat(dst, time.RFC3339Nano)
	dst = append(dst, '"')
	if event.Context != nil {
		dst = appendExtension(dst, "traceparent", event.Context.TraceParent)
		dst = appendExtension(dst, "tracestate", event.Context.TraceState)
	}
	dst = append(dst, `,"data":`...)
	dst = appendData(dst)
	return append(dst, '}')
}

func appendExtension(dst []byte, name, value string) []byte {
	if value == "" {
		return dst
	}
	dst = append(dst, `,"`+name+`":`...)
	return encode.String(dst, []byte(value))
}
