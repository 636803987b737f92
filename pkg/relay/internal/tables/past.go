package tables

import (
	"slices"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/route"
)

// Hindsight is the Watcher for a replay. It also tells the rules which of an event's columns and tables have been dropped since.
type Hindsight struct{ *Watcher }

// Lineage implements route.Source.
func (h Hindsight) Lineage(table *change.Table) route.Lineage {
	h.mu.Lock()
	defer h.mu.Unlock()
	lineage := h.lineageFor(table)
	known, isKnown := h.known[table.ID]
	if !isKnown || known.Dropped {
		lineage.IsDropped = true
		return lineage
	}
	present := h.lineageOf(table.ID).present
	isPresent := func(name string) bool { return slices.Contains(present, name) }
	for i, column := range table.Columns {
		if !isPresent(column.Name) && !slices.ContainsFunc(lineage.Aliases[i], isPresent) {
			lineage.DroppedColumns = append(lineage.DroppedColumns, column.Name)
		}
	}
	return lineage
}
