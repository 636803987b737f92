package route

import (
	"slices"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/transform"
)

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
