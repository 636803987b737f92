package verify

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"io"
	"math"
	"os"
	"slices"
)

// maxPartDocuments is how many stored documents' ids and digests are in memory at once.
const maxPartDocuments = 100_000

// ledger joins the two sides on disk, a small part at a time, so that memory
// does not grow with the table. It holds ids, keys and digests, and no other values.
type ledger struct {
	seed  maphash.Seed
	parts [128]part
	// partLimit is the most stored documents that a part may have and still be joined in memory.
	partLimit int
	scratch   entry
}

// part is a file of entries, each after its length.
type part struct {
	file   *os.File
	buffer *bufio.Writer
}

func newLedger(partLimit int) (*ledger, error) {
	l := &ledger{seed: maphash.MakeSeed(), partLimit: partLimit}
	for i := range l.parts {
		file, err := os.CreateTemp("", "walrelay-verify-")
		if err != nil {
			l.close()
			return nil, err
		}
		// Removing the file now leaves nothing behind after a kill. Windows refuses, so close tries again.
		_ = os.Remove(file.Name())
		l.parts[i] = part{file: file, buffer: bufio.NewWriter(file)}
	}
	return l, nil
}

func (l *ledger) close() {
	for _, p := range l.parts {
		if p.file != nil {
			_ = p.file.Close()
			_ = os.Remove(p.file.Name())
		}
	}
}

// add takes every stored document first, and then the expected ones.
func (l *ledger) add(r record) error {
	l.scratch = appendEntry(l.scratch[:0], r)
	return l.addEntry(l.scratch)
}

func (l *ledger) addEntry(e entry) error {
	_, id, _ := e.split()
	buffer := l.parts[maphash.Bytes(l.seed, id)%uint64(len(l.parts))].buffer
	_, err := buffer.Write(appendText(buffer.AvailableBuffer(), e))
	return err
}

// errTooLarge is found while a part's stored documents are read, which is before any mismatch has been visited.
var errTooLarge = errors.New("the part has too many documents to join in memory")

// mismatches visits each expected document that was not stored just so, and
// each stored one that was not expected.
func (l *ledger) mismatches(visit func(record) error) error {
	stored := map[string]digest{}
	for _, p := range l.parts {
		clear(stored)
		err := l.joinInMemory(p, stored, visit)
		if errors.Is(err, errTooLarge) {
			clear(stored)
			err = l.joinInParts(p, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// joinInMemory is given an empty map to work in.
func (l *ledger) joinInMemory(p part, stored map[string]digest, visit func(record) error) error {
	err := p.each(func(e entry) error {
		d, id, row := e.split()
		if len(row) == 0 {
			stored[string(id)] = d
			if len(stored) > l.partLimit {
				return errTooLarge
			}
			return nil
		}
		found, isStored := stored[string(id)]
		delete(stored, string(id))
		if found == d {
			return nil
		}
		r := e.record()
		r.missing = !isStored
		return visit(r)
	})
	if err != nil {
		return err
	}
	for id := range stored {
		if err := visit(record{ID: id}); err != nil {
			return err
		}
	}
	return nil
}

// joinInParts spreads a part over a ledger of its own, which has another seed.
func (l *ledger) joinInParts(p part, visit func(record) error) error {
	finer, err := newLedger(l.partLimit)
	if err != nil {
		return err
	}
	defer finer.close()
	if err := p.each(finer.addEntry); err != nil {
		return err
	}
	return finer.mismatches(visit)
}

// each reads the part's entries back, in the order that they were added. An entry is valid only during its visit.
func (p part) each(visit func(entry) error) error {
	if err := p.buffer.Flush(); err != nil {
		return err
	}
	reader := bufio.NewReader(io.NewSectionReader(p.file, 0, math.MaxInt64))
	var e entry
	for {
		length, err := binary.ReadUvarint(reader)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		e = slices.Grow(e[:0], int(length))[:length]
		if _, err := io.ReadFull(reader, e); err != nil {
			return err
		}
		if err := visit(e); err != nil {
			return err
		}
	}
}
