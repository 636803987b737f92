// Package wal2json decodes format 2 of the wal2json output plugin.
package wal2json

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
	"github.com/walrelay/walrelay/pkg/relay/internal/source/resolve"
	"github.com/walrelay/walrelay/pkg/relay/internal/source/slot/replication"
)

// Options returns the plugin's options.
func Options() []replication.Option {
	options := []replication.Option{
		{Name: "format-version", Value: "2"},
		{Name: "filter-tables", Value: state.Schema + ".*"},
		// wal2json has this option from version 2.6. Without it NaN becomes null.
		{Name: "numeric-data-types-as-string", Value: "1", Optional: true},
	}
	for _, part := range []string{"xids", "timestamp", "lsn", "type-oids"} {
		options = append(options, replication.Option{Name: "include-" + part, Value: "1"})
	}
	return options
}

type decoder struct {
	resolver *resolve.Resolver
	handler  source.Handler
	parser   parser

	inTransaction bool
	// event carries the transaction's fields from row to row.
	event change.Event
}

// NewDecoder returns a decoder for one stream.
func NewDecoder(catalog resolve.Catalog, handler source.Handler) source.Decoder {
	dialect := resolve.Dialect{OmitsToast: true, OldIsIdentity: true}
	return &decoder{resolver: resolve.NewResolver(catalog, dialect), handler: handler}
}

func (d *decoder) Transaction() (time.Time, bool) { return d.event.CommitTime, d.inTransaction }

var operations = map[string]change.Op{"I": change.Insert, "U": change.Update, "D": change.Delete, "T": change.Truncate}

func (d *decoder) Decode(ctx context.Context, lsn change.LSN, text []byte) error {
	m, err := d.parser.parse(text)
	if err != nil {
		return fmt.Errorf("%w at %s: %w", source.ErrProtocol, lsn, err)
	}
	d.event.LSN = lsn
	if op := operations[string(m.action)]; op != "" && d.inTransaction {
		m.row.Op = op
		return d.row(ctx, &m.row)
	}
	switch string(m.action) {
	case "B":
		return d.begin(m)
	case "C":
		d.inTransaction = false
		d.handler.Progress(lsn) // A commit's message has the LSN at which its record ends.
		return nil
	case "M":
		return d.message(ctx, m)
	default:
		return fmt.Errorf("%w at %s: action %.10q", source.ErrProtocol, lsn, m.action)
	}
}

func (d *decoder) row(ctx context.Context, m *resolve.Message) error {
	d.event.Position.Ordinal++
	send, err := d.resolver.Resolve(ctx, m, &d.event)
	if err != nil || !send {
		return err
	}
	return d.handler.Change(&d.event)
}

// message takes a logical message if it is an application's context, or one of the relay's marks.
func (d *decoder) message(ctx context.Context, m *message) error {
	if m.transactional && string(m.prefix) == source.ContextName {
		d.event.Context = source.ParseContext(m.content)
		return nil
	}
	// A mark must come first in its transaction, since the rows of a chunk take the ordinals after it.
	comesFirst := d.inTransaction && d.event.Position.Ordinal == 0
	if !m.transactional || string(m.prefix) != source.MarkPrefix || !comesFirst {
		return nil
	}
	d.event.Position.Ordinal++
	return d.handler.Mark(ctx, d.event, m.content)
}

func (d *decoder) begin(m *message) error {
	commit, lsnErr := change.ParseLSN(string(m.lsn))
	xid, xidErr := strconv.ParseUint(string(m.xid), 10, 32)
	committed, timeErr := time.Parse("2006-01-02 15:04:05-07", string(m.timestamp))
	if err := errors.Join(lsnErr, xidErr, timeErr); err != nil {
		return fmt.Errorf("%w: %w", source.ErrProtocol, err)
	}
	d.inTransaction = true
	d.event.Position = change.Position{Commit: commit}
	d.event.XID = uint32(xid)
	d.event.Context = nil
	d.event.CommitTime = committed.UTC()
	return nil
}
