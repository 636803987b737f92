package sinks

import (
	"errors"
	"time"
)

var errDeferred = errors.New("the sink has put off its next request")

// Deferred ends a Write that has not failed, but cannot go on before wait has passed, as under a rate limit of the sink's own.
// It may come with an n of 0. The relay waits, writes the rest under a new deadline, and counts no failure.
func Deferred(wait time.Duration) error { return RetryAfter(Unavailable(errDeferred), wait) }

// IsDeferred reports whether err came from Deferred.
func IsDeferred(err error) bool { return errors.Is(err, errDeferred) }
