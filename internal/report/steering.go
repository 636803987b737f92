package report

import "time"

// Pause is the answer to a pause or a resume.
type Pause struct {
	Sink   string    `json:"sink"`
	Paused bool      `json:"paused"`
	Since  time.Time `json:"since,omitzero"`
}

// Skip is the answer to a skip. Parked is false if no relay has got to the event yet.
type Skip struct {
	Sink   string `json:"sink"`
	Event  string `json:"event_id"`
	Parked bool   `json:"parked"`
}
