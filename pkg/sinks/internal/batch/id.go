package batch

import (
	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// ID tells apart the messages of one destination. What a sink remembers of an event must not carry over into its replay.
type ID struct {
	position change.Position
	part     int
	replay   int64
}

// IDOf returns a message's ID.
func IDOf(m *sinks.Message) ID {
	id := ID{position: m.Position, replay: m.Replay}
	if m.Record != nil {
		id.part = m.Record.Part
	}
	return id
}

// Accepted holds the messages that overtook a failed one, so that the retry skips them.
type Accepted map[ID]bool

// Has reports whether the first message of an event is among them, whether it is live or replayed.
func (a Accepted) Has(position change.Position) bool {
	for id := range a {
		if id.position == position && id.part == 0 {
			return true
		}
	}
	return false
}
