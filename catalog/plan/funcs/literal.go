package funcs

import (
	"math"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"

	"tarn/catalog/plan/scalar"
	"tarn/catalog/plan/tree"
	"tarn/storage/batch"
)

// Constant returns the literal for nil, a bool, an int, an int64, a float64, a string or bytes.
func Constant(value any) *tree.Literal {
	switch v := value.(type) {
	case bool:
		if v {
			return &tree.Literal{Of: boolType, Value: int64(1)}
		}
		return &tree.Literal{Of: boolType, Value: int64(0)}
	case int:
		return Constant(int64(v))
	case int64:
		return &tree.Literal{Of: tree.IntOf(len(strings.TrimPrefix(strconv.FormatInt(v, 10), "-"))), Value: v}
	case float64:
		return &tree.Literal{Of: doubleType, Value: v}
	case string:
		if utf8.ValidString(v) {
			return &tree.Literal{Of: textType, Value: v}
		}
		return &tree.Literal{Of: binaryType, Value: v}
	case []byte:
		return &tree.Literal{Of: binaryType, Value: string(v)}
	}
	return &tree.Literal{}
}

// NumberLiteral returns the literal that a number's text stands for, or false if it has too many digits.
func NumberLiteral(text string) (*tree.Literal, bool) {
	if value, err := strconv.ParseInt(text, 10, 64); err == nil {
		return Constant(value), true
	}
	if value, err := strconv.ParseUint(text, 10, 64); err == nil {
		return &tree.Literal{Of: tree.UnsignedInt(), Value: new(big.Int).SetUint64(value)}, true
	}
	if strings.ContainsAny(text, "eE") {
		value, err := strconv.ParseFloat(text, 64)
		return Constant(value), err == nil
	}
	whole, fraction, _ := strings.Cut(strings.TrimLeft(text, "+-0"), ".")
	if len(whole)+len(fraction) > tree.MaxDigits {
		return nil, false
	}
	return &tree.Literal{Of: tree.DecimalOf(max(len(whole), 1), len(fraction), 0), Value: scalar.Unscaled(text, len(fraction))}, true
}

func null(t tree.Type) tree.Expr { return &tree.Literal{Of: t} }

// ValueOf returns the value of a literal that is not NULL.
func ValueOf[T any](e tree.Expr) (value T, ok bool) {
	if literal, isLiteral := e.(*tree.Literal); isLiteral {
		value, ok = literal.Value.(T)
	}
	return value, ok
}

func isLiteral(e tree.Expr) bool {
	_, ok := e.(*tree.Literal)
	return ok
}

// isConstant reports whether e has one value whatever the tables hold.
func isConstant(e tree.Expr) bool {
	return !tree.Holds(e, func(part tree.Expr) bool {
		_, isCall := part.(*tree.Call)
		return isDraw(part) || !isCall && !isLiteral(part)
	})
}

func isNull(e tree.Expr) bool {
	_, hasValue := ValueOf[any](e)
	return e.Type().Kind == tree.Null || isLiteral(e) && !hasValue
}

// unscaledOf returns the digits of an exact literal.
func unscaledOf(e tree.Expr) (*big.Int, bool) {
	if value, ok := ValueOf[int64](e); ok {
		return big.NewInt(value), e.Type().Kind.IsExact()
	}
	return ValueOf[*big.Int](e)
}

// exactly returns an exact literal as another exact type, if that loses nothing.
func exactly(e tree.Expr, to tree.Type) (tree.Expr, bool) {
	digits, ok := unscaledOf(e)
	if !ok {
		return nil, false
	}
	value, lost := new(big.Int).Mul(digits, scalar.Pow10(to.Held())), new(big.Int)
	value.QuoRem(value, scalar.Pow10(e.Type().Held()), lost)
	switch {
	case lost.Sign() != 0:
		return nil, false
	case to.Kind == tree.Decimal:
		return &tree.Literal{Of: to, Value: value}, value.CmpAbs(scalar.Pow10(to.Digits())) < 0
	case to.Kind == tree.Bool:
		return Constant(value.Sign() != 0), value.IsUint64() && value.Uint64() <= 1
	}
	return Constant(value.Int64()), value.IsInt64()
}

// Cell returns a literal that is not NULL as a column of one cell. The type must hold it as it is.
func Cell(literal *tree.Literal, t batch.Type) batch.Column {
	cell := batch.Column{Type: t}
	switch value := literal.Value.(type) {
	case int64:
		cell.AppendWord(value)
	case float64:
		cell.AppendFloat(value)
	case string:
		cell.AppendString(value)
	case *big.Int:
		cell.AppendBigInt(value)
	}
	return cell
}

var goFunctions = func() map[string]scalar.Function {
	byName := map[string]scalar.Function{}
	for _, f := range scalar.Functions() {
		byName[f.Name] = f
	}
	return byName
}()

// goCall calls a function of package scalar: now if its arguments are constant, so that the result can bound a scan.
func goCall(name string, result tree.Type, args ...tree.Expr) tree.Expr {
	const longestFolded = 4096
	f := goFunctions[scalar.Prefix+name]
	cells := make([]batch.Column, len(args))
	for i, arg := range args {
		literal, ok := arg.(*tree.Literal)
		if !ok {
			return call(f.Name, result, args...)
		}
		if literal.Value == nil {
			return null(result)
		}
		cells[i] = Cell(literal, f.Args[i])
	}
	out := batch.Column{Type: f.Result}
	switch err := f.Eval(cells, &out); {
	case err != nil || len(out.Data) > longestFolded: // an error counts only if the call is reached
		return call(f.Name, result, args...)
	case out.States[0] != batch.Present:
		return null(result)
	case f.Result.Kind == batch.Decimal:
		return &tree.Literal{Of: result, Value: out.BigInt(0)}
	case f.Result.Kind == batch.Float64:
		return &tree.Literal{Of: result, Value: math.Float64frombits(uint64(out.Words[0]))}
	case f.Result.InWords():
		return &tree.Literal{Of: result, Value: out.Words[0]}
	}
	return &tree.Literal{Of: result, Value: string(out.Bytes(0))}
}
