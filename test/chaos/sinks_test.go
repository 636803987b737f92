//go:build chaos

package chaos

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/walrelay/walrelay/internal/testserver"
)

const sinkConfig = `
x-events: &events {mask: {secret: sha256}}
x-documents: &documents {<<: *events, filter: new.live, join: {
  parts: {many: parts, match: {id: item}, pick: label},
  part_count: {count: parts, match: {id: item}},
  rank: {one: grades, match: {grade: id}, pick: name},
  tags: {many: tags, through: taggings, match: {id: item}, then: {tag: id}, filter: new.shown, order_by: [name desc], limit: 2,
    columns: [name, secret], mask: {secret: sha256}, join: {color: {one: colors, match: {color_id: id}, pick: name}}}}}
redis_stream: {sync_all: false, tables: {items: *events}}
nats: {sync_all: false, tables: {items: *events}}
webhook: {sync_all: false, tables: {items: *events}}
kafka: {tables: {items: *events}}
sqs: {tables: {items: *events}}
redis_json: {tables: {items: *documents}}
redis_cache: {tables: {items: *documents}}
postgres: {tables: {items: *documents}}
opensearch: {tables: {items: {<<: *documents, index: items}}}
meilisearch: {tables: {items: {<<: *documents, index: items, searchable_attributes: [v]}}}
sinks:
  stdout: {type: stdout, tables: {items: *events}}
  messages: {type: redis_stream, url: "${MESSAGES_URL}", max_stream_len: 0, outbox: {table: audit, columns: {id: n}}}`

const (
	stream       = "cdc:public:items"
	outboxStream = "events:items"
	// latestCount is how many of a sink's last events are searched for a mark.
	latestCount = 3000
)

// sink is one sink, as its consumers see it.
type sink struct {
	// title is what faults and links call it, and name is what the relay does.
	title, name string
	// latest returns the sink's last events, or its document of row 0.
	latest func() []string
	// events returns the payloads in the order of their arrival. Only an event sink has it.
	events func() []string
	// documents returns the documents by their ids. Only a document sink has it.
	documents func() map[string]string
	// mayRepeat is set if the sink is promised each event only at least once.
	mayRepeat bool
}

func (w *world) sinks() []sink {
	outbox := sink{title: "outbox", name: "messages", latest: func() []string { return lastEntries(w.messages, outboxStream) }}
	return slices.Concat(w.eventSinks(), w.documentSinks(), w.listenerSinks(), []sink{outbox})
}

func (w *world) eventSinks() []sink {
	// The topic has one partition, so that a TRUNCATE and a change of key are in order with the rest.
	topic := func() []string { return w.broker.Payloads("cdc.public.items") }
	return []sink{
		{
			title: "Redis", name: "redis-stream",
			latest: func() []string { return lastEntries(w.streams, stream) },
			events: func() []string { return streamPayloads(w.streams, stream) },
		},
		{title: "NATS", name: "nats", latest: func() []string { return w.nats.Last("GTC", latestCount) }, events: w.natsPayloads},
		{title: "Kafka", name: "kafka", latest: topic, events: topic},
		{title: "SQS", name: "sqs", latest: w.queue.Bodies, events: w.queue.Bodies},
		{title: "webhook", name: "webhook", latest: w.receiver.Accepted, events: w.receiver.Accepted, mayRepeat: true},
		{title: "stdout", name: "stdout", latest: w.stdout.lines, events: w.stdout.lines, mayRepeat: true},
	}
}

func (w *world) documentSinks() []sink {
	return []sink{
		{
			title: "RedisJSON", name: "redis-json",
			latest: func() []string {
				return []string{fmt.Sprint(w.documents.Client.Do(w.t.Context(), "JSON.GET", stream+":0").Val())}
			},
			documents: func() map[string]string { return w.documents.Documents(stream + ":") },
		},
		{
			title: "cache", name: "redis-cache",
			latest:    func() []string { return []string{w.cache.Client.Get(w.t.Context(), "cache:public:items:0").Val()} },
			documents: func() map[string]string { return w.cache.Strings("cache:public:items:") },
		},
		{
			title: "copy", name: "postgres",
			latest:    func() []string { return []string{strings.ReplaceAll(w.copiedRows()["0"], " ", "")} },
			documents: w.copiedRows,
		},
		{
			title: "Meilisearch", name: "meilisearch",
			latest: func() []string {
				var document json.RawMessage
				w.search.Call("GET", "/indexes/items/documents/0", nil, &document)
				return []string{string(document)}
			},
			documents: func() map[string]string { return w.search.Documents("items", "id") },
		},
		{
			title: "OpenSearch", name: "opensearch",
			latest: func() []string {
				var document json.RawMessage
				_ = w.openSearch.Try("GET", "/items/_source/0", "", &document) // The document or its index may be missing.
				return []string{string(document)}
			},
			documents: func() map[string]string { return w.openSearch.Documents("items") },
		},
	}
}

// hasAny reports whether one of these versions of row 0 has arrived.
func (s sink) hasAny(versions ...string) bool {
	texts := s.latest()
	texts = texts[max(0, len(texts)-latestCount):]
	return slices.ContainsFunc(versions, func(version string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, `"v":`+version) })
	})
}

func lastEntries(server *testserver.Redis, key string) []string {
	return []string{fmt.Sprint(server.Do("XREVRANGE", key, "+", "-", "COUNT", latestCount))}
}

func streamPayloads(server *testserver.Redis, key string) (payloads []string) {
	for _, entry := range server.Entries(key) {
		payloads = append(payloads, entry.Values["payload"].(string))
	}
	return payloads
}

func (w *world) natsPayloads() (payloads []string) {
	for _, message := range w.nats.Messages("GTC") {
		payloads = append(payloads, string(message.Data()))
	}
	return payloads
}

// copiedRows returns the rows in the PostgreSQL sink as JSON, by their ids. There are none while the table is missing.
func (w *world) copiedRows() map[string]string {
	if w.copy.Is(`SELECT to_regclass('items') IS NULL`) {
		return nil
	}
	return testserver.Column[map[string]string](w.copy.Database, `SELECT jsonb_object_agg(id, to_jsonb(i)::text) FROM items i`)[0]
}

// sharedOutput is a file that is the standard output of every relay. It has their lines in the order that they were written.
type sharedOutput struct {
	t      testserver.T
	file   *os.File
	reader *bufio.Reader
	// whole has the lines that have been read, and partial the start of the next.
	whole   []string
	partial string
}

func newSharedOutput(t testserver.T) *sharedOutput {
	path := filepath.Join(testserver.TempDir(t), "stdout")
	writing, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	testserver.Must(t, err)
	reading, err := os.Open(path)
	testserver.Must(t, err)
	t.Cleanup(func() { testserver.Must(t, errors.Join(writing.Close(), reading.Close())) })
	return &sharedOutput{t: t, file: writing, reader: bufio.NewReader(reading)}
}

func (o *sharedOutput) attach(relay *exec.Cmd) { relay.Stdout = o.file }

func (o *sharedOutput) lines() []string {
	for {
		piece, err := o.reader.ReadString('\n')
		o.partial += piece
		if errors.Is(err, io.EOF) {
			return o.whole
		}
		testserver.Must(o.t, err)
		// A relay that is killed in a write leaves half a line, and the next relay's first line follows that.
		start := max(0, strings.LastIndex(o.partial, `{"event_id":`))
		o.whole = append(o.whole, o.partial[start:])
		o.partial = ""
	}
}
