package pgoutput

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
	"github.com/walrelay/walrelay/pkg/relay/internal/encode"
	"github.com/walrelay/walrelay/pkg/relay/internal/feed"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
)

func message(parts ...any) (m []byte) {
	for _, part := range parts {
		switch part := part.(type) {
		case rune:
			m = append(m, byte(part))
		case string:
			m = append(append(m, part...), 0)
		default:
			m, _ = binary.Append(m, binary.BigEndian, part)
		}
	}
	return m
}

// tuple takes a string for a value, nil for NULL and 'u' for unchanged TOAST.
func tuple(values ...any) []byte {
	m := message(uint16(len(values)))
	for _, value := range values {
		switch value := value.(type) {
		case string:
			m = append(m, message('t', uint32(len(value)), []byte(value))...)
		case rune:
			m = append(m, byte(value))
		default:
			m = append(m, 'n')
		}
	}
	return m
}

func describing(types ...uint32) []byte {
	m := message('R', uint32(7), "public", "t", 'd', uint16(len(types)))
	for i, oid := range types {
		m = append(m, message(uint8(max(0, 1-i)), string(rune('a'+i)), oid, ^uint32(0))...)
	}
	return m
}

var (
	begin  = message('B', uint64(0x100), uint64(0), uint32(9))
	commit = message('C', uint8(0), uint64(0x100), uint64(0x130), uint64(0))
)

type builtinTypes struct{}

func (builtinTypes) Facts(context.Context, uint32, uint32) (*catalog.Facts, error) { return nil, nil }
func (builtinTypes) Leaves(context.Context, uint32, uint32) ([]uint32, error)      { return nil, nil }
func (builtinTypes) Column(_ context.Context, name string, oid uint32, _ int32, _ uint32) (change.Column, error) {
	column := change.Column{Name: name, Type: change.Type{OID: oid}}
	if oid == pgtype.TextArrayOID {
		column.Type.Element, column.Type.Delimiter = &change.Type{OID: pgtype.TextOID}, ','
	}
	return column, nil
}

type recorder struct {
	payloads []string
	progress []change.LSN
}

func (r *recorder) Change(event *change.Event) error {
	r.payloads = append(r.payloads, string(encode.Compile(event.Table).AppendEvent(nil, event)))
	return nil
}
func (r *recorder) Mark(context.Context, change.Event, []byte) error { return nil }
func (r *recorder) Progress(lsn change.LSN)                          { r.progress = append(r.progress, lsn) }
func (r *recorder) Flush() error                                     { return nil }

func decodeAll(d source.Decoder, messages ...[]byte) error {
	for _, m := range messages {
		if err := d.Decode(context.Background(), 0x50, m); err != nil {
			return err
		}
	}
	return nil
}

func TestEnvelope(t *testing.T) {
	var got recorder
	err := decodeAll(NewDecoder(builtinTypes{}, &got), begin, describing(pgtype.Int4OID, pgtype.TextOID, pgtype.TextOID),
		message('U', uint32(7), 'K', tuple("1", nil, nil), 'N', tuple("2", nil, 'u')), commit)
	want := `{"event_id":"0/100:1","operation":"UPDATE","schema":"public","table":"t","old_data":{"a":1},` +
		`"new_data":{"a":2,"b":null},"unchanged_toast_columns":["c"],` +
		`"metadata":{"LSN":"0/50","TransactionID":9,"Timestamp":"2000-01-01T00:00:00Z"}}`
	if err != nil || !slices.Equal(got.payloads, []string{want}) {
		t.Errorf("got %v, %v\nwant %s", got.payloads, err, want)
	}
	if !slices.Equal(got.progress, []change.LSN{0x130}) {
		t.Errorf("progress is %v, want exactly the commit's end", got.progress)
	}
}

func TestOnlyAnUnaskedStreamAbortIsIgnored(t *testing.T) {
	d := NewDecoder(builtinTypes{}, &recorder{})
	if err := decodeAll(d, begin, commit, message('A', uint32(1), uint32(2)), begin, commit); err != nil {
		t.Error(err)
	}
	for _, unknown := range [][]byte{message('S', uint32(1)), message('Z'), {}, commit[:12], message('I', uint32(8))} {
		if err := decodeAll(d, unknown); !errors.Is(err, source.ErrProtocol) {
			t.Errorf("%q: got %v", unknown, err)
		}
	}
}

func FuzzRowMessage(f *testing.F) {
	f.Add(message('I', uint32(7), 'N', tuple("a\"\n", nil, `{a,"b c"}`)))
	f.Add(message('U', uint32(7), 'O', tuple("1", "big", nil), 'N', tuple("2", 'u', 'u')))
	f.Add(message('D', uint32(7), 'K', tuple("\xff", nil, nil)))
	f.Add(message('T', uint32(1), uint8(0), uint32(7)))
	f.Add(message('I', uint32(7), 'N', uint16(3), 't', uint32(1<<31)))
	f.Fuzz(func(t *testing.T, m []byte) {
		if len(m) == 0 || !slices.Contains([]byte("IUDT"), m[0]) {
			return
		}
		var got recorder
		err := decodeAll(NewDecoder(builtinTypes{}, &got), begin, describing(pgtype.TextOID, pgtype.ByteaOID, pgtype.TextOID), m)
		if err != nil && !errors.Is(err, source.ErrProtocol) {
			t.Errorf("unclassified error: %v", err)
		}
		for _, payload := range got.payloads {
			if !json.Valid([]byte(payload)) {
				t.Errorf("not JSON: %s", payload)
			}
		}
	})
}

type unmarked struct{ *feed.Writer }

func (unmarked) Mark(context.Context, change.Event, []byte) error { return nil }

// rowPath returns a function that takes one row from the wire to a lane's batch.
func rowPath(t testing.TB) func() {
	queue, batch := feed.NewQueue(""), &feed.Batch{}
	plan := func(*change.Table) feed.Plan { return feed.Plan{Need: feed.NeedPayload} }
	d := NewDecoder(builtinTypes{}, unmarked{feed.NewWriter(plan, func(span feed.Span) error {
		queue.Put(span)
		queue.Take(batch, 5000)
		queue.Release(batch)
		return nil
	})})
	err := decodeAll(d, begin, describing(pgtype.Int8OID, pgtype.TextOID, pgtype.NumericOID, pgtype.BoolOID,
		pgtype.TimestamptzOID, pgtype.JSONBOID, pgtype.ByteaOID, pgtype.TextArrayOID, pgtype.TextOID))
	if err != nil {
		t.Fatal(err)
	}
	insert := message('I', uint32(7), 'N', tuple("123456", "customer123456@example.com", "1234.56", "t",
		"2026-03-04 03:06:07.25+00", `{"k": [1, "é"]}`, `\xdeadbeef`, `{a,"b c"}`, strings.Repeat("0123456789abcdef", 8)))

	return func() {
		if err := d.Decode(context.Background(), 0x50, insert); err != nil {
			t.Fatal(err)
		}
	}
}

func TestRowPathDoesNotAllocate(t *testing.T) {
	if allocations := testing.AllocsPerRun(20_000, rowPath(t)); allocations != 0 {
		t.Errorf("%v allocations a row", allocations)
	}
}

func BenchmarkDecodeAndEncode(b *testing.B) {
	row := rowPath(b)
	b.ReportAllocs()
	for b.Loop() {
		row()
	}
}
