package encode

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/walrelay/walrelay/pkg/change"
)

func randomText(random *rand.Rand) string {
	pieces := []string{"a", "plain text", `"`, `\`, "\n", "\x01", "\x1f", "\x7f", " ", ",", "{", "}", "NULL", "é", "😀", "!", "#", "]"}
	var text strings.Builder
	for range random.IntN(12) {
		text.WriteString(pieces[random.IntN(len(pieces))])
	}
	return text.String()
}

func TestTextSurvivesEveryForm(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	textArray := For(change.Type{Element: &change.Type{OID: pgtype.TextOID}, Delimiter: ','})
	for range 5000 {
		want := []string{randomText(random), randomText(random)}
		arrayText, err := pgtype.NewMap().Encode(pgtype.TextArrayOID, pgtype.TextFormatCode, want, nil)
		if err != nil {
			t.Fatal(err)
		}
		indented, _ := json.MarshalIndent(want, "\r", "\t ")
		for _, encoded := range [][]byte{
			append(String(append(String([]byte("["), []byte(want[0])), ','), []byte(want[1])), ']'),
			textArray(nil, arrayText),
			appendCompact(nil, indented),
		} {
			var got []string
			if err := json.Unmarshal(encoded, &got); err != nil || !slices.Equal(got, want) || slices.Contains(encoded, '\n') {
				t.Fatalf("%q became %s (%v)", want, encoded, err)
			}
		}
	}
}

func TestUnquoteUndoesStringAndLeavesTheRest(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 5000 {
		want := randomText(random)
		if got := Unquote(String(nil, []byte(want))); string(got) != want {
			t.Fatalf("%q became %q", want, got)
		}
	}
	for _, other := range []string{``, `"`, `"open`, `"a"b"`, `7`, `["a"]`} {
		if got := Unquote([]byte(other)); string(got) != other {
			t.Errorf("%s became %s", other, got)
		}
	}
}
