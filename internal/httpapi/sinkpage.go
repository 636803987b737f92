package httpapi

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/walrelay/walrelay/internal/wiring"
)

var errNoJobs = errors.New("CDC_BACKFILL_MODE is off, so no job would fill the new index: run `backfill-job rebuild`, which fills it")

func (a api) addSinkPageRoutes(mux *http.ServeMux) {
	mux.Handle("GET /api/sink", a.access.Private(http.HandlerFunc(a.sinkDetail)))
	mux.Handle("POST /sinks/verify", a.access.Private(http.HandlerFunc(a.startVerification)))
	mux.Handle("POST /sinks/verify/cancel", a.access.Private(http.HandlerFunc(a.cancelVerification)))
	mux.Handle("POST /sinks/rebuild", a.access.Private(http.HandlerFunc(a.requestRebuild)))
}

// describeSink answers 400 itself if no sink has the name.
func (a api) describeSink(w http.ResponseWriter, name string) (_ wiring.Description, ok bool) {
	all := a.program.Describe()
	description, found := all[name]
	if !found {
		fail(w, http.StatusBadRequest, fmt.Errorf("there is no sink named %.100q: the sinks are %q", name, slices.Sorted(maps.Keys(all))))
	}
	return description, found
}

// keepsDocuments answers 400 itself unless the name is that of a document sink.
func (a api) keepsDocuments(w http.ResponseWriter, name string) bool {
	description, ok := a.describeSink(w, name)
	if ok && !description.Documents {
		fail(w, http.StatusBadRequest, fmt.Errorf("sink %s keeps no documents: to send it every row again, backfill it", name))
	}
	return description.Documents
}

func (a api) sinkDetail(w http.ResponseWriter, r *http.Request) {
	name := r.URL.Query().Get("name")
	description, ok := a.describeSink(w, name)
	if !ok {
		return
	}
	reply(w, http.StatusOK, a.monitor.Detail(r.Context(), name, description))
}

func (a api) startVerification(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Sink   string
		Repair bool
	}
	if !readBody(w, r, &body) || !a.keepsDocuments(w, body.Sink) {
		return
	}
	verification, err := a.monitor.Verify(body.Sink, body.Repair)
	if err != nil {
		fail(w, http.StatusConflict, err)
		return
	}
	reply(w, http.StatusAccepted, verification)
}

func (a api) cancelVerification(w http.ResponseWriter, r *http.Request) {
	var body struct{ Sink string }
	if !readBody(w, r, &body) || !a.keepsDocuments(w, body.Sink) {
		return
	}
	reply(w, http.StatusOK, map[string]bool{"canceled": a.monitor.CancelVerification(body.Sink)})
}

func (a api) requestRebuild(w http.ResponseWriter, r *http.Request) {
	var body struct{ Sink, Index string }
	if !readBody(w, r, &body) || !a.keepsDocuments(w, body.Sink) {
		return
	}
	if a.program.Settings.BackfillMode == "off" {
		fail(w, http.StatusConflict, errNoJobs)
		return
	}
	if err := a.program.Backfill.RequestRebuild(r.Context(), body.Sink, body.Index); err != nil {
		fail(w, http.StatusConflict, err)
		return
	}
	reply(w, http.StatusAccepted, map[string]string{"status": "requested"})
}
