package plan

import (
	"slices"

	gms "github.com/dolthub/go-mysql-server/sql/plan"

	"tarn/catalog/plan/funcs"
	"tarn/catalog/plan/tree"
)

func (l *lowerer) setOp(n *gms.SetOp) tree.Node {
	kind := map[int]tree.SetKind{gms.UnionType: tree.Union, gms.IntersectType: tree.Intersect, gms.ExceptType: tree.Except}[n.SetOpType]
	return l.combine(kind, !n.Distinct, l.operands(n))
}

// operands lowers both sides of a set operation, or all the parts of a chain of like unions.
func (l *lowerer) operands(n *gms.SetOp) []tree.Node {
	left := n.Left()
	if casts, ok := left.(*gms.Project); ok {
		left = casts.Child
	}
	if inner, ok := left.(*gms.SetOp); ok && n.SetOpType == gms.UnionType && inner.SetOpType == n.SetOpType && inner.Distinct == n.Distinct {
		return append(l.operands(inner), l.relation(n.Right()))
	}
	return []tree.Node{l.relation(n.Left()), l.relation(n.Right())}
}

func (l *lowerer) combine(kind tree.SetKind, all bool, inputs []tree.Node) tree.Node {
	set, byKeys := &tree.SetOp{Kind: kind, All: all}, false
	rows := make([][]tree.Expr, len(inputs))
	for i, input := range inputs {
		rows[i] = columnValues(input)
	}
	for i, first := range inputs[0].Columns() {
		values := make([]tree.Expr, len(rows))
		for j, row := range rows {
			values[j] = funcs.Settle(row[i])
		}
		column := l.newColumn(funcs.Common(values...), first.Name)
		set.Outputs, byKeys = append(set.Outputs, column), byKeys || funcs.Key(column) != tree.Expr(column)
	}
	for _, input := range inputs {
		set.Inputs = append(set.Inputs, l.conform(input, set.Outputs))
	}
	switch {
	case !byKeys || all && kind == tree.Union:
		return set
	case kind != tree.Union:
		funcs.Refuse("INTERSECT or EXCEPT of JSON or collated text")
	}
	set.All = true
	return l.distinct(set)
}

// conform converts a relation's columns to the types of others.
func (l *lowerer) conform(input tree.Node, to []*tree.Column) tree.Node {
	values := columnValues(input)
	if len(values) != len(to) {
		funcs.DifferentWidths.Fail("The used SELECT statements have a different number of columns")
	}
	converted := slices.Clone(values)
	for i, value := range values {
		if !to[i].Of.Kind.IsNumber() {
			value = funcs.Settle(value)
		}
		converted[i] = l.Convert(value, to[i].Of)
	}
	if slices.Equal(values, converted) {
		return input
	}
	return l.project(input, converted...)
}

func (l *lowerer) values(n *gms.ValueDerivedTable) tree.Node {
	var rows []tree.Node
	for _, tuple := range n.ExpressionTuples {
		values := make([]tree.Expr, len(tuple))
		for i, e := range tuple {
			values[i] = l.standalone(e)
		}
		rows = append(rows, l.project(&tree.OneRow{}, values...))
	}
	return l.combine(tree.Union, true, rows)
}
