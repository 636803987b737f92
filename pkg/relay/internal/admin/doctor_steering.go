package admin

import (
	"fmt"
	"time"

	"github.com/docker/go-units"

	"github.com/walrelay/walrelay/pkg/relay/health"
	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
	"github.com/walrelay/walrelay/pkg/relay/internal/checklist"
	"github.com/walrelay/walrelay/pkg/relay/internal/pipeline"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
)

// checkSteering reports a sink's gap and its pause.
func (d *doctor) checkSteering(sink string) {
	steering := d.checkpoint.Steering[sink]
	if gap := pipeline.GapOf(steering); gap != nil {
		d.list.Add(checklist.Fail, sink, gap.String(), health.SinkGapRemedy(sink))
	}
	if steering.IsPaused() {
		detail := "has been paused since " + steering.PausedAt.Format(time.RFC3339) + ", and the source keeps its changes"
		d.list.Add(checklist.Warn, sink, detail, "run `relay resume "+source.ShellWord(sink)+"`")
	}
}

// checkBudget wants the budget at half of the server's own limit or less, since the WAL can pass it for a moment.
func (d *doctor) checkBudget(capacity catalog.Capacity) {
	if _, keepsWAL := d.pipeline.Source.BytesBetween(0, 0); !keepsWAL {
		return
	}
	const name = "WAL budget"
	budget := d.pipeline.WALBudget
	limit, err := units.RAMInBytes(capacity.KeepLimit)
	if err != nil { // The server has no limit, and the source has warned of that.
		if budget > 0 {
			d.list.Pass(name, units.BytesSize(float64(budget))+", while a relay is streaming")
		}
		return
	}
	if budget > 0 && budget <= uint64(limit/2) {
		d.list.Pass(name, fmt.Sprintf("%s, below max_slot_wal_keep_size of %s", units.BytesSize(float64(budget)), capacity.KeepLimit))
		return
	}
	d.list.Add(checklist.Warn, name,
		"one dead sink could take the slot past max_slot_wal_keep_size of "+capacity.KeepLimit+", and every sink would then have a gap",
		fmt.Sprintf("set `Config.WALBudget` to %dMB, so that only that sink loses its changes", max(limit/2/units.MiB, 1)))
}
