package backfill

import (
	"context"
	"maps"
	"slices"
	"time"
)

// Index is one of a sink's indexes, with its latest rebuild.
type Index struct {
	Name   string   `json:"name"`
	Tables []string `json:"tables"`
	// Rebuild is "" if there has been none. Otherwise it is pending, opening, filling or swapping
	// while one is under way, held while one is needed and waits to be asked for, or done, canceled or failed.
	Rebuild string `json:"rebuild,omitempty"`
	// Since is when the rebuild was requested, and Note why it is held up or has failed.
	Since time.Time `json:"since,omitzero"`
	Note  string    `json:"note,omitempty"`
}

// Indexes lists by name those of a sink's indexes that the relay has recorded.
func (c *Client) Indexes(ctx context.Context, sink string) ([]Index, error) {
	ledger, err := c.store.Ledger(ctx)
	if err != nil {
		return nil, err
	}
	tables := map[string][]string{}
	for _, copied := range ledger.Copies {
		if name := copied.Basis.Index; copied.Sink == sink && name != "" && !copied.Away {
			tables[name] = append(tables[name], copied.Table.String())
		}
	}
	var indexes []Index
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		index := Index{Name: name, Tables: distinct(tables[name])}
		for _, r := range ledger.Rebuilds {
			if r.Sink == sink && r.Index == name {
				index.Rebuild = r.State
				index.Since = r.Since.UTC()
				index.Note = r.Note
			}
		}
		indexes = append(indexes, index)
	}
	return indexes, nil
}
