package redisjson_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/sinks"
	"github.com/walrelay/walrelay/pkg/sinks/redisjson"
	"github.com/walrelay/walrelay/test/require"
)

var (
	table    = &change.Table{TableName: change.TableName{Schema: "public", Name: "t"}}
	truncate = sinks.Message{Event: change.Event{Op: change.Truncate, Table: table}, Key: "t:"}
)

func insertion(id int, payload string) sinks.Message {
	return sinks.Message{Event: change.Event{Op: change.Insert, Table: table}, Key: fmt.Sprint("t:", id), Payload: []byte(payload)}
}

// filled returns a sink that has written so many documents.
func filled(t *testing.T, url string, documents int) *redisjson.Sink {
	sink, err := redisjson.New(redisjson.Config{URL: url})
	testserver.Must(t, err)
	t.Cleanup(func() { _ = sink.Close() })
	var batch []sinks.Message
	for id := range documents {
		batch = append(batch, insertion(id, `{}`))
	}
	_, err = sink.Write(t.Context(), batch)
	testserver.Must(t, err)
	return sink
}

func requireScanAndTruncate(t *testing.T, server *testserver.Redis, url string, documents int) {
	sink := filled(t, url, documents)
	seen := map[string]bool{}
	testserver.Must(t, sink.Scan(t.Context(), &truncate, func(id string, _ []byte) error {
		seen[id] = true
		return nil
	}))
	require.Equal(t, "documents scanned", len(seen), documents)

	_, err := sink.Write(t.Context(), []sinks.Message{truncate})
	testserver.Must(t, err)
	require.Equal(t, "documents left", len(server.Do("KEYS", "*").([]any)), 0)
}

func TestTruncateOfSeveralPagesLeavesNothing(t *testing.T) {
	server := testserver.NewRedisJSON(t)
	requireScanAndTruncate(t, server, server.URL, 2240)
}

func TestDocumentsAreFoundWhereTheirTypeIsCalledJSON(t *testing.T) {
	server := testserver.NewRedisJSON(t)
	url := server.Reworded("+ReJSON-RL", "+json")
	requireScanAndTruncate(t, server, url, 3)
}

func TestDocumentThatTheServerCannotParseIsTheEventsFault(t *testing.T) {
	sink := filled(t, testserver.NewRedisJSON(t).URL, 1)
	for _, op := range []change.Op{change.Insert, change.Update} {
		halfAPair := insertion(0, `{"j":"\ud800"}`)
		halfAPair.Op = op
		_, err := sink.Write(t.Context(), []sinks.Message{halfAPair})
		require.Equal(t, fmt.Sprint("the fault of ", err), sinks.FaultOf(err), sinks.FaultEvent)
	}
}

func TestScanLeavesOutKeysOfOtherTypesAndOtherOwners(t *testing.T) {
	server := testserver.NewRedisJSON(t)
	sink := filled(t, server.URL, 2)
	server.Do("SET", "t:string", "{}")
	server.Do("HSET", "t:hash", "field", "{}")
	server.Do("XADD", "t:stream", "*", "field", "{}")
	scan := func(scope sinks.Message) string {
		var ids []string
		testserver.Must(t, sink.Scan(t.Context(), &scope, func(id string, _ []byte) error {
			ids = append(ids, id)
			return nil
		}))
		slices.Sort(ids)
		return fmt.Sprint(ids)
	}
	require.Equal(t, "documents", scan(truncate), "[t:0 t:1]")

	shared := truncate
	shared.Owns = func(key string, _ []byte) bool { return key != "t:0" }
	require.Equal(t, "documents of one owner", scan(shared), "[t:1]")
}
