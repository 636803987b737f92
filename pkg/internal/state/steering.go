package state

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/walrelay/walrelay/pkg/change"
)

// Steering is what operators have asked of one sink, and what the relay has to say to that.
type Steering struct {
	// PausedAt is zero unless the sink is paused. The relay copies it to HaltedFor once it has stopped writing.
	PausedAt  time.Time `json:"paused_at,omitzero"`
	HaltedFor time.Time `json:"halted_for,omitzero"`

	// Stuck is the event at which the sink is failing.
	Stuck *Stuck `json:"stuck,omitempty"`
	// Skip is the id of an event to park. The relay takes it away, and leaves Skipped.
	Skip    string       `json:"skip,omitempty"`
	Skipped *SkipOutcome `json:"skipped,omitempty"`

	// Gap lasts until it is accepted.
	Gap *SinkGap `json:"gap,omitempty"`
}

// IsPaused reports whether the sink is to get nothing for now.
func (s Steering) IsPaused() bool { return !s.PausedAt.IsZero() }

// Stuck names an event.
type Stuck struct {
	Event string           `json:"event"`
	Table change.TableName `json:"table"`
}

// SkipOutcome says what came of a request to skip an event. If it was neither parked nor refused, the sink got past it by itself.
type SkipOutcome struct {
	Event   string `json:"event"`
	Parked  bool   `json:"parked,omitempty"`
	Refusal string `json:"refusal,omitempty"`
}

// SinkGap is the stored form of a health.SinkGap.
type SinkGap struct {
	From   string    `json:"from"`
	To     string    `json:"to"`
	Oldest time.Time `json:"oldest"`
	Newest time.Time `json:"newest"`
}

// steeringOf is SQL for the steering of the pipeline p. It also works in a store that is too old to have the column.
const steeringOf = `coalesce(to_jsonb(p) -> 'steering', '{}')`

// awaitsResume is SQL for whether all sinks of the backfill b, in pipeline $1, are paused.
const awaitsResume = `(cardinality(b.sinks) > 0 AND b.sinks <@ ARRAY(
	SELECT key FROM walrelay.pipelines p, jsonb_each(` + steeringOf + `) WHERE name = $1 AND value -> 'paused_at' IS NOT NULL))`

// Orders is all that other processes may have told a streaming relay.
type Orders struct {
	// Upgrading is set once the pipeline is paused for an upgrade of the server.
	Upgrading bool
	Steering  map[string]Steering
}

// Orders reads them in one query, since a relay keeps asking.
func (s *Store) Orders(ctx context.Context) (orders Orders, err error) {
	err = s.pool.QueryRow(ctx, `SELECT source -> 'upgrade' IS NOT NULL, steering FROM walrelay.pipelines WHERE name = $1`,
		s.pipeline).Scan(&orders.Upgrading, &orders.Steering)
	return orders, explain("read the pipeline", err)
}

// Steer changes a sink's steering, and returns what it has become. If edit fails, nothing is changed.
func (s *Store) Steer(ctx context.Context, sink string, edit func(*Steering) error) (steering Steering, err error) {
	version, err := s.version(ctx)
	if err != nil {
		return steering, err
	}
	if version < firstWithCopies {
		return steering, fmt.Errorf("no relay of this version has run pipeline %q yet: start one, or run `relay bootstrap`", s.pipeline)
	}
	var refusal error
	err = s.write(ctx, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `INSERT INTO walrelay.pipelines (name) VALUES ($1) ON CONFLICT DO NOTHING`, s.pipeline); err != nil {
			return err
		}
		steering, err = s.steer(ctx, tx, sink, func(steering *Steering) error {
			refusal = edit(steering)
			return refusal
		})
		return err
	})
	if refusal != nil {
		return steering, refusal
	}
	return steering, explain("store what sink "+sink+" is to do", err)
}

// Steer is Store.Steer for the relay that streams.
func (t *Term) Steer(ctx context.Context, sink string, edit func(*Steering)) (steering Steering, err error) {
	err = t.transact(ctx, func(tx pgx.Tx) error {
		steering, err = t.store.steer(ctx, tx, sink, func(steering *Steering) error {
			edit(steering)
			return nil
		})
		return err
	})
	return steering, explain("store the state of sink "+sink, err)
}

func (s *Store) steer(ctx context.Context, tx pgx.Tx, sink string, edit func(*Steering) error) (steering Steering, _ error) {
	const read = `SELECT coalesce(steering -> $2::text, '{}') FROM walrelay.pipelines WHERE name = $1 FOR NO KEY UPDATE`
	if err := tx.QueryRow(ctx, read, s.pipeline, sink).Scan(&steering); err != nil {
		return steering, err
	}
	if err := edit(&steering); err != nil {
		return steering, err
	}
	const write = `UPDATE walrelay.pipelines SET steering = steering || jsonb_build_object($2::text, $3::jsonb) WHERE name = $1`
	_, err := tx.Exec(ctx, write, s.pipeline, sink, steering)
	return steering, err
}
