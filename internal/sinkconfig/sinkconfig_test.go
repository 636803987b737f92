package sinkconfig

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/walrelay/walrelay/internal/settings"
	"github.com/walrelay/walrelay/pkg/relay/rules"
)

const sample = `# Routing
x-private: &private
  mask:
    email: null
    phone: last4
redis_stream:
  sync_all: true
  default_key_pattern: "{{.Prefix}}:{{.Schema}}:{{.Table}}"
  tables:
    public.orders: "{{.Prefix}}:orders:{{.Field \"status\"}}"
    plain:
redis_json:
  transform:
    drop_columns: [password_hash, 007] # kept as written
  tables:
    public.users:
      <<: *private
      filter: new.active
meilisearch:
  tables:
    public.products: products
    public.orders:
      index: orders
      primary_key: id
      searchable_attributes: [number, customer_name]
outbox:
  table: outbox
  delete_after_publish: true
`

// load reads content as the file f, in an environment of these names and values.
func load(t *testing.T, content string, pairs ...string) (*Config, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile("f", []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	variables := map[string]string{"DATABASE_URL": "postgres://db", "SINK_CONFIG_FILE": "f"}
	for pair := range slices.Chunk(pairs, 2) {
		variables[pair[0]] = pair[1]
	}
	s, err := settings.Load(variables)
	if err != nil {
		t.Fatal(err)
	}
	return Load(Input{Settings: s, LookUp: settings.NewSecrets(variables, nil).LookUp})
}

// everyKind switches on the sinks whose sections the tests look at.
var everyKind = []string{"REDIS_URL", "a", "REDIS_JSON_URL", "b", "MEILISEARCH_URL", "c", "NATS_URL", "d"}

func sinkNamed(t *testing.T, config *Config, name string) Sink {
	t.Helper()
	at := slices.IndexFunc(config.Sinks, func(sink Sink) bool { return sink.Name == name })
	if at < 0 {
		t.Fatalf("there is no sink %s in %+v", name, config.Sinks)
	}
	return config.Sinks[at]
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	want, err := load(t, sample, everyKind...)
	if err != nil {
		t.Fatal(err)
	}
	users := rules.Transform{Filter: "new.active", Masks: map[string]rules.Mask{"email": rules.Null, "phone": rules.Last4}}
	streams, documents := sinkNamed(t, want, "redis-stream").Rules, sinkNamed(t, want, "redis-json").Rules
	nats, search := sinkNamed(t, want, "nats").Rules, sinkNamed(t, want, "meilisearch").Rules
	if !reflect.DeepEqual(documents.Tables["public.users"].Transform, users) || documents.Transform.Drop[1] != "007" ||
		streams.OnlyListed || len(streams.Tables) != 2 || !nats.OnlyListed ||
		search.Tables["public.products"].Key != "products" || want.Outbox.Source.Table != "public.outbox" {
		t.Fatalf("%+v", want)
	}
	withCRLF := strings.ReplaceAll(sample, "\n", "\r\n")
	for _, saved := range []string{"\uFEFF" + sample, withCRLF, "---\n" + sample + "...\n", sample + "---\n"} {
		if got, err := load(t, saved, everyKind...); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%.20q: %v", saved, err)
		}
	}
	for _, empty := range []string{"", "\n", "# nothing yet\n", "---\n", "redis_stream:\n"} {
		if got, err := load(t, empty, everyKind...); err != nil || !sinkNamed(t, got, "redis-stream").Rules.OnlyListed {
			t.Errorf("%q: %v", empty, err)
		}
	}
}

func TestAnEmptyFileIsWarnedOf(t *testing.T) {
	for text, want := range map[string]bool{"": true, "# nothing yet\n": true, "---\n": true, "redis_stream:\n": false} {
		got, err := load(t, text, everyKind...)
		if warned := strings.Contains(strings.Join(got.Warnings, "\n"), " is empty"); err != nil || warned != want {
			t.Errorf("%q: the warnings are %q: %v", text, got.Warnings, err)
		}
	}
}

func TestEveryProblemHasItsPlace(t *testing.T) {
	_, err := load(t, `redis_json:
  sync_all: maybe
  tables:
    users:
      masks: {email: sha256}
      mask: {a: md5, b: hmac256, c: }
      filter: 'new.n +'
      key: '{{.Colum}}'
      drop_columns: secret
    orders: '{{lower .Table}}'
    items: {filter: '1 + 1', columns: []}
meilisearch:
  tables:
    a: {index: x, sortable_attributes: [p]}
    b: {index: x, sortable_attributes: [q]}
    c: {primary_key: id}
    d: a.b
`)
	want := []string{
		`f:2:13: "maybe" is not true`, `f:5:7: unknown key "masks": did you mean mask?`, `f:6:17: "md5" is not a mask`,
		`f:6:25: the mask hmac256 needs a key`, `f:6:34: "" is not a mask`, `f:7:15: Syntax error`, `f:8:12: a key template has no .Colum`,
		`f:9:21: expected a list`, `f:10:13: not a valid key template: function "lower"`, `f:11:21: the filter gives int`,
		`f:11:39: columns lists no column`, `f:15:5: the tables that share`, `f:16:5: this table has no index`, `f:17:8: "a.b" cannot name`,
	}
	lines := strings.Split(err.Error(), "\n")
	for i := range want {
		if len(lines) != len(want) || !strings.HasPrefix(lines[i], want[i]) {
			t.Fatalf("want %s in:\n%v", want[i], err)
		}
	}
}

func TestFilesThatCannotBeReadNameTheCause(t *testing.T) {
	for content, want := range map[string]string{
		"nats:\n\tsync_all: true":                              "f:2:1",
		"nats: {}\nnats: {}":                                   "already defined",
		"nats: {}\n---\nwebhook: {}":                           "f:3:1: a second YAML document",
		"nats: *missing":                                       "1:7: no anchor",
		"nats: &a {<<: *a}":                                    "refer to themselves",
		"nats:\n  default_key_pattern: {{.Table}}":             "f:2:",
		"nats:\n  transform:\n    filter: !new.deleted":        "quotes",
		"nats:\n\u00A0 sync_all: true":                         "f:2:1: this is a no-break space",
		"# “ok”\nnats: {transform: {drop_columns: [“a”]}}":     "curly quote",
		"nats:\n  transform:\n    drop_columns:\n      - a, b": "comma",
		"- a":                          "expected keys and values",
		strings.Repeat("[", 200_000):   "f:1:65: this is nested over 64 deep",
		strings.Repeat("- ", 200_000):  "nested over 64 deep",
		strings.Repeat("#\n", 600_000): "over 1 MiB",
	} {
		if _, err := load(t, content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %q", content, err, want)
		}
	}
}
