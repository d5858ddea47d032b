package refresh

import (
	"slices"

	"tarn/catalog/plan/tree"
)

// firstID is above the id of any column of a lowered query.
const firstID = 1_000_000

var (
	boolType = tree.Of(tree.Bool)
	intType  = tree.Of(tree.Int)
)

// builder makes columns and nodes beside those of one query.
type builder struct{ columns int }

func (b *builder) column(t tree.Type) *tree.Column {
	b.columns++
	return &tree.Column{ID: firstID + b.columns, Of: t}
}

func (b *builder) columnsFor(values []tree.Expr) []*tree.Column {
	return mapped(values, func(value tree.Expr) *tree.Column { return b.column(value.Type()) })
}

// compute gives values under new columns.
func (b *builder) compute(input tree.Node, values ...tree.Expr) *tree.Project {
	return &tree.Project{Input: input, Outputs: define(b.columnsFor(values), values)}
}

// unite returns the rows of relations that have like columns.
func (b *builder) unite(inputs []tree.Node) tree.Node {
	if len(inputs) == 1 {
		return inputs[0]
	}
	return &tree.SetOp{Kind: tree.Union, All: true, Inputs: inputs, Outputs: b.columnsFor(valuesOf(inputs[0].Columns()))}
}

func distinct(input tree.Node, columns []*tree.Column) *tree.Aggregate {
	return &tree.Aggregate{Input: input, Keys: define(columns, valuesOf(columns))}
}

func define(columns []*tree.Column, values []tree.Expr) []tree.Definition {
	definitions := make([]tree.Definition, len(columns))
	for i, column := range columns {
		definitions[i] = tree.Definition{Column: column, Value: values[i]}
	}
	return definitions
}

func valuesOf(columns []*tree.Column) []tree.Expr {
	return mapped(columns, func(column *tree.Column) tree.Expr { return column })
}

func definedValues(definitions []tree.Definition) []tree.Expr {
	return mapped(definitions, func(d tree.Definition) tree.Expr { return d.Value })
}

func mapped[A, B any](items []A, change func(A) B) []B {
	changed := make([]B, len(items))
	for i, item := range items {
		changed[i] = change(item)
	}
	return changed
}

func call(name string, t tree.Type, args ...tree.Expr) tree.Expr {
	return &tree.Call{Of: t, Name: name, Args: args}
}

func integer(value int64) tree.Expr { return &tree.Literal{Of: intType, Value: value} }

// allOf joins conditions. With none it is nil.
func allOf(conditions []tree.Expr) tree.Expr {
	if len(conditions) == 0 {
		return nil
	}
	return call("and", boolType, conditions...)
}

// inputsOf returns the relations that a node reads, apart from its subqueries.
func inputsOf(node tree.Node) (inputs []tree.Node) {
	rebuilt(node, func(input tree.Node) tree.Node {
		inputs = append(inputs, input)
		return input
	}, same)
	return inputs
}

// expressionsOf returns what a node itself evaluates.
func expressionsOf(node tree.Node) (expressions []tree.Expr) {
	rebuilt(node, same, func(e tree.Expr) tree.Expr {
		expressions = append(expressions, e)
		return e
	})
	return expressions
}

func subqueriesOf(expressions ...tree.Expr) (subqueries []*tree.Subquery) {
	for _, e := range expressions {
		tree.Replace(e, func(part tree.Expr) tree.Expr {
			if q, ok := part.(*tree.Subquery); ok && !slices.Contains(subqueries, q) {
				subqueries = append(subqueries, q)
			}
			return nil
		})
	}
	return subqueries
}

// childrenOf returns a node's inputs and those of its subqueries.
func childrenOf(node tree.Node) []tree.Node {
	return append(inputsOf(node), mapped(subqueriesOf(expressionsOf(node)...), func(q *tree.Subquery) tree.Node { return q.Input })...)
}

// visitAll visits each node under root once, and enters those for which visit returns true.
func visitAll(root tree.Node, visit func(tree.Node) bool) {
	seen := map[tree.Node]bool{}
	for waiting := []tree.Node{root}; len(waiting) > 0; waiting = waiting[1:] {
		if node := waiting[0]; !seen[node] {
			if seen[node] = true; visit(node) {
				waiting = append(waiting, childrenOf(node)...)
			}
		}
	}
}

func holds(root tree.Node, test func(tree.Node) bool) (found bool) {
	visitAll(root, func(node tree.Node) bool {
		found = found || test(node)
		return !found
	})
	return found
}

func same[T any](value T) T { return value }

// withInput returns a node that has one input, over another.
func withInput(node, input tree.Node) tree.Node {
	return rebuilt(node, func(tree.Node) tree.Node { return input }, same)
}

// withSubqueries returns e with other inputs for its subqueries.
func withSubqueries(e tree.Expr, input func(*tree.Subquery) tree.Node) tree.Expr {
	return tree.Replace(e, func(part tree.Expr) tree.Expr {
		q, ok := part.(*tree.Subquery)
		if !ok {
			return nil
		}
		copied := *q
		if copied.Input = input(q); q.Left != nil {
			copied.Left = withSubqueries(q.Left, input)
		}
		return &copied
	})
}

// rebuilt returns a copy of one node with its inputs and expressions changed. It yields the same columns.
func rebuilt(node tree.Node, input func(tree.Node) tree.Node, expr func(tree.Expr) tree.Expr) tree.Node {
	definitions := func(all []tree.Definition) []tree.Definition {
		return mapped(all, func(d tree.Definition) tree.Definition {
			return tree.Definition{Column: d.Column, Value: expr(d.Value)}
		})
	}
	order := func(all []tree.SortKey) []tree.SortKey {
		return mapped(all, func(k tree.SortKey) tree.SortKey { return tree.SortKey{Value: expr(k.Value), Descending: k.Descending} })
	}
	reduction := func(r *tree.Reduction) *tree.Reduction {
		copied := *r
		if copied.Args, copied.Order = mapped(r.Args, expr), order(r.Order); r.Over != nil {
			copied.Over = &tree.Over{Partition: mapped(r.Over.Partition, expr), Order: order(r.Over.Order), Frame: r.Over.Frame}
		}
		return &copied
	}
	switch n := node.(type) {
	case *tree.Filter:
		return &tree.Filter{Input: input(n.Input), Condition: expr(n.Condition)}
	case *tree.Project:
		return &tree.Project{Input: input(n.Input), Outputs: definitions(n.Outputs)}
	case *tree.Join:
		join := &tree.Join{Kind: n.Kind, Lateral: n.Lateral, Left: input(n.Left), Right: input(n.Right)}
		if n.On != nil {
			join.On = expr(n.On)
		}
		return join
	case *tree.Aggregate:
		return &tree.Aggregate{Input: input(n.Input), Keys: definitions(n.Keys), Reductions: mapped(n.Reductions, reduction), Rollup: n.Rollup}
	case *tree.Window:
		return &tree.Window{Input: input(n.Input), Reductions: mapped(n.Reductions, reduction)}
	case *tree.Sort:
		return &tree.Sort{Input: input(n.Input), Keys: order(n.Keys)}
	case *tree.Limit:
		return &tree.Limit{Input: input(n.Input), Offset: n.Offset, Count: n.Count}
	case *tree.SetOp:
		return &tree.SetOp{Kind: n.Kind, All: n.All, Inputs: mapped(n.Inputs, input), Outputs: n.Outputs}
	case *tree.Recursive:
		return &tree.Recursive{All: n.All, Anchor: input(n.Anchor), Step: input(n.Step), Outputs: n.Outputs}
	case *tree.Shared:
		return &tree.Shared{Source: input(n.Source), Outputs: n.Outputs}
	case *tree.Elements:
		return &tree.Elements{Array: expr(n.Array), Value: n.Value, Position: n.Position}
	}
	return node
}

// copier copies trees. What the originals share, the copies share.
type copier struct {
	*builder
	// swap, where it returns a node, puts that in the place of a whole subtree.
	swap func(tree.Node) tree.Node
	// amend may change each copy.
	amend func(tree.Node)

	done, renamed map[tree.Node]tree.Node
}

func (b *builder) copier(swap func(tree.Node) tree.Node, amend func(tree.Node)) *copier {
	return &copier{builder: b, swap: swap, amend: amend, done: map[tree.Node]tree.Node{}, renamed: map[tree.Node]tree.Node{}}
}

func (c *copier) copy(node tree.Node) tree.Node {
	if copied, ok := c.done[node]; ok {
		return copied
	}
	copied := c.swap(node)
	if copied == nil {
		copied = rebuilt(node, c.copy, func(e tree.Expr) tree.Expr {
			return withSubqueries(e, func(q *tree.Subquery) tree.Node { return c.copy(q.Input) })
		})
		// A shared relation is printed under its first column's id, so two versions of one need different columns.
		if shared, ok := copied.(*tree.Shared); ok {
			if c.renamed[shared.Source] == nil {
				c.renamed[shared.Source] = c.compute(shared.Source, valuesOf(shared.Source.Columns())...)
			}
			shared.Source = c.renamed[shared.Source]
		}
		c.amend(copied)
	}
	c.done[node] = copied
	return copied
}

// inline returns a shared relation as if only this place read it.
func inline(shared *tree.Shared) *tree.Project {
	return &tree.Project{Input: shared.Source, Outputs: define(shared.Outputs, valuesOf(shared.Source.Columns()))}
}
