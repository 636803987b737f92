package route

import (
	"errors"
	"fmt"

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
