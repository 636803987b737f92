package dlq

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/encode"
	"github.com/walrelay/walrelay/pkg/relay/internal/parked"
)

// Entry is a parked event and why it failed.
type Entry struct {
	// ID is "<sink>:<event id>".
	ID        string `json:"id"`
	Sink      string `json:"sink"`
	Schema    string `json:"schema"`
	Table     string `json:"table"`
	Operation string `json:"operation"`
	LSN       string `json:"lsn"`
	Error     string `json:"error"`
	// Key names the row, after masks, as in "tenant=7, id=42". It is "" if the table has no key, or Event is nil.
	Key string `json:"key,omitempty"`
	// Attempts counts every failed delivery, and Retries those of them that a Retry made.
	Attempts      int       `json:"attempts"`
	Retries       int       `json:"retries"`
	FirstFailedAt time.Time `json:"first_failed_at"`
	LastFailedAt  time.Time `json:"last_failed_at"`
	// Event is nil if it was left out for its size.
	Event *Event `json:"event"`
	// Bytes is about the event's size.
	Bytes int `json:"bytes"`
}

// Event is the masked event. Its JSON has the Go names, as GTC's does.
type Event struct {
	ID, Operation, Schema, Table string
	OldData, NewData             json.RawMessage
	UnchangedToastColumns        []string
	Metadata                     struct {
		LSN           string
		TransactionID uint32
		Timestamp     time.Time
	}
}

func entryOf(d state.DeadLetter) Entry {
	entry := Entry{
		ID:            d.ID(),
		Sink:          d.Sink,
		Schema:        d.Table.Schema,
		Table:         d.Table.Name,
		Operation:     string(d.Op),
		LSN:           d.LSN.String(),
		Error:         d.Error,
		Attempts:      d.Attempts,
		Retries:       d.Retries,
		FirstFailedAt: d.FirstFailedAt.UTC(),
		LastFailedAt:  d.LastFailedAt.UTC(),
		Bytes:         d.Size,
	}
	stored, err := parked.Decode(d.Content)
	if err != nil {
		return entry // Its content was left out, or cannot be read.
	}
	entry.Key = keyOf(stored)
	entry.Event = eventOf(d, stored)
	return entry
}

// keyOf names an event's row. It cuts long values short, since a key is there to be read.
func keyOf(stored *parked.Event) string {
	var parts []string
	for _, column := range stored.Table.Key {
		for _, row := range []change.Row{stored.New, stored.Old} {
			if column >= 0 && column < len(row) && row[column].State == change.Present {
				parts = append(parts, fmt.Sprintf("%s=%.100s", stored.Table.Columns[column].Name, row[column].Text))
				break
			}
		}
	}
	return strings.Join(parts, ", ")
}

func eventOf(d state.DeadLetter, stored *parked.Event) *Event {
	encoder := encode.Compile(stored.Table)
	event := &Event{
		ID:        d.EventID,
		Operation: string(d.Op),
		Schema:    d.Table.Schema,
		Table:     d.Table.Name,
		OldData:   rowJSON(encoder, stored.Old),
		NewData:   rowJSON(encoder, stored.New),
	}
	event.Metadata.LSN = d.LSN.String()
	event.Metadata.TransactionID = stored.XID
	event.Metadata.Timestamp = stored.CommitTime.UTC()
	for i, value := range stored.New {
		if value.State == change.Absent {
			event.UnchangedToastColumns = append(event.UnchangedToastColumns, stored.Table.Columns[i].Name)
		}
	}
	return event
}

// rowJSON encodes a row. A row that is nested more deeply than encoding/json allows becomes a string of its JSON.
func rowJSON(encoder *encode.Encoder, row change.Row) json.RawMessage {
	text := encoder.AppendRow(nil, row)
	if !json.Valid(text) {
		return encode.String(nil, text)
	}
	return text
}

// weight estimates the size of the entry's JSON, erring on the large side.
func (e Entry) weight() int {
	size := 1000 + 2*len(e.Error) + 2*len(e.Key)
	if e.Event != nil {
		size += len(e.Event.OldData) + len(e.Event.NewData) + 70*len(e.Event.UnchangedToastColumns)
	}
	return size
}
