package scalar

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"tarn/storage/batch"
)

// maxPlaces is the most digits that MySQL shows after the point.
const maxPlaces = 30

func numberFunctions() []Function {
	return []Function{
		define("double_text", "fi>s", doubleText),
		define("text_double", "s>f", func(r *row) { r.AppendFloat(textDouble(r.text(0))) }),
		define("text_int", "s>i", func(r *row) { r.AppendWord(textInt(r.text(0))) }),
		define("round_double", "fi>f", func(r *row) { r.AppendFloat(roundDouble(r.float(0), r.int(1), math.RoundToEven)) }),
		define("truncate_double", "fi>f", func(r *row) { r.AppendFloat(roundDouble(r.float(0), r.int(1), math.Trunc)) }),
		define("double_places", "fi>s", func(r *row) {
			r.appendText(AppendPlaces(r.Data, r.float(0), int(max(1, min(r.int(1), maxPlaces)))))
		}),
		checking("finite", "f>f", "DOUBLE", func(bits int64) bool { return bits&math.MaxInt64 == infinityBits }),
		checking("real", "f>f", "DOUBLE", func(bits int64) bool { return bits&math.MaxInt64 >= infinityBits }), // or NaN
		checking("check_natural", "i>i", "BIGINT UNSIGNED", func(value int64) bool { return value < 0 }),
		define("double_int", "f>i", func(r *row) {
			if value := max(math.RoundToEven(r.float(0)), math.MinInt64); value < math.MaxInt64 {
				r.AppendWord(int64(value))
			} else {
				r.AppendWord(math.MaxInt64)
			}
		}),
		define("conv", "sii>s", conv),
		define("format", "si>s", func(r *row) {
			places := int(max(0, min(r.int(1), maxPlaces)))
			number := new(big.Rat).SetFrac(Unscaled(NumberPrefix(r.text(0)), places), Pow10(places))
			if r.text(0) == "-0" { // a double keeps its sign
				r.Data = append(r.Data, '-')
			}
			r.appendText(append(r.Data, groupDigits(number.FloatString(places))...))
		}),
	}
}

const infinityBits = 0x7ff << 52

// checking defines a function that passes its argument on, and fails on a word that is out of a type's range.
func checking(name, signature, typeName string, outside func(word int64) bool) Function {
	f := define(name, signature, nil)
	f.Eval = func(args []batch.Column, out *batch.Column) error {
		in := &args[0]
		for at, word := range in.Words {
			if outside(word) && in.States[at] == batch.Present {
				return errors.New(typeName + " value is out of range")
			}
		}
		out.AppendRange(in, 0, in.Len())
		return nil
	}
	return f
}

// AppendDouble appends MySQL's text for a DOUBLE, or for a FLOAT if bits is 32.
func AppendDouble(dst []byte, value float64, bits int) []byte {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return strconv.AppendFloat(dst, value, 'g', -1, 64)
	}
	var buffer [32]byte
	if bits == 32 { // MySQL shows six digits of a FLOAT
		value, _ = strconv.ParseFloat(string(strconv.AppendFloat(buffer[:0], value, 'e', 5, 64)), 64)
	}
	mantissa, power, _ := bytes.Cut(strconv.AppendFloat(buffer[:0], value, 'e', -1, 64), []byte("e"))
	exponent, _ := strconv.Atoi(string(power))
	decimals := len(bytes.TrimPrefix(mantissa, []byte("-"))) - 2
	if exponent >= -15 && (exponent < 15 || decimals > exponent) {
		return strconv.AppendFloat(dst, value, 'f', -1, 64)
	}
	return strconv.AppendInt(append(append(dst, mantissa...), 'e'), int64(exponent), 10)
}

// AppendPlaces appends MySQL's text for a DOUBLE that shows a fixed number of places. Past the digits that tell it apart come zeros.
func AppendPlaces(dst []byte, value float64, places int) []byte {
	whole, fraction, _ := strings.Cut(strconv.FormatFloat(value, 'f', -1, 64), ".")
	if len(fraction) > places || math.IsNaN(value) || math.IsInf(value, 0) {
		return strconv.AppendFloat(dst, value, 'f', places, 64)
	}
	return append(dst, whole+"."+fraction+strings.Repeat("0", places-len(fraction))...)
}

// doubleText is the text of a double inside an expression, where MySQL has less room than in a result.
func doubleText(r *row) {
	const longest = 22
	text := AppendDouble(r.Data, r.float(0), int(r.int(1)))
	for digits := -1; len(text)-len(r.Data) > longest; {
		mantissa, power, _ := strings.Cut(strconv.FormatFloat(r.float(0), 'e', digits, 64), "e")
		exponent, _ := strconv.Atoi(power)
		text = fmt.Appendf(r.Data, "%se%d", strings.TrimRight(mantissa, "0"), exponent)
		digits = len(strings.TrimPrefix(mantissa, "-")) - len("0.0")
	}
	r.appendText(text)
}

const spaces = " \t\n\r\v\f"

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func skipDigits(text string, at int) int {
	for at < len(text) && isDigit(text[at]) {
		at++
	}
	return at
}

func skipSign(text string, at int) int {
	if at < len(text) && (text[at] == '-' || text[at] == '+') {
		return at + 1
	}
	return at
}

// NumberPrefix returns the number that text starts with, after any spaces, or "" if there is none.
func NumberPrefix(text string) string {
	text = strings.TrimLeft(text, spaces)
	start := skipSign(text, 0)
	end := skipDigits(text, start)
	digits := end - start
	if end < len(text) && text[end] == '.' {
		fraction := skipDigits(text, end+1)
		digits, end = digits+fraction-end-1, fraction
	}
	if digits == 0 {
		return ""
	}
	if end < len(text) && text[end]|0x20 == 'e' {
		if power := skipSign(text, end+1); skipDigits(text, power) > power {
			end = skipDigits(text, power)
		}
	}
	return text[:end]
}

func textDouble(text string) float64 {
	value, _ := strconv.ParseFloat(NumberPrefix(text), 64) // no number is 0, and overflow is clamped below
	return max(-math.MaxFloat64, min(value, math.MaxFloat64))
}

// textInt reads an integer prefix. As in MySQL, one above the signed range wraps around.
func textInt(text string) int64 {
	text = strings.TrimLeft(text, spaces)
	text = text[:skipDigits(text, skipSign(text, 0))]
	if strings.HasPrefix(text, "-") {
		value, _ := strconv.ParseInt(text, 10, 64) // clamps
		return value
	}
	value, _ := strconv.ParseUint(strings.TrimPrefix(text, "+"), 10, 64)
	return int64(value)
}

func roundDouble(value float64, places int64, round func(float64) float64) float64 {
	places = max(-400, min(places, 400))
	if places < 0 {
		unit := math.Pow10(int(-places))
		if rounded := round(value/unit) * unit; !math.IsInf(unit, 0) && !math.IsInf(rounded, 0) {
			return rounded
		}
		return 0
	}
	unit := math.Pow10(int(places))
	if math.IsInf(unit, 0) || math.IsInf(value*unit, 0) {
		return value
	}
	return round(value*unit) / unit
}

func conv(r *row) {
	text, from, to := strings.TrimLeft(r.text(0), spaces), r.int(1), r.int(2)
	inBase, outBase := int(max(from, -from)), int(max(to, -to))
	if len(r.bytes(0)) == 0 || min(inBase, outBase) < 2 || max(inBase, outBase) > 36 {
		return
	}
	start := skipSign(text, 0)
	end := start
	for end < len(text) && digitValue(text[end]) < inBase {
		end++
	}
	var value uint64
	if from < 0 {
		signed, _ := strconv.ParseInt(text[:end], inBase, 64) // clamps
		value = uint64(signed)
	} else {
		var err error
		value, err = strconv.ParseUint(text[start:end], inBase, 64)
		if strings.HasPrefix(text, "-") && !errors.Is(err, strconv.ErrRange) {
			value = -value
		}
	}
	if to < 0 {
		r.AppendString(strings.ToUpper(big.NewInt(int64(value)).Text(outBase)))
	} else {
		r.AppendString(strings.ToUpper(strconv.FormatUint(value, outBase)))
	}
}

func digitValue(c byte) int {
	switch {
	case isDigit(c):
		return int(c - '0')
	case c|0x20 >= 'a' && c|0x20 <= 'z':
		return int(c|0x20-'a') + 10
	}
	return math.MaxInt
}

// groupDigits puts commas between the thousands of a decimal's text.
func groupDigits(number string) string {
	start := skipSign(number, 0)
	for at := skipDigits(number, start) - 3; at > start; at -= 3 {
		number = number[:at] + "," + number[at:]
	}
	return number
}
