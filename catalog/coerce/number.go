package coerce

import (
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/dolthub/go-mysql-server/sql"
	"github.com/dolthub/vitess/go/sqltypes"
	querypb "github.com/dolthub/vitess/go/vt/proto/query"

	"tarn/catalog/plan/scalar"
	"tarn/storage/batch"
)

const spaces = " \t\n\r\v\f"

// numberRange bounds the unscaled values of an integer or decimal column. It is empty for other columns.
type numberRange struct {
	least, most *big.Int
	// The same, as far as a word reaches.
	leastWord, mostWord int64
}

func rangeOf(stored batch.Type, declared sql.Type) numberRange {
	bits := map[querypb.Type]uint{
		sqltypes.Int8: 8, sqltypes.Int16: 16, sqltypes.Int24: 24, sqltypes.Int32: 32, sqltypes.Int64: 64,
		sqltypes.Uint8: 8, sqltypes.Uint16: 16, sqltypes.Uint24: 24, sqltypes.Uint32: 32, sqltypes.Uint64: 64,
	}[declared.Type()]
	one, least := big.NewInt(1), new(big.Int)
	var beyond *big.Int
	switch {
	case stored.Kind == batch.Bool:
		beyond = big.NewInt(2)
	case declared.Type() == sqltypes.Year:
		beyond = big.NewInt(lastYear + 1)
	case sqltypes.IsUnsigned(declared.Type()):
		beyond = new(big.Int).Lsh(one, bits)
	case stored.Kind.IsInteger():
		beyond = new(big.Int).Lsh(one, bits-1)
		least.Neg(beyond)
	case stored.Kind == batch.Decimal:
		beyond = scalar.Pow10(int(stored.Precision))
		least.Sub(one, beyond)
	default:
		return numberRange{}
	}
	r := numberRange{least: least, most: beyond.Sub(beyond, one), leastWord: math.MinInt64, mostWord: math.MaxInt64}
	if r.least.IsInt64() {
		r.leastWord = r.least.Int64()
	}
	if r.most.IsInt64() {
		r.mostWord = r.most.Int64()
	}
	return r
}

// number returns the number that a value stands for, and whether that is all of it.
func (v Value) number() (string, fault) {
	switch v.Kind {
	case Exact, Float, Double:
		return v.Text, fits
	case Hex:
		if len(v.Text) > 8 {
			return "1e999", fits
		}
		return new(big.Int).SetBytes([]byte(v.Text)).String(), fits
	case Date, Datetime, Time:
		return v.Text[:1] + strings.NewReplacer("-", "", ":", "", " ", "").Replace(v.Text[1:]), fits
	}
	switch number := scalar.NumberPrefix(v.Text); {
	case number == "":
		return "0", incorrect
	case len(number) < len(strings.Trim(v.Text, spaces)):
		return number, truncated
	default:
		return number, fits
	}
}

func (c *Column) appendExact(out *batch.Column, value Value) fault {
	scale := int(c.field.Type.Scale)
	number, found := value.number()
	switch isInteger := c.declared.Type() != sqltypes.Decimal; {
	case value.Kind != Float && value.Kind != Double:
		if found == truncated && !isInteger {
			found = partlyRead
		}
		if value.Kind == Exact && number[0] == '-' && c.numbers.leastWord == 0 && strings.Trim(number, "-0.") != "" {
			number, found = "0", outOfRange // even if it would round to zero
		}
	case math.IsNaN(value.float()) || math.IsInf(value.float(), 0):
		return outOfRange
	case isInteger:
		number = strconv.FormatFloat(math.RoundToEven(value.float()), 'f', 0, 64)
	}
	if c.declared.Type() == sqltypes.Year && found != incorrect {
		return max(found, appendYear(out, value, number))
	}
	if word, ok := unscaledWord(number, scale); ok && word >= c.numbers.leastWord && word <= c.numbers.mostWord {
		out.AppendInt128(word>>63, uint64(word))
		return found
	}
	unscaled := scalar.Unscaled(number, scale)
	switch {
	case unscaled.Cmp(c.numbers.least) < 0:
		unscaled, found = c.numbers.least, outOfRange
	case unscaled.Cmp(c.numbers.most) > 0:
		unscaled, found = c.numbers.most, outOfRange
	}
	out.AppendBigInt(unscaled)
	return found
}

// unscaledWord is scalar.Unscaled for a short number that needs no rounding.
func unscaledWord(number string, scale int) (word int64, ok bool) {
	digits, negative := strings.CutPrefix(number, "-")
	if len(digits)+scale > batch.MaxWordDigits {
		return 0, false
	}
	for i := range len(digits) {
		switch digit := digits[i]; {
		case digit >= '0' && digit <= '9':
			word = word*10 + int64(digit-'0')
		case digit == '.' && len(digits)-i-1 <= scale:
			scale -= len(digits) - i - 1
		default:
			return 0, false
		}
	}
	if word *= pow10(scale); negative {
		word = -word
	}
	return word, true
}

// pow10 is exact up to batch.MaxWordDigits.
func pow10(n int) int64 { return int64(math.Pow10(n)) }

const firstYear, lastYear = 1901, 2155

func appendYear(out *batch.Column, value Value, number string) fault {
	if value.Kind == Date || value.Kind == Datetime {
		number = number[:4]
	}
	whole := scalar.Unscaled(number, 0)
	year := whole.Int64()
	switch {
	case !whole.IsInt64() || year < 0 || year > lastYear || year >= 100 && year < firstYear:
		out.AppendWord(0)
		return outOfRange
	case year == 0 && (value.Kind != Text || len(value.Text) == len("0000")):
	case year < 70:
		year += 2000
	case year < 100:
		year += 1900
	}
	out.AppendWord(year)
	return fits
}

func (c *Column) appendFloat(out *batch.Column, value Value) fault {
	number, found := value.number()
	if found == incorrect {
		found = truncated
	}
	float, most := Value{Kind: Double, Text: number}.float(), c.mostFloat()
	if math.Abs(float) > most {
		float, found = math.Copysign(most, float), outOfRange
	}
	out.AppendFloat(c.narrow(float))
	return found
}

func (c *Column) mostFloat() float64 {
	if c.field.Type.Kind == batch.Float32 {
		return math.MaxFloat32
	}
	return math.MaxFloat64
}

func (c *Column) narrow(float float64) float64 {
	if c.field.Type.Kind == batch.Float32 {
		return float64(float32(float))
	}
	return float
}

func (c *Column) convertFloats(from Source) (batch.Column, bool) {
	const exactInDouble = 1 << 53
	out := batch.Column{Type: c.field.Type, States: from.States, Words: from.Words}
	if from.Kind == Float || from.Type == c.field.Type {
		return out, true
	}
	if !from.Type.InWords() {
		return out, false
	}
	out.Words = make([]int64, from.Len())
	unit, most := math.Pow10(int(from.Type.Scale)), c.mostFloat()
	for i, word := range from.Words {
		float := from.Float(i)
		if from.Kind == Exact {
			if float = float64(word) / unit; unit > 1 && (word > exactInDouble || word < -exactInDouble) {
				return out, false // the quotient would be rounded twice
			}
		}
		if math.Abs(float) > most {
			return out, false
		}
		out.Words[i] = int64(math.Float64bits(c.narrow(float)))
	}
	return out, true
}

// convertExact rescales integers and decimals whose values all fit a word.
func (c *Column) convertExact(from Source) (batch.Column, bool) {
	to := c.field.Type
	shift := int(to.Scale) - int(from.Type.Scale)
	out := *from.Column
	if c.numbers.most == nil || c.declared.Type() == sqltypes.Year || max(shift, -shift) > batch.MaxWordDigits {
		return out, false
	}
	if from.Type == to && c.declared.Type() == sqltypes.Decimal {
		return out, true
	}
	words, ok := wordsOf(from.Column)
	if shift < 0 && c.numbers.leastWord == 0 && slices.ContainsFunc(words, func(word int64) bool { return word < 0 }) {
		return out, false
	}
	if ok && shift != 0 {
		words, ok = rescaled(words, shift)
	}
	for _, word := range words {
		ok = ok && word >= c.numbers.leastWord && word <= c.numbers.mostWord
	}
	if !ok || to.InWords() {
		return batch.Column{Type: to, States: from.States, Words: words}, ok
	}
	out = batch.Column{Type: to}
	out.Reserve(len(words), 16*len(words))
	for i, word := range words {
		if from.States[i] == batch.Present {
			out.AppendInt128(word>>63, uint64(word))
		} else {
			out.AppendNull()
		}
	}
	return out, true
}

func wordsOf(column *batch.Column) ([]int64, bool) {
	if column.Type.InWords() {
		return column.Words, true
	}
	words := make([]int64, column.Len())
	for i, state := range column.States {
		if state == batch.Present {
			high, low := column.Int128(i)
			if words[i] = int64(low); high != words[i]>>63 {
				return nil, false
			}
		}
	}
	return words, true
}

// rescaled multiplies by a power of ten, rounding halves away from zero.
func rescaled(words []int64, shift int) ([]int64, bool) {
	out, unit := make([]int64, len(words)), pow10(max(shift, -shift))
	most := math.MaxInt64 / unit
	for i, word := range words {
		switch {
		case shift < 0:
			out[i] = word/unit + word%unit*2/unit
		case word > most || word < -most:
			return nil, false
		default:
			out[i] = word * unit
		}
	}
	return out, true
}
