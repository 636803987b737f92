package tables

import (
	"cmp"
	"maps"
	"slices"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
)

// Observe adds the tables' names to their lineages, and returns the tables by ID.
func (w *Watcher) Observe(tables []catalog.TableInfo, publications catalog.Publications) map[uint32]state.KnownTable {
	w.mu.Lock()
	defer w.mu.Unlock()
	published := publications.Roots(tables)
	names := map[uint32]change.TableName{}
	for _, t := range tables {
		names[t.ID] = t.TableName
	}
	seen := make(map[uint32]state.KnownTable, len(tables))
	for _, t := range tables {
		if source.IsOwn(t.TableName) {
			continue
		}
		l := w.lineageOf(t.ID)
		if !t.IsRoot() { // A partition keeps its root's masks, even once it is detached.
			l.observe(names[t.RootID], nil)
			l.ancestors = including(l.ancestors, t.RootID)
		}
		l.observe(t.TableName, t.Columns)
		l.key = t.Key
		l.present = slices.Collect(maps.Values(t.Columns))
		l.deferrableKey = t.DeferrableKey
		l.keyOfPartitions = t.Partitioned && t.KeyNumbers == ""
		w.observeAncestors(l, t.Ancestors)
		seen[t.ID] = w.describe(t, l, published[t.ID])
	}
	return seen
}

// describe returns what there is to remember of a table. The caller holds mu.
func (w *Watcher) describe(t catalog.TableInfo, l *lineage, membership string) state.KnownTable {
	table := state.KnownTable{
		TableName:       t.TableName,
		ID:              t.ID,
		RootID:          cmp.Or(l.gatherer, t.RootID),
		Key:             t.Key,
		KeyNumbers:      t.KeyNumbers,
		Columns:         maps.Clone(l.columns),
		Names:           l.names,
		Membership:      membership,
		ReplicaIdentity: t.ReplicaIdentity,
		Traits: state.Traits{
			Ancestors:     l.ancestors,
			Gathers:       !t.Partitioned && t.IsRoot() && w.publisher.Routers.Gathers(t.TableName),
			ColumnGrants:  t.Unreadable != nil,
			Skipped:       w.skippedColumns(t),
			DeferrableKey: t.DeferrableKey,
			NoIdentity:    t.Keyless,
		},
	}
	if isPublished(table) && table.RootID == table.ID {
		table.Readers = w.publisher.Readers(t.TableName)
	}
	return table
}
