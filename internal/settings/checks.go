package settings

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/walrelay/walrelay/pkg/relay"
)

// check applies a field's rule to a value that has been parsed from text. A
// rule such as "a|b" lists the choices.
func check(rule, text string, value reflect.Value) error {
	require := func(ok bool, want string) error {
		if !ok {
			return fmt.Errorf("%q must be %s", text, want)
		}
		return nil
	}
	switch rule {
	case "":
		return nil
	case "positive":
		return require(value.Int() > 0, "greater than 0")
	case "unsigned":
		return require(value.Int() >= 0, "0 or more")
	case "count":
		return require(value.Int() >= 0 && value.Int() <= 1_000_000, "from 0 to 1000000")
	case "jobs":
		return require(value.Int() >= 1 && value.Int() <= 100, "from 1 to 100")
	case "identifier":
		return require(len(text) <= 63, "at most 63 bytes long")
	case "slot":
		return require(len(text) <= 63 && strings.Trim(text, "abcdefghijklmnopqrstuvwxyz0123456789_") == "",
			"at most 63 lower-case letters, digits and underscores")
	case "file":
		if _, err := os.ReadFile(text); err != nil { // not quoted, in case it is the content
			return fmt.Errorf("must name a file that can be read: %w", errors.Unwrap(err))
		}
		return nil
	case "postgres":
		return relay.CheckDatabaseURL(text)
	default:
		choices := strings.Split(rule, "|")
		return require(slices.Contains(choices, text), strings.Join(choices, " or "))
	}
}
