package chunk

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/feed"
	"github.com/walrelay/walrelay/pkg/sinks"
)

const (
	// Dead jobs leave their windows open, so only the newest are kept.
	maxWindows = 64
	// stageTimeout is short, because the whole stream waits while a chunk is fetched.
	stageTimeout = 2 * time.Second
)

// Lanes is the merger's view of delivery.
type Lanes interface {
	// Admit calls emit with those of the chunk's sinks that can take it from
	// this position on, and in time gives its verdict. emit returns the last position.
	Admit(token string, c *Chunk, at change.Position, emit func(audience []string) (change.Position, error)) error
	// Reject tells the job to read its chunk again.
	Reject(token, reason string)
}

// Merger merges jobs' chunks into a stream. It is a source.Handler that sits between the stream and its writer.
type Merger struct {
	*feed.Writer
	Slot   string
	Unseen *Unseen
	// FromStandby is set if the stream comes from a standby.
	FromStandby bool
	// Lanes is nil on a stream that only catches a lane up, which takes no chunks.
	Lanes Lanes
	// Stages lists the places where a chunk may be, in the order to try them.
	Stages []state.Stage
	// Observe, if set, is shown each of the stream's own events.
	Observe func(*change.Event)
	// MayIgnore, if set, reports whether some sink that takes a table's READs may not get the changes that supersede them.
	MayIgnore func(change.TableName) bool

	// buffer holds the chunk that was decoded last.
	buffer []byte
	// windows holds the open windows, the oldest first.
	windows []*window
	// shapes holds the shape of each table's last chunk.
	shapes map[uint32]*change.Table
	// commit is that of the current transaction, and written lists its tables so far.
	commit  change.LSN
	written []uint32
}

// Change passes an event on, and notes it for the chunks that it could affect.
func (m *Merger) Change(event *change.Event) error {
	if m.Observe != nil {
		m.Observe(event)
	}
	if m.commit != event.Position.Commit {
		m.commit = event.Position.Commit
		m.written = m.written[:0]
		if err := m.closeAbandoned(event.CommitTime); err != nil {
			return err
		}
	}
	table := event.Table.ID
	if !slices.Contains(m.written, table) && event.Table.Schema != state.Schema {
		m.written = append(m.written, table)
		m.Unseen.note(state.Write{XID: event.XID, Table: table}, m.commit)
	}
	for _, w := range m.windows {
		if w.low.Table != table {
			continue
		}
		if w.shape == nil && w.spoiled == "" && m.MayIgnore != nil {
			w.keepsRows = m.MayIgnore(event.Table.TableName)
		}
		w.observe(event)
	}
	return m.Writer.Change(event)
}

// markTable is in the relay's own schema, so no sink takes its messages.
var markTable = &change.Table{TableName: change.TableName{Schema: state.Schema, Name: "mark"}}

// Mark handles a job's mark. It ignores the marks of other pipelines.
func (m *Merger) Mark(ctx context.Context, at change.Event, content []byte) error {
	var got mark
	if json.Unmarshal(content, &got) != nil {
		return nil
	}
	if got.Renews != "" {
		m.renew(got.Renews, at.CommitTime)
	}
	if got.Slot != m.Slot {
		return nil
	}

	// Every lane gets a message here whatever follows, since a sink's own
	// cursor may name this transaction, from a chunk of an earlier run.
	at = change.Event{Position: at.Position, Op: change.Read, Table: markTable, LSN: at.LSN, CommitTime: at.CommitTime}
	if err := m.Append(sinks.Message{Event: at}); err != nil {
		return err
	}
	switch {
	case m.Lanes == nil:
		return nil
	case got.High:
		return m.highMark(ctx, got.Token, at)
	default:
		return m.lowMark(got, at)
	}
}

// lowMark opens a window, and starts its watch if the job wants one.
func (m *Merger) lowMark(low mark, at change.Event) error {
	if err := m.closeAbandoned(at.CommitTime); err != nil {
		return err
	}
	if len(m.windows) == maxWindows {
		if err := m.close(m.windows[0], at.CommitTime); err != nil {
			return err
		}
	}
	w := &window{
		low:         low,
		opened:      time.Now(),
		lowCommit:   at.Position.Commit,
		fromStandby: m.FromStandby,
		renewed:     at.CommitTime,
		touched:     map[string]*touch{},
	}
	w.mustSee, w.provable = m.Unseen.before(at.Position.Commit, low.Table)
	m.windows = append(m.windows, w)
	at.Position.Ordinal++
	return m.tellWatchingLane(w, feed.Control{Kind: feed.Watch, Token: low.Token, Position: at.Position, CommitTime: at.CommitTime})
}

// highMark admits or rejects a chunk, and closes its window.
func (m *Merger) highMark(ctx context.Context, token string, at change.Event) error {
	c, objection := m.take(ctx, token)
	w := m.windowOf(token)
	if w == nil {
		m.Lanes.Reject(token, "the relay did not see the low mark")
		return nil
	}
	if objection == "" {
		objection = w.objection(c)
	}
	if objection != "" {
		m.Lanes.Reject(token, objection)
		return m.close(w, at.CommitTime)
	}
	emit := func(audience []string) (change.Position, error) {
		err := m.To(audience, func() error { return m.emit(w, c, &at) })
		return at.Position, err
	}
	if err := m.Lanes.Admit(token, c, at.Position, emit); err != nil {
		return err
	}
	return m.close(w, at.CommitTime)
}

// windowOf returns nil if the token's window is not open.
func (m *Merger) windowOf(token string) *window {
	for _, w := range m.windows {
		if w.low.Token == token {
			return w
		}
	}
	return nil
}

func (m *Merger) renew(token string, now time.Time) {
	if w := m.windowOf(token); w != nil {
		w.renewed = now
	}
}

// close is the only way in which a window ends, so that its watch always ends with it.
func (m *Merger) close(w *window, now time.Time) error {
	m.windows = slices.DeleteFunc(m.windows, func(open *window) bool { return open == w })
	return m.tellWatchingLane(w, feed.Control{Kind: feed.Unwatch, Token: w.low.Token, CommitTime: now})
}

// closeAbandoned ends the watches that their jobs have stopped renewing. It goes by
// commit times, so that a stream that runs behind does not take a live job for dead.
func (m *Merger) closeAbandoned(now time.Time) error {
	for i := len(m.windows) - 1; i >= 0; i-- {
		if w := m.windows[i]; w.low.Watch != "" && now.Sub(w.renewed) > watchLifetime {
			if err := m.close(w, now); err != nil {
				return err
			}
		}
	}
	return nil
}

// tellWatchingLane does nothing for a window without a watch.
func (m *Merger) tellWatchingLane(w *window, control feed.Control) error {
	if w.low.Watch == "" {
		return nil
	}
	return m.To([]string{w.low.Watch}, func() error { return m.Control(control) })
}

// take removes a chunk from its stage, also if it is going to be rejected.
func (m *Merger) take(ctx context.Context, token string) (c *Chunk, objection string) {
	objection = "it was not in the stage: do the job and the relay have the same `Config.Backfill.Stage`?"
	for _, stage := range m.Stages {
		c, err := m.takeFrom(ctx, stage, token)
		if err != nil {
			objection = err.Error()
			continue
		}
		if c != nil {
			return c, ""
		}
	}
	return nil, objection
}

// takeFrom returns nil if the stage does not have the chunk.
func (m *Merger) takeFrom(ctx context.Context, stage state.Stage, token string) (*Chunk, error) {
	ctx, cancel := context.WithTimeout(ctx, stageTimeout)
	defer cancel()
	content, err := stage.TakeChunk(ctx, token)
	if content == nil {
		return nil, err
	}
	return decode(content, &m.buffer)
}

// emit writes a chunk's removals and then its rows, at the ordinals after its high mark's. It leaves at on the last.
func (m *Merger) emit(w *window, c *Chunk, at *change.Event) error {
	at.Table = m.sharedShape(c.Table)
	var removals []feed.Control
	for _, id := range c.Removals {
		at.Position.Ordinal++
		removals = append(removals, feed.Control{
			Kind:       feed.Remove,
			Token:      w.low.Token,
			Position:   at.Position,
			LSN:        at.LSN,
			CommitTime: at.CommitTime,
			Table:      at.Table,
			DocumentID: id,
		})
	}
	if err := m.Control(removals...); err != nil {
		return err
	}
	return c.each(func(row change.Row) error {
		if !w.reconcile(row) {
			return nil
		}
		at.Position.Ordinal++
		at.New = row
		return m.Writer.Change(at)
	})
}

// sharedShape returns one Table for all chunks of a shape, so that what was compiled for it is kept.
func (m *Merger) sharedShape(table *change.Table) *change.Table {
	if m.shapes == nil {
		m.shapes = map[uint32]*change.Table{}
	}
	if !reflect.DeepEqual(m.shapes[table.ID], table) {
		m.shapes[table.ID] = table
	}
	return m.shapes[table.ID]
}
