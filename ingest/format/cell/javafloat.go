package cell

import (
	"bytes"
	"strconv"
)

// AppendJavaFloat writes a finite float as Debezium does: 2.0, 0.001, 1.0E7.
func AppendJavaFloat(dst []byte, value float64, size int) []byte {
	format := byte('E')
	if magnitude := max(value, -value); magnitude == 0 || magnitude >= 1e-3 && magnitude < 1e7 {
		format = 'f'
	}
	var buffer [32]byte
	text := strconv.AppendFloat(buffer[:0], value, format, -1, size)
	if bytes.IndexByte(text, '.') < 0 {
		text = strconv.AppendFloat(buffer[:0], value, format, 1, size)
	}
	digits, exponent, scientific := bytes.Cut(text, []byte("E"))
	if dst = append(dst, digits...); scientific {
		power, _ := strconv.Atoi(string(exponent)) // AppendFloat wrote it
		dst = strconv.AppendInt(append(dst, 'E'), int64(power), 10)
	}
	return dst
}
