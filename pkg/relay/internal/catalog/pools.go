package catalog

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/walrelay/walrelay/pkg/internal/postgres"
	"github.com/walrelay/walrelay/pkg/login"
)

// Pools are the connections to a source, and to its primary if the source may be a standby.
type Pools struct {
	Source *pgxpool.Pool
	// Keepable is Source, for postgres.KeepOpen.
	Keepable *postgres.Pool
	// primary may be nil.
	primary *pgxpool.Pool
}

// OpenPools checks the URLs, and does not connect. primaryURL may be "", and the hook nil.
func OpenPools(sourceURL, primaryURL string, hook login.Hook) (Pools, error) {
	source, err := postgres.NewPool(sourceURL, hook)
	if err != nil {
		return Pools{}, fmt.Errorf("DatabaseURL: %w", err)
	}
	if primaryURL == "" {
		return Pools{Source: source.Pool, Keepable: source}, nil
	}
	primary, err := openPrimary(primaryURL, hook, source.Pool)
	if err != nil {
		source.Close()
		return Pools{}, fmt.Errorf("PrimaryURL: %w", err)
	}
	return Pools{Source: source.Pool, Keepable: source, primary: primary}, nil
}

// openPrimary checks each connection as it is made, since a failover can change where the URL leads at any time.
func openPrimary(url string, hook login.Hook, standby *pgxpool.Pool) (*pgxpool.Pool, error) {
	config, err := postgres.ParseHooked(url, hook)
	if err != nil {
		return nil, err
	}
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		return checkFollows(ctx, postgres.Pinned{Pool: standby}, postgres.PinnedConn{Conn: conn})
	}
	return pgxpool.NewWithConfig(context.Background(), config)
}

// HasPrimary reports whether a primary was given.
func (p Pools) HasPrimary() bool { return p.primary != nil }

// NewCatalog returns a catalog that reads the source, and writes to the primary while the source is a standby.
func (p Pools) NewCatalog() *Catalog {
	c := New(p.Source)
	c.primary = p.primary
	return c
}

// Close releases the connections.
func (p Pools) Close() {
	if p.primary != nil {
		p.primary.Close()
	}
	p.Source.Close()
}
