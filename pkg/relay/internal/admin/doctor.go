// Package admin looks after a pipeline from outside: it diagnoses, reports on and removes it.
// It never touches the engine, so any of it may run beside a relay that streams.
package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/walrelay/walrelay/pkg/internal/postgres"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
	"github.com/walrelay/walrelay/pkg/relay/internal/checklist"
	"github.com/walrelay/walrelay/pkg/relay/internal/pipeline"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
	"github.com/walrelay/walrelay/pkg/relay/internal/tables"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// doctor is one diagnosis.
type doctor struct {
	pipeline   *pipeline.Pipeline
	list       *checklist.List
	checkpoint state.Checkpoint
	// keySchemas is read when it is first needed.
	keySchemas map[uint32][]string
}

// Diagnose checks everything that streaming needs, and changes nothing. It
// tests privileges by trying, since managed services grant them in their own ways.
func Diagnose(ctx context.Context, p *pipeline.Pipeline) []checklist.Check {
	d := &doctor{pipeline: p, list: &checklist.List{}}

	d.list.Area = "State"
	d.checkStore(ctx)
	d.checkStage(ctx)

	if d.checkpoint.Upgrade() != nil { // The other checks would take the pause for a gap.
		d.list.Add(checklist.Fail, "upgrade", "the pipeline is paused for an upgrade of PostgreSQL", source.PauseRemedy)
		return d.list.Checks
	}

	d.list.Area = "PostgreSQL"
	all, reached := d.checkSource(ctx)

	d.list.Area = "Sinks"
	for _, destination := range p.Destinations {
		d.checkSteering(destination.Name)
		if !d.checkpoint.Steering[destination.Name].IsPaused() { // A paused sink may well be down.
			d.checkSink(ctx, destination)
		}
		if reached {
			d.checkHasTables(destination, all)
		}
	}

	d.list.Area = "Sync"
	d.checkSync(ctx)
	return d.list.Checks
}

func (d *doctor) checkStore(ctx context.Context) {
	store := d.pipeline.Store
	checkpoint, err := store.Rehearse(ctx)
	remedy := "check `Config.StateDatabaseURL`, which defaults to `Config.DatabaseURL`"
	if postgres.HasCode(err, postgres.InsufficientPrivilege) {
		remedy = "in the state store's database: " + strings.Join(store.OwnershipSQL(ctx, store.Role()), " ")
	}
	if !d.list.Try(err, "state store", "can be written", remedy) {
		return
	}
	d.checkpoint = checkpoint

	for _, sink := range missingSinks(d.pipeline, checkpoint) {
		d.list.AddError(&source.MissingSinkError{Sink: sink}, "cursors", source.ForgetRemedy(sink))
	}
	if checkpoint.History == "" {
		return
	}
	gaps, _ := store.TableGaps(ctx) // The store has just answered.
	d.pipeline.AddRemedies(ctx, gaps)
	for _, gap := range gaps {
		d.list.Add(checklist.Fail, gap.Table.String(), gap.Cause+", so the relay is not ready", gap.Remedy)
	}
}

// missingSinks is the sinks that have a cursor and no destination. It leaves out the
// listeners that were removed from a pipeline which has others, since the relay retires those.
func missingSinks(p *pipeline.Pipeline, checkpoint state.Checkpoint) []string {
	hasListeners := slices.ContainsFunc(p.Destinations, func(d *pipeline.Destination) bool { return d.Listener != nil })
	return slices.DeleteFunc(p.Destinations.Missing(checkpoint), func(sink string) bool {
		return hasListeners && strings.HasPrefix(sink, pipeline.ListenerSinkPrefix)
	})
}

func (d *doctor) checkStage(ctx context.Context) {
	if d.pipeline.Stage == nil {
		return
	}
	if _, err := d.pipeline.Stage.TakeChunk(ctx, "probe"); err != nil {
		d.list.Add(checklist.Warn, "state Redis", err.Error(), "check `Config.Backfill.Stage`; until then chunks are staged in PostgreSQL")
		return
	}
	d.list.Pass("state Redis", "answers")
}

// checkSource returns the database's tables, and whether the server could be asked.
func (d *doctor) checkSource(ctx context.Context) (all []catalog.TableInfo, reached bool) {
	diagnosis, err := d.connect(ctx)
	server := diagnosis.View.Server
	version := fmt.Sprintf("PostgreSQL %d.%d", server.Version/10000, server.Version%10000)
	if !d.list.Try(err, "connection", version, "check `Config.DatabaseURL`, and that pg_hba.conf and the network let this host in") {
		return nil, false
	}
	if diagnosis.View.CheckVersion() != nil {
		d.list.Add(checklist.Fail, "version", version+" is too old", "upgrade to 14 or later")
		return nil, false
	}

	d.checkStandby(ctx, diagnosis)
	routed, complete := d.pipeline.Source.Diagnose(ctx, diagnosis)
	d.checkBudget(diagnosis.Capacity)
	all, err = diagnosis.View.Catalog.Tables(ctx)
	if err != nil {
		return nil, false // The source has reported a catalog that cannot be read.
	}
	history := d.recallTables(ctx, diagnosis.View)
	seen := history.Observe(all, nil)
	for _, table := range routed {
		if d.pipeline.Destinations.SendsAsItself(table) {
			d.checkReadable(ctx, diagnosis, table, seen[table.ID])
		}
	}
	for _, missed := range tables.FindMissedChildren(all, d.pipeline.Destinations.Routers()) {
		d.list.Add(checklist.Warn, missed.Parent.String(), missed.Problem(), tables.ChildrenRemedy)
	}
	if complete {
		_, err := d.pipeline.FitRules(ctx, diagnosis.View, history)
		d.list.Try(err, "rules", "the filters, masks, keys and attributes fit the tables", "correct the `Destination.Rules`")
	}
	d.checkJoins(ctx, diagnosis, history)
	d.checkOldValues(ctx, diagnosis.View, history)
	return all, true
}

func (d *doctor) checkOldValues(ctx context.Context, view source.View, history *tables.Watcher) {
	publications, _ := d.pipeline.Source.Publications(ctx, view) // Until there are any, every table counts as streamed.
	needs, err := d.pipeline.IdentityNeeds(ctx, history, publications)
	if err != nil {
		d.list.AddError(err, "old values", "mend what failed above")
		return
	}
	for _, need := range needs {
		severity := checklist.Fail
		if need.Partial {
			severity = checklist.Warn
		}
		d.list.Add(severity, need.Table.String(), need.Problem, need.Remedy())
	}
	if len(needs) == 0 && d.pipeline.Destinations.UseOldValues() {
		d.list.Pass("old values", "the replica identities have those that the rules go by")
	}
}

func (d *doctor) connect(ctx context.Context) (diagnosis source.Diagnosis, err error) {
	diagnosis = source.Diagnosis{List: d.list, Checkpoint: d.checkpoint}
	diagnosis.View, err = source.Look(ctx, d.pipeline.Source.NewCatalog().Rehearsing())
	if err != nil {
		return diagnosis, err
	}
	diagnosis.Capacity, err = diagnosis.View.Catalog.Capacity(ctx)
	return diagnosis, err
}

// checkReadable checks that a table could be backfilled.
func (d *doctor) checkReadable(ctx context.Context, diagnosis source.Diagnosis, table catalog.TableInfo, known state.KnownTable) {
	readers := d.pipeline.Destinations.Readers(table.TableName)
	if len(readers) == 0 {
		return
	}
	refusal, ok := errors.AsType[*pgconn.PgError](diagnosis.View.Catalog.TryReading(ctx, known))
	if !ok || refusal.Code != postgres.InsufficientPrivilege {
		return
	}

	// It keeps the relay from working only if the relay is going to ask for a backfill by itself.
	policy := d.pipeline.Backfills
	maps.DeleteFunc(readers, func(sink string, _ bool) bool { return slices.Contains(policy.Exempt, sink) })
	severity := checklist.Warn
	if policy.Auto && len(readers) > 0 && len(table.Key) > 0 {
		severity = checklist.Fail
	}

	role := diagnosis.Role()
	if refusal.Routine == "check_enable_rls" {
		d.list.Add(severity, table.String(), "row security would hide rows from a backfill", "ALTER ROLE "+role+" BYPASSRLS;")
		return
	}
	if d.keySchemas == nil {
		d.keySchemas, _ = diagnosis.View.Catalog.KeySchemas(ctx) // The catalog has just answered.
	}
	var grants string
	for _, schema := range append([]string{table.Schema}, d.keySchemas[table.ID]...) {
		grants += fmt.Sprintf("GRANT USAGE ON SCHEMA %s TO %s; ", pgx.Identifier{schema}.Sanitize(), role)
	}
	grants += fmt.Sprintf("GRANT SELECT%s ON %s TO %s;", columnsToGrant(table, known), catalog.Quote(table.TableName), role)
	d.list.Add(severity, table.String(), "the role may not read it, so it cannot be backfilled", grants)
}

// columnsToGrant returns a GRANT's list of the columns that the role lacks,
// if someone has chosen to keep it from others. Otherwise it is "".
func columnsToGrant(table catalog.TableInfo, known state.KnownTable) string {
	var lacking []string
	for _, name := range table.Unreadable {
		if !slices.Contains(known.Traits.Skipped, name) {
			lacking = append(lacking, pgx.Identifier{name}.Sanitize())
		}
	}
	if len(lacking) == 0 || len(known.Traits.Skipped) == 0 {
		return ""
	}
	return " (" + strings.Join(lacking, ", ") + ")"
}

// recallTables returns what relays have seen of the tables, or nothing if the store cannot say, as when it awaits a migration.
func (d *doctor) recallTables(ctx context.Context, view source.View) *tables.Watcher {
	history, err := d.pipeline.RecallTables(ctx, view.Catalog)
	if err != nil {
		return tables.Knowing(d.pipeline.NewPublisher(view.Catalog), nil)
	}
	return history
}

func (d *doctor) checkSink(ctx context.Context, destination *pipeline.Destination) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	advice, err := destination.Sink.Check(ctx)
	if keeper := destination.Sink.CursorKeeper; keeper != nil && err == nil {
		claim := sinks.Claim{Pipeline: d.pipeline.Name, History: d.checkpoint.History, Replace: d.checkpoint.AfterGap, Peek: true}
		_, err = keeper.Claim(ctx, claim)
		if errors.Is(err, sinks.ErrOtherHistory) {
			remedy := "choose another `Config.Slot` if another database uses this one; otherwise " + source.AcceptRemedy
			d.list.AddError(err, destination.Name, remedy)
			return
		}
		if errors.Is(err, sinks.ErrFenced) { // Any relay's term is newer than that of a mere look.
			err = nil
		}
	}
	d.list.Try(err, destination.Name, "is ready", "check that the server is up, and the sink's URL and credentials")
	for _, a := range advice {
		d.list.Add(checklist.Warn, destination.Name, a.Problem, a.Remedy)
	}
}

// checkHasTables blames only the rules. A table that they take and the source lacks has a check of its own.
func (d *doctor) checkHasTables(destination *pipeline.Destination, all []catalog.TableInfo) {
	takes := func(table catalog.TableInfo) bool { return table.IsRoot() && destination.Router.Takes(table.TableName) }
	if destination.Listener != nil || slices.ContainsFunc(all, takes) {
		return
	}
	d.list.Add(checklist.Warn, destination.Name, "takes none of the tables, so it would get nothing",
		"list tables for it in the `Destination.Rules`, or unset `Rules.OnlyListed`")
}
