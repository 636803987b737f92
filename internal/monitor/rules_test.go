package monitor

import (
	"fmt"
	"testing"

	"github.com/walrelay/walrelay/internal/wiring"
	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/rules"
)

func TestRulesArePutIntoWords(t *testing.T) {
	maker := rules.Join{Name: "maker", Kind: rules.One, Table: "makers", Transform: rules.Transform{Drop: []string{"vat", "iban"}}}
	variants := rules.Join{Name: "variants", Kind: rules.Many, Table: "variants", Limit: 5, Joins: []rules.Join{maker}}
	joined := rules.Rules{OnlyListed: true, Tables: map[string]rules.Table{"products": {Joins: []rules.Join{variants}}, "users": {}}}
	listener := &rules.Listener{
		Table:      change.TableName{Schema: "public", Name: "orders"},
		Operations: []rules.Operation{{Op: change.Update, When: "NEW.paid"}},
		Exclude:    []string{"card"},
	}
	for want, sink := range map[string]wiring.Description{
		"[{ [{tables only those listed}]} {products [{join variants many of variants} {variants › limit 5} " +
			"{variants › join maker one of makers} {variants › maker › drop columns vat, iban}]} {users []}]": {Rules: joined},
		"[{public.orders [{operation UPDATE} {update when NEW.paid} {exclude card}]}]": {Listener: listener},
		"[{public.outbox [{outbox each inserted row is a message}]}]":                  {OutboxTable: "public.outbox"},
	} {
		if got := fmt.Sprint(ruleSets(sink)); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
