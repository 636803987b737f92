package route

import (
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"testing"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/datatest"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
	"github.com/walrelay/walrelay/pkg/relay/rules"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// usersEvent takes each row as its values with spaces between them, and "" for no row.
func usersEvent(op change.Op, old, row string) sinks.Message {
	parse := func(text string) change.Row {
		if text == "" {
			return nil
		}
		return datatest.Row(strings.Fields(text)...)
	}
	return sinks.Message{Event: change.Event{Op: op, Table: users, Old: parse(old), New: parse(row)}}
}

// outcome is "sent", "dropped" or "parked".
func outcome(t *testing.T, sink sinks.Sink, r rules.Rules, m sinks.Message) string {
	t.Helper()
	out, _, err := newRouter(t, sink, r).NewShaper(&database{}).Shape(t.Context(), []sinks.Message{m})
	if sinks.FaultOf(err) == sinks.FaultEvent {
		return "parked"
	}
	datatest.Check(t, err)
	if len(out) == 0 {
		return "dropped"
	}
	return "sent"
}

func TestFiltersTellWhatAnUpdateChanged(t *testing.T) {
	for _, c := range []struct {
		filter         string
		op             change.Op
		old, row, want string
	}{
		{`changed("email")`, change.Update, "1 a x", "1 b x", "sent"},
		{`changed("email")`, change.Update, "1 a x", "1 a y", "dropped"},
		{`changed("email")`, change.Update, "1 <null> x", "1 b x", "sent"},
		{`changed("email")`, change.Update, "1 a x", "1 <null> x", "sent"},
		{`changed("email")`, change.Update, "1 <null> x", "1 <null> y", "dropped"},
		{`changed("email")`, change.Insert, "", "1 a x", "dropped"},
		{`changed("email") && new.email == "a"`, change.Delete, "1 a x", "", "dropped"},
		{`changed("email")`, change.Truncate, "", "", "dropped"},
		{`changed("bio")`, change.Update, "", "1 a <absent>", "dropped"},
		{`changed("bio")`, change.Update, "", "1 a x", "parked"},
		{`changed("bio") && new.email == "b"`, change.Update, "", "1 a x", "dropped"},
		{`changed("id")`, change.Update, "", "1 a x", "dropped"},
		{`changed("id")`, change.Update, "2 <absent> <absent>", "1 a x", "sent"},
		{`changed("id", "bio")`, change.Update, "1 a x", "1 a y", "sent"},
		{`changed()`, change.Update, "1 a x", "1 a x", "dropped"},
		{`changed()`, change.Update, "2 <absent> <absent>", "1 a x", "sent"},
		{`!changed()`, change.Insert, "", "1 a x", "sent"},
		{`old == null`, change.Insert, "", "1 a x", "sent"},
		{`old == null`, change.Update, "", "1 a x", "dropped"},
		{`null != old && old.email == "a"`, change.Insert, "", "1 a x", "dropped"},
		{`new == null`, change.Delete, "1 a x", "", "sent"},
		{`new != null && new.email == "a"`, change.Delete, "1 a x", "", "dropped"},
		{`old != null && old.email != "b" && new.email == "b"`, change.Delete, "1 a x", "", "dropped"},
		{`(old == null || changed("email")) && new.email == "b"`, change.Truncate, "", "", "dropped"},
		{`old.email != "b" && new.email == "b"`, change.Delete, "1 a x", "", "sent"},
		{`new.email == null`, change.Insert, "", "1 <null> x", "sent"},
	} {
		got := outcome(t, eventSink{}, filtering(c.filter), usersEvent(c.op, c.old, c.row))
		datatest.Prints(t, fmt.Sprint(c), got, c.want)
	}
}

func TestAnUpdateWithoutAnOldRowChangedNothingOfAnIdentityIndex(t *testing.T) {
	for identity, want := range map[string]string{"i": "dropped", "f": "parked", "": "parked"} {
		table := datatest.Table(1, "users", "id", "email")
		table.Columns[1].Identity = true
		table.ReplicaIdentity = identity
		m := usersEvent(change.Update, "", "1 a")
		m.Table = table
		datatest.Prints(t, "identity "+identity, outcome(t, eventSink{}, filtering(`changed("email")`), m), want)
	}
}

func TestAnOperationInLowerCaseGetsAWarning(t *testing.T) {
	var log strings.Builder
	config := configFor(t, eventSink{}, filtering(`op in ["INSERT", "delete"] || "update" == op || new.email == "x"`))
	config.Log = slog.New(slog.NewTextHandler(&log, nil))
	_, err := New(config)
	datatest.Check(t, err)
	named := regexp.MustCompile(`with \S+,`).FindAllString(log.String(), -1)
	datatest.Prints(t, "the warnings", named, `[with \"delete\", with \"update\",]`)
}

func TestAMaskHidesNoChange(t *testing.T) {
	r := filtering(`changed("email")`)
	r.Transform.Masks = map[string]rules.Mask{"email": rules.Redact}
	r.Updates = rules.ChangedUpdates
	datatest.Prints(t, "the update", outcome(t, eventSink{}, r, usersEvent(change.Update, "1 a x", "1 b x")), "sent")
}

func TestFiltersReadTheContext(t *testing.T) {
	for _, c := range []struct{ filter, context, want string }{
		{`context.user == "ann"`, `{"user": "ann"}`, "sent"},
		{`context.user == "ann"`, ``, "dropped"},
		{`context.user != "ann"`, `{"job": 1}`, "sent"},
		{`context["user"] != "ann"`, `not JSON`, "sent"},
		{`context.user.level > 2`, `{"user": {"level": 3}}`, "sent"},
		{`has(context.user) || "user" in context`, `{"job": 1}`, "dropped"},
		{`has(context.user) && size(context) == 1 && context.all(key, key == "user")`, `{"user": null}`, "sent"},
		{`context == null`, ``, "sent"},
		{`context != null`, `[]`, "sent"},
	} {
		m := usersEvent(change.Insert, "", "1 a x")
		m.Context = source.ParseContext([]byte(c.context))
		datatest.Prints(t, fmt.Sprint(c), outcome(t, eventSink{}, filtering(c.filter), m), c.want)
	}
}

func TestOnlyChangesGoesByTheColumnsThatReachTheSink(t *testing.T) {
	r := forUsers(rules.Table{Transform: rules.Transform{Drop: []string{"bio"}, Filter: `new.bio != "hidden"`}})
	r.Updates = rules.ChangedUpdates
	ofBio := usersEvent(change.Update, "1 a x", "1 a y")
	datatest.Prints(t, "a dropped column", outcome(t, eventSink{}, r, ofBio), "dropped")
	datatest.Prints(t, "an unknown old row", outcome(t, eventSink{}, r, usersEvent(change.Update, "", "1 a x")), "sent")
	datatest.Prints(t, "a column that a document's filter reads", outcome(t, keyedSink(), r, ofBio), "sent")
	datatest.Prints(t, "no change to a document", outcome(t, keyedSink(), r, usersEvent(change.Update, "1 a x", "1 a x")), "dropped")

	r.Tables["users"] = rules.Table{Updates: rules.AllUpdates}
	datatest.Prints(t, "a table that opts out", outcome(t, eventSink{}, r, ofBio), "sent")
}

func TestTablesThatWantNoHistoryAreNotBackfilled(t *testing.T) {
	r := forUsers(rules.Table{Operations: []change.Op{change.Read}})
	r.Operations = []change.Op{change.Insert}
	router := newRouter(t, eventSink{}, r)
	datatest.Prints(t, "reads", []bool{router.Reads(users.TableName), router.Reads(orders.TableName)}, "[true false]")
	datatest.Prints(t, "whether a change may not replace a READ", router.MayIgnoreNewerRow(users.TableName), "true")
	datatest.Prints(t, "an insert", outcome(t, eventSink{}, r, usersEvent(change.Insert, "", "1 a x")), "dropped")
	for _, filter := range []string{`changed("email") && new.email == "a"`, `old != null`, `context.user == "ann"`} {
		datatest.Prints(t, filter, newRouter(t, eventSink{}, filtering(filter)).Reads(users.TableName), "false")
	}
}

func TestLackedOldValuesAreThoseThatAnEventCanReach(t *testing.T) {
	for filter, want := range map[string]string{
		`changed("email")`:                         `{[changed("email") in sink sink] [email] false true}`,
		`changed()`:                                `{[changed() in sink sink] [] true true}`,
		`old == null || old.email != "a"`:          `{[old.email in sink sink] [email] false true}`,
		`new == null && old.email != "a"`:          `{[old.email in sink sink] [email] false true}`,
		`has(old.email) && old.email != "a"`:       `{[old.email in sink sink] [email] false false}`,
		`old.id != new.id`:                         `{[old.id in sink sink] [id] true false}`,
		`changed("id") && old.id == "1"`:           `{[] [] false false}`,
		`has(old.id) && old.id != new.id`:          `{[] [] false false}`,
		`op == "DELETE" && old.id == "1"`:          `{[] [] false false}`,
		`op == "INSERT" && changed("email")`:       `{[] [] false false}`,
		`table == "orders" && old.email != "a"`:    `{[] [] false false}`,
		`old == null && new.email.startsWith("a")`: `{[] [] false false}`,
	} {
		lack := newRouter(t, eventSink{}, filtering(filter)).LackedOldValues(users, (&database{}).Lineage(users), []string{"id"})
		datatest.Prints(t, filter, lack, want)
	}
}

func TestRulesAboutChangesAreRefusedWhereTheyCannotWork(t *testing.T) {
	joined := rules.Table{Joins: []rules.Join{{Name: "o", Table: "orders", Transform: rules.Transform{Filter: `changed()`}}}}
	for want, config := range map[string]Config{
		"cannot use changed(): to leave":  configFor(t, keyedSink(), filtering(`changed("email")`)),
		"cannot read the context":         configFor(t, keyedSink(), filtering(`context.user == "a"`)),
		"which related rows belong":       configFor(t, eventSink{}, forUsers(joined)),
		"a column's name in quotes":       configFor(t, eventSink{}, filtering(`changed(new.email)`)),
		"keeps rows and not events":       configFor(t, keyedSink(), rules.Rules{Include: []rules.Extra{rules.Context}}),
		`Operations has "insert": use [I`: configFor(t, eventSink{}, rules.Rules{Operations: []change.Op{"insert"}}),
	} {
		if _, err := New(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	_, err := newRouter(t, eventSink{}, filtering(`changed("emial")`)).Check([]*change.Table{users}, (&database{}).Lineage)
	if want := `changed("emial"), and there is no such column: did you mean "email"?`; err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}
