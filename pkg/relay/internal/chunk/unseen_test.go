package chunk

import (
	"fmt"
	"testing"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/postgres"
	"github.com/walrelay/walrelay/pkg/internal/state"
	"github.com/walrelay/walrelay/pkg/relay/internal/datatest"
)

func snapshot(t *testing.T, format string, args ...any) postgres.Snapshot {
	t.Helper()
	parsed, err := postgres.ParseSnapshot(fmt.Sprintf(format, args...))
	datatest.Check(t, err)
	return parsed
}

// provableAt reports whether a chunk whose low mark is there can be admitted.
func provableAt(u *Unseen, low change.LSN) bool {
	_, provable := u.before(low, users.ID)
	return provable
}

func TestUnseenStaysBoundedAndSafeWhileNoSnapshotComes(t *testing.T) {
	// The second run's transaction ids wrap around.
	for _, first := range []uint64{1000, 1<<32 - 1000} {
		const count = maxWrites + 10_000
		live := NewUnseen(nil, postgres.Snapshot{}, 0)
		for i := range uint64(count) {
			live.note(state.Write{XID: uint32(first + i), Table: orders.ID}, 10)
		}
		saved := live.Invisible()
		if len(live.writes) > maxWrites || len(saved) > maxSaved {
			t.Fatalf("%d writes are held, and %d saved", len(live.writes), len(saved))
		}
		restarted := NewUnseen(saved, snapshot(t, "%d:%d:", first, first), 50)
		restartedTwice := NewUnseen(restarted.Invisible(), snapshot(t, "%d:%d:", first, first), 60)

		end := first + count
		for name, u := range map[string]*Unseen{"live": live, "restarted": restarted, "restarted twice": restartedTwice} {
			if provableAt(u, 100) || u.Empty() {
				t.Errorf("%s: nothing shows that writes were forgotten", name)
			}
			for _, running := range []uint64{first, first + 5000} {
				u.Refresh(snapshot(t, "%d:%d:%d", running, end, running), 200, 200)
				if provableAt(u, 300) {
					t.Errorf("%s: provable while forgotten transaction %d is invisible", name, running)
				}
			}
			u.Refresh(snapshot(t, "%d:%d:", first+5000, first+5000), 200, 200)
			if provableAt(u, 300) {
				t.Errorf("%s: provable by a snapshot from before the last forgotten write", name)
			}

			// A long transaction that began before them all is none of those forgotten.
			u.Refresh(snapshot(t, "%d:%d:%d", first-1, end, first-1), 400, 400)
			provable := []bool{provableAt(u, 399), provableAt(u, 400)}
			datatest.Prints(t, name+": provable before and after that snapshot", provable, "[false true]")
			datatest.Prints(t, name+": left to save", u.Invisible(), "[]")
		}
	}
}

func TestWriteIsKeptUntilTheStreamPassesTheSnapshotThatSawIt(t *testing.T) {
	saved := []state.Write{{XID: 10, Table: users.ID}, {XID: 11, Table: users.ID}, {XID: 12, Table: orders.ID}}
	u := NewUnseen(saved, snapshot(t, "10:10:"), 50)
	mustSee := func(low change.LSN) []uint32 {
		xids, _ := u.before(low, users.ID)
		return xids
	}
	datatest.Prints(t, "provable around the restart", []bool{provableAt(u, 49), provableAt(u, 50)}, "[false true]")

	u.Refresh(snapshot(t, "11:13:11"), 200, 100)
	datatest.Prints(t, "saved", u.Invisible(), "[{11 1}]")
	datatest.Prints(t, "for a mark before the snapshot", mustSee(150), "[10 11]")
	datatest.Prints(t, "for a mark after it", mustSee(200), "[11]")

	u.Refresh(snapshot(t, "13:13:"), 300, 300)
	datatest.Prints(t, "empty", u.Empty(), "true")
}

func TestMarksInALongBacklogAreGivenUp(t *testing.T) {
	u := NewUnseen(nil, postgres.Snapshot{}, 0)
	for xid := range uint32(maxBacklog + 1) {
		u.note(state.Write{XID: xid + 3, Table: users.ID}, 100)
	}
	u.Refresh(snapshot(t, seesAll), 500, 100)
	datatest.Prints(t, "empty", u.Empty(), "true")
	datatest.Prints(t, "provable before and after", []bool{provableAt(u, 499), provableAt(u, 500)}, "[false true]")
}

func TestBacklogThatWasVisibleAtTheStartIsNotRemembered(t *testing.T) {
	for _, c := range []struct {
		name, snapshot string
		xid            uint32
		commit         change.LSN
		want           string
	}{
		{"visible", "11:14:11", 12, 40, "[]"},
		{"waiting for a synchronous standby", "11:14:11", 11, 40, "[11]"},
		{"begun after the snapshot", "11:14:11", 14, 49, "[14]"},
		{"running, which a standby does not list", "11:14:", 12, 49, "[12]"},
		{"an id that has wrapped around since", "11:14:11", 12, 9000, "[12]"},
	} {
		u := NewUnseen(nil, snapshot(t, "%s", c.snapshot), 50)
		u.note(state.Write{XID: c.xid, Table: users.ID}, c.commit)
		mustSee, _ := u.before(10_000, users.ID)
		datatest.Prints(t, c.name, mustSee, c.want)
	}
}
