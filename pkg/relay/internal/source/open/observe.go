package open

import "github.com/walrelay/walrelay/pkg/relay/internal/source"

// Observer returns the source's own way to watch its changes. Unlike a Tailer, it reads the log if the source has triggers.
func (s *Source) Observer() source.Observer { return s.Source.(source.Observer) }
