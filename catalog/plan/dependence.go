package plan

import (
	"slices"

	"tarn/catalog/plan/tree"
)

// dependence says that rows which agree on the columns in from also agree on those in to.
type dependence struct{ from, to []*tree.Column }

// determines reports whether rows of a relation that agree on the groups agree on a column.
func determines(node tree.Node, groups []tree.Expr, column *tree.Column) bool {
	known := map[*tree.Column]bool{}
	for _, group := range groups {
		if grouped, ok := group.(*tree.Column); ok {
			known[grouped] = true
		}
	}
	rules := dependences(node)
	for before := -1; before != len(known); {
		before = len(known)
		for _, rule := range rules {
			if !slices.ContainsFunc(rule.from, func(c *tree.Column) bool { return !known[c] }) {
				for _, c := range rule.to {
					known[c] = true
				}
			}
		}
	}
	return known[column]
}

func dependences(node tree.Node) []dependence {
	switch n := node.(type) {
	case *tree.Scan:
		if len(n.Key) > 0 {
			return []dependence{{n.Key, n.Outputs}}
		}
	case *tree.Filter:
		return append(dependences(n.Input), equalities(n.Condition, n.Columns())...)
	case *tree.Project:
		return append(dependences(n.Input), definitions(n.Outputs)...)
	case *tree.Aggregate:
		if !n.Rollup {
			return slices.Concat(dependences(n.Input), definitions(n.Keys), []dependence{{n.Columns()[:len(n.Keys)], n.Columns()}})
		}
	case *tree.Join:
		return joinDependences(n)
	case *tree.Shared:
		return sharedDependences(n)
	case *tree.Window:
		return dependences(n.Input)
	case *tree.Sort:
		return dependences(n.Input)
	case *tree.Limit:
		return dependences(n.Input)
	}
	return nil
}

// sharedDependences finds the grouping columns of a shared relation that is a plain GROUP BY.
func sharedDependences(n *tree.Shared) []dependence {
	project, ok := n.Source.(*tree.Project)
	if !ok {
		return nil
	}
	input := project.Input
	if having, ok := input.(*tree.Filter); ok {
		input = having.Input
	}
	groups, ok := input.(*tree.Aggregate)
	if !ok || groups.Rollup {
		return nil
	}
	rule := dependence{to: n.Outputs}
	for _, key := range groups.Keys {
		at := slices.IndexFunc(project.Outputs, func(d tree.Definition) bool { return d.Value == tree.Expr(key.Column) })
		if at < 0 {
			return nil
		}
		rule.from = append(rule.from, n.Outputs[at])
	}
	return []dependence{rule}
}

func joinDependences(n *tree.Join) []dependence {
	if n.Kind == tree.Full || n.Lateral {
		return nil
	}
	left, right := dependences(n.Left), dependences(n.Right)
	if n.Kind == tree.Inner {
		return slices.Concat(left, right, equalities(n.On, n.Columns()))
	}
	// Whether a row finds a match depends on all that the condition reads from the left.
	var deciding []*tree.Column
	if n.On != nil {
		deciding = slices.DeleteFunc(tree.Reads(n.On), func(c *tree.Column) bool { return !slices.Contains(n.Left.Columns(), c) })
	}
	for _, rule := range equalities(n.On, n.Columns()) {
		if slices.Contains(n.Right.Columns(), rule.to[0]) {
			left = append(left, dependence{slices.Concat(deciding, rule.from), rule.to})
		}
	}
	for _, rule := range right {
		if len(rule.from) == 0 {
			rule.from = deciding
		}
		left = append(left, rule)
	}
	return left
}

// equalities finds the columns that a condition equates with another column or with a constant.
func equalities(condition tree.Expr, columns []*tree.Column) []dependence {
	var rules []dependence
	for _, conjunct := range tree.Conjuncts(condition) {
		equality, ok := conjunct.(*tree.Call)
		if !ok || equality.Name != "=" {
			continue
		}
		for i, side := range equality.Args {
			if column, ok := side.(*tree.Column); ok {
				// A column of an enclosing query is a constant here.
				from := slices.DeleteFunc(tree.Reads(equality.Args[1-i]), func(c *tree.Column) bool { return !slices.Contains(columns, c) })
				rules = append(rules, dependence{from, []*tree.Column{column}})
			}
		}
	}
	return rules
}

func definitions(all []tree.Definition) []dependence {
	var rules []dependence
	for _, d := range all {
		defined := []*tree.Column{d.Column}
		rules = append(rules, dependence{tree.Reads(d.Value), defined})
		if source, ok := d.Value.(*tree.Column); ok {
			rules = append(rules, dependence{defined, []*tree.Column{source}})
		}
	}
	return rules
}
