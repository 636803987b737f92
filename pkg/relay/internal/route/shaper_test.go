package route

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"weak"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/datatest"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
	"github.com/walrelay/walrelay/pkg/relay/rules"
	"github.com/walrelay/walrelay/pkg/sinks"
)

const absent = datatest.Absent

// changed returns an UPDATE of a user, or without texts a DELETE. oldKey is "" if the key has not changed.
func changed(oldKey string, texts ...string) sinks.Message {
	m := sinks.Message{Event: change.Event{Op: change.Delete, Table: users}}
	if oldKey != "" {
		m.Old = datatest.Row(oldKey, absent, absent)
	}
	if texts != nil {
		m.Op = change.Update
		m.New = datatest.Row(texts...)
	}
	return m
}

func filtering(filter string) rules.Rules {
	return forUsers(rules.Table{Transform: rules.Transform{Filter: filter}})
}

func TestUntouchedEventsKeepTheSharedPayloadAndAllocateNothing(t *testing.T) {
	s := newRouter(t, eventSink{}, rules.Rules{}).NewShaper(&database{})
	in := []sinks.Message{insert(users, "1", "a", "b"), insert(datatest.Table(9, "withheld", "id"), "1")}
	in[0].Payload = []byte("shared")
	datatest.Prints(t, "messages", describe(shapeAll(t, s, in...)), "[INSERT cdc:public:users shared]")
	ctx := t.Context()
	datatest.Prints(t, "allocations", testing.AllocsPerRun(10, func() { _, _, _ = s.Shape(ctx, in) }), "0")
}

func TestFilteredAndMaskedEventsComeInBoundedPartsAndAllocateNothing(t *testing.T) {
	transform := masking("email", rules.SHA256)
	transform.Filter = `new.id != "0"`
	s := newRouter(t, eventSink{}, rules.Rules{Transform: transform}).NewShaper(&database{})
	var in []sinks.Message
	for range 2000 {
		in = append(in, insert(users, "1", "a", strings.Repeat("x", eventBytes/1000)))
	}
	ctx := t.Context()
	out, consumed, err := s.Shape(ctx, in)
	datatest.Check(t, err)
	if size := len(out) * len(out[0].Payload); consumed != len(out) || size < eventBytes/2 || size > eventBytes {
		t.Errorf("%d events became %d messages of %d bytes", consumed, len(out), size)
	}
	datatest.Prints(t, "allocations", testing.AllocsPerRun(3, func() { _, _, _ = s.Shape(ctx, in) }), "0")
}

func TestReleasedBuffersLeaveNeitherTheLastRowNorWhatItBecame(t *testing.T) {
	transform := masking("email", rules.SHA256)
	transform.Filter = `new.bio.size() > 1`
	transform.Computed = map[string]string{"length": "new.bio.size()"}
	for name, router := range map[string]*Router{
		"events":                newRouter(t, eventSink{}, rules.Rules{}),
		"transformed events":    newRouter(t, eventSink{}, rules.Rules{Transform: transform}),
		"documents":             newRouter(t, keyedSink(), rules.Rules{}),
		"transformed documents": newRouter(t, indexedSink(), rules.Rules{Transform: transform}),
		"invalidations":         invalidating(t, "user:{{.Key}}"),
	} {
		s := router.NewShaper(&database{})
		in := insert(users, "1", "a", strings.Repeat("x", 1000))
		in.Payload = make([]byte, 1000)
		texts := []weak.Pointer[byte]{weak.Make(&in.New[2].Text[0])}
		for _, out := range shapeAll(t, s, in) {
			if len(out.Payload) > 0 {
				texts = append(texts, weak.Make(&out.Payload[0]))
			}
		}
		s.ReleaseBuffers()
		runtime.GC()
		if slices.ContainsFunc(texts, func(text weak.Pointer[byte]) bool { return text.Value() != nil }) {
			t.Errorf("%s: the shaper still holds the row or its payload", name)
		}
		runtime.KeepAlive(s)
	}
}

func TestKeysAreRenderedFromTheTransformedRow(t *testing.T) {
	pairs := datatest.Table(5, "pairs", "a", "b")
	pairs.Key = []int{0, 1}
	for _, c := range []struct {
		key  string
		in   sinks.Message
		want string
	}{
		{"{{.Prefix}}/{{.Operation}}/{{.ID}}", insert(users, "1", "a", "b"), "cdc/INSERT/0/8:1"},
		{`{{.Field "email"}}`, insert(users, "1", "a", "b"), "[REDACTED]"},
		{`{{.Field "bio"}}`, insert(users, "1", "a", datatest.Null), "null"},
		{`{{.Key}}:{{.Field "bio"}}`, changed("7"), "7:"},
		{"{{.Key}}", insert(pairs, "x:y", "z"), "x%3Ay:z"},
		{"{{.Key}}", insert(pairs, "x", "y:z"), "x:y%3Az"},
	} {
		s := newRouter(t, eventSink{}, rules.Rules{Key: c.key, Transform: masking("email", rules.Redact)}).NewShaper(&database{})
		datatest.Prints(t, c.key, shapeAll(t, s, c.in)[0].Key, c.want)
	}
}

func TestMaskCannotBeEscapedByAnotherName(t *testing.T) {
	r := rules.Rules{Tables: map[string]rules.Table{
		"users":        {Transform: masking("email", rules.Redact)},
		"public.users": {Transform: rules.Transform{Drop: []string{"bio"}}},
	}}
	unidentified := datatest.Table(0, "passing", "id", "email", "bio")
	unidentified.ID = source.UnknownID(unidentified.TableName)
	for name, c := range map[string]struct {
		table   *change.Table
		lineage Lineage
	}{
		"a more exact entry":    {table: users},
		"a renamed table":       {datatest.Table(1, "people", "id", "email", "bio"), Lineage{Names: []change.TableName{users.TableName}}},
		"an unidentified table": {table: unidentified},
		"a renamed column": {
			datatest.Table(1, "users", "id", "mail", "bio"),
			Lineage{Aliases: [][]string{nil, {"email", "mail"}, nil}, Columns: []string{"email"}},
		},
	} {
		s := newRouter(t, eventSink{}, r).NewShaper(&database{lineage: c.lineage})
		payload := string(shapeAll(t, s, insert(c.table, "1", "secret", "secret"))[0].Payload)
		if strings.Contains(payload, "secret") || !strings.Contains(payload, "REDACTED") {
			t.Errorf("%s gives %s", name, payload)
		}
	}
}

func TestShapeStopsBeforeAFailureAndSaysWhoseFaultItIs(t *testing.T) {
	source := &database{err: errors.New("the source is down")}
	for _, c := range []struct {
		sink  sinks.Sink
		rules rules.Rules
		bad   sinks.Message
		want  sinks.Fault
	}{
		{eventSink{}, filtering("int(new.email) > 0"), insert(users, "1", "a", "b"), sinks.FaultEvent},
		{keyedSink(), filtering("int(new.email) > 0"), insert(users, "1", "a", "b"), sinks.FaultEvent},
		{keyedSink(), filtering(`new.email == "a"`), changed("", "1", "a", absent), sinks.FaultOutage},
		{eventSink{}, forUsers(rules.Table{Transform: masking("gone", rules.Redact)}), insert(users, "1", "a", "b"), sinks.FaultOutage},
	} {
		s := newRouter(t, c.sink, c.rules).NewShaper(source)
		in := []sinks.Message{insert(orders, "1", "a", "b"), c.bad}
		if out, consumed, err := s.Shape(t.Context(), in); len(out) != 1 || consumed != 1 || err != nil {
			t.Errorf("made %d messages from %d: %v", len(out), consumed, err)
		}
		if _, consumed, err := s.Shape(t.Context(), in[1:]); consumed != 0 || sinks.FaultOf(err) != c.want {
			t.Errorf("consumed %d with fault %d, want %d: %v", consumed, sinks.FaultOf(err), c.want, err)
		}
	}
}

func TestChangesBecomeWritesOfDocuments(t *testing.T) {
	const whole = `{"id":"1","email":"a","bio":"stored"}`
	wanted := filtering(`new.email == "a"`)
	for _, c := range []struct {
		rules rules.Rules
		in    sinks.Message
		want  string
	}{
		{rules.Rules{}, changed("", "1", "a", "stored"), "[INSERT users:1 " + whole + "]"},
		{rules.Rules{}, changed("", "1", "a", absent), `[UPDATE users:1 {"id":"1","email":"a"}]`},
		{rules.Rules{}, changed("2", "1", "a", absent), "[DELETE users:2  INSERT users:1 " + whole + "]"},
		{rules.Rules{}, changed("2", "gone", "a", absent), "[DELETE users:2 ]"},
		{rules.Rules{}, sinks.Message{Event: change.Event{Op: change.Truncate, Table: users}}, "[TRUNCATE users: ]"},
		{wanted, insert(users, "1", "b", "c"), "[]"},
		{wanted, changed("", "1", "b", "c"), "[DELETE users:1 ]"},
		{wanted, changed("", "1", "a", absent), "[INSERT users:1 " + whole + "]"},
		{wanted, changed("1"), "[DELETE users:1 ]"},
		{filtering(`op != "DELETE"`), changed("1"), "[]"},
	} {
		s := newRouter(t, keyedSink(), c.rules).NewShaper(&database{rows: map[string][]string{"1": {"1", "newer", "stored"}}})
		datatest.Prints(t, fmt.Sprint(c.in.Op, datatest.Texts(c.in.New)), describe(shapeAll(t, s, c.in)), c.want)
	}
}

func TestMissingValuesAreFetchedInGrowingGroups(t *testing.T) {
	source := &database{rows: map[string][]string{"1": {"1", "a", "b"}}}
	s := newRouter(t, keyedSink(), filtering(`new.email == "a"`)).NewShaper(source)
	var in []sinks.Message
	for range 4 + 8 + 16 {
		in = append(in, changed("", "1", "a", absent))
	}
	out := shapeAll(t, s, in...)
	datatest.Prints(t, "messages, fetches and rows still held", []int{len(out), source.fetches, len(s.toast.rows)}, "[28 3 0]")
}

func TestTableOwnsOnlyTheDocumentsThatItsOwnFieldsName(t *testing.T) {
	s := newRouter(t, keyedSink(), forUsers(rules.Table{Key: "x:{{.Key}}"})).NewShaper(&database{})
	scope, _, err := s.Scope(users)
	datatest.Check(t, err)
	var owned []bool
	for _, document := range []string{`{"id":"7"}`, `{"id":7}`, `{"id":"8"}`, `{"other":7}`, `not JSON`} {
		owned = append(owned, scope.Owns("x:7", []byte(document)))
	}
	datatest.Prints(t, "scope", []any{scope.Key, owned}, "[x: [true true false false false]]")
}

// randomChange makes a random change to the rows, and returns its message.
func randomChange(random *rand.Rand, rows map[string][]string) sinks.Message {
	key, other := strconv.Itoa(random.IntN(5)), strconv.Itoa(random.IntN(5))
	email, bio := []string{"in", "out"}[random.IntN(2)], strconv.Itoa(random.IntN(1000))
	before := rows[key]
	delete(rows, key)
	switch kind := random.IntN(5); {
	case before == nil:
		rows[key] = []string{key, email, bio}
		return insert(users, key, email, bio)
	case kind == 0:
		return changed(key)
	case kind == 1 && rows[other] == nil:
		rows[other] = []string{other, email, before[2]}
		return changed(key, other, email, absent)
	case kind == 2:
		rows[key] = []string{key, email, bio}
		return changed("", key, email, bio)
	default:
		rows[key] = []string{key, email, before[2]}
		return changed("", key, email, absent)
	}
}

func TestDocumentsConvergeOnTheRowsHoweverFarTheLaneIsBehind(t *testing.T) {
	for _, filter := range []string{"", `new.email == "in"`} {
		sink := indexedSink()
		router := newRouter(t, sink, filtering(filter))
		for seed := range uint64(100) {
			random := rand.New(rand.NewPCG(seed, 0))
			source := &database{rows: map[string][]string{}}
			s := router.NewShaper(source)
			clear(sink.Stored)
			for range 4 {
				var backlog []sinks.Message
				for range 1 + random.IntN(10) {
					backlog = append(backlog, randomChange(random, source.rows))
				}
				_, err := sink.Write(t.Context(), shapeAll(t, s, backlog...))
				datatest.Check(t, err)
			}
			want := map[string]string{}
			for key, row := range source.rows {
				if filter == "" || row[1] == "in" {
					want["users/"+key] = fmt.Sprintf(`{"bio":%q,"email":%q,"id":%q}`, row[2], row[1], key)
				}
			}
			datatest.Prints(t, fmt.Sprintf("documents with filter %q and seed %d", filter, seed), sink.Stored, fmt.Sprint(want))
		}
	}
}
