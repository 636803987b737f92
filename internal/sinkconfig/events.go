package sinkconfig

import (
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"

	"github.com/walrelay/walrelay/internal/sinkkind"
	"github.com/walrelay/walrelay/internal/usertext"
	"github.com/walrelay/walrelay/internal/yamlfile"
	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/rules"
)

// selectionKeys returns the keys that choose among events, for a sink and for a table alike.
func (p *parser) selectionKeys(operations *[]change.Op, updates *rules.Updates) yamlfile.Fields {
	return yamlfile.Fields{
		"operations":   func(n ast.Node) { *operations = p.readOperations(n) },
		"only_changes": func(n ast.Node) { *updates = p.readOnlyChanges(n) },
	}
}

func (p *parser) readOperations(node ast.Node) (operations []change.Op) {
	reported := p.yaml.Problems()
	for _, name := range p.readChoices(node, "operations", "insert", "update", "delete", "truncate", "read") {
		operations = append(operations, change.Op(strings.ToUpper(name)))
	}
	if len(operations) == 0 && p.yaml.Problems() == reported {
		p.yaml.Report(node, "operations lists none: name those to send, as in [insert, update], or remove it to send all")
	}
	return operations
}

// readOnlyChanges takes an empty value for none, so that a table then follows its sink.
func (p *parser) readOnlyChanges(node ast.Node) rules.Updates {
	switch {
	case yamlfile.IsEmpty(p.yaml.Resolve(node)):
		return ""
	case p.yaml.Boolean(node):
		return rules.ChangedUpdates
	default:
		return rules.AllUpdates
	}
}

func (p *parser) readInclude(node ast.Node, kind *sinkkind.Kind) (extras []rules.Extra) {
	if kind.Documents {
		p.yaml.Report(node, "include: a sink of the type %s keeps rows and not events, so remove this key", kind.Type)
		return nil
	}
	for _, name := range p.readChoices(node, "include", "changed_columns", "transaction", "context") {
		extras = append(extras, rules.Extra(name))
	}
	return extras
}

// readChoices reads a list of some of these words, in any letter case.
func (p *parser) readChoices(node ast.Node, key string, choices ...string) (chosen []string) {
	for _, item := range p.yaml.Items(node) {
		reported := p.yaml.Problems()
		word := strings.ToLower(p.yaml.Word(item))
		switch {
		case slices.Contains(choices, word):
			chosen = append(chosen, word)
		case p.yaml.Problems() == reported:
			p.yaml.Report(item, "%s cannot list %s%s It takes %s",
				key, p.yaml.Quote(item), usertext.Suggest(word, choices), strings.Join(choices, ", "))
		}
	}
	return chosen
}
