// Package source is what every way of reading changes has in common.
package source

import (
	"context"
	"errors"
	"hash/crc32"
	"strings"
	"time"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/state"
)

// The kinds of source. All but Trigger name an output plugin.
const (
	PGOutput    = "pgoutput"
	Wal2JSON    = "wal2json"
	Decoderbufs = "decoderbufs"
	Trigger     = "trigger"
)

// MarkPrefix is the prefix of the logical messages that jobs send the relay.
const MarkPrefix = "walrelay"

// MarkTable takes their place for a plugin that passes on no messages.
var MarkTable = change.TableName{Schema: state.Schema, Name: "marks"}

// LogTable is where triggers write, in a schema of each pipeline's own.
const LogTable = "walrelay_log"

// IsOwn reports whether a table is some relay's, and so never to be delivered.
func IsOwn(table change.TableName) bool {
	return table.Schema == state.Schema || strings.HasPrefix(table.Name, LogTable) || table.Name == "walrelay_capture" || table.Name == "walrelay_batches"
}

// ListenerTable is the table that a listener's events belong to.
func ListenerTable(listener string) change.TableName {
	return change.TableName{Schema: "walrelay_listener", Name: listener}
}

// IsListener reports whether a table is a ListenerTable.
func IsListener(table change.TableName) bool { return table == ListenerTable(table.Name) }

// UnknownID stands in for the ID of a table whose name came and went unseen, so that it could be any.
func UnknownID(table change.TableName) uint32 {
	return crc32.ChecksumIEEE([]byte(table.String())) | 1<<31
}

// ErrProtocol marks a message that cannot be understood, and so cannot be skipped.
var ErrProtocol = errors.New("unexpected message in the change stream")

// Handler receives the stream in commit order.
type Handler interface {
	// Change takes an event that is valid only during the call.
	Change(event *change.Event) error
	// Mark takes a job's mark, which is alone in its transaction. The event has only its place.
	Mark(ctx context.Context, at change.Event, content []byte) error
	// Progress says that every transaction that committed before lsn has been handed over.
	Progress(lsn change.LSN)
	// Flush is called whenever the stream may have to wait for more.
	Flush() error
}

// Decoder turns one plugin's messages into calls of a Handler.
type Decoder interface {
	Decode(ctx context.Context, lsn change.LSN, message []byte) error
	// Transaction returns the latest transaction's commit time, and whether more of it is to come.
	Transaction() (committed time.Time, open bool)
}

// Stream is a connection that delivers changes.
type Stream interface {
	// Read feeds the handler until the stream ends.
	Read(ctx context.Context, handler Handler) error
	// Confirm keeps the stream alive, and lets the source discard what lies before
	// lsn. A lesser lsn repeats the greatest so far. It may be called during Read.
	Confirm(lsn change.LSN) error
	// Leave ends the stream in good order, and Close at once.
	Leave()
	Close()
}

// JustBefore stands for a commit whose start is not known, given its end. Records
// start at multiples of eight, so no stream can be restarted from it: see Restartable.
func JustBefore(commitEnd change.LSN) change.LSN { return commitEnd - 1 }

// Restartable reports whether a stream that starts at a position's Commit includes its transaction.
func Restartable(commit change.LSN) bool { return commit%8 == 0 }

// After returns a restart point for when the transaction at commit is over.
func After(commit change.LSN) change.LSN { return (commit + 7) &^ 7 }

// CompleteFromOld gives New the unchanged TOAST values that Old has. Such a
// value is never NULL, so the old row has it or does not know.
func CompleteFromOld(e *change.Event) {
	for i := range min(len(e.Old), len(e.New)) {
		if e.New[i].State == change.Absent && e.Old[i].State == change.Present {
			e.New[i] = e.Old[i]
		}
	}
}
