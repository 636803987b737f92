package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/test/harness"
	"github.com/walrelay/walrelay/test/require"
)

// batched returns the events of the arrays that a receiver has accepted.
func (p *pipeline) batched(receiver *testserver.Receiver) (events []harness.Event) {
	for _, body := range receiver.Accepted() {
		for _, item := range require.JSON[[]json.RawMessage](p.t, body) {
			events = append(events, harness.ParseEvent(p.t, string(item)))
		}
	}
	return events
}

func TestWebhookBatchesParkOnlyTheGuiltyEvent(t *testing.T) {
	p := newPipeline(t)
	const guilty = `"id":17,`
	rejecting, crashing := testserver.NewReceiver(t), testserver.NewReceiver(t)
	rejecting.Answer(refuse(http.StatusUnprocessableEntity, guilty))
	crashing.Answer(refuse(http.StatusInternalServerError, guilty))
	p.set("REDIS_URL", "", "HOOK_KEY", "hunter2", "CDC_RETRY_BACKOFF_INITIAL", "1ms", "SINK_CONFIG", fmt.Sprintf(`
x-hook: &hook
  type: webhook
  sync_all: true
  batch_size: 10
  rate_limit: 200/s
  headers:
    X-Api-Key: ${HOOK_KEY}
sinks:
  rejecting: {<<: *hook, url: %q}
  crashing: {<<: *hook, url: %q}`, rejecting.URL, crashing.URL))
	relay := p.start()
	p.insert(1, 40)
	p.requireParked("crashing 17", "rejecting 17")
	require.Equal(t, "events in the first request", len(require.JSON[[]any](t, rejecting.Posts()[0].Body)) > 1, true)

	rejecting.AnswerWith(http.StatusOK)
	crashing.AnswerWith(http.StatusOK)
	p.run(0, "dlq-handler retry --all")
	p.requireParked()
	for _, receiver := range []*testserver.Receiver{rejecting, crashing} {
		events := p.batched(receiver)
		require.Equal(t, "events", len(events), 40)
		require.Equal(t, "the last one", events[39].Field("id"), "17")
		for _, post := range receiver.Posts() {
			require.Equal(t, "the header", post.Header.Get("X-Api-Key"), "hunter2")
		}
	}
	events := p.batched(rejecting)
	requireSequence(t, slices.Concat(events[:16], events[39:], events[16:39]), 40)
	require.Equal(t, "the log has the key", strings.Contains(relay.Stderr.String(), "hunter2"), false)
}

func TestAWebhookThatWaitsForItsLimitIsReadyAndStops(t *testing.T) {
	p := newPipeline(t)
	receiver := p.addWebhook()
	relay := p.start("WEBHOOK_RATE_LIMIT", "1/h", "WEBHOOK_HEADERS", `{"X-Tenant": "7"}`, "CDC_DRAIN_TIMEOUT", "1h")
	p.insert(1, 3)
	p.awaitLength(tStream, 3)
	relay.AwaitMetric(`cdc_events_processed_total{sink="webhook",status="success"}`, 1)
	relay.AwaitReady()
	p.stop(relay)
	require.Equal(t, "requests", len(receiver.Posts()), 1)
	require.Equal(t, "the header", receiver.Posts()[0].Header.Get("X-Tenant"), "7")

	p.start()
	p.settle()
	requireSequence(t, p.posted(receiver), 3)
}
