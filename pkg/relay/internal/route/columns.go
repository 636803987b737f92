package route

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/transform"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// fitting is a table with the rules compiled for it.
type fitting struct {
	table *change.Table
	plan  plan
}

// presentName returns the name that a column has been given since it had this one, or "".
func (l Lineage) presentName(table *change.Table, former string) string {
	if table.ColumnIndex(former) >= 0 {
		return ""
	}
	for i, aliases := range l.Aliases {
		// Aliases are in the order in which they were seen. An event from before a rename has the earlier name.
		name := table.Columns[i].Name
		at := slices.Index(aliases, former)
		if at >= 0 && at < slices.Index(aliases, name) {
			return name
		}
	}
	return ""
}

// advise says what to do about a column that the rules name and cannot find in any of the tables.
func advise(name string, tables ...fitting) string {
	var columns []string
	for _, f := range tables {
		if advice := f.adviseOnShaping(name); advice != "" {
			return advice
		}
		if f.table.ColumnIndex(name) >= 0 {
			return "the rules remove it first, so keep it or do without it"
		}
		if present := f.plan.lineage.presentName(f.table, name); present != "" {
			return fmt.Sprintf("it was renamed, so did you mean %q?", present)
		}
		columns = append(columns, columnNames(f.table)...)
	}
	if nearest := NearestName(name, columns); nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return "correct the name, or add the column first"
}

func columnNames(table *change.Table) (names []string) {
	for _, column := range table.Columns {
		names = append(names, column.Name)
	}
	return names
}

// NearestName returns the candidate that is within a few typing errors of name, or "".
func NearestName(name string, candidates []string) string {
	if len(candidates) == 0 {
		return ""
	}
	distance := func(candidate string) int {
		return levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate))
	}
	nearest := slices.MinFunc(candidates, func(a, b string) int { return distance(a) - distance(b) })
	if distance(nearest) > (len(name)+1)/3 {
		return ""
	}
	return nearest
}

// explainFilter adds the remedies to the missing column of a filter or a computed field.
func (f fitting) explainFilter(missing *transform.MissingColumnError) error {
	if missing.IsChange() {
		return fmt.Errorf("%w: %s", missing, advise(missing.Column, f))
	}
	return fmt.Errorf("%w: %s (to let events lack it, test %s first)", missing, advise(missing.Column, f), missing.Guard())
}

// checkExpressions refuses a filter or a computed field that reads a column which a table lacks. One may serve several tables and
// tell their rows apart by value, so a column that only some rows lead to is let be if another of those tables has it.
func (r *Router) checkExpressions(tables []fitting) (problems []error) {
	for _, f := range tables {
		for _, missing := range f.plan.pipeline.MissingColumns() {
			finds := func(other fitting) bool {
				return slices.Contains(other.plan.pipeline.ExpressionsThatFind(missing.Column), missing.Expression)
			}
			if !missing.Conditional || !slices.ContainsFunc(tables, finds) {
				problems = append(problems, r.misfit(f.table, f.explainFilter(missing)))
			}
		}
	}
	return problems
}

// checkKeyColumns refuses an event's key that would silently leave out a column. Only a table's
// own key must have all of its columns: the default key is for many tables, and is empty where one lacks it.
func (r *Router) checkKeyColumns(f fitting, entry tableRules) error {
	pattern := cmp.Or(entry.key, r.defaultKey)
	for _, name := range pattern.fields {
		if f.plan.pipeline.Table.ColumnIndex(name) >= 0 || f.removes(name) {
			continue
		}
		hasNewName := f.table.ColumnIndex(name) >= 0
		var refused bool
		switch {
		case pattern.hasFallback:
			refused = entry.key != nil && !slices.Contains(f.plan.lineage.Columns, name)
		case entry.key != nil:
			refused = true
		default:
			refused = hasNewName || f.plan.lineage.presentName(f.table, name) != ""
		}
		if refused {
			return fmt.Errorf(`its key uses column %q, which it lacks: %s (to let events lack it, write {{or (.Field %[1]q) "none"}})`,
				name, advise(name, f))
		}
	}
	return nil
}

// removes reports whether the rules remove a column, or did before the event was parked.
func (f fitting) removes(column string) bool {
	if earlier := f.plan.lineage.earlier; earlier != nil && slices.Contains(earlier.Dropped, column) {
		return true
	}
	return f.table.ColumnIndex(column) >= 0 && f.plan.pipeline.SentAs(column) == ""
}

// checkDefaultKey looks for typing errors in the key of the tables that have none of their own.
// A name that is like no column's only gets a warning, as it may be meant for a table to come.
func (r *Router) checkDefaultKey(tables []fitting) (problems []error) {
	if r.defaultKey == nil || r.naming.Layout != sinks.Events {
		return nil
	}
	var columns []string
	for _, f := range tables {
		columns = append(columns, columnNames(f.table)...)
		columns = append(columns, columnNames(f.plan.pipeline.Table)...)
	}
	for _, name := range r.defaultKey.fields {
		if slices.Contains(columns, name) {
			continue
		}
		const problem = "default key uses a column that none of its tables has"
		nearest := NearestName(name, columns)
		if nearest == "" || r.defaultKey.hasFallback {
			r.Log.Warn("the sink's "+problem+": check the spelling", "column", name)
			continue
		}
		problems = append(problems, fmt.Errorf("sink %s: its %s, %q: did you mean %q?", r.Name, problem, name, nearest))
	}
	return problems
}

// checkSinkColumns refuses a shape that lacks a column which the sink's own settings name. An index may
// get it from another table, and loses nothing by an event from before it was added, so there only a rename counts.
func (r *Router) checkSinkColumns(f fitting) error {
	if r.Sink.ColumnChecker == nil {
		return nil
	}
	for _, missing := range r.Sink.ColumnChecker.MissingColumns([]sinks.Index{f.plan.index()}) {
		if r.naming.Layout != sinks.IndexedDocuments || f.plan.lineage.presentName(f.table, missing.Name) != "" {
			return explainSetting(missing, f)
		}
	}
	return nil
}

// checkIndexColumns refuses the settings of an index that name a column which none of its tables has.
func (r *Router) checkIndexColumns(tables []fitting, awaited []string) (problems []error) {
	if r.Sink.ColumnChecker == nil || r.naming.Layout != sinks.IndexedDocuments {
		return nil
	}
	byIndex := map[string][]fitting{}
	for _, f := range tables {
		byIndex[f.plan.keyer.lead] = append(byIndex[f.plan.keyer.lead], f)
	}
	for _, name := range slices.Sorted(maps.Keys(byIndex)) {
		if slices.Contains(awaited, name) {
			continue
		}
		var indexes []sinks.Index
		for _, f := range byIndex[name] {
			indexes = append(indexes, f.plan.index())
		}
		for _, missing := range r.Sink.ColumnChecker.MissingColumns(indexes) {
			problems = append(problems, fmt.Errorf("sink %s, index %s: %w", r.Name, name, explainSetting(missing, byIndex[name]...)))
		}
	}
	return problems
}

// awaitedKeys returns the keys that tables besides these may yet come to use.
func (r *Router) awaitedKeys(tables []*change.Table) (keys []string) {
	if !r.Rules.OnlyListed {
		keys = append(keys, r.Rules.Key)
	}
	var names []change.TableName
	for _, table := range tables {
		names = append(names, table.TableName)
	}
	for _, name := range r.unmatched(names) {
		keys = append(keys, cmp.Or(r.Rules.Tables[name].Key, r.Rules.Key))
	}
	return keys
}

func explainSetting(missing sinks.MissingColumn, tables ...fitting) error {
	return fmt.Errorf("%s names %q, and there is no such column: %s", missing.Setting, missing.Name, advise(missing.Name, tables...))
}
