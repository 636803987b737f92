package verify

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/walrelay/walrelay/pkg/relay/internal/datatest"
)

func TestEntryGivesBackItsRecord(t *testing.T) {
	for _, r := range []record{
		{ID: "stored", Digest: digest{1, 15: 2}},
		{ID: strings.Repeat("long", 100), Digest: digest{3}, Key: []string{"a", "", strings.Repeat("é", 100)}, Size: 1 << 30},
		{Key: []string{""}, Rejected: true},
	} {
		if got := appendEntry(nil, r).record(); !reflect.DeepEqual(got, r) {
			t.Errorf("%+v came back as %+v", r, got)
		}
	}
}

func TestLedgerFindsTheSameMismatchesWhenItsPartsAreTooLarge(t *testing.T) {
	// With more documents than parts, some part must have two.
	const documents = len(ledger{}.parts) + 1
	for _, partLimit := range []int{maxPartDocuments, 1} {
		l, err := newLedger(partLimit)
		datatest.Check(t, err)
		t.Cleanup(l.close)
		for range 2 { // A scan may visit a document twice.
			for id := range documents {
				datatest.Check(t, l.add(record{ID: fmt.Sprint(id), Digest: digest{1}}))
			}
		}
		// The first document has no row, the last row has no document, and every other row has changed.
		want := []string{"0: row false, missing false"}
		for id := 1; id <= documents; id++ {
			isChanged := id%2 == 1
			r := record{ID: fmt.Sprint(id), Digest: digest{1}, Key: []string{"key"}}
			if isChanged {
				r.Digest = digest{2}
			}
			if isChanged || id == documents {
				want = append(want, fmt.Sprintf("%d: row true, missing %t", id, id == documents))
			}
			datatest.Check(t, l.add(r))
		}

		var found []string
		datatest.Check(t, l.mismatches(func(r record) error {
			found = append(found, fmt.Sprintf("%s: row %t, missing %t", r.ID, r.hasRow(), r.missing))
			return nil
		}))
		slices.Sort(found)
		slices.Sort(want)
		datatest.Prints(t, fmt.Sprint("mismatches with a limit of ", partLimit), found, fmt.Sprint(want))
	}
}
