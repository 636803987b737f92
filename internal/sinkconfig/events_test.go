package sinkconfig

import (
	"fmt"
	"testing"

	"github.com/walrelay/walrelay/test/require"
)

func TestKeysThatChooseEventsTakeAnyLetterCase(t *testing.T) {
	config, err := load(t, `nats:
  operations: [Insert, UPDATE]
  only_changes: true
  include: [Context]
  tables:
    users: {operations: [read], only_changes: false}
    orders: {only_changes: }
`, everyKind...)
	if err != nil {
		t.Fatal(err)
	}
	r := sinkNamed(t, config, "nats").Rules
	users, orders := r.Tables["users"], r.Tables["orders"]
	got := fmt.Sprintf("%q", []any{r.Operations, r.Updates, r.Include, users.Operations, users.Updates, orders.Updates})
	require.Equal(t, "the rules", got, `[["INSERT" "UPDATE"] "changed" ["context"] ["READ"] "all" ""]`)
}

func TestProblemsWithKeysThatChooseEventsHaveTheirPlaces(t *testing.T) {
	_, err := load(t, `nats:
  operations: [updates]
  include: [transactions]
  tables:
    users: {operations: [], filter: changed(status)}
redis_json:
  include: [context]
`, everyKind...)
	require.Contains(t, fmt.Sprint(err),
		`f:2:16: operations cannot list "updates"`, `update?`,
		`f:3:13: include cannot list "transactions"`,
		`f:5:25: operations lists none`,
		`changed takes a column's name in quotes`,
		`f:7:12: include: a sink of the type redis_json keeps rows and not events`)
}
