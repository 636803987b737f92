package route

import (
	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/transform"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// shapeKeyless is shapeDocument for a table whose rows are known only by their values. An update removes
// one row and adds another. Only a row that the filter took may be removed, or its twin would go in its place.
func (s *Shaper) shapeKeyless(p *plan, in *sinks.Message) error {
	if in.Op == change.Truncate {
		s.out = append(s.out, s.wholeTable(p, change.Event{Position: in.Position, Op: in.Op, Table: p.pipeline.Table}))
		return nil
	}
	if err := s.shapeKeylessRow(p, in, change.Delete, in.Old); err != nil {
		return err
	}
	return s.shapeKeylessRow(p, in, change.Insert, withValuesOf(in.New, in.Old))
}

func (s *Shaper) shapeKeylessRow(p *plan, in *sinks.Message, op change.Op, row change.Row) error {
	if row == nil {
		return nil
	}
	event := in.Event
	event.Op, event.Old, event.New = change.Insert, nil, row
	belongs, err := p.pipeline.Apply(&event, p.verdicts[change.Insert] != transform.Always, &s.buffer)
	if err != nil {
		return p.blameFilter(in.Table, err)
	}
	if !belongs {
		p.countFiltered(event.Position)
		return nil
	}
	return s.emit(p, event, op, event.New)
}

// withValuesOf returns a new row in which the values that an update has left as they were come from the old one.
func withValuesOf(row, old change.Row) change.Row {
	if old == nil || !hasAbsent(row) {
		return row
	}
	whole := make(change.Row, len(row))
	for i, value := range row {
		whole[i] = value
		if value.State == change.Absent {
			whole[i] = old[i]
		}
	}
	return whole
}
