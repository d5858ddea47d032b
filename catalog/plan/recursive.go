package plan

import (
	"fmt"
	"slices"
	"strings"

	gms "github.com/dolthub/go-mysql-server/sql/plan"

	"tarn/catalog/plan/funcs"
	"tarn/catalog/plan/tree"
)

// recursion is a recursive common table expression whose step is being lowered.
type recursion struct {
	name string
	node *tree.Recursive
	// alias and columns describe the latest reference to it.
	alias   string
	columns []*tree.Column
	// round is the column of that reference that counts rounds, until its SELECT takes it.
	round *tree.Column
}

// recursive gives the columns the types of the anchor's. A hidden last column counts rounds, to stop a recursion that runs away.
func (l *lowerer) recursive(n *gms.RecursiveCte) tree.Node {
	anchor := l.relation(n.Left())
	node := &tree.Recursive{All: !n.Union().Distinct}
	values := columnValues(anchor)
	visible := len(values)
	for i, value := range values {
		values[i] = l.Fixed(value)
		if !node.All && funcs.Key(values[i]) != values[i] {
			funcs.Refuse("a recursive UNION of JSON or collated text")
		}
	}
	values = append(values, funcs.Tally(funcs.Constant(0)))
	node.Anchor = l.project(anchor, values...)
	for i, column := range node.Anchor.Columns() {
		node.Outputs = append(node.Outputs, l.newColumn(column.Of, column.Name))
		if i < len(n.ColumnNames) {
			node.Outputs[i].Name = n.ColumnNames[i]
		}
	}
	l.recursions = append(l.recursions, &recursion{name: n.Name(), node: node})
	node.Step = l.conform(l.relation(n.Right()), node.Outputs)
	l.recursions = l.recursions[:len(l.recursions)-1]
	var rows tree.Node = &tree.Filter{Input: node, Condition: l.Condition(l.withinDepth(node.Outputs[visible], funcs.Constant(1)))}
	if union := n.Union(); union.Limit != nil {
		count, _ := funcs.ValueOf[int64](l.constant(union.Limit))
		rows = &tree.Limit{Input: rows, Count: count}
	}
	return l.project(rows, columnValues(node)[:visible]...)
}

func (l *lowerer) previous(table *gms.RecursiveTable, alias string) tree.Node {
	if len(l.recursions) == 0 || !strings.EqualFold(l.recursions[len(l.recursions)-1].name, table.Name()) {
		funcs.Refuse("this reference to the recursive table %s", table.Name())
	}
	r := l.recursions[len(l.recursions)-1]
	r.alias, r.columns = alias, nil
	for _, column := range r.node.Outputs {
		r.columns = append(r.columns, l.newColumn(column.Of, column.Name))
	}
	r.round = r.columns[len(r.columns)-1]
	return &tree.Previous{Of: r.node, Outputs: r.columns}
}

func (l *lowerer) previousColumn(table, name string) *tree.Column {
	for _, r := range slices.Backward(l.recursions) {
		at := slices.IndexFunc(r.columns, func(column *tree.Column) bool { return strings.EqualFold(column.Name, name) })
		if at >= 0 && strings.EqualFold(r.alias, table) {
			return r.columns[at]
		}
	}
	return nil
}

// nextRound returns the hidden item that a SELECT must add if from is the step of a recursion, and otherwise nil.
func (l *lowerer) nextRound(from tree.Node) tree.Expr {
	if len(l.recursions) == 0 {
		return nil
	}
	round := l.recursions[len(l.recursions)-1].round
	if !slices.Contains(from.Columns(), round) {
		return nil
	}
	return funcs.Tally(l.withinDepth(round, l.Arithmetic("+", funcs.Tallied(round), funcs.Constant(1))))
}

// withinDepth is value, or a failure in a row of a round past cte_max_recursion_depth.
func (l *lowerer) withinDepth(round *tree.Column, value tree.Expr) tree.Expr {
	most := l.session.number("cte_max_recursion_depth")
	message := fmt.Sprintf("Recursive query aborted after %d iterations. Try increasing @@cte_max_recursion_depth to a larger value.", most+1)
	return l.Case(l.Compare("<", funcs.Tallied(round), funcs.Constant(most)), value, funcs.Failure(value.Type(), message))
}
