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
	return []Function{
		defineFallible("quotient", "wwi>w", quotient),
		defineFallible("product", "wwi>w", func(r *row) error {
			value := r.args[0].BigInt(r.at)
			return r.appendWide(dropDigits(value.Mul(value, r.args[1].BigInt(r.at)), int(r.int(2))))
		}),
		defineFallible("text_decimal", "si>w", func(r *row) error {
			return r.appendWide(Unscaled(NumberPrefix(r.text(0)), int(r.int(1))))
		}),
	}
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

// magnitude returns a wide argument's absolute value, if it is small.
func (r *row) magnitude(arg int) (value uint64, negative, ok bool) {
	high, low := r.args[arg].Int128(r.at)
	if high < 0 {
		return -low, true, high == -1 && int64(low) < 0
	}
	return low, false, high == 0 && int64(low) >= 0
}

// quotient computes a * 10^shift / b, cut toward zero.
func quotient(r *row) error {
	a, aNegative, aSmall := r.magnitude(0)
	b, bNegative, bSmall := r.magnitude(1)
	shift := int(r.int(2))
	if bSmall && b == 0 {
		return nil
	}
	if aSmall && bSmall && shift >= 0 && shift <= batch.MaxWordDigits {
		high, low := bits.Mul64(a, uint64(math.Pow10(shift)))
		low, _ = bits.Div64(high%b, low, b)
		high /= b
		if aNegative != bNegative {
			var borrow uint64
			low, borrow = bits.Sub64(0, low, 0)
			high = -high - borrow
		}
		r.AppendInt128(int64(high), low)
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
