package sinkschema

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/walrelay/walrelay/internal/settings"
	"github.com/walrelay/walrelay/internal/sinkconfig"
	"github.com/walrelay/walrelay/internal/sinkkind"
	"github.com/walrelay/walrelay/internal/testserver"
)

// These tests keep the schema in step with the parser. They put the same files to both, and compare the answers.

type mapping = map[string]any

// place is a mapping with fixed keys, in the smallest file that has it.
type place struct {
	parent *place
	name   string
	// needs has the keys without which the mapping is refused.
	needs mapping
}

func (p *place) child(name string, needs mapping) *place {
	return &place{parent: p, name: name, needs: needs}
}

func (p *place) String() string {
	if p.parent == nil {
		return "file"
	}
	return p.parent.String() + "/" + p.name
}

// file returns a file in which the place has that key.
func (p *place) file(key string, value any) mapping {
	own := mapping{}
	maps.Copy(own, p.needs)
	own[key] = value
	if p.parent == nil {
		return own
	}
	return p.parent.file(p.name, own)
}

// schemaIn finds the place in the compiled schema.
func (p *place) schemaIn(root *jsonschema.Schema) *jsonschema.Schema {
	if p.parent == nil {
		return root
	}
	parent := p.parent.schemaIn(root)
	s, isFixedKey := parent.Properties[p.name]
	if !isFixedKey {
		s = parent.AdditionalProperties.(*jsonschema.Schema)
	}
	for _, branch := range s.AllOf {
		if branch.If.Validate(p.needs) == nil {
			return followed(branch.Then)
		}
	}
	return followed(s)
}

func followed(s *jsonschema.Schema) *jsonschema.Schema {
	if s.Ref != nil {
		return s.Ref
	}
	return s
}

func places() []*place {
	root := &place{}
	outboxNeeds := mapping{"table": "t"}
	outbox := root.child("outbox", outboxNeeds)
	section := root.child("stdout", nil)
	join := section.child("tables", nil).child("t", nil).child("join", nil).child("j", mapping{"many": "u", "through": "v"})
	all := []*place{root, outbox, outbox.child("columns", nil), section.child("transform", nil), join}

	for _, kind := range sinkkind.All {
		needs := mapping{"type": kind.Type}
		if address, ok := settings.Address(kind); ok {
			needs[address.Key] = "a"
		}
		var tableNeeds mapping
		if kind.OnlyListed {
			tableNeeds = mapping{"index": "i"}
		}
		named := root.child("sinks", nil).child("a", needs)
		all = append(all, root.child(kind.Type, nil), named, named.child("tables", nil).child("t", tableNeeds))
		if !kind.Documents {
			all = append(all, named.child("outbox", outboxNeeds))
		}
	}
	return all
}

func parse(t *testing.T, file mapping) (*sinkconfig.Config, error) {
	text, err := json.Marshal(file) // JSON is YAML.
	testserver.Must(t, err)
	s := &settings.Settings{SinkConfig: string(text), Format: "json", MaskHMACKey: "key", Sinks: sinkkind.Configs{}}
	for _, kind := range sinkkind.All {
		s.Sinks[kind] = kind.NewConfig()
	}
	unset := func(string) (string, bool, error) { return "", false, nil }
	return sinkconfig.Load(sinkconfig.Input{Settings: s, LookUp: unset})
}

// parserKeys reads the keys of a place from the parser's refusal of another.
func parserKeys(t *testing.T, p *place) []string {
	_, err := parse(t, p.file("bogus", 1))
	_, list, found := strings.Cut(fmt.Sprint(err), "The keys here are ")
	if !found {
		t.Fatalf("the parser does not list the keys of %s: %v", p, err)
	}
	return strings.Split(list, ", ")
}

func TestSchemaHasTheParsersKeys(t *testing.T) {
	root := compile(t)
	for _, p := range places() {
		known := parserKeys(t, p)
		for key, s := range p.schemaIn(root).Properties {
			if !slices.Contains(known, key) {
				t.Errorf("%s: the parser has no key %s", p, key)
			}
			if description := followed(s).Description; description == "" || strings.HasPrefix(description, " ") {
				t.Errorf("%s: the key %s has no description", p, key)
			}
		}
		for _, key := range known {
			// The parser knows some keys only to say why a kind cannot have them.
			_, err := parse(t, p.file(key, nil))
			isRefused := strings.Contains(fmt.Sprint(err), "keeps rows and not")
			if isOffered := p.schemaIn(root).Properties[key] != nil; isOffered == isRefused {
				t.Errorf("%s: the schema has the key %s: %t, and the parser says: %v", p, key, isOffered, err)
			}
		}
	}
}

// forms has a value of each form. The fallback makes the variable's value one that any setting takes.
var forms = []any{
	nil, true, "yes", 7, "7", "5s", "bogus", "${NAME:-}",
	[]any{}, []any{"bogus"}, []any{mapping{}}, mapping{}, mapping{"bogus": "bogus"}, mapping{"bogus": nil},
}

// leftToParser has the keys whose values the parser also checks in ways that a schema cannot, or that the other keys decide.
var leftToParser = []string{
	"filter", "computed", "mappings", "index", "rate_limit", "credentials", "tls_ca", "tls_cert", "tls_key",
	"url", "queue_url", "brokers", "type",
}

func TestSchemaTakesTheParsersValues(t *testing.T) {
	t.Parallel()
	root := compile(t)
	compared := map[*jsonschema.Schema]bool{}
	for _, p := range places() {
		for key, s := range p.schemaIn(root).Properties {
			s = followed(s)
			if compared[s] || key == "sasl_mechanism" {
				continue
			}
			compared[s] = true
			for _, value := range slices.Concat(forms, choices(t, p, key, s)) {
				compare(t, root, p, key, value)
			}
		}
	}
}

func compare(t *testing.T, root *jsonschema.Schema, p *place, key string, value any) {
	file := p.file(key, value)
	_, parserErr := parse(t, file)
	schemaErr := root.Validate(file)
	switch {
	case parserErr == nil && schemaErr != nil && !isTextInDisguise(t, p, key, value):
		t.Errorf("%s: only the schema refuses %s: %#v", p, key, value)
	case parserErr != nil && schemaErr == nil && !slices.Contains(leftToParser, key):
		t.Errorf("%s: only the parser refuses %s: %#v: %v", p, key, value, parserErr)
	}
}

// isTextInDisguise reports whether the parser takes true as a mere text.
// The schema wants quotes there, or else editors would offer true and false for every name.
func isTextInDisguise(t *testing.T, p *place, key string, value any) bool {
	_, err := parse(t, p.file(key, "bogus"))
	return value == true && err == nil
}

var word = regexp.MustCompile(`[a-z][\w-]*`)

// choices returns the words that either side may take for a key, in each form that they may stand in.
// The parser's are among those in its refusal of another word.
func choices(t *testing.T, p *place, key string, s *jsonschema.Schema) (values []any) {
	words := enumerated(s)
	if len(words) == 0 {
		return nil
	}
	for _, form := range []func(string) any{
		func(w string) any { return w },
		func(w string) any { return []any{w} },
		func(w string) any { return mapping{"column": w} },
	} {
		_, err := parse(t, p.file(key, form("bogus")))
		for _, w := range slices.Concat(words, word.FindAllString(fmt.Sprint(err), -1)) {
			values = append(values, form(w))
		}
		values = append(values, form(strings.ToUpper(words[0])))
	}
	return values
}

// enumerated returns the words that the schema offers for a value, or for its items.
func enumerated(s *jsonschema.Schema) (words []string) {
	if s.Enum != nil {
		for _, value := range s.Enum.Values {
			if w, ok := value.(string); ok {
				words = append(words, w)
			}
		}
	}
	items, _ := s.Items.(*jsonschema.Schema)
	entries, _ := s.AdditionalProperties.(*jsonschema.Schema)
	for _, inner := range slices.Concat(s.AnyOf, []*jsonschema.Schema{items, entries}) {
		if inner != nil {
			words = append(words, enumerated(inner)...)
		}
	}
	return words
}

// The mechanism is checked only when the sink is built, which connects to nothing.
func TestSchemaTakesKafkasMechanisms(t *testing.T) {
	root := compile(t)
	sink := (&place{}).child("sinks", nil).child("a", mapping{"type": "kafka", "brokers": "127.0.0.1:1", "username": "u", "password": "p"})
	open := func(mechanism string) error {
		config, err := parse(t, sink.file("sasl_mechanism", mechanism))
		testserver.Must(t, err)
		opened, err := config.Sinks[0].Config.Open(sinkkind.Pipeline{})
		if err != nil {
			return err
		}
		return opened.(io.Closer).Close()
	}
	offered := enumerated(sink.schemaIn(root).Properties["sasl_mechanism"])
	named := regexp.MustCompile(`[A-Z][A-Z0-9-]+`).FindAllString(fmt.Sprint(open("bogus")), -1)
	for _, mechanism := range slices.Concat(offered, named, []string{"plain"}) {
		sinkErr := open(mechanism)
		schemaErr := root.Validate(sink.file("sasl_mechanism", mechanism))
		if (sinkErr == nil) != (schemaErr == nil) {
			t.Errorf("of %s the sink says %v, and the schema says %v", mechanism, sinkErr, schemaErr)
		}
	}
}
