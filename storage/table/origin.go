package table

import (
	"math/bits"
	"slices"
	"sync"
)

// origin is the file of which a compaction kept some rows, in their order, to make another. A cache
// of the old file's rows then serves the new one. It is not stored, so a restart forgets it.
type origin struct {
	key string
	// dropped has the old file's rows that were not kept.
	dropped []uint64

	// The last answer of DeletedFromOrigin, which the next mostly repeats.
	mu              sync.Mutex
	deleted, spread []uint64
}

// origin returns nil unless the rewrite made one file of one, and kept the order.
func (r *rewrite) origin() *origin {
	if len(r.inputs) != 1 || len(r.outputs) != 1 || r.inputs[0].Key == "" {
		return nil
	}
	dropped, kept := make([]uint64, wordsFor(r.inputs[0].Rows())), uint32(0)
	for row, to := range r.moves[0].to {
		switch to {
		case notKept:
			setBit(dropped, uint32(row))
		case kept:
			kept++
		default:
			return nil
		}
	}
	return &origin{key: r.inputs[0].Key, dropped: dropped}
}

// Origin returns the key of an earlier file that has all of this one's rows, or "" if none is known. That file may be gone.
func (p Part) Origin() string {
	if p.segment == nil || p.segment.origin == nil {
		return ""
	}
	return p.segment.origin.key
}

// DeletedFromOrigin is Deleted for the rows of the Origin, which the part must have.
func (p Part) DeletedFromOrigin() []uint64 {
	o, deleted := p.segment.origin, p.Deleted()
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case len(deleted) == 0:
		return o.dropped
	case o.deleted == nil || !DeletesWithin(o.deleted, deleted):
		o.spread = o.spreadOver(o.dropped, deleted, make([]uint64, len(deleted)))
	case &o.deleted[0] != &deleted[0]:
		o.spread = o.spreadOver(o.spread, deleted, o.deleted)
	}
	o.deleted = deleted
	return o.spread
}

// spreadOver returns a bitmap of the old file's rows with those added that, in the new file, are deleted and not known.
func (o *origin) spreadOver(spread, deleted, known []uint64) []uint64 {
	spread = slices.Clone(spread)
	at, keptBefore := 0, 0 // a word of the old file, and the rows kept before it
	for i, word := range deleted {
		for word &^= known[i]; word != 0; word &= word - 1 {
			row := i*64 + bits.TrailingZeros64(word)
			for ; keptBefore+bits.OnesCount64(^o.dropped[at]) <= row; at++ {
				keptBefore += bits.OnesCount64(^o.dropped[at])
			}
			kept := ^o.dropped[at]
			for range row - keptBefore {
				kept &= kept - 1
			}
			spread[at] |= kept & -kept
		}
	}
	return spread
}
