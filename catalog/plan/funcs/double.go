package funcs

import (
	"math"

	"tarn/catalog/plan/tree"
)

// finite fails where a computed double has overflowed. It costs nothing where the operands rule that out.
func finite(x tree.Expr) tree.Expr {
	if magnitude(x, magnitudeDepth) <= math.MaxFloat64 {
		return x
	}
	return goCall("finite", x.Type(), x)
}

// magnitudeDepth is how far magnitude looks into an expression, whose subtrees may be shared.
const magnitudeDepth = 4

// magnitude returns a bound on the absolute value of a number.
func magnitude(x tree.Expr, depth int) float64 {
	if value, ok := ValueOf[float64](x); ok {
		return math.Abs(value)
	}
	if x.Type().Kind != tree.Double {
		return math.MaxFloat32 // above any decimal too
	}
	c, ok := x.(*tree.Call)
	if !ok || depth == 0 {
		return math.MaxFloat64
	}
	of := func(arg int) float64 { return min(magnitude(c.Args[arg], depth-1), math.MaxFloat64) } // operands have been checked
	switch c.Name {
	case "cast", "same":
		if c.Args[0].Type().Kind.IsNumber() {
			return of(0)
		}
	case "add", "subtract":
		return of(0) + of(1)
	case "multiply":
		return of(0) * of(1)
	case "divide":
		if divisor, ok := ValueOf[float64](c.Args[1]); ok {
			return of(0) / math.Abs(divisor)
		}
		if whole, ok := c.Args[1].(*tree.Call); ok && whole.Name == "cast" && whole.Args[0].Type().Kind == tree.Int {
			return of(0)
		}
		return math.Inf(1)
	}
	return math.MaxFloat64
}

// fixedDouble returns the double that shows the most places of any of the numbers, if they all show a fixed count.
func fixedDouble(more int, numbers ...tree.Type) tree.Type {
	t := doubleType
	for _, number := range numbers {
		if !number.Kind.IsExact() && number.Places == 0 {
			return doubleType
		}
		t.Places = max(t.Places, number.Scale, number.Places)
	}
	if t.Places += more; t.Places > tree.MaxScale {
		return doubleType
	}
	return t
}

func (e *Env) doubleResult(operator string, x, y tree.Type) tree.Type {
	if operator == "/" {
		return fixedDouble(e.DivisionDigits, x, y)
	}
	return fixedDouble(0, x, y)
}
