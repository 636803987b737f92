package route

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/encode"
	"github.com/walrelay/walrelay/pkg/relay/internal/transform"
	"github.com/walrelay/walrelay/pkg/relay/rules"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// extras says which keys a sink's events have beyond the envelope's own.
type extras struct{ changedColumns, transaction, context bool }

func (p *ruleParser) extras(include []rules.Extra) (e extras) {
	for _, extra := range include {
		switch extra {
		case rules.ChangedColumns:
			e.changedColumns = true
		case rules.Transaction:
			e.transaction = true
		case rules.Context:
			e.context = true
		default:
			p.note("include", fmt.Errorf("%q is not a key to include: use changed_columns, transaction or context", extra))
		}
	}
	switch {
	case len(include) == 0:
	case p.config.Sink.Naming.Layout != sinks.Events:
		p.note("include", errors.New("this sink keeps rows and not events, so remove it"))
	case p.config.NewEncoder != nil || p.config.Debezium != 0:
		p.note("include", errors.New("this sink's format has no place for more keys: use json or cloudevents"))
	}
	return e
}

// CountsTransactions reports whether the sink's messages need their Transaction.
func (r *Router) CountsTransactions() bool { return r.extras.transaction }

// UsesContext reports whether the sink's events include the application's context, or its filters read it.
func (r *Router) UsesContext() bool { return r.usesContext }

// checkJoinedFilter refuses a filter that would have to know a joined field before the joins have been looked up, or before the update.
func (r *Router) checkJoinedFilter(p *plan) error {
	for _, field := range p.lineage.joined {
		if p.pipeline.AsksIfChanged(field) {
			return fmt.Errorf("the filter asks changed(%q), which is a joined field: name the column that it is joined by", field)
		}
		if r.extras.transaction && p.pipeline.FilterReads(field) {
			return fmt.Errorf("the filter reads the joined field %q, and a transaction's events are counted before they are joined: "+
				"filter on the table's own columns, or do not include the transaction", field)
		}
	}
	return nil
}

// changedColumns appends the places, among the columns that the sink gets, of those that an update has changed.
// The event must not have been transformed. It returns nil for other operations, and if the old row is not known.
func (p *plan) changedColumns(dst []int, event *change.Event) []int {
	if event.Op != change.Update {
		return nil
	}
	if dst == nil {
		dst = []int{}
	}
	for at, origin := range p.pipeline.Origins {
		switch p.compare(event, origin) {
		case transform.Unknown:
			return nil
		case transform.Differs:
			dst = append(dst, at)
		}
	}
	return dst
}

// changedNames is changedColumns by the table's own names.
func (p *plan) changedNames(event *change.Event) []string {
	places := p.changedColumns(nil, event)
	if places == nil {
		return nil
	}
	names := make([]string, len(places))
	for i, at := range places {
		names[i] = p.pipeline.Origins[at].Name
	}
	return names
}

// compare goes by what was noted of a parked event, since its masks may have hidden a change.
func (p *plan) compare(update *change.Event, column transform.Origin) transform.Difference {
	switch earlier := p.lineage.earlier; {
	case earlier == nil:
		return p.pipeline.Compare(update, column.Index)
	case earlier.Changed == nil:
		return transform.Unknown
	case slices.Contains(earlier.Changed, column.Name):
		return transform.Differs
	default:
		return transform.Same
	}
}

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
