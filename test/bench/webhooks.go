package main

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/walrelay/walrelay/internal/testserver"
)

func webhooks(b *bench) { againstSerialPosts(b, "32 in flight", *rows/40, "WEBHOOK_CONCURRENCY", "32") }

// webhookBatches makes the same number of requests either way, one at a time.
func webhookBatches(b *bench) {
	againstSerialPosts(b, "batches of 100", *rows/10, "WEBHOOK_BATCH_SIZE", "100")
}

// againstSerialPosts compares some settings, on a backlog of that many events, with one request for each event in turn.
func againstSerialPosts(b *bench, name string, events int, settings ...string) {
	const serialRate = "serial, events/s"
	rate := name + ", events/s"
	few := newBacklog(b, *rows/1000, 1000)
	many := newBacklog(b, events, 1000)
	b.measure(func(b *bench, f *figures) {
		f.recordRate(serialRate, few.post(b))
		f.recordRate(rate, many.post(b, settings...))
	}).ratio(name+" / serial", rate, serialRate)
}

// post drains the backlog to a receiver that takes 5 ms.
func (l *backlog) post(b *bench, pairs ...string) timing {
	receiver := testserver.NewReceiver(b)
	receiver.Answer(func(testserver.Post, http.Header) int {
		time.Sleep(5 * time.Millisecond)
		return http.StatusNoContent
	})
	result := l.drain(b, "webhook", append(pairs, "WEBHOOK_URL", receiver.URL, "WEBHOOK_SIGNING_SECRET", "s")...)
	events := 0
	for _, body := range receiver.Accepted() {
		events += countEvents(b, body)
	}
	requireCount(b, events, l.rows)
	return result.timing
}

func countEvents(b *bench, body string) int {
	if body[0] != '[' {
		return 1
	}
	var batch []json.RawMessage
	testserver.Must(b, json.Unmarshal([]byte(body), &batch))
	return len(batch)
}
