package parquet

import (
	"encoding/binary"
	"slices"

	"github.com/parquet-go/bitpack"
)

// runValues is the length of a bit-packed run. DuckDB unpacks a value at a time in runs that are
// shorter than 32, and in the rest of a run that one of its vectors ends in.
const runValues = 256

// appendHybrid appends values of a bit width in Parquet's hybrid of repeated and bit-packed runs.
func appendHybrid(dst []byte, values []int32, width int) []byte {
	for len(values) > 0 {
		same := 1
		for same < len(values) && values[same] == values[0] {
			same++
		}
		if same >= min(runValues, len(values)) {
			dst, values = appendRepeated(dst, values[0], same, width), values[same:]
			continue
		}
		run := values[:min(runValues, len(values))]
		groups := (len(run) + 7) / 8
		dst = binary.AppendUvarint(dst, uint64(groups)<<1|1)
		start, size := len(dst), groups*width
		dst = slices.Grow(dst, size+bitpack.PaddingInt32)
		packed := dst[start : start+size+bitpack.PaddingInt32]
		clear(packed)
		bitpack.Pack(packed, run, uint(width))
		dst, values = dst[:start+size], values[len(run):]
	}
	return dst
}

func appendRepeated(dst []byte, value int32, count, width int) []byte {
	dst = binary.AppendUvarint(dst, uint64(count)<<1)
	dst = binary.LittleEndian.AppendUint32(dst, uint32(value))
	return dst[:len(dst)-4+(width+7)/8]
}
