package route

import (
	"bytes"
	"context"
	"slices"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/transform"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// shapeDocument makes the writes that keep a row's document true after
// upcoming[0]. The filter says which rows belong, so it may never hold back a
// removal, and a row that fails it is removed.
func (s *Shaper) shapeDocument(ctx context.Context, p *plan, upcoming []sinks.Message) error {
	event := upcoming[0].Event
	event.Context = nil
	moved := p.moves(&event)
	var gone bool
	if p.needsWholeRow(&event) {
		whole, err := s.toast.rowFor(ctx, p, upcoming)
		if err != nil {
			return err
		}
		// If the row is gone, a later event deletes it or brings it back under another key.
		gone = whole == nil
		if !gone {
			event.New = whole
		}
	}
	askFilter := event.New != nil && !gone && p.verdicts[event.Op] == transform.Depends
	belongs, err := p.pipeline.Apply(&event, askFilter, &s.buffer)
	if err != nil {
		return p.blameFilter(upcoming[0].Table, err)
	}

	switch {
	case event.Op == change.Truncate:
		s.out = append(s.out, s.wholeTable(p, event))
		return nil
	case event.Op == change.Delete || moved:
		if err := s.emit(p, event, change.Delete, event.Old); err != nil {
			return err
		}
		if err := s.restoreSuccessor(ctx, p, upcoming); err != nil {
			return err
		}
	}
	switch {
	case gone || event.Op == change.Delete:
		return nil
	case !belongs:
		p.countFiltered(event.Position)
		if event.Op == change.Insert {
			return nil // A new row has no document to remove.
		}
		return s.emit(p, event, change.Delete, event.New)
	case hasAbsent(event.New):
		return s.emit(p, event, change.Update, event.New)
	default:
		return s.emit(p, event, change.Insert, event.New)
	}
}

// wholeTable returns the message for a TRUNCATE, which stands for all of a table's documents.
func (s *Shaper) wholeTable(p *plan, event change.Event) sinks.Message {
	m := sinks.Message{Event: event, Key: p.keyer.lead, Keeping: p.keeping}
	if s.layout == sinks.KeyedDocuments && !p.keyer.builtin {
		m.Owns = p.keyer.owns
	}
	return m
}

// Scope returns the message that describes all of a table's documents to an Inspector.
func (s *Shaper) Scope(table *change.Table) (m sinks.Message, taken bool, err error) {
	p := s.plans.Get(table)
	if !p.usable() {
		return m, false, p.err
	}
	return s.wholeTable(p, change.Event{Op: change.Truncate, Table: p.pipeline.Table}), true, nil
}

// emit adds the message that does op to the document of a transformed row.
func (s *Shaper) emit(p *plan, event change.Event, op change.Op, row change.Row) (err error) {
	s.out = append(s.out, sinks.Message{Event: event, Keeping: p.keeping})
	m := &s.out[len(s.out)-1]
	m.Op = op
	if s.joining != nil {
		m.Table = s.joining.joiner.describe(p)
	}
	if op == change.Delete {
		m.Old, m.New = row, nil
	} else {
		m.Old, m.New = nil, row
	}
	if s.router.naming.Tables {
		for _, value := range row {
			s.unencoded += len(value.Text)
		}
	} else if op != change.Delete {
		start := len(s.buffer.Text)
		s.buffer.Text = p.pipeline.Encoder.AppendRow(s.buffer.Text, row)
		m.Payload = s.buffer.Text[start:]
	}
	m.Key, err = p.keyer.key(&m.Event)
	if err != nil {
		return sinks.Rejected(err)
	}
	s.noteWritten(p, m)
	return nil
}

// DocumentID names the document of a READ's row, whatever the filter says of it. It returns "" if there is none.
func (s *Shaper) DocumentID(in *sinks.Message) string {
	p := s.plans.Get(in.Table)
	if !p.usable() {
		return ""
	}
	s.buffer.Reset()
	event := p.widened(in.Event)
	_, _ = p.pipeline.Apply(&event, false, &s.buffer) // A field that cannot be computed is absent, and the row may have an id without it.
	return s.documentID(p, event, event.New)
}

// documentID names the document of a transformed row, or returns "" if the row names none.
func (s *Shaper) documentID(p *plan, event change.Event, row change.Row) string {
	event.Op = change.Delete
	event.Old, event.New = row, nil
	key, err := p.keyer.key(&event)
	if err != nil || s.inspector == nil {
		return ""
	}
	id, _, _ := s.inspector.Document(&sinks.Message{Event: event, Key: key})
	return id
}

func hasAbsent(row change.Row) bool {
	return slices.ContainsFunc(row, func(v change.Value) bool { return v.State == change.Absent })
}

// moves reports whether an update gives its row another document.
func (p *plan) moves(event *change.Event) bool {
	if event.Old == nil || event.New == nil {
		return false
	}
	return slices.ContainsFunc(p.identity, func(i int) bool {
		before, after := event.Old[i], event.New[i]
		return (before.State == change.Present) != (after.State == change.Present) || !bytes.Equal(before.Text, after.Text)
	})
}

// needsWholeRow reports whether an update lacks TOAST values that may have no
// document to stay in: the row has moved, or may just have entered the filter.
// It also does if a computed field needs them, or the sink takes only whole rows.
func (p *plan) needsWholeRow(event *change.Event) bool {
	if event.Op != change.Update || !hasAbsent(event.New) {
		return false
	}
	if p.verdicts[change.Update] == transform.Depends || p.pipeline.LacksInputs(event.New) {
		return true
	}
	absent := func(kept transform.Origin) bool { return event.New[kept.Index].State == change.Absent }
	return (p.wholeRows || p.moves(event)) && slices.ContainsFunc(p.pipeline.Origins, absent)
}

// mayLeaveSuccessor reports whether an event's row leaves a key that another row may have taken already.
// Under a deferrable key, UPDATE t SET id = id + 1 gives a row the next one's key before that one moves on.
// And a row that is moved to a child is often inserted there before it is deleted from the parent.
func (p *plan) mayLeaveSuccessor(event *change.Event) bool {
	return p.lineage.SharedKeys && len(event.Table.Key) > 0 && event.Old != nil && (event.New == nil || p.moves(event))
}

// restoreSuccessor writes the document of the row that has the key which upcoming[0]'s row has left, if there is such a row.
func (s *Shaper) restoreSuccessor(ctx context.Context, p *plan, upcoming []sinks.Message) error {
	if !p.mayLeaveSuccessor(&upcoming[0].Event) {
		return nil
	}
	row, err := s.successors.rowFor(ctx, p, upcoming)
	if row == nil {
		return err
	}
	successor := sinks.Message{Event: upcoming[0].Event}
	successor.Op = change.Insert
	successor.Old, successor.New = nil, row
	if s.joining != nil {
		if err := s.joining.joiner.fillOne(ctx, &successor.Event); err != nil {
			return err
		}
	}
	return s.shapeDocument(ctx, p, []sinks.Message{successor})
}
