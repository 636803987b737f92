package sinkconfig

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/walrelay/walrelay/internal/settings"
	"github.com/walrelay/walrelay/internal/sinkkind"
	"github.com/walrelay/walrelay/test/require"
)

// everyVariableIs returns a look-up for which that is so.
func everyVariableIs(value string) func(string) (string, bool, error) {
	return func(string) (string, bool, error) { return value, true, nil }
}

// everySecretIs is everyVariableIs, except that a variable whose name ends in _HEADERS has the value in a JSON object.
func everySecretIs(value string) func(string) (string, bool, error) {
	return func(name string) (string, bool, error) {
		if strings.HasSuffix(name, "_HEADERS") {
			return fmt.Sprintf(`{"Name": %q}`, value), true, nil
		}
		return value, true, nil
	}
}

func TestEverySecretOfEveryKindIsReadAgain(t *testing.T) {
	for _, kind := range sinkkind.All {
		entry := "type: " + kind.Type
		var variables []string
		for _, field := range settings.SinkFields(kind, kind.NewConfig()) {
			if field.IsSecret() || field.IsAddress() {
				old, _, _ := everySecretIs("old")(field.Variable)
				entry += fmt.Sprintf(", %s: ${MY_%s}", field.Key, field.Variable)
				variables = append(variables, field.Variable, old, "MY_"+field.Variable, old)
			}
		}
		config, err := load(t, "sinks: {mine: {"+entry+"}}", variables...)
		require.Equal(t, "the error of "+kind.Type, err, nil)
		for _, sink := range config.Sinks {
			rotated, err := sink.Reread(everySecretIs("new"))
			require.Equal(t, "error", err, nil)
			for _, field := range settings.SecretFields(rotated) {
				require.Contains(t, fmt.Sprint(field.Value()), "new")
			}
			same, _ := sink.Reread(everySecretIs("old"))
			require.Equal(t, sink.Name+" reads as it did", reflect.DeepEqual(same, sink.Config), true)
		}
	}
}

func TestOnlySecretSettingsAreReadAgain(t *testing.T) {
	config, err := load(t, `sinks:
  hook: {type: webhook, url: "https://h/${N}", extra_signing_secrets: [${N}, "${N}b"], concurrency: ${N}}`, "N", "1")
	require.Equal(t, "error", err, nil)
	hook := sinkNamed(t, config, "hook")
	hook.Config, err = hook.Reread(everyVariableIs("2"))
	require.Equal(t, "error", err, nil)
	require.Contains(t, valuesOf("webhook", hook), `url="https://h/2"`, `extra_signing_secrets="[2 2b]"`, `concurrency="1"`)
}
