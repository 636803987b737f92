package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/explain"
	"github.com/walrelay/walrelay/pkg/relay/internal/pipeline"
	"github.com/walrelay/walrelay/pkg/relay/internal/route"
	"github.com/walrelay/walrelay/pkg/relay/internal/tables"
	"github.com/walrelay/walrelay/pkg/relay/internal/verify"
	"github.com/walrelay/walrelay/pkg/sinks"
)

var hiddenValue = json.RawMessage(strconv.Quote(explain.Hidden))

// addDocument reads the row's document, if the sink keeps one, and compares it with what the rules make of the row.
func (e *explanation) addDocument(ctx context.Context, sink *explain.Sink, d *pipeline.Destination, trial *route.Trial) {
	scope, keepsDocuments := trial.Scope()
	if !keepsDocuments || e.subject.key == nil {
		return
	}
	removal, isNamed := trial.Removal(e.subject.key)
	if !isNamed {
		sink.Notes = append(sink.Notes, "the key alone does not name this row's document: `backfill-job verify` finds any that is left")
		return
	}
	place, err := describeMessage(ctx, d, &removal)
	sink.Document = &explain.Document{Key: place.Key, ID: place.DocumentID, State: explain.Unknown}
	var held []byte
	if err == nil {
		held, err = readDocument(ctx, d, scope, place.DocumentID)
	}
	if err != nil {
		sink.Document.Error = err.Error()
		return
	}

	var wanted []byte
	if len(sink.Messages) > 0 {
		wanted = sink.Messages[0].Payload
	}
	isJoined := len(d.Router.Related(e.subject.info.TableName)) > 0
	// Each value is put into a document, because verification takes a field that is lacking for a null.
	same := func(a, b json.RawMessage) bool { return verify.Same(asDocument(a), asDocument(b), isJoined) }
	sink.Document.State = documentState(sink.Outcome, scope, held, wanted, verify.Same(held, wanted, isJoined))
	if held == nil {
		return
	}
	sink.Document.Held = conceal(held, wanted, trial.MayShowHeld, same)
	if sink.Document.State == explain.Stale {
		sink.Document.Differences = differences("", sink.Document.Held, wanted, same)
	}
}

func readDocument(ctx context.Context, d *pipeline.Destination, scope sinks.Message, id string) ([]byte, error) {
	return askSink(ctx, func(ctx context.Context) (held []byte, _ error) {
		err := d.Sink.Inspector.Read(ctx, &scope, []string{id}, func(_ int, document []byte) { held = bytes.Clone(document) })
		return held, err
	})
}

func asDocument(value json.RawMessage) []byte {
	if value == nil {
		return []byte("{}")
	}
	return fmt.Appendf(nil, `{"value":%s}`, value)
}

// documentState makes the same allowances as verification does.
func documentState(outcome explain.Outcome, scope sinks.Message, held, wanted []byte, areSame bool) explain.DocumentState {
	expires := scope.Keeping != nil && scope.Keeping.TTL > 0
	keepsDeleted := outcome.Operations[change.Delete] == explain.Never || outcome.Operations[change.Truncate] == explain.Never
	switch {
	case held == nil && (wanted != nil && !expires || outcome.Verdict == explain.Fails):
		return explain.Missing
	case held == nil:
		return explain.Absent
	case outcome.Verdict == explain.Fails, wanted == nil && keepsDeleted:
		return explain.Kept
	case wanted == nil:
		return explain.Extra
	case areSame:
		return explain.InStep
	default:
		return explain.Stale
	}
}

// documentRemedy returns "" if nothing is wrong, or if something else in the sink's part says what to mend first.
func (e *explanation) documentRemedy(sink explain.Sink) string {
	hasDrifted := slices.Contains([]explain.DocumentState{explain.Missing, explain.Stale, explain.Extra}, sink.Document.State)
	switch {
	case sink.Document.State == explain.Unknown:
		return "check that its server is up, and its URL and credentials"
	case !hasDrifted, !sink.Takes, sink.Verdict == explain.Fails, len(sink.DeadLetters) > 0:
		return ""
	case !e.hasStore || e.subject.unpublished:
		return "start the relay, and let it backfill the table"
	default:
		return fmt.Sprintf("if `relay status` shows no lag or backfill, run `backfill-job verify --repair --sink %s --table %s`",
			sink.Name, tables.TableArgument(e.subject.info.TableName))
	}
}

// conceal hides each field of a held document that is neither safe to show, nor just what the rules would send today.
func conceal(held, wanted []byte, mayShow func(field string) bool, same func(a, b json.RawMessage) bool) json.RawMessage {
	fields := fieldsOf(held)
	if fields == nil {
		return hiddenValue
	}
	wantedFields := fieldsOf(wanted)
	var hidAny bool
	for name, value := range fields {
		if !mayShow(name) && !same(value, wantedFields[name]) {
			fields[name] = hiddenValue
			hidAny = true
		}
	}
	if !hidAny {
		return held
	}
	concealed, _ := json.Marshal(fields) // Its values have just been parsed.
	return concealed
}

// fieldsOf returns nil for anything but an object.
func fieldsOf(value []byte) (fields map[string]json.RawMessage) {
	if json.Unmarshal(value, &fields) != nil {
		return nil
	}
	return fields
}

// differences compares two values that lie at a path, field by field as far as both are objects.
func differences(path string, from, to json.RawMessage, same func(a, b json.RawMessage) bool) (found []explain.Difference) {
	if same(from, to) {
		return nil
	}
	before, after := fieldsOf(from), fieldsOf(to)
	if before == nil || after == nil {
		return []explain.Difference{{Field: path, From: from, To: to}}
	}
	if path != "" {
		path += "."
	}
	both := maps.Clone(before)
	maps.Copy(both, after)
	for _, name := range slices.Sorted(maps.Keys(both)) {
		found = append(found, differences(path+name, before[name], after[name], same)...)
	}
	return found
}
