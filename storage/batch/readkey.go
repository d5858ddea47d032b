package batch

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"unicode/utf8"
)

// ReadKey is the inverse of AppendKey: it adds the cell that key starts with, and returns the
// rest. It reports false, and adds nothing, if key does not start with a cell of the column's type.
func (c *Column) ReadKey(key []byte) (rest []byte, ok bool) {
	size := 16
	switch {
	case c.Type.InWords():
		size = 8
	case c.Type.Kind != Decimal && c.Type.Kind != UUID:
		return c.readEscaped(key)
	}
	if len(key) < size {
		return nil, false
	}
	switch first := binary.BigEndian.Uint64(key); {
	case c.Type.Kind.IsFloat() && first&signBit == 0:
		c.AppendFloat(math.Float64frombits(^first))
	case c.Type.InWords():
		c.AppendWord(int64(first ^ signBit))
	case c.Type.Kind == Decimal:
		c.AppendInt128(int64(first^signBit), binary.BigEndian.Uint64(key[8:]))
	default:
		c.AppendString(fmt.Sprintf("%x-%x-%x-%x-%x", key[:4], key[4:6], key[6:8], key[8:10], key[10:16]))
	}
	return key[size:], true
}

func (c *Column) readEscaped(key []byte) (rest []byte, ok bool) {
	escaped, rest, ended := bytes.Cut(key, []byte{0, 1})
	value := bytes.ReplaceAll(escaped, []byte{0, 0xFF}, []byte{0})
	if !ended || c.Type.Kind == Unknown || c.Type.Kind.IsText() && !utf8.Valid(value) {
		return nil, false
	}
	c.AppendBytes(value)
	return rest, true
}

// ReadNullableKey is the inverse of AppendNullableKey. If it reports false, the batch may hold part of a row.
func (b *Batch) ReadNullableKey(key []byte, columns []int) (rest []byte, ok bool) {
	for _, at := range columns {
		switch {
		case len(key) == 0 || key[0] > 1:
			return nil, false
		case key[0] == 0:
			b.Columns[at].AppendNull()
			key = key[1:]
		default:
			if key, ok = b.Columns[at].ReadKey(key[1:]); !ok {
				return nil, false
			}
		}
	}
	return key, true
}
