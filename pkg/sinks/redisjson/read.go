package redisjson

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/walrelay/walrelay/pkg/sinks"
	"github.com/walrelay/walrelay/pkg/sinks/internal/redisclient"
)

const (
	// readsAtOnce is how many requests are under way, each on its own connection, so that the server works while documents are visited.
	readsAtOnce = 4
	// documentsPerRead is small because documents may be large.
	documentsPerRead = 32
)

// read visits each key's document, or nil, in order.
func (s *Sink) read(ctx context.Context, keys []string, visit func(i int, document []byte)) error {
	groups := slices.Collect(slices.Chunk(keys, documentsPerRead))
	answers := make([]chan []redis.Cmder, len(groups))
	var requests sync.WaitGroup
	defer requests.Wait() // After a failure the client may be replaced, so nothing may still be using it.

	var asked int
	for g := range groups {
		for ; asked < min(g+readsAtOnce, len(groups)); asked++ {
			group := groups[asked]
			answer := make(chan []redis.Cmder, 1)
			answers[asked] = answer
			requests.Go(func() { answer <- s.get(ctx, group) })
		}
		for i, reply := range <-answers[g] {
			document, err := documentIn(reply)
			if err != nil {
				return err
			}
			visit(g*documentsPerRead+i, document)
		}
	}
	return nil
}

// get returns a reply for each key.
func (s *Sink) get(ctx context.Context, keys []string) []redis.Cmder {
	pipeline := s.client.Pipeline()
	for _, key := range keys {
		_ = pipeline.Process(ctx, redis.NewStringCmd(ctx, "JSON.GET", key)) // This only queues it.
	}
	replies, _ := pipeline.Exec(ctx) // Each reply has its own error.
	return replies
}

// documentIn returns nil if the key is missing, or is of another type.
func documentIn(reply redis.Cmder) ([]byte, error) {
	document, err := reply.(*redis.StringCmd).Bytes()
	switch {
	case err == nil:
		return document, nil
	case errors.Is(err, redis.Nil), sinks.FaultOf(redisclient.Classify(err)) == sinks.FaultEvent:
		return nil, nil
	default:
		return nil, err
	}
}
