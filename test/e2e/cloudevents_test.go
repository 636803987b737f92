package e2e

import (
	"net/http"
	"strings"
	"testing"

	cloudevents "github.com/cloudevents/sdk-go/v2/event"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/test/require"
)

func TestTheCloudEventsSDKReadsPostsAndBatches(t *testing.T) {
	p := newPipeline(t)
	single, batches := testserver.NewReceiver(t), testserver.NewReceiver(t)
	p.pg.Exec("CREATE TABLE \"odd \"\"\n\" (id int PRIMARY KEY)")
	broker, bus := p.addKafka(), testserver.NewNATS(t)
	p.set("REDIS_URL", "", "NATS_URL", bus.URL, "CDC_FORMAT", "cloudevents", "SINK_CONFIG", `
kafka: {include: [context], tables: {t: {operations: [insert]}}}
nats: {include: [context], tables: {t: }}
sinks:
  single: {type: webhook, url: "`+single.URL+`", sync_all: true, include: [context]}
  batches: {type: webhook, url: "`+batches.URL+`", sync_all: true, format: cloudevents, batch_size: 10}`)
	p.start()
	const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	p.pg.Exec(`BEGIN;` + p.giveContext(`'{"traceparent": "`+trace+`"}'`) +
		"INSERT INTO t VALUES (1); DELETE FROM t; TRUNCATE \"odd \"\"\n\"; COMMIT")
	p.settle()

	requestOf := func(post testserver.Post) *http.Request {
		request, err := http.NewRequest(http.MethodPost, "/", strings.NewReader(post.Body))
		testserver.Must(t, err)
		request.Header = post.Header
		return request
	}
	describe := func(event cloudevents.Event) string {
		testserver.Must(t, event.Validate())
		data := parseExtras(t, string(event.Data()))
		require.Equal(t, "the id", event.ID(), data.ID)
		require.Equal(t, "the time", event.Time().Equal(data.Metadata.Timestamp), true)
		require.Equal(t, "the source", event.Source(), "/walrelay/"+slot)
		return event.Type() + " " + event.Subject() + ";"
	}
	const want = "walrelay.insert public.t;walrelay.delete public.t;walrelay.truncate public.odd \"\uFFFD;"

	var got string
	for _, post := range single.Posts() {
		event, err := cehttp.NewEventFromHTTPRequest(requestOf(post))
		testserver.Must(t, err)
		require.Equal(t, "the trace", event.Extensions()["traceparent"], any(trace))
		got += describe(*event)
	}
	require.Equal(t, "the single events", got, want)

	got = ""
	for _, post := range batches.Posts() {
		events, err := cehttp.NewEventsFromHTTPRequest(requestOf(post))
		testserver.Must(t, err)
		for _, event := range events {
			require.Equal(t, "the extensions of a sink without the context", len(event.Extensions()), 0)
			got += describe(event)
		}
	}
	require.Equal(t, "the batched events", got, want)

	const contentType = "application/cloudevents+json"
	require.Contains(t, strings.Join(broker.Records("cdc.public.t")[0].Headers, " "), "content-type "+contentType, "traceparent "+trace)
	header := bus.Messages("GTC")[0].Headers()
	require.Equal(t, "the headers on NATS", header.Get("Content-Type")+header.Get("traceparent"), contentType+trace)
}
