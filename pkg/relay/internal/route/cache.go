package route

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
	"github.com/walrelay/walrelay/pkg/relay/rules"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// cacheRules is a rules.Cache with its templates parsed.
type cacheRules struct {
	rules.Cache
	invalidate []*Pattern
}

func (p *ruleParser) cache(where string, cache rules.Cache) cacheRules {
	parsed := cacheRules{Cache: cache}
	switch {
	case cache.As == "" && cache.TTL == 0 && len(cache.Invalidate) == 0:
	case !p.config.Sink.Naming.Cache:
		p.note(where, errors.New("it has a Cache, and the sink is no cache: remove that"))
	case !slices.Contains([]rules.CacheForm{"", rules.CacheJSON, rules.CacheHash}, cache.As):
		p.note(where, fmt.Errorf("its Cache.As is %q: use json or hash", cache.As))
	case cache.TTL < 0:
		p.note(where, errors.New("its Cache.TTL is negative: use 0 for keys that never expire"))
	}
	for _, text := range cache.Invalidate {
		parsed.invalidate = append(parsed.invalidate, p.pattern(where, text))
	}
	return parsed
}

// over returns the rules of an entry together with those of a less exact one. The keys that either invalidates stay so.
func (c cacheRules) over(general cacheRules) cacheRules {
	c.As = cmp.Or(c.As, general.As)
	c.TTL = cmp.Or(c.TTL, general.TTL)
	c.Invalidate = slices.Concat(general.Invalidate, c.Invalidate)
	c.invalidate = slices.Concat(general.invalidate, c.invalidate)
	return c
}

// onlyInvalidates reports whether the sink keeps none of the table's rows.
func (t tableRules) onlyInvalidates() bool {
	saysHowToKeepRows := t.key != nil || t.cache.As != "" || t.cache.TTL != 0 || len(t.joins) > 0
	return len(t.cache.invalidate) > 0 && !saysHowToKeepRows
}

// Invalidates reports whether any change is to delete keys that the sink did not write.
func (r *Router) Invalidates() bool {
	for _, table := range r.tables {
		if len(table.cache.invalidate) > 0 {
			return true
		}
	}
	return false
}

// OnlyInvalidates reports whether the sink takes a table, and yet keeps none of its rows.
func (r *Router) OnlyInvalidates(table change.TableName) bool {
	return r.Takes(table) && r.lookUp(table).onlyInvalidates()
}

// compileInvalidation gives a plan a keyer for each of the keys that a change makes stale.
func (r *Router) compileInvalidation(p *plan, entry tableRules) error {
	for i, pattern := range entry.cache.invalidate {
		k, err := r.newKeyer(pattern, p.pipeline.Table)
		if err == nil {
			err = p.checkInvalidator(k)
		}
		if err != nil {
			return fmt.Errorf("it invalidates %q, %w", entry.cache.Invalidate[i], err)
		}
		p.invalidators = append(p.invalidators, k)
	}
	return nil
}

func (p *plan) checkInvalidator(k *keyer) error {
	for _, name := range k.pattern.fields {
		if slices.Contains(p.lineage.joined, name) {
			return fmt.Errorf("and an old row has no joined field such as %q: use the table's own columns", name)
		}
		if p.pipeline.Table.ColumnIndex(name) < 0 {
			return fmt.Errorf("and there is no column %q: %s", name, advise(name, fitting{table: p.table, plan: *p}))
		}
	}
	formOf := func(k *keyer) string {
		form, _ := k.renderWith(func(column string) (string, error) { return "<" + column + ">", nil })
		return form
	}
	switch {
	case k.pattern.has("Key") && len(p.pipeline.Table.Key) == 0:
		return errors.New(`and has no primary key for .Key: use .Field "column"`)
	case k.lead == "":
		return errors.New("which a TRUNCATE could not tell from any other key: start it with some fixed text")
	case p.keyer != nil && formOf(p.keyer) == formOf(k):
		return errors.New("which is the key that its rows are kept under: remove one or the other")
	default:
		return nil
	}
}

// checkOldValues refuses to invalidate keys by columns that the stream does not have the old values of.
func (p *plan) checkOldValues() error {
	if len(p.invalidators) == 0 {
		return nil
	}
	alter := "ALTER TABLE " + catalog.Quote(p.table.TableName) + " REPLICA IDENTITY FULL;"
	if !hasIdentity(p.table) {
		return fmt.Errorf("it invalidates keys, and has no replica identity, so its updates and deletes are not streamed: %s", alter)
	}
	for _, k := range p.invalidators {
		for _, name := range k.pattern.fields {
			columns, _ := sourcesOf(fitting{table: p.table, plan: *p}, name, false) // A field that reads no column needs none.
			for _, column := range columns {
				if at := p.table.ColumnIndex(column); at >= 0 && !p.table.Columns[at].Identity {
					return fmt.Errorf("it invalidates keys by %q, whose old value its deletes and updates do not carry: %s", column, alter)
				}
			}
		}
	}
	return nil
}

// awaitInvalidating waits until queries see the changes that invalidate keys.
// An application that missed the cache any sooner would read the old row, and put that back.
func (s *Shaper) awaitInvalidating(ctx context.Context, in []sinks.Message) error {
	if !s.router.naming.Cache {
		return nil
	}
	var xids []uint32
	for i := range in {
		if in[i].XID != 0 && len(s.plans.Get(in[i].Table).invalidators) > 0 {
			xids = append(xids, in[i].XID)
		}
	}
	if len(xids) == 0 {
		return nil
	}
	if err := s.source.AwaitVisible(ctx, slices.Compact(xids)...); err != nil {
		return sinks.Unavailable(fmt.Errorf("wait for a commit, to invalidate its keys: %w", err))
	}
	return nil
}

// parkAndGoOn parks an event whose document was rejected. If the lane did that, it would pass the event without its invalidations.
func (s *Shaper) parkAndGoOn(ctx context.Context, p *plan, m *sinks.Message, failure error) error {
	if sinks.FaultOf(failure) != sinks.FaultEvent || len(p.invalidators) == 0 || s.overflow == nil {
		return failure
	}
	return s.park(ctx, m, failure)
}

var invalidation = &sinks.Keeping{Invalidation: true}

// invalidate adds the removal of each key that a change makes stale. The filter has no say, since a row that leaves it has changed too.
func (s *Shaper) invalidate(p *plan, in *sinks.Message) error {
	if len(p.invalidators) == 0 || p.err != nil || isRemoval(in) {
		return nil
	}
	event := p.widened(in.Event)
	if event.Op == change.Update && event.Old == nil {
		event.Old = identityOf(p.table, event.New)
	}
	_, _ = p.pipeline.Apply(&event, false, &s.buffer) // A field that cannot be computed is absent, like any other unknown value.

	for _, k := range p.invalidators {
		keys, err := k.staleKeys(&event)
		if err != nil {
			return stopAt(in.Table, fmt.Errorf("render a key to invalidate: %w", err))
		}
		for _, key := range keys {
			m := removalOfKeys(key, event)
			if m.Op == change.Truncate && event.Op != change.Truncate {
				s.router.warn(in.Table.String(), "an event lacks a value that keys are invalidated by, so each such event scans "+
					"the cache for them: give the table and each of its partitions REPLICA IDENTITY FULL")
			}
			s.out = append(s.out, m)
		}
	}
	return nil
}

// identityOf returns what is known of the old row of an update that came without one: its replica identity has not changed.
func identityOf(table *change.Table, row change.Row) change.Row {
	old := make(change.Row, len(row))
	for i, column := range table.Columns {
		if column.Identity {
			old[i] = row[i]
		}
	}
	return old
}

// In a stale key, these stand for a value that is not known. An integer and a UUID have their own, so
// that user:{{.Key}} does not take user:1:session for one of its keys.
const anyInteger, anyUUID, anyValue = anyText + "i", anyText + "u", anyText + "v"

var wildcardsToRegexp = strings.NewReplacer(anyInteger, `(-?\d+|null)`, anyUUID, `([0-9a-f-]{36}|null)`, anyValue, `.*`)

// staleKeys renders the key for an event's old row and for its new one. A TRUNCATE has one key, in which every value is unknown.
func (k *keyer) staleKeys(event *change.Event) (keys []string, _ error) {
	var versions [][2]change.Row
	if event.Old != nil || event.Op == change.Truncate {
		versions = append(versions, [2]change.Row{event.Old, nil})
	}
	if event.New != nil {
		versions = append(versions, [2]change.Row{event.New, event.Old}) // A value that the new row lacks has not changed.
	}
	defer k.forgetRows()
	for _, rows := range versions {
		k.new, k.old = rows[0], rows[1]
		key, err := k.renderWith(k.valueOrWildcard)
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return slices.Compact(keys), nil
}

func (k *keyer) valueOrWildcard(column string) (string, error) {
	i := k.table.ColumnIndex(column)
	if k.new != nil && k.new[i].State != change.Absent || k.old != nil && k.old[i].State != change.Absent {
		return k.value(column)
	}
	switch k.table.Columns[i].Type.OID {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID:
		return anyInteger, nil
	case pgtype.UUIDOID:
		return anyUUID, nil
	default:
		return anyValue, nil
	}
}

// removalOfKeys returns the message that removes a key, or all that it stands for if it has wildcards.
func removalOfKeys(key string, event change.Event) sinks.Message {
	m := sinks.Message{Event: event, Key: key, Keeping: invalidation}
	m.Op, m.New = change.Delete, nil
	lead, _, hasWildcard := strings.Cut(key, anyText)
	if !hasWildcard {
		return m
	}
	pattern := regexp.MustCompile("(?s)^" + wildcardsToRegexp.Replace(regexp.QuoteMeta(strings.ToValidUTF8(key, anyValue))) + "$")
	m.Op, m.Key = change.Truncate, lead
	m.Owns = func(key string, _ []byte) bool { return pattern.MatchString(key) }
	return m
}
