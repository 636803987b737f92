package trigger

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// A page ends at pageRows rows or at about pageBytes, whichever comes first.
	pageRows  = 4096
	pageBytes = 1 << 20
	// surveyBytes bounds the list of stretches that is held at once.
	surveyBytes = 4 << 20
)

// page is some of a batch's rows, in the order of their ids.
type page struct {
	batch int64
	// last is set on the empty page that ends a batch.
	last    bool
	entries []entry
	// text holds the bytes that the entries refer to.
	text []byte
	// ends has, for each transaction that has entries, the id of its last row in the log.
	ends map[int64]int64
}

// entry is a row of the log.
type entry struct {
	id, xid                   int64
	at                        time.Time
	relation                  uint32
	op                        byte
	listener, shape, old, new []byte
	context                   []byte
}

var pagePool = sync.Pool{New: func() any { return &page{text: make([]byte, 0, pageBytes+pageBytes/8)} }}

// release returns the page to the pool, unless a huge row has made it grow.
func (p *page) release() {
	if cap(p.text) > 2*pageBytes {
		return
	}
	p.entries = p.entries[:0]
	p.text = p.text[:0]
	p.ends = nil
	pagePool.Put(p)
}

// add copies a row of readPage's query, whose numbers are in binary form. An empty shape stands for usualShape.
func (p *page) add(values [][]byte, usualShape []byte) {
	const microsecondsTo2000 = 946_684_800_000_000
	number := func(i int) int64 { return int64(binary.BigEndian.Uint64(values[i])) }
	text := func(i int) []byte {
		if values[i] == nil {
			return nil
		}
		start := len(p.text)
		p.text = append(p.text, values[i]...)
		return p.text[start:]
	}
	p.entries = append(p.entries, entry{
		id:       number(0),
		xid:      number(1),
		at:       time.UnixMicro(number(2) + microsecondsTo2000).UTC(),
		relation: uint32(number(3)),
		op:       values[4][0],
		listener: text(5),
		shape:    text(6),
		old:      text(7),
		new:      text(8),
		context:  text(9),
	})
	if e := &p.entries[len(p.entries)-1]; e.shape != nil && len(e.shape) == 0 {
		e.shape = usualShape
	}
}

// pager reads batches of any size in bounded memory, with the log's one index.
type pager struct {
	Capture *Capture
	pages   chan<- *page
	// limit is how many rows to ask for. It follows the rows' size, so that a page has about pageBytes.
	limit int
	// shape is that of the last row read. The server leaves it out of the rows that repeat it.
	shape []byte
}

// stretch is a run of a batch's ids, with the transactions that own them.
type stretch struct {
	// through is the last of the ids.
	through int64
	rows    int
	// xids lists the transactions, and ends has the id of each one's last row, which may lie in a later stretch.
	xids, ends []int64
}

// read sends the pages of batch b, which follows previous.
func (r *pager) read(ctx context.Context, previous, b batch) error {
	after := int64(math.MinInt64)
	for {
		stretches, cutShort, err := r.survey(ctx, previous, b, after)
		if err != nil {
			return err
		}
		for _, s := range stretches {
			if err := r.readStretch(ctx, b, after, s); err != nil {
				return err
			}
			after = s.through
		}
		if !cutShort {
			r.pages <- newPage(b, true)
			return nil
		}
	}
}

func newPage(b batch, last bool) *page {
	p := pagePool.Get().(*page)
	p.batch = b.number
	p.last = last
	return p
}

// survey cuts those of a batch's rows that come after an id into stretches of up to
// a page. If there are too many to hold, it returns the first ones and sets cutShort.
func (r *pager) survey(ctx context.Context, previous, b batch, after int64) (stretches []stretch, cutShort bool, err error) {
	sql := `
		SELECT max(last), sum(n), array_agg(xid), array_agg(final) FROM (
			SELECT id / $4 AS bucket, xid, max(id) AS last, count(*) AS n, max(max(id)) OVER (PARTITION BY xid) AS final
			FROM ` + loggedBetween("$1::text::pg_snapshot", "$2::text::pg_snapshot") + ` WHERE id > $3 GROUP BY 1, 2) parts
		GROUP BY bucket ORDER BY bucket`
	size := 0
	err = r.Capture.read(ctx, sql, []any{previous.snapshot, b.snapshot, after, pageRows}, func(row pgx.Rows) error {
		if size > surveyBytes {
			cutShort = true
			return nil
		}
		var s stretch
		if err := row.Scan(&s.through, &s.rows, &s.xids, &s.ends); err != nil {
			return err
		}
		stretches = appendStretch(stretches, s)
		size += 16 * len(s.xids)
		return nil
	})
	return stretches, cutShort, err
}

// appendStretch appends s, or joins it to the last stretch if the two fit one page.
func appendStretch(stretches []stretch, s stretch) []stretch {
	if len(stretches) == 0 || stretches[len(stretches)-1].rows+s.rows > pageRows {
		return append(stretches, s)
	}
	last := &stretches[len(stretches)-1]
	last.through = s.through
	last.rows += s.rows
	last.xids = append(last.xids, s.xids...)
	last.ends = append(last.ends, s.ends...)
	return stretches
}

// readStretch sends the rows of a stretch that starts after an id. Large rows make that several pages.
func (r *pager) readStretch(ctx context.Context, b batch, after int64, s stretch) error {
	ends := make(map[int64]int64, len(s.xids))
	for i, xid := range s.xids {
		ends[xid] = s.ends[i]
	}
	for left := s.rows; left > 0; {
		p, err := r.readPage(ctx, b, after, s)
		if err != nil {
			return err
		}
		p.ends = ends
		last := &p.entries[len(p.entries)-1]
		after = last.id
		left -= len(p.entries)
		r.shape = bytes.Clone(last.shape)
		rowsThatFit := len(p.entries) * pageBytes / (len(p.text) + 1)
		r.limit = max(1, min(pageRows, 4*r.limit, rowsThatFit))
		r.pages <- p // This cannot block for good: Read takes pages until the channel is closed.
	}
	return nil
}

// readPage reads the rows of a stretch that follow an id, up to a page of them. The page is never empty.
func (r *pager) readPage(ctx context.Context, b batch, after int64, s stretch) (*page, error) {
	sql := `
		SELECT id, xid, at, coalesce(relation::int8, 0), op, listener, CASE WHEN shape = $5 THEN '' ELSE shape END, old_row, new_row,
			` + r.Capture.contextColumn() + `
		FROM {schema}.walrelay_log
		WHERE xid = ANY ($1::int8[]) AND id > $2 AND id <= $3 ORDER BY id LIMIT $4`
	args := []any{s.xids, after, s.through, r.limit, string(r.shape)}
	p := newPage(b, false)
	err := r.Capture.read(ctx, sql, args, func(row pgx.Rows) error {
		if len(p.text) < pageBytes {
			p.add(row.RawValues(), r.shape)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if len(p.entries) == 0 {
		return nil, errors.New("rows have left the log before their delivery")
	}
	return p, nil
}
