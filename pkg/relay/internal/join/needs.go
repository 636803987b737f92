package join

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
)

// Need is something that joins need of the database and that it lacks.
type Need struct {
	Table change.TableName
	// Problem goes on from the table's name, and SQL mends it.
	Problem, SQL string
}

func (n Need) Error() string { return fmt.Sprintf("table %s %s: %s", n.Table, n.Problem, n.SQL) }

// Identities lists the related tables whose deletes and updates would not say which root they have left.
func (t *Tree) Identities() (needs []Need) {
	for _, h := range t.hops {
		var statements []string
		for _, identity := range h.table.Identities {
			if !containsAll(identity.Columns, h.to) {
				statements = append(statements, h.table.IdentitySQL(identity, h.to))
			}
		}
		if len(statements) > 0 {
			problem := fmt.Sprintf("is joined by %q, which its deletes and updates do not carry", h.to)
			needs = append(needs, Need{Table: h.table.TableName, Problem: problem, SQL: strings.Join(statements, " ")})
		}
	}
	return needs
}

func identifiers(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = identifier(name)
	}
	return strings.Join(quoted, ", ")
}

// Indexes lists the lookups that have to scan a whole table. With traced set, it includes those that lead back to the root.
func (t *Tree) Indexes(traced bool) (needs []Need) {
	check := func(table *catalog.Related, columns []string) {
		if isIndexed(table, columns) {
			return
		}
		needs = append(needs, Need{
			Table:   table.TableName,
			Problem: fmt.Sprintf("has no index on %q, so joins scan all of it for each batch of changes", columns),
			SQL:     fmt.Sprintf("CREATE INDEX ON %s (%s);", catalog.Quote(table.TableName), identifiers(columns)),
		})
	}
	for _, h := range t.hops {
		check(h.table, h.to)
		if traced {
			check(h.parent.table, h.from)
		}
	}
	return needs
}

// Privileges lists what keeps our role, whose name as SQL is given, from reading the related tables.
func (t *Tree) Privileges(role string) (needs []Need) {
	for _, h := range t.hops {
		table := h.table
		if slices.ContainsFunc(h.columns, func(column string) bool { return slices.Contains(table.Unreadable, column) }) {
			sql := strings.Join(grantsOn(table, role), " ")
			needs = append(needs, Need{Table: table.TableName, Problem: "is joined, and the role may not read it", SQL: sql})
		}
		if table.HidesRows {
			const problem = "is joined, and row security would hide some of its rows"
			needs = append(needs, Need{Table: table.TableName, Problem: problem, SQL: bypassSQL(role)})
		}
	}
	return needs
}

// Grants returns the statements that let any role, whose name as SQL is given, read the related tables.
func (t *Tree) Grants(role string) (statements []string) {
	for _, h := range t.hops {
		statements = append(statements, grantsOn(h.table, role)...)
		if h.table.RowSecurity {
			statements = append(statements, bypassSQL(role))
		}
	}
	return statements
}

func grantsOn(table *catalog.Related, role string) []string {
	return []string{
		fmt.Sprintf("GRANT USAGE ON SCHEMA %s TO %s;", identifier(table.Schema), role),
		fmt.Sprintf("GRANT SELECT ON %s TO %s;", catalog.Quote(table.TableName), role),
	}
}

func bypassSQL(role string) string { return "ALTER ROLE " + role + " BYPASSRLS;" }

// TryQueries runs each join's query for no keys. It finds the columns that cannot be compared or sorted.
func (t *Tree) TryQueries(ctx context.Context) error {
	const syntaxOrAccessRule = "42"
	for _, h := range t.hops {
		f := h.field
		if h != f.last {
			continue
		}
		err := t.catalog.Select(ctx, f.query, slices.Repeat([]any{[]string{}}, len(f.first.from)), nil)
		if serverErr, ok := errors.AsType[*pgconn.PgError](err); ok && strings.HasPrefix(serverErr.Code, syntaxOrAccessRule) {
			return misfit("join %q: %s: match columns whose types can be compared, and order by ones that can be sorted",
				f.path(), serverErr.Message)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
