package verify

import "encoding/binary"

// record is one document, as a sink has it or as its row says that it should be.
type record struct {
	ID     string
	Digest digest
	// Key, Version and Size are those of the row. A stored document has none.
	Key     []string
	Version string
	Size    int
	// Rejected is set if the rules give no document for the row. Any that it has is left alone.
	Rejected bool

	// expected takes the place of Digest when a row is checked again.
	expected outline
	// missing is set on a mismatch whose row has no document at all.
	missing bool
}

func (r record) hasRow() bool { return r.Key != nil }

// entry is what a ledger keeps of a record: its digest and its id, and then any row's
// key, size and whether it is rejected. Checking a row again reads its version anew.
type entry []byte

func appendEntry(dst entry, r record) entry {
	dst = append(dst, r.Digest[:]...)
	dst = appendText(dst, r.ID)
	if !r.hasRow() {
		return dst
	}
	dst = binary.AppendUvarint(dst, uint64(len(r.Key)))
	for _, part := range r.Key {
		dst = appendText(dst, part)
	}
	dst = binary.AppendUvarint(dst, uint64(r.Size))
	if r.Rejected {
		return append(dst, 1)
	}
	return append(dst, 0)
}

// split returns the parts of an entry without copying them. The row is empty for a stored document.
func (e entry) split() (d digest, id, row []byte) {
	id, row = cutText(e[len(d):])
	return digest(e[:len(d)]), id, row
}

func (e entry) record() record {
	d, id, row := e.split()
	r := record{ID: string(id), Digest: d}
	if len(row) == 0 {
		return r
	}
	parts, row := cutNumber(row)
	r.Key = make([]string, parts)
	for i := range r.Key {
		var part []byte
		part, row = cutText(row)
		r.Key[i] = string(part)
	}
	r.Size, row = cutNumber(row)
	r.Rejected = row[0] == 1
	return r
}

func appendText[Text string | entry](dst []byte, text Text) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(text)))
	return append(dst, text...)
}

func cutText(from []byte) (text, rest []byte) {
	length, rest := cutNumber(from)
	return rest[:length], rest[length:]
}

func cutNumber(from []byte) (number int, rest []byte) {
	value, width := binary.Uvarint(from)
	return int(value), from[width:]
}
