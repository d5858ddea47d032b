package batch

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"
)

const signBit = 1 << 63

// AppendKey appends the encoding of a row's cells in the given columns, none of them NULL.
// Encodings compare as bytes the way the values do, and none is a prefix of another.
func (b *Batch) AppendKey(dst []byte, columns []int, row int) []byte {
	for _, at := range columns {
		dst = b.Columns[at].AppendKey(dst, row)
	}
	return dst
}

// AppendNullableKey is AppendKey for cells that may be NULL, which sorts first.
func (b *Batch) AppendNullableKey(dst []byte, columns []int, row int) []byte {
	for _, at := range columns {
		if column := &b.Columns[at]; column.States[row] == Present {
			dst = column.AppendKey(append(dst, 1), row)
		} else {
			dst = append(dst, 0)
		}
	}
	return dst
}

// AppendKey appends the comparable encoding of one cell that is not NULL.
func (c *Column) AppendKey(dst []byte, row int) []byte {
	switch {
	case c.Type.Kind.IsFloat():
		return binary.BigEndian.AppendUint64(dst, floatKey(c.Float(row)))
	case c.Type.InWords():
		return binary.BigEndian.AppendUint64(dst, uint64(c.Words[row])^signBit)
	case c.Type.Kind == Decimal:
		high, low := c.Int128(row)
		return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, uint64(high)^signBit), low)
	case c.Type.Kind == UUID:
		return appendUUIDKey(dst, c.Bytes(row))
	}
	return appendEscaped(dst, c.Bytes(row))
}

// floatKey gives both zeros one key and all NaNs one key above infinity, as Postgres does.
func floatKey(value float64) uint64 {
	switch {
	case math.IsNaN(value):
		return math.MaxUint64
	case value < 0:
		return ^math.Float64bits(value)
	}
	return math.Float64bits(value) | signBit
}

func appendUUIDKey(dst, text []byte) []byte {
	for _, group := range [...][2]int{{0, 8}, {9, 13}, {14, 18}, {19, 23}, {24, 36}} {
		dst, _ = hex.AppendDecode(dst, text[group[0]:group[1]]) // UUID cells are canonical
	}
	return dst
}

// appendEscaped writes each zero byte as 00 FF and ends the value with 00 01.
func appendEscaped(dst, value []byte) []byte {
	for {
		zero := bytes.IndexByte(value, 0)
		if zero < 0 {
			return append(append(dst, value...), 0, 1)
		}
		dst = append(append(dst, value[:zero]...), 0, 0xFF)
		value = value[zero+1:]
	}
}

// StartOf returns a value's first eight bytes as a number, which is lower only for a lower value.
func StartOf(value []byte) uint64 {
	if len(value) >= 8 {
		return binary.BigEndian.Uint64(value)
	}
	var start uint64
	for i, b := range value {
		start |= uint64(b) << (56 - 8*i)
	}
	return start
}
