package lane

import (
	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// Numbering gives events their places in their transactions as a lane does, for a reader that is no lane.
type Numbering struct{ framer framer }

// NewNumbering counts the events for which sift is true.
func NewNumbering(sift func(*sinks.Message) bool) *Numbering {
	return &Numbering{framer: framer{sift: sift}}
}

// Number returns the events whose places are known, in a stream that has been read through a position.
func (n *Numbering) Number(in []sinks.Message, through change.Position) []sinks.Message {
	ready, _ := n.framer.frame(nil, in, through)
	return ready
}
