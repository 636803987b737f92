package listeners

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/goccy/go-yaml/ast"

	"github.com/walrelay/walrelay/pkg/change"
)

func (p *parser) requireKeys(node ast.Node, names ...string) {
	p.yaml.Entries(node, func(name string, _, _ ast.Node) {
		names = slices.DeleteFunc(names, func(wanted string) bool { return wanted == name })
	})
	for _, name := range names {
		p.yaml.Report(node, "%s is required here", name)
	}
}

// objectWithHints is Object for a mapping where some keys are common slips. Each of those gets its hint in place of "unknown key".
func (p *parser) objectWithHints(node ast.Node, known fields, hints map[string]string) {
	p.yaml.Entries(node, func(name string, key, _ ast.Node) {
		if hint := hints[name]; hint != "" {
			known[name] = func(ast.Node) { p.yaml.Report(key, "%s does not belong here: %s", name, hint) }
		}
	})
	p.yaml.Object(node, known)
}

// trueIfEmpty reads a boolean whose default is true.
func (p *parser) trueIfEmpty(n ast.Node) bool { return p.yaml.Boolean(n) || p.yaml.Written(n) == "" }

func (p *parser) duration(target *time.Duration) func(ast.Node) {
	return func(n ast.Node) {
		value, err := time.ParseDuration(p.yaml.Text(n))
		if err != nil || value <= 0 {
			p.yaml.Report(n, "%q is not a positive duration such as 300ms, 10s or 168h; days are not a unit", p.yaml.Written(n))
			return
		}
		*target = value
	}
}

// durationSetting is duration for a key that stands for the variable of that name.
func (p *parser) durationSetting(name string, target *time.Duration) func(ast.Node) {
	return func(n ast.Node) {
		p.duration(target)(n)
		p.file.Settings[name] = target.String()
	}
}

func (p *parser) count(target *int, most int) func(ast.Node) {
	return func(n ast.Node) {
		value, err := strconv.Atoi(p.yaml.Text(n))
		if err != nil || value < 1 || value > most {
			p.yaml.Report(n, "%q is not a whole number from 1 to %d", p.yaml.Written(n), most)
			return
		}
		*target = value
	}
}

// choice ignores case. After a problem it returns the first choice.
func (p *parser) choice(n ast.Node, choices ...string) string {
	at := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, p.yaml.Text(n)) })
	if at < 0 {
		p.yaml.Report(n, "%q must be one of %s", p.yaml.Written(n), strings.Join(choices, ", "))
		return choices[0]
	}
	return choices[at]
}

func (p *parser) columns(n ast.Node) []string {
	names := p.yaml.List(n)
	if len(names) == 0 {
		p.yaml.Report(n, "name at least one column, or remove this key")
	}
	return names
}

// isLiteral reports whether the file itself holds the value, or a fallback for it.
func (p *parser) isLiteral(n ast.Node) bool {
	written := p.yaml.Written(n)
	return !strings.Contains(written, "${") || strings.Contains(written, ":-")
}

var literalPassword = regexp.MustCompile(`://[^/@:]*:[^$@/][^@/]*@|password\s*=\s*[^$\s]`)

func (p *parser) warnOfPassword(n ast.Node) {
	if literalPassword.MatchString(p.yaml.Written(n)) {
		p.yaml.Warn(n, "this has a literal password: use a variable such as ${NAME} instead")
	}
}

var (
	headerName   = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")
	secretHeader = regexp.MustCompile(`(?i)auth|token|secret|key|cookie`)
)

// IsSecretHeader reports whether a header's name suggests that its value is a credential.
func IsSecretHeader(name string) bool { return secretHeader.MatchString(name) }

// headers reads a mapping of headers, and adds the inherited ones that it lacks.
func (p *parser) headers(node ast.Node, inherited http.Header) http.Header {
	headers := http.Header{}
	p.yaml.Entries(node, func(name string, key, value ast.Node) {
		switch text := p.yaml.Text(value); {
		case !headerName.MatchString(name):
			p.yaml.Report(key, "this is not a header's name: use letters, digits and -")
		case strings.HasPrefix(strings.ToLower(name), "x-pg-noty-"):
			p.yaml.Report(key, "headers that start with X-Pg-Noty- are reserved: rename it")
		case len(headers.Values(name)) > 0:
			p.yaml.Report(key, "header %s is given twice", http.CanonicalHeaderKey(name))
		case strings.ContainsFunc(text, unicode.IsControl):
			p.yaml.Report(value, "this header's value has a line break or another control character")
		default:
			headers.Set(name, text)
			if IsSecretHeader(name) && p.isLiteral(value) {
				p.yaml.Warn(value, "this looks like a literal secret: use a variable such as ${NAME} instead")
			}
		}
	})
	for name, values := range inherited {
		if headers[name] == nil {
			headers[name] = values
		}
	}
	return headers
}

var qualifiedName = regexp.MustCompile(`^("(?:[^"]|"")+"|[^."]+)\.("(?:[^"]|"")+"|[^."]+)$`)

func (p *parser) table(n ast.Node) change.TableName {
	parts := qualifiedName.FindStringSubmatch(p.yaml.Text(n))
	if parts == nil {
		p.yaml.Report(n, "%q is not a schema and a table, such as public.orders", p.yaml.Written(n))
		return change.TableName{}
	}
	unquote := func(name string) string {
		if name[0] != '"' {
			return name
		}
		return strings.ReplaceAll(name[1:len(name)-1], `""`, `"`)
	}
	return change.TableName{Schema: unquote(parts[1]), Name: unquote(parts[2])}
}
