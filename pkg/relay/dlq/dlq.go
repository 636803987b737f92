// Package dlq triages the events that a relay has parked. It works through the
// state store, so it needs no running relay, except to retry into a document sink.
package dlq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/login"
	"github.com/walrelay/walrelay/pkg/relay/internal/route"
)

// ErrNotFound means that no entry has the id.
var ErrNotFound = errors.New("dead-letter entry not found")

// ErrUnknownSink means that a Filter names a sink that the pipeline never had.
var ErrUnknownSink = errors.New("there is no sink named")

// Config names a pipeline, as its relay's config does.
type Config struct {
	// StateDatabaseURL is where the state store lives, which may be the source.
	StateDatabaseURL, Slot string
	// Login, if set, supplies the credentials of each connection.
	Login login.Hook
	// Redeliver is needed only to retry. It is usually a Relay's Redeliver.
	Redeliver func(ctx context.Context, entries []state.DeadLetter, outcome func(state.DeadLetter, error) error) error
	// Backoff is how long after a failure an entry is due. It doubles with each failed retry. The default is 1m.
	Backoff time.Duration
	// MaxRetries is how many retries an entry may have had before it is never due again. The default is 8.
	MaxRetries int
}

// Queue is a pipeline's dead letters. It is safe for concurrent use.
type Queue struct {
	config Config
	store  *state.Store
}

// New returns the pipeline's queue. It checks config, and does not connect.
func New(config Config) (*Queue, error) {
	config.Slot = cmp.Or(config.Slot, "cdc_demo_slot")
	config.Backoff = cmp.Or(config.Backoff, time.Minute)
	config.MaxRetries = cmp.Or(config.MaxRetries, 8)
	store, err := state.Open(config.StateDatabaseURL, config.Slot, config.Login)
	if err != nil {
		return nil, fmt.Errorf("StateDatabaseURL: %w", err)
	}
	return &Queue{config: config, store: store}, nil
}

// Close releases the connections.
func (q *Queue) Close() { q.store.Close() }

// Filter chooses entries. Its zero value chooses all, and each field narrows it.
type Filter struct {
	ID, Sink string
	// Table is "schema.table", or a name in public.
	Table string
	// Due keeps the entries that have waited out their backoff.
	Due bool
}

// noID is an id that no entry has.
const noID = "?"

// selection checks a filter, and puts it in the store's terms.
func (q *Queue) selection(ctx context.Context, f Filter) (state.Selection, error) {
	checkpoint, err := q.store.CheckpointIfAny(ctx)
	if err != nil {
		return state.Selection{}, err
	}
	if checkpoint.History == "" {
		return state.Selection{}, fmt.Errorf("no relay has run with slot %q: check `Config.Slot` and `Config.StateDatabaseURL`",
			q.config.Slot)
	}

	which := state.Selection{ID: f.ID, Sink: f.Sink}
	if text := f.ID + f.Sink; strings.ContainsRune(text, 0) || !utf8.ValidString(text) {
		which = state.Selection{ID: noID} // The server would refuse such text, so no entry has it.
	}
	if _, hasCursor := checkpoint.Cursors[f.Sink]; f.Sink != "" && !hasCursor {
		// A sink that has been forgotten may still have entries.
		entries, _, err := q.store.CountDeadLetters(ctx, which)
		if err != nil {
			return state.Selection{}, err
		}
		if entries == 0 {
			sinks := slices.Sorted(maps.Keys(checkpoint.Cursors))
			return state.Selection{}, fmt.Errorf("%w %q: the sinks are %q", ErrUnknownSink, f.Sink, sinks)
		}
	}
	if f.Due {
		which.Backoff = q.config.Backoff
		which.MaxRetries = q.config.MaxRetries
	}
	if f.Table != "" {
		table, err := q.findTable(ctx, f.Table)
		if err != nil {
			return state.Selection{}, err
		}
		which.Table = &table
	}
	return which, nil
}

// findTable finds the table that name means among those that have entries.
// If there is none it returns the zero name, which selects no entry.
func (q *Queue) findTable(ctx context.Context, name string) (change.TableName, error) {
	var found, none change.TableName
	groups, err := q.store.DeadLetterGroups(ctx, state.Selection{})
	if err != nil {
		return none, err
	}
	for _, g := range groups {
		if !route.Names(g.Table, name) {
			continue
		}
		if found != none && found != g.Table {
			return none, fmt.Errorf("%q could be several tables: put the schema in double quotes", name)
		}
		found = g.Table
	}
	return found, nil
}

// Page is some entries, the newest first.
type Page struct {
	Entries []Entry `json:"entries"`
	Total   int     `json:"total"`
	// Next, if set, is the cursor of the following page.
	Next int64 `json:"next,omitempty"`
	// Cursor gives this page again, whatever is parked meanwhile. Newer counts the entries that come before the page.
	Cursor int64 `json:"cursor,omitempty"`
	Newer  int   `json:"newer,omitempty"`
}

// List returns up to limit entries from a cursor, which is 0 at first. A page
// ends early at about a megabyte, and leaves out the events that are very large.
func (q *Queue) List(ctx context.Context, f Filter, limit int, cursor int64) (Page, error) {
	const pageBytes, largestEvent = 1 << 20, 128 << 10
	page := Page{Entries: []Entry{}}
	which, err := q.selection(ctx, f)
	if err != nil {
		return page, err
	}
	page.Total, _, err = q.store.CountDeadLetters(ctx, which)
	if err != nil {
		return page, err
	}
	which.Before = cursor
	stored, err := q.store.DeadLetters(ctx, which, state.Page{Entries: limit, Bytes: pageBytes, Largest: largestEvent, NewestFirst: true})
	if err != nil || len(stored) == 0 {
		return page, err
	}

	// The size is checked again, because escapes can make an event larger than it is stored.
	size := 0
	for _, d := range stored {
		entry := entryOf(d)
		page.Entries = append(page.Entries, entry)
		which.Before = d.Sequence
		size += entry.weight()
		if size >= pageBytes {
			break
		}
	}

	older, _, err := q.store.CountDeadLetters(ctx, which)
	if err != nil {
		return page, err
	}
	page.Cursor = stored[0].Sequence + 1
	if cursor != 0 {
		page.Newer = max(0, page.Total-older-len(page.Entries))
	}
	if older > 0 {
		page.Next = which.Before
	}
	return page, nil
}

// Get returns an entry, with its event whatever the size.
func (q *Queue) Get(ctx context.Context, id string) (Entry, error) {
	which, err := q.selection(ctx, Filter{ID: cmp.Or(id, noID)})
	if err != nil {
		return Entry{}, err
	}
	stored, err := q.store.DeadLetters(ctx, which, state.Page{Entries: 1, Bytes: 1, NewestFirst: true})
	if err != nil {
		return Entry{}, err
	}
	if len(stored) == 0 {
		return Entry{}, ErrNotFound
	}
	return entryOf(stored[0]), nil
}

// Stats groups entries by cause.
type Stats struct {
	Total  int            `json:"total"`
	BySink map[string]int `json:"by_sink"`
	// Groups holds the 200 largest groups.
	Groups []Group `json:"groups"`
	// ByTable has, for each sink's table, the sum of all of its groups. The cause and the example are those of the largest.
	ByTable []Group `json:"-"`
}

// Group is the entries of one sink and table that failed in the same way.
type Group struct {
	Sink          string    `json:"sink"`
	Schema        string    `json:"schema"`
	Table         string    `json:"table"`
	Cause         string    `json:"cause"`
	Entries       int       `json:"entries"`
	ExampleID     string    `json:"example_id"`
	ExampleError  string    `json:"example_error"`
	FirstFailedAt time.Time `json:"first_failed_at"`
	LastFailedAt  time.Time `json:"last_failed_at"`
}

// Stats counts the chosen entries, by sink and by cause.
func (q *Queue) Stats(ctx context.Context, f Filter) (Stats, error) {
	const mostGroups = 200
	stats := Stats{BySink: map[string]int{}, Groups: []Group{}}
	which, err := q.selection(ctx, f)
	if err != nil {
		return stats, err
	}
	groups, err := q.store.DeadLetterGroups(ctx, which)
	if err != nil {
		return stats, err
	}
	for _, g := range groups {
		stats.Total += g.Entries
		stats.BySink[g.Sink] += g.Entries
		if len(stats.Groups) < mostGroups {
			stats.Groups = append(stats.Groups, groupOf(g))
		}
	}
	stats.ByTable = sumByTable(groups)
	return stats, nil
}

// sumByTable is given the largest groups first.
func sumByTable(groups []state.Group) (sums []Group) {
	type pair struct {
		sink  string
		table change.TableName
	}
	places := map[pair]int{}
	for _, g := range groups {
		at, found := places[pair{g.Sink, g.Table}]
		if !found {
			places[pair{g.Sink, g.Table}] = len(sums)
			sums = append(sums, groupOf(g))
			continue
		}
		sum := &sums[at]
		sum.Entries += g.Entries
		if g.FirstFailedAt.Before(sum.FirstFailedAt) {
			sum.FirstFailedAt = g.FirstFailedAt.UTC()
		}
		if g.LastFailedAt.After(sum.LastFailedAt) {
			sum.LastFailedAt = g.LastFailedAt.UTC()
		}
	}
	return sums
}

// Redelivered counts, for each sink, the entries that any handler's retry has ever delivered.
func (q *Queue) Redelivered(ctx context.Context) (map[string]int64, error) {
	retries, err := q.store.Retries(ctx)
	counts := map[string]int64{}
	for _, ofSink := range retries {
		counts[ofSink.Sink] = ofSink.Succeeded
	}
	return counts, err
}

func groupOf(g state.Group) Group {
	return Group{
		Sink:          g.Sink,
		Schema:        g.Table.Schema,
		Table:         g.Table.Name,
		Cause:         g.Cause,
		Entries:       g.Entries,
		ExampleID:     g.ExampleID,
		ExampleError:  g.ExampleError,
		FirstFailedAt: g.FirstFailedAt.UTC(),
		LastFailedAt:  g.LastFailedAt.UTC(),
	}
}

// Discard deletes entries, and counts them. Their sinks never get those events.
func (q *Queue) Discard(ctx context.Context, f Filter) (int, error) {
	which, err := q.selection(ctx, f)
	if err != nil {
		return 0, err
	}
	n, err := q.store.DiscardDeadLetters(ctx, which)
	if err != nil {
		return n, err
	}
	if n == 0 && f.ID != "" {
		return 0, ErrNotFound
	}
	return n, nil
}
