package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/walrelay/walrelay/pkg/sinks"
	"github.com/walrelay/walrelay/pkg/sinks/internal/httpfault"
	"github.com/walrelay/walrelay/pkg/sinks/internal/tracing"
)

func (s *Sink) post(ctx context.Context, l *load) error {
	ctx, connected := traceConnection(ctx)
	header, body := s.compose(l)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.config.URL, bytes.NewReader(body))
	if err != nil {
		return httpfault.Transport(err)
	}
	request.Header = header
	response, err := s.client.Do(request)
	if err != nil {
		return s.classifyUnanswered(err, connected.Load())
	}
	defer response.Body.Close()
	err = s.classify(response)
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // Reading the body lets the connection be reused.
	return err
}

// compose returns a signed request. The body is a copy, because the transport may still be reading it after an early answer.
func (s *Sink) compose(l *load) (header http.Header, body []byte) {
	header = s.fixedHeader.Clone()
	addTrace(header, l.messages)
	var id string
	if s.config.batches() {
		// A batch has no event's headers, even if its events agree, or a receiver would come to rely on them.
		header.Set("X-Walrelay-Batch-Size", strconv.Itoa(len(l.messages)))
		id = batchID(s.config.Pipeline, l.messages)
		body = l.array()
	} else {
		m := l.messages[0]
		addEvent(header, m)
		id = m.UniqueID(s.config.Pipeline)
		body = bytes.Clone(m.Payload)
	}
	s.signer.sign(header, id+s.idSuffix, time.Now(), body)
	return header, body
}

// addTrace adds the trace headers that all of the messages share. It goes around Set, which would capitalize their names.
func addTrace(header http.Header, messages []*sinks.Message) {
	parent, state := tracing.Of(messages[0])
	if parent == "" {
		return
	}
	for _, m := range messages[1:] {
		otherParent, otherState := tracing.Of(m)
		if otherParent != parent {
			return
		}
		if otherState != state {
			state = ""
		}
	}
	header[tracing.ParentHeader] = []string{parent}
	if state != "" {
		header[tracing.StateHeader] = []string{state}
	}
}

func addEvent(header http.Header, m *sinks.Message) {
	header.Set("X-Gtc-Event-Id", m.Position.String())
	header.Set("X-Gtc-Table", headerText(m.Table.String()))
	header.Set("X-Gtc-Operation", string(m.Op))
	if m.Record != nil {
		addRecord(header, m)
	}
}

// Proxies drop a header whose name has an underscore or a dot.
var headerName = strings.NewReplacer("__", "", "_", "-", ".", "-").Replace

func addRecord(header http.Header, m *sinks.Message) {
	header.Set("X-Gtc-Event-Id", m.EventID())
	if m.Record.Key != nil {
		header.Set("X-Walrelay-Key", headerText(string(m.Record.Key)))
	}
	for _, h := range m.Record.Headers {
		header.Set("X-Walrelay-"+headerName(h.Name), headerText(string(h.Value)))
	}
	if !json.Valid(m.Payload) { // An outbox's payload is whatever the application wrote.
		header.Set("Content-Type", "application/octet-stream")
	}
}

// headerText percent-encodes what a header cannot carry.
func headerText(text string) string {
	var safe strings.Builder
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || c == '%' {
			fmt.Fprintf(&safe, "%%%02X", c)
		} else {
			safe.WriteByte(c)
		}
	}
	return safe.String()
}
