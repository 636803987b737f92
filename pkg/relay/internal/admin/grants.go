package admin

import (
	"context"
	"fmt"
	"strings"

	"github.com/walrelay/walrelay/pkg/relay/internal/pipeline"
	"github.com/walrelay/walrelay/pkg/relay/internal/tables"
)

// Grants returns the SQL with which an administrator lets a role run the pipeline.
func Grants(ctx context.Context, p *pipeline.Pipeline, role string) (string, error) {
	ofSource, err := p.Source.Grants(ctx, role)
	if err != nil || !p.Destinations.HasJoins() && !p.Destinations.UseOldValues() {
		return ofSource, err
	}
	// The role may not be able to use the state store yet, so nothing is recalled from there.
	history := tables.Knowing(p.NewPublisher(p.Source.NewCatalog()), nil)
	all, err := history.Tables(ctx)
	if err != nil {
		return "", err
	}
	history.Observe(all, nil)

	ofJoins, err := joinGrants(ctx, p, history, role)
	if err != nil {
		return "", err
	}
	ofFilters, err := identityGrants(ctx, p, history)
	if err != nil {
		return "", err
	}
	return ofSource + ofJoins + ofFilters, nil
}

func joinGrants(ctx context.Context, p *pipeline.Pipeline, history *tables.Watcher, role string) (string, error) {
	needs, err := p.JoinNeeds(ctx, history, role)
	if err != nil || !p.Destinations.HasJoins() {
		return "", err
	}
	var sql strings.Builder
	sql.WriteString("-- For the joins:\n")
	for _, misfit := range needs.Misfits {
		sql.WriteString(comment(misfit.Error()))
	}
	for _, statement := range needs.Grants {
		fmt.Fprintln(&sql, statement)
	}
	for _, need := range needs.Identities {
		fmt.Fprintln(&sql, need.SQL)
	}
	for _, need := range needs.Indexes {
		fmt.Fprintln(&sql, need.SQL, "-- On a busy table, create it CONCURRENTLY.")
	}
	return sql.String(), nil
}

func identityGrants(ctx context.Context, p *pipeline.Pipeline, history *tables.Watcher) (string, error) {
	needs, err := p.IdentityNeeds(ctx, history, nil)
	if err != nil || len(needs) == 0 {
		return "", err
	}
	var sql strings.Builder
	sql.WriteString("-- For the rules that go by old values:\n")
	for _, need := range needs {
		if need.SQL == "" {
			sql.WriteString(comment(need.Error()))
			continue
		}
		fmt.Fprintln(&sql, need.SQL)
	}
	return sql.String(), nil
}

// comment puts text on one line, so that no name in it can end the comment.
func comment(text string) string { return "-- " + strings.Join(strings.Fields(text), " ") + "\n" }
