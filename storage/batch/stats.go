package batch

import "bytes"

// Stats summarises the physical rows of one file, deleted ones included.
type Stats struct {
	Rows int64
	// Columns is keyed by field id. A column that is absent is unknown.
	Columns map[int32]ColumnStats
}

// ColumnStats bounds one column of a file.
type ColumnStats struct {
	Nulls int64
	// Bounds has two cells: one at or below every value, and one at or above.
	// A bound that is not known is NULL.
	Bounds Column
}

// MayHold reports whether a value from low to high can be in the column.
// Both are encoded by Column.AppendKey; nil leaves that end open.
func (s ColumnStats) MayHold(low, high []byte) bool {
	if high != nil && s.Bounds.States[0] == Present && bytes.Compare(high, s.Bounds.AppendKey(nil, 0)) < 0 {
		return false
	}
	return low == nil || s.Bounds.States[1] != Present || bytes.Compare(low, s.Bounds.AppendKey(nil, 1)) <= 0
}
