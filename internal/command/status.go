package command

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/walrelay/walrelay/internal/cli"
	"github.com/walrelay/walrelay/internal/listeners"
	"github.com/walrelay/walrelay/internal/report"
	"github.com/walrelay/walrelay/internal/wiring"
	"github.com/walrelay/walrelay/internal/wording"
	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay"
	"github.com/walrelay/walrelay/pkg/relay/dlq"
	"github.com/walrelay/walrelay/pkg/relay/health"
	"github.com/walrelay/walrelay/pkg/state"
)

type statusCommand struct {
	JSON  bool `help:"Print JSON."`
	Check bool `help:"Exit 2 unless a relay is streaming and every table is in_sync in every sink."`
}

// exitOutOfStep is the status of --check when something is not in step.
const exitOutOfStep = cli.ExitCode(2)

func (c statusCommand) Run(ctx context.Context, program *wiring.Program) error {
	if program.Listeners != nil {
		if err := showListenerStatus(ctx, program, c.JSON); err != nil || !c.Check {
			return err
		}
	}
	s, err := readStatus(ctx, program)
	if err != nil {
		return err
	}
	if program.Listeners == nil {
		if err := c.print(s); err != nil {
			return err
		}
	}
	if c.Check && !s.InSync {
		return exitOutOfStep
	}
	return nil
}

func (c statusCommand) print(s *status) error {
	if c.JSON {
		return cli.PrintJSON(s)
	}
	if err := s.overview().Print(); err != nil {
		return err
	}
	return s.printSinks()
}

// status is a pipeline's state, as --json prints it.
type status struct {
	Slot string `json:"slot_name"`
	// SlotState is streaming, idle, missing, lost or unknown.
	SlotState    string            `json:"slot_state"`
	RetainedWAL  *uint64           `json:"retained_wal_bytes,omitempty"`
	Checkpoint   string            `json:"checkpoint,omitempty"`
	CheckpointAt time.Time         `json:"checkpoint_at,omitzero"`
	Sinks        []sinkStatus      `json:"sinks"`
	Backfill     []report.Backfill `json:"backfill"`
	DeadLetters  int               `json:"dead_letters"`
	Problems     []string          `json:"problems"`
	Sync         []report.Copy     `json:"sync"`
	// Replays has those that are active, since they keep WAL.
	Replays []report.Replay `json:"replays,omitempty"`
	// InSync is set if a relay is streaming, there are no problems, no sink is paused, and every table is in_sync in every sink.
	InSync bool `json:"in_sync"`

	backfills []state.Backfill
}

type sinkStatus struct {
	Name        string    `json:"name"`
	Cursor      string    `json:"cursor"`
	Lag         *uint64   `json:"lag_bytes,omitempty"`
	DeadLetters int       `json:"dead_letters"`
	PausedAt    time.Time `json:"paused_at,omitzero"`
	// StuckAt is the id of the event at which the sink is failing.
	StuckAt string `json:"stuck_at,omitempty"`
}

func (s sinkStatus) note() string {
	switch {
	case !s.PausedAt.IsZero():
		return fmt.Sprintf("paused for %s", time.Since(s.PausedAt).Round(time.Second))
	case s.StuckAt != "":
		return "stuck at " + s.StuckAt
	default:
		return ""
	}
}

func readStatus(ctx context.Context, program *wiring.Program) (*status, error) {
	stored, err := program.Relay.Status(ctx)
	if err != nil {
		return nil, err
	}
	backfills, err := program.Backfill.Status(ctx)
	if err != nil {
		return nil, err
	}
	var parked dlq.Stats
	if !stored.SavedAt.IsZero() {
		if parked, err = program.DeadLetters.Stats(ctx, dlq.Filter{}); err != nil {
			return nil, err
		}
	}

	for i, gap := range stored.Gaps {
		stored.Gaps[i] = wording.Text(gap)
	}
	bytesBehind := func(lsn change.LSN) *uint64 {
		if stored.SourceError != nil || !stored.InBytes {
			return nil
		}
		return new(uint64(max(stored.WALEnd, lsn) - lsn))
	}
	s := &status{
		Slot:        program.Settings.SlotName,
		SlotState:   slotState(stored),
		Sinks:       []sinkStatus{},
		Backfill:    report.Backfills(backfills, true)["tables"],
		DeadLetters: parked.Total,
		Problems:    problemsOf(stored),
		Sync:        report.Copies(stored.Copies, true),
		backfills:   backfills,
	}
	outOfStep := slices.ContainsFunc(s.Sync, func(c report.Copy) bool { return c.State != health.InSync })
	s.InSync = s.SlotState == "streaming" && len(s.Problems) == 0 && len(stored.PausedSinks) == 0 && !outOfStep
	if stored.Slot != nil && stored.Slot.Invalidated == "" {
		s.RetainedWAL = bytesBehind(stored.Slot.Restart)
	}
	if stored.Checkpoint != 0 {
		s.Checkpoint = stored.Checkpoint.String()
		s.CheckpointAt = stored.SavedAt.UTC()
	}
	for _, name := range slices.Sorted(maps.Keys(stored.Cursors)) {
		if program.Listeners != nil && strings.HasPrefix(name, listeners.SinkPrefix) {
			continue // The listeners have a table of their own.
		}
		cursor := stored.Cursors[name]
		s.Sinks = append(s.Sinks, sinkStatus{
			Name:        name,
			Cursor:      cursor.String(),
			Lag:         bytesBehind(cursor.Commit),
			DeadLetters: parked.BySink[name],
			PausedAt:    stored.PausedSinks[name],
			StuckAt:     stored.StuckAt[name],
		})
	}
	s.Replays = activeReplays(ctx, program)
	return s, nil
}

// activeReplays returns none if they cannot be read, since status must answer while the source is down and on an older store.
func activeReplays(ctx context.Context, program *wiring.Program) (active []report.Replay) {
	if program.Settings.ReplayWindow == 0 {
		return nil
	}
	_, replays, _ := program.Relay.Replays(ctx)
	for _, replay := range replays {
		if replay.EndedAt.IsZero() {
			active = append(active, report.NewReplay(replay))
		}
	}
	return active
}

func slotState(stored relay.Status) string {
	switch {
	case stored.SourceError != nil:
		return "unknown"
	case stored.Slot == nil:
		return "missing"
	case stored.Slot.Invalidated != "":
		return "lost"
	case stored.Slot.Active:
		return "streaming"
	default:
		return "idle"
	}
}

func problemsOf(stored relay.Status) []string {
	if stored.Paused {
		return append([]string{"paused for an upgrade of PostgreSQL: run relay upgrade finish, or relay upgrade cancel"}, stored.Gaps...)
	}
	if stored.SourceError != nil {
		return append([]string{wording.Text(stored.SourceError.Error())}, stored.Gaps...)
	}
	problems := []string{}
	slot := stored.Slot
	if slot != nil && slot.Invalidated != "" {
		problems = append(problems, "the server has invalidated the slot: "+slot.Invalidated)
	}
	goneOrAhead := slot == nil || !slot.Active && slot.Confirmed > stored.Checkpoint
	if stored.Checkpoint != 0 && goneOrAhead {
		problems = append(problems, "the slot is gone or ahead of the checkpoint, so changes may have been missed: run relay doctor")
	}
	return append(problems, stored.Gaps...)
}

func (s *status) overview() cli.Grid {
	checkpoint := "none: no relay has streamed yet"
	if s.Checkpoint != "" {
		checkpoint = fmt.Sprintf("%s, saved %s ago", s.Checkpoint, time.Since(s.CheckpointAt).Round(time.Second))
	}
	table := cli.Grid{
		{"Slot", s.Slot + ", " + s.SlotState},
		{"Retained WAL", formatSize(s.RetainedWAL)},
		{"Checkpoint", checkpoint},
		{"Dead letters", s.DeadLetters},
	}
	for _, r := range s.Replays {
		table = append(table, []any{fmt.Sprint("Replay ", r.ID), fmt.Sprintf("%s to %s, %d sent. %s", r.State, r.Sink, r.Sent, r.Note)})
	}
	for _, problem := range s.Problems {
		table = append(table, []any{"Problem", problem})
	}
	return table
}

// printSinks prints the tables of sinks, of their copies and of backfills, each unless it has only its heading.
func (s *status) printSinks() error {
	lags := cli.Grid{{"SINK", "LAG", "CURSOR", "DEAD LETTERS", "NOTE"}}
	for _, sink := range s.Sinks {
		lags = append(lags, []any{sink.Name, formatSize(sink.Lag), sink.Cursor, sink.DeadLetters, sink.note()})
	}
	for _, table := range []cli.Grid{lags, report.CopyRows(s.Sync), report.BackfillRows(s.backfills)} {
		if len(table) <= 1 {
			continue
		}
		fmt.Println()
		if err := table.Print(); err != nil {
			return err
		}
	}
	return nil
}

func formatSize(bytes *uint64) string {
	if bytes == nil {
		return "unknown"
	}
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	value := float64(*bytes)
	for value >= 1024 && len(units) > 1 {
		value /= 1024
		units = units[1:]
	}
	return fmt.Sprintf("%.4g %s", value, units[0])
}
