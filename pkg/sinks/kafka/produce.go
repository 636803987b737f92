package kafka

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/sinks"
	"github.com/walrelay/walrelay/pkg/sinks/internal/tracing"
)

// producer is the client that holds a transactional id.
type producer struct {
	client *kgo.Client
	id     string
	// cursor has what each stored cursor says besides its position.
	cursor cursor
}

func (s *Sink) newProducer(ctx context.Context, id string) (*producer, error) {
	client, err := kgo.NewClient(slices.Concat(s.options, []kgo.Opt{
		kgo.TransactionalID(id),
		// Consumers wait this long for a dead relay's transaction, unless another relay ends it sooner.
		kgo.TransactionTimeout(time.Minute),
		kgo.RecordPartitioner(partitioner{cursorTopic: s.cursorTopic()}),
		kgo.ProducerBatchMaxBytes(int32(s.config.MaxMessageBytes)),
		kgo.BrokerMaxWriteBytes(1 << 30),
		kgo.StopProducerOnDataLossDetected(),
		// These take some seconds, which is enough for a new leader. Without a limit, a lasting refusal would show only as a timeout.
		kgo.RecordRetries(6),
		// The relay bounds a batch, and hands over all of it at once.
		kgo.ManualFlushing(),
		kgo.MaxBufferedRecords(math.MaxInt32),
	})...)
	if err != nil {
		return nil, err
	}
	if _, _, err := client.ProducerID(ctx); err != nil {
		client.Close()
		return nil, s.outage("take the transactional id "+id, err)
	}
	return &producer{client: client, id: id}, nil
}

func (s *Sink) dropProducer() {
	if s.producer != nil {
		s.producer.client.Close()
		s.producer = nil
	}
}

// partitioner hashes keys as Java's client does. Records without one, like the cursors, go to partition 0, which keeps them in order.
type partitioner struct{ cursorTopic string }

func (p partitioner) ForTopic(topic string) kgo.TopicPartitioner {
	byKey := kgo.StickyKeyPartitioner(nil).ForTopic(topic)
	return kgo.BasicConsistentPartitioner(func(string) func(*kgo.Record, int) int {
		return func(record *kgo.Record, partitions int) int {
			if record.Key == nil || topic == p.cursorTopic {
				return 0
			}
			return byKey.Partition(record, partitions)
		}
	}).ForTopic(topic)
}

// Write implements sinks.Sink.
func (s *Sink) Write(ctx context.Context, messages []sinks.Message) (int, error) {
	if s.producer == nil {
		return 0, sinks.Unavailable(errors.New("the sink has not claimed its cursor"))
	}
	return s.narrower.Write(messages, func(part []sinks.Message, position *change.Position) error {
		if err := s.ensureTopics(ctx, part); err != nil {
			return err
		}
		records := s.recordsOf(part)
		if position != nil && part[0].Replay == 0 {
			records = append(records, s.cursorRecord(*position))
		}
		return s.transact(ctx, records)
	})
}

// TakesReplays implements sinks.Replayer.
func (s *Sink) TakesReplays() bool { return true }

// truncateKey lets a compacted topic take a TRUNCATE, and is no row's key.
var truncateKey = []byte("{}")

func (s *Sink) recordsOf(messages []sinks.Message) []*kgo.Record {
	records := make([]*kgo.Record, 0, len(messages)+1)
	values := make([]kgo.Record, len(messages))
	contentType := kgo.RecordHeader{Key: "content-type", Value: []byte(s.config.ContentType)}
	for i := range messages {
		m, record := &messages[i], &values[i]
		record.Topic = m.Key
		record.Value = m.Payload
		if m.Op == change.Truncate {
			record.Key = truncateKey
		}
		headers := headersOf(m)
		record.Headers = headers
		if s.config.ContentType != "" {
			record.Headers = append(slices.Clip(headers), contentType)
		}
		records = append(records, record)
		if m.Record == nil {
			continue
		}

		if m.Record.Key != nil {
			record.Key = m.Record.Key
		}
		if m.Record.Gone != nil {
			records = append(records, &kgo.Record{Topic: m.Key, Key: m.Record.Gone, Headers: headers})
		}
	}
	return records
}

// headersOf returns the headers that a message shares with its tombstone.
func headersOf(m *sinks.Message) (headers []kgo.RecordHeader) {
	if m.Record != nil {
		for _, header := range m.Record.Headers {
			headers = append(headers, kgo.RecordHeader{Key: header.Name, Value: header.Value})
		}
	}
	parent, state := tracing.Of(m)
	if parent != "" {
		headers = append(headers, kgo.RecordHeader{Key: tracing.ParentHeader, Value: []byte(parent)})
	}
	if state != "" {
		headers = append(headers, kgo.RecordHeader{Key: tracing.StateHeader, Value: []byte(state)})
	}
	return headers
}

// transact commits the records together. After a rejection the producer can go on. After any other failure it is gone.
func (s *Sink) transact(ctx context.Context, records []*kgo.Record) error {
	client := s.producer.client
	if err := client.BeginTransaction(); err != nil {
		s.dropProducer()
		return s.outage("begin a transaction", err)
	}
	failure := s.produce(ctx, records)
	if failure != nil && sinks.FaultOf(failure) != sinks.FaultEvent {
		s.abandon(ctx)
		return failure
	}
	if err := client.EndTransaction(ctx, kgo.TransactionEndTry(failure == nil)); err != nil {
		s.dropProducer()
		return s.outage("end a transaction", err)
	}
	return failure
}

// abandon tries to abort, since an open transaction holds up the readers of every topic in it. If it cannot, the next claim does.
func (s *Sink) abandon(ctx context.Context) {
	if ctx.Err() == nil {
		_ = s.producer.client.EndTransaction(ctx, kgo.TryAbort)
	}
	s.dropProducer()
}

// produce returns once the client has let go of the records, whose bytes are the relay's. A rejection wins over other failures,
// since it also fails whatever was waiting behind it.
func (s *Sink) produce(ctx context.Context, records []*kgo.Record) (failure error) {
	client := s.producer.client
	var pending sync.WaitGroup
	pending.Add(len(records))
	// The client makes these calls one at a time.
	done := func(record *kgo.Record, err error) {
		defer pending.Done()
		if err != nil && sinks.FaultOf(failure) != sinks.FaultEvent {
			failure = s.blame(record.Topic, err)
		}
	}
	for _, record := range records {
		client.Produce(ctx, record, done)
	}
	err := client.Flush(ctx)
	if err != nil {
		client.Close() // Nothing else takes back a record that is in flight.
	}
	pending.Wait()
	if err != nil {
		return s.outage("wait for the brokers to take a batch", err)
	}
	return failure
}
