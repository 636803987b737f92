package monitor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/walrelay/walrelay/internal/wiring"
	"github.com/walrelay/walrelay/pkg/relay/rules"
)

// RuleSet puts into words the rules for one table or pattern. The set whose Table is "" is about the whole sink.
type RuleSet struct {
	Table string `json:"table"`
	Rules []Rule `json:"rules"`
}

// Rule is one line of a RuleSet.
type Rule struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// ruleList collects the rules that are set. Its prefix names the join that they belong to.
type ruleList struct {
	prefix string
	rules  []Rule
}

func (l *ruleList) add(name, value string) {
	if value != "" {
		l.rules = append(l.rules, Rule{Name: l.prefix + name, Value: value})
	}
}

func (l *ruleList) addIf(isSet bool, name, value string) {
	if isSet {
		l.add(name, value)
	}
}

func (l *ruleList) forTable(table string) RuleSet {
	return RuleSet{Table: table, Rules: append([]Rule{}, l.rules...)}
}

func ruleSets(sink wiring.Description) []RuleSet {
	var list ruleList
	switch {
	case sink.Listener != nil:
		list.addListener(*sink.Listener)
		return []RuleSet{list.forTable(sink.Listener.Table.String())}
	case sink.OutboxTable != "":
		list.add("outbox", "each inserted row is a message")
		return []RuleSet{list.forTable(sink.OutboxTable)}
	}

	list.addSink(sink)
	sets := []RuleSet{list.forTable("")}
	for _, name := range slices.Sorted(maps.Keys(sink.Rules.Tables)) {
		var ofTable ruleList
		ofTable.addTable(sink.Rules.Tables[name])
		sets = append(sets, ofTable.forTable(name))
	}
	return sets
}

func (l *ruleList) addSink(sink wiring.Description) {
	r := sink.Rules
	l.addIf(r.OnlyListed, "tables", "only those listed")
	l.addIf(!r.OnlyListed, "tables", "all")
	l.add("format", sink.Format)
	l.addIf(sink.NoAutoBackfill, "backfill", "only on request")
	l.add("goes to", r.Key)
	l.add("operations", listOf(r.Operations))
	l.add("updates", string(r.Updates))
	l.add("include", listOf(r.Include))
	l.addTransform(r.Transform)
}

func (l *ruleList) addTable(table rules.Table) {
	l.add("goes to", table.Key)
	l.add("primary key", table.IDColumn)
	l.add("operations", listOf(table.Operations))
	l.add("updates", string(table.Updates))
	l.addTransform(table.Transform)
	l.add("new columns", string(table.NewColumns))
	l.addIf(table.Children, "children", "sent under this table's name")
	l.add("cached as", string(table.Cache.As))
	l.addIf(table.Cache.TTL > 0, "expires after", table.Cache.TTL.String())
	l.add("invalidate", listOf(table.Cache.Invalidate))
	l.addJoins(table.Joins)
}

func (l *ruleList) addTransform(t rules.Transform) {
	l.add("filter", t.Filter)
	l.add("columns", listOf(t.Columns))
	l.add("drop columns", listOf(t.Drop))
	l.add("mask", pairsOf(t.Masks, ": "))
	for _, field := range slices.Sorted(maps.Keys(t.Computed)) {
		l.add("computed", field+" = "+t.Computed[field])
	}
	l.add("rename", pairsOf(t.Rename, " → "))
	l.add("numeric", string(t.Numeric))
	l.add("timestamps", string(t.Timestamps))
}

func (l *ruleList) addJoins(joins []rules.Join) {
	for _, join := range joins {
		l.add("join "+join.Name, fmt.Sprintf("%s of %s", join.Kind, join.Table))
		inner := ruleList{prefix: l.prefix + join.Name + " › "}
		inner.add("through", join.Through)
		inner.add("match", pairsOf(join.Match, " = "))
		inner.add("then", pairsOf(join.Then, " = "))
		inner.addTransform(join.Transform)
		inner.add("order by", listOf(join.OrderBy))
		inner.addIf(join.Limit > 0, "limit", fmt.Sprint(join.Limit))
		inner.add("pick", join.Pick)
		inner.addJoins(join.Joins)
		l.rules = append(l.rules, inner.rules...)
	}
}

func (l *ruleList) addListener(listener rules.Listener) {
	l.addIf(len(listener.Operations) == 0, "operations", "none: it is switched off")
	for _, operation := range listener.Operations {
		name := strings.ToLower(string(operation.Op))
		l.add("operation", string(operation.Op))
		l.add(name+" when", operation.When)
		l.add(name+" of", listOf(operation.Columns))
		l.addIf(operation.Distinct, name+" only if", "a value changes")
	}
	l.add("columns", listOf(listener.Columns))
	l.addIf(listener.KeysOnly, "columns", "only the primary key")
	l.add("exclude", listOf(listener.Exclude))
	l.addIf(listener.IncludeOld, "include", "the old row")
}

func listOf[Word ~string](words []Word) string {
	texts := make([]string, len(words))
	for i, word := range words {
		texts[i] = string(word)
	}
	return strings.Join(texts, ", ")
}

func pairsOf[Value ~string](pairs map[string]Value, between string) string {
	var texts []string
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		texts = append(texts, key+between+string(pairs[key]))
	}
	return listOf(texts)
}
