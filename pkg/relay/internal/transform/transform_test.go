package transform

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/rules"
)

func sample() change.Event {
	event := change.Event{Op: change.Update, Table: &change.Table{TableName: change.TableName{Schema: "public", Name: "t"}, Key: []int{0}}}
	add := func(name string, typ change.Type, state change.State, text string) {
		event.Table.Columns = append(event.Table.Columns, change.Column{Name: name, Type: typ})
		event.New = append(event.New, change.Value{Text: []byte(text), State: state})
	}
	add("id", change.Type{OID: pgtype.Int8OID}, change.Present, "9007199254740993")
	add("email", change.Type{OID: pgtype.TextOID}, change.Present, "a@b.c")
	add("amount", change.Type{OID: pgtype.NumericOID}, change.Present, "10.50")
	add("active", change.Type{OID: pgtype.BoolOID}, change.Present, "t")
	add("at", change.Type{OID: pgtype.TimestamptzOID}, change.Present, "infinity")
	add("meta", change.Type{OID: pgtype.JSONBOID}, change.Present, `{"n": 2, "tags": ["x"]}`)
	add("counts", change.Type{Element: &change.Type{OID: pgtype.Int4OID}, Delimiter: ','}, change.Present, "{1,NULL}")
	add("nothing", change.Type{OID: pgtype.BoolOID}, change.Null, "")
	add("toasted", change.Type{OID: pgtype.TextOID}, change.Absent, "")
	return event
}

func compile(t *testing.T, event change.Event, transforms ...rules.Transform) *Pipeline {
	var steps []*Step
	for _, transform := range transforms {
		step, err := NewStep(transform, "k")
		if err != nil {
			t.Fatal(err)
		}
		steps = append(steps, step)
	}
	return Compile(event.Table, make([][]string, len(event.Table.Columns)), steps...)
}

func TestFilters(t *testing.T) {
	for filter, want := range map[string]string{
		`new.active`: "true", `new.nothing`: "false", `new.nothing == null`: "true",
		`new.id == 9007199254740993 && new.id != 9007199254740992`: "true",
		`new.amount > 10 && new.amount == 10.5`:                    "true",
		`new.at > timestamp("2026-01-01T00:00:00Z")`:               "true",
		`new.meta.n == 2 && "x" in new.meta.tags`:                  "true",
		`new.counts[0] + 1 == 2 && new.counts[1] == null`:          "true",
		`"toasted" in new || has(new.toasted) || size(old) > 0`:    "false",
		`size(new) == 8 && new != old && table == "t"`:             "true",
		`new.toasted == ""`:                                        `reads "toasted"`,
		`new.email`:                                                "gave string",
		`new.meta[new.email] == 1`:                                 "failed",
		`timestamp(new.email) > new.at`:                            "failed",
		`"x".matches(new.email + "(")`:                             "failed",
	} {
		event := sample()
		keep, err := compile(t, event, rules.Transform{Filter: filter}).Apply(&event, true, &Buffer{})
		got := fmt.Sprint(keep)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) || strings.Contains(got, "a@b.c") || err != nil && (want == "true" || want == "false") {
			t.Errorf("%s: got %s, want %s", filter, got, want)
		}
	}
}

func TestDeleteIsDeliveredIfItsFilterOnlyLacksTheNewRow(t *testing.T) {
	for filter, want := range map[string]string{
		`new.active`: "true false", `new.active && old.id == 1`: "false false", `"active" in new && new.active`: "false false",
		`old.absent == 1`: "false true",
	} {
		event := sample()
		event.Op, event.Old, event.New = change.Delete, event.New, nil
		keep, err := compile(t, event, rules.Transform{Filter: filter}).Apply(&event, true, &Buffer{})
		if got := fmt.Sprint(keep, err != nil); got != want {
			t.Errorf("%s: kept and failed are %s, want %s", filter, got, want)
		}
	}
}

func TestVerdicts(t *testing.T) {
	for filter, want := range map[string]Verdict{
		`op != "DELETE"`: Never, `new.active && op != "DELETE"`: Never, `table == "t" || new.active`: Always,
		`"active" in new && new.active`: Depends, `has(new.active)`: Depends, `size(new) > 0`: Depends,
	} {
		if got := compile(t, sample(), rules.Transform{Filter: filter}).Verdict(change.Delete); got != want {
			t.Errorf("%s: got %d, want %d", filter, got, want)
		}
	}
}

func TestMasks(t *testing.T) {
	for mask, want := range map[rules.Mask]string{
		rules.Redact:  `"[REDACTED]"`,
		rules.Null:    `null`,
		rules.Last4:   `"*@b.c"`,
		rules.SHA256:  `"d648b243a3e8`,
		rules.HMAC256: `"72077525838f`,
	} {
		event := sample()
		event.Old = event.New
		p := compile(t, event, rules.Transform{
			Columns: []string{"email", "nothing", "toasted"},
			Masks:   map[string]rules.Mask{"email": mask, "nothing": mask, "toasted": mask},
		})
		_, _ = p.Apply(&event, true, &Buffer{})
		for _, row := range []change.Row{event.Old, event.New} {
			got := string(p.Encoder.AppendRow(nil, row))
			if !strings.HasPrefix(got, `{"email":`+want) || !strings.HasSuffix(got, `,"nothing":null}`) {
				t.Errorf("%s: %s", mask, got)
			}
		}
	}
	for text, want := range map[string]string{
		"1234": "****", "": "****", "ééé😀ééé": "***😀ééé", strings.Repeat("x", 74): strings.Repeat("*", 70) + "xxxx",
	} {
		if got := string(appendLast4(nil, []byte(text))); got != want {
			t.Errorf("last4 of %q is %q", text, got)
		}
	}
}

func TestTheTablesTransformSeesWhatTheSinksLeft(t *testing.T) {
	event := sample()
	p := compile(t, event,
		rules.Transform{Masks: map[string]rules.Mask{"email": rules.Redact}, Numeric: rules.NumericNumber},
		rules.Transform{Filter: `new.email == "[REDACTED]"`, Columns: []string{"id", "amount"}, Drop: []string{"id"}})
	keep, err := p.Apply(&event, true, &Buffer{})
	if got := string(p.Encoder.AppendRow(nil, event.New)); !keep || err != nil || got != `{"amount":10.50}` || p.Table.Key != nil {
		t.Error(keep, err, got, p.Table.Key)
	}
}
