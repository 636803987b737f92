package httpapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/walrelay/walrelay/internal/wiring"
	"github.com/walrelay/walrelay/internal/wording"
	"github.com/walrelay/walrelay/pkg/relay"
	"github.com/walrelay/walrelay/pkg/relay/explain"
)

// mostTails is small because each tail takes a replication slot, which a sink that is catching up may need.
const mostTails = 2

var errTailLate = errors.New("the tail could not start in time: try again once the transactions that are open have ended")

func (a api) addExplainRoutes(mux *http.ServeMux) {
	mux.Handle("GET /explain", a.access.Private(http.HandlerFunc(a.explainByQuery)))
	mux.Handle("POST /explain", a.access.Private(http.HandlerFunc(a.explainByBody)))
	mux.Handle("GET /tail", a.access.Private(tailHandler{program: a.program, open: make(chan struct{}, mostTails)}))
}

type explainRequest struct {
	Table string   `json:"table"`
	Key   []string `json:"key"`
	Rules string   `json:"rules"`
}

func (a api) explainByQuery(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	a.explainRow(w, r, explainRequest{Table: query.Get("table"), Key: query["key"]})
}

func (a api) explainByBody(w http.ResponseWriter, r *http.Request) {
	// A key's parts may be numbers, whose digits must not pass through a float.
	var body struct {
		explainRequest
		Key []json.RawMessage `json:"key"`
	}
	if !readBody(w, r, &body) {
		return
	}
	request := body.explainRequest
	for _, part := range body.Key {
		text := string(part)
		_ = json.Unmarshal(part, &text) // Anything but a string stays as it was written.
		request.Key = append(request.Key, text)
	}
	a.explainRow(w, r, request)
}

func (a api) explainRow(w http.ResponseWriter, r *http.Request, request explainRequest) {
	if request.Table == "" {
		fail(w, http.StatusBadRequest, errors.New("table is missing: give it as schema.table"))
		return
	}
	var other *wiring.OtherRules
	if request.Rules != "" {
		other = &wiring.OtherRules{Name: "rules", YAML: []byte(request.Rules)}
	}
	report, err := a.program.Explain(r.Context(), request.Table, request.Key, other)
	if err != nil {
		failToExplain(w, err)
		return
	}
	reply(w, http.StatusOK, report)
}

func failToExplain(w http.ResponseWriter, err error) {
	if _, isRequest := errors.AsType[*explain.RequestError](err); isRequest {
		fail(w, http.StatusBadRequest, err)
		return
	}
	fail(w, http.StatusServiceUnavailable, err)
}

// tailHandler streams what a sink would get, as JSON lines. It offers no tail without a sink, since that would be unmasked.
type tailHandler struct {
	program *wiring.Program
	// open has an element for each tail that is under way.
	open chan struct{}
}

func (h tailHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	if query.Get("sink") == "" {
		fail(w, http.StatusBadRequest, errors.New("sink is missing: add ?sink=NAME"))
		return
	}
	select {
	case h.open <- struct{}{}:
		defer func() { <-h.open }()
	default:
		fail(w, http.StatusTooManyRequests, fmt.Errorf("%d tails are open already: close one, or run `relay tail --sink NAME`", mostTails))
		return
	}

	// A form sends an empty table for all of them.
	tables := slices.DeleteFunc(query["table"], func(name string) bool { return name == "" })
	lines := &lineWriter{w: w}
	show := func(m explain.Message) error { return lines.write(m) }
	err := h.program.TailSink(r.Context(), relay.SinkTail{Sink: query.Get("sink"), Tables: tables, Started: lines.start, Show: show})
	switch {
	case err != nil && lines.started:
		_ = lines.write(map[string]string{"error": wording.Text(err.Error())}) // This fails only if the client has gone.
	case err != nil:
		failToExplain(w, err)
	case !lines.started:
		fail(w, http.StatusServiceUnavailable, errTailLate)
	}
}

// lineWriter sends each line at once.
type lineWriter struct {
	w       http.ResponseWriter
	started bool
}

func (l *lineWriter) start() {
	l.started = true
	l.w.Header().Set("Content-Type", "application/x-ndjson")
	l.w.Header().Set("X-Content-Type-Options", "nosniff")
	l.w.Header().Set("Cache-Control", "no-store")
	l.w.Header().Set("X-Accel-Buffering", "no") // Otherwise nginx holds the lines back.
	_ = http.NewResponseController(l.w).Flush() // If the client has gone, the request's context ends the tail.
}

func (l *lineWriter) write(line any) error {
	encoder := json.NewEncoder(l.w)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(line); err != nil {
		return err
	}
	return http.NewResponseController(l.w).Flush()
}
