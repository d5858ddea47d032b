package refresh

import (
	"slices"

	"tarn/catalog/plan/funcs"
	"tarn/catalog/plan/tree"
	"tarn/storage/batch"
)

// restriction picks the rows whose values are those of one of some keys. NULL equals NULL.
type restriction struct {
	// keys holds distinct rows.
	keys *batch.Batch
	// values has an expression for each column of keys, or nil for one that is not compared.
	values []tree.Expr
	// known holds conditions that a row must meet anyway.
	known []tree.Expr
}

// moved returns the restriction with each value restated, or left out where that gives nil, and whether none was.
func (r restriction) moved(restate func(tree.Expr) tree.Expr) (to restriction, whole bool) {
	to, whole = restriction{keys: r.keys, values: make([]tree.Expr, len(r.values))}, true
	for i, value := range r.values {
		if value != nil {
			to.values[i] = restate(value)
			whole = whole && to.values[i] != nil
		}
	}
	return to, whole
}

func (r restriction) isEmpty() bool {
	return !slices.ContainsFunc(r.values, func(value tree.Expr) bool { return value != nil })
}

// restrict returns the rows of a node that a restriction picks, and computes as few others as it can.
func (p *Plan) restrict(node tree.Node, r restriction) tree.Node {
	if r.isEmpty() {
		return node
	}
	narrowed, exact := p.narrow(node, r)
	if exact {
		return narrowed
	}
	return p.semiJoin(narrowed, r)
}

func (p *Plan) semiJoin(node tree.Node, r restriction) tree.Node {
	var outputs, compared []*tree.Column
	var conditions []tree.Expr
	for i, value := range r.values {
		if outputs = append(outputs, p.column(intType)); value == nil {
			continue
		}
		outputs[i].Of = value.Type()
		compared, conditions = append(compared, outputs[i]), append(conditions, call(equality(&r.keys.Columns[i]), boolType, value, outputs[i]))
	}
	var keys tree.Node = p.reader.Rows(r.keys, outputs)
	if len(compared) < len(outputs) {
		keys = distinct(keys, compared)
	}
	columns := node.Columns()
	return &tree.Project{Input: &tree.Join{Left: node, Right: keys, On: allOf(conditions)}, Outputs: define(columns, valuesOf(columns))}
}

// equality returns the comparison that finds some keys. DuckDB can push only = into a scan.
func equality(keys *batch.Column) string {
	if slices.Contains(keys.States, batch.Null) {
		return "<=>"
	}
	return "="
}

// narrow moves a restriction below a node. The result has all the rows that it picks and, unless exact, some that it does not.
func (p *Plan) narrow(node tree.Node, r restriction) (narrowed tree.Node, exact bool) {
	switch n := node.(type) {
	case *tree.Shared:
		return p.narrow(inline(n), r)
	case *tree.Join:
		return p.narrowJoin(n, r)
	case *tree.Filter:
		if _, isScan := n.Input.(*tree.Scan); isScan { // values are not to be computed for rows that the filter drops
			return node, false
		}
		r.known = slices.Concat(r.known, tree.Conjuncts(n.Condition))
		input, exact := p.narrow(n.Input, r)
		return withInput(n, input), exact
	case *tree.SetOp:
		return rebuilt(n, func(input tree.Node) tree.Node {
			moved, _ := r.moved(func(value tree.Expr) tree.Expr {
				return substitute(value, define(n.Outputs, valuesOf(input.Columns())))
			})
			return p.restrict(input, moved)
		}, same), !slices.ContainsFunc(r.values, func(value tree.Expr) bool { return value != nil && len(subqueriesOf(value)) > 0 })
	case *tree.Project, *tree.Aggregate, *tree.Window, *tree.Sort, *tree.Limit:
		moved, whole := r.moved(func(value tree.Expr) tree.Expr { return below(n, value) })
		return withInput(n, p.restrict(inputsOf(n)[0], moved)), whole
	}
	return node, false
}

// narrowJoin restricts each side that it can by its own values, and by those that equal the other's.
func (p *Plan) narrowJoin(n *tree.Join, r restriction) (tree.Node, bool) {
	if n.Kind == tree.Full {
		return n, false
	}
	known, join := r.known, *n
	if n.Kind == tree.Inner {
		known = slices.Concat(known, tree.Conjuncts(n.On))
	}
	_, allLeft := r.moved(func(value tree.Expr) tree.Expr { return restated(value, n.Left, nil) })
	_, allRight := r.moved(func(value tree.Expr) tree.Expr { return restated(value, n.Right, nil) })
	left, _ := r.moved(func(value tree.Expr) tree.Expr { return restated(value, n.Left, known) })
	left.known = known
	if join.Left = p.restrict(n.Left, left); n.Lateral {
		return &join, allLeft
	}
	right, _ := r.moved(func(value tree.Expr) tree.Expr { return restated(value, n.Right, known) })
	if right.known = known; n.Kind == tree.Left { // a row that lost its match would gain NULLs
		right, _ = left.moved(func(value tree.Expr) tree.Expr { return restated(value, n.Right, tree.Conjuncts(n.On)) })
	}
	join.Right = p.restrict(n.Right, right)
	return &join, allLeft || allRight && n.Kind == tree.Inner
}

// restated returns a value, or one that the conditions make equal to it, in terms of a relation's columns. Failing that it is nil.
func restated(value tree.Expr, in tree.Node, conditions []tree.Expr) tree.Expr {
	columns := in.Columns()
	if readsOnly(value, columns) {
		return value
	}
	bare := unwidened(value)
	for _, condition := range conditions {
		a, b, ok := equated(condition)
		for _, pair := range [][2]tree.Expr{{a, b}, {b, a}} {
			if ok && tree.Equal(pair[0], bare) && readsOnly(pair[1], columns) {
				return pair[1]
			}
		}
	}
	return nil
}

// unwidened takes off the cast that makes every integer of a result a BIGINT.
func unwidened(value tree.Expr) tree.Expr {
	if c, ok := value.(*tree.Call); ok && c.Name == "cast" && c.Of.Kind == tree.Int && c.Args[0].Type().Kind == tree.Int {
		return c.Args[0]
	}
	return value
}

// plainColumn returns the column that a value is, or nil. Any other value may fail for a row that a condition would have dropped.
func plainColumn(value tree.Expr) *tree.Column {
	column, _ := unwidened(value).(*tree.Column)
	return column
}

func equated(condition tree.Expr) (a, b tree.Expr, ok bool) {
	c, ok := condition.(*tree.Call)
	if !ok || c.Name != "=" && c.Name != "<=>" || len(subqueriesOf(c)) > 0 {
		return nil, nil, false
	}
	return c.Args[0], c.Args[1], true
}

// equalities returns the pairs of values, one from each of two sets of columns, that the conditions make equal.
func equalities(conditions []tree.Expr, left, right []*tree.Column) (lefts, rights []tree.Expr) {
	for _, condition := range conditions {
		a, b, ok := equated(condition)
		for _, pair := range [][2]tree.Expr{{a, b}, {b, a}} {
			if ok && readsOnly(pair[0], left) && readsOnly(pair[1], right) {
				lefts, rights = append(lefts, pair[0]), append(rights, pair[1])
			}
		}
	}
	return lefts, rights
}

// readsOnly reports whether a value reads some of the columns, and no other.
func readsOnly(value tree.Expr, columns []*tree.Column) bool {
	reads := tree.Reads(value)
	return len(reads) > 0 && !slices.ContainsFunc(reads, func(column *tree.Column) bool { return !slices.Contains(columns, column) })
}

// below restates a value in terms of a node's input, if picking rows by it there picks the same rows of the node.
func below(node tree.Node, value tree.Expr) tree.Expr {
	switch n := node.(type) {
	case *tree.Project:
		return substitute(value, n.Outputs)
	case *tree.Aggregate:
		if n.Rollup || len(n.Keys) == 0 {
			return nil
		}
		return substitute(value, n.Keys)
	case *tree.Window:
		if slices.ContainsFunc(n.Reductions, func(r *tree.Reduction) bool { return !followsFrom(value, r.Over.Partition) }) {
			return nil
		}
	case *tree.Limit:
		if !isFence(n) || plainColumn(value) == nil {
			return nil
		}
	}
	return value
}

// substitute puts their definitions in the place of a value's columns. It gives nil if one has none, or a subquery is involved.
func substitute(value tree.Expr, definitions []tree.Definition) tree.Expr {
	defined := true
	value = tree.Replace(value, func(part tree.Expr) tree.Expr {
		column, ok := part.(*tree.Column)
		if !ok {
			return nil
		}
		at := slices.IndexFunc(definitions, func(d tree.Definition) bool { return d.Column == column })
		if defined = defined && at >= 0; at < 0 {
			return part
		}
		return definitions[at].Value
	})
	if !defined || len(subqueriesOf(value)) > 0 {
		return nil
	}
	return value
}

// followsFrom reports whether rows that agree on some expressions agree on a value.
func followsFrom(value tree.Expr, expressions []tree.Expr) bool {
	rest := tree.Replace(value, func(part tree.Expr) tree.Expr {
		if slices.ContainsFunc(expressions, func(e tree.Expr) bool { return tree.Equal(e, part) }) {
			return funcs.Constant(nil)
		}
		return nil
	})
	return len(tree.Reads(rest)) == 0
}
