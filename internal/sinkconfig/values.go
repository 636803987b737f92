package sinkconfig

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml/ast"

	"github.com/walrelay/walrelay/internal/listeners"
	"github.com/walrelay/walrelay/internal/settings"
	"github.com/walrelay/walrelay/internal/sinkkind"
	"github.com/walrelay/walrelay/internal/yamlfile"
)

// settingsReader reads a named sink's settings, with the defaults and the checks of its kind's variables.
type settingsReader struct {
	yaml   *yamlfile.Reader
	fields []settings.Field
	// given has the keys that the sink has, sound or not.
	given map[string]bool
}

// newSettingsReader gives config its defaults.
func newSettingsReader(yaml *yamlfile.Reader, kind *sinkkind.Kind, config sinkkind.Config) *settingsReader {
	r := &settingsReader{yaml: yaml, fields: settings.SinkFields(kind, config), given: map[string]bool{}}
	for _, field := range r.fields {
		yaml.Check(nil, field.Set("", ""))
	}
	return r
}

func (r *settingsReader) keys() yamlfile.Fields {
	keys := yamlfile.Fields{}
	for _, field := range r.fields {
		keys[field.Key] = func(n ast.Node) {
			r.given[field.Key] = true
			r.read(field, n)
		}
	}
	return keys
}

// requireAddress reports a missing address at the sink's name.
func (r *settingsReader) requireAddress(name ast.Node) {
	for _, field := range r.fields {
		if field.IsAddress() && !r.given[field.Key] {
			r.yaml.Report(name, "this sink has no %s: add %[1]s: ${NAME}, and set that variable", field.Key)
		}
	}
}

func (r *settingsReader) read(field settings.Field, node ast.Node) {
	if field.IsMap() && !r.isOneVariable(node) && !yamlfile.IsEmpty(r.yaml.Resolve(node)) {
		field.SetMap(r.entries(field, node))
		return
	}
	_, takesList := field.Value().([]string)
	if list, ok := r.yaml.Resolve(node).(*ast.SequenceNode); ok && takesList {
		var items []string
		for _, item := range list.Values {
			items = append(items, r.text(field, item))
		}
		field.SetList(items)
		return
	}

	text := r.text(field, node)
	if _, takesBool := field.Value().(bool); takesBool && text != "" {
		if _, err := strconv.ParseBool(text); err != nil {
			text = strconv.FormatBool(r.yaml.Boolean(node)) // The rest of the file takes yes and no too.
		}
	}
	if err := field.Set(text, r.yaml.Quote(node)); err != nil {
		r.yaml.Report(node, "%s: %v", field.Key, err)
	}
}

// isOneVariable reports whether a value is a text that starts with a variable, which may then hold a whole map as JSON.
func (r *settingsReader) isOneVariable(node ast.Node) bool {
	_, isText := r.yaml.Resolve(node).(*ast.StringNode)
	return isText && strings.HasPrefix(r.yaml.Written(node), "${")
}

// entries reads a map of headers. Its messages quote no name, because in {a: b,c} YAML makes a name out of part of a value.
func (r *settingsReader) entries(field settings.Field, node ast.Node) map[string]string {
	entries := map[string]string{}
	r.yaml.Entries(node, func(name string, key, value ast.Node) {
		if yamlfile.IsEmpty(r.yaml.Resolve(value)) {
			r.yaml.Report(key, "%s: this name has no value: write Name: value, in quotes if the value has a comma or starts with # or &",
				field.Key)
			return
		}
		r.yaml.CheckReferences(value)
		entries[name] = r.yaml.Text(value)
		if listeners.IsSecretHeader(name) {
			r.warnOfLiteral(field, value)
		}
	})
	return entries
}

// text returns a value with its variables expanded.
func (r *settingsReader) text(field settings.Field, node ast.Node) string {
	reported := r.yaml.Problems()
	r.yaml.CheckReferences(node)
	text := r.yaml.Text(node)
	switch {
	case r.yaml.Problems() > reported:
	case text == "" && field.IsAddress():
		r.yaml.Report(node, "%s is empty: give it a value, best as ${NAME}", field.Key)
	case field.IsSecret() && yamlfile.IsEmpty(r.yaml.Resolve(node)):
		// Going on without the secret would mean, for one, requests that are not signed.
		r.yaml.Report(node, "%s is empty: give it a value, in quotes if that starts with # or &, or remove it", field.Key)
	case field.IsSecret():
		r.warnOfLiteral(field, node)
	}
	return text
}

// credentials matches a password or a lone token before a URL's host, and a parameter that looks like one.
var credentials = regexp.MustCompile(`(?i)(?:^|//|,)(?:[^/@:]*:)?[^/@:]+@|(?:password|secret|token|key|sig|signature|code)=[^&\s]`)

// warnOfLiteral lets a plain address pass, since redis://cache:6379 is no secret.
func (r *settingsReader) warnOfLiteral(field settings.Field, node ast.Node) {
	literal := r.yaml.Literal(node)
	if field.IsAddress() {
		if credentials.MatchString(literal) {
			r.yaml.Warn(node, "this has literal credentials: use a variable such as ${NAME} instead")
		}
		return
	}
	// In "Bearer ${TOKEN}", the text around the variable is not the secret.
	written := r.yaml.Written(node)
	hasVariable := strings.Contains(written, "${")
	hasFallback := strings.Count(written, ":-") > strings.Count(written, ":-}")
	if literal != "" && (!hasVariable || hasFallback) {
		r.yaml.Warn(node, "this is a literal secret: use a variable such as ${NAME} instead")
	}
}
