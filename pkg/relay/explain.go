package relay

import (
	"context"

	"github.com/walrelay/walrelay/pkg/relay/explain"
	"github.com/walrelay/walrelay/pkg/relay/internal/admin"
)

// Explain says what each destination makes of one row, and what it holds of it. It changes nothing, and needs no relay to be running.
// A sink that is down is reported in its own part of the answer. The error for a mistyped table or key is an *explain.RequestError.
func (r *Relay) Explain(ctx context.Context, request explain.Request) (*explain.Report, error) {
	return admin.Explain(ctx, r.pipeline, request)
}
