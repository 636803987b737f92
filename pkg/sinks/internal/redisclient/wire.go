package redisclient

import (
	"bufio"
	"context"
	"errors"
	"math"
	"net"
	"strconv"

	"github.com/redis/go-redis/v9"
)

var errNotRESP = errors.New("the server's reply is not in Redis's protocol")

// Wire is a connection beside the client's pool, for long pipelines. It allocates nothing for a
// command or a reply. After a failure each call does nothing, and Err says why.
type Wire struct {
	conn     net.Conn
	commands *bufio.Writer
	replies  *bufio.Reader
	err      error
	// closes is how many of the client's connections had been closed when this one was ready.
	closes int64
}

// Reply is one reply, without the elements of an array.
type Reply struct {
	// Kind is the reply's first byte, such as '-' for an error.
	Kind byte
	// Text is that of a string, an error or an integer. It is valid until the next read, and a long string's is left out.
	Text []byte
	// Length is that of a string or an array, or -1 for a null.
	Length int
}

// IsError reports whether the server has refused the command.
func (r Reply) IsError() bool { return r.Kind == '-' }

// IsNull reports whether the reply is a null, as from a transaction that WATCH has stopped.
func (r Reply) IsNull() bool { return r.Length < 0 }

// Wire returns the client's wire, which ctx bounds until release is called. The client must not be a cluster's.
func (c *Client) Wire(ctx context.Context) (wire *Wire, release func() bool, err error) {
	// When Sentinel names a new master the client closes its own connections, and this one must follow.
	if c.wire != nil && c.wire.closes != c.sockets.closes.Load() {
		c.wire.Close()
	}
	release = c.sockets.closeOnCancel(ctx)
	if c.wire == nil || c.wire.err != nil {
		if err := c.dialWire(ctx); err != nil {
			release()
			return nil, nil, err
		}
	}
	c.wire.heed(ctx)
	return c.wire, release, nil
}

func (c *Client) dialWire(ctx context.Context) error {
	options := c.UniversalClient.(*redis.Client).Options()
	conn, err := options.Dialer(ctx, options.Network, options.Addr)
	if err != nil {
		return err
	}
	c.wire = &Wire{
		conn:     conn,
		commands: bufio.NewWriterSize(conn, writeBufferBytes),
		replies:  bufio.NewReaderSize(conn, writeBufferBytes),
		closes:   c.sockets.closes.Load(),
	}
	c.wire.heed(ctx)
	switch {
	case options.Password == "":
	case options.Username == "":
		c.wire.require("auth", options.Password)
	default:
		c.wire.require("auth", options.Username, options.Password)
	}
	if options.DB != 0 {
		c.wire.require("select", strconv.Itoa(options.DB))
	}
	return c.wire.err
}

// heed adopts a context's deadline. Without one, the connection has its backstop.
func (w *Wire) heed(ctx context.Context) {
	deadline, _ := ctx.Deadline()
	w.fail(w.conn.SetReadDeadline(deadline))
	w.fail(w.conn.SetWriteDeadline(deadline))
}

// require runs a command that must succeed. Its error leaves out the reply, which could quote a password.
func (w *Wire) require(command ...string) {
	w.Command(command...)
	if w.Skip().IsError() {
		w.fail(errors.New("the server refused " + command[0]))
	}
}

// Err returns the wire's first failure.
func (w *Wire) Err() error { return w.err }

// Close hangs up, so that the server drops any transaction that has not been executed.
func (w *Wire) Close() { w.fail(net.ErrClosed) }

func (w *Wire) fail(err error) {
	if err == nil || w.err != nil {
		return
	}
	w.err = err
	_ = w.conn.Close()
}

// Command writes a command. A failure shows at the next read.
func (w *Wire) Command(words ...string) {
	command := AppendCount(w.commands.AvailableBuffer(), len(words))
	for _, word := range words {
		command = AppendWord(command, word)
	}
	_, _ = w.commands.Write(command)
}

// CommandEndingIn writes a command of which all but the last word has been encoded.
func (w *Wire) CommandEndingIn(start, last []byte) {
	_, _ = w.commands.Write(appendLength(append(w.commands.AvailableBuffer(), start...), '$', len(last)))
	_, _ = w.commands.Write(last)
	_, _ = w.commands.WriteString("\r\n")
}

// AppendCount encodes the start of a command of so many words.
func AppendCount(dst []byte, words int) []byte { return appendLength(dst, '*', words) }

// AppendWord encodes one word of a command.
func AppendWord[Text string | []byte](dst []byte, word Text) []byte {
	dst = appendLength(dst, '$', len(word))
	dst = append(dst, word...)
	return append(dst, '\r', '\n')
}

func appendLength(dst []byte, kind byte, length int) []byte {
	dst = append(dst, kind)
	dst = strconv.AppendInt(dst, int64(length), 10)
	return append(dst, '\r', '\n')
}

// Next sends what has been written, and reads a reply. If that is an array, its elements come next.
func (w *Wire) Next() Reply {
	w.fail(w.commands.Flush())
	if w.err != nil {
		return Reply{}
	}
	reply, err := readReply(w.replies)
	w.fail(err)
	return reply
}

// Skip is Next, and also reads past an array's elements.
func (w *Wire) Skip() Reply {
	reply := w.Next()
	for left := reply.elements(); left > 0 && w.err == nil; left-- {
		left += w.Next().elements()
	}
	return reply
}

func (r Reply) elements() int {
	if r.Kind != '*' {
		return 0
	}
	return max(r.Length, 0)
}

func readReply(replies *bufio.Reader) (Reply, error) {
	const lineEnd = len("\r\n")
	line, err := replies.ReadSlice('\n')
	if err != nil {
		return Reply{}, err
	}
	if len(line) <= lineEnd {
		return Reply{}, errNotRESP
	}
	kind, text := line[0], line[1:len(line)-lineEnd]
	if kind == '+' || kind == '-' || kind == ':' {
		return Reply{Kind: kind, Text: text}, nil
	}

	length, err := strconv.Atoi(string(text))
	if err != nil || length > math.MaxInt32 || kind != '*' && kind != '$' {
		return Reply{}, errNotRESP
	}
	reply := Reply{Kind: kind, Length: length}
	if kind == '*' || length < 0 {
		return reply, nil
	}
	if content, err := replies.Peek(reply.Length + lineEnd); err == nil {
		reply.Text = content[:length]
	} else if !errors.Is(err, bufio.ErrBufferFull) {
		return Reply{}, err
	}
	_, err = replies.Discard(reply.Length + lineEnd)
	return reply, err
}
