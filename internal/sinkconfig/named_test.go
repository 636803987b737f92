package sinkconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/walrelay/walrelay/internal/settings"
	"github.com/walrelay/walrelay/internal/sinkkind"
)

func valuesOf(kind string, sink Sink) string {
	var values []string
	for _, field := range settings.SinkFields(sinkkind.OfType(kind), sink.Config) {
		values = append(values, fmt.Sprintf("%s=%q", field.Key, fmt.Sprint(field.Value())))
	}
	return strings.Join(values, " ")
}

func namesOf(config *Config) string {
	var names []string
	for _, sink := range config.Sinks {
		names = append(names, sink.Name)
	}
	return strings.Join(names, " ")
}

func TestNamedSinksHaveTheirOwnSettingsAndRules(t *testing.T) {
	secretFile := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(secretFile, []byte("a, b]: #c\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	config, err := load(t, `
x-hook: &hook {type: webhook, timeout: 9s}
sinks:
  billing:
    <<: *hook
    url: https://${HOST}/hook
    signing_secret: ${SECRET}
    extra_signing_secrets: [${SECRET}, ${HOST}]
    auth_header: Bearer ${HOST}
    concurrency: ${UNSET:-3}
    format: json
    backfill: no
    tables:
      orders: {filter: 'new.note == "${HOST}"', key: "${{.Field \"id\"}}"}
  bus: {type: nats, url: nats://bus:4222, jetstream: off, stream: , backfill: , sync_all: true}
`, "HOST", "h", "SECRET_FILE", secretFile, "WEBHOOK_MAX_IDLE_CONNS", "77", "CDC_FORMAT", "protobuf")
	if err != nil || config.Warnings != nil {
		t.Fatal(err, config.Warnings)
	}
	billing, bus := sinkNamed(t, config, "billing"), sinkNamed(t, config, "bus")
	want := `url="https://h/hook" signing_secret="a, b]: #c" extra_signing_secrets="[a, b]: #c h]" auth_header="Bearer h" ` +
		`timeout="9s" concurrency="3" max_idle_conns="10" headers="map[]" batch_size="0" batch_max_bytes="1000000" rate_limit=""`
	if got := valuesOf("webhook", billing); got != want || billing.Format != "json" || !billing.NoAutoBackfill {
		t.Errorf("got %s in %+v", got, billing)
	}
	if orders := billing.Rules.Tables["orders"]; orders.Transform.Filter != `new.note == "${HOST}"` || orders.Key != `${{.Field "id"}}` {
		t.Errorf("the rules were changed: %+v", orders)
	}
	got := valuesOf("nats", bus)
	if !strings.Contains(got, `jetstream="false" stream="GTC"`) || bus.Format != "protobuf" || bus.NoAutoBackfill || bus.Rules.OnlyListed {
		t.Errorf("got %s in %+v", got, bus)
	}
}

func TestNamedSinkOfEveryKindHasTheDefaultsOfItsVariables(t *testing.T) {
	for _, kind := range sinkkind.All {
		for _, field := range settings.SinkFields(kind, kind.NewConfig()) {
			if !field.IsAddress() {
				continue
			}
			config, err := load(t, fmt.Sprintf("sinks: {mine: {type: %s, %s: there}}", kind.Type, field.Key), field.Variable, "there")
			if err != nil || !reflect.DeepEqual(sinkNamed(t, config, "mine").Config, sinkNamed(t, config, kind.Name).Config) {
				t.Errorf("%s: got %+v, %v", kind.Type, config.Sinks, err)
			}
		}
	}
}

func TestEveryProblemOfANamedSinkHasItsPlace(t *testing.T) {
	_, err := load(t, `sinks:
  a: {type: webhok}
  b: {url: x}
  c: {type: webhook}
  d: {type: webhook, url: ${UNSET}, timeot: 1s}
  e: {type: webhook, url: ${EMPTY}, timeout: ${WRONG}, concurrency: 0}
  f: {type: redis_json, url: x, format: protobuf, backfill: never}
  g: {type: meilisearch, url: $URL, sync_all: true}
  Big: {type: stdout, format: xml}
  outbox: {type: stdout}
  listener-a: {type: stdout}
  nats: {type: stdout}
  webhook: {type: webhook, url: x}
  redis-json: {type: redis_json, url: x}
  h: {type: webhook, url: ${BOTH}}
  i: {type: webhook, url: ${UNSET:-}}
redis_json: {sync_all: true}
`, "EMPTY", "", "WRONG", "hunter2", "WEBHOOK_URL", "x", "BOTH", "x", "BOTH_FILE", "x")
	want := []string{
		`f:2:13: "webhok" is not a type of sink: did you mean webhook?`,
		`f:3:3: this sink has no type`,
		`f:4:3: this sink has no url`,
		`f:5:27: variable UNSET is not set`,
		`f:5:37: unknown key "timeot": did you mean timeout?`,
		`f:6:27: variable EMPTY is not set`,
		`f:6:46: timeout: "${WRONG}" is not a duration`,
		`f:6:69: concurrency: "0" must be greater than 0`,
		`f:7:41: format: a sink of the type redis_json keeps JSON documents`,
		`f:7:61: "never" is not true or false`,
		`f:8:31: write a variable as ${NAME}`,
		`f:8:37: unknown key "sync_all"`,
		`f:9:3: "Big" cannot name a sink: use up to 63 lower-case`,
		`f:9:31: format: "xml" must be json, protobuf, debezium, debezium-schema or cloudevents`,
		`f:10:3: "outbox" cannot name a sink`,
		`f:11:3: "listener-a" cannot name a sink`,
		`f:12:3: "nats" cannot name a sink: it is kept for a sink of the type nats`,
		`f:13:3: WEBHOOK_URL already switches on a sink named webhook`,
		`f:14:3: the section redis_json also has rules`,
		`f:15:27: variable BOTH: BOTH_FILE is set too`,
		`f:16:27: url is empty`,
	}
	lines := strings.Split(fmt.Sprint(err), "\n")
	for i := range want {
		if len(lines) != len(want) || !strings.HasPrefix(lines[i], want[i]) {
			t.Fatalf("want %s in:\n%v", want[i], err)
		}
	}
}

func TestCommonSlipsGetARemedy(t *testing.T) {
	for content, want := range map[string]string{
		"sinks:\n  a: {type: stdout}\n  a: {type: stdout}": `f:3:3: mapping key "a" already defined at [2:3]; rename`,
		"sinks:\n  a:\n    type:\u00A0nats\n    url: x":    "this line has a no-break space",
		"sinks: [{name: a}]":                               "f:1:8: sinks is not a list",
		"redis_json: {tables: {t: {ttl: 60}}}":             `unknown key "ttl". The keys here are`,
		"redis_json:\n  tables:\n    *.orders: {}":         "names that start with *",
		"sinks: {a: {type: redis}}":                        "did you mean redis_json?",
		"sinks: {a: {type: stdout, tables: [t]}}":          "make each table a key",
		"sinks: {a: {type: webhook, secret: x}}":           "did you mean signing_secret?",
		"sinks: {a: {type: nats, NATS_URL: x}}":            "did you mean url?",
		"sinks: {a: {type: redis_stream, prefix: x}}":      "did you mean stream_prefix?",
		"webhook: {url: x}":                                "f:1:11: a section has only rules: set WEBHOOK_URL",
	} {
		if _, err := load(t, content); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
}

func TestTablesWithoutRulesFitOnOneLine(t *testing.T) {
	config, err := load(t, "sinks: {a: {type: stdout, tables: {public.orders: , public.users: }}}")
	if err != nil || len(sinkNamed(t, config, "a").Rules.Tables) != 2 {
		t.Errorf("got %+v, %v", config.Sinks, err)
	}
}

func TestMistypedSecretIsRefusedAndNeverQuoted(t *testing.T) {
	const sink = "sinks:\n  a:\n    url: x\n    type: webhook\n    "
	for _, content := range []string{
		sink + "signing_secret: |hunter2",
		sink + "signing_secret: >hunter2",
		sink + "signing_secret: !hunter2",
		sink + "signing_secret: !!hunter2",
		sink + "signing_secret: *hunter2",
		sink + "signing_secret: &hunter2",
		sink + "signing_secret: #hunter2",
		sink + "signing_secret: @hunter2",
		sink + "signing_secret: {hunter2",
		sink + "signing_secret: [hunter2]",
		sink + "signing_secret: 'hunter2",
		sink + `signing_secret: "hunter2\q"`,
		sink + "signing_secret: hunter2: x",
		sink + "signing_secret: ${hunter2!}",
		sink + "signing_secret:hunter2",
		sink + "signing_secret=hunter2",
		sink + "  signing_secret:hunter2",
		sink + "timeout: 1s\n      signing_secret:hunter2",
		sink + "singing_secret: hunter2",
		sink + "auth_header: &hunter2\n    signing_secret: &hunter2",
		"sinks: {a: {type: webhook, url: x, extra_signing_secrets: one,hunter2}}",
		"sinks: {a: 'https://me:hunter2@host'}",
	} {
		config, err := load(t, content)
		if said := fmt.Sprint(err, config.Warnings); !strings.HasPrefix(said, "f:") || strings.Contains(said, "hunter2") {
			t.Errorf("%q: got %s", content, said)
		}
	}
}

func TestOnlyLiteralSecretsGetAWarning(t *testing.T) {
	for line, warned := range map[string]bool{
		"url: redis://cache:6379/0":                    false,
		"url: https://example.com/@me/hook?page=2":     false,
		"url: redis://app:${SET}@cache":                false,
		"url: redis://cache?password=${SET}":           false,
		"url: ${SET:-redis://localhost}":               false,
		"url: redis://:hunter2@cache":                  true,
		"url: redis://${SET}:hunter2@cache":            true,
		"url: nats://a:4222,hunter2@b":                 true,
		"url: redis://s?master_name=m&password=x":      true,
		"url: ${SET:-redis://:hunter2@cache}":          true,
		"url: x\n    auth_header: Bearer ${SET}":       false,
		"url: x\n    auth_header: ${UNSET:-}":          false,
		"url: x\n    auth_header: ''":                  false,
		"url: x\n    auth_header: Bearer hunter2":      true,
		"url: x\n    auth_header: ${SET:-hunter2}":     true,
		"url: x\n    extra_signing_secrets: [hunter2]": true,
	} {
		config, err := load(t, "sinks:\n  a:\n    type: webhook\n    sync_all: true\n    "+line, "SET", "x")
		said := strings.Join(config.Warnings, "\n")
		if err != nil || strings.Contains(said, "literal") != warned || warned && !strings.HasPrefix(said, "f:") {
			t.Errorf("%q: got %q, %v", line, said, err)
		}
	}
}

func TestWhichSinksRun(t *testing.T) {
	const named = "sinks: {a: {type: webhook, url: x, sync_all: true}}\n"
	const borrowing = "sinks: {a: {type: webhook, url: ${WEBHOOK_URL}, sync_all: true}}\n"
	const section = "webhook: {sync_all: true}\n"
	listeners := []string{"CDC_LISTENERS_FILE", "l"}
	both := []string{"CDC_LISTENERS_FILE", "l", "CDC_SINKS_BESIDE_LISTENERS", "true"}
	for what, c := range map[string]struct {
		content   string
		variables []string
		want      string
		warning   string
	}{
		"beside the old way":          {content: named + section, want: "webhook a"},
		"the old way takes nothing":   {content: named, want: "webhook a", warning: "WEBHOOK_URL switches on the sink webhook"},
		"a borrowed variable":         {content: borrowing, want: "a"},
		"borrowed, with a section":    {content: borrowing + section, want: "webhook a"},
		"in place of the old way":     {content: strings.Replace(borrowing, "a:", "webhook:", 1), want: "webhook"},
		"no tables":                   {content: "sinks: {a: {type: stdout}}\n" + section, want: "webhook a", warning: "f:1:9: this sink"},
		"listeners ignore variables":  {content: section + "outbox: {table: o}", variables: listeners},
		"listeners and named sinks":   {content: named + section, variables: listeners, want: "a", warning: "the section webhook is"},
		"listeners and all, if asked": {content: named + section, variables: both, want: "webhook a"},
	} {
		config, err := load(t, c.content, append(c.variables, "WEBHOOK_URL", "x")...)
		said := strings.Join(config.Warnings, "\n")
		rightWarning := strings.HasPrefix(said, c.warning) && (said == "") == (c.warning == "")
		if err != nil || namesOf(config) != c.want || config.Outbox != nil || !rightWarning {
			t.Errorf("%s: got %q, %q, %v", what, namesOf(config), said, err)
		}
	}
}

func TestTheManualListsEveryKindWithItsKeys(t *testing.T) {
	manual, err := os.ReadFile("../../docs/named-sinks.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, kind := range sinkkind.All {
		_, row, found := strings.Cut(string(manual), "\n| `"+kind.Type+"` | `"+kind.Name+"` |")
		if !found {
			t.Errorf("docs/named-sinks.md has no row for the type %s", kind.Type)
		}
		row, _, _ = strings.Cut(row, "\n")
		for _, field := range settings.SinkFields(kind, kind.NewConfig()) {
			if !strings.Contains(row, "`"+field.Key+"`") {
				t.Errorf("the row of %s in docs/named-sinks.md lacks %s", kind.Type, field.Key)
			}
		}
	}
}
