package webhook

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/test/require"
)

func TestCustomHeadersAreSentAndNotQuoted(t *testing.T) {
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		w.WriteHeader(http.StatusForbidden)
		_, _ = fmt.Fprint(w, request.Header["X-Api-Key"], request.Header["User-Agent"], request.Header["X-Unset"])
	}))
	defer echo.Close()
	sink := open(t, Config{URL: echo.URL, Headers: map[string]string{"x-api-key": "hunter2", "User-Agent": "shop", "X-Unset": ""}})
	_, err := sink.Write(t.Context(), inserts(1, 1))
	require.Contains(t, fmt.Sprint(err), `"[***] [***] []"`)
}

func TestBadHeadersAreRefusedWithoutTheirValues(t *testing.T) {
	for want, headers := range map[string]map[string]string{
		"name is not valid":                    {"X-Key:hunter2": "x"},
		"X-Key has a line break":               {"X-Key": "hunter2\r\nX-Other: 1"},
		"x-key is given twice":                 {"X-Key": "hunter2", "x-key": "hunter2"},
		"decides the header webhook-signature": {"webhook-signature": "hunter2"},
		"decides the header X-GTC-Signature":   {"X-GTC-Signature": "hunter2"},
		"decides the header Content-Length":    {"Content-Length": "hunter2"},
		"is set too: keep one":                 {"authorization": "hunter2"},
	} {
		_, err := New(Config{URL: "http://127.0.0.1", Authorization: "Bearer x", Headers: headers})
		require.Contains(t, fmt.Sprint(err), want)
		require.Equal(t, "the error has the value", strings.Contains(err.Error(), "hunter2"), false)
	}
}

func TestARequestHasTheTraceThatItsEventsShare(t *testing.T) {
	a := &change.Context{TraceParent: "a", TraceState: "s=1"}
	contexts := []*change.Context{a, a, a, {TraceParent: "a"}, a, {TraceParent: "b"}, nil, a, {TraceState: "s=1"}}
	for batchSize, want := range map[int]string{
		0: "[a][s=1] [a][s=1] [a][s=1] [a][] [a][s=1] [b][] [][] [a][s=1] [][]",
		2: "[a][s=1] [a][] [][] [][] [][]",
	} {
		messages := inserts(1, len(contexts))
		for i := range messages {
			messages[i].Context = contexts[i]
		}
		receiver := testserver.NewReceiver(t)
		writeAll(t, open(t, Config{URL: receiver.URL, BatchSize: batchSize}), messages)
		var got []string
		for _, post := range receiver.Posts() {
			got = append(got, fmt.Sprintf("%s%s", post.Header.Values("traceparent"), post.Header.Values("tracestate")))
		}
		require.Equal(t, "traces", strings.Join(got, " "), want)
	}
}
