package refresh

import (
	"slices"

	"tarn/catalog/plan/funcs"
	"tarn/catalog/plan/tree"
	"tarn/storage/batch"
)

// rowByRow is the rule of filters and projections. The input's change passes through the old subqueries.
// Then one subquery at a time becomes new, for the rows that its change can reach.
func (d *derivation) rowByRow(node, input tree.Node, known []tree.Expr) (terms []tree.Node) {
	subqueries := d.changedSubqueries(expressionsOf(node)...)
	// withNew is right only for the input's rows that a restriction picks.
	withNew := func(count int, rows restriction) tree.Node {
		return rebuilt(node, same, func(e tree.Expr) tree.Expr {
			return withSubqueries(e, func(q *tree.Subquery) tree.Node {
				if slices.Contains(subqueries[:count], q) {
					return d.neededBy(rows, q, node)
				}
				return d.old(d.neededBy(rows, q, node))
			})
		})
	}
	for i, q := range subqueries {
		if r := d.reachedBy(q, node); r.keys != nil {
			r.known = known
			rows := d.restrict(input, r)
			terms = append(terms, d.replaced(withInput(withNew(i, r), rows), withInput(withNew(i+1, r), rows))...)
		}
	}
	changes := d.delta(input, known)
	var changed restriction
	if len(changes) > 0 && len(subqueries) > 0 {
		changed = d.changedRows(input, d.tieOf(subqueries[0], node).outer, known)
	}
	return append(mapped(changes, func(term tree.Node) tree.Node { return d.over(withNew(0, changed), term) }), terms...)
}

// changedRows picks at least the rows that a relation gained or lost. It is empty unless that is cheap to find.
func (d *derivation) changedRows(node tree.Node, values, known []tree.Expr) restriction {
	costly := func(n tree.Node) bool { return regroups(n) || len(subqueriesOf(expressionsOf(n)...)) > 0 }
	mayFail := func(value tree.Expr) bool { return plainColumn(value) == nil }
	if len(values) == 0 || slices.ContainsFunc(values, mayFail) || holds(node, costly) || d.variance.ofValues(values...) != "" {
		return restriction{}
	}
	relations, ok := d.touchedAtSides(node, values, known)
	if _, isScan := node.(*tree.Scan); isScan {
		relations, ok = d.touched(node, values, nil), true
	}
	if !ok {
		return restriction{}
	}
	if keys := d.keys(relations); keys != nil {
		return restriction{keys: keys, values: values}
	}
	return restriction{}
}

// tie says that a subquery's value depends only on those rows of a source whose inner values equal the outer row's.
type tie struct {
	source       tree.Node
	inner, outer []tree.Expr
	// filter holds the equalities of a correlated subquery.
	filter *tree.Filter
	// seesNulls says that a NULL in the list of an IN, or an empty list, can change the result too.
	seesNulls bool
}

// tieOf returns a tie with no source if there is none.
func (d *derivation) tieOf(q *tree.Subquery, in tree.Node) tie {
	switch {
	case len(q.Outer) > 0:
		return d.correlation(q)
	case q.Kind != tree.Any || q.Compare != "=" || len(subqueriesOf(q.Left)) > 0:
		return tie{}
	}
	filter, isFilter := in.(*tree.Filter)
	seesNulls := !isFilter || !slices.Contains(tree.Conjuncts(filter.Condition), tree.Expr(q))
	return tie{source: q.Input, inner: valuesOf(q.Input.Columns()), outer: []tree.Expr{q.Left}, seesNulls: seesNulls}
}

func (d *derivation) correlation(q *tree.Subquery) tie {
	isCorrelated := func(e tree.Expr) bool {
		return slices.ContainsFunc(tree.Reads(e), func(column *tree.Column) bool { return slices.Contains(q.Outer, column) })
	}
	for node := q.Input; ; node = inputsOf(node)[0] {
		if _, recurs := node.(*tree.Recursive); recurs || len(inputsOf(node)) != 1 {
			return tie{}
		}
		filter, isFilter := node.(*tree.Filter)
		if isFilter && !holds(filter.Input, func(n tree.Node) bool { return slices.ContainsFunc(expressionsOf(n), isCorrelated) }) {
			t, conditions := tie{source: filter.Input, filter: filter}, tree.Conjuncts(filter.Condition)
			t.inner, t.outer = equalities(conditions, filter.Columns(), q.Outer)
			if len(t.inner) == 0 || slices.ContainsFunc(conditions, func(e tree.Expr) bool { return isCorrelated(e) && len(d.changedSubqueries(e)) > 0 }) {
				return tie{}
			}
			if own := slices.DeleteFunc(slices.Clone(conditions), isCorrelated); len(own) > 0 {
				t.source = &tree.Filter{Input: t.source, Condition: allOf(own)}
			}
			return t
		}
		if len(d.changedSubqueries(expressionsOf(node)...)) > 0 {
			return tie{}
		}
	}
}

// reachedBy returns the rows of a node's input for which a subquery's value may have changed. There are none if it has no keys.
func (d *derivation) reachedBy(q *tree.Subquery, in tree.Node) restriction {
	t := d.tieOf(q, in)
	switch {
	case t.source == nil && len(q.Outer) > 0:
		refuse("the table of a subquery changed, and no equality ties that subquery to the outer rows")
	case t.source == nil:
		refuse("the table of a subquery that every row depends on changed")
	}
	r := restriction{keys: d.keys(d.touched(t.source, t.inner, nil)), values: t.outer}
	if r.keys == nil {
		return r
	}
	d.announceSearch(t.source, t.inner, r.keys)
	if !t.seesNulls {
		return r
	}
	// A NULL in the list decides between NULL and false for every row, and an empty list for a NULL.
	if slices.Contains(r.keys.Columns[0].States, batch.Null) {
		refuse("a NULL entered or left the list of an IN")
	}
	r.keys.Columns[0].AppendNull()
	return r
}

// announceSearch tells the reader which keys a relation's table will be searched for, if it reads just one.
func (d *derivation) announceSearch(node tree.Node, values []tree.Expr, keys *batch.Batch) {
	r := restriction{values: values}
	for ; len(inputsOf(node)) == 1; node = inputsOf(node)[0] {
		r, _ = r.moved(func(value tree.Expr) tree.Expr { return below(node, value) })
	}
	scan, isScan := node.(*tree.Scan)
	if !isScan {
		return
	}
	byField := map[string]*batch.Column{}
	for i, value := range r.values {
		if at := slices.Index(scan.Outputs, plainColumn(value)); at >= 0 {
			byField[scan.Fields[at].Name] = &keys.Columns[i]
		}
	}
	if err := d.reader.Search(scan, byField); err != nil {
		funcs.Abort(err)
	}
}

// neededBy returns a subquery's input without the rows that matter to none of some outer rows.
func (d *derivation) neededBy(rows restriction, q *tree.Subquery, in tree.Node) tree.Node {
	if rows.isEmpty() {
		return q.Input
	}
	t := d.tieOf(q, in)
	r, _ := rows.moved(func(value tree.Expr) tree.Expr {
		at := slices.IndexFunc(t.outer, func(outer tree.Expr) bool { return tree.Equal(outer, value) })
		if at < 0 || !comparesAlike(t.inner[at].Type(), value.Type()) || d.variance.ofValues(t.inner[at]) != "" {
			return nil
		}
		return t.inner[at]
	})
	switch {
	case r.isEmpty() || t.seesNulls:
		return q.Input
	case t.filter == nil:
		return d.restrict(q.Input, r)
	}
	var down func(node tree.Node) tree.Node
	down = func(node tree.Node) tree.Node {
		if node == t.filter {
			return withInput(node, d.restrict(t.source, r))
		}
		return withInput(node, down(inputsOf(node)[0]))
	}
	return down(q.Input)
}

func comparesAlike(a, b tree.Type) bool { return a == b || a.Kind == tree.Int && b.Kind == tree.Int }
