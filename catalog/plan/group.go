package plan

import (
	"slices"

	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog/plan/funcs"
	"tarn/catalog/plan/tree"
)

func (s *selection) groupBy() {
	s.in, s.rollup = inWhere, slices.ContainsFunc(s.clauses.GroupBy, isRollup)
	for _, e := range s.clauses.GroupBy {
		if isRollup(e) {
			continue
		}
		value := s.position(withoutParentheses(e), "group statement")
		if value == nil {
			value = s.expr(e)
		}
		s.checkPlacement(value)
		if s.groupAt(value) < 0 {
			s.groups = append(s.groups, value)
		} else if s.rollup {
			funcs.Refuse("WITH ROLLUP over a repeated expression")
		}
	}
}

func isRollup(e ast.Expr) bool {
	f, ok := e.(*ast.FuncExpr)
	return ok && f.Name.Lowered() == markRollup
}

func (s *selection) groupAt(e tree.Expr) int {
	return slices.IndexFunc(s.groups, func(group tree.Expr) bool { return tree.Equal(group, e) })
}

// within lowers something as part of another clause.
func within[T any](s *selection, in clause, lower func() T) T {
	defer func(outer clause) { s.in = outer }(s.in)
	s.in = in
	return lower()
}

// aggregateCall lowers a call of an aggregate function without OVER.
func (s *selection) aggregateCall(use funcs.Use, args ast.SelectExprs, order ast.OrderBy) tree.Expr {
	if s.in == inWhere {
		funcs.MisplacedGroup.Fail("Invalid use of group function")
	}
	use.Args = within(s, inWhere, func() []tree.Expr { return s.arguments(use.Name, args) })
	use.Order = within(s, inWhere, func() []tree.SortKey { return s.sortKeys(order, use.Args) })
	var reads []*tree.Column
	for _, arg := range use.Args {
		reads = append(reads, tree.Reads(arg)...)
	}
	if len(reads) > 0 && !slices.ContainsFunc(reads, func(column *tree.Column) bool { return slices.Contains(s.from, column) }) {
		funcs.Refuse("an aggregate of an outer query's columns")
	}
	use.Add = func(r *tree.Reduction) *tree.Column { return s.addReduction(&s.aggregates, r) }
	if use.Name != "grouping" {
		return s.Reduce(use)
	}
	var bits tree.Expr = funcs.Constant(0)
	for _, arg := range use.Args {
		bits = s.Arithmetic("+", s.Arithmetic("*", bits, funcs.Constant(2)), s.rolledUp(arg))
	}
	return bits
}

// rolledUp is 1 in the rows of a rollup that total over a grouping expression.
func (s *selection) rolledUp(group tree.Expr) tree.Expr {
	r := &tree.Reduction{Column: &tree.Column{Of: tree.IntOf(1)}, Name: "grouping", Args: []tree.Expr{funcs.Key(group)}}
	return s.addReduction(&s.aggregates, r)
}

// addReduction adds r to a list unless its like is there, and returns the column to read.
func (s *selection) addReduction(list *[]*tree.Reduction, r *tree.Reduction) *tree.Column {
	for _, other := range *list {
		if other.Name == r.Name && other.Distinct == r.Distinct && other.Over == r.Over && other.Column.Of == r.Column.Of &&
			len(other.Order)+len(r.Order) == 0 && slices.EqualFunc(other.Args, r.Args, tree.Equal) {
			return other.Column
		}
	}
	r.Column = s.newColumn(r.Column.Of, r.Name)
	*list = append(*list, r)
	return r.Column
}

// anyOf makes an aggregate yield one of a group's values in a column.
func anyOf(value tree.Expr, column *tree.Column) *tree.Reduction {
	return &tree.Reduction{Column: column, Name: "first", Args: []tree.Expr{value}}
}

// addKey groups by a value, and returns the column that has it. A column keeps its identity, so that subqueries can read it.
func (l *lowerer) addKey(node *tree.Aggregate, value tree.Expr) *tree.Column {
	column, ok := value.(*tree.Column)
	if !ok {
		column = l.newColumn(value.Type(), "")
	}
	if key := funcs.Key(value); key != value {
		node.Keys, node.Reductions = append(node.Keys, l.define(key, "")), append(node.Reductions, anyOf(value, column))
	} else {
		node.Keys = append(node.Keys, tree.Definition{Column: column, Value: value})
	}
	return column
}

// distinct drops repeated rows.
func (l *lowerer) distinct(input tree.Node) tree.Node {
	node, values := &tree.Aggregate{Input: input}, columnValues(input)
	for _, value := range values {
		l.addKey(node, value)
	}
	if len(node.Reductions) == 0 {
		return node
	}
	project := &tree.Project{Input: node}
	for _, column := range input.Columns() {
		project.Outputs = append(project.Outputs, l.define(column, column.Name))
	}
	return project
}

// aggregate groups the input, and restates everything that is evaluated afterwards in terms of the groups.
func (s *selection) aggregate(input tree.Node, having *tree.Expr, order *[]tree.SortKey) tree.Node {
	node := &tree.Aggregate{Input: input, Rollup: s.rollup}
	s.addsNulls = s.addsNulls || s.rollup || len(s.groups) == 0
	if s.rollup && len(*order) == 0 && !s.clauses.QueryOpts.Distinct { // MySQL gives each total after the groups that it covers
		for _, group := range s.groups {
			*order = append(*order, tree.SortKey{Value: s.rolledUp(group)}, tree.SortKey{Value: group})
		}
	}
	values := make([]tree.Expr, len(s.groups))
	for i, group := range s.groups {
		if values[i] = s.addKey(node, group); s.rollup && values[i] != tree.Expr(node.Keys[i].Column) {
			values[i] = s.Convert(s.Case(s.rolledUp(group), funcs.Constant(nil), values[i]), group.Type())
		}
	}
	for _, r := range s.aggregates {
		isKey := func(key tree.Definition) bool { return tree.Equal(key.Value, r.Args[0]) }
		if r.Name == "grouping" && (!s.rollup || !slices.ContainsFunc(node.Keys, isKey)) {
			funcs.MisplacedGroup.Fail("GROUPING needs WITH ROLLUP, and arguments that are in GROUP BY")
		}
	}
	node.Reductions = append(node.Reductions, s.aggregates...)

	var regroup func(e tree.Expr, checked bool) tree.Expr
	regroup = func(e tree.Expr, checked bool) tree.Expr {
		return tree.Replace(e, func(e tree.Expr) tree.Expr {
			if _, constant := e.(*tree.Literal); !constant && s.groupAt(e) >= 0 || slices.Contains(s.groups, e) {
				return values[s.groupAt(e)]
			}
			switch e := e.(type) {
			case *tree.Column:
				s.carry(node, checked, e)
			case *tree.Subquery:
				s.carry(node, checked, e.Outer...)
			case *tree.Call:
				if e.Name == "any_value" {
					return regroup(e.Args[0], false)
				}
			}
			return nil
		})
	}
	checked := s.session.hasMode("ONLY_FULL_GROUP_BY")
	for _, e := range s.afterGrouping(having, *order) {
		*e = regroup(*e, checked)
	}
	return node
}

// afterGrouping returns the places of the expressions that are evaluated for each group.
func (s *selection) afterGrouping(having *tree.Expr, order []tree.SortKey) []*tree.Expr {
	var places []*tree.Expr
	addKeys := func(keys []tree.SortKey) {
		for i := range keys {
			places = append(places, &keys[i].Value)
		}
	}
	addAll := func(values []tree.Expr) {
		for i := range values {
			places = append(places, &values[i])
		}
	}
	for i := range s.items {
		places = append(places, &s.items[i].value)
	}
	if *having != nil {
		places = append(places, having)
	}
	addKeys(order)
	for _, window := range s.windows {
		over := tree.Over{Partition: slices.Clone(window.Over.Partition), Order: slices.Clone(window.Over.Order), Frame: window.Over.Frame}
		window.Over, window.Args = &over, slices.Clone(window.Args) // these may be shared, and must be restated once
		addAll(window.Args)
		addAll(over.Partition)
		addKeys(over.Order)
	}
	return places
}

// carry makes the aggregate yield columns of its input. If checked, each must have one value in a group.
func (s *selection) carry(node *tree.Aggregate, checked bool, columns ...*tree.Column) {
	for _, column := range columns {
		isKey := slices.ContainsFunc(node.Keys, func(key tree.Definition) bool { return key.Column == column })
		if isKey || !slices.Contains(s.from, column) {
			continue
		}
		switch {
		case !checked || !s.rollup && determines(node.Input, s.groups, column):
		case len(s.groups) == 0:
			funcs.MixedGroup.Fail("In aggregated query without GROUP BY, an expression contains nonaggregated column '%s'; "+
				"this is incompatible with sql_mode=only_full_group_by", column.Name)
		default:
			funcs.NotGrouped.Fail("An expression is not in GROUP BY clause and contains nonaggregated column '%s' which is not "+
				"functionally dependent on columns in GROUP BY clause; this is incompatible with sql_mode=only_full_group_by", column.Name)
		}
		if !slices.Contains(node.Columns(), column) {
			node.Reductions = append(node.Reductions, anyOf(column, column))
		}
	}
}
