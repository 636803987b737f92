package sinkconfig

import (
	"maps"
	"strings"

	"github.com/goccy/go-yaml/ast"

	"github.com/walrelay/walrelay/internal/sinkkind"
	"github.com/walrelay/walrelay/internal/yamlfile"
	"github.com/walrelay/walrelay/pkg/relay"
	"github.com/walrelay/walrelay/pkg/relay/rules"
)

// ruleKeys returns the keys that make up a sink's rules, in a kind's section and in a named sink alike.
func (p *parser) ruleKeys(kind *sinkkind.Kind, config sinkkind.Config, r *rules.Rules) yamlfile.Fields {
	*r = rules.Rules{OnlyListed: true, Tables: map[string]rules.Table{}}
	transformKeys := p.transformKeys(&r.Transform)
	keys := yamlfile.Fields{
		"transform":  func(n ast.Node) { p.yaml.Object(n, transformKeys) },
		"numeric":    transformKeys["numeric"],
		"timestamps": transformKeys["timestamps"],
		"tables":     func(n ast.Node) { p.readTables(n, config, r.Tables) },
		"include":    func(n ast.Node) { r.Include = p.readInclude(n, kind) },
	}
	maps.Copy(keys, p.selectionKeys(&r.Operations, &r.Updates))
	if !kind.OnlyListed {
		keys["sync_all"] = func(n ast.Node) { r.OnlyListed = !p.yaml.Boolean(n) }
		keys["default_key_pattern"] = func(n ast.Node) { r.Key = sinkkind.KeyTemplate(p.yaml, n) }
	}
	return keys
}

func (p *parser) readTables(node ast.Node, config sinkkind.Config, tables map[string]rules.Table) {
	if list, ok := p.yaml.Resolve(node).(*ast.SequenceNode); ok {
		p.yaml.Report(list, "expected keys and values here: make each table a key, as in {public.orders: , public.users: }")
		return
	}
	p.yaml.Entries(node, func(name string, key, value ast.Node) {
		var table rules.Table
		sinkkind.ReadTable(config, sinkkind.TableEntry{
			YAML:      p.yaml,
			Expanding: p.yaml.Expanding(p.lookUpAndRemember),
			Name:      name,
			Key:       key,
			Value:     value,
			Rules:     &table,
			Common:    p.tableKeys(&table),
		})
		tables[name] = table
	})
}

// tableKeys returns the keys that the tables of every kind take.
func (p *parser) tableKeys(table *rules.Table) yamlfile.Fields {
	keys := p.transformKeys(&table.Transform)
	maps.Copy(keys, p.selectionKeys(&table.Operations, &table.Updates))
	keys["new_columns"] = func(n ast.Node) { table.NewColumns = p.readNewColumns(n) }
	keys["children"] = func(n ast.Node) { table.Children = p.yaml.Boolean(n) }
	keys["join"] = func(n ast.Node) { table.Joins = p.readJoins(n) }
	return keys
}

func (p *parser) readNewColumns(node ast.Node) rules.NewColumns {
	fate := rules.NewColumns(strings.ToLower(p.yaml.Text(node)))
	if fate != rules.SendNewColumns && fate != rules.DropNewColumns {
		p.yaml.Report(node, "new_columns is %q: use drop or send", fate)
	}
	return fate
}

func (p *parser) transformKeys(t *rules.Transform) yamlfile.Fields {
	return yamlfile.Fields{
		"filter":       func(n ast.Node) { t.Filter = p.readFilter(n) },
		"columns":      func(n ast.Node) { t.Columns = p.readColumns(n) },
		"drop_columns": func(n ast.Node) { t.Drop = p.yaml.List(n) },
		"mask":         func(n ast.Node) { t.Masks = p.readMasks(n) },
		"numeric":      func(n ast.Node) { t.Numeric = p.readNumeric(n) },
		"computed":     func(n ast.Node) { t.Computed = p.readComputed(n) },
		"rename":       func(n ast.Node) { t.Rename = p.readRenames(n) },
		"timestamps":   func(n ast.Node) { t.Timestamps = p.readTimestamps(n) },
	}
}

func (p *parser) readFilter(node ast.Node) string {
	filter := p.yaml.Text(node)
	if filter != "" {
		p.yaml.Check(node, relay.CheckFilter(filter))
	}
	return filter
}

func (p *parser) readColumns(node ast.Node) []string {
	reported := p.yaml.Problems()
	columns := p.yaml.List(node)
	if len(columns) == 0 && p.yaml.Problems() == reported {
		p.yaml.Report(node, "columns lists no column: name those to keep, or remove it to keep all")
	}
	return columns
}

func (p *parser) readMasks(node ast.Node) map[string]rules.Mask {
	masks := map[string]rules.Mask{}
	p.yaml.Entries(node, func(column string, key, value ast.Node) {
		mask := rules.Mask(p.yaml.Word(value))
		at := value
		if mask == "" {
			at = key // A value that was left out has no place of its own.
		} else if yamlfile.IsEmpty(p.yaml.Resolve(value)) {
			mask = rules.Null // YAML also spells it ~ and NULL.
		}
		p.yaml.Check(at, relay.CheckMask(mask, p.settings.MaskHMACKey))
		masks[column] = mask
	})
	return masks
}

func (p *parser) readNumeric(node ast.Node) rules.Numeric {
	numeric := rules.Numeric(p.yaml.Text(node))
	if numeric != rules.NumericString && numeric != rules.NumericNumber {
		p.yaml.Report(node, "numeric is %q: use string or number", numeric)
	}
	return numeric
}
