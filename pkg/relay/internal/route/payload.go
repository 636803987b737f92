package route

import (
	"strconv"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/encode"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// appendPayload appends a transformed message in the sink's format.
func (s *Shaper) appendPayload(dst []byte, p *plan, m *sinks.Message) []byte {
	if p.cloudEvents == nil {
		return s.appendEnvelope(dst, p, m)
	}
	return p.cloudEvents.Append(dst, &m.Event, func(dst []byte) []byte { return s.appendEnvelope(dst, p, m) })
}

func (s *Shaper) appendEnvelope(dst []byte, p *plan, m *sinks.Message) []byte {
	dst = p.encoder.AppendEvent(dst, &m.Event)
	included := s.router.extras
	if included == (extras{}) {
		return dst
	}
	dst = dst[:len(dst)-1] // Reopen the object.
	if included.changedColumns {
		dst = append(dst, `,"changed_columns":`...)
		dst = appendColumnNames(dst, m.Table, s.changed)
	}
	if included.transaction {
		dst = append(dst, `,"transaction":`...)
		dst = appendPlace(dst, m.Transaction)
	}
	if included.context {
		dst = append(dst, `,"context":`...)
		dst = appendContext(dst, m.Context)
	}
	return append(dst, '}')
}

func appendColumnNames(dst []byte, table *change.Table, places []int) []byte {
	if places == nil {
		return append(dst, "null"...)
	}
	dst = append(dst, '[')
	for i, at := range places {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = encode.String(dst, []byte(table.Columns[at].Name))
	}
	return append(dst, ']')
}

func appendPlace(dst []byte, place sinks.Transaction) []byte {
	if place.ID == 0 {
		return append(dst, "null"...)
	}
	dst = append(dst, `{"id":`...)
	dst = strconv.AppendUint(dst, uint64(place.ID), 10)
	dst = append(dst, `,"index":`...)
	dst = strconv.AppendUint(dst, place.Index, 10)
	dst = append(dst, `,"last":`...)
	dst = strconv.AppendBool(dst, place.Last)
	return append(dst, '}')
}

func appendContext(dst []byte, context *change.Context) []byte {
	if context == nil {
		return append(dst, "null"...)
	}
	return append(dst, context.JSON...)
}
