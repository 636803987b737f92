package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/test/harness"
	"github.com/walrelay/walrelay/test/require"
)

// largestChunk counts rows by the commit in their ids, which is that of their chunk's high mark.
func largestChunk(events []harness.Event) int {
	rows := map[string]int{}
	for _, event := range events {
		commit, _, _ := strings.Cut(event.ID, ":")
		rows[commit]++
	}
	return slices.Max(slices.Collect(maps.Values(rows)))
}

func TestChunksShrinkWhileThereAreLiveChanges(t *testing.T) {
	const rows = 2200
	p := newBackfill(t)
	receiver := p.addWebhook()
	p.insert(1, rows)
	p.pg.Exec(`CREATE TABLE live (id int PRIMARY KEY)`)
	p.set("CDC_BACKFILL_CONCURRENCY", "1", "WEBHOOK_BATCH_SIZE", "20")
	p.start()
	p.run(0, "backfill-job --table t")
	alone := p.batched(receiver)
	require.Equal(t, "the largest chunk without live changes", largestChunk(alone), 1600)

	var posts atomic.Int32
	receiver.Answer(func(post testserver.Post, _ http.Header) int {
		if strings.Contains(post.Body, `"READ"`) {
			_ = p.pg.Try(fmt.Sprintf(`INSERT INTO live VALUES (%d)`, posts.Add(1)))
			time.Sleep(20 * time.Millisecond) // This is how slow the receiver is.
		}
		return http.StatusNoContent
	})
	p.run(0, "backfill-job --table t")
	beside := p.batched(receiver)[len(alone):]
	require.Equal(t, "rows", len(reads(beside)), rows)
	if largest := largestChunk(beside); largest > 800 {
		t.Errorf("a chunk had %d rows", largest)
	}
	require.Equal(t, "rows counted", p.pg.Int(`SELECT min(rows_copied) FROM walrelay.backfills`), rows)
}

func TestBackfillBacksOffWhileASinkFails(t *testing.T) {
	p := newBackfill(t)
	receiver := p.addWebhook()
	p.insert(1, 300)
	p.start("WEBHOOK_BATCH_SIZE", "50")
	var failed atomic.Bool
	receiver.Answer(func(testserver.Post, http.Header) int {
		if failed.Swap(true) {
			return http.StatusNoContent
		}
		return http.StatusServiceUnavailable
	})
	p.set("CDC_BACKFILL_CHUNK_SIZE", "50")
	job := p.spawn("backfill-job --table t")
	require.Equal(t, "the job's status", job.Wait(), 0)
	require.Contains(t, job.Stderr.String(), `"msg":"backing off","reason":"a sink has been failing"`)
	require.Equal(t, "rows", len(reads(p.batched(receiver))), 300)
}
