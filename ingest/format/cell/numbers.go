package cell

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"strconv"

	"tarn/ingest/format/jsonscan"
	"tarn/storage/batch"
)

// MaxDigits bounds a number written out in full. Postgres's numeric reaches 147,455.
const MaxDigits = 150_000

var errDigits = fmt.Errorf("it has more than %d digits", MaxDigits)

// number is ±digits × 10^exponent. The digits have no zero at either end, so zero has none.
type number struct {
	negative bool
	digits   []byte
	exponent int
}

// parseNumber reads a decimal literal. The result's digits are appended to buffer.
func parseNumber(text, buffer []byte) (n number, ok bool) {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		n.negative, text = text[0] == '-', text[1:]
	}
	at, point := 0, -1
	for ; at < len(text); at++ {
		if c := text[at]; c-'0' < 10 {
			if ok = true; c != '0' || len(buffer) > 0 {
				buffer = append(buffer, c)
			}
		} else if c == '.' && point < 0 {
			point = at
		} else {
			break
		}
	}
	if point >= 0 {
		n.exponent = point + 1 - at
	}
	if at < len(text) {
		exponent, err := strconv.ParseInt(string(text[at+1:]), 10, 32)
		ok = ok && text[at]|0x20 == 'e' && err == nil
		n.exponent += int(exponent)
	}
	for len(buffer) > 0 && buffer[len(buffer)-1] == '0' {
		buffer = buffer[:len(buffer)-1]
		n.exponent++
	}
	if len(buffer) == 0 {
		return number{}, ok
	}
	n.digits = buffer
	return n, ok
}

func (n number) wholeDigits() int { return max(len(n.digits)+n.exponent, 0) }

func (n number) scale() int { return max(-n.exponent, 0) }

// appendTo writes the number out in full, with at least scale digits after the point.
func (n number) appendTo(dst []byte, scale int) []byte {
	if n.negative {
		dst = append(dst, '-')
	}
	for place := max(n.wholeDigits(), 1) - 1; place >= -max(scale, n.scale()); place-- {
		if place == -1 {
			dst = append(dst, '.')
		}
		if at := len(n.digits) - 1 - place + n.exponent; at >= 0 && at < len(n.digits) {
			dst = append(dst, n.digits[at])
		} else {
			dst = append(dst, '0')
		}
	}
	return dst
}

// IsNumber reports whether text is a decimal literal.
func IsNumber(text []byte) bool {
	var buffer [batch.MaxDigits]byte
	_, ok := parseNumber(text, buffer[:0])
	return ok
}

// NonFinite returns the value of the names that Java and Debezium give to NaN and the infinities.
func NonFinite(text []byte) (float64, bool) {
	switch string(text) {
	case "NaN", "NAN":
		return math.NaN(), true
	case "Infinity", "POSITIVE_INFINITY":
		return math.Inf(1), true
	case "-Infinity", "NEGATIVE_INFINITY":
		return math.Inf(-1), true
	}
	return 0, false
}

// Number appends a decimal literal. A column of text keeps it as written, and one of
// floats takes it if the nearest float gives the same digits back.
func (t *Target) Number(text []byte) error {
	if t.holdsAnything() {
		return t.endLiteral(append(t.Data, text...))
	}
	if t.Type.Kind == batch.Float64 {
		if value, ok := ShortFloat(text); ok {
			t.AppendFloat(value)
			return nil
		}
	}
	var buffer [batch.MaxDigits]byte
	n, ok := parseNumber(text, buffer[:0])
	switch {
	case !ok:
		return ErrKind
	case t.Type.Kind.IsFloat():
		value, err := n.float(text, floatBits(t.Type.Kind))
		if err == nil {
			t.AppendFloat(value)
		}
		return err
	}
	return t.exact(n)
}

// ShortFloat returns the double nearest to a literal of up to 15 digits with no exponent. Both the
// digits and the power of ten are then exact as doubles, so one division rounds rightly.
func ShortFloat(text []byte) (value float64, ok bool) {
	if len(text) == 0 || len(text) > 15 {
		return 0, false
	}
	var digits uint64
	sign, point := 1.0, -1
	if text[0] == '-' {
		sign, text = -1, text[1:]
	}
	for at, c := range text {
		switch {
		case c-'0' < 10:
			digits, ok = digits*10+uint64(c-'0'), true
		case c == '.' && point < 0:
			point = at
		default:
			return 0, false
		}
	}
	if value = sign * float64(int64(digits)); point >= 0 {
		value /= float64(powerOfTen(uint8(len(text) - 1 - point)))
	}
	return value, ok
}

func floatBits(kind batch.Kind) int { return 32 << (kind - batch.Float32) }

// float returns the float nearest to text, which n was parsed from, if it keeps every digit.
func (n number) float(text []byte, size int) (float64, error) {
	value, err := strconv.ParseFloat(string(text), size)
	if err != nil {
		return 0, ErrRange
	}
	// Well inside their range, floats of 32 and 64 bits keep any 6 and 15 digits.
	if len(n.digits) <= 6+9*(size/64) && n.exponent > -30 {
		return value, nil
	}
	var printed, digits [64]byte
	for _, precision := range [...]int{-1, len(n.digits) - 1} {
		back, _ := parseNumber(strconv.AppendFloat(printed[:0], value, 'e', precision, size), digits[:0])
		if back.exponent == n.exponent && bytes.Equal(back.digits, n.digits) {
			return value, nil
		}
	}
	return 0, ErrInexact
}

// exact appends a number to a column of integers, decimals or truth values.
func (t *Target) exact(n number) error {
	kind, precision, scale := t.Type.Kind, int(t.Type.Precision), int(t.Type.Scale)
	switch {
	case kind.IsInteger() || kind == batch.Bool:
		precision = 19
	case kind != batch.Decimal:
		return ErrKind
	}
	if n.scale() > scale {
		return ErrInexact
	}
	if n.wholeDigits() > precision-scale || (n.negative && t.low == 0) {
		return ErrRange
	}
	var high, low uint64
	for at := range len(n.digits) + n.exponent + scale {
		var digit, over, carry uint64
		if at < len(n.digits) {
			digit = uint64(n.digits[at] - '0')
		}
		over, low = bits.Mul64(low, 10)
		low, carry = bits.Add64(low, digit, 0)
		high = high*10 + over + carry
	}
	if n.negative {
		var borrow uint64
		low, borrow = bits.Sub64(0, low, 0)
		high = -high - borrow
	}
	switch {
	case kind == batch.Decimal:
		t.AppendInt128(int64(high), low)
	case int64(high) != int64(low)>>63 || (kind == batch.Bool && low > 1):
		return ErrRange
	case kind == batch.Bool:
		t.AppendWord(int64(low))
	default:
		return t.Int(int64(low))
	}
	return nil
}

// Real appends a float of 32 or 64 bits.
func (t *Target) Real(value float64, size int) error {
	finite := !math.IsNaN(value) && !math.IsInf(value, 0)
	var buffer [32]byte
	switch {
	case t.Type.Kind.IsFloat() && (!finite || size <= floatBits(t.Type.Kind) || float64(float32(value)) == value):
		t.AppendFloat(value)
		return nil
	case finite:
		return t.Number(strconv.AppendFloat(buffer[:0], value, 'g', -1, size))
	case !t.holdsAnything():
		return ErrRange
	case math.IsNaN(value):
		return t.endQuoted(append(t.startQuoted(), "NaN"...))
	case value > 0:
		return t.endQuoted(append(t.startQuoted(), "Infinity"...))
	}
	return t.endQuoted(append(t.startQuoted(), "-Infinity"...))
}

// Unscaled appends value × 10^-scale.
func (t *Target) Unscaled(value int64, scale int) error {
	if t.Type.Kind == batch.Decimal && scale == int(t.Type.Scale) && value >= t.low {
		if limit := powerOfTen(min(t.Type.Precision, batch.MaxWordDigits)); -limit < value && value < limit {
			t.AppendInt128(value>>63, uint64(value))
			return nil
		}
	}
	var buffer [32]byte
	return t.scaled(strconv.AppendInt(buffer[:0], value, 10), scale, scale)
}

func powerOfTen(exponent uint8) int64 { return int64(jsonscan.PowerOfTen(int(exponent))) }

// Decimal appends unscaled × 10^-scale, where unscaled is big-endian two's complement.
// As text it has trailing zeros up to shown digits after the point.
func (t *Target) Decimal(unscaled []byte, scale, shown int) error {
	if len(unscaled) == 0 {
		return ErrKind
	}
	if len(unscaled) > MaxDigits/2 {
		return errDigits
	}
	var buffer [48]byte
	// A digit takes over 3.32 bits, so a value this short is within the precision.
	if !t.Type.InWords() && t.Type.Kind == batch.Decimal && scale == int(t.Type.Scale) && t.low < 0 &&
		100*(8*len(unscaled)-1) <= 332*int(t.Type.Precision) {
		for range 16 - len(unscaled) {
			t.Data = append(t.Data, byte(int8(unscaled[0])>>7))
		}
		t.AppendBytes(unscaled)
		return nil
	}
	if len(unscaled) > 8 {
		value := new(big.Int).SetBytes(unscaled)
		if unscaled[0] >= 0x80 {
			value.Sub(value, new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))))
		}
		return t.scaled(value.Append(buffer[:0], 10), scale, shown)
	}
	value := int64(int8(unscaled[0]))
	for _, b := range unscaled[1:] {
		value = value<<8 | int64(b)
	}
	if t.holdsAnything() {
		return t.scaled(strconv.AppendInt(buffer[:0], value, 10), scale, shown)
	}
	return t.Unscaled(value, scale)
}

// scaled appends integer × 10^-scale, given the integer's text.
func (t *Target) scaled(integer []byte, scale, shown int) error {
	if scale < -MaxDigits || scale > MaxDigits {
		return errDigits
	}
	var digits, text [48]byte
	n, _ := parseNumber(integer, digits[:0])
	if len(n.digits) > 0 {
		n.exponent -= scale
	}
	switch {
	case n.wholeDigits()+n.scale() > MaxDigits:
		return errDigits
	case t.holdsAnything():
		return t.endLiteral(n.appendTo(t.Data, shown))
	case t.Type.Kind.IsFloat():
		return t.Number(n.appendTo(text[:0], 0))
	}
	return t.exact(n)
}

// TypeOf returns the type that holds a JSON value without loss.
func TypeOf(token jsonscan.Token) batch.Type {
	switch token.Kind {
	case jsonscan.True, jsonscan.False:
		return batch.Of(batch.Bool)
	case jsonscan.String, jsonscan.Escaped:
		return batch.Of(batch.String)
	case jsonscan.Array, jsonscan.Object:
		return batch.Of(batch.JSON)
	case jsonscan.Integer:
		if _, ok := token.Int(); ok {
			return batch.Of(batch.Int64)
		}
	case jsonscan.Number:
		if n, ok := parseNumber(token.Text, nil); ok {
			if _, err := n.float(token.Text, 64); err == nil {
				return batch.Of(batch.Float64)
			}
		}
	default:
		return batch.Of(batch.Unknown)
	}
	if exact, ok := WidenFor(batch.Of(batch.Int64), token.Text); ok {
		return exact
	}
	return batch.Of(batch.String)
}

// WidenFor returns the decimal that holds all of an integer or decimal type, and a literal too.
func WidenFor(from batch.Type, literal []byte) (batch.Type, bool) {
	n, ok := parseNumber(literal, nil)
	if !ok {
		return batch.Type{}, false
	}
	return widen(from, n.wholeDigits(), n.scale())
}

// Common returns the type that holds all values of two types, if there is one.
func Common(a, b batch.Type) (batch.Type, bool) {
	switch {
	case b.WidensTo(a):
		return a, true
	case a.WidensTo(b):
		return b, true
	case b.Kind == batch.Decimal:
		return widen(a, int(b.Precision-b.Scale), int(b.Scale))
	case a.Kind == batch.Decimal:
		return widen(b, int(a.Precision-a.Scale), int(a.Scale))
	}
	for _, wider := range [...]batch.Type{batch.Of(batch.Float64), batch.Of(batch.String)} {
		if a.WidensTo(wider) && b.WidensTo(wider) {
			return wider, true
		}
	}
	return batch.Type{}, false
}

// widen gives integers the 10 or 20 whole digits that Delta asks for when they become decimals.
func widen(from batch.Type, whole, scale int) (batch.Type, bool) {
	switch {
	case from.Kind == batch.Decimal:
		whole, scale = max(whole, int(from.Precision-from.Scale)), max(scale, int(from.Scale))
	case from.Kind == batch.Int64:
		whole = max(whole, 20)
	case from.Kind.IsInteger():
		whole = max(whole, 10)
	default:
		return batch.Type{}, false
	}
	return batch.DecimalOf(whole+scale, scale), whole+scale <= batch.MaxDigits
}
