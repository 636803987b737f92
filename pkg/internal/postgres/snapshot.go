package postgres

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Snapshot says which transactions a query could see. A commit is streamed as
// soon as it is flushed, which can be long before any query sees it.
type Snapshot struct {
	oldestRunning   uint32
	firstUnassigned uint32
	running         []uint32
}

// OldestRunning returns the id of the oldest open transaction, or the next id if there is none.
func (s Snapshot) OldestRunning() uint32 { return s.oldestRunning }

// ParseSnapshot reads the text of pg_current_snapshot(), which is "xmin:xmax:running,running".
func ParseSnapshot(text string) (Snapshot, error) {
	fields := strings.FieldsFunc(text, func(r rune) bool { return r == ':' || r == ',' })
	if len(fields) < 2 {
		return Snapshot{}, fmt.Errorf("%q is not a snapshot", text)
	}
	xids := make([]uint32, len(fields))
	for i, field := range fields {
		xid, err := strconv.ParseUint(field, 10, 64)
		if err != nil {
			return Snapshot{}, fmt.Errorf("%q is not a snapshot", text)
		}
		xids[i] = uint32(xid) // The epoch is cut off, since the stream's ids have none.
	}
	return Snapshot{oldestRunning: xids[0], firstUnassigned: xids[1], running: xids[2:]}, nil
}

// SurelySees is Sees for a transaction that was streamed only after the snapshot was taken.
// A standby's snapshot lists no running transactions, so any that is not older than all of them may have been one.
func (s Snapshot) SurelySees(xid uint32) bool {
	if len(s.running) == 0 {
		return int32(xid-s.oldestRunning) < 0
	}
	return s.Sees(xid)
}

// Sees reports whether the committed transaction xid is visible. On a standby
// the answer holds only for a commit that had been replayed, as all have that it has streamed.
func (s Snapshot) Sees(xid uint32) bool {
	return int32(xid-s.firstUnassigned) < 0 && !slices.Contains(s.running, xid)
}

// AddsOnly reports whether the transactions that have ended since an earlier snapshot of a primary are all among the given ones.
func (s Snapshot) AddsOnly(earlier Snapshot, xids []uint32) bool {
	// An ended transaction is one before firstUnassigned that is not running, and none ever runs again.
	ended := int(int32(s.firstUnassigned-earlier.firstUnassigned)) - len(s.running) + len(earlier.running)
	for _, xid := range xids {
		if s.Sees(xid) && !earlier.Sees(xid) {
			ended--
		}
	}
	return ended == 0
}
