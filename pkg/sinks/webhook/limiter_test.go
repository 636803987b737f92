package webhook

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/walrelay/walrelay/pkg/sinks"
	"github.com/walrelay/walrelay/test/require"
)

// clockedReceiver stands in for the network, which a synctest bubble cannot wait for. It rejects any body that has event 3.
type clockedReceiver struct {
	latency time.Duration
	began   time.Time

	mu sync.Mutex // guards requests
	// requests has each body, with the time at which it came.
	requests []string
}

func (r *clockedReceiver) RoundTrip(request *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	r.requests = append(r.requests, fmt.Sprintf("%s@%s", body, time.Since(r.began)))
	r.mu.Unlock()
	time.Sleep(r.latency)
	if slices.Contains(numbersIn(string(body)), 3) {
		return &http.Response{StatusCode: http.StatusBadRequest, Body: http.NoBody}, nil
	}
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func (r *clockedReceiver) String() string { return strings.Join(r.requests, " ") }

func openClocked(t *testing.T, config Config, latency time.Duration) (*Sink, *clockedReceiver) {
	receiver := &clockedReceiver{latency: latency, began: time.Now()}
	config.URL = "http://127.0.0.1"
	sink := open(t, config)
	sink.client.Transport = receiver
	return sink, receiver
}

// writePatiently writes as the relay does. It requires that each Write is short, and that only event 3 fails.
func writePatiently(t *testing.T, sink *Sink, messages []sinks.Message) {
	t.Helper()
	for len(messages) > 0 {
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		began := time.Now()
		n, err := sink.Write(ctx, messages)
		cancel()
		require.Equal(t, "the Write was short", time.Since(began) <= writeSlice+sink.config.Timeout, true)
		switch {
		case sinks.IsDeferred(err):
			time.Sleep(sinks.WaitOf(err))
		case err != nil:
			require.Equal(t, "the event that failed", string(messages[n].Payload), "3")
			require.Equal(t, "its fault", sinks.FaultOf(err), sinks.FaultEvent)
			n++
		default:
			require.Equal(t, "progress", n > 0, true)
		}
		messages = messages[n:]
	}
}

func TestTheLimitSpacesRequestsThatOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink, receiver := openClocked(t, Config{Concurrency: 8, Limiter: NewLimiter(100 * time.Millisecond)}, time.Second)
		time.Sleep(time.Minute) // An idle spell earns no burst.
		writePatiently(t, sink, inserts(1, 4))
		require.Equal(t, "requests", receiver.String(), "1@1m0s 2@1m0.1s 3@1m0.2s 4@1m0.3s")
	})
}

func TestAVeryLowLimitCoversNarrowingAndFailsNothing(t *testing.T) {
	for _, concurrency := range []int{1, 4} {
		synctest.Test(t, func(t *testing.T) {
			sink, receiver := openClocked(t, Config{BatchSize: 4, Concurrency: concurrency, Limiter: NewLimiter(time.Hour)}, 0)
			writePatiently(t, sink, inserts(1, 4))
			require.Equal(t, "requests", receiver.String(), "[1,2,3,4]@0s [1,2]@1h0m0s [3,4]@2h0m0s [3]@3h0m0s [4]@4h0m0s")
		})
	}
}

func TestSlowNarrowingGoesOnInTheNextWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink, receiver := openClocked(t, Config{BatchSize: 4}, 4*time.Second)
		writePatiently(t, sink, inserts(3, 6))
		require.Equal(t, "requests", receiver.String(), "[3,4,5,6]@0s [3,4]@4s [3]@8s [4]@12s [5,6]@16s")
	})
}

func TestAWaitForTheLimitEndsWithTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink, receiver := openClocked(t, Config{Limiter: NewLimiter(900 * time.Millisecond)}, 0)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, cancel)
		n, err := sink.Write(ctx, inserts(1, 2))
		require.Equal(t, "events written", n, 1)
		require.Equal(t, "deferred", sinks.IsDeferred(err), true)
		require.Equal(t, "the time taken", time.Since(receiver.began), time.Millisecond)
	})
}
