package parquet

import (
	"github.com/parquet-go/parquet-go/encoding/delta"
	"github.com/parquet-go/parquet-go/format"

	"tarn/storage/batch"
)

// takesDeltas reports whether a type is an integer in the file. Packed differences
// are smaller than what Snappy makes of plain integers, and far quicker to read.
func takesDeltas(t batch.Type) bool {
	return physicalType(t) == format.Int32 || physicalType(t) == format.Int64
}

// deltaEncoder reuses its buffers.
type deltaEncoder struct {
	narrow []int32
	wide   []int64
}

// encode replaces dst with the DELTA_BINARY_PACKED encoding of the cells from start up to end that are not NULL.
func (e *deltaEncoder) encode(dst []byte, c *batch.Column, start, end int) ([]byte, error) {
	if physicalType(c.Type) == format.Int32 {
		e.narrow = presentWords(e.narrow, c, start, end)
		return new(delta.BinaryPackedEncoding).EncodeInt32(dst, e.narrow)
	}
	e.wide = presentWords(e.wide, c, start, end)
	return new(delta.BinaryPackedEncoding).EncodeInt64(dst, e.wide)
}

func presentWords[T int32 | int64](buffer []T, c *batch.Column, start, end int) []T {
	if cap(buffer) < end-start {
		buffer = make([]T, end-start)
	}
	buffer, states, count := buffer[:end-start], c.States[start:end], 0
	for i, word := range c.Words[start:end] {
		buffer[count] = T(word)
		count += int(presence(states[i]))
	}
	return buffer[:count]
}
