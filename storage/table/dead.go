package table

import (
	"math/bits"
	"slices"
	"sync"
)

func wordsFor(rows int) int { return (rows + 63) / 64 }

func hasBit(bitmap []uint64, row uint32) bool {
	return int(row/64) < len(bitmap) && bitmap[row/64]>>(row%64)&1 != 0
}

func setBit(bitmap []uint64, row uint32) { bitmap[row/64] |= 1 << (row % 64) }

// DeletesWithin reports whether all has every row that some has. They are bitmaps of one file, each nil if it is empty.
func DeletesWithin(some, all []uint64) bool {
	switch {
	case len(some) == 0 || len(some) != len(all):
		return len(some) == 0
	case &some[0] == &all[0]:
		return true
	}
	var outside uint64
	for i, word := range some {
		outside |= word &^ all[i]
	}
	return outside == 0
}

// deadView is an immutable set of deleted rows: a shared bitmap and the rows deleted since.
// Publishing one copies nothing, and only a reader that asks pays for the bitmap.
type deadView struct {
	base        []uint64
	recent      []uint32
	rows, count int

	once   sync.Once
	merged []uint64
}

// viewOf wraps a bitmap that nobody will change. It returns nil for an empty one.
func viewOf(bitmap []uint64, rows int) *deadView {
	count := 0
	for _, word := range bitmap {
		count += bits.OnesCount64(word)
	}
	if count == 0 {
		return nil
	}
	return &deadView{base: bitmap, rows: rows, count: count}
}

// has spares a reader of one row the bitmap. A nil view has none.
func (v *deadView) has(row uint32) bool {
	return v != nil && (hasBit(v.base, row) || slices.Contains(v.recent, row))
}

func (v *deadView) bitmap() []uint64 {
	v.once.Do(func() {
		if v.merged = v.base; len(v.recent) == 0 && len(v.base) == wordsFor(v.rows) {
			return
		}
		v.merged = make([]uint64, wordsFor(v.rows))
		copy(v.merged, v.base)
		for _, row := range v.recent {
			setBit(v.merged, row)
		}
	})
	return v.merged
}

// deadRows is the writer's growing set of one segment's deleted rows.
type deadRows struct {
	bits []uint64
	// shared says that bits is also a view's, and must be copied before it changes.
	shared bool
	base   []uint64
	recent []uint32
	count  int
	last   *deadView
}

func deadRowsOf(view *deadView) deadRows {
	if view == nil {
		return deadRows{}
	}
	return deadRows{bits: view.bitmap(), shared: true, base: view.bitmap(), count: view.count, last: view}
}

func (d *deadRows) has(row uint32) bool { return hasBit(d.bits, row) }

func (d *deadRows) add(row uint32) {
	if d.shared {
		d.bits, d.shared = slices.Clone(d.bits), false
	}
	if missing := int(row/64) + 1 - len(d.bits); missing > 0 {
		d.bits = append(d.bits, make([]uint64, missing)...)
	}
	setBit(d.bits, row)
	d.recent = append(d.recent, row)
	d.count++
}

func (d *deadRows) view(rows int) *deadView {
	if d.count == 0 || (d.last != nil && d.last.count == d.count && d.last.rows == rows) {
		return d.last
	}
	if len(d.recent) > len(d.bits) {
		d.base, d.recent, d.shared = d.bits, nil, true
	}
	d.last = &deadView{base: d.base, recent: slices.Clip(d.recent), rows: rows, count: d.count}
	return d.last
}
