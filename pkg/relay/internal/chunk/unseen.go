package chunk

import (
	"slices"
	"sync"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/internal/postgres"
	"github.com/walrelay/walrelay/pkg/internal/state"
)

const (
	// maxBacklog is how many writes are kept for the sake of marks that the stream has yet to reach.
	maxBacklog = 1 << 17
	// maxWrites is how many writes are kept while no snapshot comes.
	maxWrites = 1 << 18
	// maxSaved is how many writes a checkpoint lists.
	maxSaved = 4096

	// anyTable is no table's OID. In a checkpoint, the two writes that have it are the ends of a range of forgotten transactions.
	anyTable = 0
)

// Unseen remembers the streamed transactions that a job's snapshot might not see. A commit is
// streamed once it is flushed, and becomes visible only after any wait for a synchronous standby.
// A chunk that is read meanwhile has the older rows.
//
// When there are too many to remember, it keeps only the range of their ids, and
// no chunk is provably safe until a snapshot has seen that whole range.
type Unseen struct {
	mu     sync.Mutex // guards the rest
	writes []write
	// forgotten covers the writes that were dropped without having been seen. It is nil if there are none.
	forgotten *postgres.XIDRange
	// provableFrom is the first position at which a low mark can be judged by the writes that are left.
	provableFrom change.LSN
	// past was taken before the WAL reached provableFrom, so the job behind any mark that can be judged sees all that it does.
	past postgres.Snapshot
}

type write struct {
	state.Write
	// seenBy is a WAL position by which the write was visible, or 0.
	seenBy change.LSN
}

// NewUnseen starts from a checkpoint's list, and a snapshot taken before the WAL
// reached now. The list is complete only for marks that are written from then on.
func NewUnseen(saved []state.Write, snapshot postgres.Snapshot, now change.LSN) *Unseen {
	u := &Unseen{provableFrom: now, past: snapshot}
	for _, w := range saved {
		if w.Table == anyTable {
			u.forgotten = covering(u.forgotten, w)
		} else {
			u.writes = append(u.writes, write{Write: w})
		}
	}
	return u
}

// covering returns a range that covers r, which may be nil, and a write.
func covering(r *postgres.XIDRange, w state.Write) *postgres.XIDRange {
	if r == nil {
		return &postgres.XIDRange{First: w.XID, Last: w.XID}
	}
	return new(r.Including(w.XID))
}

// note remembers a write, unless it is too old to matter to any mark, as most of a backlog is.
func (u *Unseen) note(w state.Write, commit change.LSN) {
	u.mu.Lock()
	defer u.mu.Unlock()
	// Transaction ids wrap around, so the snapshot can judge only the commits that came before it.
	if commit < u.provableFrom && u.past.SurelySees(w.XID) {
		return
	}
	if len(u.writes) >= maxWrites {
		u.forgotten = u.rangeOfAll()
		u.writes = u.writes[:0]
	}
	u.writes = append(u.writes, write{Write: w})
}

// rangeOfAll covers the writes that are remembered, of which there must be some, and those that are forgotten.
func (u *Unseen) rangeOfAll() *postgres.XIDRange {
	all := *covering(u.forgotten, u.writes[0].Write)
	for _, w := range u.writes {
		all = all.Including(w.XID)
	}
	return &all
}

// Invisible lists, for a checkpoint, the writes that no snapshot has been found
// to see. The list is short: where need be, a range stands for the writes.
func (u *Unseen) Invisible() (writes []state.Write) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.forgotten != nil {
		writes = endsOf(u.forgotten)
	}
	for _, w := range u.writes {
		if w.seenBy != 0 {
			continue
		}
		if len(writes) == maxSaved {
			return endsOf(u.rangeOfAll())
		}
		writes = append(writes, w.Write)
	}
	return writes
}

func endsOf(r *postgres.XIDRange) []state.Write {
	return []state.Write{{XID: r.First, Table: anyTable}, {XID: r.Last, Table: anyTable}}
}

// Empty reports whether there is nothing to refresh.
func (u *Unseen) Empty() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return len(u.writes) == 0 && u.forgotten == nil
}

// Refresh applies a snapshot taken before the WAL reached now. A write that it
// sees is kept until the stream has read that far, since a low mark before then
// may belong to an older snapshot.
func (u *Unseen) Refresh(snapshot postgres.Snapshot, now, streamed change.LSN) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.forgotten != nil && snapshot.SeesAll(*u.forgotten) {
		u.forgotten = nil
		u.giveUpMarksBefore(snapshot, now)
	}
	for i := range u.writes {
		if w := &u.writes[i]; w.seenBy == 0 && snapshot.Sees(w.XID) {
			w.seenBy = now
		}
	}
	if len(u.writes) > maxBacklog {
		// The stream is far behind, so the marks in its backlog are given up instead.
		streamed = now
		u.giveUpMarksBefore(snapshot, now)
	}
	u.writes = slices.DeleteFunc(u.writes, func(w write) bool { return w.seenBy != 0 && w.seenBy <= streamed })
}

func (u *Unseen) giveUpMarksBefore(snapshot postgres.Snapshot, now change.LSN) {
	u.provableFrom = max(u.provableFrom, now)
	u.past = snapshot
}

// before returns the transactions that a snapshot taken after this low mark must see, and whether those are all.
func (u *Unseen) before(low change.LSN, table uint32) (xids []uint32, complete bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.forgotten != nil || low < u.provableFrom {
		return nil, false
	}
	for _, w := range u.writes {
		if w.Table == table && (w.seenBy == 0 || w.seenBy > low) {
			xids = append(xids, w.XID)
		}
	}
	return xids, true
}
