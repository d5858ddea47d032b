package funcs

import (
	"slices"

	"tarn/catalog/plan/tree"
	"tarn/storage/batch"
)

// UnsignedConstant returns a BIGINT UNSIGNED literal.
func UnsignedConstant(value int64) tree.Expr {
	literal := Constant(value)
	literal.Of.Sign = tree.WideUnsigned
	return literal
}

func isInteger(t tree.Type) bool { return t.Kind == tree.Int || t.Unsigned }

// signed returns an integer's value in a type that may be negative.
func signed(x tree.Expr) tree.Expr {
	t := x.Type().WithSign(tree.Signed)
	t.Unsigned = false
	return retype(x, t)
}

// widened is the type that a function of an integer gives, with room for so many digits.
func widened(t tree.Type, digits int) tree.Type {
	if t.Sign == tree.Signed {
		return tree.IntOf(digits)
	}
	return tree.IntOf(digits).WithSign(tree.WideUnsigned)
}

// unsignedArithmetic applies +, -, *, div or % to two integers, of which at least one is unsigned.
func (e *Env) unsignedArithmetic(operator string, a, b tree.Expr) tree.Expr {
	x, y := a.Type(), b.Type()
	digits := max(x.Whole, y.Whole)
	if operator == "*" {
		digits = x.Whole + y.Whole
	}
	left, right := signed(a), signed(b)
	var result tree.Expr
	switch {
	case digits <= batch.MaxWordDigits || operator == "%":
		result = e.Arithmetic(operator, left, right)
	case operator == "div":
		result = quotient(left, e.divisor(left, right), wideType)
	default:
		result = e.Arithmetic(operator, decimal(left), right)
	}
	switch t := result.Type(); {
	case operator == "%" && !x.IsUnsigned(), operator == "-" && e.SubtractsSigned:
		return cast(result, tree.IntOf(t.Whole))
	case t.Kind != tree.Int:
		return checkUnsigned(result)
	case operator == "%" || operator != "-" && isNatural(a) && isNatural(b):
		return retype(result, t.WithSign(tree.WideUnsigned))
	default:
		return goCall("check_natural", t.WithSign(tree.WideUnsigned), result)
	}
}

// isNatural reports whether an integer is plainly never negative.
func isNatural(x tree.Expr) bool {
	if c, ok := x.(*tree.Call); ok && slices.Contains([]string{"quarter", "month", "dayofmonth"}, c.Name) {
		return true
	}
	value, constant := ValueOf[int64](x)
	return x.Type().IsUnsigned() || constant && value >= 0
}

// checkUnsigned returns a whole number as BIGINT UNSIGNED, and fails on one that is out of its range.
func checkUnsigned(x tree.Expr) tree.Expr {
	return cast(goCall("check_unsigned", wideType, cast(x, wideType)), tree.UnsignedInt())
}

// commonInteger is Common for integers. No integer type holds both a signed value and a BIGINT UNSIGNED.
func commonInteger(args []tree.Expr, digits int) tree.Type {
	least, most := tree.WideUnsigned, tree.Signed
	for _, arg := range args {
		least, most = min(least, arg.Type().Sign), max(most, arg.Type().Sign)
	}
	switch {
	case least != tree.Signed:
		return tree.IntOf(digits).WithSign(most)
	case most == tree.WideUnsigned:
		return tree.DecimalOf(digits, 0, 0)
	}
	return tree.IntOf(digits)
}
