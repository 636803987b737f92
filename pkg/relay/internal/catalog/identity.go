package catalog

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walrelay/walrelay/pkg/change"
)

// Identity lists the columns whose old values the changes of a table or a partition carry.
type Identity struct {
	change.TableName
	Columns []string
	// Full is set under REPLICA IDENTITY FULL.
	Full        bool
	IsPartition bool
	// PartitionKey lists the columns that it is partitioned by.
	PartitionKey []string
}

// IdentityStamp returns a text that changes whenever a table comes or goes, gains a column or gets another replica identity.
func (c *Catalog) IdentityStamp(ctx context.Context) (stamp string, err error) {
	err = c.pool.QueryRow(ctx, `
		SELECT md5(concat(
			(SELECT string_agg(concat_ws(' ', oid, xmin), ',' ORDER BY oid)
				FROM pg_class WHERE relkind IN ('r', 'p') AND relpersistence = 'p'),
			(SELECT string_agg(indexrelid::text, ',' ORDER BY indexrelid) FROM pg_index WHERE indisreplident)))`).Scan(&stamp)
	if err != nil {
		return "", fmt.Errorf("look for changes to the replica identities: %w", err)
	}
	return stamp, nil
}

// IdentitySQL adds columns to the replica identity of the table, or of one of its partitions. It chooses FULL wherever that is safe.
func (r *Related) IdentitySQL(present Identity, columns []string) string {
	name := Quote(present.TableName)
	if !r.FullIdentityHarms || len(r.Key) == 0 {
		return "ALTER TABLE " + name + " REPLICA IDENTITY FULL;"
	}
	var sql strings.Builder
	for _, column := range columns {
		fmt.Fprintf(&sql, "ALTER TABLE %s ALTER %s SET NOT NULL; ", name, pgx.Identifier{column}.Sanitize())
	}
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.KeyNames(), present.Columns, columns))))
	// The number keeps the name apart from that of an earlier index, which had fewer columns.
	index := pgx.Identifier{fmt.Sprintf("%.48s_identity_%d", present.Name, len(all))}.Sanitize()
	fmt.Fprintf(&sql, "CREATE UNIQUE INDEX %s ON ONLY %s (%s); ", index, name, identifiers(all))
	fmt.Fprintf(&sql, "ALTER TABLE %s REPLICA IDENTITY USING INDEX %s;", name, index)
	return sql.String()
}
