package refresh

import (
	"slices"

	"tarn/catalog/plan/tree"
	"tarn/storage/batch"
)

// derivation works out how relations changed between two versions of their tables.
//
// A change is a list of terms. Each has its relation's columns and the weight: how many such rows were
// added, or if negative, removed. Terms are not united before they must be, so that DuckDB orders each one's joins.
type derivation struct {
	*Plan
	weight  *tree.Column
	changed map[tree.Node]bool
	terms   map[tree.Node][]tree.Node
	past    *copier
}

func (p *Plan) derivation() *derivation {
	d := &derivation{Plan: p, weight: p.column(intType), changed: map[tree.Node]bool{}, terms: map[tree.Node][]tree.Node{}}
	d.past = p.copier(func(node tree.Node) tree.Node {
		scan, isScan := node.(*tree.Scan)
		switch {
		case !d.changes(node):
			return node
		case isScan:
			return must(p.reader.Before(scan))
		}
		return nil
	}, func(tree.Node) {})
	return d
}

// changes reports whether a relation reads rows that changed.
func (d *derivation) changes(node tree.Node) bool {
	changed, known := d.changed[node]
	if known {
		return changed
	}
	if scan, ok := node.(*tree.Scan); ok {
		changed = must(d.reader.Changes(scan)) != nil
	} else {
		changed = slices.ContainsFunc(childrenOf(node), d.changes)
	}
	d.changed[node] = changed
	return changed
}

func (d *derivation) changedSubqueries(expressions ...tree.Expr) []*tree.Subquery {
	return slices.DeleteFunc(subqueriesOf(expressions...), func(q *tree.Subquery) bool { return !d.changes(q.Input) })
}

// old returns a relation as it was.
func (d *derivation) old(node tree.Node) tree.Node { return d.past.copy(node) }

// weighed gives every row of a relation a weight.
func (d *derivation) weighed(node tree.Node, weight int64) tree.Node {
	columns := node.Columns()
	return &tree.Project{Input: node, Outputs: define(append(slices.Clip(columns), d.weight), append(valuesOf(columns), integer(weight)))}
}

// replaced returns the terms that put one relation's rows in the place of another's.
func (d *derivation) replaced(was, is tree.Node) []tree.Node {
	return []tree.Node{d.weighed(was, -1), d.weighed(is, 1)}
}

// delta returns the terms of a relation's change. known holds conditions that the rows which matter meet.
func (d *derivation) delta(node tree.Node, known []tree.Expr) []tree.Node {
	if !d.changes(node) {
		return nil
	}
	if why := d.variance.ofRows(node); why != "" {
		refuse("which rows there are depends on %s", why)
	}
	switch node.(type) {
	case *tree.Filter, *tree.Project:
	default:
		if len(d.changedSubqueries(expressionsOf(node)...)) > 0 {
			refuse("the table of a subquery in ON, GROUP BY, ORDER BY or an aggregate changed")
		}
	}
	switch n := node.(type) {
	case *tree.Scan:
		return []tree.Node{d.reader.Rows(must(d.reader.Changes(n)), append(slices.Clip(n.Outputs), d.weight))}
	case *tree.Filter:
		return d.rowByRow(n, n.Input, slices.Concat(known, tree.Conjuncts(n.Condition)))
	case *tree.Project:
		return d.rowByRow(n, n.Input, nil)
	case *tree.Sort:
		return d.delta(n.Input, known)
	case *tree.Limit:
		return mapped(d.delta(n.Input, nil), func(term tree.Node) tree.Node { return withInput(n, term) })
	case *tree.Shared:
		if _, derived := d.terms[n.Source]; !derived {
			d.terms[n.Source] = d.delta(n.Source, nil)
		}
		return mapped(d.terms[n.Source], func(term tree.Node) tree.Node { return d.over(inline(n), term) })
	case *tree.Join:
		return d.join(n, known)
	case *tree.Aggregate:
		return d.aggregate(n)
	case *tree.Window:
		return d.window(n)
	case *tree.SetOp:
		return d.setOp(n)
	}
	refuse("the table of a recursive query changed")
	return nil
}

// over returns a filter or a projection of a term.
func (d *derivation) over(node, term tree.Node) tree.Node {
	node = withInput(node, term)
	if project, ok := node.(*tree.Project); ok {
		project.Outputs = append(project.Outputs, tree.Definition{Column: d.weight, Value: d.weight})
	}
	return node
}

func (d *derivation) join(n *tree.Join, known []tree.Expr) (terms []tree.Node) {
	joined := func(left, right tree.Node) tree.Node {
		return &tree.Join{Kind: n.Kind, Lateral: n.Lateral, Left: left, Right: right, On: n.On}
	}
	conditions := tree.Conjuncts(n.On)
	if n.Kind == tree.Inner {
		conditions = slices.Concat(known, conditions)
		known = conditions
	}
	lefts, rights := equalities(conditions, n.Left.Columns(), n.Right.Columns())
	switch {
	case n.Lateral && d.changes(n.Right):
		refuse("the table of a LATERAL subquery changed")
	case n.Lateral:
		return mapped(d.delta(n.Left, nil), func(term tree.Node) tree.Node { return joined(term, n.Right) })
	case len(lefts) == 0 && (n.Kind == tree.Full || n.Kind == tree.Left && d.changes(n.Right)):
		refuse("an outer join has no equality between its sides")
	case n.Kind == tree.Full:
		keys := d.keys(slices.Concat(d.touched(n.Left, lefts, nil), d.touched(n.Right, rights, nil)))
		if keys == nil {
			return nil
		}
		left, right := restriction{keys: keys, values: lefts}, restriction{keys: keys, values: rights}
		return d.replaced(joined(d.restrict(d.old(n.Left), left), d.restrict(d.old(n.Right), right)),
			joined(d.restrict(n.Left, left), d.restrict(n.Right, right)))
	}
	// The left's change meets the old right, and then the right's change meets the new left.
	for _, term := range d.delta(n.Left, known) {
		terms = append(terms, joined(term, d.matching(d.old(n.Right), rights, term, lefts)))
	}
	if n.Kind == tree.Inner {
		for _, term := range d.delta(n.Right, known) {
			terms = append(terms, joined(d.matching(n.Left, lefts, term, rights), term))
		}
	} else if keys := d.keys(d.touched(n.Right, rights, nil)); keys != nil {
		left, right := d.restrict(n.Left, restriction{keys: keys, values: lefts}), restriction{keys: keys, values: rights}
		terms = append(terms, d.replaced(joined(left, d.restrict(d.old(n.Right), right)), joined(left, d.restrict(n.Right, right)))...)
	}
	return terms
}

// matching spares a join with a term from computing all the groups of its other side.
func (d *derivation) matching(side tree.Node, values []tree.Expr, term tree.Node, equal []tree.Expr) tree.Node {
	crosses := func(node tree.Node) bool { // its conditions are further up, so it cannot be evaluated alone
		join, ok := node.(*tree.Join)
		return ok && join.On == nil
	}
	if len(values) == 0 || !holds(side, regroups) || holds(term, crosses) {
		return side
	}
	keys := d.keys([]tree.Node{d.compute(term, equal...)})
	if keys == nil {
		return &tree.Filter{Input: side, Condition: &tree.Literal{Of: boolType, Value: int64(0)}}
	}
	return d.restrict(side, restriction{keys: keys, values: values})
}

// regroups reports whether a node computes each row from many.
func regroups(node tree.Node) bool {
	switch n := node.(type) {
	case *tree.Aggregate, *tree.Window:
		return true
	case *tree.SetOp:
		return !isConcatenation(n)
	}
	return false
}

func (d *derivation) aggregate(n *tree.Aggregate) []tree.Node {
	switch {
	case n.Rollup:
		refuse("the totals of WITH ROLLUP depend on every row")
	case len(n.Keys) == 0:
		refuse("an aggregate without GROUP BY depends on every row")
	}
	return d.recomputed(n, definedValues(n.Keys))
}

func (d *derivation) window(n *tree.Window) []tree.Node {
	var shared []tree.Expr
	for _, value := range n.Reductions[0].Over.Partition {
		if below(n, value) != nil {
			shared = append(shared, value)
		}
	}
	if len(shared) == 0 {
		refuse("a window has no PARTITION BY, or none in common with the others")
	}
	return d.recomputed(n, shared)
}

// recomputed is the rule of a node that treats apart the rows of its input that differ in some values.
func (d *derivation) recomputed(node tree.Node, values []tree.Expr) []tree.Node {
	input := inputsOf(node)[0]
	r := restriction{keys: d.keys(d.touched(input, values, nil)), values: values}
	if r.keys == nil {
		return nil
	}
	return d.replaced(withInput(node, d.restrict(d.old(input), r)), withInput(node, d.restrict(input, r)))
}

func (d *derivation) setOp(n *tree.SetOp) (terms []tree.Node) {
	for _, input := range n.Inputs {
		if !isConcatenation(n) {
			terms = append(terms, d.touched(input, valuesOf(input.Columns()), nil)...)
			continue
		}
		for _, term := range d.delta(input, nil) {
			terms = append(terms, d.over(&tree.Project{Input: input, Outputs: define(n.Outputs, valuesOf(input.Columns()))}, term))
		}
	}
	if isConcatenation(n) {
		return terms
	}
	r := restriction{keys: d.keys(terms), values: valuesOf(n.Outputs)}
	if r.keys == nil {
		return nil
	}
	return d.replaced(d.restrict(d.old(n), r), d.restrict(n, r))
}

// touched returns relations that hold the values of every row that a node gained or lost, and perhaps others.
// It may leave out the rows that fail the known conditions.
func (d *derivation) touched(node tree.Node, values, known []tree.Expr) []tree.Node {
	if !d.changes(node) {
		return nil
	}
	if input, inner := d.grouped(node, values); input != nil {
		return d.touched(input, inner, nil)
	}
	if why := d.variance.ofValues(values...); why != "" {
		refuse("which groups there are depends on %s", why)
	}
	if relations, ok := d.touchedAtSides(node, values, known); ok {
		return relations
	}
	// Without the equalities from further up, part of a comma join would be a cross product.
	joining := slices.DeleteFunc(slices.Clone(known), func(condition tree.Expr) bool {
		_, _, isEquality := equated(condition)
		return !isEquality || !readsOnly(condition, node.Columns())
	})
	return mapped(d.delta(node, joining), func(term tree.Node) tree.Node {
		if len(joining) > 0 {
			term = &tree.Filter{Input: term, Condition: allOf(joining)}
		}
		return d.compute(term, values...)
	})
}

// touchedAtSides finds the values without computing a join, if they are columns that each changed side has or equals.
// Unless it reports true, it has evaluated nothing.
func (d *derivation) touchedAtSides(node tree.Node, values, known []tree.Expr) (relations []tree.Node, ok bool) {
	if len(d.changedSubqueries(expressionsOf(node)...)) > 0 || d.variance.ofRows(node) != "" {
		return nil, false
	}
	switch n := node.(type) {
	case *tree.Project:
		if values = mapped(values, func(value tree.Expr) tree.Expr { return below(n, value) }); !slices.Contains(values, nil) {
			return d.touchedAtSides(n.Input, values, nil)
		}
	case *tree.Filter:
		return d.touchedAtSides(n.Input, values, slices.Concat(known, tree.Conjuncts(n.Condition)))
	case *tree.Join:
		lefts, rights := d.atSides(n, values, known)
		if known = slices.Concat(known, tree.Conjuncts(n.On)); n.Kind != tree.Inner {
			known = nil
		}
		if (lefts != nil || !d.changes(n.Left)) && (rights != nil || !d.changes(n.Right)) {
			return slices.Concat(d.touched(n.Left, lefts, known), d.touched(n.Right, rights, known)), true
		}
	}
	return nil, false
}

// atSides restates values in terms of each side of a join. A side gets nil unless all become its plain columns,
// which cannot fail for a row that the join would have dropped.
func (d *derivation) atSides(n *tree.Join, values, known []tree.Expr) (lefts, rights []tree.Expr) {
	restate := func(values []tree.Expr, side tree.Node, conditions []tree.Expr) (inner []tree.Expr) {
		for _, value := range values {
			equal := restated(value, side, conditions)
			if plainColumn(equal) == nil || equal.Type() != value.Type() && equal.Type().Kind != tree.Int {
				return nil
			}
			if equal.Type() != value.Type() {
				equal = call("cast", value.Type(), equal)
			}
			inner = append(inner, equal)
		}
		return inner
	}
	on := tree.Conjuncts(n.On)
	switch {
	case n.Lateral || n.Kind == tree.Full:
		return nil, nil
	case n.Kind == tree.Inner:
		return restate(values, n.Left, slices.Concat(known, on)), restate(values, n.Right, slices.Concat(known, on))
	}
	// A row that lost its match has NULLs for the right side's values, so only the left's say which rows changed.
	if lefts = restate(values, n.Left, nil); lefts != nil {
		rights = restate(values, n.Right, on)
	}
	return lefts, rights
}

// grouped finds the nearest grouping under a node, if the values follow from its keys. It returns its input,
// and the values in terms of that: the groups that changed are known without computing any.
func (d *derivation) grouped(node tree.Node, values []tree.Expr) (input tree.Node, inner []tree.Expr) {
	if shared, ok := node.(*tree.Shared); ok {
		node = inline(shared)
	}
	switch node.(type) {
	case *tree.Project, *tree.Filter, *tree.Sort, *tree.Limit, *tree.Aggregate, *tree.Window:
	default:
		return nil, nil
	}
	inner = mapped(values, func(value tree.Expr) tree.Expr { return below(node, value) })
	switch {
	case slices.Contains(inner, nil) || len(d.changedSubqueries(expressionsOf(node)...)) > 0:
		return nil, nil
	case regroups(node):
		return inputsOf(node)[0], inner
	}
	return d.grouped(inputsOf(node)[0], inner)
}

// keys evaluates the distinct rows of some relations, or returns nil if they have none.
func (d *derivation) keys(relations []tree.Node) *batch.Batch {
	if len(relations) == 0 {
		return nil
	}
	all := d.unite(relations)
	if keys := must(d.reader.Collect(distinct(all, all.Columns()))); keys.Len() > 0 {
		return keys
	}
	return nil
}
