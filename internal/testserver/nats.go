package testserver

import (
	"context"
	"net"
	"os/exec"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// NATS is a server with JetStream.
type NATS struct{ *Service }

// NewNATS starts a server.
func NewNATS(t T, flags ...string) *NATS {
	t.Helper()
	port, dir := FreePort(t), TempDir(t)
	n := &NATS{&Service{
		t: t, Port: port, URL: "nats://" + address(port),
		command: func() *exec.Cmd {
			return exec.Command("nats-server", append([]string{"-a", "127.0.0.1", "-p", strconv.Itoa(port), "-js", "-sd", dir}, flags...)...)
		},
		ready: func() error {
			conn, err := net.Dial("tcp", address(port))
			if err != nil {
				return err
			}
			return conn.Close()
		},
	}}
	n.Start()
	return n
}

// JetStream returns a client that lasts until the test ends.
func (n *NATS) JetStream(options ...nats.Option) jetstream.JetStream {
	n.t.Helper()
	conn, err := nats.Connect(n.URL, options...)
	Must(n.t, err)
	n.t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	Must(n.t, err)
	return js
}

// Messages returns all that a stream holds.
func (n *NATS) Messages(name string, options ...nats.Option) (messages []jetstream.Msg) {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	stream, err := n.JetStream(options...).Stream(ctx, name)
	Must(n.t, err)
	consumer, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1})
	Must(n.t, err)
	for want := int(stream.CachedInfo().State.Msgs); len(messages) < want; {
		batch, err := consumer.Fetch(min(1000, want-len(messages)), jetstream.FetchMaxWait(5*time.Second))
		Must(n.t, err)
		for message := range batch.Messages() {
			messages = append(messages, message)
		}
		Must(n.t, ctx.Err())
	}
	return messages
}

// Last returns the data of up to count messages from a stream's end.
func (n *NATS) Last(name string, count uint64) (data []string) {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	js := n.JetStream()
	defer js.Conn().Close()
	stream, err := js.Stream(ctx, name)
	Must(n.t, err)
	last := stream.CachedInfo().State.LastSeq
	consumer, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: max(last, count) - count + 1,
	})
	Must(n.t, err)
	batch, err := consumer.FetchNoWait(int(count))
	Must(n.t, err)
	for message := range batch.Messages() {
		data = append(data, string(message.Data()))
	}
	return data
}
