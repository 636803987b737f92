package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/walrelay/walrelay/internal/testserver"
)

// openSearch takes a fifth of the rows, as indexing is that much slower.
// One server takes every run, since Java is slow until it has compiled what it runs most.
func openSearch(b *bench) {
	const rate = "OpenSearch, events/s"
	l := newBacklog(b, *rows/5, 1000)
	requests := bulkRequests(l.documents())
	server := testserver.NewOpenSearch(b, "-XX:TieredStopAtLevel=4", "-Xms1g", "-Xmx1g")
	drain := func(b *bench) drained {
		return l.drain(b, "opensearch", "OPENSEARCH_URL", server.URL, "SINK_CONFIG", "opensearch: {tables: {orders: orders}}")
	}

	// These runs give the bulk load the mapping that the relay derives. Until about the third, Java spends a core on compiling.
	var definition string
	for range 3 {
		b.within(func(b *bench) { drain(b) })
		var created map[string]json.RawMessage
		server.Call("GET", "/orders/_mapping", "", &created)
		definition = string(created[server.Indexes("orders")[0]])
		countAndDelete(b, server, "orders", l.rows)
	}

	b.measure(func(b *bench, f *figures) {
		f.recordRate(baselineRate, l.baseline(b))
		server.Call("PUT", "/plain", definition, nil)
		clock := b.startClock()
		for _, request := range requests {
			server.Call("POST", "/plain/_bulk?filter_path=errors", request, nil)
		}
		f.recordRate(bulkRate, clock.stop(l.rows))
		countAndDelete(b, server, "plain", l.rows)

		drain(b).record(f, rate)
		countAndDelete(b, server, "orders", l.rows)
	}).ratio("OpenSearch / the lower baseline", rate, bulkRate, baselineRate)
}

// bulkRequests returns bodies of 5,000 documents each. The documents are in the order of their ids, which count from 1.
func bulkRequests(documents []string) (requests []string) {
	id := 0
	for chunk := range slices.Chunk(documents, 5000) {
		var body strings.Builder
		for _, document := range chunk {
			id++
			fmt.Fprintf(&body, "{\"index\":{\"_id\":\"%d\"}}\n%s\n", id, document)
		}
		requests = append(requests, body.String())
	}
	return requests
}

func countAndDelete(b *bench, server *testserver.OpenSearch, index string, want int) {
	requireCount(b, server.Count(index, `{"match_all":{}}`), want)
	server.Call("DELETE", "/"+server.Indexes(index)[0], "", nil)
}
