package mysql

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"time"

	"tarn/catalog/plan/scalar"
	"tarn/storage/batch"
)

const (
	microsPerSecond = 1_000_000
	secondsPerDay   = 86_400
)

// checkHeld guards the encoders against cells that do not mean what the column says.
func checkHeld(column wireColumn, held batch.Type) error {
	kind := held.Kind
	var fits bool
	switch column.code {
	case typeTiny, typeShort, typeInt24, typeLong, typeLongLong, typeYear:
		fits = kind == batch.Bool || kind.IsInteger() || (kind == batch.Decimal && held.Scale == 0)
	case typeDecimal:
		fits = kind.IsInteger() || kind == batch.Decimal
	case typeFloat, typeDouble:
		fits = kind.IsFloat()
	case typeDate:
		fits = kind == batch.Date
	case typeTime:
		fits = kind == batch.Time || kind == batch.Int64
	case typeDatetime, typeTimestamp:
		fits = kind == batch.Timestamp || kind == batch.TimestampTZ
	default:
		fits = kind.IsText() || kind == batch.Binary
	}
	if !fits && kind != batch.Unknown && column.code != typeNull {
		return fmt.Errorf("internal error: column %q is of type %s but holds %s", column.Name, column.Type, held)
	}
	return nil
}

func textEncoder(column wireColumn, held batch.Type) (cellEncoder, error) {
	if err := checkHeld(column, held); err != nil {
		return nil, err
	}
	digits := column.Fraction
	// A decimal may be held with more digits than it shows. Those are zero, and with the last goes the point.
	hidden := max(int(held.Scale)-digits, 0)
	if hidden > 0 && digits == 0 {
		hidden++
	}
	var format cellEncoder
	switch column.code {
	case typeTiny, typeShort, typeInt24, typeLong, typeLongLong:
		format = appendNumber
	case typeYear:
		format = func(dst []byte, c *batch.Column, row int) []byte {
			if _, year := c.Int128(row); year == 0 {
				return append(dst, "0000"...)
			}
			return appendNumber(dst, c, row)
		}
	case typeDecimal:
		format = func(dst []byte, c *batch.Column, row int) []byte {
			dst = appendNumber(dst, c, row)
			return dst[:len(dst)-hidden]
		}
	case typeFloat:
		format = func(dst []byte, c *batch.Column, row int) []byte { return appendFloat(dst, c.Float(row), 32) }
	case typeDouble:
		format = func(dst []byte, c *batch.Column, row int) []byte { return appendFloat(dst, c.Float(row), 64) }
		if digits > 0 { // as PI() has
			format = func(dst []byte, c *batch.Column, row int) []byte {
				return scalar.AppendPlaces(dst, c.Float(row), digits)
			}
		}
	case typeDate:
		format = func(dst []byte, c *batch.Column, row int) []byte { return appendDate(dst, c.Words[row]) }
	case typeTime:
		format = func(dst []byte, c *batch.Column, row int) []byte { return appendClock(dst, c.Words[row], digits) }
	case typeDatetime, typeTimestamp:
		format = func(dst []byte, c *batch.Column, row int) []byte {
			days, micros := splitDays(c.Words[row])
			return appendClock(append(appendDate(dst, days), ' '), micros, digits)
		}
	default:
		return func(dst []byte, c *batch.Column, row int) []byte { return appendSized(dst, c.Bytes(row)) }, nil
	}
	// Every formatted value is short enough for a length of one byte.
	return func(dst []byte, c *batch.Column, row int) []byte {
		start := len(dst)
		dst = format(append(dst, 0), c, row)
		dst[start] = byte(len(dst) - start - 1)
		return dst
	}, nil
}

func appendNumber(dst []byte, column *batch.Column, row int) []byte {
	start := len(dst)
	if high, low := column.Int128(row); high == int64(low)>>63 {
		dst = strconv.AppendInt(dst, int64(low), 10)
	} else {
		dst = column.BigInt(row).Append(dst, 10)
	}
	scale := int(column.Type.Scale)
	if scale == 0 {
		return dst
	}
	if dst[start] == '-' {
		start++
	}
	for len(dst)-start <= scale {
		dst = insertByte(dst, start, '0')
	}
	return insertByte(dst, len(dst)-scale, '.')
}

func insertByte(dst []byte, at int, value byte) []byte {
	dst = append(dst, 0)
	copy(dst[at+1:], dst[at:])
	dst[at] = value
	return dst
}

// appendFloat writes the fewest digits that read back exactly. MySQL itself cuts a FLOAT to six, which loses data.
func appendFloat(dst []byte, value float64, bits int) []byte {
	switch {
	case math.IsInf(value, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(value, -1):
		return append(dst, "-Infinity"...)
	case bits == 32:
		var digits [24]byte
		value, _ = strconv.ParseFloat(string(strconv.AppendFloat(digits[:0], value, 'e', -1, bits)), 64) // its own output
	}
	return scalar.AppendDouble(dst, value, 64)
}

func splitDays(micros int64) (days, intoDay int64) {
	const microsPerDay = secondsPerDay * microsPerSecond
	days, intoDay = micros/microsPerDay, micros%microsPerDay
	if intoDay < 0 {
		return days - 1, intoDay + microsPerDay
	}
	return days, intoDay
}

func civilDate(days int64) (year int, month time.Month, day int) {
	return time.Unix(days*secondsPerDay, 0).UTC().Date()
}

func appendPair(dst []byte, value int) []byte {
	return append(dst, byte('0'+value/10), byte('0'+value%10))
}

func appendDate(dst []byte, days int64) []byte {
	year, month, day := civilDate(days)
	if year >= 0 && year <= 9999 {
		dst = appendPair(appendPair(dst, year/100), year%100)
	} else {
		dst = fmt.Appendf(dst, "%05d", year)
	}
	return appendPair(append(appendPair(append(dst, '-'), int(month)), '-'), day)
}

// appendClock writes a time of day or a duration, with the given digits of a second.
func appendClock(dst []byte, micros int64, digits int) []byte {
	if micros < 0 {
		dst, micros = append(dst, '-'), -micros
	}
	seconds, fraction := micros/microsPerSecond, int(micros%microsPerSecond)
	if hours := seconds / 3600; hours < 100 {
		dst = appendPair(dst, int(hours))
	} else {
		dst = strconv.AppendInt(dst, hours, 10)
	}
	dst = appendPair(append(appendPair(append(dst, ':'), int(seconds/60%60)), ':'), int(seconds%60))
	if digits == 0 {
		return dst
	}
	dst = appendPair(appendPair(appendPair(append(dst, '.'), fraction/10_000), fraction/100%100), fraction%100)
	return dst[:len(dst)-6+digits]
}

// integerBytes is the width of an integer type in the binary protocol, or zero for another type.
func integerBytes(code byte) int {
	switch code {
	case typeTiny:
		return 1
	case typeShort, typeYear:
		return 2
	case typeInt24, typeLong:
		return 4
	case typeLongLong:
		return 8
	}
	return 0
}

func binaryEncoder(column wireColumn, held batch.Type) (cellEncoder, error) {
	if err := checkHeld(column, held); err != nil {
		return nil, err
	}
	if width := integerBytes(column.code); width > 0 {
		return func(dst []byte, c *batch.Column, row int) []byte {
			_, low := c.Int128(row)
			return binary.LittleEndian.AppendUint64(dst, low)[:len(dst)+width]
		}, nil
	}
	switch column.code {
	case typeFloat:
		return func(dst []byte, c *batch.Column, row int) []byte {
			return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(c.Float(row))))
		}, nil
	case typeDouble:
		return func(dst []byte, c *batch.Column, row int) []byte {
			return binary.LittleEndian.AppendUint64(dst, uint64(c.Words[row]))
		}, nil
	case typeDate:
		return func(dst []byte, c *batch.Column, row int) []byte {
			return appendBinaryDate(append(dst, 4), c.Words[row])
		}, nil
	case typeDatetime, typeTimestamp:
		return func(dst []byte, c *batch.Column, row int) []byte {
			days, micros := splitDays(c.Words[row])
			return appendBinaryClock(appendBinaryDate(append(dst, 11), days), micros)
		}, nil
	case typeTime:
		return appendBinaryTime, nil
	}
	return textEncoder(column, held)
}

// unsendable is the panic of an encoder whose value the protocol has no form for.
type unsendable struct{ error }

func appendBinaryDate(dst []byte, days int64) []byte {
	year, month, day := civilDate(days)
	if year < 0 || year > math.MaxUint16 {
		panic(unsendable{fmt.Errorf("a prepared statement cannot return the date %s: cast it to CHAR", appendDate(nil, days))})
	}
	return append(binary.LittleEndian.AppendUint16(dst, uint16(year)), byte(month), byte(day))
}

func appendBinaryClock(dst []byte, intoDay int64) []byte {
	seconds := intoDay / microsPerSecond
	dst = append(dst, byte(seconds/3600), byte(seconds/60%60), byte(seconds%60))
	return binary.LittleEndian.AppendUint32(dst, uint32(intoDay%microsPerSecond))
}

func appendBinaryTime(dst []byte, column *batch.Column, row int) []byte {
	micros, negative := column.Words[row], byte(0)
	if micros < 0 {
		micros, negative = -micros, 1
	}
	days, intoDay := splitDays(micros)
	return appendBinaryClock(binary.LittleEndian.AppendUint32(append(dst, 12, negative), uint32(days)), intoDay)
}
