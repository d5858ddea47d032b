// Package refresh derives, from a query's tree, the trees that bring its stored result up to date.
//
// There are three ways. Totals adds changes to kept sums and counts. An Edit replaces the groups
// that changes touch, or adds and removes single rows. Failing both, Whole computes everything.
// The rules, one for each operator, are in delta.go and subquery.go.
package refresh

import (
	"fmt"
	"slices"

	"tarn/catalog/plan/funcs"
	"tarn/catalog/plan/tree"
	"tarn/storage/batch"
)

// Reader gives a plan the data that it needs along the way. The query's own scans read the new rows.
type Reader interface {
	// Changes returns the scan's fields and a weight, for each row that its table gained or lost, or nil for none.
	Changes(scan *tree.Scan) (*batch.Batch, error)
	// Before returns the scan of the table's old rows.
	Before(scan *tree.Scan) (*tree.Scan, error)
	// Rows returns a scan of rows in memory.
	Rows(rows *batch.Batch, outputs []*tree.Column) *tree.Scan
	// Search is told that a subquery's scan will be read for the rows that have some keys, given by field. It may refuse.
	Search(scan *tree.Scan, keys map[string]*batch.Column) error
	// Collect evaluates a relation.
	Collect(node tree.Node) (*batch.Batch, error)
}

// Refusal says why no rule covers a change.
type Refusal string

func (r Refusal) Error() string { return string(r) }

func refuse(format string, args ...any) { funcs.Abort(Refusal(fmt.Sprintf(format, args...))) }

func must[T any](value T, err error) T {
	if err != nil {
		funcs.Abort(err)
	}
	return value
}

// Plan is a query that is being refreshed. It is for one goroutine.
type Plan struct {
	*builder
	reader   Reader
	root     tree.Node
	variance *variance
	random   bool
	totals   []*Totals
}

// New examines a query.
func New(root tree.Node, reader Reader) *Plan {
	p := &Plan{builder: &builder{}, reader: reader}
	p.root = p.copier(func(tree.Node) tree.Node { return nil }, breakTies).copy(root)
	p.variance = newVariance(p.root)
	p.random = holds(p.root, func(node tree.Node) bool { return slices.ContainsFunc(expressionsOf(node), funcs.IsRandom) })
	if !p.random {
		p.totals = p.findTotals()
	}
	return p
}

// Whole returns the query. Unlike the original, it breaks ties as the other relations of the plan do.
func (p *Plan) Whole() tree.Node { return p.root }

// Edit is a change to the stored result.
type Edit struct {
	// Keys holds values of the result's columns at KeyColumns. Only stored rows that have one of them change.
	Keys       *batch.Batch
	KeyColumns []int
	// Replacement, if set, gives the rows that take the place of all those stored rows.
	Replacement tree.Node
	// Weighed, otherwise, holds the result's columns and how many such rows to add or, if negative, to remove.
	Weighed *batch.Batch
}

// Edit derives the change to the result, which is nil if there is none. Its error may be a Refusal.
func (p *Plan) Edit() (edit *Edit, err error) {
	defer funcs.Catch(&err)
	if p.random {
		refuse("it calls RAND or UUID")
	}
	d, outputs := p.derivation(), valuesOf(p.root.Columns())
	exact := p.exactColumns()
	grouping := slices.DeleteFunc(slices.Clone(exact), func(at int) bool {
		input, inner := d.grouped(p.root, outputs[at:at+1])
		return input == nil || len(tree.Reads(inner[0])) == 0
	})
	switch why := p.variance.ofValues(outputs...); {
	case len(grouping) > 0:
		return d.replacement(grouping), nil
	case why == "":
		return d.weighedRows(d.delta(d.root, nil)), nil
	case len(exact) == 0:
		refuse("every column depends on %s", why)
	}
	return d.replacement(exact), nil
}

// exactColumns returns the positions of the result's columns by which a stored row can be found.
func (p *Plan) exactColumns() (exact []int) {
	for at, column := range p.root.Columns() {
		if survivesStorage(column.Of) && p.variance.ofValues(column) == "" {
			exact = append(exact, at)
		}
	}
	return exact
}

// survivesStorage reports whether a stored value is sure to equal the one that was computed.
func survivesStorage(t tree.Type) bool {
	return t.Guard == 0 && !t.Hex && !slices.Contains([]tree.Kind{tree.Null, tree.Float, tree.Double, tree.JSON}, t.Kind)
}

func (d *derivation) replacement(columns []int) *Edit {
	outputs := d.root.Columns()
	values := mapped(columns, func(at int) tree.Expr { return outputs[at] })
	keys := d.keys(d.touched(d.root, values, nil))
	if keys == nil {
		return nil
	}
	return &Edit{Keys: keys, KeyColumns: columns, Replacement: d.restrict(d.root, restriction{keys: keys, values: values})}
}

func (d *derivation) weighedRows(terms []tree.Node) *Edit {
	if len(terms) == 0 {
		return nil
	}
	columns := append(valuesOf(d.root.Columns()), d.weight)
	all := d.unite(mapped(terms, func(term tree.Node) tree.Node { return d.compute(term, columns...) }))
	last, net := len(columns)-1, d.column(intType)
	sums := distinct(all, all.Columns()[:last])
	sums.Reductions = []*tree.Reduction{{Column: net, Name: "sum", Args: []tree.Expr{all.Columns()[last]}}}
	rows := must(d.reader.Collect(&tree.Filter{Input: sums, Condition: call("<>", boolType, net, integer(0))}))
	if rows.Len() == 0 {
		return nil
	}
	edit := &Edit{Keys: &batch.Batch{}, KeyColumns: d.exactColumns(), Weighed: rows}
	var removed []uint32
	for row, weight := range rows.Columns[last].Words {
		if weight < 0 {
			removed = append(removed, uint32(row))
		}
	}
	for _, at := range edit.KeyColumns {
		cells := batch.Column{Type: rows.Columns[at].Type}
		cells.AppendRows(&rows.Columns[at], removed)
		edit.Keys.Columns = append(edit.Keys.Columns, cells)
	}
	return edit
}

// Reached returns the addresses of the stored rows that an edit can change.
// stored makes a scan of the edit's KeyColumns and then of an address.
func (p *Plan) Reached(edit *Edit, stored func(outputs []*tree.Column) *tree.Scan) tree.Node {
	results, address := p.root.Columns(), p.column(intType)
	columns := mapped(edit.KeyColumns, func(at int) *tree.Column { return p.column(results[at].Of) })
	if len(columns) == 0 {
		return stored([]*tree.Column{address})
	}
	values := mapped(columns, func(column *tree.Column) tree.Expr { return call("cast", column.Of, column) })
	keys := p.reader.Rows(edit.Keys, p.columnsFor(values))
	conditions := make([]tree.Expr, len(values))
	for i, value := range values {
		conditions[i] = call(equality(&edit.Keys.Columns[i]), boolType, value, keys.Outputs[i])
	}
	return p.compute(&tree.Join{Left: stored(append(columns, address)), Right: distinct(keys, keys.Outputs), On: allOf(conditions)}, address)
}
