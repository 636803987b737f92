package redisjson_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/pkg/sinks"
	"github.com/walrelay/walrelay/test/require"
)

func TestReadOfManyRequestsVisitsEachDocumentInOrder(t *testing.T) {
	server := testserver.NewRedisJSON(t)
	sink := filled(t, server.URL, 0)
	var batch []sinks.Message
	var ids []string
	var want, got strings.Builder
	for id := range 300 {
		m := insertion(id, fmt.Sprintf(`{"id":%d}`, id))
		if isMissing := id%7 == 0; isMissing {
			m.Payload = nil
		} else {
			batch = append(batch, m)
		}
		ids = append(ids, m.Key)
		fmt.Fprintf(&want, "%d %s\n", id, m.Payload)
	}
	_, err := sink.Write(t.Context(), batch)
	testserver.Must(t, err)

	testserver.Must(t, sink.Read(t.Context(), &truncate, ids, func(i int, document []byte) { fmt.Fprintf(&got, "%d %s\n", i, document) }))
	require.Equal(t, "visits", got.String(), want.String())

	server.Kill()
	err = sink.Read(t.Context(), &truncate, ids, func(i int, _ []byte) { t.Errorf("document %d was visited without a server", i) })
	require.Equal(t, "a read without a server fails", err != nil, true)
}
