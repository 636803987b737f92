package source

import (
	"context"

	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
)

// Observer passes on changes as the relay would read them, without disturbing it or needing it to run.
type Observer interface {
	// Observe feeds the handler with what is committed from now on, until ctx is done.
	Observe(ctx context.Context, view View, o Observation) error
}

// Observation is one call of Observe.
type Observation struct {
	// Tables are those to capture if the pipeline has yet to be set up. The handler may be given others.
	Tables  []catalog.TableInfo
	Known   Knowledge
	Handler Handler
	// Started is called once no later commit can be missed, and before the handler is.
	Started func()
}
