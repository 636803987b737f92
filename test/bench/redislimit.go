package main

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"strconv"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/walrelay/walrelay/internal/testserver"
)

// redisLimit finds how fast a server takes the entries that the relay has written to it, when they are
// ready-made and nothing waits for a reply. It sends the stream's last ones over and over, and trims as the relay does.
func redisLimit(b *bench, server *testserver.Redis, total int) timing {
	entries, err := server.Client.XRevRangeN(context.Background(), ordersStream, "+", "-", 1000).Result()
	testserver.Must(b, err)
	transaction, replyLines := transactionOf(entries)
	transactions := total / len(entries)
	server.Do("FLUSHALL")
	conn, err := net.Dial("tcp", server.Client.Options().Addr)
	testserver.Must(b, err)
	defer conn.Close()

	clock := b.startClock()
	var writer errgroup.Group
	writer.Go(func() error {
		for range transactions {
			if _, err := conn.Write(transaction); err != nil {
				return err
			}
		}
		return nil
	})
	replies := bufio.NewReaderSize(conn, 64<<10)
	for range transactions * replyLines {
		_, err := replies.ReadSlice('\n')
		testserver.Must(b, err)
	}
	testserver.Must(b, writer.Wait())
	timing := clock.stop(transactions * len(entries))
	requireAdded(b, server, transactions*len(entries))
	return timing
}

// transactionOf returns the commands that add some entries, as they go over the wire, and how many lines their replies have.
func transactionOf(entries []redis.XMessage) (commands []byte, replyLines int) {
	add := func(words ...any) {
		commands = fmt.Appendf(commands, "*%d\r\n", len(words))
		for _, word := range words {
			text := word.(string)
			commands = append(commands, "$"+strconv.Itoa(len(text))+"\r\n"+text+"\r\n"...)
		}
	}
	add("MULTI")
	for _, entry := range entries {
		add("XADD", ordersStream, "*", "event_id", entry.Values["event_id"], "payload", entry.Values["payload"])
	}
	add("XTRIM", ordersStream, "MAXLEN", "~", "10000")
	add("EXEC")
	// An XADD is answered when it is queued, and then with its id in two lines. The other commands take four lines in all.
	return commands, 3*len(entries) + 4
}
