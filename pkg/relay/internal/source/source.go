// Package source is the contract between the relay and the ways of reading changes.
// Package slot reads a replication slot, package trigger reads the log that triggers
// write, and package open chooses between them. No other code knows which it has.
package source

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/activity"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
)

// The kinds of source. All but Trigger name an output plugin.
const (
	PGOutput    = "pgoutput"
	Wal2JSON    = "wal2json"
	Decoderbufs = "decoderbufs"
	Trigger     = "trigger"
)

// Source is a pipeline's slot or log. Only Connect and Reset change anything.
type Source interface {
	// NewCatalog returns a catalog that has cached nothing, since the server may have been replaced by one with other OIDs.
	NewCatalog() *catalog.Catalog
	// Publications says which tables the source captures. It returns none if that has yet to be set up.
	Publications(ctx context.Context, view View) (catalog.Publications, error)
	// LostTable is what to say of a table that the source has stopped capturing.
	LostTable() string
	// Heeds reports whether the old values that the source sends are limited by a table's or a partition's replica identity.
	Heeds(identity catalog.Identity) bool

	State(ctx context.Context) (State, error)
	// BytesBetween measures the WAL from one position to a later one. It is false if positions are no measure of bytes.
	BytesBetween(from, to change.LSN) (bytes uint64, measured bool)

	// Connect starts an attempt to become the relay that streams.
	Connect(ctx context.Context, view View) (Candidate, error)

	// Target describes the database and the settings that are in use. It tells a gap that
	// these settings met from one that a mistyped setting did, which must never cost a slot.
	Target(ctx context.Context) (string, error)
	// Matches reports whether the settings are those with which a checkpoint was made.
	Matches(streamed state.Source) bool
	// Reset discards what a gap has made unreadable. It refuses while a relay is streaming.
	Reset(ctx context.Context, gap state.Gap) error
}

// Candidate is one attempt to lead a source. The relay calls Check, Provision and Lead in that order.
type Candidate interface {
	// Check returns a *Gap unless this is the stream that the checkpoint belongs to. It changes nothing.
	Check(ctx context.Context, checkpoint state.Checkpoint) (identity state.Source, err error)
	// CheckContains returns a *Gap unless the server still has what was streamed on a timeline, up to furthest.
	CheckContains(ctx context.Context, timeline int32, furthest change.LSN) error
	// Provision creates what a new pipeline needs, and refuses a source that is not fit to be read.
	Provision(ctx context.Context, checkpoint state.Checkpoint) error
	// Lead takes the lock between relays, or fails with ErrStandby. The stream
	// starts at from, or at the confirmed position if that is later.
	Lead(ctx context.Context, from change.LSN) (Leader, error)
	// Close abandons the attempt. After Lead has succeeded, close the Leader instead.
	Close()
}

// Leader is the stream of the one relay that holds the source.
type Leader interface {
	Stream
	// Identity is what the stream's positions refer to.
	Identity() state.Source
	// StatusInterval is the longest that may pass between two calls of Confirm.
	StatusInterval() time.Duration
	// Poll returns the source's state, or ErrLost if the server no longer counts this relay as its holder.
	Poll(ctx context.Context) (State, error)
	// Follow opens a second stream, for a sink that has fallen behind. Confirming that one moves no other.
	Follow(ctx context.Context, from change.LSN, log *slog.Logger) (Stream, error)

	// Maintain does the source's upkeep until ctx is done.
	// Failure returns what that has found wrong, or what the stream has long been waiting for, or nil.
	Maintain(ctx context.Context, known Knowledge, polls *activity.Monitor) error
	Failure() error

	// Hold is told of a table whose events no sink takes, and reports whether a later relay will need them.
	// From then on Holding is true, and the checkpoint must not move.
	Hold(table change.TableName) bool
	Holding() bool
}

// State is a source as its server reports it.
type State struct {
	// Exists is false while there is no slot or log. Only End may then be set.
	Exists bool
	InUse  bool
	// Confirmed is where a new stream would start, and End is how far one could read.
	Confirmed, End change.LSN
	// Due is a position that a stream has reached once it has the changes committed so far. Only a Leader's Poll sets it.
	Due change.LSN
	// Oldest is the earliest position that the server keeps for the pipeline, followers included.
	Oldest change.LSN
	// Restart is the earliest that it keeps for the shared stream alone. Only a slot has it.
	Restart change.LSN
	// Invalidated is why the server gave the source up, if it did.
	Invalidated string

	// Sight says which transactions had ended. Routine lists those by which the source has kept
	// its hold since the last poll, and which changed nothing else. Only a Leader's Poll need set them.
	Sight   catalog.Sight
	Routine []uint32
}

// View is the database at one look: its settings, and a catalog to ask it more.
type View struct {
	Catalog *catalog.Catalog
	Server  catalog.Server
}

// Look asks a catalog's server about itself.
func Look(ctx context.Context, of *catalog.Catalog) (View, error) {
	server, err := of.Server(ctx)
	return View{Catalog: of, Server: server}, err
}

// CheckVersion refuses a server that is too old for any source.
func (v View) CheckVersion() error {
	if v.Server.Version < 140000 {
		return fmt.Errorf("the server is PostgreSQL %d: upgrade it to 14 or later", v.Server.Version/10000)
	}
	return nil
}

// Demand is what a pipeline's sinks want of its source.
type Demand interface {
	// Routed reports whether some sink takes the table.
	Routed(table change.TableName) bool
	// Captures reports whether some sink takes the table, or has documents that it is joined into.
	Captures(table change.TableName) bool
	// Gathers reports whether the rows of a table's children by inheritance count as its own.
	Gathers(table change.TableName) bool
	// ListedTables returns the names, as the user wrote them, of the tables that some sink asks for by name.
	ListedTables() []string
	// Privileges lists, as SQL, those that the sinks need on a table. It is "" if they need none.
	Privileges(table change.TableName) string
	// UseContext reports whether some sink needs the context that applications give their transactions.
	UseContext() bool
}
