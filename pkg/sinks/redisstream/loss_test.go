package redisstream

import (
	"bytes"
	"sync/atomic"
	"testing"
	"time"

	"github.com/walrelay/walrelay/internal/testserver"
)

func TestEachLostStreamIsReportedOnce(t *testing.T) {
	for name, c := range map[string]struct {
		url   func(*testing.T) string
		batch int
	}{
		"script":      {func(t *testing.T) string { return testserver.NewRedis(t).URL }, 2},
		"transaction": {func(t *testing.T) string { return testserver.NewRedis(t).URL }, bulkEntries},
		"cluster":     {func(t *testing.T) string { return testserver.NewRedisCluster(t)[0].URL }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			url := c.url(t)
			var sink *Sink
			var losses []string
			written := 0
			restart := func() {
				sink = named(t, url, Name)
				sink.OnLoss(func(description string) { losses = append(losses, description) })
				resume(t, sink, 1, written, written)
			}
			writeBatch := func() {
				write(t, sink, written+1, written+c.batch)
				written += c.batch
			}
			remove := func(key string) { testserver.Must(t, sink.client.Del(t.Context(), key).Err()) }
			expect := func(when string, want int) {
				t.Helper()
				sink.streams.lookedAt = time.Time{}
				testserver.Must(t, sink.Ping(t.Context()))
				if len(losses) != want {
					t.Fatalf("%s: %q", when, losses)
				}
			}

			restart()
			writeBatch()
			testserver.Must(t, sink.client.XTrimMaxLen(t.Context(), stream, 0).Err())
			writeBatch()
			expect("after a consumer trimmed it all", 0)
			remove(stream)
			writeBatch()
			expect("after a write made it anew", 1)
			remove(stream)
			restart()
			expect("after it went while the relay was stopped", 2)
			restart()
			writeBatch()
			expect("after the write that followed", 2)
			remove(stream)
			remove(defaultKey)
			expect("after the cursor went too, which the claim reports", 2)
		})
	}
}

func TestLostStreamIsReportedThoughTheTransactionThatMadeItAnewLostItsReply(t *testing.T) {
	server := testserver.NewRedis(t)
	var cutting atomic.Bool
	proxy := testserver.NewProxy(t, server.Address(), func(toServer bool, piece []byte) ([]byte, error) {
		if !toServer && cutting.Load() && bytes.Contains(piece, []byte("*302\r\n")) {
			return nil, testserver.ErrCut
		}
		return piece, nil
	})
	sink := named(t, "redis://"+proxy, Name)
	var losses []string
	sink.OnLoss(func(description string) { losses = append(losses, description) })
	resume(t, sink, 1, 0, 0)
	write(t, sink, 1, 300)

	server.Do("DEL", stream)
	cutting.Store(true)
	if n, err := sink.Write(t.Context(), messages(301, 600)); n != 0 || err == nil {
		t.Fatalf("wrote %d: %v", n, err)
	}
	if len(losses) != 1 || server.Length(stream) != 300 {
		t.Errorf("the stream has %d entries, and the losses are %q", server.Length(stream), losses)
	}
}
