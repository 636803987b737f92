package deliver

import (
	"context"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// abilities implements the contract's optional interfaces, by passing each call to the sink's newest instance.
// Resolve hands it out only as those that the sink has, and every instance has the same.
type abilities struct{ s *Sink }

// ability asserts these at run time.
var _ interface {
	sinks.Inspector
	sinks.Identifier
	sinks.CursorKeeper
	sinks.Witness
	sinks.Settler
	sinks.Rescheduler
	sinks.ColumnChecker
	sinks.KeyChecker
} = abilities{}

// Document makes no request, so its failure says nothing of the credentials.
func (a abilities) Document(m *sinks.Message) (id string, document []byte, err error) {
	a.s.turns <- struct{}{}
	defer a.s.turns.release()
	return a.s.takeUpNewest().sink.(sinks.Inspector).Document(m)
}

func (a abilities) Scan(ctx context.Context, table *sinks.Message, visit func(string, []byte) error) error {
	return a.s.do(ctx, func(in *instance) error { return in.sink.(sinks.Inspector).Scan(ctx, table, visit) })
}

func (a abilities) Read(ctx context.Context, table *sinks.Message, ids []string, visit func(int, []byte)) error {
	return a.s.do(ctx, func(in *instance) error { return in.sink.(sinks.Inspector).Read(ctx, table, ids, visit) })
}

func (a abilities) Identify(ctx context.Context, tables []sinks.Index) ([]string, error) {
	return inTurn(ctx, a.s, func(in *instance) ([]string, error) { return in.sink.(sinks.Identifier).Identify(ctx, tables) })
}

func (a abilities) Recognizes(ctx context.Context, name string) (bool, error) {
	return inTurn(ctx, a.s, func(in *instance) (bool, error) { return in.sink.(sinks.Identifier).Recognizes(ctx, name) })
}

func (a abilities) Establish(ctx context.Context, tables []sinks.Index) error {
	return a.s.do(ctx, func(in *instance) error { return in.sink.(sinks.Identifier).Establish(ctx, tables) })
}

func (a abilities) Claim(ctx context.Context, claim sinks.Claim) (change.Position, error) {
	return inTurn(ctx, a.s, func(in *instance) (change.Position, error) {
		held, err := in.sink.(sinks.CursorKeeper).Claim(ctx, claim)
		if err == nil && !claim.Peek {
			in.unclaimed = false
			in.rolledBack = false
		}
		return held, err
	})
}

func (a abilities) KeepFirst(ctx context.Context, name, note string) (string, error) {
	return inTurn(ctx, a.s, func(in *instance) (string, error) { return in.sink.(sinks.Witness).KeepFirst(ctx, name, note) })
}

func (a abilities) Settle(ctx context.Context) (sinks.Settlement, error) {
	return inTurn(ctx, a.s, func(in *instance) (sinks.Settlement, error) { return in.settle(ctx) })
}

// CheckKeys returns nil for a sink that stays busy, as it does for one whose server cannot be asked.
func (a abilities) CheckKeys(ctx context.Context, tables []sinks.TableKeys) error {
	if a.s.turns.take(ctx) != nil {
		return nil
	}
	defer a.s.turns.release()
	return a.s.takeUpNewest().sink.(sinks.KeyChecker).CheckKeys(ctx, tables)
}

// The contract lets the rest be called out of turn.

func (a abilities) MissingColumns(tables []sinks.Index) []sinks.MissingColumn {
	return a.s.newest.Load().sink.(sinks.ColumnChecker).MissingColumns(tables)
}

func (a abilities) Concurrency() int { return a.s.newest.Load().sink.(sinks.Rescheduler).Concurrency() }

func (a abilities) Resend(ctx context.Context, message *sinks.Message, attempt int) error {
	newest := a.s.newest.Load()
	return a.s.renewAfter(ctx, newest, newest.sink.(sinks.Rescheduler).Resend(ctx, message, attempt))
}
