package sinkconfig

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"

	"github.com/walrelay/walrelay/internal/listeners"
	"github.com/walrelay/walrelay/internal/sinkkind"
	"github.com/walrelay/walrelay/internal/usertext"
	"github.com/walrelay/walrelay/internal/yamlfile"
)

// namedSink is an entry under `sinks`.
type namedSink struct {
	sink Sink
	key  ast.Node
	// sound says that the entry has no problem, so that its sink can be built.
	sound bool
}

func (p *parser) readNamedSinks(node ast.Node) {
	if list, ok := p.yaml.Resolve(node).(*ast.SequenceNode); ok {
		p.yaml.Report(list, "sinks is not a list: make each sink's name a key, as in billing: {type: ...}")
		return
	}
	p.yaml.Entries(node, p.readNamedSink)
}

func (p *parser) readNamedSink(name string, key, value ast.Node) {
	reported := p.yaml.Problems()
	kind := p.readType(key, value)
	if kind == nil {
		return
	}
	if err := checkName(name, kind); err != nil {
		p.yaml.Report(key, "%s cannot name a sink: %v", p.yaml.Quote(key), err)
	}

	sink := Sink{
		Name:   name,
		Kind:   kind,
		Config: kind.NewConfig(),
		Format: p.settings.Format,
		Origin: p.yaml.Place(key) + ": sink " + name,
	}
	expanding := p.yaml.Expanding(p.lookUpAndRemember)
	values := newSettingsReader(expanding, kind, sink.Config)
	keys := yamlfile.Fields{
		"type":     func(ast.Node) {},
		"format":   func(n ast.Node) { readFormat(expanding, n, kind, &sink.Format) },
		"backfill": func(n ast.Node) { sink.NoAutoBackfill = !expanding.Boolean(n) && expanding.Text(n) != "" },
	}
	keys[sinkkind.OutboxName] = func(n ast.Node) { sink.Outbox = p.readOutbox(n, kind) }
	ruleKeys := p.ruleKeys(kind, sink.Config, &sink.Rules)
	maps.Copy(keys, ruleKeys)
	maps.Copy(keys, values.keys())
	p.yaml.Object(value, keys)
	values.requireAddress(key)
	if sink.Outbox != nil {
		sink.Format = "json"
		p.refuseBesideOutbox(value, append(slices.Collect(maps.Keys(ruleKeys)), "format"))
	}

	sound := p.yaml.Problems() == reported
	if sound {
		sink.secrets = p.secretsOfEntry(sink.Config, value)
	}
	if sound && sink.Outbox == nil && sink.Rules.OnlyListed && len(sink.Rules.Tables) == 0 {
		p.warnOfNoTables(key, kind)
	}
	p.named = append(p.named, namedSink{sink: sink, key: key, sound: sound})
}

func (p *parser) readOutbox(node ast.Node, kind *sinkkind.Kind) *sinkkind.Outbox {
	if kind.Documents {
		p.yaml.Report(node, "outbox: a sink of the type %s keeps rows and not messages, so use one that takes events", kind.Type)
		return nil
	}
	return sinkkind.ReadOutbox(p.yaml, node, kind)
}

// refuseBesideOutbox reports the keys that an outbox would ignore. A mask among them must not seem to apply.
func (p *parser) refuseBesideOutbox(sink ast.Node, ignored []string) {
	p.yaml.Entries(sink, func(name string, key, _ ast.Node) {
		if slices.Contains(ignored, name) {
			p.yaml.Report(key, "a sink with an outbox sends only its messages, as they were written: move %s to a second sink", name)
		}
	})
}

func (p *parser) lookUpAndRemember(name string) (value string, set bool, err error) {
	p.config.Referenced = append(p.config.Referenced, name)
	return p.lookUp(name)
}

// readType finds a named sink's kind, which decides what its other keys are. It returns nil after a problem.
func (p *parser) readType(key, sink ast.Node) *sinkkind.Kind {
	types := sinkkind.AllTypes()
	list := strings.Join(types, ", ")

	var node ast.Node
	reported := p.yaml.Problems()
	p.yaml.Entries(sink, func(name string, _, value ast.Node) {
		if name == "type" {
			node = value
		}
	})
	written := p.yaml.Text(node)
	kind := sinkkind.OfType(written)
	switch {
	case kind != nil, p.yaml.Problems() > reported:
	case written == "":
		p.yaml.Report(key, "this sink has no type: add type, indented under the sink's name. The types are %s", list)
	default:
		p.yaml.Report(node, "%s is not a type of sink%s The types are %s", p.yaml.Quote(node), usertext.Suggest(written, types), list)
	}
	return kind
}

// A name goes as it is into the ids of dead letters, URLs, metric labels and Redis keys.
var sinkName = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,62}$`)

func checkName(name string, kind *sinkkind.Kind) error {
	switch {
	case !sinkName.MatchString(name):
		return errors.New("use up to 63 lower-case letters, digits, - and _, starting with a letter")
	case name == sinkkind.OutboxName:
		return errors.New("it is the outbox's name, so choose another")
	case strings.HasPrefix(name, listeners.SinkPrefix):
		return fmt.Errorf("names that start with %s are for the sinks of listeners, so choose another", listeners.SinkPrefix)
	case strings.HasPrefix(name, "x-"):
		return errors.New("keys that start with x- hold anchors, so move it to the top level or choose another")
	}
	for _, other := range sinkkind.All {
		if name == other.Name && kind != other {
			return fmt.Errorf("it is kept for a sink of the type %s, so choose another", other.Type)
		}
	}
	return nil
}

// Formats lists the values of a sink's format key.
var Formats = []string{"json", "protobuf", "debezium", "debezium-schema", "cloudevents"}

// readFormat leaves the format as it is if the value is empty.
func readFormat(yaml *yamlfile.Reader, node ast.Node, kind *sinkkind.Kind, format *string) {
	switch text := yaml.Text(node); {
	case text == "":
	case !slices.Contains(Formats, text):
		yaml.Report(node, "format: %s must be json, protobuf, debezium, debezium-schema or cloudevents", yaml.Quote(node))
	case text != "json" && kind.Documents:
		yaml.Report(node, "format: a sink of the type %s keeps JSON documents, so remove this key", kind.Type)
	default:
		*format = text
	}
}

func (p *parser) warnOfNoTables(key ast.Node, kind *sinkkind.Kind) {
	message := "this sink takes no table, so it will get nothing: list some under tables"
	if !kind.OnlyListed {
		message += ", or set sync_all: true"
	}
	p.yaml.Warn(key, message)
}
