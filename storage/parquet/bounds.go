package parquet

import (
	"bytes"
	"math"
	"slices"

	"github.com/parquet-go/parquet-go/format"

	"tarn/storage/batch"
)

// A longer value is not worth repeating in a footer, so its column goes without bounds.
const maxBoundBytes = 256

// extremes returns the rows of the lowest and the highest value, or -1 twice if all are
// NULL. The order is that of batch.Column.AppendKey, in which NaN is highest.
func extremes(c *batch.Column) (lowest, highest int) {
	first := slices.Index(c.States, batch.Present)
	lowest, highest = first, first
	switch {
	case first < 0:
	case c.Type.InWords() && !c.Type.Kind.IsFloat():
		low, high := c.Words[first], c.Words[first]
		for row, word := range c.Words {
			if (word < low || word > high) && c.States[row] == batch.Present {
				if word < low {
					low, lowest = word, row
				} else {
					high, highest = word, row
				}
			}
		}
	default:
		var scratch []byte
		comparable := c.Bytes
		if c.Type.Kind.IsFloat() || c.Type.Kind == batch.Decimal {
			comparable = func(row int) []byte { scratch = c.AppendKey(scratch[:0], row); return scratch }
		}
		low, high := slices.Clone(comparable(first)), slices.Clone(comparable(first))
		lowStart, highStart := batch.StartOf(low), batch.StartOf(high)
		for row, state := range c.States {
			if state != batch.Present {
				continue
			}
			cell := comparable(row)
			switch start := batch.StartOf(cell); {
			case start >= highStart && bytes.Compare(cell, high) > 0:
				high, highStart, highest = append(high[:0], cell...), start, row
			case start <= lowStart && bytes.Compare(cell, low) < 0:
				low, lowStart, lowest = append(low[:0], cell...), start, row
			}
		}
	}
	return lowest, highest
}

// boundsOf returns a column's two bounds as batch.ColumnStats holds them.
func boundsOf(c *batch.Column) batch.Column {
	bounds := batch.Column{Type: c.Type}
	lowest, highest := extremes(c)
	if lowest < 0 || !usableBound(c, lowest) || !usableBound(c, highest) {
		bounds.AppendNulls(2)
		return bounds
	}
	bounds.AppendRows(c, []uint32{uint32(lowest), uint32(highest)})
	return bounds
}

func usableBound(c *batch.Column, row int) bool {
	if c.Type.Kind.IsFloat() {
		return !math.IsNaN(c.Float(row))
	}
	return c.Type.InWords() || len(c.Bytes(row)) <= maxBoundBytes
}

// encodeBounds sets a chunk's minimum and maximum as the format spells them.
func encodeBounds(stats *format.Statistics, bounds batch.Column) {
	if bounds.States[0] != batch.Present {
		return
	}
	if bounds.Type.Kind.IsFloat() {
		// The format asks for -0 as a zero minimum and +0 as a zero maximum.
		bounds.Words = slices.Clone(bounds.Words)
		for row, zero := range [2]int64{math.MinInt64, 0} {
			if bounds.Float(row) == 0 {
				bounds.Words[row] = zero
			}
		}
	}
	if physicalType(bounds.Type) == format.ByteArray {
		stats.MinValue, stats.MaxValue = append([]byte{}, bounds.Bytes(0)...), append([]byte{}, bounds.Bytes(1)...)
		return
	}
	stats.MinValue, stats.MaxValue = appendPlain(nil, &bounds, 0, 1), appendPlain(nil, &bounds, 1, 2)
}
