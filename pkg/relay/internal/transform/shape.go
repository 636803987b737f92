package transform

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/encode"
	"github.com/walrelay/walrelay/pkg/relay/rules"
)

// timeUnits has every valid form of timestamps.
var timeUnits = map[rules.Timestamps]time.Duration{
	"":                     0,
	rules.TimestampsText:   0,
	rules.TimestampsUnix:   time.Second,
	rules.TimestampsUnixMS: time.Millisecond,
}

// shape renames the columns and adds the computed fields. It comes after every
// stage, so that a field of the sink's transform cannot read what the table's hides.
func (p *Pipeline) shape(step *Step) {
	if len(step.Rename) == 0 && len(step.formulas) == 0 {
		return
	}
	out := *p.Hidden
	out.Columns = slices.Clone(out.Columns)
	newNames := p.newNames(step.Rename)
	for i, origin := range p.Origins {
		if name, renamed := newNames[origin.Index]; renamed {
			out.Columns[i].Name = name
		}
	}
	if len(step.formulas) > 0 {
		p.compute(step.formulas)
	}
	for _, field := range p.Computed {
		out.Columns = append(out.Columns, change.Column{Name: field.Name, Type: field.Type})
	}
	p.Table = &out
	p.checkNames()
}

func (p *Pipeline) compute(formulas map[string]*formula) {
	p.computer = newComputer(p.Hidden, p.forms)
	for _, name := range slices.Sorted(maps.Keys(formulas)) {
		p.computer.bind(name, formulas[name], p.Origins)
		if err := formulas[name].checkTypes(name, p.Hidden); err != nil {
			p.Problems = append(p.Problems, err)
		}
	}
	p.Computed = p.computer.fields
}

// newNames returns the new names by the columns' places in the source. A rule follows a column that
// has been renamed in the database, unless another has taken its name: two columns cannot both get the new one.
func (p *Pipeline) newNames(renames map[string]string) map[int]string {
	newNames := map[int]string{}
	for _, name := range slices.Sorted(maps.Keys(renames)) {
		if at := p.source.ColumnIndex(name); at >= 0 {
			newNames[at] = renames[name]
			continue
		}
		heirs := p.columnsKnownAs(name)
		if len(heirs) == 1 && newNames[heirs[0]] == "" {
			newNames[heirs[0]] = renames[name]
		}
	}
	return newNames
}

// checkNames refuses two fields of one name, of which a reader would get either.
func (p *Pipeline) checkNames() {
	places := map[string]int{}
	for i, column := range p.Table.Columns {
		if earlier, taken := places[column.Name]; taken {
			p.Problems = append(p.Problems, fmt.Errorf("%s and %s would both be sent as %q: give one of them another name",
				p.describe(earlier), p.describe(i), column.Name))
		}
		places[column.Name] = i
	}
}

func (p *Pipeline) describe(at int) string {
	if p.FieldAt(at) != nil {
		return "a computed field"
	}
	return fmt.Sprintf("column %q", p.Origins[at].Name)
}

// FieldAt returns the computed field at a place in the outgoing table, or nil if a column is there.
func (p *Pipeline) FieldAt(at int) *Field {
	if at < len(p.Origins) {
		return nil
	}
	return p.Computed[at-len(p.Origins)]
}

// SentAs returns the name under which a column of the source comes out, or "" if it is removed.
func (p *Pipeline) SentAs(column string) string {
	at := p.Hidden.ColumnIndex(column)
	if at < 0 {
		return ""
	}
	return p.Table.Columns[at].Name
}

// DependsOn reports whether what comes out can depend on a column of the source: it is kept, filtered on, or read by a computed field.
func (p *Pipeline) DependsOn(column string) bool {
	// A computed field can read only the columns that are kept.
	return p.Hidden.ColumnIndex(column) >= 0 || p.FilterReads(column)
}

// FilterReads reports whether a filter's result can depend on a column of the source.
func (p *Pipeline) FilterReads(column string) bool {
	return slices.ContainsFunc(p.stages, func(s stage) bool {
		return s.filter != nil && s.filter.scope.hasColumn(column) && s.filter.expression.uses(column)
	})
}

// ComputesFrom reports whether a computed field may read a column, or test for it.
func (p *Pipeline) ComputesFrom(column string) bool {
	return slices.ContainsFunc(p.Computed, func(field *Field) bool {
		return field.formula.expression.uses(column) && p.Hidden.ColumnIndex(column) >= 0
	})
}

// LacksInputs reports whether a row of the source lacks a column that a computed field may need.
func (p *Pipeline) LacksInputs(row change.Row) bool {
	absent := func(input Origin) bool { return row[input.Index].State == change.Absent }
	return slices.ContainsFunc(p.Computed, func(field *Field) bool { return slices.ContainsFunc(field.Inputs, absent) })
}

func formsOf(numeric rules.Numeric, timestamps rules.Timestamps) encode.Forms {
	return encode.Forms{NumericAsNumber: numeric == rules.NumericNumber, TimeUnit: timeUnits[timestamps]}
}
