package engine

import "context"

func (s *session) tendReplays(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}
