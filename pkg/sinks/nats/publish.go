package nats

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/walrelay/walrelay/pkg/internal/roworder"
	"github.com/walrelay/walrelay/pkg/sinks"
	"github.com/walrelay/walrelay/pkg/sinks/internal/batch"
	"github.com/walrelay/walrelay/pkg/sinks/internal/tracing"
)

// window is the most messages in one Write, which is well below what makes a
// server drop them from its own queue.
const window = 5000

const (
	codeMessageTooLarge    jetstream.ErrorCode = 10054
	codeSubjectsOverlap    jetstream.ErrorCode = 10065
	codeWrongLastMessageID jetstream.ErrorCode = 10070
)

func errorCode(err error) jetstream.ErrorCode {
	if apiErr, ok := errors.AsType[*jetstream.APIError](err); ok {
		return apiErr.ErrorCode
	}
	return 0
}

// Write implements sinks.Sink.
func (s *Sink) Write(ctx context.Context, messages []sinks.Message) (int, error) {
	messages = messages[:min(len(messages), window)]
	if s.config.Core {
		return s.writeCore(ctx, messages)
	}
	if n := s.countChainable(messages); n > 0 {
		return s.writeChain(ctx, messages[:n])
	}
	// Without a chain any message may be lost alone, so only one of each row may be in flight.
	return s.publish(ctx, messages[:countIndependent(messages)], 0, false)
}

// writeCore publishes without JetStream. A publish then has no answer, so a refusal shows only as the connection's last error.
func (s *Sink) writeCore(ctx context.Context, messages []sinks.Message) (int, error) {
	earlierError := s.conn.LastError()
	n, sendErr := s.send(messages, false)
	if err := s.flush(ctx); err != nil {
		return 0, err
	}
	if refusal := s.conn.LastError(); refusal != nil && !errors.Is(refusal, earlierError) {
		return 0, sinks.Unavailable(refusal)
	}
	return n, sendErr
}

// countChainable returns how many leading messages writeChain may take. It takes none in two cases. A replicated stream
// would remember the ids of refused messages, and take their retries for duplicates. Another publisher would keep breaking the chain.
func (s *Sink) countChainable(messages []sinks.Message) int {
	if !s.unreplicated || time.Since(s.interruptedAt) <= time.Minute {
		return 0
	}
	for i := range messages {
		if !strings.HasPrefix(messages[i].Key, s.fixedPrefix) {
			return i // This subject may belong to another stream.
		}
	}
	return len(messages)
}

// countIndependent returns how many leading messages need no order among themselves.
func countIndependent(messages []sinks.Message) int {
	var order roworder.Tracker
	for i := range messages {
		if follows := batch.Follows(&order, messages, i); len(follows) > 0 {
			return i
		}
	}
	return len(messages)
}

// writeChain sends messages without waiting, each naming the one before it as the
// stream's expected last. If one is lost or refused, the server refuses all that
// follow, so order is kept and the last one's acknowledgement stands for all.
func (s *Sink) writeChain(ctx context.Context, messages []sinks.Message) (int, error) {
	last := len(messages) - 1
	// The errors of this first try are dropped, because the second try meets them again.
	sent, _ := s.send(messages[:last], true)
	if sent > 0 && sent == last {
		stored, _ := s.publish(ctx, messages, last, true)
		if stored == len(messages) {
			return stored, nil
		}
	}
	// Asking about each message finds where the chain broke. One that was stored is acknowledged as a duplicate.
	return s.publish(ctx, messages, 0, true)
}

// fill makes msg carry messages[i]. The msg is either new, or has just carried messages[i-1].
func (s *Sink) fill(msg *nats.Msg, messages []sinks.Message, i int, chained bool) error {
	if msg.Header == nil || messages[i].Record != nil {
		msg.Header = s.headerOf(messages[i].Record)
	}
	parent, state := tracing.Of(&messages[i])
	setOrRemove(msg.Header, tracing.ParentHeader, parent)
	setOrRemove(msg.Header, tracing.StateHeader, state)
	if chained && i > 0 {
		previous := msg.Header[jetstream.MsgIDHeader]
		if previous == nil {
			previous = []string{s.messageID(&messages[i-1])}
		}
		msg.Header[jetstream.ExpectedLastMsgIDHeader] = previous
	}
	msg.Header[jetstream.MsgIDHeader] = []string{s.messageID(&messages[i])}
	msg.Subject, msg.Data = messages[i].Key, messages[i].Payload
	return checkSubject(messages, i)
}

// setOrRemove removes a header that has no value, or a message would carry that of the one before it.
func setOrRemove(header nats.Header, name, value string) {
	if value == "" {
		header.Del(name)
		return
	}
	header.Set(name, value)
}

// headerOf returns a new header. The record may be nil.
func (s *Sink) headerOf(record *sinks.Record) nats.Header {
	header := nats.Header{}
	if s.config.ContentType != "" {
		header.Set("Content-Type", s.config.ContentType)
	}
	if record == nil {
		return header
	}
	if record.Key != nil {
		header.Set("key", string(record.Key))
	}
	for _, h := range record.Headers {
		header.Set(h.Name, string(h.Value))
	}
	return header
}

func (s *Sink) messageID(m *sinks.Message) string { return m.UniqueID(s.config.Pipeline) + s.idSuffix }

// send publishes messages without asking for acknowledgements, and returns how many it sent.
func (s *Sink) send(messages []sinks.Message, chained bool) (int, error) {
	var msg nats.Msg
	for i := range messages {
		if err := s.fill(&msg, messages, i, chained); err != nil {
			return i, err
		}
		if err := s.conn.PublishMsg(&msg); err != nil {
			return i, s.classify(&messages[i], err)
		}
	}
	return len(messages), nil
}

// publish sends messages[first:] and waits for their acknowledgements. It returns the index of the first that was not stored.
func (s *Sink) publish(ctx context.Context, messages []sinks.Message, first int, chained bool) (int, error) {
	acks, sendErr := s.sendAsync(messages, first, chained)
	for i, ack := range acks {
		err := s.awaitAck(ctx, ack)
		if err == nil {
			continue
		}
		// Let the answers to the rest arrive, or they would count against the retry's window.
		select {
		case <-s.jetStream.PublishAsyncComplete():
		case <-ctx.Done():
		}
		if errorCode(err) == codeWrongLastMessageID && i > 0 {
			s.interruptedAt = time.Now()
			return first + i, nil
		}
		return first + i, s.classify(&messages[first+i], err)
	}
	return first + len(acks), sendErr
}

// sendAsync sends messages[first:] until one fails, and returns an acknowledgement to wait for of each that it sent.
func (s *Sink) sendAsync(messages []sinks.Message, first int, chained bool) ([]jetstream.PubAckFuture, error) {
	var acks []jetstream.PubAckFuture
	for i := first; i < len(messages); i++ {
		msg := &nats.Msg{}
		if err := s.fill(msg, messages, i, chained); err != nil {
			return acks, err
		}
		ack, err := s.jetStream.PublishMsgAsync(msg, jetstream.WithRetryAttempts(0))
		if err != nil {
			// The client keeps a message that it has refused until the timeout, and those are the largest ones.
			msg.Data = nil
			return acks, s.classify(&messages[i], err)
		}
		acks = append(acks, ack)
	}
	return acks, nil
}

func (s *Sink) awaitAck(ctx context.Context, ack jetstream.PubAckFuture) error {
	select {
	case stored := <-ack.Ok():
		if stored.Sequence == 0 {
			return errors.New("the server has seen the message's id but not stored it")
		}
		s.watch.stored(stored)
		return nil
	case err := <-ack.Err():
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// checkSubject catches what a template's own text gets wrong, and a value so
// long that the server would hang up.
func checkSubject(messages []sinks.Message, i int) error {
	const longest = 3000
	subject := messages[i].Key
	if i > 0 && subject == messages[i-1].Key {
		return nil
	}
	for part := range strings.SplitSeq(subject, ".") {
		if token(part) != part || len(subject) > longest {
			return sinks.Rejected(fmt.Errorf("%.200q is not a valid subject: check the key template, or the outbox's topic", subject))
		}
	}
	return nil
}

func (s *Sink) classify(m *sinks.Message, err error) error {
	switch {
	case errors.Is(err, nats.ErrMaxPayload), errorCode(err) == codeMessageTooLarge:
		return sinks.Rejected(fmt.Errorf("a message of %d bytes is too large: raise the server's max_payload and the stream's "+
			"max_msg_size, or drop the large column: %w", len(m.Payload), err))
	case errors.Is(err, jetstream.ErrNoStreamResponse):
		return sinks.Unavailable(fmt.Errorf("no stream is taking subject %q: %w", m.Key, err))
	case errors.Is(err, nats.ErrReconnectBufExceeded):
		err = nats.ErrDisconnected
	case errors.Is(err, jetstream.ErrAsyncPublishTimeout):
		// A refused permission shows only as the connection's last error.
		if refusal := s.conn.LastError(); errors.Is(refusal, nats.ErrPermissionViolation) {
			err = refusal
		}
	}
	return sinks.Unavailable(fmt.Errorf("publish to %q: %w", m.Key, err))
}
