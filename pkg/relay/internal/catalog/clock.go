package catalog

import (
	"context"
	"fmt"
	"time"
)

// Clock returns the server's time, which is the one that its commits are stamped with.
func (c *Catalog) Clock(ctx context.Context) (now time.Time, err error) {
	if err := c.pool.QueryRow(ctx, `SELECT clock_timestamp()`).Scan(&now); err != nil {
		return now, fmt.Errorf("read the server's clock: %w", err)
	}
	return now, nil
}
