// Package yamlfile reads the YAML that users write, and reports every problem at its place.
package yamlfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"github.com/walrelay/walrelay/internal/settings"
)

const mostBytes, mostDepth = 1 << 20, 64

// Read reads no more of a file than it takes for Parse to refuse it.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, mostBytes+1))
}

// Parse returns a file's root, which is nil if it is empty. It fails only for bad syntax.
func Parse(name string, content []byte) (*Reader, ast.Node, error) { return parse(name, content, nil) }

// ParseWithVariables is Parse for a file in which ${NAME} and ${NAME:-fallback} stand for variables.
func ParseWithVariables(name string, content []byte, values map[string]string) (*Reader, ast.Node, error) {
	return parse(name, content, &variables{values: values})
}

func parse(name string, content []byte, v *variables) (r *Reader, root ast.Node, err error) {
	if len(content) > mostBytes {
		return nil, nil, fmt.Errorf("%s is over 1 MiB: check the path, or share rules between tables with anchors", name)
	}
	text, err := settings.DecodeText(content)
	if err == nil && v != nil {
		text, err = v.hide(text)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", name, err)
	}
	tokens := lexer.Tokenize(text + "\n") // without the line break it drops a last tag
	if at := tooDeep(tokens); at != nil {
		return nil, nil, fmt.Errorf("%s:%d:%d: this is nested over %d deep: look for brackets that are never closed", name, at.Line, at.Column, mostDepth)
	}
	file, err := parser.Parse(tokens, 0)
	if syntax, ok := errors.AsType[yaml.Error](err); ok && syntax.GetToken() != nil {
		at := syntax.GetToken().Position
		return nil, nil, fmt.Errorf("%s:%d:%d: %s; indent with spaces, and quote values that hold {{, ': ' or ' #'", name, at.Line, at.Column, syntax.GetMessage())
	} else if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", name, err)
	}
	r = &Reader{name: name, variables: v, anchors: map[string]ast.Node{}, faulty: map[ast.Node]bool{}, budget: 1_000_000}
	for _, document := range file.Docs {
		if _, directive := document.Body.(*ast.DirectiveNode); directive || IsEmpty(document.Body) {
			continue
		} else if root != nil {
			r.Report(document.Body, "a second YAML document starts here: remove the --- before it")
			break
		}
		root = document.Body
		ast.Walk(r, root)
	}
	return r, root, nil
}

// tooDeep finds nesting for which the parser would need gigabytes.
func tooDeep(tokens token.Tokens) *token.Position {
	depth := 0
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			depth++
		case token.SequenceEndType, token.MappingEndType:
			depth--
		}
		if opensBlock := t.Type == token.SequenceEntryType || t.Type == token.MappingKeyType; depth > mostDepth || opensBlock && t.Position.Column > 8*mostDepth {
			return t.Position
		}
	}
	return nil
}

// Err has a line for every problem, each starting with name:line:column.
func (r *Reader) Err() error {
	if len(r.problems) == 0 {
		return nil
	}
	return errors.New(strings.Join(r.lines(r.problems), "\n"))
}

// Warnings are worded as problems are.
func (r *Reader) Warnings() []string { return r.lines(r.warnings) }

func (r *Reader) lines(notes []note) (lines []string) {
	slices.SortStableFunc(notes, func(a, b note) int { return cmp.Or(a.line-b.line, a.column-b.column) })
	for _, n := range notes {
		lines = append(lines, fmt.Sprintf("%s:%d:%d: %s", r.name, n.line, n.column, n.message))
	}
	return lines
}

// Problems counts those reported so far.
func (r *Reader) Problems() int { return len(r.problems) }
