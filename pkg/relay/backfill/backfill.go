// Package backfill sends a table's existing rows to the sinks, through a
// streaming relay, with no long snapshot and no lock but SELECT's own.
//
// A request is a row in the state store. Any number of jobs work off requests
// together, and need to know nothing about the sinks.
package backfill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/login"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
	"github.com/walrelay/walrelay/pkg/relay/internal/chunk"
	"github.com/walrelay/walrelay/pkg/relay/internal/route"
	"github.com/walrelay/walrelay/pkg/relay/internal/source/open"
)

// The reasons for a refusal.
var (
	ErrNoRelay      = chunk.ErrNoRelay
	ErrUnknownTable = errors.New("the relay knows no such table")
	ErrRefused      = errors.New("it cannot be backfilled")
	// ErrUnknownBackfill means that Status lists no backfill with the ID.
	ErrUnknownBackfill = errors.New("no backfill has that id, or a later one has taken its place: list the backfills again")
)

// Config names a pipeline, as its relay's config does.
type Config struct {
	DatabaseURL, PrimaryURL, StateDatabaseURL, Slot string
	// Login, if set, supplies the credentials of each connection.
	Login login.Hook
	// Stage, if set, is where chunks are staged in place of the state store.
	Stage  state.Stage
	Logger *slog.Logger
}

// Client makes, watches and works off a pipeline's requests.
type Client struct {
	source  catalog.Pools
	sender  *chunk.Sender
	store   *state.Store
	catalog *catalog.Catalog
	log     *slog.Logger
}

// New returns a client for the pipeline. It checks config, and does not connect.
func New(config Config) (*Client, error) {
	source, err := catalog.OpenPools(config.DatabaseURL, config.PrimaryURL, config.Login)
	if err != nil {
		return nil, err
	}
	slot := cmp.Or(config.Slot, "cdc_demo_slot")
	store, err := state.Open(cmp.Or(config.StateDatabaseURL, config.PrimaryURL, config.DatabaseURL), slot, config.Login)
	if err != nil {
		source.Close()
		return nil, fmt.Errorf("StateDatabaseURL: %w", err)
	}
	return &Client{
		source:  source,
		sender:  open.NewSender(source, store, config.Stage, slot),
		store:   store,
		catalog: source.NewCatalog(),
		log:     cmp.Or(config.Logger, slog.Default()),
	}, nil
}

// Close releases the connections.
func (c *Client) Close() {
	c.source.Close()
	c.store.Close()
}

// Request says what to backfill.
type Request struct {
	// Tables are "schema.table", or a name in public. None means every table that a sink takes.
	Tables []string
	// Sink, if set, is the only one to get the rows.
	Sink string
	// Where, if set, is an SQL condition that the rows must meet.
	Where string
}

// Request queues a backfill of each table, or of none if it refuses one of them. A table whose backfill is already
// queued or running is left alone, and listed in busy. If the state store fails, queued lists what was stored before.
func (c *Client) Request(ctx context.Context, request Request) (queued, busy []string, err error) {
	// Without a relay there may be no tables to choose from, and the missing relay is the better reason.
	if _, err := c.sender.Publications(ctx); err != nil {
		return nil, nil, err
	}
	tables, err := c.choose(ctx, request)
	if err != nil {
		return nil, nil, err
	}
	var sinks []string
	if request.Sink != "" {
		sinks = []string{request.Sink}
	}
	return c.queue(ctx, tables, sinks, request.Where)
}

// queue stores a backfill of each table. If sinks is nil, each goes to every sink that takes it.
func (c *Client) queue(ctx context.Context, tables []state.KnownTable, sinks []string, where string) (queued, busy []string, err error) {
	publications, err := c.sender.Publications(ctx)
	if err != nil {
		return nil, nil, err
	}
	if where != "" {
		for _, table := range tables {
			if err := c.checkCondition(ctx, table, publications, where); err != nil {
				return nil, nil, err
			}
		}
	}
	gaps, err := c.store.TableGaps(ctx)
	if err != nil {
		return nil, nil, err
	}

	defects, err := c.store.DefectsIfAny(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, table := range tables {
		added, err := c.request(ctx, backfillOf(table, sinks, where, gaps), defects)
		if err != nil {
			return queued, busy, err
		}
		if added {
			queued = append(queued, table.String())
		} else {
			busy = append(busy, table.String())
		}
	}
	return queued, busy, nil
}

// request stores a backfill, and makes it fit to mend the defects of the sinks that get every row from it.
func (c *Client) request(ctx context.Context, b state.Backfill, defects map[state.CopyID]*state.Defect) (added bool, err error) {
	var wrongSince time.Time
	for _, sink := range b.Sinks {
		d := defects[state.CopyID{Sink: sink, TableID: b.TableID}]
		if d == nil || b.Where != "" {
			continue
		}
		if d.NoticedAt.After(wrongSince) {
			wrongSince = d.NoticedAt
		}
		if d.NeedsPruning() && !slices.Contains(b.Prune, sink) {
			b.Prune = append(b.Prune, sink)
		}
	}
	return c.store.RequestBackfillAfter(ctx, b, wrongSince)
}

// checkCondition returns an error unless where is a condition on the table.
func (c *Client) checkCondition(ctx context.Context, table state.KnownTable, publications []string, where string) error {
	reading, err := c.catalog.Reading(ctx, table, publications)
	if errors.Is(err, catalog.ErrKeyless) {
		return nil // A job will skip the table, and record why.
	}
	if err != nil {
		return err
	}
	return c.catalog.CheckCondition(ctx, reading, where)
}

// backfillOf returns a table's backfill for a request. Only a backfill of every row into every sink closes the table's gap.
func backfillOf(table state.KnownTable, sinks []string, where string, gaps []state.TableGap) state.Backfill {
	b := state.Backfill{Table: table.TableName, TableID: table.ID, Sinks: readersOf(table), Where: where}
	if sinks != nil {
		b.Sinks = sinks
		return b
	}
	hasGap := slices.ContainsFunc(gaps, func(gap state.TableGap) bool { return gap.Table == table.TableName })
	if hasGap && where == "" {
		b.Prune = table.DocumentSinks()
		b.ClosesGap = true
		b.AwaitWriters = true
	}
	return b
}

// readersOf lists, in order, the sinks that take a table's READ events.
func readersOf(table state.KnownTable) []string { return slices.Sorted(maps.Keys(table.Readers)) }

// choose returns the tables that a request covers. A table that cannot be backfilled is an error only if the request names it.
func (c *Client) choose(ctx context.Context, request Request) ([]state.KnownTable, error) {
	known, err := c.store.Tables(ctx)
	if err != nil {
		return nil, err
	}
	tables, err := route.Select(known, request.Tables)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnknownTable, err)
	}
	var chosen []state.KnownTable
	for _, table := range tables {
		if goesTo(table, request.Sink) {
			chosen = append(chosen, table)
		} else if len(request.Tables) > 0 {
			return nil, refusal(table, request.Sink)
		}
	}
	if len(chosen) == 0 && request.Sink != "" {
		return nil, fmt.Errorf("no sink named %q takes any table's READ events, so %w: check its name, its tables and its filter",
			request.Sink, ErrRefused)
	}
	return chosen, nil
}

// goesTo reports whether a sink takes the table's READ events. If sink is "", any sink will do.
func goesTo(table state.KnownTable, sink string) bool {
	if sink == "" {
		return len(table.Readers) > 0
	}
	_, takes := table.Readers[sink]
	return takes
}

// refusal says why a table does not go to a sink.
func refusal(table state.KnownTable, sink string) error {
	switch {
	case table.Membership == "":
		return fmt.Errorf("table %s is not in the publication, so %w", table.TableName, ErrRefused)
	case len(table.Readers) == 0:
		return fmt.Errorf("no sink takes the rows of %s, so %w: check the `Destination.Rules`, "+
			"whose filters and operations must let READ through, and `Config.ExcludedTables`", table.TableName, ErrRefused)
	default:
		return fmt.Errorf("sink %q does not take %s, or its filter leaves out READ events, so %w there: the sinks that take those are %q",
			sink, table.TableName, ErrRefused, readersOf(table))
	}
}

// Status lists the active backfills, and each table's latest.
func (c *Client) Status(ctx context.Context) ([]state.Backfill, error) {
	if exists, err := c.store.Exists(ctx); err != nil || !exists {
		return nil, err
	}
	backfills, err := c.store.Backfills(ctx)
	if err != nil {
		return backfills, err
	}
	return backfills, c.store.DescribeParked(ctx, backfills)
}

// Cancel ends the active and the failed backfills of the tables, or of all if none is named, and lists them.
// It also ends the rebuilds of their indexes.
func (c *Client) Cancel(ctx context.Context, tables ...string) (canceled []string, err error) {
	canceled, err = c.cancelRebuilds(ctx, tables)
	if err != nil {
		return canceled, err
	}
	backfills, err := c.Status(ctx)
	if err != nil {
		return canceled, err
	}
	for _, b := range backfills {
		named := slices.ContainsFunc(tables, func(name string) bool { return route.Names(b.Table, name) })
		chosen := named || len(tables) == 0
		if !chosen || !canBeEnded(b) {
			continue
		}
		if err := c.store.EndBackfill(ctx, b.ID, state.Canceled, ""); err != nil {
			return canceled, err
		}
		canceled = append(canceled, b.Table.String())
	}
	return canceled, nil
}

// canBeEnded is for after a backfill's rebuild has been canceled. A rebuild that is active even so is being swapped.
func canBeEnded(b state.Backfill) bool {
	if b.Active() {
		return b.Rebuild == ""
	}
	return b.State == state.Failed
}
