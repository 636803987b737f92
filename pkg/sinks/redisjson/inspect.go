package redisjson

import (
	"context"
	"errors"

	"github.com/walrelay/walrelay/pkg/sinks"
)

// Document implements sinks.Inspector.
func (s *Sink) Document(m *sinks.Message) (id string, document []byte, err error) {
	return m.Key, m.Payload, nil
}

// Scan implements sinks.Inspector.
func (s *Sink) Scan(ctx context.Context, table *sinks.Message, visit func(id string, document []byte) error) error {
	return s.client.EachPage(ctx, table.Key, func(keys []string) (visitErr error) {
		// A key of another type reads as no document, so asking for each key's type first would only double the server's work.
		err := s.read(ctx, keys, func(i int, document []byte) {
			if document == nil || visitErr != nil {
				return
			}
			if table.Owns == nil || table.Owns(keys[i], document) {
				visitErr = visit(keys[i], document)
			}
		})
		return errors.Join(err, visitErr)
	})
}

// Read implements sinks.Inspector.
func (s *Sink) Read(ctx context.Context, _ *sinks.Message, ids []string, visit func(i int, document []byte)) error {
	return s.read(ctx, ids, visit)
}
