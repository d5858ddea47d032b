package plan

import (
	"cmp"
	"encoding/hex"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/dolthub/go-mysql-server/sql/expression"
	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog/plan/funcs"
	"tarn/catalog/plan/tree"
)

// maxDepth bounds the nesting of expressions, well inside what DuckDB parses. Chains of AND and OR count once.
const maxDepth = 200

func (s *selection) expr(e ast.Expr) tree.Expr {
	if s.depth++; s.depth > maxDepth {
		funcs.TooComplex.Fail("An expression is nested more than %d deep", maxDepth)
	}
	value := s.lower(e)
	if s.depth--; s.random {
		funcs.CheckDraws(value)
	}
	return value
}

func (s *selection) lower(e ast.Expr) tree.Expr {
	switch e := e.(type) {
	case *ast.ColName:
		return s.name(e)
	case *ast.SQLVal:
		return s.literal(e)
	case *ast.NullVal:
		return funcs.Constant(nil)
	case ast.BoolVal:
		return funcs.Constant(bool(e))
	case *ast.ParenExpr:
		return s.expr(e.Expr)
	case *ast.AndExpr:
		return s.Logic("and", s.exprs(conjuncts(e))...)
	case *ast.OrExpr:
		return s.Logic("or", s.exprs(disjuncts(e))...)
	case *ast.XorExpr:
		return s.Compare("<>", s.Condition(s.expr(e.Left)), s.Condition(s.expr(e.Right)))
	case *ast.NotExpr:
		return s.Not(s.expr(e.Expr))
	case *ast.IsExpr:
		return s.is(e)
	case *ast.ComparisonExpr:
		return s.comparison(e)
	case *ast.RangeCond:
		return s.negatedIf(e.Operator, s.Between(s.expr(e.Left), s.expr(e.From), s.expr(e.To)))
	case *ast.UnaryExpr:
		return s.unary(e)
	case *ast.BinaryExpr:
		return s.binary(e)
	case *ast.CaseExpr:
		return s.caseOf(e)
	case *ast.Subquery, ast.ValTuple:
		return single(s.row(e))
	case *ast.ExistsExpr:
		return s.subquery(e.Subquery, tree.Exists, func(*tree.Subquery) {})
	case *ast.CollateExpr:
		return s.Collate(s.expr(e.Expr), strings.ToLower(e.Collation))
	case *ast.ConvertExpr:
		return s.cast(s.expr(e.Expr), e.Type)
	case *ast.ConvertUsingExpr:
		return s.cast(s.expr(e.Expr), &ast.ConvertType{Type: "char", Charset: e.Type})
	case *ast.CharExpr:
		return s.cast(s.Function("char", s.exprs(argumentsOf(e.Exprs))...), &ast.ConvertType{Type: "char", Charset: cmp.Or(e.Type, "binary")})
	case *ast.TrimExpr:
		return s.Trim(s.expr(e.Str), s.expr(e.Pattern), e.Dir != ast.Trailing, e.Dir != ast.Leading)
	case *ast.ExtractFuncExpr:
		return s.Extract(strings.ToLower(e.Unit), s.expr(e.Expr))
	case *ast.TimestampFuncExpr:
		unit := strings.TrimPrefix(strings.ToLower(e.Unit), "sql_tsi_")
		if e.Name == "timestampadd" {
			return s.AddInterval(s.expr(e.Expr2), s.expr(e.Expr1), unit, 1)
		}
		return s.Difference(unit, s.expr(e.Expr1), s.expr(e.Expr2))
	case *ast.GroupConcatExpr:
		use := funcs.Use{Name: "group_concat", Distinct: e.Distinct != "", Separator: e.Separator.SeparatorString}
		if e.Separator.DefaultSeparator {
			use.Separator = ","
		}
		return s.aggregateCall(use, e.Exprs, e.OrderBy)
	case *ast.FuncExpr:
		return s.call(e)
	}
	funcs.Refuse("%s", asWritten(ast.String(e)))
	return nil
}

func (s *selection) exprs(all []ast.Expr) []tree.Expr {
	values := make([]tree.Expr, len(all))
	for i, e := range all {
		values[i] = s.expr(e)
	}
	return values
}

// chain flattens a run of one left-associative operator.
func chain(e ast.Expr, split func(ast.Expr) (left, right ast.Expr)) []ast.Expr {
	var operands []ast.Expr
	for left, right := split(withoutParentheses(e)); left != nil; left, right = split(withoutParentheses(e)) {
		e, operands = left, append(operands, right)
	}
	operands = append(operands, e)
	slices.Reverse(operands)
	return operands
}

func conjuncts(e ast.Expr) []ast.Expr {
	return chain(e, func(e ast.Expr) (left, right ast.Expr) {
		if and, ok := e.(*ast.AndExpr); ok {
			return and.Left, and.Right
		}
		return nil, nil
	})
}

func disjuncts(e ast.Expr) []ast.Expr {
	return chain(e, func(e ast.Expr) (left, right ast.Expr) {
		if or, ok := e.(*ast.OrExpr); ok {
			return or.Left, or.Right
		}
		return nil, nil
	})
}

func (s *selection) name(name *ast.ColName) tree.Expr {
	switch bound := s.resolved.bound[name].(type) {
	case nil:
		return s.columnOrItem(name.Name.String())
	case *expression.GetField:
		return s.column(bound)
	default:
		if !IsVariable(name) { // the binder falls back on a system variable of the same name
			funcs.UnknownColumn.Fail("Unknown column '%s'", name.Name.String())
		}
		s.readsVariables = true
		return s.constant(bound)
	}
}

func (s *selection) literal(v *ast.SQLVal) tree.Expr {
	text := string(v.Val)
	var bytes []byte
	switch v.Type {
	case ast.StrVal:
		return funcs.Constant(text)
	case ast.IntVal, ast.FloatVal:
		return number(text)
	case ast.ValArg:
		return s.constant(s.resolved.bound[v])
	case ast.BitVal:
		bits, _ := new(big.Int).SetString("0"+text, 2)
		bytes = bits.FillBytes(make([]byte, (len(text)+7)/8))
	default:
		digits := strings.TrimPrefix(strings.ToLower(text), "0x")
		bytes, _ = hex.DecodeString(strings.Repeat("0", len(digits)%2) + digits) // the lexer has checked them
	}
	return &tree.Literal{Of: tree.Type{Kind: tree.Binary, Hex: true}, Value: string(bytes)}
}

// negatedIf negates a condition if its operator has NOT in it.
func (s *selection) negatedIf(operator string, condition tree.Expr) tree.Expr {
	if slices.Contains(strings.Fields(strings.ToLower(operator)), "not") {
		return s.Not(condition)
	}
	return condition
}

func (s *selection) is(e *ast.IsExpr) tree.Expr {
	operator, value := strings.ToLower(e.Operator), s.expr(e.Expr)
	if strings.HasSuffix(operator, "null") {
		return s.negatedIf(operator, s.Function("isnull", value))
	}
	return s.negatedIf(operator, s.Compare("<=>", s.Condition(value), funcs.Constant(strings.HasSuffix(operator, "true"))))
}

func (s *selection) unary(e *ast.UnaryExpr) tree.Expr {
	value := s.expr(e.Expr)
	switch operator := strings.ToLower(strings.TrimSpace(e.Operator)); operator {
	case "+":
		return value
	case "-":
		return s.Negate(value)
	case "!":
		return s.Not(value)
	case "~":
		return s.Invert(value)
	default: // BINARY, or a character set's introducer
		return s.cast(value, &ast.ConvertType{Type: "char", Charset: strings.TrimPrefix(operator, "_")})
	}
}

func (s *selection) binary(e *ast.BinaryExpr) tree.Expr {
	operator := strings.ToLower(e.Operator)
	if interval, ok := e.Right.(*ast.IntervalExpr); ok && (operator == "+" || operator == "-") {
		return s.shift(e.Left, interval, operator == "-")
	}
	if interval, ok := e.Left.(*ast.IntervalExpr); ok && operator == "+" {
		return s.shift(e.Right, interval, false)
	}
	left, right := s.expr(e.Left), s.expr(e.Right)
	switch operator {
	case ast.JSONExtractOp:
		return s.Function("json_extract", left, right)
	case ast.JSONUnquoteExtractOp:
		return s.Function("json_unquote", s.Function("json_extract", left, right))
	case "+", "-", "*", "/", "%", "div", "&", "|", "^", "<<", ">>":
	default:
		funcs.Refuse("the operator %s", operator)
	}
	return s.Arithmetic(operator, left, right)
}

func (s *selection) shift(start ast.Expr, interval *ast.IntervalExpr, back bool) tree.Expr {
	sign := int64(1)
	if back {
		sign = -1
	}
	return s.AddInterval(s.expr(start), s.expr(interval.Expr), strings.ToLower(interval.Unit), sign)
}

func (s *selection) caseOf(e *ast.CaseExpr) tree.Expr {
	var subject tree.Expr
	if e.Expr != nil {
		if subject = s.expr(e.Expr); subject.Type().Kind == tree.JSON { // CASE, unlike =, compares its text
			subject = s.Text(subject)
		}
	}
	var args []tree.Expr
	for _, branch := range e.Whens {
		condition := s.expr(branch.Cond)
		if subject != nil {
			condition = s.Compare("=", subject, condition)
		}
		args = append(args, condition, s.expr(branch.Val))
	}
	if e.Else == nil {
		return s.Case(append(args, funcs.Constant(nil))...)
	}
	return s.Case(append(args, s.expr(e.Else))...)
}

func (s *selection) cast(value tree.Expr, to *ast.ConvertType) tree.Expr {
	name := strings.ToLower(to.Type)
	switch charset := strings.ToLower(to.Charset); charset {
	case "", "utf8mb4", "utf8mb3", "utf8":
	case "binary":
		name = charset
	default:
		funcs.Refuse("character set %s", charset)
	}
	return s.Cast(value, name, size(to.Length, -1), size(to.Scale, 0))
}

func size(written *ast.SQLVal, absent int) int {
	if written == nil {
		return absent
	}
	value, _ := strconv.Atoi(string(written.Val)) // overflow clamps
	return value
}

func (s *selection) arguments(function string, list ast.SelectExprs) []tree.Expr {
	if len(list) == 1 && function == "count" {
		if star, ok := list[0].(*ast.StarExpr); ok && star.TableName.IsEmpty() {
			return nil
		}
	}
	return s.exprs(argumentsOf(list))
}

func argumentsOf(list ast.SelectExprs) []ast.Expr {
	args := make([]ast.Expr, len(list))
	for i, arg := range list {
		plain, ok := arg.(*ast.AliasedExpr)
		if !ok {
			funcs.Syntax.Fail("* cannot be a function's argument")
		}
		args[i] = plain.Expr
	}
	return args
}

func (s *selection) call(f *ast.FuncExpr) tree.Expr {
	name := f.Name.Lowered()
	use := funcs.Use{Name: name, Distinct: f.Distinct}
	switch {
	case !f.Qualifier.IsEmpty():
		funcs.Refuse("the stored function %s.%s", f.Qualifier.String(), f.Name.String())
	case f.Over != nil && funcs.IsReduction(name):
		return s.windowCall(use, f)
	case funcs.NeedsWindow(name):
		funcs.Syntax.Fail("%s needs an OVER clause", strings.ToUpper(name))
	case f.Over == nil && (funcs.IsReduction(name) || name == "grouping"):
		return s.aggregateCall(use, f.Exprs, nil)
	case f.Over != nil || f.Distinct:
		funcs.Refuse("%s with OVER or DISTINCT", strings.ToUpper(name))
	}
	args := argumentsOf(f.Exprs)
	if value := s.session.function(name); value != nil && len(args) == 0 {
		s.Varies = true
		return value
	}
	switch {
	case len(args) == 0 && name == "row_count":
		s.readsVariables = true
		return funcs.Constant(s.changed)
	case len(args) == 2 && slices.Contains([]string{"date_add", "adddate", "date_sub", "subdate"}, name):
		interval, ok := args[1].(*ast.IntervalExpr)
		if !ok {
			interval = &ast.IntervalExpr{Expr: args[1], Unit: "day"}
		}
		return s.shift(args[0], interval, strings.Contains(name, "sub"))
	case len(args) == 2 && name == markLiteral:
		kind, _ := funcs.ValueOf[string](s.expr(args[0]))
		text, _ := funcs.ValueOf[string](s.expr(args[1]))
		if known, ok := map[string]tree.Kind{"date": tree.Date, "time": tree.Time, "timestamp": tree.Datetime}[kind]; ok {
			return s.TemporalLiteral(known, text)
		}
	case len(args) == 3 && name == "json_value":
		if returning, ok := args[2].(*ast.ConvertExpr); ok {
			return s.JSONAs(s.expr(args[0]), s.expr(args[1]), s.expr(returning).Type(), size(returning.Type.Length, -1), true)
		}
	}
	if name == "rand" || name == "uuid" {
		s.random, s.Varies = true, true
	}
	return s.Function(name, s.exprs(args)...)
}
