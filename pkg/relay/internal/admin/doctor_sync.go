package admin

import (
	"context"
	"fmt"
	"time"

	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/health"
	"github.com/walrelay/walrelay/pkg/relay/internal/checklist"
	"github.com/walrelay/walrelay/pkg/relay/internal/resync"
)

// checkSync reports the sinks' copies that are out of step, and those that deploying these settings would put out of step.
func (d *doctor) checkSync(ctx context.Context) {
	if d.checkpoint.Source == nil {
		return
	}
	ledger, err := d.pipeline.Store.Ledger(ctx)
	if err != nil {
		d.list.AddError(err, "tables", "check `Config.StateDatabaseURL`")
		return
	}
	if len(ledger.Copies) == 0 {
		return
	}
	d.listCopies(judgeCopies(ledger, d.checkpoint))

	prospects, err := d.preview(ctx, ledger)
	if err != nil {
		d.list.Add(checklist.Warn, "tables", "what these settings would resync is unknown: "+err.Error(), "mend what failed above")
		return
	}
	for _, p := range prospects {
		name := fmt.Sprintf("%s in %s", p.Table, p.Sink)
		if p.Hold == "" {
			d.list.Add(checklist.Warn, name, fmt.Sprintf("these settings will resync about %d rows: %s", p.Rows, p.Cause), "")
			continue
		}
		detail := fmt.Sprintf("these settings will leave about %d rows stale: %s, and %s", p.Rows, p.Cause, p.Hold)
		d.list.Add(checklist.Warn, name, detail, "once they are deployed, "+p.Remedy)
	}
}

func (d *doctor) listCopies(copies []health.Copy) {
	var inSync int
	for _, c := range copies {
		name := fmt.Sprintf("%s in %s", c.Table, c.Sink)
		detail := fmt.Sprintf("%s since %s: %s", c.State, c.Since.UTC().Format(time.RFC3339), c.Explain())
		switch {
		case c.Gap: // The check of the store, or of the sink, has reported it.
		case c.State == health.Stale:
			d.list.Add(checklist.Fail, name, detail, c.Remedy)
		case c.State == health.Syncing:
			d.list.Add(checklist.Warn, name, detail, "")
		default:
			inSync++
		}
	}
	d.list.Pass("tables", fmt.Sprintf("%d of the sinks' %d tables are in_sync", inSync, len(copies)))
}

func (d *doctor) preview(ctx context.Context, ledger state.Ledger) ([]resync.Prospect, error) {
	view, err := d.pipeline.Look(ctx)
	if err != nil {
		return nil, err
	}
	history, err := d.pipeline.RecallTables(ctx, view.Catalog)
	if err != nil {
		return nil, err
	}
	return resync.Preview(ctx, d.pipeline, history, d.checkpoint.Source.PublicationNames(), ledger)
}
