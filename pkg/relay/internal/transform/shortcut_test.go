package transform

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/walrelay/walrelay/pkg/change"
)

func bindFilter(t *testing.T, source string, table *change.Table) *boundFilter {
	t.Helper()
	filter, err := CompileFilter(source)
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	return filter.bind(table, nil)
}

// requireSameAsCEL fails if the shortcut has an answer that is not CEL's, and reports whether it had one.
func requireSameAsCEL(t *testing.T, filter *boundFilter, event *change.Event) (answered bool) {
	t.Helper()
	result := filter.shortcut(event)
	if result == unsure {
		return false
	}
	if keep, err := filter.evaluate(event); err != nil || keep != (result == yes) {
		t.Fatalf("%s on %s of %v and %v: CEL gives %t and %v, and the shortcut %t",
			filter.expression.source, event.Op, event.Old, event.New, keep, err, result == yes)
	}
	return true
}

func valuesOf(texts ...string) []change.Value {
	values := []change.Value{{State: change.Absent}, {State: change.Null}}
	for _, text := range texts {
		values = append(values, change.Value{Text: []byte(text), State: change.Present})
	}
	return values
}

// comparisons returns every test of new.c that a shortcut knows, with every sort of constant.
func comparisons() []string {
	filters := []string{`new.c`, `new.c in []`, `new.c in [7, "a", 0]`, `new.c in ["a", ""]`, `new.c in [7, null]`, `new.c in {"a": 1}`}
	for _, constant := range []string{
		`null`, `true`, `0`, `7`, `-7`, `7u`, `7.0`, `7.5`, `9007199254740992`, `9007199254740993`, `9007199254740992.0`,
		`9223372036854775807`, `1e300`, `""`, `"a"`, `"7"`, `"é"`, `b"a"`, `timestamp("2026-01-02T01:00:00+01:00")`, `timestamp(7)`,
	} {
		for _, form := range []string{"== %s", "!= %s", "< %s", "<= %s", "> %s", ">= %s", "in [%s]"} {
			filters = append(filters, "new.c "+fmt.Sprintf(form, constant))
		}
	}
	for function := range textSearches {
		for _, part := range []string{"", "a", "7", "é"} {
			filters = append(filters, fmt.Sprintf("new.c.%s(%q)", function, part))
		}
	}
	return filters
}

func TestShortcutComparesAsCELDoes(t *testing.T) {
	numbers := valuesOf("0", "-0", "7", "7.00", "7.5", "-7", "NaN", "Infinity", "-Infinity", "1e+300", "0.30000000000000004",
		"9007199254740992", "9007199254740993", "9007199254740992.0", "9223372036854775807", "9223372036854775808")
	texts := valuesOf("", "a", "ab", "ba", "7", "t", "é", `"a"`, "\xff")
	samples := map[uint32][]change.Value{
		pgtype.BoolOID:        valuesOf("t", "f"),
		pgtype.Int8OID:        valuesOf("0", "7", "-7", "9007199254740992", "9007199254740993", "9223372036854775807"),
		pgtype.NumericOID:     numbers,
		pgtype.Float8OID:      numbers,
		pgtype.TextOID:        texts,
		pgtype.BPCharOID:      texts,
		pgtype.DateOID:        valuesOf("2026-01-01", "2026-01-02", "0044-03-15 BC"),
		pgtype.TimestamptzOID: valuesOf("2026-01-02 00:00:00+00", "2026-01-02 00:00:00.5+00", "infinity", "-infinity"),
		pgtype.ByteaOID:       valuesOf(`\x`, `\x61`),
		pgtype.JSONBOID:       valuesOf(`null`, `7`, `"a"`, `true`),
	}
	answered := map[uint32]bool{}
	for _, source := range comparisons() {
		filter, err := CompileFilter(source)
		if err != nil {
			t.Fatalf("%s: %v", source, err)
		}
		for oid, values := range samples {
			bound := filter.bind(&change.Table{Columns: []change.Column{{Name: "c", Type: change.Type{OID: oid}}}}, nil)
			for _, value := range values {
				if requireSameAsCEL(t, bound, &change.Event{Op: change.Insert, New: change.Row{value}}) {
					answered[oid] = true
				}
			}
		}
	}
	if len(answered) != len(samples)-1 || answered[pgtype.JSONBOID] {
		t.Errorf("the shortcut answered for the types %v, want all but JSON", answered)
	}
}

func TestShortcutCombinesAsCELDoes(t *testing.T) {
	table := &change.Table{Columns: []change.Column{{Name: "c", Type: change.Type{OID: pgtype.BoolOID}}}}
	rows := []change.Row{nil}
	for _, value := range valuesOf("t", "f") {
		rows = append(rows, change.Row{value})
	}
	parts := []string{`new.c`, `old["c"] == true`, `new.missing`, `op != "DELETE"`, `old == null`, `has(new.c)`, `[old].all(new, new.c)`}
	for _, first := range parts {
		for _, second := range parts {
			for _, form := range []string{"%s && %s", "%s || %s", "!(%s && !(%s))", "!(%s) || %s || new.c"} {
				filter := bindFilter(t, fmt.Sprintf(form, first, second), table)
				for _, op := range EveryOp {
					for i := range len(rows) * len(rows) {
						requireSameAsCEL(t, filter, &change.Event{Op: op, Old: rows[i/len(rows)], New: rows[i%len(rows)]})
					}
				}
			}
		}
	}
}

func TestUsualFiltersAllocateNothing(t *testing.T) {
	event := sample()
	const source = `op in ["INSERT", "UPDATE"] && new.active && new.id > 1000 && new.amount <= 10.5 && ` +
		`new.nothing == null && (new.email == "x" || !new.email.endsWith(".com"))`
	filter := bindFilter(t, source, event.Table)
	allocations := testing.AllocsPerRun(10, func() {
		if keep, err := filter.keeps(&event); !keep || err != nil {
			t.Fatal(keep, err)
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations for each event", allocations)
	}
}
