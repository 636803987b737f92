package webhook

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/walrelay/walrelay/pkg/sinks"
	"github.com/walrelay/walrelay/pkg/sinks/internal/batch"
)

// defaultBatchMaxBytes is just under the 1 MiB that nginx and many frameworks allow a body.
const defaultBatchMaxBytes = 1_000_000

var errRecordInBatch = errors.New("an outbox's messages and Debezium's have headers of their own, which a batch cannot carry: " +
	"unset `webhook.Config.BatchSize`")

func (c Config) batches() bool { return c.BatchSize > 0 }

func (c Config) checkBatches() error {
	if c.BatchSize < 0 || c.BatchMaxBytes < 0 {
		return errors.New("`webhook.Config.BatchSize` and `webhook.Config.BatchMaxBytes` must be 0 or more")
	}
	if c.batches() && !strings.Contains(c.ContentType, "json") {
		return fmt.Errorf("a batch is a JSON array, which cannot hold %s: unset `webhook.Config.BatchSize`, or use a JSON format",
			c.ContentType)
	}
	return nil
}

// load is what one request carries.
type load struct {
	messages []*sinks.Message
	// bytes is the length of the batch's body, without its closing bracket.
	bytes int
	// most is how many messages the request may have.
	most int
}

// add puts a message into a load, and reports whether there was room. There is always room for the first.
func (s *Sink) add(l *load, m *sinks.Message) bool {
	most := l.most
	if narrowed, ok := s.narrowed[batch.IDOf(m)]; ok {
		most = min(most, narrowed)
	}
	bytes := l.bytes + len(",") + len(m.Payload)
	hasRoom := len(l.messages) < most && bytes+len("]") <= s.config.BatchMaxBytes
	if !hasRoom && len(l.messages) > 0 {
		return false
	}
	l.messages = append(l.messages, m)
	l.bytes = bytes
	l.most = most
	return true
}

// narrow has the events of a rejected batch sent in batches of half its size, so that the guilty one ends up alone.
func (s *Sink) narrow(rejected []*sinks.Message) {
	for _, m := range rejected {
		s.narrowed[batch.IDOf(m)] = (len(rejected) + 1) / 2
	}
}

// array returns the body of a batch.
func (l *load) array() []byte {
	body := make([]byte, 0, l.bytes+len("]"))
	body = append(body, '[')
	for i, m := range l.messages {
		if i > 0 {
			body = append(body, ',')
		}
		body = append(body, m.Payload...)
	}
	return append(body, ']')
}

// batchID covers the id of every event. The first and the last would not do, because a batch may skip events between them.
func batchID(pipeline string, messages []*sinks.Message) string {
	var ids []byte
	for _, m := range messages {
		ids = append(ids, m.UniqueID("")...)
		ids = append(ids, '\n')
	}
	digest := sha256.Sum256(ids)
	id := "batch-" + hex.EncodeToString(digest[:16])
	if pipeline == "" {
		return id
	}
	return pipeline + ":" + id
}
