package engine

import (
	"context"
	"errors"
	"fmt"
)

// watchIdentities fails readiness while a table lacks old values that the rules need.
// A new table or partition starts with the default replica identity, whatever its parent has.
func (s *session) watchIdentities(ctx context.Context) error {
	if !s.pipeline.Destinations.UseOldValues() {
		<-ctx.Done()
		return ctx.Err()
	}
	var checked string
	// The other chores report the source's outages.
	return s.polls.Paced(ctx, func() (again bool) {
		stamp, err := s.view.Catalog.IdentityStamp(ctx)
		// A table is checked only once the watcher has come across it, which may be a moment after the catalog has changed.
		stamp += fmt.Sprint(" ", len(s.watcher.Names()))
		if err != nil || stamp == checked {
			return err != nil
		}
		problems, err := s.pipeline.CheckOldValues(ctx, s.view, s.watcher)
		if err != nil {
			return true
		}
		checked = stamp
		s.identities.Record(s.log, "comparing rows with their old values", errors.Join(problems...))
		return false
	})
}
