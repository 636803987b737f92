package admin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/explain"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
	"github.com/walrelay/walrelay/pkg/relay/internal/route"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
	"github.com/walrelay/walrelay/pkg/relay/internal/tables"
)

// subject is the table and the row that an explanation is about.
type subject struct {
	database *catalog.Catalog
	// all has the database's tables, without the system's.
	all   []catalog.TableInfo
	info  catalog.TableInfo
	known state.KnownTable
	// table has the columns that the stream shows.
	table *change.Table

	publications catalog.Publications
	// narrowing names the publications that may leave out rows or columns.
	narrowing []string
	// omission is set if the table's changes do not reach the stream, and the relay will not see to that by itself.
	omission *tables.Omission
	// unpublished is set if they do not reach it yet.
	unpublished bool

	state explain.RowState
	// row is nil unless it was found. key is a row that has at least its key, and is nil if none was given.
	row, key change.Row
	notes    []string
}

func findSubject(ctx context.Context, set *ruleSet, view source.View, request explain.Request) (*subject, error) {
	all, err := view.Catalog.Tables(ctx)
	if err != nil {
		return nil, err
	}
	named, err := findTable(ctx, view.Catalog, all, request.Table)
	if err != nil {
		return nil, err
	}
	s := &subject{database: view.Catalog, all: all, state: explain.NotRead}
	s.publications, err = set.pipeline.Source.Publications(ctx, view)
	if err != nil {
		return nil, err
	}
	s.narrowing = narrowingPublications(s.publications, set.pipeline.Name)

	known := set.history.Observe(all, s.publications)
	s.info = sentAs(named, known, all)
	s.known = known[s.info.ID]
	if s.info.ID != named.ID {
		s.note("%s is a part of %s, whose name and rules its rows go by", named.TableName, s.info.TableName)
	}
	if err := s.checkPublished(ctx, set); err != nil {
		return nil, err
	}
	return s, s.read(ctx, request.Key)
}

func (s *subject) note(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

// narrowingPublications leaves out the relay's own, which have no row filter or column list, and gain the tables that the rules need.
func narrowingPublications(publications catalog.Publications, slot string) []string {
	if len(publications) == 0 || publications[0].Owner == slot {
		return nil
	}
	return slices.Sorted(maps.Keys(publications.IDs()))
}

// findTable returns the table or the partition that has a name.
func findTable(ctx context.Context, database *catalog.Catalog, all []catalog.TableInfo, name string) (catalog.TableInfo, error) {
	var names, namesakes []string
	for _, table := range all {
		if source.IsOwn(table.TableName) {
			continue
		}
		if route.Names(table.TableName, name) {
			return table, nil
		}
		names = append(names, table.String())
		if strings.EqualFold(table.Name, name) {
			namesakes = append(namesakes, table.String())
		}
	}
	unstreamables, err := database.Unstreamables(ctx)
	if err != nil {
		return catalog.TableInfo{}, err
	}
	for _, relation := range unstreamables {
		if route.Names(relation.TableName, name) {
			return catalog.TableInfo{}, badRequest("%s is %s, so its changes reach no sink: name an ordinary table", name, relation.Kind)
		}
	}
	if len(namesakes) > 0 {
		return catalog.TableInfo{}, badRequest("there is no table %q: did you mean %s?", name, namesakes[0])
	}
	if nearest := nearestTable(name, names); nearest != "" {
		return catalog.TableInfo{}, badRequest("there is no table %q: did you mean %s?", name, nearest)
	}
	return catalog.TableInfo{}, badRequest("there is no table %q: write schema.table, in its own case", name)
}

// sentAs returns the table under whose name a table's rows are sent: a partition's root, the parent that gathers a child, or itself.
func sentAs(table catalog.TableInfo, known map[uint32]state.KnownTable, all []catalog.TableInfo) catalog.TableInfo {
	for _, other := range all {
		if other.ID == known[table.ID].RootID {
			return other
		}
	}
	return table
}

// nearestTable leaves the schema public out of the comparison, where it would make any two short names look alike.
func nearestTable(name string, names []string) string {
	for i := range names {
		names[i] = strings.TrimPrefix(names[i], "public.")
	}
	return route.NearestName(strings.TrimPrefix(name, "public."), names)
}

func (s *subject) checkPublished(ctx context.Context, set *ruleSet) error {
	if len(s.publications) == 0 {
		s.note("the pipeline has no publication yet, so no sink has been sent anything: start the relay")
		return nil
	}
	if s.publications.Has(s.info) {
		return nil
	}
	s.unpublished = true
	main := s.publications[0]
	if main.Owner == set.pipeline.Name && main.Absence == nil && s.info.Owned {
		return nil
	}
	listing := tables.ListingOf(set.pipeline.Destinations, set.pipeline.Name)
	listing.Names = route.Spellings(s.info.TableName)[:1]
	listing.Captures = func(change.TableName) bool { return true }
	capture := tables.Capture{Tables: []catalog.TableInfo{s.info}, Publications: s.publications, Has: s.publications.Has}
	omissions, err := listing.Omissions(ctx, s.database, capture)
	if len(omissions) > 0 {
		s.omission = &omissions[0]
	}
	return err
}

// read finds the table's shape, and the row if there is a key to find it by.
func (s *subject) read(ctx context.Context, key []string) error {
	narrowing := s.narrowing
	if s.unpublished {
		narrowing = nil
	}
	shapes, err := s.database.Streamed(ctx, narrowing, s.info.ID)
	if err != nil {
		return err
	}
	if len(shapes) == 0 {
		return catalog.ErrUnpublished
	}
	s.table = shapes[0].Table
	if len(s.table.Key) == 0 {
		s.note("the table has no primary key to find a row by, so only its rules are explained: `relay tail --sink NAME` shows its events")
		return nil
	}
	if len(key) == 0 {
		s.note("to explain a row, add its %s", strings.Join(s.table.KeyNames(), " and "))
		return nil
	}
	if err := s.parseKey(ctx, shapes[0].Shape, key); err != nil {
		return err
	}
	return s.findRow(ctx, narrowing, key)
}

func (s *subject) parseKey(ctx context.Context, shape catalog.Shape, key []string) error {
	if len(key) != len(shape.Key) {
		return badRequest("the key of %s is (%s): give one value for each column, in that order, and not %d",
			shape.TableName, strings.Join(shape.KeyNames(), ", "), len(key))
	}
	s.key = make(change.Row, len(shape.Columns))
	for part, i := range shape.Key {
		text, err := s.database.Canonical(ctx, key[part], shape.TypeNames[i])
		if errors.Is(err, catalog.ErrNotOfType) {
			return badRequest("the value for %s is not of the type %s: give the bare value, without a column's name or SQL's quotes",
				shape.Columns[i].Name, shape.TypeNames[i])
		}
		if err != nil {
			return err
		}
		s.key[i] = change.Value{State: change.Present, Text: []byte(text)}
	}
	return nil
}

func (s *subject) findRow(ctx context.Context, narrowing, key []string) error {
	table, rows, err := s.readRows(ctx, narrowing, key)
	if err != nil {
		return err
	}
	if !slices.EqualFunc(table.Columns, s.table.Columns, func(a, b change.Column) bool { return a.Name == b.Name }) {
		return catalog.ErrShapeChanged
	}
	if len(rows) > 1 {
		s.note("%d rows have this key, in different partitions or children, and one of them is explained", len(rows))
	}
	if len(rows) > 0 {
		s.state = explain.Found
		s.row = rows[0]
		s.key = rows[0]
		return nil
	}
	s.state = explain.NotFound
	if len(narrowing) == 0 {
		return nil
	}
	_, rows, err = s.readRows(ctx, nil, key)
	if len(rows) > 0 {
		s.state = explain.Unpublished
	}
	return err
}

func (s *subject) readRows(ctx context.Context, publications, key []string) (_ *change.Table, rows []change.Row, _ error) {
	reading, err := s.database.Reading(ctx, s.known, publications)
	if err != nil {
		return nil, nil, err
	}
	_, err = s.database.Read(ctx, reading, catalog.Selection{Keys: [][]string{key}, Limit: 1}, func(texts [][]byte) {
		row := make(change.Row, len(texts))
		for i, text := range texts {
			row[i] = catalog.ValueOf(bytes.Clone(text))
		}
		rows = append(rows, row)
	})
	return reading.Table, rows, err
}
