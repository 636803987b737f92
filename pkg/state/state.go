// Package state has the records that users see of the state store, a PostgreSQL
// schema that holds all that must outlast a relay.
package state

import (
	"context"
	"time"
)

// StageLifetime is how long a staged chunk waits for the relay.
const StageLifetime = 10 * time.Minute

// Stage holds chunks on their way from a job to the relay. It may lose them.
type Stage interface {
	PutChunk(ctx context.Context, token string, content []byte) error
	// TakeChunk removes and returns a chunk, or nil.
	TakeChunk(ctx context.Context, token string) ([]byte, error)
}
