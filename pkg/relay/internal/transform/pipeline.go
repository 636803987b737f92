package transform

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/encode"
	"github.com/walrelay/walrelay/pkg/relay/rules"
)

// Pipeline applies steps to one shape of one table. It is not safe for
// concurrent use.
type Pipeline struct {
	// Table is the shape that comes out: the columns that are kept, and then
	// the computed fields. It has no Key if the key was removed.
	Table *change.Table
	// Hidden is the shape that the masks and drops leave, before anything is renamed or computed.
	Hidden *change.Table
	// Origins says where each of the columns that are kept came from.
	Origins  []Origin
	Computed []*Field
	// Encoder encodes what comes out.
	Encoder *encode.Encoder
	// Numeric is "" unless a step has chosen a form.
	Numeric rules.Numeric
	// Problems says why the steps do not fit the table, apart from MissingColumns. While there is one, no row may be sent.
	Problems []error

	source *change.Table
	// names has, for each of the source's columns, its present name and then its aliases.
	names  [][]string
	stages []stage
	update update
	// computer is nil if there is no computed field.
	computer   *computer
	forms      encode.Forms
	timestamps rules.Timestamps
}

// Origin describes an outgoing column.
type Origin struct {
	// Index and Name are the column's place and name in the table that went in.
	Index int
	Name  string
	// Masked is set if the column is masked as a whole.
	Masked bool
	// Lossy is set when the masks and drops may make distinct values equal.
	Lossy bool

	// hiding describes each thing that is done to its values, in order.
	hiding []string
	// paths has the rules that are applied inside it, and unreachable those that cannot be since it is not JSON.
	paths, unreachable []pathRule
}

// HidesSomething reports whether the rules mask the column, or have a path into it. That does not depend on its type.
func (o Origin) HidesSomething() bool { return o.Masked || len(o.paths) > 0 || len(o.unreachable) > 0 }

// Paths lists what is masked or dropped inside the column.
func (o Origin) Paths() (paths []string) {
	for _, rule := range o.paths {
		paths = append(paths, rule.path())
	}
	return paths
}

// stage is a step, bound to the shape that the steps before it leave.
type stage struct {
	// filter is nil if the step has none.
	filter *boundFilter
	// columns is nil if rows pass unchanged.
	columns []columnPlan
}

// columnPlan says how a stage makes one outgoing column.
type columnPlan struct {
	from int
	// edit is nil unless something inside the value is hidden.
	edit   encode.Func
	masked bool
	// plain gives the text to mask. mask is nil if the value is to become NULL.
	plain encode.Func
	mask  maskFunc
}

// Compile binds steps to a table. A mask or drop also covers a column by any
// of its aliases, the other names it has had, so that a rename cannot expose it.
// The columns beyond the end of aliases have none.
func Compile(table *change.Table, aliases [][]string, steps ...*Step) *Pipeline {
	p := &Pipeline{Hidden: table, source: table, update: update{comparer: newComparer(table, 0)}}
	for i, column := range table.Columns {
		p.Origins = append(p.Origins, Origin{Index: i, Name: column.Name})
		p.names = append(p.names, []string{column.Name})
	}
	for i, others := range aliases[:min(len(aliases), len(table.Columns))] {
		p.names[i] = append(p.names[i], others...)
	}
	shaping := &Step{}
	for _, step := range steps {
		p.add(step)
		p.Numeric = cmp.Or(step.Numeric, p.Numeric)
		shaping = step.ShapingAs(shaping)
	}
	p.checkPaths()

	p.Table = p.Hidden
	p.timestamps = shaping.Timestamps
	p.forms = formsOf(p.Numeric, shaping.Timestamps)
	p.shape(shaping)
	if p.forms.TimeUnit != 0 {
		counted := *p.Table
		counted.TimeUnit = p.forms.TimeUnit
		p.Table = &counted
	}
	p.Encoder = p.forms.Compile(p.Table)
	return p
}

// columnsKnownAs returns the places of the source's columns that have a name, or have it as an alias.
func (p *Pipeline) columnsKnownAs(name string) (columns []int) {
	for i, names := range p.names {
		if slices.Contains(names, name) {
			columns = append(columns, i)
		}
	}
	return columns
}

// add appends a step's stage, and makes p.Hidden and p.Origins describe what comes out of it.
func (p *Pipeline) add(step *Step) {
	var s stage
	if step.filter != nil {
		s.filter = step.filter.bind(p.Hidden, newChangedColumns(&p.update, p.Origins))
	}

	out := &change.Table{TableName: p.Hidden.TableName, ID: p.Hidden.ID}
	plans := []columnPlan{} // It is not nil even if no column is left.
	origins := []Origin{}
	paths := p.pathsOf(step)
	changed := false
	for i, column := range p.Hidden.Columns {
		origin := p.Origins[i]
		names := p.names[origin.Index]
		if step.removes(names) {
			changed = true
			continue
		}
		plan := columnPlan{from: i}
		plan.edit = origin.hideInside(column.Type, paths[origin.Index], step.hmacKey)
		if mask := step.maskOf(names); mask != "" {
			plan.masked = true
			plan.plain = encode.Plain(column.Type)
			plan.mask = newMask(mask, step.hmacKey)
			origin.Masked = true
			origin.note("", mask, step.hmacKey)
			column.Type = change.Type{OID: pgtype.TextOID}
			column.Declared = change.DeclaredType{}
		}
		changed = changed || plan.masked || plan.edit != nil
		out.Columns = append(out.Columns, column)
		plans = append(plans, plan)
		origins = append(origins, origin)
	}

	p.Origins = origins
	if changed {
		out.Key = keyIn(out, p.Hidden)
		s.columns = plans
		p.Hidden = out
	}
	p.stages = append(p.stages, s)
}

// hideInside records rules by path, and returns the function that applies them. It returns nil if there is nothing to do.
func (o *Origin) hideInside(typ change.Type, paths []pathRule, hmacKey string) encode.Func {
	if len(paths) == 0 {
		return nil
	}
	if !holdsJSON(typ) {
		o.unreachable = append(o.unreachable, paths...)
		return nil
	}
	o.paths = append(o.paths, paths...)
	for _, rule := range paths {
		o.note(rule.path(), rule.mask, hmacKey)
	}
	return newJSONEdit(typ, paths, hmacKey)
}

func holdsJSON(typ change.Type) bool { return isJSON(leafOf(typ).OID) }

// note records a mask, or a drop if that is "". path is "" for the whole column.
func (o *Origin) note(path string, mask rules.Mask, hmacKey string) {
	o.hiding = append(o.hiding, path+cmp.Or(describeMask(mask, hmacKey), "drop"))
	if mask != rules.SHA256 && mask != rules.HMAC256 {
		o.Lossy = true
	}
}

// checkPaths refuses the paths into columns that are not JSON, unless those are hidden whole.
func (p *Pipeline) checkPaths() {
	for _, origin := range p.Origins {
		if origin.Masked {
			continue
		}
		for _, rule := range origin.unreachable {
			p.Problems = append(p.Problems, &NotJSONError{Path: rule.written, Column: origin.Name})
		}
	}
}

// keyIn finds the key of the table before in the table after. It returns nil if part of the key is gone.
func keyIn(after, before *change.Table) []int {
	var key []int
	for _, i := range before.Key {
		index := after.ColumnIndex(before.Columns[i].Name)
		if index < 0 {
			return nil
		}
		key = append(key, index)
	}
	return key
}

// Verdict says what the filters make of an operation, whatever its rows hold.
func (p *Pipeline) Verdict(op change.Op) Verdict {
	verdict := Always
	for _, s := range p.stages {
		if s.filter != nil {
			verdict = max(verdict, s.filter.verdict(op))
		}
	}
	return verdict
}

// FilterMentions reports whether a filter may read the column.
func (p *Pipeline) FilterMentions(column string) bool {
	word := regexp.MustCompile(`(^|\W)` + regexp.QuoteMeta(strings.ToValidUTF8(column, "")) + `($|\W)`)
	return p.AsksIfChanged(anyColumn) || slices.ContainsFunc(p.stages, func(s stage) bool {
		return s.filter != nil && word.MatchString(s.filter.expression.source)
	})
}

// Apply transforms the event in place. If ask is set, it also runs the filters and reports
// whether they keep the event. The event is transformed whatever they say, and even if there is an error.
func (p *Pipeline) Apply(event *change.Event, ask bool, buffer *Buffer) (keep bool, err error) {
	keep, err = p.Hide(event, ask, buffer)
	event.Table = p.Table
	if p.computer == nil {
		return keep, err
	}
	// The old row is past mending, and must not hold up the change that mends or removes it.
	event.Old, _ = p.computer.extend(event.Old, buffer)
	var failure error
	event.New, failure = p.computer.extend(event.New, buffer)
	if keep && failure != nil {
		return false, failure
	}
	return keep, err
}

// Hide is the first part of Apply. It filters, drops and masks, and leaves the event in the shape of p.Hidden.
func (p *Pipeline) Hide(event *change.Event, ask bool, buffer *Buffer) (keep bool, err error) {
	keep = true
	p.update.old, p.update.new = event.Old, event.New
	defer p.update.forgetRows()
	for i := range p.stages {
		s := &p.stages[i]
		if ask && keep && s.filter != nil {
			keep, err = s.filter.keeps(event)
		}
		if s.columns != nil {
			event.Old = p.project(s, event.Old, buffer)
			event.New = p.project(s, event.New, buffer)
		}
	}
	event.Table = p.Hidden
	return keep, err
}

// project makes a stage's outgoing row in the buffer.
func (p *Pipeline) project(s *stage, row change.Row, buffer *Buffer) change.Row {
	if row == nil {
		return nil
	}
	if len(s.columns) == 0 {
		return change.Row{}
	}
	first := len(buffer.values)
	for i := range s.columns {
		plan := &s.columns[i]
		value := row[plan.from]
		if plan.edit != nil && value.State == change.Present {
			start := len(buffer.Text)
			buffer.Text = plan.edit(buffer.Text, value.Text)
			value.Text = slices.Clip(buffer.Text[start:])
		}
		switch {
		case !plan.masked || value.State != change.Present:
			// There is nothing to hide.
		case plan.mask == nil:
			value = change.Value{State: change.Null}
		default:
			start := len(buffer.Text)
			buffer.unmasked = plan.plain(buffer.unmasked[:0], value.Text)
			buffer.Text = plan.mask(buffer.Text, buffer.unmasked)
			value.Text = slices.Clip(buffer.Text[start:])
		}
		buffer.values = append(buffer.values, value)
	}
	return slices.Clip(buffer.values[first:])
}
