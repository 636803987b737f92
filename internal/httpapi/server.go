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
	*wiring.Program
	monitor *monitor.Monitor
	access  Access
}

// NewServer returns the server.
func NewServer(program *wiring.Program, monitor *monitor.Monitor) *http.Server {
	s := program.Settings
	a := api{Program: program, monitor: monitor, access: Access{Token: s.APIToken, Open: s.APIAuth == "off"}}
	process := prometheus.NewRegistry()
	process.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	mux := http.NewServeMux()
	mux.HandleFunc("GET /health", health)
	mux.HandleFunc("GET /healthz", health)
	mux.HandleFunc("GET /started", a.started)
	mux.HandleFunc("GET /readyz", a.readyOrStandingBy)
	mux.HandleFunc("GET /readiness", a.readiness)
	mux.Handle("GET /metrics", promhttp.HandlerFor(prometheus.Gatherers{program.Metrics, process}, promhttp.HandlerOpts{DisableCompression: true}))
	mux.Handle("GET /{$}", dashboard.Handler())
	mux.Handle("GET /assets/", dashboard.Handler())
	mux.Handle("GET /api/stats", a.access.overview(a.stats))
	mux.Handle("GET /api/history", a.access.overview(func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, monitor.History()) }))
	mux.Handle("GET /api/schema", a.access.overview(a.schemaChanges))

	backfills := http.NewServeMux()
	backfills.Handle("GET /backfill", a.access.overview(a.listBackfills))
	backfills.Handle("POST /backfill", a.access.Private(http.HandlerFunc(a.requestBackfill)))
	backfills.Handle("POST /backfill/cancel", a.access.Private(http.HandlerFunc(a.cancelBackfill)))
	mount := func(path string, enabled bool, feature string, routes http.Handler) {
		if !enabled {
			routes = a.access.overview(disabled(feature))
		}
		mux.Handle(path, routes)
		mux.Handle(path+"/", routes)
	}
	mount("/backfill", s.BackfillMode != "off", "backfill", backfills)
	mount("/dlq", s.DLQEnabled, "dead-letter queue", a.access.Private(DeadLetterRoutes{Queue: program.DeadLetters}.Handler()))
	if s.PprofEnabled {
		mux.Handle("/debug/pprof/", a.access.Private(profiler()))
	}

	// Another site's page must not be able to change anything from a browser.
	protection := http.NewCrossOriginProtection()
	protection.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fail(w, http.StatusForbidden, errors.New("requests from other sites' pages are refused"))
	}))
	return &http.Server{
		Handler: protection.Handler(bounded(mux)), MaxHeaderBytes: 64 << 10,
		ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
	}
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
