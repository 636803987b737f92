package state

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/jackc/pgx/v5"

	"github.com/walrelay/walrelay/pkg/change"
)

// ErrQueueFull means that the dead-letter queue has no room.
var ErrQueueFull = errors.New("the dead-letter queue is full")

// Park saves an entry, unless the queue has it already or holds most. With it
// the sink's cursor moves to passed, so that no crash can deliver the event as well.
// With a wait it is scheduled for a retry, and takes none of the queue's room.
func (t *Term) Park(ctx context.Context, d DeadLetter, most int, passed change.Position, wait time.Duration) (added bool, err error) {
	message := storable(d.Error)
	var known bool
	err = t.transact(ctx, func(tx pgx.Tx) error {
		if mebibytes := len(d.Content) >> 20; mebibytes > 0 { // the server counts the time that it takes to arrive as idle
			if _, err := tx.Exec(ctx, fmt.Sprintf(`SET LOCAL idle_in_transaction_session_timeout = '%ds'`, 5+min(mebibytes, 55))); err != nil {
				return err
			}
		}
		err := tx.QueryRow(ctx, `
			WITH again AS (
				UPDATE walrelay.dead_letters SET error = $11, cause = $12, attempts = attempts + $13, last_failed_at = now()
				WHERE pipeline = $1 AND sink = $3 AND $8 = 'READ' AND subjects && $10 RETURNING 1),
			known (yes) AS (
				SELECT EXISTS (SELECT FROM again) OR EXISTS (
					SELECT FROM walrelay.dead_letters WHERE (pipeline, history, sink, event_id) = ($1, $2, $3, $4))),
			added AS (
				INSERT INTO walrelay.dead_letters (pipeline, history, sink, event_id, table_id, schema_name, table_name,
					operation, lsn, subjects, error, cause, attempts, content, retry_at)
				SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9::text::pg_lsn, coalesce($10, '{}'), $11, $12, $13, $14, now() + $16::interval FROM known
				WHERE NOT yes AND ($16 IS NOT NULL OR (SELECT count(*) FROM walrelay.dead_letters WHERE pipeline = $1 AND retry_at IS NULL) < $15)
				RETURNING 1)
			SELECT yes, EXISTS (SELECT FROM added) FROM known`,
			t.store.pipeline, d.History, d.Sink, d.EventID, d.TableID, d.Table.Schema, d.Table.Name, d.Op, d.LSN.String(),
			d.Subjects, message, causeOf(message), d.Attempts, d.Content, most, unlessZero(wait)).Scan(&known, &added)
		if err != nil {
			return err
		} else if !known && !added {
			return ErrQueueFull
		}
		_, err = tx.Exec(ctx, `UPDATE walrelay.cursors SET passed = `+laterCursor+` WHERE pipeline = $1 AND sink = $2`,
			t.store.pipeline, d.Sink, passed.String())
		return err
	})
	return added, explain("park it", err)
}

// HasDeadLetter reports whether a sink has an entry about one of the subjects.
func (s *Store) HasDeadLetter(ctx context.Context, sink string, subjects []string) (has bool, err error) {
	err = s.pool.QueryRow(ctx, `SELECT EXISTS (SELECT FROM walrelay.dead_letters WHERE pipeline = $1 AND sink = $2 AND subjects && $3)`,
		s.pipeline, sink, subjects).Scan(&has)
	return has, err
}

// storable makes any error fit a text column and a table's cell.
func storable(message string) string {
	const longest = 2000
	return strings.ToValidUTF8(strings.ReplaceAll(message[:min(len(message), longest)], "\x00", "\uFFFD"), "\uFFFD")
}

var particulars = regexp.MustCompile(`(?:answered|status) \d+|"(?:[^"\\]|\\.)*"|` + "`[^`]*`" + `|\b\d+\b`)

// causeOf blanks the keys, ids and sizes in an error. It keeps an HTTP status.
func causeOf(message string) string {
	return particulars.ReplaceAllStringFunc(message, func(found string) string {
		if unicode.IsLetter(rune(found[0])) {
			return found
		}
		return "*"
	})
}
