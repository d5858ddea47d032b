// Package printer prints a tree as one statement, in the dialect of DuckDB or of Spark.
package printer

import (
	"strconv"
	"strings"

	"tarn/catalog/plan/funcs"
	"tarn/catalog/plan/scalar"
	"tarn/catalog/plan/tree"
)

// Print returns the statement for a tree, with relation's text in the place of each scan.
// It ends the translation (see funcs.Catch) if the dialect cannot say it or it would be too long, whatever relation returns.
func (d *Dialect) Print(root tree.Node, relation func(*tree.Scan) string) string {
	p := printer{Dialect: d, relation: relation, named: map[tree.Node]bool{}}
	statement := p.statement(root)
	if len(p.with) == 0 {
		return statement
	}
	return "WITH " + strings.Join(p.with, ", ") + " " + statement
}

type printer struct {
	*Dialect
	relation func(*tree.Scan) string
	aliases  int
	// with defines the shared relations that are named, each after those that it reads.
	with  []string
	named map[tree.Node]bool
}

// stage is a clause of a SELECT, in the order of evaluation.
type stage uint8

const (
	source stage = iota
	filtered
	selected
	ordered
	limited
)

// block is a SELECT being put together. A node joins its input's block unless its clause comes too early for that.
type block struct {
	reached          stage
	list, from, tail string
	columns          []*tree.Column
}

func (b block) String() string {
	if b.list == "" {
		b.list = join(b.columns, name)
	}
	if b.list == "" {
		b.list = "1 AS nothing"
	}
	if b.from == "" {
		return "SELECT " + b.list + b.tail
	}
	return "SELECT " + b.list + " FROM " + b.from + b.tail
}

func join[T any](items []T, text func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = text(item)
	}
	return strings.Join(parts, ", ")
}

// name returns a column's name. No two are alike, so none needs a qualifier.
func name(column *tree.Column) string { return "c" + strconv.Itoa(column.ID) }

func (p *printer) statement(n tree.Node) string { return p.block(n).String() }

// derived returns a statement as an item of FROM.
func (p *printer) derived(statement string) string { return p.aliased("(" + statement + ")") }

func (p *printer) aliased(table string) string {
	p.aliases++
	return table + " t" + strconv.Itoa(p.aliases)
}

// renamed returns a table's first columns under other names. That is far less to parse and plan than a select list.
func (p *printer) renamed(table string, columns []*tree.Column) block {
	if len(columns) == 0 {
		return block{from: p.aliased(table)}
	}
	return block{from: p.aliased(table) + "(" + join(columns, name) + ")"}
}

// shared returns the name of a shared relation, which it defines on first use.
func (p *printer) shared(source tree.Node) string {
	table := "s" + strconv.Itoa(source.Columns()[0].ID)
	if !p.named[source] {
		definition := table + " AS (" + p.statement(source) + ")"
		p.named[source], p.with = true, append(p.with, definition)
	}
	return table
}

// upTo returns n as a block that has no clause later than last.
func (p *printer) upTo(n tree.Node, last stage) block {
	b := p.block(n)
	if b.reached > last || last == source && b.from == "" {
		return block{from: p.derived(b.String())}
	}
	return b
}

func (p *printer) block(n tree.Node) block {
	var b block
	switch n := n.(type) {
	case *tree.OneRow:
	case *tree.Scan:
		b = p.scan(n)
	case *tree.Filter:
		b = p.upTo(n.Input, source)
		b.reached, b.tail = filtered, " WHERE "+p.condition(n.Condition)
	case *tree.Project:
		// Sort keys are columns of the FROM clause, so a select list can still be put before them.
		if b = p.block(n.Input); b.list != "" {
			b = block{from: p.derived(b.String())}
		}
		b.reached, b.list = max(b.reached, selected), join(n.Outputs, p.definition)
	case *tree.Join:
		b = block{from: p.join(n)}
	case *tree.Aggregate:
		b = p.aggregate(n)
	case *tree.Window:
		b = p.upTo(n.Input, filtered)
		b.reached, b.list = selected, list(join(n.Input.Columns(), name), join(n.Reductions, p.reduction))
	case *tree.Sort:
		b = p.upTo(n.Input, filtered)
		b.reached, b.tail = ordered, b.tail+p.orderBy(n.Keys)
	case *tree.Limit:
		if p.fence != "" && n.Offset == 0 && n.Count == tree.EveryRow {
			b = block{reached: limited, from: p.derived(p.statement(n.Input)), tail: p.fence}
			break
		}
		b = p.upTo(n.Input, ordered)
		b.reached, b.tail = limited, b.tail+p.limit(n)
	case *tree.SetOp:
		operator := [...]string{tree.Union: "UNION", tree.Intersect: "INTERSECT", tree.Except: "EXCEPT"}[n.Kind]
		b = p.renamed("("+p.combine(operator, n.All, n.Inputs...)+")", n.Outputs)
	case *tree.Recursive:
		p.need(p.recursion, "A recursive common table expression")
		b = block{from: p.derived("WITH RECURSIVE " + rounds(n) + "(" + join(n.Outputs, name) + ") AS (" +
			p.combine("UNION", n.All, n.Anchor, n.Step) + ") SELECT * FROM " + rounds(n))}
	case *tree.Previous:
		b = p.renamed(rounds(n.Of), n.Outputs)
	case *tree.Shared:
		b = p.renamed(p.shared(n.Source), n.Outputs)
	case *tree.Elements:
		p.need(p.json, "JSON_TABLE")
		items := "json_extract_string(coalesce(" + p.expr(n.Array) + ", '[]'), '$[*]')"
		b = block{reached: selected, list: "unnest(" + items + ") AS " + name(n.Value) +
			", generate_subscripts(" + items + ", 1) AS " + name(n.Position)}
	default:
		funcs.Refuse("printing %T", n)
	}
	b.columns = n.Columns()
	return b
}

func (p *printer) scan(n *tree.Scan) block {
	if !p.plain {
		return p.renamed(p.relation(n), n.Outputs)
	}
	b := block{reached: selected, from: p.relation(n) + " t"}
	for i, field := range n.Fields {
		b.list = list(b.list, "t."+p.QuoteName(field.Name)+" AS "+name(n.Outputs[i]))
	}
	return b
}

func list(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + ", " + second
}

func rounds(n *tree.Recursive) string { return "r" + strconv.Itoa(n.Outputs[0].ID) }

const noLimit = 1<<62 - 1 // DuckDB's own bound

func (p *printer) limit(n *tree.Limit) string {
	p.need(min(n.Offset, noLimit)+max(min(n.Count, noLimit), 0)%noLimit <= p.limitMax, "A LIMIT past row "+strconv.FormatInt(p.limitMax, 10))
	text := ""
	if n.Count >= 0 && n.Count < noLimit {
		text = " LIMIT " + strconv.FormatInt(n.Count, 10)
	}
	if n.Offset > 0 {
		text += " OFFSET " + strconv.FormatInt(min(n.Offset, noLimit), 10)
	}
	return text
}

func (p *printer) definition(d tree.Definition) string {
	return p.expr(d.Value) + " AS " + name(d.Column)
}

func (p *printer) combine(operator string, all bool, inputs ...tree.Node) string {
	if all {
		operator += " ALL"
	}
	parts := make([]string, len(inputs))
	for i, input := range inputs {
		parts[i] = "(" + p.statement(input) + ")"
	}
	return strings.Join(parts, " "+operator+" ")
}

func (p *printer) join(n *tree.Join) string {
	left, right := p.upTo(n.Left, source).from, ""
	if _, nested := n.Right.(*tree.Join); nested || n.Lateral {
		right = p.derived(p.statement(n.Right))
	} else {
		right = p.upTo(n.Right, source).from
	}
	if n.Lateral {
		right = "LATERAL " + right
	}
	if n.On == nil && n.Kind == tree.Inner {
		return left + " CROSS JOIN " + right
	}
	on := "true"
	if n.On != nil {
		on = p.expr(n.On)
	}
	return left + [...]string{tree.Inner: " JOIN ", tree.Left: " LEFT JOIN ", tree.Full: " FULL JOIN "}[n.Kind] + right + " ON " + on
}

func (p *printer) aggregate(n *tree.Aggregate) block {
	p.need(p.ordersBesideDistincts || !isOrderedBesideDistincts(n.Reductions), "GROUP_CONCAT with an order beside several DISTINCT aggregates")
	b := p.upTo(n.Input, filtered)
	b.reached, b.list = selected, list(join(n.Keys, p.definition), join(n.Reductions, p.reduction))
	position := 0
	keys := join(n.Keys, func(key tree.Definition) string {
		if position++; n.Rollup && p.rollsUpValues {
			return p.expr(key.Value)
		}
		return strconv.Itoa(position)
	})
	switch {
	case n.Rollup: // of no rows, MySQL gives no total
		b.tail += " GROUP BY ROLLUP (" + keys + ") HAVING count(*) > 0"
	case keys != "":
		b.tail += " GROUP BY " + keys
	case b.list == "":
		b.list = "count(*)"
	}
	return b
}

func isOrderedBesideDistincts(all []*tree.Reduction) bool {
	ordered, distincts := false, 0
	for _, r := range all {
		if ordered = ordered || len(r.Order) > 0; r.Distinct {
			distincts++
		}
	}
	return ordered && distincts > 1
}

func (p *printer) orderBy(keys []tree.SortKey) string {
	if len(keys) == 0 {
		return ""
	}
	return " ORDER BY " + join(keys, func(key tree.SortKey) string {
		text := p.expr(key.Value)
		if _, constant := key.Value.(*tree.Literal); constant { // or it would be taken for a position
			text = p.cast(text, tree.Of(tree.Text))
		}
		if key.Descending {
			return text + " DESC NULLS LAST"
		}
		return text + " NULLS FIRST"
	})
}

func (p *printer) reduction(r *tree.Reduction) string {
	form, casts := p.reductionForm(r)
	text := p.fill(form, ", ", p.exprs(r.Args), r.Column.Of, p.orderBy(r.Order))
	if r.Over != nil {
		text += " OVER (" + p.over(r.Over, p.strictWindows && funcs.IsRanking(r.Name)) + ")"
	}
	if casts {
		text = p.cast(text, r.Column.Of)
	}
	return text + " AS " + name(r.Column)
}

// over prints a window. A bare one has an order and no frame.
func (p *printer) over(over *tree.Over, bare bool) string {
	order, frame := over.Order, over.Frame
	if bare {
		frame = nil
	}
	if len(order) == 0 && p.strictWindows {
		order = []tree.SortKey{{Value: funcs.Constant(0)}}
	}
	text := p.orderBy(order)
	if len(over.Partition) > 0 {
		text = "PARTITION BY " + join(over.Partition, p.expr) + text
	}
	if frame == nil {
		return text
	}
	edge := func(e tree.Edge) string {
		distance := "UNBOUNDED"
		if e.Side == 0 {
			return "CURRENT ROW"
		} else if e.Distance != nil {
			count, _ := funcs.ValueOf[int64](e.Distance)
			args := []string{p.expr(e.Distance), strconv.FormatInt(count, 10), strconv.FormatInt(count/scalar.Day, 10)}
			distance = p.fill(p.distanceForm(over, e), "", args, e.Distance.Of, "")
		}
		if e.Side < 0 {
			return distance + " PRECEDING"
		}
		return distance + " FOLLOWING"
	}
	unit := " RANGE"
	if frame.Rows {
		unit = " ROWS"
	}
	return text + unit + " BETWEEN " + edge(frame.Start) + " AND " + edge(frame.End)
}

func (p *printer) distanceForm(over *tree.Over, e tree.Edge) string {
	if over.Frame.Rows {
		return p.distances.rows
	}
	switch key := over.Order[0].Value.Type().Kind; {
	case e.Months:
		return p.distances.months
	case key == tree.Date && e.Distance.Value.(int64)%scalar.Day == 0:
		return p.distances.days
	case key.HasDate():
		return p.distances.micros
	}
	return "$1"
}
