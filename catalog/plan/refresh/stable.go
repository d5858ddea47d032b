package refresh

import (
	"slices"

	"tarn/catalog/plan"
	"tarn/catalog/plan/tree"
)

// A change is undone by computing the old rows again, which works only where a second evaluation gives
// what the first gave. So ties are broken the same way each time, and what can still vary is tracked.

// breakTies gives a total order to each function of a node whose result depends on the order of rows.
func breakTies(node tree.Node) {
	ascending := func(value tree.Expr) tree.SortKey { return tree.SortKey{Value: value} }
	switch n := node.(type) {
	case *tree.Aggregate:
		for _, r := range n.Reductions {
			if r.Name == "first" || r.Name == "string_agg" {
				r.Order = append(r.Order, ascending(r.Args[0]))
			}
		}
	case *tree.Window:
		for _, r := range n.Reductions {
			if !ignoresPeers(r) {
				continue
			}
			for _, value := range valuesOf(identityOf(n.Input)) {
				ordered := slices.ContainsFunc(r.Over.Order, func(key tree.SortKey) bool { return key.Value == value })
				if !ordered && !slices.Contains(r.Over.Partition, value) {
					r.Over.Order = append(r.Over.Order, ascending(value))
				}
			}
		}
	}
}

// ignoresPeers reports whether a window function depends on the order of ties, and means the same once they are broken.
func ignoresPeers(r *tree.Reduction) bool {
	frame := r.Over.Frame
	switch r.Name {
	case "row_number", "ntile", "lag", "lead":
		return true
	case "rank", "dense_rank", "percent_rank", "cume_dist":
		return false
	}
	if frame == nil {
		return r.Name == "first_value"
	}
	whole := frame.Start == tree.Edge{Side: -1} && frame.End == tree.Edge{Side: 1}
	return whole && takesOrder(r) || !whole && frame.Rows
}

func takesOrder(r *tree.Reduction) bool {
	return slices.Contains([]string{"first_value", "last_value", "nth_value", "string_agg"}, r.Name)
}

// identityOf returns columns on which only equal rows agree.
func identityOf(node tree.Node) []*tree.Column {
	switch n := node.(type) {
	case *tree.Filter:
		return identityOf(n.Input)
	case *tree.Scan:
		if len(n.Key) > 0 && !slices.ContainsFunc(n.Key, func(c *tree.Column) bool { return !slices.Contains(n.Outputs, c) }) {
			return n.Key
		}
	case *tree.Aggregate:
		if len(n.Keys) > 0 && !n.Rollup {
			return n.Columns()[:len(n.Keys)]
		}
	}
	return node.Columns()
}

// variance says why a second evaluation could differ from the first: in a column's values, or in which rows a node has.
type variance struct {
	columns map[*tree.Column]string
	rows    map[tree.Node]string
}

func newVariance(root tree.Node) *variance {
	v := &variance{columns: map[*tree.Column]string{}, rows: map[tree.Node]string{}}
	v.ofRows(root)
	return v
}

func (v *variance) ofValues(values ...tree.Expr) string {
	for _, value := range values {
		for _, column := range tree.Reads(value) {
			if why := v.columns[column]; why != "" {
				return why
			}
		}
	}
	for _, q := range subqueriesOf(values...) {
		if why := v.ofRows(q.Input); why != "" {
			return why
		}
		if why := v.ofValues(valuesOf(q.Input.Columns())...); why != "" && q.Kind != tree.Exists {
			return why
		}
	}
	return ""
}

func (v *variance) ofRows(node tree.Node) string {
	why, known := v.rows[node]
	if known {
		return why
	}
	note := func(cause string) {
		if why == "" {
			why = cause
		}
	}
	for _, input := range inputsOf(node) {
		note(v.ofRows(input))
	}
	switch n := node.(type) {
	case *tree.Filter, *tree.Join, *tree.Elements:
		note(v.ofValues(expressionsOf(n)...))
	case *tree.Project:
		v.define(n.Outputs)
	case *tree.Shared:
		v.define(inline(n).Outputs)
	case *tree.Aggregate:
		note(v.ofValues(definedValues(n.Keys)...))
		v.reduce(n.Reductions, "")
	case *tree.Window:
		v.reduce(n.Reductions, v.ofValues(valuesOf(identityOf(n.Input))...))
	case *tree.Limit:
		if !isFence(n) {
			note("LIMIT")
		}
	case *tree.SetOp:
		for _, input := range n.Inputs {
			v.define(define(n.Outputs, valuesOf(input.Columns())))
		}
		if !isConcatenation(n) {
			note(v.ofValues(valuesOf(n.Outputs)...))
		}
	case *tree.Recursive:
		note(v.ofValues(valuesOf(slices.Concat(n.Anchor.Columns(), n.Step.Columns()))...))
	}
	v.rows[node] = why
	return why
}

func (v *variance) define(definitions []tree.Definition) {
	for _, d := range definitions {
		if why := v.ofValues(d.Value); why != "" {
			v.columns[d.Column] = why
		}
	}
}

// reduce takes the reason why the columns that break ties vary, if they do.
func (v *variance) reduce(reductions []*tree.Reduction, ties string) {
	for _, r := range reductions {
		why := v.ofValues(expressionsOf(&tree.Window{Input: &tree.OneRow{}, Reductions: []*tree.Reduction{r}})...)
		switch {
		case why != "":
		case r.Name == "sum" && !r.Column.Of.Kind.IsExact(),
			slices.Contains([]string{"stddev_pop", "stddev_samp", "var_pop", "var_samp", "approx_quantile"}, r.Name):
			why = "a floating-point aggregate"
		case r.Name == "arg_min" || r.Name == "arg_max":
			why = "MIN or MAX of JSON or collated text"
		case r.Over != nil && ignoresPeers(r):
			why = ties
		case r.Over != nil && takesOrder(r):
			why = "a window function that depends on the order of ties"
		}
		if why != "" {
			v.columns[r.Column] = why
		}
	}
}

// isFence reports whether a limit is only there to keep conditions off the rows that a view hides.
func isFence(n *tree.Limit) bool { return n.Count == plan.EveryRow && n.Offset == 0 }

func isConcatenation(n *tree.SetOp) bool { return n.Kind == tree.Union && n.All }
