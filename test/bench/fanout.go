package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/test/harness"
)

// fanOutSink is a sink with rules of its own. Its filter passes nearly every row.
type fanOutSink struct {
	name, filter, masks string
	// where is the filter in SQL, which says how many events to wait for.
	where string
}

// fanOutSinks starts with the one that is also measured alone. Its cost is in the middle of the eight.
var fanOutSinks = []fanOutSink{
	{
		name: "analytics", masks: `email: sha256, note: redact`,
		filter: `new.amount >= 1.0 && new.customer_id != 42`,
		where:  `amount >= 1.0 AND customer_id <> 42`,
	},
	{
		name: "billing", masks: `email: last4, note: "null"`,
		filter: `new.paid || new.amount > 5.0`,
		where:  `paid OR amount > 5.0`,
	},
	{
		name: "support", masks: `amount: redact, email: last4`,
		filter: `!new.email.startsWith("customer777")`,
		where:  `email NOT LIKE 'customer777%'`,
	},
	{
		name: "marketing", masks: `email: hmac256, amount: "null", note: redact`,
		filter: `new.email.endsWith(".com") && !(new.customer_id in [7, 11, 13])`,
		where:  `email LIKE '%.com' AND customer_id NOT IN (7, 11, 13)`,
	},
	{
		name: "warehouse", masks: `customer_id: sha256, email: sha256`,
		filter: `new.created_at > timestamp("2020-01-01T00:00:00Z") && new.id > 100`,
		where:  `created_at > '2020-01-01 00:00:00+00' AND id > 100`,
	},
	{
		name: "fraud", masks: `email: hmac256`,
		filter: `op != "DELETE" && new.amount < 995.0`,
		where:  `amount < 995.0`,
	},
	{
		name: "audit", masks: `note: sha256`,
		filter: `new.id % 1000 != 0`,
		where:  `id % 1000 <> 0`,
	},
	{
		name: "partner", masks: `customer_id: hmac256, email: redact, note: last4`,
		filter: `new.note != null && !new.note.contains("beef")`,
		where:  `note NOT LIKE '%beef%'`,
	},
}

// eightSinks compares the relay's CPU time, as sinks that discard their output leave it all of the work.
func eightSinks(b *bench) {
	const one, eight = "one sink", "eight sinks"
	const cpu = ", relay's CPU seconds"
	l := newBacklog(b, *rows, 1000)
	b.measure(func(b *bench, f *figures) {
		record := func(name string, d drained) {
			f.recordRate(name+", rows/s", d.timing)
			f.record(name+cpu, d.timing.cpu["relay"])
			f.record(name+", peak memory, MiB", d.mebibytes)
		}
		record(one, l.drainToNowhere(b, fanOutSinks[:1]))
		record(eight, l.drainToNowhere(b, fanOutSinks))
	}).ratio("eight sinks' CPU / one sink's", eight+cpu, one+cpu)
}

// drainToNowhere times a relay whose sinks all write to its stdout, which is the null device.
func (l *backlog) drainToNowhere(b *bench, sinks []fanOutSink) drained {
	nowhere, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	testserver.Must(b, err)
	b.Cleanup(func() { _ = nowhere.Close() })

	var config strings.Builder
	config.WriteString("sinks:\n")
	passing := map[string]int{}
	for _, sink := range sinks {
		const entry = "  %s: {type: stdout, backfill: false, tables: {orders: {filter: %q, mask: {%s}}}}\n"
		fmt.Fprintf(&config, entry, sink.name, sink.filter, sink.masks)
		passing[sink.name] = l.pg.Int(`SELECT count(*) FROM orders WHERE ` + sink.where)
	}
	env := l.env(b, "SINK_CONFIG", config.String(), "CDC_MASK_HMAC_KEY", "a key that is only for measuring with")

	clock := b.startClock()
	relay := b.programs.StartRelay(b, env, func(cmd *exec.Cmd) { cmd.Stdout = nowhere })
	for _, sink := range sinks {
		awaitSparingly(relay, sink.name, passing[sink.name])
	}
	return stopDrained(b, relay, clock.stop(l.rows))
}

// awaitSparingly is awaitDelivered with few looks at the metrics. Each costs the relay CPU time, which would flatter the ratio.
func awaitSparingly(relay *harness.Relay, sink string, events int) {
	series := fmt.Sprintf(`cdc_events_processed_total{sink=%q,status="success"}`, sink)
	for seen := relay.Metric(series); seen < float64(events); seen = relay.Metric(series) {
		time.Sleep(250 * time.Millisecond)
		relay.AwaitMetric(series, seen+1) // This fails on a stall.
	}
}
