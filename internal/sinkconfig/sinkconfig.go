// Package sinkconfig reads the sink YAML, and works out from it and the settings which sinks run, with which rules.
package sinkconfig

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/goccy/go-yaml/ast"

	"github.com/walrelay/walrelay/internal/settings"
	"github.com/walrelay/walrelay/internal/sinkkind"
	"github.com/walrelay/walrelay/internal/yamlfile"
	"github.com/walrelay/walrelay/pkg/relay/rules"
)

// Config is what the settings and the sink YAML say about sinks, between them.
type Config struct {
	// Sinks has those that variables switch on, and then the named ones.
	Sinks []Sink
	// Fallback is the sink to run if there is no other.
	Fallback Sink
	// Outbox is nil unless the YAML names its table.
	Outbox *sinkkind.Outbox
	// Defaults holds the settings of each kind's own sink, whether variables or a named sink of that name gave them.
	Defaults sinkkind.Configs

	// Referenced lists the variables that the sink YAML and the listeners file refer to.
	Referenced []string
	Warnings   []string
}

// Sink describes one sink.
type Sink struct {
	Name   string
	Kind   *sinkkind.Kind
	Config sinkkind.Config
	Rules  rules.Rules
	// Outbox, if set, takes the place of Rules.
	Outbox *sinkkind.Outbox
	// Format is one of Formats.
	Format         string
	NoAutoBackfill bool
	// Origin starts an error about the sink: it is the variable that switched it on, or its place in the YAML.
	Origin string

	secrets writtenSecrets
}

// Input is what the YAML is read with.
type Input struct {
	Settings *settings.Settings
	// LookUp finds the variables that named sinks refer to.
	LookUp yamlfile.LookUp
	// Referenced lists the variables that the listeners file refers to.
	Referenced []string
}

// Load reads the file or the inline text that the settings give, if any. Its error has a line for
// every problem. It returns a Config all the same, so that the caller can find the remaining problems too.
func Load(in Input) (*Config, error) {
	p := &parser{
		settings: in.Settings,
		lookUp:   in.LookUp,
		sections: map[*sinkkind.Kind]rules.Rules{},
		config:   &Config{Defaults: maps.Clone(in.Settings.Sinks), Referenced: slices.Clone(in.Referenced)},
	}
	err := p.readFile()
	p.chooseSinks()
	if p.yaml == nil {
		return p.config, err
	}
	p.config.Warnings = append(p.yaml.Warnings(), p.config.Warnings...)
	return p.config, p.yaml.Err()
}

type parser struct {
	settings *settings.Settings
	lookUp   yamlfile.LookUp
	// yaml is nil if there is no YAML. It expands no variables, since rules take none.
	yaml *yamlfile.Reader

	// sections has the rules in each kind's section, which are for the sink that its variables switch on.
	sections map[*sinkkind.Kind]rules.Rules
	named    []namedSink
	config   *Config
}

// readFile returns only the problems that keep the file from being read at all.
func (p *parser) readFile() error {
	s := p.settings
	switch {
	case s.SinkConfigFile != "" && s.SinkConfig != "":
		return errors.New("SINK_CONFIG and SINK_CONFIG_FILE are both set: keep one of them")
	case s.SinkConfig != "":
		return p.parse("SINK_CONFIG", []byte(s.SinkConfig))
	case s.SinkConfigFile != "":
		content, err := yamlfile.Read(s.SinkConfigFile)
		if err != nil {
			return fmt.Errorf("SINK_CONFIG_FILE: %w", err)
		}
		return p.parse(s.SinkConfigFile, content)
	default:
		return nil
	}
}

func (p *parser) parse(name string, content []byte) error {
	yaml, root, err := yamlfile.Parse(name, content)
	if err != nil {
		return err
	}
	p.yaml = yaml
	if yamlfile.IsEmpty(root) {
		warning := name + " is empty, so no sink but stdout takes any table: list each sink's tables in it"
		p.config.Warnings = append(p.config.Warnings, warning)
	}
	keys := yamlfile.Fields{
		"sinks":             p.readNamedSinks,
		sinkkind.OutboxName: func(n ast.Node) { p.config.Outbox = sinkkind.ReadOutbox(yaml, n, sinkkind.Streams) },
	}
	for _, kind := range sinkkind.All {
		for _, name := range kind.Types() {
			keys[name] = func(n ast.Node) { p.readSection(kind, n) }
		}
	}
	yaml.Object(root, keys)
	return nil
}

func (p *parser) readSection(kind *sinkkind.Kind, node ast.Node) {
	if _, isSecond := p.sections[kind]; isSecond {
		p.yaml.Report(node, "%s and %s are one section: keep one of them, and make any second sink a named one", kind.Type, kind.OtherType)
		return
	}
	config := p.settings.Sinks[kind]
	fields := settings.SinkFields(kind, config)
	p.yaml.Entries(node, func(name string, key, _ ast.Node) {
		if at := slices.IndexFunc(fields, func(field settings.Field) bool { return field.Key == name }); at >= 0 {
			p.yaml.Report(key, "a section has only rules: set %s, or make this a named sink under sinks", fields[at].Variable)
		}
	})
	var r rules.Rules
	p.yaml.Object(node, p.ruleKeys(kind, config, &r))
	p.sections[kind] = r
}
