package sinks

import "strconv"

// Record is what a broker's message has besides its body.
type Record struct {
	// Key names the row, or an outbox message's aggregate. It is nil for a TRUNCATE, and where nothing tells the rows apart.
	Key []byte
	// Gone is the key of a row that this message leaves behind, by a DELETE or a change of key.
	// A sink whose server compacts by key follows the message with a tombstone for it.
	Gone    []byte
	Headers []Header
	// Part tells apart the messages that one event has become, which have one position. It counts from 0.
	Part int
}

// Header is one of a Record's headers. Its name is letters, digits, dots, dashes and underscores, and its value is any text.
type Header struct {
	Name  string
	Value []byte
}

// Partitioner is an event sink that orders or stores messages by their row.
type Partitioner interface {
	// PartitionsByRow says whether every message must have a Record. It is asked once.
	PartitionsByRow() bool
}

// UniqueID is the package's UniqueID for the message's position. It is longer for each further message
// of one event, and differs in each replay, so that whatever deduplicates by it lets the replay through.
func (m *Message) UniqueID(pipeline string) string {
	if m.Replay == 0 {
		return m.originalID(pipeline)
	}
	return m.originalID(pipeline) + ":replay-" + strconv.FormatInt(m.Replay, 10)
}

// EventID is the id to show to consumers. It is UniqueID without a pipeline, and is the same in a replay.
func (m *Message) EventID() string { return m.originalID("") }

func (m *Message) originalID(pipeline string) string {
	id := UniqueID(pipeline, m.Position)
	if m.Record == nil || m.Record.Part == 0 {
		return id
	}
	return id + "+" + strconv.Itoa(m.Record.Part)
}
