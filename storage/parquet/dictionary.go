package parquet

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/zeebo/xxh3"

	"tarn/storage/batch"
)

const (
	// Past these a dictionary saves little, and giving up has cost almost nothing.
	maxDictionaryEntries = 1 << 12
	maxDictionaryBytes   = 256 << 10
	dictionarySlotBits   = 14
)

// dictionary encodes one column chunk at a time, reusing its buffers.
type dictionary struct {
	entries batch.Column
	// codes holds an entry number for each cell that is not NULL.
	codes []int32

	slots  []uint16 // entry number plus one
	prints []fingerprint
}

// fingerprint is the whole of a word or of a short value, and a hash of a longer one.
type fingerprint struct{ first, second uint64 }

const (
	shortBytes = 15
	longMark   = 0xFF << 56
)

func fingerprintOf(data []byte, start, end uint32) fingerprint {
	length := uint64(end - start)
	if length > shortBytes {
		return fingerprint{xxh3.Hash(data[start:end]), longMark}
	}
	var padded [16]byte
	if len(data[start:]) >= len(padded) {
		padded = [16]byte(data[start:])
	} else {
		copy(padded[:], data[start:])
	}
	// Shifts of 64 or more give zero, so these masks need no branch.
	first := binary.LittleEndian.Uint64(padded[:]) & (1<<(8*length) - 1)
	second := binary.LittleEndian.Uint64(padded[8:]) & (1<<(8*(max(length, 8)-8)) - 1)
	return fingerprint{first, second | length<<56}
}

// build reports whether the column repeats itself enough to be worth a dictionary.
func (d *dictionary) build(c *batch.Column) bool {
	limit := min(maxDictionaryEntries, c.Len()/4)
	if limit == 0 || c.Type.Kind == batch.Bool {
		return false
	}
	slotBits := min(dictionarySlotBits, bits.Len(uint(limit))+2)
	d.slots = append(d.slots[:0], make([]uint16, 1<<slotBits)...)
	d.prints, d.codes = slices.Grow(d.prints[:0], limit+1), slices.Grow(d.codes[:0], c.Len())
	d.entries = batch.Column{
		Type: c.Type, States: d.entries.States[:0], Words: d.entries.Words[:0], Data: d.entries.Data[:0], Ends: d.entries.Ends[:0],
	}
	slots, prints, codes, count := d.slots, d.prints[:limit+1], d.codes[:c.Len()], 0
	words, data, ends, start := c.Words, c.Data, c.Ends, uint32(0)
	inWords, shift, mask := c.Type.InWords(), uint(64-slotBits)&63, uint64(len(slots)-1)
	for row, state := range c.States {
		if state != batch.Present {
			continue
		}
		var cell fingerprint
		if inWords {
			cell.first = uint64(words[row])
		} else {
			cell, start = fingerprintOf(data, start, ends[row]), ends[row]
		}
		at := (cell.first ^ cell.second*0xD6E8FEB86659FD93) * 0x9E3779B97F4A7C15 >> shift
		for slots[at] != 0 && (prints[slots[at]] != cell || (cell.second == longMark && !bytes.Equal(d.entries.Bytes(int(slots[at]-1)), c.Bytes(row)))) {
			at = (at + 1) & mask
		}
		if slots[at] == 0 {
			if d.entries.Len() == limit || len(d.entries.Data) > maxDictionaryBytes {
				return false
			}
			d.entries.AppendCell(c, row)
			slots[at], prints[d.entries.Len()] = uint16(d.entries.Len()), cell
		}
		codes[count] = int32(slots[at] - 1)
		count++
	}
	d.codes = codes[:count]
	return count > 0
}
