package verify

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
	"github.com/walrelay/walrelay/pkg/relay/internal/chunk"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// joinedSightings is how often in a row a joined document must be found wrong. Its version is its root's and its content's, and
// a related row that came and went between two reads leaves no trace in either. That may explain one sighting, but hardly this many.
const joinedSightings = 6

func (v *Verifier) isJoined() bool { return v.Shaper.IsJoined(v.Reading.Table) }

// sightingsNeeded is how often a document must be found wrong while its version stays the same.
func (v *Verifier) sightingsNeeded() int {
	if v.isJoined() {
		return joinedSightings
	}
	return 1
}

// page is some rows as READ events, each with its place as the ordinal of its position.
type page struct {
	records []record
	rows    []sinks.Message
	// isLast is set if no row follows.
	isLast bool
}

// eachJoined is eachExpected for a table with joins. Those are read for a page of rows at a time, once the page's own query has ended.
func (v *Verifier) eachJoined(ctx context.Context, keys [][]string, visit func(r record, document []byte) error) (string, error) {
	selection := catalog.Selection{Keys: keys, Limit: maxRows, Versioned: true}
	var firstSnapshot string
	for {
		p, snapshot, err := v.readPage(ctx, selection)
		if err != nil {
			return "", err
		}
		firstSnapshot = cmp.Or(firstSnapshot, snapshot)
		if err := v.visitPage(ctx, p, visit); err != nil {
			return "", err
		}
		if p.isLast {
			return firstSnapshot, nil
		}
		selection.After = p.records[len(p.records)-1].Key
	}
}

func (v *Verifier) readPage(ctx context.Context, selection catalog.Selection) (p page, snapshot string, err error) {
	var size int
	var isCut bool
	snapshot, err = v.Catalog.Read(ctx, v.Reading, selection, func(texts [][]byte) {
		r := v.recordOf(texts)
		// The next page starts after the last key, so a full one still takes the rows that share that.
		if size >= chunk.MaxBytes && !slices.Equal(r.Key, p.records[len(p.records)-1].Key) {
			isCut = true
			return
		}
		read := change.Event{Position: change.Position{Ordinal: uint64(len(p.rows))}, Op: change.Read, Table: v.Reading.Table}
		for i := range v.Reading.Columns {
			read.New = append(read.New, catalog.ValueOf(bytes.Clone(texts[i])))
		}
		p.records = append(p.records, r)
		p.rows = append(p.rows, sinks.Message{Event: read})
		size += r.Size
	})
	p.isLast = !isCut && len(p.rows) < selection.Limit
	return p, snapshot, err
}

func (v *Verifier) visitPage(ctx context.Context, p page, visit func(r record, document []byte) error) error {
	visitRejected := func(place int) error {
		r := p.records[place]
		r.ID = v.Shaper.DocumentID(&p.rows[place])
		r.Rejected = true
		return visit(r, nil)
	}
	for done := 0; done < len(p.rows); {
		out, consumed, err := v.Shaper.Shape(ctx, p.rows[done:])
		if sinks.FaultOf(err) == sinks.FaultEvent {
			consumed = 1
			err = visitRejected(done)
		}
		if err != nil {
			return err
		}
		rejected, err := v.visitDocuments(p, out, visit)
		if err != nil {
			return err
		}
		// These come last, because naming a row's document uses the memory that the others were in.
		for _, place := range rejected {
			if err := visitRejected(place); err != nil {
				return err
			}
		}
		done += consumed
	}
	return nil
}

// visitDocuments returns the places of the rows of which the sink can make no document.
func (v *Verifier) visitDocuments(p page, out []sinks.Message, visit func(r record, document []byte) error) (rejected []int, _ error) {
	for i := range out {
		if out[i].Op != change.Insert { // The filter leaves the row out.
			continue
		}
		place := int(out[i].Position.Ordinal)
		id, document, err := v.Inspector.Document(&out[i])
		if err != nil {
			rejected = append(rejected, place)
			continue
		}
		r := p.records[place]
		r.ID = id
		r.Version += fmt.Sprintf(" %x", sha256.Sum256(document))
		r.Size = len(document)
		if err := visit(r, document); err != nil {
			return nil, err
		}
	}
	return rejected, nil
}

// normalized returns a document without what is no drift. A joined row from before
// a column was added lacks its field, as a root does, and reads as if that were null.
func (v *Verifier) normalized(document []byte) []byte {
	if !v.isJoined() {
		return document
	}
	return withoutNullFields(document)
}

func withoutNullFields(document []byte) []byte {
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	var value any
	if decoder.Decode(&value) != nil {
		return document
	}
	removeNullFields(value)
	stripped, _ := json.Marshal(value) // What was decoded can be encoded.
	return stripped
}

func removeNullFields(value any) {
	switch value := value.(type) {
	case map[string]any:
		maps.DeleteFunc(value, func(_ string, field any) bool { return field == nil })
		for _, field := range value {
			removeNullFields(field)
		}
	case []any:
		for _, item := range value {
			removeNullFields(item)
		}
	}
}
