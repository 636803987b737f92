package redisjson

import (
	"context"
	"fmt"
	"slices"

	"github.com/walrelay/walrelay/pkg/sinks"
	"github.com/walrelay/walrelay/pkg/sinks/internal/redisclient"
)

func (s *Sink) truncate(ctx context.Context, m *sinks.Message) error {
	err := s.client.Truncate(ctx, m, func(keys []string) ([]string, error) { return s.owned(ctx, keys, m.Owns) })
	if err != nil {
		return redisclient.Classify(fmt.Errorf("remove the documents of %s: %w", m.Table, err))
	}
	return nil
}

// owned leaves out whatever else shares the prefix: streams, and other tables' documents.
func (s *Sink) owned(ctx context.Context, keys []string, owns func(string, []byte) bool) ([]string, error) {
	candidates, err := s.documentKeys(ctx, keys)
	if err != nil {
		return nil, err
	}
	if owns == nil {
		return candidates, nil
	}
	var owned []string
	err = s.read(ctx, candidates, func(i int, document []byte) {
		if document != nil && owns(candidates[i], document) {
			owned = append(owned, candidates[i])
		}
	})
	return owned, err
}

// jsonTypes are what TYPE calls a document. The second name is Upstash's.
var jsonTypes = []string{"ReJSON-RL", "json"}

// documentKeys returns the keys that hold JSON.
func (s *Sink) documentKeys(ctx context.Context, keys []string) ([]string, error) {
	types, err := s.client.Types(ctx, keys)
	if err != nil {
		return nil, err
	}
	var documents []string
	for i, key := range keys {
		if slices.Contains(jsonTypes, types[i]) {
			documents = append(documents, key)
		}
	}
	return documents, nil
}
