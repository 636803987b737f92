package verify

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
)

func FuzzDigestFromTextEqualsDigestFromDecodedValue(f *testing.F) {
	for _, document := range []string{
		`{"id":7,"email":"a@example.com","amount":"1.50","paid":true,"sent":false,"note":null}`,
		" {\"b\" : [ 1 , {\"z\":null, \"y\":{}} , [ ] ] ,\r\n\t\"a\" : { \"d\":1, \"c\":2 } } ",
		`{"a":1,"b":2,"a":3}`, `{"a":1,"a":null}`, `{"a":null,"a":1}`, `{"a":{"b":1,"\u0062":null}}`, `[{"a":null}]`, `{"":0}`,
		`["é","\u00e9\/\n","\"","\\","\ud83d\ude00","\ud800"]`, "\"\xff\"", "{\"\xff\":1,\"\xfe\":2}",
		`[0,-0,1.0,1e3,1E-3,0.30000000000000004,9007199254740993,9999999999999999999,99999999999999999999,1e999]`, `null`,
		strings.Repeat(`{"a":[`, maxDepth) + strings.Repeat(`]}`, maxDepth),
		// The rest are not JSON.
		``, `{`, `[1`, `[1,]`, `[,1]`, `[1 2]`, `{"a":1,}`, `{"a" 1}`, `{"a":1 "b":2}`, `{a:1}`, `{"a":}`, `{} x`, "{}\x00",
		`"open`, `"open\`, `"\x"`, "\"\n\"", `[01]`, `[+1]`, `[1.]`, `[-]`, `[tru]`, `[nullx]`,
	} {
		f.Add([]byte(document))
	}
	// One serves all the documents, as in a verification, so that whatever a document leaves behind shows.
	var forms canonicalizer
	f.Fuzz(func(t *testing.T, document []byte) {
		if forms.digestOf(document) != digestWith(document, appendNumber) {
			t.Errorf("the digests of %q differ", document)
		}
		isShallow := bytes.Count(document, []byte("{"))+bytes.Count(document, []byte("[")) <= maxDepth
		if _, ok := forms.form(document); isShallow && ok != json.Valid(document) {
			t.Errorf("%q: read from its text is %t", document, ok)
		}
	})
}

func TestDocumentsThatDifferOnlyInHowValuesRunTogetherHaveOtherDigests(t *testing.T) {
	for _, pair := range [][2]string{
		{`{"a":[1,null]}`, `{"a":[10]}`},
		{`{"a":[1,2]}`, `{"a":[12]}`},
		{`{"a":["x","y"]}`, `{"a":["xs1:y"]}`},
		{`{"a":[[],1]}`, `{"a":[[1]]}`},
	} {
		if digestWith([]byte(pair[0]), appendNumber) == digestWith([]byte(pair[1]), appendNumber) {
			t.Errorf("%s has the digest of %s", pair[0], pair[1])
		}
	}
}
