package command

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/walrelay/walrelay/internal/cli"
	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/explain"
)

var (
	rowPhrases = map[explain.RowState]string{
		explain.Found:       ": the row exists",
		explain.NotFound:    ": there is no such row",
		explain.Unpublished: ": the row exists, but the publication's row filter keeps it from every sink",
	}
	verdictPhrases = map[explain.Verdict]string{
		"":               "takes the table",
		explain.Sent:     "gets this row",
		explain.Filtered: "does not get this row, because its filter leaves it out",
		explain.Never:    "takes the table, but none of the operations that carry a row",
		explain.Depends:  "gets this row depending on the change",
		explain.Fails:    "cannot be sent this row",
	}
	operationPhrases = map[explain.Verdict]string{
		explain.Sent:     "sent",
		explain.Depends:  "depends on the change",
		explain.Filtered: "filtered out",
		explain.Fails:    "fails",
		explain.Never:    "never sent",
	}
	documentPhrases = map[explain.DocumentState]string{
		explain.InStep:  "the same document",
		explain.Absent:  "no document, and needs none",
		explain.Kept:    "a document from earlier, which its rules leave as it is",
		explain.Missing: "NO DOCUMENT",
		explain.Stale:   "A DIFFERENT DOCUMENT",
		explain.Extra:   "A DOCUMENT THAT SHOULD NOT BE THERE",
		explain.Unknown: "UNKNOWN, because it cannot be read: ",
	}
)

// explanationText lays a report out for a person.
type explanationText struct {
	rulesFile string
	lines     strings.Builder
	indent    string
}

// add writes a line. No control character in a row's values can reach the terminal.
func (t *explanationText) add(format string, args ...any) {
	t.lines.WriteString(cli.Printable(t.indent+fmt.Sprintf(format, args...)) + "\n")
}

// addLabeled writes each line of a text under one label.
func (t *explanationText) addLabeled(label, text string) {
	for line := range strings.Lines(text) {
		t.add("  %-12s%s", label, strings.TrimSuffix(line, "\n"))
		label = ""
	}
}

func (t *explanationText) addReport(report *explain.Report) {
	title := report.Table
	for _, part := range report.Key {
		title += " " + part.Column + "=" + prettyValue(change.Value{State: change.Present, Text: []byte(part.Value)})
	}
	t.add("%s%s", title, rowPhrases[report.Row])
	t.addNotes(report.Notes)
	for _, sink := range report.Sinks {
		t.add("")
		t.addOutcome(sink.Name, sink.Format, sink.Outcome)
		t.addDocument(sink)
		t.addDeadLetters(sink.Name, sink.DeadLetters)
		t.addNotes(sink.Notes)
		t.addPreview(sink)
	}
}

func (t *explanationText) addNotes(notes []string) {
	for _, note := range notes {
		t.addLabeled("note", note)
	}
}

func (t *explanationText) addOutcome(subject, format string, outcome explain.Outcome) {
	if outcome.Takes {
		t.add("%s %s", subject, verdictPhrases[outcome.Verdict])
	} else {
		t.add("%s does not get this table", subject)
		t.addLabeled("why", outcome.Why)
	}
	if !outcome.Takes && len(outcome.Messages) > 0 {
		t.add("  Once that is mended, it gets:")
	}
	for _, filter := range outcome.Filters {
		t.addLabeled("filter", filter)
	}
	t.addLabeled("operations", describeOperations(outcome.Operations))
	t.addLabeled("error", outcome.Error)
	for _, m := range outcome.Messages {
		t.addMessage(format, m)
	}
}

// describeOperations returns "" if every operation is sent, which needs no saying.
func describeOperations(verdicts map[change.Op]explain.Verdict) string {
	groups := map[explain.Verdict][]string{}
	for _, op := range []change.Op{change.Insert, change.Update, change.Delete, change.Truncate, change.Read} {
		groups[verdicts[op]] = append(groups[verdicts[op]], string(op))
	}
	if len(groups[explain.Sent]) == len(verdicts) {
		return ""
	}
	var phrases []string
	for _, verdict := range []explain.Verdict{explain.Sent, explain.Depends, explain.Filtered, explain.Fails, explain.Never} {
		if ops := groups[verdict]; ops != nil {
			phrases = append(phrases, strings.Join(ops, ", ")+": "+operationPhrases[verdict])
		}
	}
	return strings.Join(phrases, "\n")
}

func (t *explanationText) addMessage(format string, m explain.Message) {
	if m.Payload == nil {
		t.addLabeled("deletes", m.Key)
		return
	}
	t.addLabeled("key", destinationOf(m))
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		t.addLabeled("header", name+": "+m.Headers[name])
	}
	if format == "document" {
		t.addLabeled("document", string(m.Payload))
		return
	}
	t.addLabeled("event", string(m.Payload))
	if m.Operation == change.Update {
		t.addLabeled("", "(shown as an update that changes nothing)")
	}
	if m.Notice != "" {
		t.addLabeled("", "("+m.Notice+")")
	}
	if format == "protobuf" {
		t.addLabeled("", fmt.Sprintf("(shown as JSON, and sent as %d bytes of protobuf)", len(m.Bytes)))
	}
}

// destinationOf says where a message goes. It returns "" for a sink that has no keys.
func destinationOf(m explain.Message) string {
	if m.Key == "" {
		return m.RecordKey
	}
	parts := []string{m.Key}
	if m.DocumentID != "" && m.DocumentID != m.Key {
		parts = append(parts, "id="+m.DocumentID)
	}
	if m.RecordKey != "" {
		parts = append(parts, "key="+m.RecordKey)
	}
	return strings.Join(parts, " ")
}

func (t *explanationText) addDocument(sink explain.Sink) {
	document := sink.Document
	if document == nil {
		return
	}
	if len(sink.Messages) == 0 {
		t.addLabeled("key", destinationOf(explain.Message{Key: document.Key, DocumentID: document.ID}))
	}
	t.addLabeled("holds", documentPhrases[document.State]+document.Error)
	for _, d := range document.Differences {
		t.addLabeled("", fmt.Sprintf("%s is %s, and should be %s", cmp.Or(d.Field, "it"), orAbsent(d.From), orAbsent(d.To)))
	}
	if document.State == explain.Extra || document.State == explain.Kept {
		t.addLabeled("", string(document.Held))
	}
	t.addLabeled("remedy", document.Remedy)
}

func orAbsent(value json.RawMessage) string { return cmp.Or(string(value), "absent") }

func (t *explanationText) addDeadLetters(sink string, entries []explain.DeadLetter) {
	for _, entry := range entries {
		failedAt := entry.LastFailedAt.Format(time.RFC3339)
		t.addLabeled("parked", fmt.Sprintf("%s %s at %s: %s", entry.ID, entry.Operation, failedAt, entry.Error))
		if entry.RetryAt != nil {
			t.addLabeled("", "the relay tries again at "+entry.RetryAt.UTC().Format(time.RFC3339))
		}
	}
	if slices.ContainsFunc(entries, func(entry explain.DeadLetter) bool { return entry.RetryAt == nil }) {
		t.addLabeled("remedy", "mend the cause, and run `relay dlq retry --sink "+sink+"`")
	}
}

func (t *explanationText) addPreview(sink explain.Sink) {
	preview := sink.Preview
	if preview == nil {
		return
	}
	if preview.Same {
		t.add("  With %s, nothing changes for this row.", t.rulesFile)
		return
	}
	t.indent = "  "
	defer func() { t.indent = "" }()
	t.addOutcome("With "+t.rulesFile+", it", sink.Format, preview.Outcome)
	var changes []string
	for _, d := range preview.Differences {
		changes = append(changes, fmt.Sprintf("%s: %s → %s", d.Field, orAbsent(d.From), orAbsent(d.To)))
	}
	t.addLabeled("changes", strings.Join(changes, "\n"))
	t.addNotes(preview.Notes)
}
