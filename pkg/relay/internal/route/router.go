// Package route applies a sink's rules: which tables it takes, what is done to
// their rows, and under which keys they go.
package route

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/outbox"
	"github.com/walrelay/walrelay/pkg/relay/internal/debezium"
	"github.com/walrelay/walrelay/pkg/relay/internal/deliver"
	"github.com/walrelay/walrelay/pkg/relay/internal/feed"
	"github.com/walrelay/walrelay/pkg/relay/internal/join"
	"github.com/walrelay/walrelay/pkg/relay/internal/metrics"
	"github.com/walrelay/walrelay/pkg/relay/internal/transform"
	"github.com/walrelay/walrelay/pkg/relay/rules"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// Config describes one sink's routing.
type Config struct {
	Name    string
	Sink    *deliver.Sink
	Rules   rules.Rules
	HMACKey string
	// NewEncoder, if set, replaces the JSON envelope.
	NewEncoder func(*change.Table) Encoder
	// Debezium, if set, replaces it too.
	Debezium debezium.Form
	// CloudEvents wraps the JSON envelope in a CloudEvent, whose source is named after the Pipeline.
	CloudEvents bool
	Pipeline    string
	// Outbox, if set, sends the message in each row in place of an event.
	Outbox *Outbox
	// Withheld reports the tables that the sink may not have, whatever its rules say.
	Withheld func(change.TableName) bool
	Log      *slog.Logger
	Metrics  *metrics.Metrics
	// Current is set if the Rules are only being previewed. It has every sink's rules as they are in use.
	Current Routers
}

// Outbox says how rows become messages.
type Outbox struct {
	Reader *outbox.Reader
	// TopicPrefix goes before the topic in a message's Key.
	TopicPrefix string
}

// needsRows reports whether the sink's messages take more than the JSON envelope that all lanes share. They are then encoded in the lane.
func (c Config) needsRows() bool {
	return c.NewEncoder != nil || c.CloudEvents || len(c.Rules.Include) > 0 || c.Outbox != nil || c.hasRecords()
}

// hasRecords reports whether the sink's messages carry their rows' keys.
func (c Config) hasRecords() bool { return c.Sink.Partitions || c.Debezium != 0 }

// Encoder encodes one table's events.
type Encoder interface {
	AppendEvent(dst []byte, event *change.Event) []byte
}

// Router holds a sink's checked rules. It is safe for concurrent use.
type Router struct {
	Config
	naming sinks.Naming

	// The sink gives prefix and builtinKey, and defaultKey is for the tables
	// that have no key of their own. All are nil unless the sink's messages have keys.
	prefix, builtinKey, defaultKey *Pattern
	// step is the transform for every table, or nil.
	step *transform.Step
	// selection is for the tables that have none of their own.
	selection selection
	extras    extras
	// tables holds the rules' entries, under the names that the user gave them.
	tables map[string]tableRules
	names  *NameSet
	// followed has the tables whose changes refresh documents.
	followed *NameSet
	// These say whether any of the rules have such a thing.
	hasJoins, usesContext, usesOldValues bool

	// keyForms maps the form of a document key to the table that has it.
	keyForms sync.Map
	// dottedColumns has the names in masks and drops that look like paths, and are some table's columns.
	dottedColumns sync.Map
	// reads remembers the answers of Reads, and warned the warnings that have been logged.
	reads, warned sync.Map
	// keptMasks maps each column that a preview hides for the current rules' sake to its table.
	keptMasks sync.Map
}

type tableRules struct {
	key       *Pattern
	idColumn  string
	step      *transform.Step
	children  bool
	joins     join.Specs
	cache     cacheRules
	selection selection
}

// New checks everything that needs no database, and reports all problems at once.
func New(config Config) (*Router, error) {
	config.Log = config.Log.With("sink", config.Name)
	r := &Router{Config: config, naming: config.Sink.Naming, tables: map[string]tableRules{}}
	r.names = NewNameSet(slices.Collect(maps.Keys(config.Rules.Tables)))
	parser := ruleParser{config: config}

	r.prefix = parser.pattern("prefix", r.naming.Prefix)
	if r.prefix != nil && !r.prefix.constant() {
		parser.note("prefix", errors.New("it may use only .Schema and .Table"))
	}
	r.builtinKey = parser.pattern("key", r.naming.Pattern)
	r.defaultKey = r.builtinKey
	if config.Rules.Key != "" {
		r.defaultKey = parser.pattern("default key", config.Rules.Key)
	}
	r.step = parser.step("transform", config.Rules.Transform)
	r.selection = parser.selection("rules", config.Rules.Operations, config.Rules.Updates)
	r.extras = parser.extras(config.Rules.Include)
	r.usesContext = r.extras.context
	r.noteUses(r.step, r.selection)
	for _, name := range slices.Sorted(maps.Keys(config.Rules.Tables)) {
		table := config.Rules.Tables[name]
		entry := tableRules{idColumn: table.IDColumn, step: parser.step("table "+name, table.Transform), children: table.Children}
		if table.Key != "" {
			entry.key = parser.pattern("table "+name, table.Key)
		}
		if !slices.Contains([]rules.NewColumns{"", rules.SendNewColumns, rules.DropNewColumns}, table.NewColumns) {
			parser.note("table "+name, fmt.Errorf("NewColumns is %q: use send or drop", table.NewColumns))
		}
		entry.selection = parser.selection("table "+name, table.Operations, table.Updates)
		r.noteUses(entry.step, entry.selection)
		entry.cache = parser.cache("table "+name, table.Cache)
		entry.joins = parser.joins(name, table.Joins)
		r.hasJoins = r.hasJoins || len(entry.joins) > 0
		r.tables[name] = entry
	}
	r.followed = NewNameSet(r.Followed())
	return r, errors.Join(parser.problems...)
}

func (r *Router) noteUses(step *transform.Step, selected selection) {
	r.usesContext = r.usesContext || step.ReadsContext()
	r.usesOldValues = r.usesOldValues || step.ReadsOld() || selected.updates == rules.ChangedUpdates
}

// ruleParser parses the parts of a sink's rules, and collects their problems.
type ruleParser struct {
	config   Config
	problems []error
}

func (p *ruleParser) note(where string, err error) {
	p.problems = append(p.problems, fmt.Errorf("sink %s, %s: %w", p.config.Name, where, err))
}

// pattern returns nil if the sink's messages have no keys.
func (p *ruleParser) pattern(where, text string) *Pattern {
	if !p.config.Sink.Keyed {
		return nil
	}
	parsed, err := ParsePattern(text)
	if err != nil {
		p.note(where, err)
		return parsed
	}
	if p.config.Sink.Naming.Layout != sinks.Events && (parsed.has("Operation") || parsed.has("ID")) {
		p.note(where, errors.New("a document's key cannot use .Operation or .ID, which differ from change to change"))
	}
	return parsed
}

func (p *ruleParser) step(where string, t rules.Transform) *transform.Step {
	step, err := transform.NewStep(t, p.config.HMACKey)
	if err != nil {
		p.note(where, err)
	}
	for _, text := range step.StrangeOperations() {
		message := fmt.Sprintf("a filter compares op with %q, which it never is: use one of %s", text, transform.EveryOp)
		p.config.Log.Warn(message, "in", where)
	}
	if p.config.Sink.Naming.Layout != sinks.Events {
		p.checkRowFilter(where, step)
	}
	return step
}

// lookUp takes the key, the joins and the transform each from the most exact entry that
// has one. What a less exact entry hides stays hidden.
func (r *Router) lookUp(table change.TableName) (found tableRules) {
	names := r.names.Matching(table)
	hasWildcard := slices.ContainsFunc(names, IsWildcard)
	for _, name := range names {
		entry := r.tables[name]
		found.children = found.children || entry.children
		if entry.key != nil {
			found.key = entry.key
			found.idColumn = entry.idColumn
		}
		if len(entry.joins) > 0 {
			found.joins = entry.joins
		}
		found.selection = entry.selection.over(found.selection)
		found.cache = entry.cache.over(found.cache)
		step := entry.step.Inherit(found.step)
		if hasWildcard { // An exception for one of a wildcard's tables must not lift the filter of them all.
			step = step.FilteringAs(found.step)
		}
		found.step = step.ShapingAs(found.step)
	}
	return found
}

// Takes reports whether the sink wants a table.
func (r *Router) Takes(table change.TableName) bool {
	if r.Withheld(table) {
		return false
	}
	if IsWorkingCopy(table) {
		return r.names.SinglesOut(table)
	}
	return !r.Rules.OnlyListed || r.names.Has(table)
}

// Reads reports whether a backfill of the table could deliver anything.
func (r *Router) Reads(table change.TableName) bool {
	if reads, known := r.reads.Load(table); known {
		return reads.(bool)
	}
	reads := r.Takes(table) && !r.filtersOutReads(table) && !r.OnlyInvalidates(table)
	r.reads.Store(table, reads)
	return reads
}

func (r *Router) filtersOutReads(table change.TableName) bool {
	entry := r.lookUp(table)
	pipeline := transform.Compile(&change.Table{TableName: table}, nil, r.steps(entry)...)
	return pipeline.Verdict(change.Read) == transform.Never
}

// steps lists the transforms that apply to a table, the sink's before the table's own.
func (r *Router) steps(entry tableRules) []*transform.Step {
	steps := []*transform.Step{r.selectionOf(entry).operations, r.step, entry.step}
	return slices.DeleteFunc(steps, func(s *transform.Step) bool { return s == nil })
}

// Fingerprint is the same wherever a table's rows would become the same documents.
func (r *Router) Fingerprint(table change.TableName) string {
	parts := []any{r.naming.Prefix, r.Rules.Key, r.Rules.Transform, r.Rules.Operations}
	for _, name := range r.names.Matching(table) {
		parts = append(parts, r.Rules.Tables[name])
	}
	text := fmt.Appendf(nil, "%#v", parts)
	// The secret counts only where a mask uses it.
	var secret []byte
	if bytes.Contains(text, []byte(rules.HMAC256)) {
		secret = []byte(r.HMACKey)
	}
	mac := hmac.New(sha256.New, secret)
	mac.Write(text)
	return hex.EncodeToString(mac.Sum(nil))
}

// Need says how much of a table's events the sink uses.
func (r *Router) Need(table change.TableName) feed.Need {
	entry := r.lookUp(table)
	transformed := len(r.steps(entry)) > 0 || len(entry.joins) > 0
	switch {
	case r.Follows(table):
		return feed.NeedRows
	case !r.Takes(table):
		return feed.NeedPosition
	case r.naming.Layout != sinks.Events || transformed || r.needsRows():
		return feed.NeedRows
	default:
		return feed.NeedPayload
	}
}

// warn logs a message once for each table.
func (r *Router) warn(table, message string) {
	if _, done := r.warned.LoadOrStore([2]string{table, message}, true); !done {
		r.Log.Warn(message, "table", table)
	}
}
