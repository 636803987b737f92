package transform

import (
	"fmt"
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
)

// Read is a place where an expression takes a column's value, as new.name, old["name"] and changed("name") do.
type Read struct {
	// Row is "new", "old" or changedVariable.
	Row, Column string
}

func (r Read) String() string {
	switch {
	case r.isAnyChange():
		return "changed()"
	case r.IsChange():
		return fmt.Sprintf("changed(%q)", r.Column)
	default:
		return r.Row + "." + r.Column
	}
}

// IsChange reports whether the read is a call of changed().
func (r Read) IsChange() bool { return r.Row == changedVariable }

func (r Read) isAnyChange() bool { return r == Read{Row: changedVariable, Column: anyColumn} }

// Guard is the test that keeps the read from failing.
func (r Read) Guard() string { return fmt.Sprintf("%q in %s", r.Column, r.Row) }

// MissingColumnError means that an expression reads a column that the table lacks, which is the rules' fault and no event's.
type MissingColumnError struct {
	Read
	Expression string
	// Field names the computed field that has the expression. It is "" for a filter.
	Field string
	// Conditional is set if only some rows lead the expression to the column.
	Conditional bool
}

func (e *MissingColumnError) Error() string {
	if e.Field != "" {
		return fmt.Sprintf("the computed field %q reads %s, and there is no such column", e.Field, e.Read)
	}
	return fmt.Sprintf("the filter reads %s, and there is no such column", e.Read)
}

func isRow(variable string) bool { return variable == "new" || variable == "old" }

// asRead recognizes an expression that is a Read. A test with has() is none.
func asRead(e ast.Expr) (read Read, ok bool) {
	switch {
	case e.Kind() == ast.SelectKind && !e.AsSelect().IsTestOnly():
		read = Read{Row: e.AsSelect().Operand().AsIdent(), Column: e.AsSelect().FieldName()}
	case e.Kind() == ast.CallKind && e.AsCall().FunctionName() == operators.Index:
		args := e.AsCall().Args()
		name, isLiteral := args[1].AsLiteral().(types.String)
		if !isLiteral {
			return Read{}, false
		}
		read = Read{Row: args[0].AsIdent(), Column: string(name)}
	}
	return read, isRow(read.Row) || read.IsChange()
}

// operandsOf returns the parts of an expression. It leaves out the body of a macro whose variable hides a row.
func operandsOf(e ast.NavigableExpr) []ast.NavigableExpr {
	if e.Kind() == ast.ComprehensionKind && isRow(e.AsComprehension().IterVar()) {
		return e.Children()[:1]
	}
	return e.Children()
}

// readsIn lists an expression's reads, guarded or not.
func readsIn(e ast.NavigableExpr) (reads []Read) {
	if read, ok := asRead(e); ok {
		return []Read{read}
	}
	for _, operand := range operandsOf(e) {
		reads = append(reads, readsIn(operand)...)
	}
	return reads
}

// MissingColumns returns the reads that some event of the table would fail at, because the table lacks their columns.
func (p *Pipeline) MissingColumns() (missing []*MissingColumnError) {
	for _, s := range p.stages {
		if s.filter != nil {
			missing = append(missing, s.filter.expression.missingColumns(s.filter.scope)...)
		}
	}
	for _, field := range p.Computed {
		missing = append(missing, field.missing...)
	}
	return missing
}

// ExpressionsThatFind returns the filters and computed fields that would find a column in this table, if they read it.
func (p *Pipeline) ExpressionsThatFind(column string) (sources []string) {
	for _, s := range p.stages {
		if s.filter != nil && s.filter.scope.hasColumn(column) {
			sources = append(sources, s.filter.expression.source)
		}
	}
	for _, field := range p.Computed {
		if p.computer.scope.hasColumn(column) {
			sources = append(sources, field.Expression)
		}
	}
	return sources
}

func (e *expression) missingColumns(s *scope) (missing []*MissingColumnError) {
	isMissing := func(read Read) bool { return !read.isAnyChange() && !s.hasColumn(read.Column) }
	if !slices.ContainsFunc(e.reads, isMissing) {
		return nil
	}
	search := newReadSearch(e, s, s.hasColumn)
	for _, op := range EveryOp {
		search.follow(op)
	}
	for _, reached := range search.reached {
		at := slices.IndexFunc(missing, func(earlier *MissingColumnError) bool { return earlier.Column == reached.Column })
		switch {
		case !isMissing(reached.Read):
		case at >= 0:
			missing[at].Conditional = missing[at].Conditional && reached.conditional
		default:
			missing = append(missing, &MissingColumnError{Read: reached.Read, Expression: e.source, Conditional: reached.conditional})
		}
	}
	return missing
}
