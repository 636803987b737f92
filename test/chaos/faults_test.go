//go:build chaos

package chaos

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/walrelay/walrelay/internal/testserver"
)

// fault breaks one target, and returns the cure.
type fault struct {
	name, target string
	inject       func(*campaign) (cure func())
}

// faults lists every fault. Those that need everything else to be working come first.
func (w *world) faults() []fault {
	all := w.steeringFaults()
	all = append(all, fault{"freeze the relay", "relay", freezeRelay})
	all = append(all, driftFaults()...)
	all = append(all, []fault{
		{"kill the relay", "relay", stopRelay(syscall.SIGKILL)},
		{"stop the relay", "relay", stopRelay(syscall.SIGTERM)},
		{"hide a commit", "source", hideCommit},
		{"kill the jobs", "jobs", killJobs},
		{"crash the source", "source", stopPostgres(w.pg, testserver.Immediate)},
		{"shut down the source", "source", stopPostgres(w.pg, testserver.Fast)},
		{"crash the copy", "copy", stopPostgres(w.copy, testserver.Immediate)},
		{"stop Kafka", "Kafka", func(*campaign) func() {
			w.broker.Stop()
			return w.broker.Start
		}},
		{"stop SQS", "SQS", func(*campaign) func() {
			w.queue.Stop()
			return w.queue.Start
		}},
		{"fail the webhook", "webhook", func(*campaign) func() {
			w.receiverDown.Store(true)
			return func() { w.receiverDown.Store(false) }
		}},
	}...)
	if hasListeners() {
		all = append(all, fault{"fail the listener", "listener", failListeners})
	}
	if w.store != nil {
		all = append(all, fault{"crash the state store", "state store", stopPostgres(w.store, testserver.Immediate)})
	}
	services := map[string]*testserver.Service{
		"Redis":       w.streams.Service,
		"RedisJSON":   w.documents.Service,
		"Meilisearch": w.search.Service,
		"NATS":        w.nats.Service,
		"OpenSearch":  w.openSearch.Service,
		"cache":       w.cache.Service,
		"outbox":      w.messages.Service,
		"state Redis": w.stage.Service,
	}
	for _, name := range slices.Sorted(maps.Keys(services)) {
		all = append(all, fault{"kill " + name, name, func(*campaign) func() {
			services[name].Kill()
			return services[name].Start
		}})
	}
	for _, name := range slices.Sorted(maps.Keys(w.links)) {
		all = append(all,
			fault{"cut " + name, name, w.links[name].spoil(cutting)},
			fault{"drop replies of " + name, name, w.links[name].spoil(droppingReplies)},
			fault{"silence a connection to " + name, name, w.links[name].spoil(silencing)})
	}
	return all
}

// freezeRelay stops the relay in the middle of a burst, until its standby has written newer rows.
func freezeRelay(c *campaign) func() {
	i := c.streaming()
	c.burst()
	c.linger(20 * time.Millisecond)
	frozen := c.relays[i]
	frozen.Signal(syscall.SIGSTOP)
	testserver.Until(c.t, "the standby streaming", func() bool { return c.relays[1-i].Metric("cdc_streaming") == 1 })
	c.burst()
	return func() {
		c.woken.Store(fmt.Sprint(i))
		frozen.Signal(syscall.SIGCONT)
		c.linger(time.Second)
	}
}

func stopRelay(signal syscall.Signal) func(*campaign) func() {
	return func(c *campaign) func() {
		i := c.streaming()
		c.burst()
		c.linger(300 * time.Millisecond)
		c.stopped = c.relays[i]
		if code := c.stopped.Stop(signal); signal == syscall.SIGTERM && code != 0 {
			c.t.Errorf("the relay exited with %d on SIGTERM", code)
		}
		return func() { c.startRelay(i) }
	}
}

// hideCommit backfills rows whose change has been streamed, and that no query can see yet.
func hideCommit(c *campaign) func() {
	conn := c.pg.Connect()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		// The statement ends in an error, since the cure terminates it.
		_, _ = conn.Exec(context.Background(), `SET synchronous_commit = on; UPDATE items SET v = nextval('versions')
			WHERE id IN (SELECT id FROM items WHERE id > 0 ORDER BY random() LIMIT 5 FOR UPDATE SKIP LOCKED)`)
	}()
	c.linger(300 * time.Millisecond)
	c.startJob("backfill-job --all")
	return func() {
		c.pg.Exec(fmt.Sprintf(`SELECT pg_terminate_backend(%d)`, conn.PgConn().PID()))
		<-ended
	}
}

func killJobs(c *campaign) func() {
	c.startJob("backfill-job --all")
	c.linger(400 * time.Millisecond)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, job := range c.jobs {
		job.Signal(syscall.SIGKILL)
	}
	c.jobs = nil
	return noCure
}

// stopPostgres fails the campaign if the server does not stop, as when the relay holds it up.
func stopPostgres(pg *testserver.Postgres, mode syscall.Signal) func(*campaign) func() {
	return func(*campaign) func() {
		pg.Stop(mode)
		return pg.Start
	}
}
