package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
	"github.com/walrelay/walrelay/pkg/relay/internal/encode"
	"github.com/walrelay/walrelay/pkg/relay/internal/feed"
	"github.com/walrelay/walrelay/pkg/relay/internal/pipeline"
	"github.com/walrelay/walrelay/pkg/relay/internal/route"
	"github.com/walrelay/walrelay/pkg/relay/internal/schema"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
	"github.com/walrelay/walrelay/pkg/relay/internal/tables"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// TailOptions is relay.Tail.
type TailOptions struct {
	Tables       []string
	Slot, Plugin string
	Options      map[string]string
	// NewEncoder, if set, replaces the JSON envelope.
	NewEncoder func(*change.Table) route.Encoder
	Show       func(*sinks.Message) error
	Raw        func(plugin string, message []byte) error
}

// Tail shows changes as they are committed, until ctx is done.
func Tail(ctx context.Context, p *pipeline.Pipeline, options TailOptions) error {
	return unlessDone(ctx, tail(ctx, p, options))
}

// unlessDone drops the error that comes of ending a tail.
func unlessDone(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil
	}
	return err
}

func tail(ctx context.Context, p *pipeline.Pipeline, options TailOptions) error {
	view, err := p.Look(ctx)
	if err != nil {
		return err
	}
	shown, err := findTables(ctx, view.Catalog, options.Tables)
	if err != nil {
		return err
	}
	// A tail keeps no state, so it knows nothing of the tables' past.
	known := pipeline.Knowledge{
		Watcher: tables.Knowing(p.NewPublisher(view.Catalog), nil),
		Tracker: schema.NewTracker(map[uint32]state.Shape{}, p.Destinations.Routed),
	}
	return p.Source.Tail(ctx, view, source.TailRequest{
		Slot:    options.Slot,
		Plugin:  options.Plugin,
		Options: options.Options,
		Tables:  shown,
		Known:   known,
		Show:    newPrinter(options, shown).print,
		Raw:     options.Raw,
	})
}

// findTables returns the named tables, each once. It returns nil if none is named.
func findTables(ctx context.Context, database *catalog.Catalog, names []string) (found []catalog.TableInfo, err error) {
	all, err := database.Tables(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		at := slices.IndexFunc(all, func(table catalog.TableInfo) bool { return table.IsRoot() && route.Names(table.TableName, name) })
		if at < 0 {
			return nil, fmt.Errorf("%q is not a table's name: write schema.table, in its own case, and name a partition's root", name)
		}
		if !hasTable(found, all[at].ID) {
			found = append(found, all[at])
		}
	}
	return found, nil
}

func hasTable(tables []catalog.TableInfo, id uint32) bool {
	return slices.ContainsFunc(tables, func(table catalog.TableInfo) bool { return table.ID == id })
}

// printer encodes the events that a tail shows.
type printer struct {
	// shown is nil for all tables.
	shown    []catalog.TableInfo
	show     func(*sinks.Message) error
	encoders *feed.TableCache[route.Encoder]
	message  sinks.Message
}

func newPrinter(options TailOptions, shown []catalog.TableInfo) *printer {
	newEncoder := options.NewEncoder
	if newEncoder == nil {
		newEncoder = func(table *change.Table) route.Encoder { return encode.Compile(table) }
	}
	return &printer{shown: shown, show: options.Show, encoders: feed.NewTableCache(newEncoder)}
}

func (p *printer) print(event *change.Event) error {
	wanted := p.shown == nil || hasTable(p.shown, event.Table.ID)
	if !wanted || source.IsOwn(event.Table.TableName) {
		return nil
	}
	encoder := *p.encoders.Get(event.Table)
	p.message.Event = *event
	p.message.Payload = encoder.AppendEvent(p.message.Payload[:0], event)
	return p.show(&p.message)
}
