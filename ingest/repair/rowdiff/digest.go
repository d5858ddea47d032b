package rowdiff

import (
	"bytes"
	"math"
	"slices"

	"github.com/zeebo/xxh3"

	"tarn/ingest/format/cell"
	"tarn/storage/batch"
	"tarn/storage/table"
)

// digestBits is what fits an index's value. A row that differs passes for equal once in 2^47
// comparisons, and each Diff has its own seed, so not twice.
const digestBits = 47

// prints are the identities and digests of a run of rows.
type prints struct {
	keys      batch.Column
	digests   []uint64
	all, rest []uint32
	json      []byte
}

func newPrints() *prints { return &prints{keys: batch.Column{Type: batch.Of(batch.Binary)}} }

func (p *prints) every(count int) []uint32 {
	for row := len(p.all); row < count; row++ {
		p.all = append(p.all, uint32(row))
	}
	return p.all[:count]
}

func (p *prints) identify(rows *batch.Batch, which []uint32) {
	p.keys.Truncate(0)
	for _, row := range which {
		p.keys.Data = table.AppendIdentity(p.keys.Data, rows, int(row))
		p.keys.EndBytes()
	}
}

func (p *prints) digest(rows *batch.Batch, which []uint32, compared []int, seed uint64) {
	p.digests = slices.Grow(p.digests[:0], len(which))[:len(which)]
	for i := range p.digests {
		p.digests[i] = seed
	}
	for _, at := range compared {
		p.fold(&rows.Columns[at], which)
	}
	for i := range p.digests {
		p.digests[i] >>= 64 - digestBits
	}
}

// mix is a bijection in which every bit reaches every other.
func mix(x uint64) uint64 {
	x = (x ^ x>>32) * 0xD6E8FEB86659FD93
	x = (x ^ x>>32) * 0xD6E8FEB86659FD93
	return x ^ x>>32
}

// fold takes one column into the digests.
func (p *prints) fold(column *batch.Column, only []uint32) {
	inWords, isFloat, isJSON := column.Type.InWords(), column.Type.Kind.IsFloat(), column.Type.Kind == batch.JSON
	if inWords && !isFloat && !slices.Contains(column.States, batch.Null) {
		digests, words := p.digests[:len(only)], column.Words
		for i, row := range only {
			digests[i] = mix(digests[i] ^ uint64(words[row]))
		}
		return
	}
	for i, row := range only {
		digest := p.digests[i]
		switch {
		case column.States[row] != batch.Present:
			digest = mix(mix(^digest))
		case isFloat:
			digest = mix(digest ^ floatBits(column.Float(int(row))))
		case inWords:
			digest = mix(digest ^ uint64(column.Words[row]))
		case isJSON:
			p.json = cell.AppendCanonicalJSON(p.json[:0], column.Bytes(int(row)))
			digest = mix(digest ^ xxh3.Hash(p.json))
		default:
			digest = mix(digest ^ xxh3.Hash(column.Bytes(int(row))))
		}
		p.digests[i] = digest
	}
}

// floatBits gives all NaNs one form and both zeros another, as they do not survive every format.
func floatBits(value float64) uint64 {
	switch {
	case math.IsNaN(value):
		return math.MaxUint64
	case value == 0:
		return 0
	}
	return math.Float64bits(value)
}

// CellsEqual compares two cells of one type as a Diff does.
func CellsEqual(a *batch.Column, i int, b *batch.Column, j int) bool {
	switch {
	case a.States[i] != batch.Present || b.States[j] != batch.Present:
		return a.States[i] == b.States[j]
	case a.Type.Kind.IsFloat():
		return floatBits(a.Float(i)) == floatBits(b.Float(j))
	case a.Type.InWords():
		return a.Words[i] == b.Words[j]
	case a.Type.Kind == batch.JSON:
		return cell.SameJSON(a.Bytes(i), b.Bytes(j))
	}
	return bytes.Equal(a.Bytes(i), b.Bytes(j))
}
