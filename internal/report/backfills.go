// Package report holds the shapes that the API and the commands share.
package report

import (
	"fmt"
	"strings"
	"time"

	"github.com/walrelay/walrelay/internal/wording"
	"github.com/walrelay/walrelay/pkg/state"
)

// Backfill is one table's backfill.
type Backfill struct {
	Schema        string     `json:"schema"`
	Table         string     `json:"table"`
	State         string     `json:"state"`
	Sinks         []string   `json:"sinks"`
	Rebuild       string     `json:"rebuild,omitempty"`
	RowsCopied    int64      `json:"rows_copied"`
	RowsEstimated int64      `json:"rows_estimated"`
	StartedAt     *time.Time `json:"started_at,omitempty"`
	CompletedAt   *time.Time `json:"completed_at,omitempty"`
	Error         string     `json:"error,omitempty"`
	ID            int64      `json:"id"`
	// Where is the condition that limits the rows.
	Where string `json:"where,omitempty"`
	// Parked counts the dead letters that it has left, and ParkedError is the newest one's error.
	Parked      int    `json:"parked,omitempty"`
	ParkedError string `json:"parked_error,omitempty"`
}

// Backfills returns the answer to GET /backfill.
// An error or a condition can quote a row, so they are included only on request.
func Backfills(backfills []state.Backfill, withErrors bool) map[string][]Backfill {
	tables := []Backfill{}
	for _, b := range backfills {
		// The reason for skipping a table never quotes a row.
		mayQuoteRow := b.Error != "" && b.State != state.Skipped
		if mayQuoteRow && !withErrors {
			b.Error = "see backfill-job status"
		}
		if b.Where != "" && !withErrors {
			b.Where = "(hidden)"
		}
		if !withErrors {
			b.ParkedError = ""
		}
		tables = append(tables, Backfill{
			Schema:        b.Table.Schema,
			Table:         b.Table.Name,
			State:         b.State,
			Sinks:         b.Sinks,
			Rebuild:       b.Rebuild,
			RowsCopied:    b.Rows,
			RowsEstimated: b.Estimate,
			StartedAt:     b.StartedAt,
			CompletedAt:   b.CompletedAt,
			Error:         wording.Text(b.Error),
			ID:            b.ID,
			Where:         b.Where,
			Parked:        b.Parked,
			ParkedError:   wording.Text(b.ParkedError),
		})
	}
	return map[string][]Backfill{"tables": tables}
}

// BackfillRows returns a heading, and a row of cells for each backfill.
func BackfillRows(backfills []state.Backfill) [][]any {
	rows := [][]any{{"TABLE", "STATE", "ROWS", "SINKS", "NOTE"}}
	for _, b := range backfills {
		copied := fmt.Sprint(b.Rows)
		if b.Active() && b.Estimate > b.Rows {
			copied += fmt.Sprint(" of about ", b.Estimate)
		}
		rows = append(rows, []any{b.Table, b.State, copied, strings.Join(b.Sinks, ","), noteOf(b)})
	}
	return rows
}

func noteOf(b state.Backfill) string {
	switch {
	case b.Rebuild == "":
		return wording.Text(b.Error)
	case b.Error == "":
		return "rebuild of index " + b.Rebuild
	default:
		return "rebuild of index " + b.Rebuild + ": " + wording.Text(b.Error)
	}
}
