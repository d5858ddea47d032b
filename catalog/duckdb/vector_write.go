package duckdb

import (
	"slices"

	"github.com/duckdb/duckdb-go/v2/mapping"

	"tarn/storage/batch"
)

// writeVector copies a whole column into a vector of its natural type, from the cell at on.
func writeVector(vector mapping.Vector, at int, column *batch.Column) error {
	count, kind := column.Len(), column.Type.Kind
	switch width := cellBytes(column.Type); {
	case count == 0:
	case kind == batch.Float32:
		values := cells[float32](vector, at+count)[at:]
		for i := range values {
			values[i] = float32(column.Float(i))
		}
	case width == 1:
		writeWords[int8](vector, at, column.Words)
	case width == 2:
		writeWords[int16](vector, at, column.Words)
	case width == 4:
		writeWords[int32](vector, at, column.Words)
	case width == 8:
		copy(cells[int64](vector, at+count)[at:], column.Words)
	case kind == batch.Decimal:
		values := cells[hugeCell](vector, at+count)[at:]
		for i, state := range column.States {
			if state == batch.Present {
				values[i].high, values[i].low = column.Int128(i)
			}
		}
	default:
		if err := writeStrings(vector, at, column); err != nil {
			return err
		}
	}
	writeNulls(vector, at, column.States)
	return nil
}

func writeWords[T integer](vector mapping.Vector, at int, words []int64) {
	values := cells[T](vector, at+len(words))[at:]
	for i, word := range words {
		values[i] = T(word)
	}
}

// writeStrings hands DuckDB all the bytes as one string and points each cell into that copy,
// which takes one call into C for the vector instead of one for each cell.
func writeStrings(vector mapping.Vector, at int, column *batch.Column) error {
	if err := copyText(vector, at, column.Data); err != nil {
		return err
	}
	values := cells[stringCell](vector, at+column.Len())[at:]
	base, start := values[0].address, uint32(0)
	for i, end := range column.Ends {
		cell := stringCell{length: end - start}
		if cell.length <= inlineBytes {
			copy(cell.inline()[:], column.Data[start:end])
		} else {
			cell.prefix, cell.address = [4]byte(column.Data[start:]), base+uintptr(start)
		}
		values[i], start = cell, end
	}
	return nil
}

func writeNulls(vector mapping.Vector, at int, states []batch.State) {
	first := slices.Index(states, batch.Null)
	if first < 0 {
		return
	}
	mapping.VectorEnsureValidityWritable(vector)
	valid := validity(vector, at+len(states))
	for i := first; i < len(states); i++ {
		if states[i] == batch.Null {
			valid[(at+i)>>6] &^= 1 << ((at + i) & 63)
		}
	}
}
