//go:build chaos

package chaos

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/walrelay/walrelay/internal/testserver"
)

// mark writes row 0, and returns its version. No other row's version looks like it.
func (w *world) mark() string {
	version := w.pg.Text(`INSERT INTO items VALUES (0, nextval('versions') * 100 + 1e12, true)
		ON CONFLICT (id) DO UPDATE SET v = excluded.v RETURNING v::text`)
	w.marks = append(w.marks, version)
	return version
}

// checkIsolation applies when every fault's target is a sink. All the other sinks must then go on.
func (w *world) checkIsolation(faults []fault) {
	others := w.sinks()
	for _, f := range faults {
		at := slices.IndexFunc(others, func(s sink) bool { return s.title == f.target })
		if at < 0 {
			return
		}
		others = slices.Delete(others, at, at+1)
	}
	w.flood(others)
}

// flood writes more than a lane's queue holds, and waits until some sinks have all of it.
func (w *world) flood(sinks []sink) {
	w.mark()
	for range 40 {
		w.pg.Exec(`UPDATE items SET v = nextval('versions'), body = repeat(md5(random()::text), 6000) WHERE id = 0`)
	}
	w.pg.Exec(`UPDATE items SET v = nextval('versions'), body = NULL WHERE id = 0`)
	version := w.mark()
	for _, s := range sinks {
		w.await("promise 6: "+s.title+" going on, whichever other sink is down", func() bool {
			w.pg.Exec(`INSERT INTO items VALUES (0, ` + version + `, true) ON CONFLICT DO NOTHING`) // after a TRUNCATE
			return s.hasAny(version)
		})
	}
}

func (w *world) await(what string, holds func() bool) {
	w.t.Helper()
	testserver.Until(w.t, what, func() bool {
		w.checkRelays()
		return holds()
	})
}

// lull is a moment between two rounds, when every sink had every change.
type lull struct {
	at time.Time
	// before is where the WAL ended just before the last of those changes.
	before position
}

// converge finishes the jobs' work, then waits until each document equals its row.
func (w *world) converge() {
	if w.verifier != nil && w.verifier.Wait() == 2 && !w.drifted {
		w.t.Errorf("verify found drift:\n%s", w.verifier.Stdout.String())
	}
	w.verifier = nil
	w.drifted = false
	w.startJob("dlq-handler list --json").Wait() // for checkMasks
	w.awaitReplay()
	w.awaitRight()
	w.await("a replay window", func() bool { return !w.listReplays().Window.Start.IsZero() })

	before := w.parsePosition(w.pg.Text(`SELECT pg_current_wal_lsn() || ':0'`))
	version := w.mark()
	for _, s := range w.sinks() {
		w.await("promise 1: the last write in "+s.title, func() bool { return s.hasAny(version) })
	}
	if hasListeners() {
		w.awaitListeners()
	}
	w.lulls = append(w.lulls, lull{at: time.Now(), before: before})
}

// checkRelays checks that both relays are running, in bounded memory. No fault here is a reason to exit.
func (w *world) checkRelays() {
	for _, relay := range w.relays {
		if relay != w.stopped && relay.Exited() {
			log := relay.Stderr.String()
			w.t.Fatalf("a relay gave up: %s", log[max(0, len(log)-600):])
		}
		if peak := relay.PeakMiB(); peak > 256 {
			w.t.Fatalf("promise 6: a relay has used %.0f MiB", peak)
		}
	}
}

// checkMasks looks for masked values in keys, headers, metrics and logs. checkEvents and converge have seen the sinks' values.
func (w *world) checkMasks() {
	_, metrics := w.relays[w.streaming()].Get("/metrics")
	redisKeys := fmt.Sprint(w.streams.Do("KEYS", "*"), w.documents.Do("KEYS", "*"), w.cache.Do("KEYS", "*"))
	texts := []string{metrics, redisKeys, fmt.Sprint(w.receiver.Posts())}
	for _, process := range w.everyProcess {
		texts = append(texts, process.Stdout.String(), process.Stderr.String())
	}
	if !slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, `"NewData":{"id"`) }) {
		w.t.Errorf("no dead letter was ever listed")
	}
	for _, text := range texts {
		if at := strings.Index(text, clearText); at >= 0 {
			w.t.Errorf("promise 7: a masked value is in %q", text[max(0, at-200):at+len(clearText)])
		}
	}
}

func (w *world) checkVerifyAgrees() {
	if job := w.startJob("backfill-job verify"); job.Wait() != 0 {
		w.t.Errorf("verify failed on a quiet pipeline:\n%s%s", job.Stdout.String(), job.Stderr.String())
	}
}

func (w *world) checkGapIsRefused() {
	for _, relay := range w.relays {
		relay.Stop(syscall.SIGTERM)
	}
	if *source == "trigger" {
		w.pg.Exec(`DROP SCHEMA walrelay_cdc_demo_slot CASCADE`)
	} else {
		w.pg.Await(`SELECT NOT bool_or(active) FROM pg_replication_slots`)
		w.pg.Exec(`SELECT pg_drop_replication_slot('cdc_demo_slot')`)
	}
	w.mark()
	w.startRelay(0)
	code := w.relays[0].Wait()
	log := w.relays[0].Stderr.String()
	if code != 1 || !strings.Contains(log, "changes may have been missed") {
		w.t.Errorf("promise 2: after a gap the relay exited with %d:\n%s", code, log)
	}
}
