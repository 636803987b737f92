package admin

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/explain"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
	"github.com/walrelay/walrelay/pkg/relay/internal/pipeline"
	"github.com/walrelay/walrelay/pkg/relay/internal/route"
	"github.com/walrelay/walrelay/pkg/relay/internal/tables"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// try applies one destination's rules to the row. The trial is nil if they leave the table out, or cannot be trusted with it.
func (e *explanation) try(ctx context.Context, set *ruleSet, d *pipeline.Destination) (explain.Outcome, *route.Trial) {
	s := e.subject
	if !d.Router.Takes(s.info.TableName) {
		return whyNotTaken(set.pipeline.Destinations, d, s.info.TableName), nil
	}
	shaper := d.Router.NewShaper(set.history).WithJoins(set.history.Database(s.narrowing), noOverflow{})
	trial := shaper.NewTrial(s.table, e.at)
	if reason, err := trial.Obstacle(); err != nil {
		return explain.Outcome{Reason: reason, Why: err.Error()}, nil
	}
	// A misfit anywhere may be a mistyped mask, whose column would be shown in clear.
	if err := set.misfits[d.Name]; err != nil {
		return explain.Outcome{Reason: explain.Misfit, Why: err.Error()}, nil
	}

	outcome := explain.Outcome{Takes: true, Filters: trial.Filters(), Operations: trial.Verdicts(ctx, s.row)}
	if d.IsOutbox() {
		outcome.Filters = nil // Its filter is not the user's, and the operations say the same.
	}
	e.addCapture(&outcome)
	e.addIdentityNeeds(ctx, &outcome, set, d)
	if d.Router.OnlyInvalidates(s.info.TableName) {
		outcome.Notes = append(outcome.Notes, "the sink keeps none of this table's rows, and only deletes the keys that they make stale")
	}
	if s.row != nil {
		addSample(ctx, &outcome, d, trial, s.row)
	}
	return outcome, trial
}

func whyNotTaken(all pipeline.Destinations, d *pipeline.Destination, table change.TableName) explain.Outcome {
	isItsOutbox := func(other *pipeline.Destination) bool { return other.IsOutbox() && other.Router.Takes(table) }
	switch {
	case d.Listener != nil:
		return explain.Outcome{Reason: explain.Listener, Why: "a listener has triggers of its own: `relay events list` shows its events"}
	case d.IsOutbox():
		return explain.Outcome{Reason: explain.Outbox, Why: "it publishes only the outbox " + strings.Join(d.Router.Listed(), ", ")}
	case slices.ContainsFunc(all, isItsOutbox):
		return explain.Outcome{Reason: explain.Outbox, Why: "the table is an outbox, whose rows go only to the sink that publishes it"}
	case d.Router.Withheld(table):
		return explain.Outcome{Reason: explain.Excluded, Why: "the table is in `Config.ExcludedTables`: take it off that list to send it"}
	case route.IsWorkingCopy(table):
		return explain.Outcome{Reason: explain.Excluded, Why: "the table is a tool's working copy of another: explain that one"}
	}
	outcome := explain.Outcome{Reason: explain.NotListed, Why: "its rules do not list the table: add it to them to send it"}
	if d.Router.Follows(table) {
		outcome.Notes = []string{"its rows are joined into this sink's documents: explain the row that such a document is about"}
	}
	return outcome
}

// addCapture says what the source keeps from the sink, whatever the rules want.
func (e *explanation) addCapture(outcome *explain.Outcome) {
	s := e.subject
	switch {
	case s.omission != nil:
		outcome.Takes = false
		outcome.Reason = explain.NotPublished
		outcome.Why = fmt.Sprintf("the table %s: %s", s.omission.Cause, s.omission.Remedy)
	case s.unpublished:
		outcome.Notes = append(outcome.Notes, "the table is not published yet: a relay that runs with these rules adds it")
	case catalog.IsInsertsOnly(s.known.Membership):
		outcome.Operations[change.Update] = explain.Never
		outcome.Operations[change.Delete] = explain.Never
		outcome.Notes = append(outcome.Notes, "the table's updates and deletes are not published: "+tables.IdentityFix(s.info))
	}
	if len(s.table.Key) == 0 { // No backfill can read it.
		outcome.Operations[change.Read] = explain.Never
	}
}

// addIdentityNeeds notes the old values that the destination's rules go by, and that the table's changes lack.
func (e *explanation) addIdentityNeeds(ctx context.Context, outcome *explain.Outcome, set *ruleSet, d *pipeline.Destination) {
	alone := *set.pipeline
	alone.Destinations = pipeline.Destinations{d}
	needs, err := alone.IdentityNeeds(ctx, set.history, e.subject.publications)
	if err != nil {
		outcome.Notes = append(outcome.Notes, "the table's replica identity could not be checked: "+err.Error())
	}
	for _, need := range needs {
		if need.Table == e.subject.info.TableName {
			outcome.Notes = append(outcome.Notes, need.Error())
		}
	}
}

func addSample(ctx context.Context, outcome *explain.Outcome, d *pipeline.Destination, trial *route.Trial, row change.Row) {
	verdict, out, err := trial.Sample(ctx, row, outcome.Operations)
	outcome.Verdict = verdict
	for i := 0; err == nil && i < len(out); i++ {
		var message explain.Message
		message, err = describeMessage(ctx, d, &out[i])
		outcome.Messages = append(outcome.Messages, message)
	}
	if err != nil {
		outcome.Verdict = explain.Fails
		outcome.Messages = nil
		outcome.Error = err.Error()
	}
}

// preview reads nothing from the sink, since other rules could name any key that its server has.
func (e *explanation) preview(ctx context.Context, sink string, current explain.Outcome) *explain.Preview {
	d := e.previewed.pipeline.Destinations.Named(sink)
	// A join could otherwise read the system's catalogs, which hold passwords.
	for _, related := range d.Router.Related(e.subject.info.TableName) {
		isIt := func(table catalog.TableInfo) bool { return table.IsRoot() && table.TableName == related }
		if !slices.ContainsFunc(e.subject.all, isIt) {
			why := fmt.Sprintf("a join names %s, and a preview joins only the application's logged tables: correct the name", related)
			return &explain.Preview{Outcome: explain.Outcome{Reason: explain.Misfit, Why: why}}
		}
	}
	outcome, _ := e.try(ctx, e.previewed, d)
	if kept := d.Router.KeptMasks(e.subject.info.TableName); len(kept) > 0 && len(outcome.Messages) > 0 {
		outcome.Notes = append(outcome.Notes, fmt.Sprintf(
			"these rules would send more of %s than is shown, since a preview keeps the current masks and drops", strings.Join(kept, ", ")))
	}
	preview := &explain.Preview{Outcome: outcome, Same: reflect.DeepEqual(outcome, current)}
	if len(current.Messages) > 0 && len(outcome.Messages) > 0 {
		preview.Differences = differences("", current.Messages[0].Payload, outcome.Messages[0].Payload, slices.Equal)
	}
	return preview
}

// noOverflow is the route.Overflow of a trial, which may store nothing.
type noOverflow struct{}

var errNoOverflow = errors.New("an explanation stores nothing")

func (noOverflow) Park(context.Context, *sinks.Message, error) error    { return errNoOverflow }
func (noOverflow) Refresh(context.Context, *change.Table, string) error { return errNoOverflow }
func (noOverflow) Resync(context.Context, *change.Table, string) error  { return errNoOverflow }
