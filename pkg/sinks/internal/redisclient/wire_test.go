package redisclient

import (
	"bufio"
	"bytes"
	"strings"
	"testing"

	"github.com/walrelay/walrelay/internal/testserver"
)

func wireOf(t *testing.T, client *Client) *Wire {
	t.Helper()
	wire, release, err := client.Wire(t.Context())
	testserver.Must(t, err)
	release()
	return wire
}

func newClient(t *testing.T, url string) *Client {
	t.Helper()
	client, err := New(url)
	testserver.Must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestWireKeepsItsPlaceAmongRepliesOfEveryKind(t *testing.T) {
	server := testserver.NewRedis(t)
	wire := wireOf(t, newClient(t, server.URL))
	long := strings.Repeat("\r\n*9", writeBufferBytes)
	wire.CommandEndingIn(AppendWord(AppendWord(AppendCount(nil, 3), "set"), "long"), []byte(long))
	wire.Command("get", "long")
	wire.Command("eval", "return {1, {'a', {}}, false}", "0")
	wire.Command("get", "absent")
	wire.Command("nonsense")
	wire.Command("echo", "last")

	wire.Skip()
	if got := wire.Skip(); got.Length != len(long) || server.Do("GET", "long") != long {
		t.Errorf("the long string has %d bytes", got.Length)
	}
	nested := wire.Skip()
	absent := wire.Skip()
	refused := wire.Skip()
	last := wire.Skip()
	if nested.Length != 3 || !absent.IsNull() || !refused.IsError() || string(last.Text) != "last" {
		t.Errorf("%v %v %v %q: %v", nested, absent, refused, last.Text, wire.Err())
	}
}

func TestWireReachesSentinelsMasterAndEndsWithTheClientsConnections(t *testing.T) {
	master := testserver.NewRedis(t)
	client := newClient(t, testserver.NewSentinel(t, master).URL+"?master_name=main")
	testserver.Must(t, client.Probe(t.Context()))
	pooled := client.sockets.open[len(client.sockets.open)-1]
	first := wireOf(t, client)
	first.require("set", "k", "v")
	if master.Do("GET", "k") != "v" || wireOf(t, client) != first {
		t.Fatalf("the wire did not last: %v", first.Err())
	}

	_ = pooled.Close() // This is what the client does at a failover.
	if wireOf(t, client) == first || first.Err() == nil {
		t.Error("the wire stayed with the old master")
	}
}

func FuzzReadReply(f *testing.F) {
	for _, seed := range []string{
		"+OK\r\n", "*2\r\n:1\r\n$1\r\na\r\n", "$-1\r\n", "$99\r\nshort", "\n", "$9223372036854775807\r\n", "HTTP/1.1 400\r\n",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		replies := bufio.NewReaderSize(bytes.NewReader(input), 32)
		for range len(input) + 1 {
			reply, err := readReply(replies)
			if err != nil {
				return
			}
			if !strings.ContainsRune("+-:$*", rune(reply.Kind)) {
				t.Fatalf("%q was taken for a reply", reply.Kind)
			}
		}
		t.Fatal("there are more replies than bytes")
	})
}
