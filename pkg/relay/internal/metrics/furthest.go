package metrics

import (
	"sync"

	"github.com/walrelay/walrelay/pkg/change"
)

// furthest is the position of the last event that was counted.
type furthest struct {
	mu       sync.Mutex // guards position
	position change.Position
}

func (f *furthest) reset() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.position = change.Position{}
}

// advance reports whether a position is a new one.
func (f *furthest) advance(position change.Position) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	isNew := position.After(f.position)
	f.position = change.Max(f.position, position)
	return isNew
}
