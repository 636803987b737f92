package admin

import (
	"context"
	"fmt"
	"slices"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/explain"
	"github.com/walrelay/walrelay/pkg/relay/internal/parked"
	"github.com/walrelay/walrelay/pkg/relay/internal/route"
)

// An event's row is known only from its content, so a table's entries are read one by one. These bound that, and the answer.
const (
	mostPagesSearched = 20
	mostEntriesShown  = 20
)

var searchedPage = state.Page{Entries: 1000, Bytes: 8 << 20, Largest: 8 << 20, NewestFirst: true}

// parkedSearch looks for one row among one sink's dead letters.
type parkedSearch struct {
	subject *subject
	// maskedKey has the key's columns as the sink's masks leave them, as far as those keep rows apart.
	maskedKey map[string]string
	// documentID is "" for an event sink.
	documentID string

	found []explain.DeadLetter
	// unclear counts the entries that may be any row's.
	unclear int
}

// addDeadLetters lists the row's entries, the newest first. trial may be nil, since entries outlast the rules that they were parked under.
func (e *explanation) addDeadLetters(ctx context.Context, sink *explain.Sink, trial *route.Trial) {
	if !e.hasStore || e.subject.key == nil {
		return
	}
	search := &parkedSearch{subject: e.subject}
	if trial != nil {
		search.maskedKey = trial.MaskedKey(e.subject.key)
	}
	if sink.Document != nil {
		search.documentID = sink.Document.ID
	}
	note := func(format string, args ...any) { sink.Notes = append(sink.Notes, fmt.Sprintf(format, args...)) }
	for _, name := range e.subject.known.Names {
		whole, err := search.run(ctx, e.current.pipeline.Store, state.Selection{Sink: sink.Name, Table: &name, Waiting: true})
		if err != nil {
			note("its dead letters are unknown: %v", err)
			break
		}
		if !whole {
			note("only the newest dead letters of %s were searched: `relay dlq list` has them all", name)
		}
	}
	if search.unclear > 0 {
		note("the masks or the size of %d of the table's dead letters hide which row they are of: see `relay dlq list`", search.unclear)
	}
	if len(search.found) > mostEntriesShown {
		note("the row has %d dead letters, of which the newest %d are shown", len(search.found), mostEntriesShown)
	}
	sink.DeadLetters = search.found[:min(len(search.found), mostEntriesShown)]
}

// run reports whether it has looked at all of the selection.
func (s *parkedSearch) run(ctx context.Context, store *state.Store, which state.Selection) (whole bool, _ error) {
	for range mostPagesSearched {
		entries, err := store.DeadLetters(ctx, which, searchedPage)
		if err != nil || len(entries) == 0 {
			return true, err
		}
		for _, entry := range entries {
			s.consider(entry)
			which.Before = entry.Sequence
		}
	}
	return false, nil
}

func (s *parkedSearch) consider(entry state.DeadLetter) {
	event, err := parked.Decode(entry.Content)
	if err != nil {
		s.unclear++
		return
	}
	isItsDocument := func(d parked.Document) bool { return d.ID != "" && d.ID == s.documentID }
	isOurs := slices.ContainsFunc(event.Documents, isItsDocument)
	key := s.keyAsParked(event)
	if !isOurs && key == nil && event.Documents == nil {
		s.unclear++
	}
	if !isOurs && !hasKey(event.Old, key) && !hasKey(event.New, key) {
		return
	}
	s.found = append(s.found, explain.DeadLetter{
		ID:           entry.ID(),
		Operation:    entry.Op,
		Error:        entry.Error,
		Attempts:     entry.Attempts,
		LastFailedAt: entry.LastFailedAt.UTC(),
		RetryAt:      entry.RetryAt,
	})
}

// keyAsParked returns the texts that the row's key would have in an event, by their places. It returns nil if that cannot be told.
func (s *parkedSearch) keyAsParked(event *parked.Event) map[int]string {
	key := map[int]string{}
	for _, i := range s.subject.table.Key {
		name := s.subject.table.Columns[i].Name
		text, isKnown := string(s.subject.key[i].Text), true
		if slices.Contains(event.Altered(), name) {
			text, isKnown = s.maskedKey[name]
		}
		at := event.Table.ColumnIndex(name)
		if at < 0 || !isKnown {
			return nil
		}
		key[at] = text
	}
	return key
}

func hasKey(row change.Row, key map[int]string) bool {
	if row == nil || key == nil {
		return false
	}
	for at, text := range key {
		if row[at].State != change.Present || string(row[at].Text) != text {
			return false
		}
	}
	return true
}
