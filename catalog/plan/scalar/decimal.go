package scalar

import (
	"errors"
	"math"
	"math/big"
	"math/bits"
	"strconv"
	"strings"

	"tarn/storage/batch"
)

var errDecimalRange = errors.New("DECIMAL value is out of range: it needs more than 38 digits")

// The functions here take and return unscaled decimals, and have room for intermediate results of any width.
func decimalFunctions() []Function {
	var functions []Function
	for scale := 1; scale <= batch.MaxDigits; scale++ { // DuckDB has no way to read a decimal's digits as an integer
		digits := define("digits_"+strconv.Itoa(scale), "w>w", nil)
		digits.Args[0] = batch.DecimalOf(batch.MaxDigits, scale)
		digits.Eval = func(args []batch.Column, out *batch.Column) error {
			out.AppendRange(&args[0], 0, args[0].Len())
			return nil
		}
		functions = append(functions, digits)
	}
	return append(functions, []Function{
		defineFallible("drop_digits", "wi>w", roundedQuotient),
		defineFallible("check_unsigned", "w>w", func(r *row) error {
			high, low := r.args[0].Int128(r.at)
			if r.AppendInt128(high, low); high != 0 {
				return errors.New("BIGINT UNSIGNED value is out of range")
			}
			return nil
		}),
		defineFallible("quotient", "wwi>w", quotient),
		defineFallible("product", "wwi>w", func(r *row) error {
			value := r.args[0].BigInt(r.at)
			return r.appendWide(dropDigits(value.Mul(value, r.args[1].BigInt(r.at)), int(r.int(2))))
		}),
		defineFallible("round_digits", "wil>w", func(r *row) error {
			value, count := r.args[0].BigInt(r.at), int(max(0, min(r.int(1), batch.MaxDigits+1)))
			if r.int(2) != 0 {
				value.Quo(value, Pow10(count))
			} else {
				value = dropDigits(value, count)
			}
			return r.appendWide(value.Mul(value, Pow10(count)))
		}),
		defineFallible("text_decimal", "si>w", func(r *row) error {
			return r.appendWide(Unscaled(NumberPrefix(r.text(0)), int(r.int(1))))
		}),
	}...)
}

// Pow10 returns ten to the power of n.
func Pow10(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

func (r *row) appendWide(value *big.Int) error {
	const safeBits = 126 // 2^126 is below 10^38
	if value.BitLen() > safeBits && value.CmpAbs(Pow10(batch.MaxDigits)) >= 0 {
		return errDecimalRange
	}
	r.AppendBigInt(value)
	return nil
}

// uint128 is the magnitude of a wide decimal.
type uint128 struct{ high, low uint64 }

func (u uint128) negated() uint128 {
	low, borrow := bits.Sub64(0, u.low, 0)
	return uint128{-u.high - borrow, low}
}

func (u uint128) divide(by uint64) (quotient uint128, remainder uint64) {
	low, remainder := bits.Div64(u.high%by, u.low, by)
	return uint128{u.high / by, low}, remainder
}

func (r *row) magnitude(arg int) (value uint128, negative bool) {
	high, low := r.args[arg].Int128(r.at)
	if value = (uint128{uint64(high), low}); high < 0 {
		return value.negated(), true
	}
	return value, false
}

func (r *row) appendMagnitude(value uint128, negative bool) {
	if negative {
		value = value.negated()
	}
	r.AppendInt128(int64(value.high), value.low)
}

// roundedQuotient is dropDigits for a row.
func roundedQuotient(r *row) error {
	count := int(r.int(1))
	if count > batch.MaxWordDigits {
		return r.appendWide(dropDigits(r.args[0].BigInt(r.at), count))
	}
	value, negative := r.magnitude(0)
	unit := uint64(math.Pow10(count))
	value, remainder := value.divide(unit)
	if remainder >= unit-remainder {
		var carry uint64
		value.low, carry = bits.Add64(value.low, 1, 0)
		value.high += carry
	}
	r.appendMagnitude(value, negative)
	return nil
}

// quotient computes a * 10^shift / b, cut toward zero.
func quotient(r *row) error {
	a, aNegative := r.magnitude(0)
	b, bNegative := r.magnitude(1)
	shift := int(r.int(2))
	if b == (uint128{}) {
		return nil
	}
	if a.high == 0 && b.high == 0 && shift >= 0 && shift <= batch.MaxWordDigits {
		a.high, a.low = bits.Mul64(a.low, uint64(math.Pow10(shift)))
		a, _ = a.divide(b.low)
		r.appendMagnitude(a, aNegative != bNegative)
		return nil
	}
	dividend, divisor := r.args[0].BigInt(r.at), r.args[1].BigInt(r.at)
	dividend.Mul(dividend, Pow10(max(shift, 0)))
	divisor.Mul(divisor, Pow10(max(-shift, 0)))
	return r.appendWide(dividend.Quo(dividend, divisor))
}

// dropDigits divides by a power of ten, rounding halves away from zero.
func dropDigits(value *big.Int, count int) *big.Int {
	unit := Pow10(count)
	half := new(big.Int).Rsh(unit, 1)
	if value.Sign() < 0 {
		half.Neg(half)
	}
	return half.Quo(half.Add(half, value), unit)
}

// Unscaled returns a number, as NumberPrefix finds it, times 10^scale and rounded.
// One that is far too large for any decimal comes back as some other that is too large.
func Unscaled(number string, scale int) *big.Int {
	const reach = 100 // digits either side of the point that can matter
	mantissa, power, _ := strings.Cut(strings.ToLower(number), "e")
	exponent, _ := strconv.ParseInt(power, 10, 32) // absent is 0, and overflow clamps
	whole, fraction, _ := strings.Cut(strings.TrimLeft(mantissa, "+-"), ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	shift := int(exponent) - len(fraction) + scale
	if extra := len(digits) - reach; extra > 0 {
		digits, shift = digits[:reach], shift+extra
	}
	value, _ := new(big.Int).SetString("0"+digits, 10)
	if strings.HasPrefix(mantissa, "-") {
		value.Neg(value)
	}
	if shift < 0 {
		return dropDigits(value, min(-shift, reach+1))
	}
	return value.Mul(value, Pow10(min(shift, reach)))
}
