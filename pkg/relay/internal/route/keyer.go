package route

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/walrelay/walrelay/pkg/change"
	"github.com/walrelay/walrelay/pkg/relay/internal/encode"
	"github.com/walrelay/walrelay/pkg/sinks"
)

// keyer renders one table's keys from its transformed events.
type keyer struct {
	pattern *Pattern
	inputs  inputs
	// lead is what every key starts with, and all of it if the pattern is constant.
	lead string
	// builtin is set for a keyed document sink's own pattern, which is lead and then .Key.
	builtin bool

	table *change.Table
	// plain has, for each column, the function that gives a value's text in a key.
	plain []encode.Func
	// old and new are the rows of the event whose key is being rendered.
	old, new change.Row
	scratch  []byte
}

func (r *Router) newKeyer(pattern *Pattern, table *change.Table) (*keyer, error) {
	escape := r.naming.Escape
	if escape == nil {
		escape = func(text string) string { return text }
	}
	escapeName := escape
	keyed := r.naming.Layout == sinks.KeyedDocuments
	if keyed {
		escapeName = escapeKeyPart // Otherwise table "a:b" would share its keys with table "a".
	}
	k := &keyer{pattern: pattern, table: table, builtin: keyed && pattern == r.builtinKey}
	k.inputs = inputs{
		Schema:     escapeName(table.Schema),
		Table:      escapeName(table.Name),
		keyColumns: table.KeyNames(),
		value:      k.value,
		escape:     escape,
	}
	for _, column := range table.Columns {
		k.plain = append(k.plain, encode.Plain(column.Type))
	}
	prefix, err := r.prefix.render(&k.inputs)
	if err != nil {
		return nil, err
	}
	k.inputs.Prefix = prefix
	k.lead, err = k.renderWith(func(string) (string, error) { return "", errors.New("stop at the first value") })
	if pattern.constant() && err != nil {
		return nil, err
	}
	return k, nil
}

// renderWith renders the key from values that come from elsewhere than an event.
func (k *keyer) renderWith(value func(column string) (string, error)) (string, error) {
	in := k.inputs
	in.value = value
	return k.pattern.render(&in)
}

// value returns a column's text from the new row, or else from the old.
// As in GTC, an absent column is empty and NULL is "null".
func (k *keyer) value(column string) (string, error) {
	i := k.table.ColumnIndex(column)
	for _, row := range [...]change.Row{k.new, k.old} {
		switch {
		case i < 0 || row == nil || row[i].State == change.Absent:
		case row[i].State == change.Null:
			return "null", nil
		default:
			k.scratch = k.plain[i](k.scratch[:0], row[i].Text)
			return string(k.scratch), nil
		}
	}
	return "", nil
}

// key renders an event's key. A nil keyer gives "".
func (k *keyer) key(event *change.Event) (string, error) {
	if k == nil {
		return "", nil
	}
	if k.pattern.constant() {
		return k.lead, nil
	}
	k.old, k.new = event.Old, event.New
	defer k.forgetRows()
	if k.builtin {
		key, err := k.inputs.Key()
		return k.lead + key, err
	}
	k.inputs.Operation = string(event.Op)
	if k.pattern.has("ID") {
		k.inputs.ID = event.Position.String()
	}
	key, err := k.pattern.render(&k.inputs)
	if err != nil {
		return "", fmt.Errorf("render the key: %w", err)
	}
	return key, nil
}

// forgetRows keeps a quiet table's last event from holding its whole block of the feed in memory.
func (k *keyer) forgetRows() { k.old, k.new = nil, nil }

// owns reports whether a document is this table's, which it is if its own fields render to its key.
func (k *keyer) owns(key string, document []byte) bool {
	var fields map[string]json.RawMessage
	if json.Unmarshal(document, &fields) != nil {
		return false
	}
	rendered, err := k.renderWith(func(column string) (string, error) {
		if fields[column] == nil {
			return "", errors.New("no such field")
		}
		if k.isUnixTime(column, fields[column]) {
			return anyText, nil
		}
		return string(encode.Unquote(fields[column])), nil
	})
	return err == nil && matches(rendered, key)
}

// isUnixTime reports whether a document has a timestamp as a number. Its key has the text, which that is too coarse to give back.
func (k *keyer) isUnixTime(column string, value json.RawMessage) bool {
	at := k.table.ColumnIndex(column)
	return at >= 0 && encode.IsTime(k.table.Columns[at].Type) && value[0] != '"' && string(value) != "null"
}

// anyText stands for an unknown part of a key. No text in PostgreSQL has this character.
const anyText = "\x00"

// matches reports whether a key is the rendered one, with something in place of each anyText.
func matches(rendered, key string) bool {
	parts := strings.Split(rendered, anyText)
	if len(parts) == 1 {
		return rendered == key
	}
	rest, found := strings.CutPrefix(key, parts[0])
	for _, part := range parts[1 : len(parts)-1] {
		if !found {
			return false
		}
		_, rest, found = strings.Cut(rest, part)
	}
	return found && strings.HasSuffix(rest, parts[len(parts)-1])
}
