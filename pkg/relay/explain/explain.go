// Package explain has the answers of Relay.Explain. They hold nothing that a sink's rules hide from it.
// docs/explain.md describes their JSON.
package explain

import (
	"encoding/json"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/rules"
)

// Request names a row.
type Request struct {
	// Table is "schema.table", or a name in public. A partition stands for its root.
	Table string
	// Key has the text of each column of the table's key, in order. Without it, only the table is explained.
	Key []string
	// Rules has other rules to preview, under the names of their destinations.
	Rules map[string]rules.Rules
}

// RequestError says what is wrong with a request, and how to mend it.
type RequestError struct{ Problem string }

func (e *RequestError) Error() string { return e.Problem }

// Hidden stands for a value that may not be shown.
const Hidden = "[HIDDEN]"

// Report says what each sink makes of one row.
type Report struct {
	// Table is the name under which the row is sent.
	Table string    `json:"table"`
	Key   []KeyPart `json:"key"`
	Row   RowState  `json:"row"`
	Notes []string  `json:"notes,omitempty"`
	Sinks []Sink    `json:"sinks"`
}

// KeyPart is one column of a key. Its Value is Hidden if some sink's rules hide the column.
type KeyPart struct {
	Column string `json:"column"`
	Value  string `json:"value"`
}

// RowState says whether the source has the row.
type RowState string

// The states of a row. An Unpublished one exists, and the publication's row filter leaves it out. NotRead means that there was no key.
const (
	Found       RowState = "found"
	NotFound    RowState = "not_found"
	Unpublished RowState = "unpublished"
	NotRead     RowState = "not_read"
)

// Sink is one sink's part of a Report.
type Sink struct {
	Name string `json:"name"`
	// Format is that of its messages: json, cloudevents, debezium, protobuf, outbox or document.
	Format string `json:"format"`
	Outcome
	// Document is nil unless the sink keeps documents, and the row's could be named.
	Document    *Document    `json:"document,omitempty"`
	DeadLetters []DeadLetter `json:"dead_letters,omitempty"`
	// Preview is nil unless the request had rules for the sink.
	Preview *Preview `json:"preview,omitempty"`
}

// Outcome is what one set of rules makes of the row.
type Outcome struct {
	// Takes reports whether the table's changes reach the sink. If not, Reason and Why say why.
	Takes  bool   `json:"takes"`
	Reason Reason `json:"reason,omitempty"`
	Why    string `json:"why,omitempty"`
	// Filters has the expressions that apply, and Verdict is what the rules say of the row as it is now.
	Filters []string `json:"filters,omitempty"`
	Verdict Verdict  `json:"verdict,omitempty"`
	// Operations has the verdict for each operation on the row.
	Operations map[change.Op]Verdict `json:"operations,omitempty"`
	// Messages is what the sink would get for the row.
	Messages []Message `json:"messages,omitempty"`
	// Error is why no message could be made of the row.
	Error string   `json:"error,omitempty"`
	Notes []string `json:"notes,omitempty"`
}

// Reason is why a sink does not take a table.
type Reason string

// The reasons. Under Misfit, the rules do not fit the tables.
const (
	NotListed    Reason = "not_listed"
	Excluded     Reason = "excluded"
	Outbox       Reason = "outbox"
	Listener     Reason = "listener"
	NotPublished Reason = "not_published"
	Keyless      Reason = "keyless"
	Misfit       Reason = "misfit"
)

// Verdict says whether something reaches a sink.
type Verdict string

// The verdicts. Filtered is about this row and Never about any. Depends means that the row alone does not settle it.
const (
	Sent     Verdict = "sent"
	Filtered Verdict = "filtered"
	Never    Verdict = "never"
	Depends  Verdict = "depends"
	Fails    Verdict = "fails"
)

// Message is a message as a sink gets it, in a form that can be printed.
type Message struct {
	// ID and Time are those of the change. Only a tail has them.
	ID        string    `json:"id,omitempty"`
	Time      time.Time `json:"time,omitzero"`
	Operation change.Op `json:"operation"`
	Table     string    `json:"table"`
	// Key is a stream, subject, topic, key, index or table.
	Key        string `json:"key,omitempty"`
	DocumentID string `json:"document_id,omitempty"`
	// RecordKey and Headers are those of a broker's record.
	RecordKey string            `json:"record_key,omitempty"`
	Headers   map[string]string `json:"headers,omitempty"`
	// Payload is the event or the document. If what is sent is not JSON, then Bytes has that, and Payload is a readable form of it.
	Payload json.RawMessage `json:"payload,omitempty"`
	Bytes   []byte          `json:"payload_base64,omitempty"`
	// Notice says what becomes of a change that the sink would not get as it is shown, or not at once.
	Notice string `json:"notice,omitempty"`
}

// Document is what a sink holds of the row.
type Document struct {
	// Key is the document's key, index or table.
	Key   string        `json:"key"`
	ID    string        `json:"id"`
	State DocumentState `json:"state"`
	// Held is the document, with Hidden in each field that could show what the rules hide.
	Held json.RawMessage `json:"held,omitempty"`
	// Differences go from what is held to what would be sent.
	Differences []Difference `json:"differences,omitempty"`
	// Error is why the State is Unknown.
	Error  string `json:"error,omitempty"`
	Remedy string `json:"remedy,omitempty"`
}

// DocumentState compares what a sink holds with what it should.
type DocumentState string

// The states of a document. Missing, Stale and Extra are drift, as verification names it.
// Absent means that there is none and need be none, and Kept that there is one which the rules let stay as it is.
const (
	InStep  DocumentState = "in_step"
	Absent  DocumentState = "absent"
	Kept    DocumentState = "kept"
	Missing DocumentState = "missing"
	Stale   DocumentState = "stale"
	Extra   DocumentState = "extra"
	Unknown DocumentState = "unknown"
)

// Difference is one field that differs. From or To is nil where the field is lacking.
type Difference struct {
	// Field has dots between the keys that lead to it.
	Field string          `json:"field"`
	From  json.RawMessage `json:"from,omitempty"`
	To    json.RawMessage `json:"to,omitempty"`
}

// DeadLetter is a parked event of the row.
type DeadLetter struct {
	ID           string    `json:"id"`
	Operation    change.Op `json:"operation"`
	Error        string    `json:"error"`
	Attempts     int       `json:"attempts"`
	LastFailedAt time.Time `json:"last_failed_at"`
	// RetryAt is set while the relay is going to try again by itself.
	RetryAt *time.Time `json:"retry_at,omitempty"`
}

// Preview is the outcome under other rules.
type Preview struct {
	Outcome
	// Same is set if they treat the row just as the current rules do.
	Same bool `json:"same"`
	// Differences go from the current rules' first payload to theirs, if both have one.
	Differences []Difference `json:"differences,omitempty"`
}
