package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/walrelay/walrelay/internal/testserver"
	"github.com/walrelay/walrelay/test/harness"
)

func (b *bench) installTriggers(env harness.Env, flags ...string) {
	for _, command := range []string{"bootstrap", "apply"} {
		args := append([]string{command}, flags...)
		if output, err := b.programs.Command(b, env, "relay", args...).CombinedOutput(); err != nil {
			b.Fatalf("relay %s: %v\n%s", command, err, output)
		}
	}
}

func triggerEnv(pg *testserver.Postgres) harness.Env {
	return harness.Env{"DATABASE_URL": pg.URL, "CDC_SOURCE": "trigger", "CDC_BACKFILL_MODE": "manual"}
}

// triggerDrain gives each source a database of its own, so that neither reads past the other's writes.
func triggerDrain(b *bench) {
	const triggerRate = "from triggers, events/s"
	l := newBacklog(b, *rows, 1000)
	b.measure(func(b *bench, f *figures) {
		f.recordRate(streamsRate, l.drainToStreams(b).timing)
		pg, server := newDatabase(b), newRedis(b)
		env := triggerEnv(pg).With("REDIS_URL", server.URL)
		b.installTriggers(env)
		fill(pg, *rows, 1000)
		drain(b, env, "redis-stream", *rows).record(f, triggerRate)
		requireAdded(b, server, *rows)
	}).ratio("triggers / pgoutput", triggerRate, streamsRate)
}

// twoRowTrigger keeps a queue as pg_noty does: an event, a queue row that refers to it, and a notification.
const twoRowTrigger = `
	CREATE TABLE events (id bigserial, at timestamptz DEFAULT clock_timestamp(), txid xid8 DEFAULT pg_current_xact_id(),
		listener text, op text, data jsonb, PRIMARY KEY (id, at)) PARTITION BY RANGE (at);
	CREATE TABLE events_all PARTITION OF events DEFAULT;
	CREATE TABLE queue (event bigint PRIMARY KEY, at timestamptz, status text DEFAULT 'pending', attempts int DEFAULT 0,
		due timestamptz DEFAULT now(), FOREIGN KEY (event, at) REFERENCES events);
	CREATE INDEX ON queue (due, event) WHERE status = 'pending';
	CREATE FUNCTION enqueue() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
	DECLARE added record;
	BEGIN
		INSERT INTO public.events (listener, op, data) VALUES ('orders', 'insert', jsonb_build_object('new', to_jsonb(NEW), 'old', NULL))
			RETURNING id, at INTO added;
		INSERT INTO public.queue (event, at) VALUES (added.id, added.at);
		NOTIFY events;
		RETURN NULL;
	END $$;
	CREATE TRIGGER enqueue AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION enqueue()`

const benchListener = `
version: 1
database: {url: ${DATABASE_URL}}
listeners: [{name: orders, table: public.orders, operations: [insert], destination: {url: "http://127.0.0.1/"}}]`

// triggerWrites has no reader running, so it measures what the writer itself pays.
func triggerWrites(b *bench) {
	const (
		none     = "no trigger, tps"
		ours     = "CDC_SOURCE=trigger, tps"
		listener = "a listener, tps"
		twoRows  = "two-row trigger, tps"
	)
	dir := testserver.TempDir(b)
	script := filepath.Join(dir, "insert.sql")
	file := filepath.Join(dir, "listeners.yaml")
	testserver.Must(b, os.WriteFile(script, fmt.Appendf(nil, "INSERT INTO orders SELECT %s FROM nextval('ids') g;", orderValues), 0o600))
	testserver.Must(b, os.WriteFile(file, []byte(benchListener), 0o600))
	f := b.measure(func(b *bench, f *figures) {
		for _, name := range []string{none, ours, listener, twoRows} {
			b.within(func(b *bench) {
				pg := newDatabase(b)
				pg.Exec(`CREATE SEQUENCE ids`)
				switch name {
				case ours:
					b.installTriggers(triggerEnv(pg))
				case listener:
					b.installTriggers(triggerEnv(pg), "-f", file)
				case twoRows:
					pg.Exec(twoRowTrigger)
				}
				f.record(name, pgbench(b, pg, script))
			})
		}
	})
	f.ratio("ours / no trigger", ours, none)
	f.ratio("ours / two-row trigger", ours, twoRows)
	f.ratio("a listener / two-row trigger", listener, twoRows)
}

// pgbench runs a script on four connections for four seconds, and returns the transactions a second.
func pgbench(b *bench, pg *testserver.Postgres, script string) float64 {
	output, err := exec.Command("pgbench", "-n", "-M", "prepared", "-c", "4", "-T", "4", "-f", script, pg.URL).CombinedOutput()
	if err != nil {
		b.Fatalf("pgbench: %v\n%s", err, output)
	}
	_, figure, _ := strings.Cut(string(output), "tps = ")
	var tps float64
	if _, err := fmt.Sscan(figure, &tps); err != nil {
		b.Fatalf("pgbench printed no rate: %v\n%s", err, output)
	}
	return tps
}
