package wiring

import (
	"context"

	"github.com/walrelay/walrelay/pkg/relay"
)

// VerifyAside verifies through sinks that it opens for the purpose, as a job would.
// A scan of the program's own sinks would hold up their lanes, or the retries of their dead letters.
func (p *Program) VerifyAside(ctx context.Context, v relay.Verification) ([]relay.Finding, error) {
	aside := *p
	aside.closers = nil
	defer aside.Close()
	destinations, err := aside.openDestinations(nil)
	if err != nil {
		return nil, err
	}
	verifier, err := aside.newRelay(destinations, nil)
	if err != nil {
		return nil, err
	}
	v.RelayWait = p.Settings.BackfillRelayWait
	return verifier.Verify(ctx, v)
}
