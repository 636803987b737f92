package tables

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
	"github.com/walrelay/walrelay/pkg/relay/internal/route"
)

// lineage is every name that a table and its columns are known to have had.
// The stream gives names alone, so only the catalog's column numbers can tell
// a renamed column from a new one. Its slices are replaced, never changed.
type lineage struct {
	names   []change.TableName
	columns map[int16][]string
	// ancestors holds every table that it has inherited from, or been a partition of.
	ancestors []uint32

	// The rest is as it was last seen. present names its columns, and gatherer is the parent whose rows its own count as, or 0.
	name                           change.TableName
	key, present                   []string
	deferrableKey, keyOfPartitions bool
	gatherer                       uint32
}

// lineageOf starts a lineage from what is known of the table, if need be. The caller holds mu.
func (w *Watcher) lineageOf(id uint32) *lineage {
	if l := w.lineages[id]; l != nil {
		return l
	}
	known := w.known[id]
	l := &lineage{
		names:           known.Names,
		columns:         map[int16][]string{},
		ancestors:       known.Traits.Ancestors,
		name:            known.TableName,
		key:             known.Key,
		deferrableKey:   known.Traits.DeferrableKey,
		keyOfPartitions: known.KeyNumbers == "" && len(known.Key) > 0,
	}
	maps.Copy(l.columns, known.Columns)
	if known.RootID != id && w.known[known.RootID].Traits.Gathers {
		l.gatherer = known.RootID
	}
	w.lineages[id] = l
	return l
}

// observeAncestors notes which tables one inherits from now. The caller holds mu.
func (w *Watcher) observeAncestors(l *lineage, ancestors catalog.Ancestors) {
	known := len(l.ancestors)
	for _, ancestor := range ancestors {
		l.ancestors = including(l.ancestors, ancestor.ID)
		ofAncestor := w.lineageOf(ancestor.ID)
		ofAncestor.observe(ancestor.TableName, ancestor.Columns)
		ofAncestor.key = ancestor.Key
	}
	var gatherer uint32
	if ancestor := ancestors.Gatherer(w.publisher.Routers.Gathers); ancestor != nil {
		gatherer = ancestor.ID
	}
	if gatherer != l.gatherer || len(l.ancestors) > known {
		l.gatherer = gatherer
		w.adoptions.Add(1)
	}
}

func (l *lineage) observe(table change.TableName, columns map[int16]string) {
	l.name = table
	l.names = including(l.names, table)
	for number, name := range columns {
		l.columns[number] = including(l.columns[number], name)
	}
}

// aliasesOf lists all the names of every column that has ever had this name.
func (l *lineage) aliasesOf(name string) (aliases []string) {
	for _, number := range slices.Sorted(maps.Keys(l.columns)) {
		if slices.Contains(l.columns[number], name) {
			aliases = append(aliases, l.columns[number]...)
		}
	}
	return aliases
}

// numberOf returns the number of the last column that has had a name, or 0.
func (l *lineage) numberOf(name string) (last int16) {
	for number, names := range l.columns {
		if slices.Contains(names, name) {
			last = max(last, number)
		}
	}
	return last
}

// keyIn finds the key's columns in a shape, under any of their names. It returns nil if one is missing.
func (l *lineage) keyIn(table *change.Table) (key []int) {
	for _, name := range l.key {
		at := slices.IndexFunc(table.Columns, func(c change.Column) bool { return l.numberOf(c.Name) == l.numberOf(name) })
		if at < 0 {
			return nil
		}
		key = append(key, at)
	}
	return key
}

// including returns a set that has the item, and leaves the given one as it is.
func including[T comparable](set []T, item T) []T {
	if slices.Contains(set, item) {
		return set
	}
	return append(slices.Clip(set), item)
}

// FormerHolders lists the tables that have had a name.
func (w *Watcher) FormerHolders(name change.TableName) (ids []uint32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, table := range w.known {
		// A partition's names include its root's, which are not its own.
		inherited := id != table.RootID && slices.Contains(w.known[table.RootID].Names, name)
		if slices.Contains(table.Names, name) && !inherited {
			ids = append(ids, id)
		}
	}
	return slices.Sorted(slices.Values(ids))
}

// FormerRoot returns the root that a partition had until lately, in case it has been detached. It returns 0 for other tables.
func (w *Watcher) FormerRoot(id uint32) uint32 {
	w.mu.Lock()
	defer w.mu.Unlock()
	if root := w.known[id].RootID; root != id && !w.known[root].Traits.Gathers {
		return root
	}
	return w.formerRoots[id]
}

// Names implements route.Tables. It leaves out the partitions and gathered children that are on record.
func (w *Watcher) Names() map[uint32]change.TableName {
	w.mu.Lock()
	defer w.mu.Unlock()
	names := map[uint32]change.TableName{}
	for id, table := range w.known {
		names[id] = table.TableName
	}
	for id, l := range w.lineages {
		names[id] = l.name
	}
	maps.DeleteFunc(names, func(id uint32, name change.TableName) bool {
		table, isOnRecord := w.known[id]
		return name == change.TableName{} || isOnRecord && (table.Dropped || table.RootID != id)
	})
	return names
}

// Database returns the database as joins need it, with the rows and columns that these publications send.
func (w *Watcher) Database(publications []string) route.Database {
	return route.Database{Catalog: w.Catalog, Publications: publications, Tables: w}
}

// ColumnNames returns every name that a table's columns have had, by number.
func (w *Watcher) ColumnNames(id uint32) map[int16][]string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.lineageOf(id).columns)
}

// Lineage implements route.Source.
func (w *Watcher) Lineage(table *change.Table) route.Lineage {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.lineageFor(table)
}

// lineageFor is Lineage for a caller that holds mu.
func (w *Watcher) lineageFor(table *change.Table) route.Lineage {
	l := w.lineageOf(table.ID)
	result := l.of(table)
	result.DeferrableKey = l.deferrableKey
	result.SharedKeys = l.deferrableKey || l.keyOfPartitions || w.publisher.Routers.Gathers(table.TableName)
	result.Unseen = l.name == change.TableName{}
	result.IsCopy = result.Unseen && w.isSqueezeCopy(table.TableName)

	for _, id := range l.ancestors {
		ancestor := w.lineageOf(id)
		result.Ancestors = append(result.Ancestors, ancestor.names...)
		// A column may have been renamed before this table was made.
		for i, column := range table.Columns {
			result.Aliases[i] = append(result.Aliases[i], ancestor.aliasesOf(column.Name)...)
		}
	}
	result.ColumnLists = map[string][]string{}
	for _, r := range w.publisher.Routers {
		if columns := w.lists.listFor(r, slices.Concat(result.Names, result.Ancestors)); columns != nil {
			result.ColumnLists[r.Name] = columns
		}
	}
	return result
}

// isSqueezeCopy recognizes the name that pg_squeeze gives its copy of a table, which lasts for one transaction.
func (w *Watcher) isSqueezeCopy(table change.TableName) bool {
	digits, isTemporary := strings.CutPrefix(table.Name, "tmp_")
	original, err := strconv.ParseUint(digits, 10, 32)
	return isTemporary && err == nil && w.known[uint32(original)].Schema == table.Schema
}

// of matches a streamed shape to the lineage, and remembers any names in it that are new.
func (l *lineage) of(table *change.Table) route.Lineage {
	l.names = including(l.names, table.TableName)
	// numbers has the columns that have had each name, and unaccounted those that the shape lacks under any name.
	numbers := map[string][]int16{}
	var unaccounted []int16
	for _, number := range slices.Sorted(maps.Keys(l.columns)) {
		for _, name := range l.columns[number] {
			numbers[name] = append(numbers[name], number)
		}
		if !slices.ContainsFunc(l.columns[number], func(name string) bool { return table.ColumnIndex(name) >= 0 }) {
			unaccounted = append(unaccounted, number)
		}
	}

	result := route.Lineage{Names: l.names, Columns: slices.Collect(maps.Keys(numbers))}
	for _, column := range table.Columns {
		candidates := numbers[column.Name]
		if candidates == nil {
			// The name came and went between two checks of the catalog. To be
			// safe it is taken for any column that the shape otherwise lacks.
			candidates = unaccounted
		}
		var aliases []string
		for _, number := range candidates {
			aliases = append(aliases, l.columns[number]...)
			l.columns[number] = including(l.columns[number], column.Name)
		}
		result.Aliases = append(result.Aliases, aliases)
	}
	return result
}
