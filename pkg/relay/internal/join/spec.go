// Package join builds the fields that a table's rows get from other tables, and traces a change in one of those back to the rows.
//
// The table that a document is about is its root. Nothing is remembered from one event to the next: once a commit is visible,
// the related rows are read as they are now, a batch at a time. What is read may be newer than the event, and then a later event
// is on its way that reads it again. So the last build of each document comes after the last change to any of its rows.
package join

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/transform"
	"github.com/walrelay/walrelay/pkg/relay/rules"
)

// maxDepth is how deeply joins may be nested.
const maxDepth = 8

// Spec is a checked join, for any table.
type Spec struct {
	rules.Join
	// Step is its transform, or nil.
	Step   *transform.Step
	Nested Specs
	order  []sortKey
}

// Specs is the joins of one table.
type Specs []*Spec

// sortKey is one item of an ORDER BY.
type sortKey struct {
	column string
	// direction is SQL, such as " DESC NULLS LAST", or "".
	direction string
}

// Parse checks everything that needs no database, and reports all problems at once.
func Parse(joins []rules.Join, hmacKey string) (Specs, error) { return parse(joins, hmacKey, 1) }

func parse(joins []rules.Join, hmacKey string, depth int) (specs Specs, _ error) {
	if len(joins) > 0 && depth > maxDepth {
		return nil, fmt.Errorf("joins are nested more than %d deep: flatten some of them", maxDepth)
	}
	var problems []error
	for _, j := range joins {
		step, stepErr := transform.NewStep(j.Transform, hmacKey)
		nested, nestedErr := parse(j.Joins, hmacKey, depth+1)
		err := errors.Join(Check(j), stepErr, nestedErr)
		if step.ComparesRows() || step.ReadsContext() {
			err = errors.New("its filter says which related rows belong, so it cannot use changed() or the context: filter on a column")
		}
		if slices.Contains(specs.Names(), j.Name) {
			err = errors.New("two joins have this name: give one of them another")
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("join %q: %w", j.Name, err))
		}
		specs = append(specs, &Spec{Join: j, Step: step, Nested: nested, order: parseOrder(j.OrderBy)})
	}
	return specs, errors.Join(problems...)
}

// Check returns an error if a join's own keys do not go together. It looks neither at its transform, nor at the joins within it.
func Check(j rules.Join) error {
	shapesRows := len(j.OrderBy) > 0 || j.Limit != 0 || j.Pick != "" || len(j.Transform.Computed) > 0
	switch {
	case j.Name == "":
		return errors.New("it needs a name for its field")
	case !slices.Contains([]rules.JoinKind{rules.One, rules.Many, rules.Count}, j.Kind) || j.Table == "":
		return errors.New("it must name its table under one, many or count")
	case len(j.Then) > 0 && j.Through == "":
		return errors.New("then leads on from a junction table: name that under through, or use match")
	case j.Kind == rules.Count && shapesRows:
		return errors.New("a count has no use for order_by, limit, pick or computed: remove them, or use many")
	case j.Kind == rules.One && j.Limit != 0:
		return errors.New("one takes only the first row: remove limit, or use many")
	case j.Limit < 0:
		return fmt.Errorf("limit is %d: give a positive number, or remove it to take all rows", j.Limit)
	default:
		return nil
	}
}

var sortItem = regexp.MustCompile(`(?is)^\s*(.*?)((?:\s+(?:asc|desc))?(?:\s+nulls\s+(?:first|last))?)\s*$`)

func parseOrder(items []string) (keys []sortKey) {
	for _, item := range items {
		parts := sortItem.FindStringSubmatch(item)
		key := sortKey{column: parts[1]}
		for word := range strings.FieldsSeq(strings.ToUpper(parts[2])) {
			if word != "ASC" {
				key.direction += " " + word
			}
		}
		keys = append(keys, key)
	}
	return keys
}

// Names lists the fields that the joins add.
func (specs Specs) Names() (names []string) {
	for _, spec := range specs {
		names = append(names, spec.Name)
	}
	return names
}

// All lists the joins, with those that are nested in them.
func (specs Specs) All() (all Specs) {
	for _, spec := range specs {
		all = append(all, spec)
		all = append(all, spec.Nested.All()...)
	}
	return all
}

// Tables lists, as the user wrote them, the names of all the tables that the joins read.
func (specs Specs) Tables() (names []string) {
	for _, spec := range specs.All() {
		names = append(names, spec.Table)
		if spec.Through != "" {
			names = append(names, spec.Through)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// Widen returns a table with a column for each join after its own. That is how transforms and encoders see joined fields.
func (specs Specs) Widen(table *change.Table) (*change.Table, error) {
	wide := *table
	wide.Columns = slices.Clone(table.Columns)
	var err error
	for _, spec := range specs {
		if table.ColumnIndex(spec.Name) >= 0 {
			err = fmt.Errorf("join %q has the name of a column of %s: give the join another name", spec.Name, table)
		}
		typ := change.Type{OID: pgtype.JSONBOID, Name: "jsonb"}
		if spec.Kind == rules.Count {
			typ = change.Type{OID: pgtype.Int8OID, Name: "int8"}
		}
		declared := change.DeclaredType{OID: typ.OID, Name: typ.Name}
		wide.Columns = append(wide.Columns, change.Column{Name: spec.Name, Type: typ, Declared: declared})
	}
	return &wide, err
}

// Narrowing returns a last step that removes the columns which the field has no use for, so that they are not read. It may be nil.
func (s *Spec) Narrowing() *transform.Step {
	picksColumn := s.Pick != "" && len(s.Transform.Computed) == 0 && len(s.Transform.Rename) == 0
	switch {
	case s.Kind == rules.Count:
		return &transform.Step{Transform: rules.Transform{Columns: []string{}}}
	case picksColumn:
		return &transform.Step{Transform: rules.Transform{Columns: []string{s.Pick}}}
	default:
		return nil
	}
}

// limit is how many rows to take, or 0 for all.
func (s *Spec) limit() int {
	if s.Kind == rules.One {
		return 1
	}
	return s.Limit
}
