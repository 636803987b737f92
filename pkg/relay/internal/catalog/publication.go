package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walrelay/walrelay/pkg/internal/postgres"
)

// Publication is a row of pg_publication with its members.
type Publication struct {
	Name string
	ID   uint32
	// Owner is the slot whose relay made the publication, or "" for a user's.
	Owner     string
	AllTables bool
	// Updates is set if updates or deletes are published.
	Updates bool
	// StoredColumns is set if stored generated columns are published.
	StoredColumns bool
	// OnlyInsertsOfKeyless is set if a keyless table's updates and deletes are silently left out, rather than refused.
	OnlyInsertsOfKeyless bool
	// AwaitsCompanion is set if the publication has a companion that the slot is not yet able to read.
	AwaitsCompanion bool
	// Absence is set by a source that has its own way to capture a table. Without it, the way is to publish the table.
	Absence *Absence
	// refusesGenerated is set if the server refuses to update a table whose replica identity has a column that is not published.
	refusesGenerated bool
	// actions has a "t" or an "f" for each of INSERT, UPDATE, DELETE and TRUNCATE.
	// In a stand-in for a publication it is "all".
	actions string
	// tables and schemas map each member to the OID of its membership.
	tables, schemas map[uint32]uint32
}

// Absence says why a table is not captured, and what to do about it. Cause goes on from the table's name.
type Absence struct{ Cause, Remedy string }

// Has reports whether the publication covers the table.
func (p *Publication) Has(t TableInfo) bool { return p.membership(t) != "" }

// AddSQL adds a table to the publication, in a way that its generated columns do not make its updates fail.
func (p *Publication) AddSQL(t TableInfo) string {
	add := alterSQL(p.Name, "ADD", t)
	if p.lacksIdentityOf(t) {
		return p.StoredColumnsSQL() + " " + add
	}
	return add
}

// HasAllOperations reports whether inserts, updates, deletes and truncates are all published.
func (p *Publication) HasAllOperations() bool { return p.actions == "tttt" }

// Breaks reports whether the publication makes the table's updates and deletes fail.
func (p *Publication) Breaks(t TableInfo) bool {
	return t.Keyless && !t.Partitioned && p.Updates && p.Has(t)
}

// BreaksByGenerated reports whether the table's updates and deletes fail for want of StoredColumnsSQL.
func (p *Publication) BreaksByGenerated(t TableInfo) bool { return p.lacksIdentityOf(t) && p.Has(t) }

// lacksIdentityOf reports whether the publication leaves out a generated column that the server would need of the table.
func (p *Publication) lacksIdentityOf(t TableInfo) bool {
	if !p.refusesGenerated || p.StoredColumns || !p.Updates || t.Keyless {
		return false
	}
	identity := strings.Fields(t.KeyNumbers)
	for number, name := range t.Columns {
		inIdentity := t.ReplicaIdentity == "f" || slices.Contains(identity, fmt.Sprint(number))
		if inIdentity && slices.Contains(t.Generated, name) {
			return true
		}
	}
	return false
}

// StoredColumnsSQL is the statement that has the publication send stored generated columns.
func (p *Publication) StoredColumnsSQL() string {
	return fmt.Sprintf("ALTER PUBLICATION %s SET (publish_generated_columns = stored);", identifier(p.Name))
}

// Unsent names the table's generated columns that are not published.
func (p *Publication) Unsent(t TableInfo) []string {
	if p.StoredColumns {
		return t.Virtual
	}
	return t.Generated
}

// membership returns a text that changes whenever the table is taken out, even if it is put back,
// and whenever other operations, rows or columns of it are published. It is "" for a table that is not covered.
func (p *Publication) membership(t TableInfo) string {
	membershipID := cmp.Or(p.schemas[t.SchemaID], p.tables[t.RootID], p.tables[t.ID])
	if !p.AllTables && membershipID == 0 {
		return ""
	}
	return fmt.Sprint(p.actions, ":", membershipID)
}

// Publications is what a pipeline subscribes to: the configured publication
// and, if that lists its tables, a companion for the keyless ones.
type Publications []*Publication

// IDs maps each publication's name to its OID. A stand-in has no name, and is left out.
func (ps Publications) IDs() map[string]uint32 {
	ids := map[string]uint32{}
	for _, p := range ps {
		if p.Name != "" {
			ids[p.Name] = p.ID
		}
	}
	return ids
}

// Has reports whether any of the publications covers the table.
func (ps Publications) Has(t TableInfo) bool {
	return slices.ContainsFunc(ps, func(p *Publication) bool { return p.Has(t) })
}

// Roots maps each published root's ID to a text that changes with its membership.
func (ps Publications) Roots(tables []TableInfo) map[uint32]string {
	memberships := map[uint32]string{}
	for _, p := range ps {
		ofRoots := map[uint32]string{}
		for _, t := range tables {
			membership := p.membership(t)
			if membership == "" {
				continue
			}
			if t.IsRoot() {
				ofRoots[t.ID] = membership
			} else if ofRoots[t.RootID] == "" {
				ofRoots[t.RootID] = p.actions + ":partitions"
			}
		}
		for id, membership := range ofRoots {
			memberships[id] = strings.TrimPrefix(memberships[id]+"+"+membership, "+")
		}
	}
	return memberships
}

// Companion returns the publication that carries only the inserts and truncates of keyless tables, or nil.
func (ps Publications) Companion() *Publication {
	if len(ps) < 2 {
		return nil
	}
	return ps[1]
}

// IsInsertsOnly reports whether a membership from Roots lacks the table's updates and deletes.
func IsInsertsOnly(membership string) bool { return strings.HasPrefix(membership, "tfft:") }

// ownerComment marks the relay's own publications. A comment serves because it is created and dropped with them.
const ownerComment = "managed by walrelay for slot "

// CompanionName names the publication that carries only the inserts and truncates of keyless tables.
func CompanionName(name string) string {
	const suffix, maxIdentifier = "_inserts", 63
	return strings.ToValidUTF8(name[:min(len(name), maxIdentifier-len(suffix))], "") + suffix
}

// Planned returns the publications that a slot's relay would create, without their tables.
func Planned(server Server, name, slot string) Publications {
	return Publications{
		{Name: name, Owner: slot, Updates: true, StoredColumns: server.canPublishStoredColumns()},
		{Name: CompanionName(name), Owner: slot, StoredColumns: server.canPublishStoredColumns()},
	}
}

// Everything stands in for a publication where the output plugin uses none, and sends every table.
func Everything(server Server) Publications {
	return Publications{{AllTables: true, OnlyInsertsOfKeyless: true, StoredColumns: server.canPublishStoredColumns(), actions: "all"}}
}

// Triggered stands in for a publication where triggers capture the tables in members.
func Triggered(server Server, members map[uint32]uint32) Publications {
	return Publications{{tables: members, StoredColumns: server.canPublishStoredColumns(), actions: "all"}}
}

// Publications returns the named publication and its companion, or nil if there is no such publication.
func (c *Catalog) Publications(ctx context.Context, server Server, name string) (Publications, error) {
	main, err := c.publication(ctx, server, name)
	if err != nil || main == nil {
		return nil, err
	}
	if main.AllTables {
		return Publications{main}, nil
	}
	companion, err := c.publication(ctx, server, CompanionName(name))
	if err != nil || companion == nil || companion.Updates {
		return Publications{main}, err
	}
	return Publications{main, companion}, nil
}

// publication reads one publication. It returns nil if there is none of that name.
func (c *Catalog) publication(ctx context.Context, server Server, name string) (*Publication, error) {
	schemas := `NULL::jsonb`
	if server.canNarrowPublications() {
		schemas = `(SELECT jsonb_object_agg(pnnspid, oid::int8) FROM pg_publication_namespace WHERE pnpubid = p.oid)`
	}
	p := Publication{Name: name, refusesGenerated: server.canPublishStoredColumns()}
	var comment string
	err := c.pool.QueryRow(ctx, `
		SELECT oid, coalesce(obj_description(oid, 'pg_publication'), ''), puballtables, pubupdate OR pubdelete,
			coalesce(to_jsonb(p) ->> 'pubgencols' = 's', false),
			concat(pubinsert, pubupdate, pubdelete, pubtruncate),
			(SELECT jsonb_object_agg(prrelid, oid::int8) FROM pg_publication_rel WHERE prpubid = p.oid), `+schemas+`
		FROM pg_publication p WHERE pubname = $1`, name,
	).Scan(&p.ID, &comment, &p.AllTables, &p.Updates, &p.StoredColumns, &p.actions, &p.tables, &p.schemas)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read publication %q: %w", name, err)
	}
	if owner, ours := strings.CutPrefix(comment, ownerComment); ours {
		p.Owner = owner
	}
	return &p, nil
}

// CreateForAllTables creates a publication that needs no upkeep. Only a
// superuser, or a managed service's stand-in for one, may.
func (c *Catalog) CreateForAllTables(ctx context.Context, server Server, name, slot string) error {
	return c.create(ctx, name, createSQL(server, name, slot, "FOR ALL TABLES", ""))
}

// CreateForTables creates a publication of the tables and its companion. The
// companion must be as old as the slot, so it is made even if it stays empty.
func (c *Catalog) CreateForTables(ctx context.Context, server Server, name, slot string, tables []TableInfo) error {
	// A companion is left over when only the main publication was dropped.
	companion := CompanionName(name)
	leftover, err := c.publication(ctx, server, companion)
	if err != nil {
		return err
	}
	if leftover != nil && leftover.Owner != slot {
		return fmt.Errorf("publication %q exists and is not this relay's: choose another `Config.Publication`", companion)
	}

	sql := createSQL(server, name, slot, "", "")
	sql += fmt.Sprintf("DROP PUBLICATION IF EXISTS %s;", identifier(companion))
	sql += createSQL(server, companion, slot, "", ", publish = 'insert, truncate'")

	// The first batch goes with the publications, so that a role which may not add tables leaves none behind.
	batches := AddInBatchesSQL(name, tables)
	if len(batches) > 0 {
		sql += batches[0]
		batches = batches[1:]
	}
	if err := c.create(ctx, name, sql); err != nil || c.rehearsing {
		return err
	}
	for _, batch := range batches {
		if err := c.create(ctx, name, batch); err != nil {
			return err
		}
	}
	return nil
}

// batchTables is how many tables one transaction adds to a publication, or takes out. It
// locks each of them, and by default all of a server's transactions share room for 6,400 locks.
const batchTables = 200

// AddInBatchesSQL returns the statements that add tables to a publication, and the
// keyless ones to its companion. Each must have a transaction of its own.
func AddInBatchesSQL(name string, tables []TableInfo) (statements []string) {
	keyed := slices.DeleteFunc(slices.Clone(tables), func(t TableInfo) bool { return t.Keyless })
	for batch := range slices.Chunk(keyed, batchTables) {
		statements = append(statements, alterSQL(name, "ADD", batch...))
	}
	keyless := slices.DeleteFunc(slices.Clone(tables), func(t TableInfo) bool { return !t.Keyless })
	for batch := range slices.Chunk(keyless, batchTables) {
		statements = append(statements, alterSQL(CompanionName(name), "ADD", batch...))
	}
	return statements
}

// IsOlderThanSlot reports whether a publication existed at every position that a slot can still
// be read from. A stream that names a younger one would fail for good. It is true if there is no slot.
func (c *Catalog) IsOlderThanSlot(ctx context.Context, p *Publication, slot string) (older bool, err error) {
	err = c.pool.QueryRow(ctx, `
		SELECT NOT EXISTS (SELECT FROM pg_publication p, pg_replication_slots s
			WHERE p.oid = $1 AND s.slot_name = $2 AND age(p.xmin) <= age(s.catalog_xmin))`, p.ID, slot).Scan(&older)
	return older, err
}

// Move takes a table out of one publication and puts it into another in one
// step. Either may be nil.
func (c *Catalog) Move(ctx context.Context, t TableInfo, from, to *Publication) error {
	var sql string
	if from != nil {
		sql += alterSQL(from.Name, "DROP", t)
	}
	if to != nil {
		sql += alterSQL(to.Name, "ADD", t)
	}
	return c.runDDL(ctx, sql)
}

// PublicationsOf lists the publications that a slot's relay made, and the other slots that could be reading them.
func (c *Catalog) PublicationsOf(ctx context.Context, slot string) (names, otherSlots []string, err error) {
	err = c.pool.QueryRow(ctx, `
		SELECT ARRAY(SELECT pubname::text FROM pg_publication WHERE obj_description(oid, 'pg_publication') = $1 ORDER BY 1),
			ARRAY(SELECT slot_name::text FROM pg_replication_slots
				WHERE plugin = 'pgoutput' AND database = current_database() AND slot_name <> $2)`,
		ownerComment+slot, slot).Scan(&names, &otherSlots)
	return names, otherSlots, err
}

// DropAbandoned drops owner's publications. It also drops those whose owner is
// named by prefix and the id of a server process, if that process has ended.
func (c *Catalog) DropAbandoned(ctx context.Context, prefix, owner string) error {
	rows, _ := c.pool.Query(ctx, `
		SELECT pubname::text FROM pg_publication, obj_description(oid, 'pg_publication') comment
		WHERE pg_has_role(pubowner, 'USAGE') AND (comment = $2 OR comment ~ ('^' || $1 || '\d+$')
			AND NOT EXISTS (SELECT FROM pg_stat_activity WHERE comment = $1 || pid))`, ownerComment+prefix, ownerComment+owner)
	names, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := c.DropPublication(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// DropPublication drops the publication if it exists.
func (c *Catalog) DropPublication(ctx context.Context, name string) error {
	// Dropping it would lock all of its members at once, so a long list is cut down first.
	rows, _ := c.pool.Query(ctx, `
		SELECT nspname, relname FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid
		JOIN pg_class c ON c.oid = prrelid JOIN pg_namespace n ON n.oid = relnamespace WHERE pubname = $1 OFFSET $2`, name, batchTables)
	surplus, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (t TableInfo, err error) {
		err = row.Scan(&t.Schema, &t.Name)
		return t, err
	})
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(surplus, batchTables) {
		if err := c.runDDL(ctx, alterSQL(name, "DROP", batch...)); err != nil {
			return err
		}
	}
	return c.runDDL(ctx, "DROP PUBLICATION IF EXISTS "+identifier(name))
}

func (c *Catalog) create(ctx context.Context, name, sql string) error {
	const uniqueViolation = "23505" // Another relay is creating the publication at this moment.
	if err := c.runDDL(ctx, sql); err != nil && !postgres.HasCode(err, postgres.DuplicateObject, uniqueViolation) {
		return fmt.Errorf("create publication %q: %w", name, err)
	}
	return nil
}

// runDDL runs sql in a transaction. It gives up on a lock quickly, since the application may queue behind our wait.
func (c *Catalog) runDDL(ctx context.Context, sql string) error {
	return c.WriteAndAwait(ctx, func(primary *Catalog) error { return primary.runDDLHere(ctx, sql) })
}

func (c *Catalog) runDDLHere(ctx context.Context, sql string) error {
	return pgx.BeginTxFunc(ctx, c.pool, pgx.TxOptions{AccessMode: pgx.ReadWrite}, func(tx pgx.Tx) error {
		if c.rehearsing {
			sql += "ROLLBACK; BEGIN"
		}
		_, err := tx.Exec(ctx, "SET LOCAL lock_timeout = '2s';"+sql)
		return err
	})
}

// PublicationOptions is the WITH clause that a publication should have.
func PublicationOptions(server Server) string {
	if server.canPublishStoredColumns() {
		// Unless it is published, a generated column in a replica identity makes updates fail.
		return "publish_via_partition_root = true, publish_generated_columns = stored"
	}
	return "publish_via_partition_root = true"
}

func createSQL(server Server, name, slot, scope, options string) string {
	return fmt.Sprintf("CREATE PUBLICATION %[1]s %[2]s WITH (%[3]s); COMMENT ON PUBLICATION %[1]s IS %[4]s;",
		identifier(name), scope, PublicationOptions(server)+options, postgres.Literal(ownerComment+slot))
}

func alterSQL(publication, verb string, tables ...TableInfo) string {
	members := make([]string, len(tables))
	for i, t := range tables {
		members[i] = "ONLY " + Quote(t.TableName)
	}
	return fmt.Sprintf("ALTER PUBLICATION %s %s TABLE %s;", identifier(publication), verb, strings.Join(members, ", "))
}

func identifier(name string) string { return pgx.Identifier{name}.Sanitize() }
