package plan

import (
	"github.com/dolthub/go-mysql-server/sql"
	"github.com/dolthub/go-mysql-server/sql/expression"
	gms "github.com/dolthub/go-mysql-server/sql/plan"

	"tarn/catalog/plan/funcs"
	"tarn/catalog/plan/tree"
)

func (l *lowerer) join(n *gms.JoinNode) tree.Node {
	join := &tree.Join{Left: l.relation(n.Left()), Right: l.relation(n.Right())}
	switch n.Op {
	case gms.JoinTypeCross, gms.JoinTypeInner:
	case gms.JoinTypeLateralCross, gms.JoinTypeLateralInner:
		join.Lateral = true
	case gms.JoinTypeLeftOuter:
		join.Kind = tree.Left
	case gms.JoinTypeLateralLeft:
		join.Kind, join.Lateral = tree.Left, true
	case gms.JoinTypeFullOuter:
		join.Kind = tree.Full
	default:
		funcs.Refuse("the join type %s", n.Op)
	}
	l.addsNulls = l.addsNulls || join.Kind != tree.Inner
	if n.Filter == nil { // Prepare gives every other join a condition, and the binder forgets whether this one was outer
		funcs.Refuse("a NATURAL join of tables that have no column in common")
	}
	join.On = l.joinCondition(join, n.Filter)
	if always, _ := funcs.ValueOf[int64](join.On); always == 1 {
		join.On = nil
	}
	if join.Kind == tree.Inner {
		l.addBounds(join.Left, join.On)
	}
	if join.Kind != tree.Full {
		l.addBounds(join.Right, join.On)
	}
	return join
}

// joinCondition lowers an ON clause, or the equalities that the binder made of USING.
func (l *lowerer) joinCondition(join *tree.Join, condition sql.Expression) tree.Expr {
	switch e := condition.(type) {
	case *expression.And:
		return l.Logic("and", l.joinCondition(join, e.Left()), l.joinCondition(join, e.Right()))
	case *expression.Equals:
		return l.Compare("=", l.joinCondition(join, e.Left()), l.joinCondition(join, e.Right()))
	case *expression.GetField:
		column := l.column(e)
		l.merged[join] = append(l.merged[join], column)
		return column
	}
	return l.Condition(l.standalone(condition))
}
