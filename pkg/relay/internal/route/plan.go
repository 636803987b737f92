package route

import (
	"cmp"
	"errors"
	"slices"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/cloudevents"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
	"github.com/walrelay/walrelay/pkg/relay/internal/transform"
	"github.com/walrelay/walrelay/pkg/relay/rules"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// Lineage is what a table's shape does not say: above all, what else the table and its columns have been called.
type Lineage struct {
	Names []change.TableName
	// Aliases has an entry for each column of the shape in hand.
	Aliases [][]string
	// Columns holds every column name that the table has ever had.
	Columns []string
	// Ancestors holds the names of the tables that it has inherited from.
	Ancestors []change.TableName
	// ColumnLists has, for each sink that withholds the table's new columns, those that are not new.
	ColumnLists map[string][]string
	// Unseen is set for a table that came and went before the relay could look it up.
	// IsCopy is set if its name shows that it was pg_squeeze's copy of another.
	Unseen, IsCopy bool
	// IsDropped and DroppedColumns are set only in a replay. The rules may have lost a mask along
	// with what it hid, so what has been dropped since the event is sent only if they still name it.
	IsDropped      bool
	DroppedColumns []string
	// SharedKeys is set if two rows may have one key for a while: it is deferrable, or each partition or child enforces it alone.
	SharedKeys, DeferrableKey bool

	// earlier is what was masked and dropped in a parked event. It is nil for any other.
	earlier *transform.Earlier
	// joined names the fields that joins add to the table.
	joined []string
}

// plan is a sink's rules for one shape of one table.
type plan struct {
	// skip is set if the sink keeps nothing of the table. It may still invalidate keys for it.
	skip bool
	// err is why none of the table's events can be delivered.
	err error

	// table is what goes into the pipeline: the source's, with a column for each join. lineage is that table's.
	table    *change.Table
	lineage  Lineage
	pipeline *transform.Pipeline
	// untouched means that the payload that all lanes share will do.
	untouched bool
	encoder   Encoder
	// wholeRows is the sink's Naming.WholeRows.
	wholeRows bool
	// verdicts has what the filter says of each operation, before it has seen a row.
	verdicts map[change.Op]transform.Verdict
	// watched, unless nil, has the places of the source's columns, one of which an update must change.
	watched []int
	// cloudEvents is nil unless that is the sink's format.
	cloudEvents *cloudevents.Wrapper
	// keyer is nil if the sink's messages have no keys.
	keyer *keyer
	// appendKey is nil unless the sink's messages have records, and the table has a key that tells its rows apart.
	appendKey keyEncoder
	// headers go with each of the table's records.
	headers []sinks.Header
	// keeping is for each of the table's documents. invalidators render the keys that a change makes stale in a cache.
	keeping      *sinks.Keeping
	invalidators []*keyer
	// keyless is set if a sink of tables gets rows that nothing names.
	keyless bool
	// identity indexes the source's columns that a document is known by.
	identity []int
	// namingFields has the outgoing fields that the rules name a document by, apart from the primary key.
	namingFields []string
	// countFiltered counts an event that the filter refused.
	countFiltered func(change.Position)
}

// usable reports whether the table's events can reach the sink.
func (p *plan) usable() bool { return !p.skip && p.err == nil }

func (r *Router) compile(table *change.Table, lineage Lineage) plan {
	if isUnidentified(table) {
		r.warn(table.String(), "the plugin gave a name that no known table has had: its rows go by that name, with every table's masks. "+
			"If it stood for a table that this sink takes, run backfill-job verify --repair, or backfill it")
	}
	isForgotten := lineage.IsDropped && !r.names.SinglesOut(table.TableName) && !source.IsListener(table.TableName)
	if !r.Takes(table.TableName) || lineage.IsCopy || isForgotten {
		return plan{skip: true}
	}
	entry := r.lookUp(table.TableName)
	table, lineage, clash := widen(table, lineage, entry.joins)
	p := r.compileSteps(table, lineage, r.keepingMasks(table, lineage, r.stepsFor(table, lineage), false))
	p.err = cmp.Or(clash, r.checkColumns(table, lineage), r.checkShaping(table, &p), r.checkJoinedFilter(&p))
	if r.usesOldValues && r.selectionOf(r.entryFor(table, lineage)).updates == rules.ChangedUpdates {
		p.watched = r.watchedColumns(&p)
	}
	if len(entry.joins) > 0 && r.naming.Layout != sinks.Events && p.verdicts[change.Read] == transform.Never {
		p.err = errJoinsNeedReads
	}
	if p.err == nil && r.defaultKey != nil && r.Outbox == nil && !entry.onlyInvalidates() {
		p.err = r.compileKey(&p, table, entry)
	}
	_, keyless := errors.AsType[keylessError](p.err)
	if (keyless || p.err != nil && lineage.Unseen) && !r.names.SinglesOut(table.TableName) {
		r.warn(table.String(), "this table is left out, because "+p.err.Error())
		return plan{skip: true}
	}
	if p.err == nil {
		f := fitting{table: table, plan: p}
		p.err = cmp.Or(r.checkSinkColumns(f), r.checkOutbox(f), r.compileInvalidation(&p, entry))
	}
	p.keeping = r.keepingOf(&p, entry)
	p.skip = p.err == nil && entry.onlyInvalidates()
	return p
}

// keepingOf returns nil unless the sink is a cache, or keeps tables.
func (r *Router) keepingOf(p *plan, entry tableRules) *sinks.Keeping {
	switch {
	case r.naming.Tables:
		isSent := func(name string) bool { return p.pipeline.Table.ColumnIndex(name) >= 0 }
		present := slices.Concat(columnNames(p.table), slices.Concat(p.lineage.Aliases...))
		isPresent := func(name string) bool { return slices.Contains(present, name) }
		return &sinks.Keeping{
			Withheld: slices.DeleteFunc(columnNames(p.table), isSent),
			Dropped:  slices.DeleteFunc(slices.Clone(p.lineage.Columns), isPresent),
		}
	case r.naming.Cache:
		return &sinks.Keeping{Hash: entry.cache.As == rules.CacheHash, TTL: entry.cache.TTL}
	default:
		return nil
	}
}

// index returns the table as the sink will see it, with what its keys start with.
func (p *plan) index() sinks.Index {
	if p.keyer == nil {
		return sinks.Index{Table: p.pipeline.Table}
	}
	return sinks.Index{Table: p.pipeline.Table, Key: p.keyer.lead}
}

// isUnidentified reports whether the source could not tell which table this is, so that it could be any.
func isUnidentified(table *change.Table) bool {
	return table.ID == source.UnknownID(table.TableName) && !source.IsOwn(table.TableName)
}

// compileSteps returns a plan that has everything but keys.
func (r *Router) compileSteps(table *change.Table, lineage Lineage, steps []*transform.Step) plan {
	pipeline := transform.Compile(table, lineage.ruleNames(table), steps...).WithJoined(len(lineage.joined))
	p := plan{
		table:         table,
		lineage:       lineage,
		pipeline:      pipeline,
		untouched:     len(steps) == 0 && len(lineage.joined) == 0 && !r.needsRows(),
		encoder:       pipeline.Encoder,
		wholeRows:     r.naming.WholeRows,
		verdicts:      map[change.Op]transform.Verdict{},
		countFiltered: r.Metrics.FilteredCounter(table.TableName, r.Name),
	}
	if r.NewEncoder != nil {
		p.encoder = r.NewEncoder(pipeline.Table)
	}
	if r.CloudEvents {
		p.cloudEvents = cloudevents.NewWrapper(r.Pipeline, table.TableName)
	}
	if r.hasRecords() && p.keepsKeysDistinct(pipeline.Table) {
		p.appendKey = newKeyEncoder(pipeline.Table)
	}
	for _, op := range transform.EveryOp {
		p.verdicts[op] = pipeline.Verdict(op)
	}
	return p
}

// compileKey gives a plan its keyer, and for documents their identity.
func (r *Router) compileKey(p *plan, table *change.Table, entry tableRules) (err error) {
	pattern := cmp.Or(entry.key, r.defaultKey)
	switch {
	case r.naming.Layout == sinks.Events:
		err = r.checkKeyColumns(fitting{table: table, plan: *p}, entry)
	case r.naming.Tables && len(table.Key) == 0 && len(entry.joins) == 0 && pattern.constant():
		p.keyless = true
	default:
		p.identity, err = r.identify(table, p, pattern, entry.idColumn)
	}
	if err != nil {
		return err
	}
	p.keyer, err = r.newKeyer(pattern, p.pipeline.Table)
	if err != nil {
		return err
	}
	if r.naming.Layout == sinks.KeyedDocuments || r.naming.Tables {
		return r.reserveKeys(p.keyer)
	}
	return nil
}
