package plan

import (
	"slices"
	"strings"

	gms "github.com/dolthub/go-mysql-server/sql/plan"
	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog/plan/funcs"
	"tarn/catalog/plan/tree"
)

var opposites = map[string]string{"=": "<>", "<>": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}

// filter lowers a WHERE or HAVING clause, where false and NULL need not be told apart.
func (s *selection) filter(e ast.Expr) tree.Expr {
	var conditions []tree.Expr
	for _, conjunct := range conjuncts(e) {
		if in, ok := withoutParentheses(conjunct).(*ast.ComparisonExpr); ok && in.Operator == ast.InStr {
			if query, ok := in.Right.(*ast.Subquery); ok {
				conditions = append(conditions, s.quantified("=", s.row(in.Left), query, true))
				continue
			}
		}
		conditions = append(conditions, s.expr(conjunct))
	}
	return s.Logic("and", conditions...)
}

func (s *selection) comparison(e *ast.ComparisonExpr) tree.Expr {
	operator := strings.ToLower(e.Operator)
	switch operator {
	case ast.InStr, ast.NotInStr:
		return s.negatedIf(operator, s.membership(s.row(e.Left), e.Right))
	case ast.RegexpStr, ast.NotRegexpStr:
		return s.negatedIf(operator, s.Function("regexp_like", s.expr(e.Left), s.expr(e.Right)))
	case ast.LikeStr, ast.NotLikeStr:
		var escape tree.Expr = funcs.Constant(`\`)
		if e.Escape != nil {
			escape = s.expr(e.Escape)
		}
		return s.negatedIf(operator, s.Like(s.expr(e.Left), s.expr(e.Right), escape))
	case ast.NotEqualStr:
		operator = "<>"
	}
	opposite, ok := opposites[operator]
	if !ok && operator != ast.NullSafeEqualStr {
		funcs.Refuse("the operator %s", operator)
	}
	if f, isCall := e.Right.(*ast.FuncExpr); ok && isCall && len(f.Exprs) == 1 {
		switch f.Name.Lowered() {
		case markMember:
			return s.MemberOf(s.expr(e.Left), s.expr(argumentsOf(f.Exprs)[0]))
		case markAny:
			return s.quantified(operator, s.row(e.Left), argumentsOf(f.Exprs)[0], false)
		case markAll:
			return s.Not(s.quantified(opposite, s.row(e.Left), argumentsOf(f.Exprs)[0], false))
		}
	}
	return s.CompareRows(operator, s.row(e.Left), s.row(e.Right))
}

// membership is left IN right.
func (s *selection) membership(left []tree.Expr, right ast.Expr) tree.Expr {
	list, ok := right.(ast.ValTuple)
	if !ok {
		return s.quantified("=", left, right, false)
	}
	if len(left) == 1 {
		return s.In(left[0], s.exprs(list))
	}
	tests := make([]tree.Expr, len(list))
	for i, item := range list {
		tests[i] = s.CompareRows("=", left, s.row(item))
	}
	return s.Logic("or", tests...)
}

// row lowers an operand that may have several columns.
func (s *selection) row(e ast.Expr) []tree.Expr {
	switch e := withoutParentheses(e).(type) {
	case ast.ValTuple:
		return s.exprs(e)
	case *ast.Subquery:
		var values []tree.Expr
		for width := 1; len(values) < width; {
			values = append(values, s.subquery(e, tree.Scalar, func(q *tree.Subquery) {
				columns := q.Input.Columns()
				if width, q.Of = len(columns), columns[len(values)].Of; width > 1 {
					q.Input = s.project(q.Input, columns[len(values)])
				}
			}))
		}
		return values
	}
	return []tree.Expr{s.expr(e)}
}

func single(row []tree.Expr) tree.Expr {
	if len(row) != 1 {
		funcs.OperandColumns.Fail("Operand should contain 1 column(s)")
	}
	return row[0]
}

// subquery lowers a nested query, which complete then turns into a value.
func (s *selection) subquery(e ast.Expr, kind tree.SubqueryKind, complete func(*tree.Subquery)) *tree.Subquery {
	var bound *gms.Subquery
	if query, ok := withoutParentheses(e).(*ast.Subquery); ok {
		bound, _ = s.resolved.bound[query].(*gms.Subquery)
	}
	if bound == nil {
		funcs.Syntax.Fail("IN, ANY and ALL need a subquery here")
	}
	lastOuter, firstRead := s.columns, len(s.reads)
	_, isSelect := bound.Query.(*gms.Project)
	s.scalar = kind == tree.Scalar && isSelect
	s.testsBySubquery = s.testsBySubquery || kind != tree.Scalar
	q := &tree.Subquery{Of: tree.Of(tree.Bool), Kind: kind, Input: s.relation(bound.Query)}
	for _, column := range s.reads[firstRead:] {
		if column.ID <= lastOuter && !slices.Contains(q.Outer, column) {
			q.Outer = append(q.Outer, column)
		}
	}
	complete(q)
	return q
}

// quantified is left <operator> ANY (query). If onlyTruth, it may give false for NULL.
func (s *selection) quantified(operator string, left []tree.Expr, query ast.Expr, onlyTruth bool) tree.Expr {
	if len(left) == 1 {
		return s.subquery(query, tree.Any, func(q *tree.Subquery) {
			column := single(columnValues(q.Input))
			value, compared := s.Comparable(left[0], column)
			if q.Left, q.Compare = value, operator; compared != column {
				q.Input = s.project(q.Input, compared)
			}
		})
	}
	// DuckDB's comparison of rows treats NULL as a value, so ask whether some row compares true, or failing that unknown.
	some := func(test func(tree.Expr) tree.Expr) tree.Expr {
		return s.subquery(query, tree.Exists, func(q *tree.Subquery) {
			q.Input = &tree.Filter{Input: q.Input, Condition: test(s.CompareRows(operator, left, columnValues(q.Input)))}
			for _, value := range left {
				q.Outer = append(q.Outer, tree.Reads(value)...)
			}
		})
	}
	matched := some(s.Condition)
	if onlyTruth {
		return matched
	}
	unknown := some(func(comparison tree.Expr) tree.Expr { return s.Function("isnull", comparison) })
	return s.Logic("or", matched, s.Logic("and", unknown, funcs.Constant(nil)))
}
