package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/explain"
	"github.com/walrelay/walrelay/pkg/relay/health"
	"github.com/walrelay/walrelay/pkg/relay/internal/pipeline"
	"github.com/walrelay/walrelay/pkg/relay/internal/resync"
	"github.com/walrelay/walrelay/pkg/relay/internal/route"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
	"github.com/walrelay/walrelay/pkg/relay/internal/tables"
	"github.com/walrelay/walrelay/pkg/relay/rules"
)

// explainTimeout bounds a whole explanation, and sinkTimeout the wait for one sink.
const explainTimeout, sinkTimeout = 30 * time.Second, 5 * time.Second

// ruleSet is a pipeline that has been set aside, with what it takes to try its rules.
type ruleSet struct {
	pipeline *pipeline.Pipeline
	history  *tables.Watcher
	// misfits has, by sink, why its rules do not fit the tables.
	misfits map[string]error
}

// newRuleSet fails if the state store cannot be read. Without it, a masked column that has been renamed would be shown in clear.
func newRuleSet(ctx context.Context, p *pipeline.Pipeline, view source.View, other map[string]rules.Rules) (*ruleSet, error) {
	aside, err := p.Aside(other)
	if err != nil {
		return nil, badRequest("%v", err)
	}
	history, err := aside.RecallTables(ctx, view.Catalog)
	if err != nil {
		return nil, fmt.Errorf("the state store says which masks follow renamed columns, so check `Config.StateDatabaseURL`: %w", err)
	}
	misfits, err := aside.Misfits(ctx, view, history)
	return &ruleSet{pipeline: aside, history: history, misfits: misfits}, err
}

func badRequest(format string, args ...any) error {
	return &explain.RequestError{Problem: fmt.Sprintf(format, args...)}
}

// findSink refuses a name that no destination has.
func findSink(p *pipeline.Pipeline, name string) (*pipeline.Destination, error) {
	d := p.Destinations.Named(name)
	if d == nil {
		return nil, badRequest("there is no sink %q: the sinks are %s", name, strings.Join(p.Destinations.Names(), ", "))
	}
	return d, nil
}

// explanation is one call of Explain.
type explanation struct {
	request explain.Request
	subject *subject
	// previewed is nil unless the request has rules.
	current, previewed *ruleSet
	// at is when the made-up changes are said to have been committed.
	at time.Time
	// hasStore is false until a relay has started.
	hasStore bool
	copies   []health.Copy
	steering map[string]state.Steering
}

// Explain says what each sink makes of a row. It changes nothing.
func Explain(ctx context.Context, p *pipeline.Pipeline, request explain.Request) (*explain.Report, error) {
	if err := checkPreviewed(p, request.Rules); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, explainTimeout)
	defer cancel()
	e := &explanation{request: request, at: time.Now().UTC().Truncate(time.Second)}
	err := e.prepare(ctx, p)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("%w: check that the database is up, and that nothing holds a lock on the table", err)
	}
	if err != nil {
		return nil, err
	}

	s := e.subject
	report := &explain.Report{Table: s.info.String(), Key: e.shownKey(), Row: s.state, Notes: s.notes}
	report.Sinks = make([]explain.Sink, len(p.Destinations))
	var sinks sync.WaitGroup
	for i, d := range e.current.pipeline.Destinations {
		sinks.Go(func() { report.Sinks[i] = e.explainSink(ctx, d) })
	}
	sinks.Wait()
	return report, nil
}

func checkPreviewed(p *pipeline.Pipeline, previewed map[string]rules.Rules) error {
	for _, name := range slices.Sorted(maps.Keys(previewed)) {
		d, err := findSink(p, name)
		if err != nil {
			return err
		}
		if d.IsOutbox() || d.Listener != nil {
			return badRequest("sink %s is an outbox's or a listener's, and takes no rules: leave it out", name)
		}
	}
	return nil
}

func (e *explanation) prepare(ctx context.Context, p *pipeline.Pipeline) error {
	view, err := p.Look(ctx)
	if err != nil {
		return fmt.Errorf("%w: check `Config.DatabaseURL`", err)
	}
	e.current, err = newRuleSet(ctx, p, view, nil)
	if err != nil {
		return err
	}
	if len(e.request.Rules) > 0 {
		e.previewed, err = newRuleSet(ctx, p, view, e.request.Rules)
	}
	if err != nil {
		return err
	}
	e.subject, err = findSubject(ctx, e.current, view, e.request)
	if err != nil {
		return err
	}

	checkpoint, err := p.Store.CheckpointIfAny(ctx)
	if err != nil || checkpoint.Source == nil {
		return err
	}
	e.hasStore = true
	e.steering = checkpoint.Steering
	ledger, err := p.Store.Ledger(ctx)
	e.copies = resync.Judge(ledger).Copies
	return err
}

// shownKey hides each column that some sink's rules hide.
func (e *explanation) shownKey() []explain.KeyPart {
	key := []explain.KeyPart{}
	s := e.subject
	if s.key == nil {
		return key
	}
	lineage := e.current.history.Lineage(s.table)
	for _, i := range s.table.Key {
		part := explain.KeyPart{Column: s.table.Columns[i].Name, Value: string(s.key[i].Text)}
		hides := func(r *route.Router) bool { return r.HidesColumn(s.table, lineage, i) }
		if slices.ContainsFunc(e.current.pipeline.Destinations.Routers(), hides) {
			part.Value = explain.Hidden
		}
		key = append(key, part)
	}
	return key
}

func (e *explanation) explainSink(ctx context.Context, d *pipeline.Destination) explain.Sink {
	outcome, trial := e.try(ctx, e.current, d)
	sink := explain.Sink{Name: d.Name, Format: formatOf(d), Outcome: outcome}
	if trial != nil {
		e.addDocument(ctx, &sink, d, trial)
	}
	e.addDeadLetters(ctx, &sink, trial)
	if sink.Document != nil {
		sink.Document.Remedy = e.documentRemedy(sink)
	}
	for _, c := range e.copies {
		if c.Sink == d.Name && c.Table == e.subject.info.TableName && c.State != health.InSync {
			sink.Notes = append(sink.Notes, fmt.Sprintf("the table is %s in this sink: %s", c.State, c.Explain()))
		}
	}
	sink.Notes = append(sink.Notes, steeringNotes(e.steering[d.Name])...)
	if _, isPreviewed := e.request.Rules[d.Name]; isPreviewed {
		sink.Preview = e.preview(ctx, d.Name, outcome)
	}
	return sink
}

// steeringNotes gives the reasons why a sink may lack a row that have nothing to do with its rules.
func steeringNotes(steering state.Steering) (notes []string) {
	switch {
	case steering.IsPaused():
		notes = append(notes, "the sink has been paused since "+steering.PausedAt.Format(time.RFC3339)+", so later changes wait for it")
	case steering.Stuck != nil:
		notes = append(notes, "the sink is stuck at event "+steering.Stuck.Event+", so later changes wait for it")
	}
	if gap := pipeline.GapOf(steering); gap != nil {
		notes = append(notes, "the sink "+gap.String())
	}
	return notes
}
