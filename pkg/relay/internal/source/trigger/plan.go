package trigger

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
	"github.com/walrelay/walrelay/pkg/relay/rules"
)

// Wanted is what the settings ask to have captured.
type Wanted struct {
	// Table reports whether a table's rows go to a sink. It is nil if none do.
	Table     func(catalog.TableInfo) bool
	Listeners []rules.Listener
	// Context is set if the log is to have the application's context.
	Context bool
}

// Action is what a Step does.
type Action string

// The actions. Only Drop stops anything from being captured.
const (
	Create  Action = "create"
	Replace Action = "replace"
	Drop    Action = "drop"
)

// Step is one difference between the database and the settings.
type Step struct {
	Action Action
	// Subject is a table, a listener's operation or a column of the log.
	Subject string
	// Diff has the lines that go and those that come, after "- " and "+ ".
	Diff []string

	unit unit
	// script, if set, is all that the step does, and it has no unit.
	script string
	// optional is set if the trigger is an earlier release's for the same settings, with which a relay can run.
	optional bool
}

// receipt is stored as the comment of a unit's function.
type receipt struct {
	Subject string `json:"walrelay"`
	// Definition is what was asked for.
	Definition string `json:"definition"`
	// Installed is what the server made of it, as walrelay_installed gave it then.
	Installed string `json:"installed"`
}

// installation is a unit as the database has it.
type installation struct {
	receipt receipt
	// now is what walrelay_installed gives at present.
	now string
	// orphaned is set once the unit's table has been dropped, or has become a partition.
	orphaned bool
}

// isAltered reports whether someone has changed the unit since it was installed.
// It ignores quotes, since the first release wrote its receipts under the role's quote_all_identifiers.
func (i installation) isAltered() bool {
	return strings.ReplaceAll(i.now, `"`, "") != strings.ReplaceAll(i.receipt.Installed, `"`, "")
}

// installations reads the installed units, by the names of their functions.
func (c *Capture) installations(ctx context.Context) (map[string]installation, error) {
	rows, _ := c.pool.Query(ctx, c.sql(`
		SELECT proname, coalesce(obj_description(p.oid, 'pg_proc'), ''), {schema}.walrelay_installed(p.oid, relation IS NULL),
			relation IS NOT NULL AND NOT EXISTS (SELECT FROM pg_class WHERE NOT relispartition
				AND (oid = relation::oid OR oid IN (SELECT tgrelid FROM pg_trigger WHERE tgfoid = p.oid)))
		FROM pg_proc p, substring(proname FROM '^`+tablePrefix+`([0-9]+)$') relation
		WHERE pronamespace = '{schema}'::regnamespace AND prorettype = 'trigger'::regtype AND starts_with(proname, 'walrelay_')`))
	found := map[string]installation{}
	var name, comment, now string
	var orphaned bool
	_, err := pgx.ForEachRow(rows, []any{&name, &comment, &now, &orphaned}, func() error {
		var r receipt
		if err := json.Unmarshal([]byte(comment), &r); err != nil { // Someone has changed or removed the comment.
			r.Subject = "function " + name
		}
		found[name] = installation{receipt: r, now: now, orphaned: orphaned}
		return nil
	})
	return found, explain("read the triggers", err)
}

// Plan lists what Apply would do.
func (c *Capture) Plan(ctx context.Context, wanted Wanted) ([]Step, error) {
	steps, _, err := c.plan(ctx, wanted)
	return steps, err
}

// plan also returns the orphaned functions. They capture nothing, so dropping them is not a step.
func (c *Capture) plan(ctx context.Context, wanted Wanted) (steps []Step, orphans []string, err error) {
	if _, err := c.Require(ctx); err != nil {
		return nil, nil, err
	}
	units, err := c.units(ctx, wanted)
	if err != nil {
		return nil, nil, err
	}
	installed, err := c.installations(ctx)
	if err != nil {
		return nil, nil, err
	}

	if wanted.Context {
		steps, err = c.planContext(ctx)
		if err != nil {
			return nil, nil, err
		}
	}
	for _, u := range units {
		i, exists := installed[u.function]
		delete(installed, u.function)
		definition := u.definition()
		switch {
		case !exists:
			triggerLines := diff("", definition)[:len(u.triggers)]
			steps = append(steps, Step{Action: Create, Subject: u.subject, Diff: triggerLines, unit: u})
		case u.earlier != "" && i.receipt.Definition == u.earlier && !i.isAltered():
			subject := u.subject + ", which an earlier release installed"
			steps = append(steps, Step{Action: Replace, Subject: subject, Diff: diff(u.earlier, definition), unit: u, optional: true})
		case i.receipt.Definition != definition:
			steps = append(steps, Step{Action: Replace, Subject: u.subject, Diff: diff(i.receipt.Definition, definition), unit: u})
		case i.isAltered():
			subject := u.subject + ", which was altered in the database"
			steps = append(steps, Step{Action: Replace, Subject: subject, Diff: diff(i.now, i.receipt.Installed), unit: u})
		}
	}

	// What is left is installed, and not wanted.
	for _, name := range slices.Sorted(maps.Keys(installed)) {
		i := installed[name]
		if i.orphaned {
			orphans = append(orphans, name)
			continue
		}
		lines := diff(i.receipt.Definition, "")
		firstLine := lines[:min(1, len(lines))]
		steps = append(steps, Step{Action: Drop, Subject: i.receipt.Subject, Diff: firstLine, unit: unit{function: name}})
	}
	return steps, orphans, nil
}

// units returns the units that the settings ask for, given the tables that exist.
func (c *Capture) units(ctx context.Context, wanted Wanted) (units []unit, err error) {
	tables, err := catalog.New(c.pool.Pool).Tables(ctx)
	if err != nil {
		return nil, err
	}
	for _, t := range tables {
		if wanted.Table != nil && wanted.Table(t) {
			units = append(units, c.tableUnit(t))
		}
	}
	for _, l := range wanted.Listeners {
		if len(l.Operations) == 0 {
			continue
		}
		t, err := tableFor(l, tables)
		if err != nil {
			return nil, err
		}
		for _, op := range l.Operations {
			units = append(units, c.listenerUnit(listened{listener: l, op: op, table: t}))
		}
	}
	return units, nil
}

// tableFor finds a listener's table, and refuses one that it does not fit.
func tableFor(l rules.Listener, tables []catalog.TableInfo) (catalog.TableInfo, error) {
	at := slices.IndexFunc(tables, func(t catalog.TableInfo) bool { return t.TableName == l.Table })
	if at < 0 {
		return catalog.TableInfo{}, refuse(
			"create it first, or correct the name; case matters, and views and unlogged tables do not count",
			"listener %s names table %s, which does not exist", l.Name, l.Table)
	}
	t := tables[at]
	root := tables[slices.IndexFunc(tables, func(other catalog.TableInfo) bool { return other.ID == t.RootID })]
	named := slices.Concat(l.Columns, l.Exclude)
	for _, op := range l.Operations {
		named = append(named, op.Columns...)
	}
	columns := slices.Collect(maps.Values(root.Columns))
	for _, name := range named {
		if !slices.Contains(columns, name) {
			return t, refuse("correct the name; case matters", "listener %s names column %q, which %s lacks", l.Name, name, l.Table)
		}
	}
	if l.KeysOnly && len(t.Key) == 0 {
		return t, refuse("add one, or use payload.mode: columns", "listener %s sends keys only, and %s has no primary key", l.Name, l.Table)
	}
	return t, nil
}

// diff lists the lines that only before has, then those that only after has. It ignores their order.
func diff(before, after string) []string {
	return append(linesOnlyIn(before, after, "- "), linesOnlyIn(after, before, "+ ")...)
}

// linesOnlyIn returns the lines of text that other lacks, each after a sign.
func linesOnlyIn(text, other, sign string) []string {
	var lines []string
	others := strings.Split(other, "\n")
	for line := range strings.SplitSeq(text, "\n") {
		if line != "" && !slices.Contains(others, line) {
			lines = append(lines, sign+strings.TrimSpace(line))
		}
	}
	return lines
}

// CheckListeners refuses if a listener does not fit its table, or if its trigger was altered.
// It accepts a trigger that differs from the settings, since a newer file may have been applied.
func (c *Capture) CheckListeners(ctx context.Context, listeners []rules.Listener) error {
	units, err := c.units(ctx, Wanted{Listeners: listeners})
	if err != nil {
		return err
	}
	installed, err := c.installations(ctx)
	if err != nil {
		return err
	}
	for _, u := range units {
		if installed[u.function].isAltered() {
			return refuse("run `relay apply`", "the trigger of %s was disabled, dropped or altered, so changes are being missed", u.subject)
		}
	}
	return nil
}

// Members maps each table that is being captured to a number that changes if its triggers are altered.
func (c *Capture) Members(ctx context.Context) (members map[uint32]uint32, err error) {
	err = c.pool.QueryRow(ctx, c.sql(`
		SELECT jsonb_object_agg(relation, version) FROM (
			SELECT min(tgrelid::int8) FILTER (WHERE tgparentid = 0),
				sum(t.xmin::text::int8) FILTER (WHERE tgparentid = 0) % 4294967295 + 1
			FROM pg_proc p JOIN pg_trigger t ON tgfoid = p.oid, CAST(substring(proname FROM '_([0-9]{1,10})$') AS oid) own
			WHERE pronamespace = '{schema}'::regnamespace AND proname ~ '^`+tablePrefix+`[0-9]+$'
				AND NOT coalesce(pg_partition_root(own) <> own, false)
			GROUP BY p.oid HAVING bool_and(tgenabled IN ('O', 'A')) AND count(*) FILTER (WHERE tgparentid = 0) = `+tableTriggers+`
		) m (relation, version)`)).Scan(&members)
	return members, explain("read the triggers", err)
}
