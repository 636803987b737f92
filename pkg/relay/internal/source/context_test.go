package source

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"

func TestOnlyAValidTraceBecomesHeaders(t *testing.T) {
	zeros := strings.Repeat("0", 32)
	for _, c := range []struct{ parent, state, want string }{
		{parent, "a=b", parent + " a=b"},
		{parent, "a=b\r\nX: y", parent + " "},
		{"01" + parent[2:] + "-more", "", "01" + parent[2:] + "-more "},
		{parent + "-more", "a=b", " "},
		{parent + "\n", "", " "},
		{strings.ToUpper(parent), "", " "},
		{"ff" + parent[2:], "", " "},
		{"00-" + zeros + parent[35:], "", " "},
		{parent[:36] + zeros[:16] + "-01", "", " "},
	} {
		text, _ := json.Marshal(map[string]string{"traceparent": c.parent, "tracestate": c.state})
		context := ParseContext(text)
		if got := context.TraceParent + " " + context.TraceState; got != c.want {
			t.Errorf("%s: got %q, want %q", text, got, c.want)
		}
	}
}

func FuzzAnyContextBecomesOneLineOfJSON(f *testing.F) {
	for _, seed := range []string{"{\n\"a\": 1}", "{", "\"\xff\"", "\x00", " ", strings.Repeat("é", MaxContextBytes)[1:]} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		context := ParseContext(text)
		if context == nil && len(text) == 0 {
			return
		}
		const longestEscape = len(`\u0000`)
		got := context.JSON
		if !json.Valid(got) || !utf8.Valid(got) || bytes.ContainsAny(got, "\r\n") || len(got) > longestEscape*MaxContextBytes+2 {
			t.Errorf("%q became %q", text, got)
		}
	})
}
