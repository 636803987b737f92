package slot

import (
	"context"

	"github.com/walrelay/walrelay/pkg/relay/internal/catalog"
	"github.com/walrelay/walrelay/pkg/relay/internal/source"
)

// withoutYoungCompanion leaves out a companion that the user has made, until the slot is past its creation.
func (s *Source) withoutYoungCompanion(ctx context.Context, view source.View, all catalog.Publications) (catalog.Publications, error) {
	companion := all.Companion()
	if companion == nil || all[0].Owner != "" {
		return all, nil
	}
	older, err := view.Catalog.IsOlderThanSlot(ctx, companion, s.config.Name)
	if err != nil || older {
		return all, err
	}
	// ALTER PUBLICATION makes one look young again.
	streamed, err := s.config.Store.SourceOf(ctx, s.config.Name)
	if err != nil || streamed != nil && streamed.Publications[companion.Name] == companion.ID {
		return all, err
	}
	all[0].AwaitsCompanion = true
	return all[:1], nil
}
