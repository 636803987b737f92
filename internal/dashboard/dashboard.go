// Package dashboard embeds the web page. It is plain JavaScript modules, typed
// through JSDoc, so nothing has to be built.
package dashboard

import (
	"embed"
	"net/http"
)

//go:embed index.html assets/*.js assets/*/*.js assets/*/*.css assets/*.svg
var files embed.FS

// policy lets the page load nothing from elsewhere and make no markup from strings, and lets no other site frame it.
const policy = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Handler serves the page at / and its files under /assets/.
func Handler() http.Handler {
	static := http.FileServerFS(files)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-cache")
		static.ServeHTTP(w, r)
	})
}
