package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/walrelay/walrelay/internal/monitor"
	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/test/harness"
	"github.com/walrelay/walrelay/test/require"
)

func statsOf(t *testing.T, relay *harness.Relay) monitor.Stats {
	t.Helper()
	return require.JSON[monitor.Stats](t, requireAnswer(t, relay, "GET /api/stats", "", http.StatusOK))
}

func TestDashboardCountsEachChangeOnceAndEveryRetry(t *testing.T) {
	p := newBackfill(t)
	receiver := p.addWebhook()
	p.set("CDC_CIRCUIT_BREAKER_TIMEOUT", "200ms")
	p.set("SINK_CONFIG", `{redis_stream: {sync_all: true}, webhook: {tables: {t: {filter: new.id > 10}}}}`)
	relay := p.start()
	receiver.AnswerWith(http.StatusServiceUnavailable)
	p.insert(1, 100)
	p.awaitLength(tStream, 100)
	p.pg.Exec(`SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots`)
	relay.AwaitMetric(`cdc_events_received_total{operation="INSERT",schema="public",table="t"}`, 101)
	receiver.Answer(refuse(http.StatusBadRequest, `"id":50,`))
	p.settle()

	stats := statsOf(t, relay)
	require.Equal(t, "the changes", stats.TableChanges[0], monitor.TableStats{Table: "public.t", Insert: 100, Total: 100})
	require.Equal(t, "the stream's flow", stats.Flows[0], monitor.Flow{Sink: "redis-stream", Schema: "public", Table: "t", Delivered: 100})
	flow := stats.Flows[1]
	require.Equal(t, "the webhook's flow", [3]int64{flow.Delivered, flow.Filtered, int64(flow.Parked)}, [3]int64{89, 10, 1})

	receiver.AnswerWith(http.StatusOK)
	p.run(0, "dlq-handler retry --all")
	testserver.Until(t, "another handler's retry counted", func() bool { return statsOf(t, relay).Sinks[1].Delivered == 90 })
	p.run(0, "backfill-job --table public.t")
	require.Equal(t, "the backfilled rows", statsOf(t, relay).TableChanges[0].Read, 100)

	// The retries of an earlier relay's time are no part of this one's counts.
	p.stop(relay)
	relay = p.start()
	relay.AwaitMetric(`cdc_dlq_retried_total{sink="webhook",status="success"}`, 1)
	require.Equal(t, "what the next relay has delivered", statsOf(t, relay).Sinks[1].Delivered, 0)
}

func TestDashboardRoutesRefuseStrangersAndBadRequests(t *testing.T) {
	p := newBackfill(t)
	p.addRedisJSON()
	p.addWebhook().AnswerWith(http.StatusBadRequest)
	p.insert(1, 1)
	relay := p.start()
	p.run(0, "backfill-job --table public.t --where", "body IS DISTINCT FROM 'private'")

	const stranger = "X-Forwarded-For: 192.0.2.1"
	for _, route := range []string{"GET /api/sink?name=webhook", "POST /sinks/verify", "POST /sinks/verify/cancel", "POST /sinks/rebuild"} {
		method, path, _ := strings.Cut(route, " ")
		status, _ := relay.Request(method, path, `{"sink":"redis-json"}`, stranger)
		require.Equal(t, route, status, http.StatusForbidden)
	}
	for _, path := range []string{"/api/stats", "/backfill"} {
		requireAnswer(t, relay, "GET "+path, "", http.StatusOK, "'private'", "answered 400")
		_, body := relay.Request(http.MethodGet, path, "", stranger)
		require.Contains(t, body, `"parked":1`)
		require.Equal(t, "a stranger's "+body, strings.Contains(body, "'private'") || strings.Contains(body, "answered 400"), false)
	}

	requireAnswer(t, relay, "GET /api/sink?name=hook", "", http.StatusBadRequest, "no sink named", "redis-json")
	requireAnswer(t, relay, "POST /sinks/verify", `{"sink":"webhook"}`, http.StatusBadRequest, "keeps no documents")
	requireAnswer(t, relay, "POST /sinks/verify/cancel", `{"sink":"redis-json"}`, http.StatusOK, `"canceled":false`)
	requireAnswer(t, relay, "POST /sinks/rebuild", `{"sink":"redis-json","index":"t"}`, http.StatusConflict, "has no indexes")
	requireAnswer(t, relay, "POST /backfill", `{"id":99}`, http.StatusNotFound, "list the backfills again")
	requireAnswer(t, relay, "POST /backfill/cancel", `{"id":99}`, http.StatusNotFound, "list the backfills again")
	requireAnswer(t, relay, "POST /backfill", `{"id":1,"sink":"webhook"}`, http.StatusBadRequest, "alone")
}
