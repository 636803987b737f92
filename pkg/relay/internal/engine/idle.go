package engine

import (
	"context"

	"github.com/walrelay/walrelay/pkg/internal/pause"
	"github.com/walrelay/walrelay/pkg/relay/internal/activity"
	"github.com/walrelay/walrelay/pkg/relay/internal/chore"
	"github.com/walrelay/walrelay/pkg/relay/internal/pipeline"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
)

// servers is what the pulses tell of the commits in the source and in the state store.
type servers struct {
	monitor *activity.Monitor
	// source and store are the same if the store is in the source.
	source, store *activity.Server
}

func newServers(p *pipeline.Pipeline) servers {
	monitor := activity.NewMonitor()
	first := monitor.AddServer()
	if p.HasStoreInSource() {
		return servers{monitor: monitor, source: first, store: first}
	}
	return servers{monitor: monitor, source: first, store: monitor.AddServer()}
}

// noteActivity follows each poll of the source.
func (s *session) noteActivity(ctx context.Context, polled source.State) {
	server := s.engine.servers.source
	server.Ignore(polled.Routine...)
	idle := server.Note(polled.Sight.Snapshot, polled.Sight.Replayed)
	if s.keepsConnections(idle) {
		s.pipeline.KeepSourceConnections(ctx, activity.Interval)
	}
}

// pollStore takes the pulse of a state store that is not in the source.
func (s *session) pollStore(ctx context.Context) error {
	if s.pipeline.HasStoreInSource() {
		<-ctx.Done()
		return ctx.Err()
	}
	server := s.engine.servers.store
	defer server.Forget()
	return chore.Every(ctx, activity.Interval, func() error {
		attempt, cancel := context.WithTimeout(ctx, pollTimeout)
		defer cancel()
		snapshot, err := s.pipeline.Store.Snapshot(attempt)
		if err != nil {
			server.Forget()
			return nil // keepCheckpoints reports the store's outages.
		}
		idle := server.Note(snapshot, 0)
		if s.keepsConnections(idle) {
			s.pipeline.Store.KeepConnections(attempt, activity.Interval)
		}
		return nil
	})
}

// keepsConnections is true while replacing them would be most of the relay's work, and during a backfill, when the stream
// would wait for a new one to fetch a chunk. It is false while new ones might help, as they do after a role has changed.
func (s *session) keepsConnections(idle bool) bool {
	isWell := s.saving.Failure() == nil && s.checking.Failure() == nil
	return isWell && (idle || s.chunks.expectsMore())
}

// standBy returns when it is time for another attempt to take the source. An attempt makes every check and may open
// a connection, so most of them are replaced by one look at whether another relay still has the source.
func (e *Engine) standBy(ctx context.Context) {
	const looksBetweenAttempts = 11
	for range looksBetweenAttempts {
		if !e.isSourceTaken(ctx) {
			return
		}
		e.pipeline.KeepSourceConnections(ctx, e.config.SlotRetryInterval)
		if pause.For(ctx, e.config.SlotRetryInterval) != nil {
			return
		}
	}
}

// isSourceTaken is false in doubt, since the attempt that follows reports what is wrong.
func (e *Engine) isSourceTaken(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	current, err := e.pipeline.Source.State(ctx)
	return err == nil && current.InUse
}
