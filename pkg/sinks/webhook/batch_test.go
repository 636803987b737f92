package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/sinks"
	"github.com/walrelay/walrelay/test/require"
)

// inserts returns events of different rows, whose payloads are their numbers.
func inserts(first, last int) (messages []sinks.Message) {
	for n := first; n <= last; n++ {
		messages = append(messages, event(n, change.Insert, "", strconv.Itoa(n)))
	}
	return messages
}

func numbersIn(bodies ...string) (numbers []int) {
	for _, body := range bodies {
		var batch []int
		_ = json.Unmarshal([]byte(body), &batch) // Any other body shows as events that are missing.
		numbers = append(numbers, batch...)
	}
	return numbers
}

// writeAll goes on after any failure, and returns the payloads of the events that were rejected.
func writeAll(t *testing.T, sink *Sink, messages []sinks.Message) (rejected []string) {
	for len(messages) > 0 {
		n, err := sink.Write(t.Context(), messages)
		if sinks.FaultOf(err) == sinks.FaultEvent {
			rejected = append(rejected, string(messages[n].Payload))
			n++
		}
		messages = messages[n:]
	}
	return rejected
}

func TestABatchIsAnArraySignedAsAWhole(t *testing.T) {
	receiver := testserver.NewReceiver(t)
	writeAll(t, open(t, Config{URL: receiver.URL, BatchSize: 3, Secrets: []string{"secret"}}), inserts(1, 4))
	require.Equal(t, "bodies", strings.Join(receiver.Accepted(), " "), "[1,2,3] [4]")

	verifier, err := standardwebhooks.NewWebhookRaw([]byte("secret"))
	testserver.Must(t, err)
	for _, post := range receiver.Posts() {
		testserver.Must(t, verifier.Verify([]byte(post.Body), post.Header))
		gtc := hmac.New(sha256.New, []byte("secret"))
		gtc.Write([]byte(post.Header.Get("X-GTC-Timestamp") + "." + post.Body))
		require.Equal(t, "GTC's signature", post.Header.Get("X-GTC-Signature"), fmt.Sprintf("sha256=%x", gtc.Sum(nil)))
		require.Equal(t, "the size", post.Header.Get("X-Walrelay-Batch-Size"), strconv.Itoa(len(numbersIn(post.Body))))
		for _, name := range []string{"X-GTC-Event-Id", "X-GTC-Table", "X-GTC-Operation"} {
			require.Equal(t, name, post.Header.Get(name), "")
		}
	}
}

func TestABatchsIDStandsForItsEvents(t *testing.T) {
	receiver := testserver.NewReceiver(t)
	idOfBatch := func(name string, numbers ...int) string {
		var messages []sinks.Message
		for _, n := range numbers {
			messages = append(messages, inserts(n, n)...)
		}
		sink := open(t, Config{URL: receiver.URL, Pipeline: "orders", BatchSize: 10})
		sink.SetName(name)
		writeAll(t, sink, messages)
		posts := receiver.Posts()
		return posts[len(posts)-1].Header.Get("Webhook-Id")
	}
	id := idOfBatch(Name, 1, 2, 4)
	require.Contains(t, id, "orders:batch-")
	require.Equal(t, "the id of a replay", idOfBatch(Name, 1, 2, 4), id)
	require.Equal(t, "another sink's id", idOfBatch("billing", 1, 2, 4), id+"@billing")
	for _, other := range [][]int{{1, 3, 4}, {1, 4}, {1, 2}, {1, 24}} {
		require.Equal(t, fmt.Sprint(other, " has that id too"), idOfBatch(Name, other...) == id, false)
	}
}

func TestABatchsBytesAreBounded(t *testing.T) {
	receiver := testserver.NewReceiver(t)
	messages := inserts(1, 6)
	messages[4].Payload = []byte("5555555555")
	writeAll(t, open(t, Config{URL: receiver.URL, BatchSize: 100, BatchMaxBytes: len("[1,2,3]")}), messages)
	require.Equal(t, "bodies", strings.Join(receiver.Accepted(), " "), "[1,2,3] [4] [5555555555] [6]")
}

func TestARejectedBatchIsNarrowedToItsGuiltyEvent(t *testing.T) {
	for _, status := range []int{400, 413, 422} {
		for _, guilty := range []int{1, 37, 100} {
			receiver := testserver.NewReceiver(t)
			receiver.Answer(func(post testserver.Post, _ http.Header) int {
				if slices.Contains(numbersIn(post.Body), guilty) {
					return status
				}
				return http.StatusOK
			})
			sink := open(t, Config{URL: receiver.URL, BatchSize: 100})
			require.Equal(t, "rejected", fmt.Sprint(writeAll(t, sink, inserts(1, 100))), fmt.Sprint([]int{guilty}))
			accepted := numbersIn(receiver.Accepted()...)
			require.Equal(t, "events accepted", len(accepted), 99)
			require.Equal(t, "in order", slices.IsSorted(accepted), true)
			require.Equal(t, "two requests for each halving at most", len(receiver.Posts()) <= 15, true)
			require.Equal(t, "events remembered", len(sink.narrowed)+len(sink.accepted), 0)
		}
	}
}

func TestABatchThatIsOnlyTooLargeLosesNoEvent(t *testing.T) {
	receiver := testserver.NewReceiver(t)
	receiver.Answer(func(post testserver.Post, _ http.Header) int {
		if len(numbersIn(post.Body)) > 2 {
			return http.StatusRequestEntityTooLarge
		}
		return http.StatusOK
	})
	require.Equal(t, "rejected", len(writeAll(t, open(t, Config{URL: receiver.URL, BatchSize: 8}), inserts(1, 8))), 0)
	require.Equal(t, "bodies", strings.Join(receiver.Accepted(), " "), "[1,2] [3,4] [5,6] [7,8]")
}

func TestParallelBatchesAreFullEvenOfOneRow(t *testing.T) {
	receiver := testserver.NewReceiver(t)
	var arrived sync.WaitGroup
	arrived.Add(2)
	receiver.Answer(func(testserver.Post, http.Header) int {
		arrived.Done()
		arrived.Wait()
		return http.StatusOK
	})
	var messages []sinks.Message
	for n, key := range strings.Split("aaabbb", "") {
		messages = append(messages, event(n, change.Update, "", key))
	}
	_, err := open(t, Config{URL: receiver.URL, BatchSize: 3, Concurrency: 2}).Write(t.Context(), messages)
	testserver.Must(t, err)
	require.Equal(t, "bodies", fmt.Sprint(slices.Sorted(slices.Values(receiver.Accepted()))), "[[0,1,2] [3,4,5]]")
}

func TestParallelBatchesKeepRowOrderThroughFailures(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	key := func() string { return strconv.Itoa(random.IntN(100)) }
	var messages []sinks.Message
	for i := range 1000 {
		choices := []sinks.Message{event(i, change.Update, "", key()), event(i, change.Update, key(), key())}
		messages = append(messages, choices[random.IntN(2)])
		if random.IntN(200) == 0 {
			messages[i] = event(i, change.Truncate, "", "")
		}
	}
	receiver := testserver.NewReceiver(t)
	var requests atomic.Int32
	receiver.Answer(func(post testserver.Post, _ http.Header) int {
		if slices.ContainsFunc(numbersIn(post.Body), func(n int) bool { return n%300 == 299 }) {
			return http.StatusBadRequest
		}
		return []int{200, 200, 200, 200, 200, 200, 503}[requests.Add(1)%7]
	})
	rejected := writeAll(t, open(t, Config{URL: receiver.URL, BatchSize: 7, Concurrency: 8}), messages)
	require.Equal(t, "rejected", fmt.Sprint(rejected), "[299 599 899]")

	accepted := numbersIn(receiver.Accepted()...)
	require.Equal(t, "events accepted", len(accepted), 997)
	for i, later := range accepted {
		for _, earlier := range accepted[:i] {
			if earlier >= later && related(messages[earlier], messages[later]) {
				t.Fatalf("event %d came before %d", earlier, later)
			}
		}
	}
}

func TestBatchesRefuseWhatAnArrayCannotHold(t *testing.T) {
	receiver := testserver.NewReceiver(t)
	_, err := New(Config{URL: receiver.URL, BatchSize: 2, ContentType: "application/x-protobuf"})
	require.Contains(t, fmt.Sprint(err), "cannot hold application/x-protobuf")

	messages := inserts(1, 1)
	messages[0].Record = &sinks.Record{Key: []byte("k")}
	_, err = open(t, Config{URL: receiver.URL, BatchSize: 2}).Write(t.Context(), messages)
	require.Equal(t, "the fault", sinks.FaultOf(err), sinks.FaultFatal)
	require.Equal(t, "requests", len(receiver.Posts()), 0)
}
