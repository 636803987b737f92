package sinkconfig

import (
	"fmt"
	"strings"
	"testing"

	"github.com/walrelay/walrelay/test/require"
)

func hookWith(setting string) string {
	return "sinks:\n  hook:\n    type: webhook\n    sync_all: true\n    url: http://127.0.0.1\n    " + setting
}

func TestHeadersAreExpandedAndReadAgain(t *testing.T) {
	config, err := load(t, hookWith(`headers: {X-Api-Key: "Key ${KEY}", X-Tenant: 007}`), "KEY", "a, b: #c")
	require.Equal(t, "error", err, nil)
	require.Equal(t, "warnings", len(config.Warnings), 0)
	hook := sinkNamed(t, config, "hook")
	require.Contains(t, valuesOf("webhook", hook), `headers="map[X-Api-Key:Key a, b: #c X-Tenant:007]"`)
	hook.Config, err = hook.Reread(everyVariableIs("new"))
	require.Equal(t, "error", err, nil)
	require.Contains(t, valuesOf("webhook", hook), `headers="map[X-Api-Key:Key new X-Tenant:007]"`)
}

func TestALiteralCredentialInAHeaderIsWarnedOf(t *testing.T) {
	config, err := load(t, hookWith(`headers: {X-Api-Key: hunter2}`))
	require.Equal(t, "error", err, nil)
	require.Contains(t, fmt.Sprint(config.Warnings), "literal secret")
}

func TestMistypedHeadersAreRefusedWithoutTheirValues(t *testing.T) {
	for setting, want := range map[string]string{
		`headers: {X-Key: a,hunter2}`: "has no value",
		`headers: ["X-Key: hunter2"]`: "expected keys and values",
		`headers: "X-Key: hunter2"`:   "expected keys and values",
		`headers: ${ALL}`:             "must be a JSON object",
		`headers: {X-Key: "${NONE}"}`: "NONE",
	} {
		_, err := load(t, hookWith(setting), "ALL", "X-Key: hunter2")
		require.Contains(t, fmt.Sprint(err), want)
		require.Equal(t, setting+" shows in its error", strings.Contains(err.Error(), "hunter2"), false)
	}
}
