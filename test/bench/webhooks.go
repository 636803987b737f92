package main

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/walrelay/walrelay/internal/testserver"
)

const serialRate = "serial, events/s"

func webhooks(b *bench) {
	const parallel = "32 in flight, events/s"
	few := newBacklog(b, *rows/1000, 1000)
	many := newBacklog(b, *rows/40, 1000)
	b.measure(func(b *bench, f *figures) {
		f.record(serialRate, few.post(b))
		f.record(parallel, many.post(b, "WEBHOOK_CONCURRENCY", "32"))
	}).ratio("32 in flight / serial", parallel, serialRate)
}

// webhookBatches makes the same number of requests either way, one at a time.
func webhookBatches(b *bench) {
	const batched = "batches of 100, events/s"
	few := newBacklog(b, *rows/1000, 1000)
	many := newBacklog(b, *rows/10, 1000)
	b.measure(func(b *bench, f *figures) {
		f.record(serialRate, few.post(b))
		f.record(batched, many.post(b, "WEBHOOK_BATCH_SIZE", "100"))
	}).ratio("batches of 100 / serial", batched, serialRate)
}

// post drains the backlog to a receiver that takes 5 ms, and returns the rate.
func (l *backlog) post(b *bench, pairs ...string) float64 {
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
	return result.rate
}

func countEvents(b *bench, body string) int {
	if body[0] != '[' {
		return 1
	}
	var batch []json.RawMessage
	testserver.Must(b, json.Unmarshal([]byte(body), &batch))
	return len(batch)
}
