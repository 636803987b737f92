package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/walrelay/walrelay/internal/testserver"
)

// pulseText is in the one query that an idle relay makes every second, and in no other that it makes then.
const pulseText = "pg_current_snapshot()::text"

// lastPulses returns the traffic since the relay's nth pulse from the end, or nil if it has not taken that many.
func lastPulses(traffic testserver.Traffic, n int) testserver.Traffic {
	for i, entry := range slices.Backward(traffic) {
		if strings.Contains(entry, pulseText) {
			n--
		}
		if n == 0 {
			return traffic[i:]
		}
	}
	return nil
}

// A starved relay rightly polls when its pulse is late, so this waits for a quiet stretch and does not insist on the first.
func TestIdleRelayAsksLittleAndStaysAlert(t *testing.T) {
	// The stretch outlasts both a connection's lifetime and the time between two checkpoints.
	const pulses, statementsEach = 12, 3
	p := newPipeline(t, append(testserver.LogTraffic, "autovacuum = off")...)
	relay := p.start("CDC_STANDBY_TIMEOUT", "10s", "CDC_BACKFILL_MODE", "auto")
	var quiet testserver.Traffic
	relay.Await(func() error {
		quiet = lastPulses(p.pg.Traffic(), pulses)
		if quiet == nil || quiet.Connections() > 0 || quiet.Statements() > pulses*statementsEach {
			return fmt.Errorf("the last %d pulses came with:\n%s", pulses, strings.Join(quiet, "\n"))
		}
		return nil
	})

	// The catalog is to be read because of the commit, and not only when it would have been anyway.
	const ddl, tableCheck = "DROP TABLE t", "FROM pg_publication p WHERE pubname"
	p.pg.Exec(ddl)
	relay.AwaitLog("a table has changed")
	traffic := p.pg.Traffic()
	sinceDDL := traffic[slices.Index(traffic, ddl):]
	checked := slices.IndexFunc(sinceDDL, func(entry string) bool { return strings.Contains(entry, tableCheck) })
	if waited := sinceDDL[:checked].Count(pulseText); waited > pulses {
		t.Errorf("the tables were checked only %d pulses after the DDL", waited)
	}
}
