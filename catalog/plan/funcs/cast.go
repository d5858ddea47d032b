package funcs

import (
	"math"
	"math/big"
	"slices"
	"strings"

	"tarn/catalog/plan/scalar"
	"tarn/catalog/plan/tree"
)

// Cast is CAST(x AS name(length, scale)). An absent length is negative.
func (e *Env) Cast(x tree.Expr, name string, length, scale int) tree.Expr {
	const defaultDigits, floatBits = 10, 24
	switch name {
	case "signed":
		refuseOpaque("an integer", x, tree.OpaqueDecimal)
		return e.Int(x)
	case "unsigned":
		return e.unsigned(e.clampWide(x, new(big.Int).SetUint64(math.MaxUint64)))
	case "decimal":
		if length <= 0 {
			length = defaultDigits
		}
		return e.castDecimal(x, length, scale)
	case "float", "double", "real":
		if name == "float" && length <= floatBits {
			return e.Convert(x, tree.Of(tree.Float))
		}
		return e.double(x)
	case "char", "nchar":
		if x = retype(e.Text(x), textType); length >= 0 {
			return e.Function("left", x, Constant(length))
		}
		return x
	case "binary":
		if length < 0 {
			return e.bytes(x)
		}
		return goCall("pad_bytes", binaryType, e.bytes(x), Constant(length))
	case "year":
		if x.Type().Kind.HasDate() {
			return e.Function("year", x)
		}
	case "date":
		return e.date(x)
	case "datetime":
		return e.Convert(x, tree.TemporalOf(tree.Datetime, fractionArgument(Constant(max(length, 0)))))
	case "time":
		return computed(e.Convert(x, tree.TemporalOf(tree.Time, fractionArgument(Constant(max(length, 0))))))
	case "json":
		if kind := x.Type().Kind; kind == tree.Text || kind == tree.Null {
			return e.Document(x)
		}
		return e.jsonValue(x)
	}
	Refuse("CAST to this form of %s", strings.ToUpper(name))
	return nil
}

func (e *Env) castDecimal(x tree.Expr, digits, scale int) tree.Expr {
	const mostDigits = 65
	if digits > mostDigits || scale > tree.MaxScale || scale > digits {
		WrongArguments.Fail("Incorrect precision or scale in DECIMAL(%d,%d)", digits, scale)
	}
	to := tree.DecimalOf(digits-scale, scale, 0)
	if t := x.Type(); digits >= tree.MaxDigits || t.Kind.IsExact() && t.Whole < to.Whole {
		return e.toDecimal(x, to)
	}
	whole := tree.MaxDigits
	if x.Type().Kind.IsExact() {
		whole = x.Type().Whole + 1
	}
	rounded := e.toDecimal(x, tree.DecimalOf(whole, scale, 0))
	if folded, ok := exactly(rounded, to); ok {
		return folded
	}
	most := new(big.Int).Sub(scalar.Pow10(digits), big.NewInt(1))
	return cast(e.clamp(rounded, to, new(big.Int).Neg(most), most), to)
}

// clampWide brings a decimal that may be too wide for 64 bits into their range.
func (e *Env) clampWide(x tree.Expr, most *big.Int) tree.Expr {
	if t := x.Type(); t.Kind != tree.Decimal || t.Unsigned || t.Whole < tree.IntDigits {
		return x
	}
	return e.clamp(cast(x, wideType), wideType, big.NewInt(math.MinInt64), most)
}

// clamp keeps a decimal between two unscaled values of a type, as MySQL does where a cast overflows.
func (e *Env) clamp(x tree.Expr, t tree.Type, least, most *big.Int) tree.Expr {
	low, high := &tree.Literal{Of: t, Value: least}, &tree.Literal{Of: t, Value: most}
	return e.Case(e.Compare(">", x, high), high, e.Compare("<", x, low), low, x)
}

// Common returns the type that holds the values of all the expressions: that of a CASE or a UNION.
func Common(args ...tree.Expr) tree.Type {
	args = slices.DeleteFunc(slices.Clone(args), func(x tree.Expr) bool { return x.Type().Kind == tree.Null })
	if len(args) == 0 {
		return tree.Type{}
	}
	all := func(test func(tree.Kind) bool) bool {
		return !slices.ContainsFunc(args, func(x tree.Expr) bool { return !test(x.Type().Kind) })
	}
	first := args[0].Type()
	var whole, scale, held int
	var types []tree.Type
	highest, unsigned := tree.Null, true
	for _, arg := range args {
		t := arg.Type()
		whole, scale, held = max(whole, t.Whole), max(scale, t.Scale), max(held, t.Held())
		highest, unsigned, types = max(highest, t.Kind), unsigned && t.IsUnsigned(), append(types, t)
	}
	same := all(func(kind tree.Kind) bool { return kind == first.Kind })
	switch {
	case highest == tree.Bool || highest == tree.Int:
		return commonInteger(args, whole)
	case unsigned:
		return tree.UnsignedInt()
	case highest == tree.Decimal:
		return tree.DecimalOf(whole, scale, held-scale)
	case same && first.Kind.IsTemporal():
		return tree.TemporalOf(first.Kind, scale)
	case same && first.Kind == tree.JSON:
		return documentOf(args...)
	case same && first.Kind != tree.Text && first.Kind != tree.Double:
		return tree.Of(first.Kind)
	case all(tree.Kind.IsNumber):
		return fixedDouble(0, types...)
	case all(tree.Kind.IsTemporal):
		return tree.TemporalOf(tree.Datetime, scale)
	case !all(func(kind tree.Kind) bool { return kind != tree.Binary }):
		return binaryType
	}
	return collated(args...)
}

// unify converts all the expressions to their common type.
func (e *Env) unify(args ...tree.Expr) ([]tree.Expr, tree.Type) {
	t := Common(args...)
	return mapped(args, func(x tree.Expr) tree.Expr { return e.Convert(x, t) }), t
}

func mapped(args []tree.Expr, change func(tree.Expr) tree.Expr) []tree.Expr {
	changed := make([]tree.Expr, len(args))
	for i, arg := range args {
		changed[i] = change(arg)
	}
	return changed
}

// computed keeps a TIME column from being compared as one, which MySQL does only where it stands bare.
func computed(x tree.Expr) tree.Expr {
	if isTimeColumn(x) {
		return call("same", x.Type(), x)
	}
	return x
}
