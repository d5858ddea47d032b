package parquet

import (
	"bytes"
	"math/bits"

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
	slots []uint16 // entry number plus one
}

// build reports whether the column repeats itself enough to be worth a dictionary.
func (d *dictionary) build(c *batch.Column) bool {
	limit := min(maxDictionaryEntries, c.Len()/4)
	if limit == 0 || c.Type.Kind == batch.Bool {
		return false
	}
	slotBits := min(dictionarySlotBits, bits.Len(uint(limit))+2)
	d.slots = append(d.slots[:0], make([]uint16, 1<<slotBits)...)
	d.entries = batch.Column{
		Type: c.Type, States: d.entries.States[:0], Words: d.entries.Words[:0], Data: d.entries.Data[:0], Ends: d.entries.Ends[:0],
	}
	d.codes = d.codes[:0]
	inWords, shift, mask := c.Type.InWords(), 64-slotBits, uint64(len(d.slots)-1)
	for row, state := range c.States {
		if state != batch.Present {
			continue
		}
		var at uint64
		if inWords {
			word := c.Words[row]
			for at = uint64(word) * 0x9E3779B97F4A7C15 >> shift; d.slots[at] != 0 && d.entries.Words[d.slots[at]-1] != word; {
				at = (at + 1) & mask
			}
		} else {
			cell := c.Bytes(row)
			for at = xxh3.Hash(cell) >> shift; d.slots[at] != 0 && !bytes.Equal(d.entries.Bytes(int(d.slots[at]-1)), cell); {
				at = (at + 1) & mask
			}
		}
		if d.slots[at] == 0 {
			if d.entries.Len() == limit || len(d.entries.Data) > maxDictionaryBytes {
				return false
			}
			d.entries.AppendCell(c, row)
			d.slots[at] = uint16(d.entries.Len())
		}
		d.codes = append(d.codes, int32(d.slots[at]-1))
	}
	return len(d.codes) > 0
}
