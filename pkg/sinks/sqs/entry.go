package sqs

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/walrelay/walrelay/pkg/sinks"
)

// These are SQS's limits.
const (
	// mostBytes bounds one message with its attributes, and also all of a request's messages together.
	mostBytes      = 1 << 20
	mostEntries    = 10
	mostAttributes = 10
	longestID      = 128
	longestName    = 256
)

// entry is a message as SQS takes it. It shares no bytes with the relay's message.
type entry struct {
	types.SendMessageBatchRequestEntry
	// index is the message's place in the Write.
	index int
	// size is what SQS counts against its limits.
	size int
}

// newEntry returns a Rejected error for a message that SQS would refuse whatever the queue's settings.
func (s *Sink) newEntry(m *sinks.Message, index int) (entry, error) {
	if len(m.Payload) > mostBytes {
		return entry{}, tooLarge(len(m.Payload)) // Encoding it first would take several times its size in memory.
	}
	body, encoding := encodeBody(m.Payload, s.config.Binary)
	e := entry{index: index, size: len(body)}
	e.Id = aws.String(fmt.Sprint(index))
	e.MessageBody = &body
	e.MessageAttributes = map[string]types.MessageAttributeValue{}

	attributes := []sinks.Header{{Name: "event_id", Value: []byte(m.EventID())}, {Name: "encoding", Value: []byte(encoding)}}
	if m.Record != nil {
		attributes = append(attributes, sinks.Header{Name: "key", Value: m.Record.Key})
		attributes = append(attributes, m.Record.Headers...)
	}
	for _, attribute := range attributes {
		if err := e.addAttribute(attribute.Name, attribute.Value); err != nil {
			return entry{}, sinks.Rejected(err)
		}
	}
	if e.size > mostBytes {
		return entry{}, tooLarge(e.size)
	}

	if s.queue.fifo {
		e.MessageGroupId = aws.String(s.groupOf(m))
		e.MessageDeduplicationId = aws.String(fitID(m.UniqueID(s.config.Pipeline) + s.idSuffix))
	}
	return e, nil
}

func tooLarge(size int) error {
	return sinks.Rejected(fmt.Errorf("a message of %d bytes is too large for SQS, which takes 1 MiB: drop the large column", size))
}

// groupOf returns the message group of a message to a FIFO queue.
func (s *Sink) groupOf(m *sinks.Message) string {
	if s.config.GroupByTable || m.Record == nil || m.Record.Key == nil {
		return fitID(m.Table.String())
	}
	return fitID(m.Table.String() + ":" + string(m.Record.Key))
}

// fitID returns an id as it is if SQS allows that, and otherwise its hash.
func fitID(id string) string {
	isForbidden := func(r rune) bool { return r <= ' ' || r > '~' }
	if len(id) <= longestID && !strings.ContainsFunc(id, isForbidden) {
		return id
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(id)))
}

// nonCharacterEscaper takes care of the only two characters that valid JSON may hold and SQS refuses. Both can stand only in a string.
var nonCharacterEscaper = strings.NewReplacer("\uFFFE", `\ufffe`, "\uFFFF", `\uffff`)

// encodeBody returns a body that SQS takes. The encoding is "" if a consumer can read the body as it is.
func encodeBody(payload []byte, binary bool) (body, encoding string) {
	switch {
	case len(payload) == 0:
		return "-", "empty"
	case !binary && isAllowedText(payload):
		return string(payload), ""
	case !binary && utf8.Valid(payload) && json.Valid(payload):
		return nonCharacterEscaper.Replace(string(payload)), ""
	default:
		return base64.StdEncoding.EncodeToString(payload), "base64"
	}
}

// isAllowedText reports whether text has only the characters of XML, which are those that SQS takes.
func isAllowedText(text []byte) bool {
	isForbidden := func(r rune) bool {
		isControl := r < ' ' && r != '\t' && r != '\n' && r != '\r'
		return isControl || r == 0xFFFE || r == 0xFFFF
	}
	return utf8.Valid(text) && !bytes.ContainsFunc(text, isForbidden)
}

var (
	attributeName = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*$`)
	reservedName  = regexp.MustCompile(`(?i)^(aws|amazon)\.`)
)

// addAttribute leaves out an empty value, which SQS refuses. A value that SQS would not take as a string is sent as binary.
func (e *entry) addAttribute(name string, value []byte) error {
	if len(value) == 0 {
		return nil
	}
	if len(name) > longestName || !attributeName.MatchString(name) || reservedName.MatchString(name) {
		return fmt.Errorf("SQS takes no attribute named %.100q: use up to %d letters, digits, dashes, underscores "+
			"and single dots between them, without the prefix aws. or amazon. in front", name, longestName)
	}
	if _, taken := e.MessageAttributes[name]; taken {
		return fmt.Errorf("the message has two attributes named %q: rename the header", name)
	}
	if len(e.MessageAttributes) == mostAttributes {
		return fmt.Errorf("the message has more than the %d attributes that SQS takes: give it fewer headers", mostAttributes)
	}

	var attribute types.MessageAttributeValue
	if isAllowedText(value) && len(bytes.TrimSpace(value)) > 0 {
		attribute = types.MessageAttributeValue{DataType: aws.String("String"), StringValue: aws.String(string(value))}
	} else {
		attribute = types.MessageAttributeValue{DataType: aws.String("Binary"), BinaryValue: bytes.Clone(value)}
	}
	e.MessageAttributes[name] = attribute
	e.size += len(name) + len(*attribute.DataType) + len(value)
	return nil
}
