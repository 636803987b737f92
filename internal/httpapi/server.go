// Package httpapi serves the relay's probes, metrics, API and dashboard.
package httpapi

import (
	"context"
	"errors"
	"net/http"
	"net/http/pprof"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/walrelay/walrelay/internal/dashboard"
	"github.com/walrelay/walrelay/internal/monitor"
	"github.com/walrelay/walrelay/internal/wiring"
)

// api is what the routes serve.
type api struct {
	program *wiring.Program
	monitor *monitor.Monitor
	access  Access
}

// NewServer returns a server that has yet to be given a listener.
func NewServer(program *wiring.Program, monitor *monitor.Monitor) *http.Server {
	access := Access{Token: program.Settings.APIToken, Open: program.Settings.APIAuth == "off"}
	a := api{program: program, monitor: monitor, access: access}

	// Another site's page must not be able to change anything from a browser.
	protection := http.NewCrossOriginProtection()
	protection.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fail(w, http.StatusForbidden, errors.New("requests from other sites' pages are refused"))
	}))
	return &http.Server{
		Handler:        protection.Handler(bounded(a.routes())),
		MaxHeaderBytes: 64 << 10,
		ReadTimeout:    10 * time.Second,
		WriteTimeout:   time.Minute,
		IdleTimeout:    2 * time.Minute,
	}
}

func (a api) routes() http.Handler {
	settings := a.program.Settings
	mux := http.NewServeMux()
	mux.HandleFunc("GET /health", health)
	mux.HandleFunc("GET /healthz", health)
	mux.HandleFunc("GET /started", a.started)
	mux.HandleFunc("GET /readyz", a.readyOrStandingBy)
	mux.HandleFunc("GET /readiness", a.readiness)
	mux.Handle("GET /metrics", a.metrics())
	mux.Handle("GET /{$}", dashboard.Handler())
	mux.Handle("GET /assets/", dashboard.Handler())
	mux.Handle("GET /api/stats", a.access.overview(a.stats))
	mux.Handle("GET /api/history", a.access.overview(a.history))
	mux.Handle("GET /api/schema", a.access.overview(a.schemaChanges))
	a.addSteeringRoutes(mux)
	a.addExplainRoutes(mux)
	a.addReplayRoutes(mux)
	a.addSinkPageRoutes(mux)

	backfills := a.backfillRoutes()
	if settings.BackfillMode == "off" {
		backfills = a.access.overview(disabled("backfill"))
	}
	mount(mux, "/backfill", backfills)

	deadLetters := a.access.Private(DeadLetterRoutes{Queue: a.program.DeadLetters}.Handler())
	if !settings.DLQEnabled {
		deadLetters = a.access.overview(disabled("dead-letter queue"))
	}
	mount(mux, "/dlq", deadLetters)

	if settings.PprofEnabled {
		mux.Handle("/debug/pprof/", a.access.Private(profiler()))
	}
	return mux
}

func (a api) backfillRoutes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /backfill", a.access.overview(a.listBackfills))
	mux.Handle("POST /backfill", a.access.Private(http.HandlerFunc(a.requestBackfill)))
	mux.Handle("POST /backfill/cancel", a.access.Private(http.HandlerFunc(a.cancelBackfill)))
	return mux
}

// mount gives routes a path and everything under it.
func mount(mux *http.ServeMux, path string, routes http.Handler) {
	mux.Handle(path, routes)
	mux.Handle(path+"/", routes)
}

// metrics serves the relay's series, and those of the Go runtime and the process.
func (a api) metrics() http.Handler {
	process := prometheus.NewRegistry()
	process.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(prometheus.Gatherers{a.program.Metrics, process}, promhttp.HandlerOpts{DisableCompression: true})
}

// bounded ends a request's work in time for an answer. A profile takes as long as was asked.
func bounded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, "/debug/") {
			ctx, cancel := context.WithTimeout(r.Context(), 45*time.Second)
			defer cancel()
			r = r.WithContext(ctx)
		}
		next.ServeHTTP(w, r)
	})
}

func profiler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/cmdline", pprof.Cmdline)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	return mux
}
