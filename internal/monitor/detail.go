package monitor

import (
	"context"
	"time"

	"github.com/walrelay/walrelay/internal/wiring"
	"github.com/walrelay/walrelay/internal/wording"
	"github.com/walrelay/walrelay/pkg/relay/backfill"
)

// Detail is the answer to GET /api/sink. Its errors and its rules can quote rows.
type Detail struct {
	Name string `json:"name"`
	// Documents says that the sink keeps documents, and so can be verified.
	Documents bool      `json:"documents"`
	Rules     []RuleSet `json:"rules"`
	// Errors has the latest failures, the newest first.
	Errors       []SinkError      `json:"errors"`
	Verification *Verification    `json:"verification,omitempty"`
	Indexes      []backfill.Index `json:"indexes"`
	// StoreError is set if the state store did not answer, so that Indexes is empty.
	StoreError string `json:"store_error,omitempty"`
}

// SinkError is a failure, which may have come several times in a row.
type SinkError struct {
	Error string    `json:"error"`
	First time.Time `json:"first_at"`
	Last  time.Time `json:"last_at"`
	Count int       `json:"count"`
}

// Detail says what Stats leaves out about a sink.
func (m *Monitor) Detail(ctx context.Context, name string, description wiring.Description) Detail {
	detail := Detail{
		Name:         name,
		Documents:    description.Documents,
		Rules:        ruleSets(description),
		Errors:       m.recentErrors(name),
		Verification: m.verifier.result(name),
		Indexes:      []backfill.Index{},
	}
	if !description.Documents {
		return detail
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	indexes, err := m.program.Backfill.Indexes(ctx, name)
	detail.StoreError = textOf(err)
	for _, index := range indexes {
		index.Note = wording.Text(index.Note)
		detail.Indexes = append(detail.Indexes, index)
	}
	return detail
}

func (m *Monitor) recentErrors(name string) []SinkError {
	all := []SinkError{}
	for _, sink := range m.program.Relay.Health().Sinks {
		if sink.Name != name {
			continue
		}
		for _, failure := range sink.RecentErrors {
			all = append(all, SinkError{
				Error: textOf(failure.Err),
				First: failure.First.UTC(),
				Last:  failure.Last.UTC(),
				Count: failure.Count,
			})
		}
	}
	return all
}
