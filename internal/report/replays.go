package report

import (
	"time"

	"github.com/walrelay/walrelay/internal/wording"
	"github.com/walrelay/walrelay/pkg/relay"
)

// Replays is the replay window with the replays, the newest first.
type Replays struct {
	Window  ReplayWindow `json:"window"`
	Replays []Replay     `json:"replays"`
}

// ReplayWindow is relay.ReplayWindow as JSON.
type ReplayWindow struct {
	Seconds float64    `json:"seconds"`
	Start   *time.Time `json:"start"`
	Note    string     `json:"note"`
}

// Replay is relay.Replay as JSON.
type Replay struct {
	ID          int64      `json:"id"`
	Sink        string     `json:"sink"`
	Since       time.Time  `json:"since"`
	Until       time.Time  `json:"until"`
	Tables      []string   `json:"tables"`
	State       string     `json:"state"`
	Note        string     `json:"note"`
	Sent        int64      `json:"sent"`
	Parked      int64      `json:"parked"`
	Reached     *time.Time `json:"reached"`
	RequestedAt time.Time  `json:"requested_at"`
	EndedAt     *time.Time `json:"ended_at"`
}

// NewReplays describes the window and the replays. A replay's note may quote a row, so only a trusted reader gets it.
func NewReplays(window relay.ReplayWindow, replays []relay.Replay, trusted bool) Replays {
	described := Replays{
		Window:  ReplayWindow{Seconds: window.Length.Seconds(), Start: timeOrNull(window.Start), Note: wording.Text(window.Note)},
		Replays: []Replay{},
	}
	for _, replay := range replays {
		if !trusted {
			replay.Note = ""
		}
		described.Replays = append(described.Replays, NewReplay(replay))
	}
	return described
}

// NewReplay describes one replay.
func NewReplay(r relay.Replay) Replay {
	return Replay{
		ID:          r.ID,
		Sink:        r.Sink,
		Since:       r.Since.UTC(),
		Until:       r.Until.UTC(),
		Tables:      r.Tables,
		State:       r.State,
		Note:        wording.Text(r.Note),
		Sent:        r.Sent,
		Parked:      r.Parked,
		Reached:     timeOrNull(r.Reached),
		RequestedAt: r.RequestedAt.UTC(),
		EndedAt:     timeOrNull(r.EndedAt),
	}
}

func timeOrNull(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC())
}
