package redisstream

import (
	"context"
	_ "embed"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/sinks"
	"github.com/walrelay/walrelay/pkg/sinks/internal/idsuffix"
	"github.com/walrelay/walrelay/pkg/sinks/internal/redisclient"
)

// Each script touches one key, because on a cluster two cursors lie in different slots.
var (
	//go:embed claim.lua
	claimSource string
	//go:embed inherit.lua
	inheritSource string
	//go:embed expire.lua
	expireSource string

	claimScript   = redis.NewScript(claimSource)
	inheritScript = redis.NewScript(inheritSource)
	expireScript  = redis.NewScript(expireSource)
)

// SetName implements sinks.Named. Any name but the default is part of the cursor's key.
func (a *appender) SetName(name string) {
	a.name = name
	a.keySuffix = idsuffix.For(name, a.defaultName())
}

func (a *appender) defaultName() string {
	if a.format == outboxFormat {
		return OutboxName
	}
	return Name
}

func (a *appender) cursorKey() string { return a.defaultCursorKey() + a.keySuffix }

// defaultCursorKey is the key of the destination that has the default name.
// The first release kept a destination's cursor there whatever its name.
func (a *appender) defaultCursorKey() string {
	key := a.config.Prefix + ":_walrelay:cursor:" + a.claim.Pipeline
	if a.format == outboxFormat {
		key += ":outbox"
	}
	return key
}

// Claim implements sinks.CursorKeeper.
func (a *appender) Claim(ctx context.Context, claim sinks.Claim) (change.Position, error) {
	if err := a.client.Refresh(ctx); err != nil {
		return change.Position{}, err
	}
	a.claim = claim
	a.guard.spoil()
	held, err := a.claimCursor(ctx, "")
	if err != nil {
		return change.Position{}, err
	}
	if a.keySuffix != "" {
		held, err = a.inherit(ctx, held)
		if err != nil {
			return change.Position{}, err
		}
		if err := a.expireInherited(ctx); err != nil {
			return change.Position{}, err
		}
	}
	if err := a.loadStreams(ctx); err != nil {
		return change.Position{}, err
	}
	a.position = held
	return held, nil
}

// TakesReplays implements sinks.Replayer.
func (a *appender) TakesReplays() bool { return true }

// KeepFirst implements sinks.Witness.
func (a *appender) KeepFirst(ctx context.Context, name, note string) (string, error) {
	return a.client.KeepFirst(ctx, a.config.Prefix, name, note)
}

// claimCursor claims the destination's own key, and moves it to a position unless moveTo is empty.
func (a *appender) claimCursor(ctx context.Context, moveTo string) (change.Position, error) {
	claim := a.claim
	isNew := claim.Written == change.Position{}
	return a.runClaim(ctx, claimScript, a.cursorKey(),
		claim.History, claim.Term, a.name, claim.Replace, claim.Lifetime.Milliseconds(), claim.Peek, isNew, moveTo)
}

// inherit carries on from the cursor that the first release kept for a named destination. It is given
// the position under the destination's own key, and returns the position that is there afterwards.
//
// Two things keep it from taking the cursor of a sibling that has the default name. It looks only when the
// relay knows of writes that the own key lacks, which is never so for a new destination. And every claim
// records its owner, which the first release did not, so that a running sibling's cursor is known as such.
func (a *appender) inherit(ctx context.Context, held change.Position) (change.Position, error) {
	if !a.claim.Written.After(held) {
		return held, nil
	}
	inherited, err := a.runClaim(ctx, inheritScript, a.defaultCursorKey(), a.claim.History, a.claim.Term, a.name, a.claim.Peek)
	if err != nil {
		return change.Position{}, err
	}
	if !inherited.After(held) {
		return held, nil
	}
	return a.claimCursor(ctx, inherited.String())
}

// expireInherited extends a claim's Lifetime to the first release's key, so that destroying a pipeline leaves neither.
func (a *appender) expireInherited(ctx context.Context) error {
	if a.claim.Lifetime == 0 || a.claim.Peek {
		return nil
	}
	key := a.defaultCursorKey()
	err := expireScript.Run(ctx, a.client, []string{key}, a.claim.History, a.name, a.claim.Lifetime.Milliseconds()).Err()
	if err != nil {
		return redisclient.Classify(fmt.Errorf("expire cursor %q: %w", key, err))
	}
	return nil
}

// runClaim runs a script that answers with a position or a refusal.
func (a *appender) runClaim(ctx context.Context, script *redis.Script, key string, args ...any) (change.Position, error) {
	reply, err := script.Run(ctx, a.client, []string{key}, args...).Text()
	if err != nil {
		return change.Position{}, redisclient.Classify(fmt.Errorf("claim cursor %q: %w", key, err))
	}
	switch reply {
	case "fenced":
		return change.Position{}, sinks.ErrFenced
	case "other-history":
		return change.Position{}, sinks.ErrOtherHistory
	default:
		return change.ParsePosition(reply)
	}
}
