package plan

import (
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/dolthub/go-mysql-server/sql"
	"github.com/dolthub/go-mysql-server/sql/expression"
	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog/plan/funcs"
	"tarn/catalog/plan/tree"
)

// clause says where an expression stands, which decides what it may hold and how its names resolve.
type clause uint8

const (
	inWhere clause = iota // or in ON, GROUP BY or an aggregate's argument: no aggregate or window function
	inHaving
	inWindow // a window function's argument: aggregates only
	inSelect // or in ORDER BY
)

type item struct {
	label string
	value tree.Expr
}

// selection is one SELECT being lowered.
type selection struct {
	*lowerer
	*resolved
	clauses *ast.Select
	source  tree.Node
	from    []*tree.Column
	in      clause
	// nextStar is where in the select list to look for the next star.
	nextStar int

	items      []item
	listed     bool // all the items are there, so that labels can be used
	groups     []tree.Expr
	rollup     bool
	random     bool // it calls RAND or UUID
	aggregates []*tree.Reduction
	windows    []*tree.Reduction
}

// standalone lowers an expression of a FROM clause.
func (l *lowerer) standalone(e sql.Expression) tree.Expr {
	s := &selection{lowerer: l, resolved: unseal(e)}
	return s.expr(s.syntax.(ast.Expr))
}

func (l *lowerer) selection(list []sql.Expression, seal *resolved, from sql.Node) tree.Node {
	scalar, intoTable := l.scalar, l.intoTable
	l.scalar, l.intoTable = false, false
	node := l.relation(from)
	s := &selection{lowerer: l, resolved: seal, clauses: seal.syntax.(*ast.Select), source: node, from: node.Columns()}
	round := l.nextRound(node)
	if s.clauses.Where != nil {
		condition := s.filter(s.clauses.Where.Expr)
		l.addBounds(node, condition)
		node = &tree.Filter{Input: node, Condition: condition}
	}
	s.selectList(list)
	s.listed = true
	if round != nil {
		s.items = append(s.items, item{value: round})
	}
	s.groupBy()
	var having tree.Expr
	if s.in = inHaving; s.clauses.Having != nil {
		having = s.filter(s.clauses.Having.Expr)
	}
	order := s.orderBy()

	grouped := len(s.groups)+len(s.aggregates) > 0
	if grouped {
		node = s.aggregate(node, &having, &order)
	}
	if having != nil {
		node = &tree.Filter{Input: node, Condition: having}
	}
	if len(s.windows) > 0 {
		node = &tree.Window{Input: node, Reductions: s.windows}
	}
	// MySQL stores the rows of such a query before it reads them again, which rounds off guard digits.
	stored := grouped || len(s.windows) > 0 || s.clauses.QueryOpts.Distinct || !intoTable && (s.clauses.Limit != nil || len(s.from) == 0)
	node = s.finish(node, order, stored && !scalar)
	l.limited = s.clauses.Limit != nil
	return node
}

func (s *selection) selectList(list []sql.Expression) {
	s.in = inSelect
	for len(list) > 0 {
		if alias, ok := list[0].(*expression.Alias); ok {
			written := unseal(alias.Child)
			s.items, list = append(s.items, item{written.label, s.expr(written.syntax.(ast.Expr))}), list[1:]
			continue
		}
		var fields []*expression.GetField
		for ; len(list) > 0; list = list[1:] {
			field, ok := list[0].(*expression.GetField)
			if !ok {
				break
			}
			fields = append(fields, field)
		}
		if len(fields) == 0 {
			funcs.Refuse("%T in a select list", list[0])
		}
		for _, column := range s.stars(fields) {
			s.items = append(s.items, item{column.Name, s.read(column)})
		}
	}
}

// position returns the item that a number in GROUP BY or ORDER BY stands for, or nil if e is no such number.
func (s *selection) position(e ast.Expr, clauseName string) tree.Expr {
	value, ok := e.(*ast.SQLVal)
	if !ok || value.Type != ast.IntVal || value.Val[0] == '-' {
		return nil
	}
	at, err := strconv.Atoi(string(value.Val))
	if err != nil || at < 1 || at > len(s.items) {
		funcs.UnknownColumn.Fail("Unknown column '%s' in '%s'", value.Val, clauseName)
	}
	return s.items[at-1].value
}

// labelled returns the item with a label, or nil.
func (s *selection) labelled(label string) tree.Expr {
	var found tree.Expr
	for _, item := range s.items {
		if strings.EqualFold(item.label, label) {
			if found != nil && !tree.Equal(found, item.value) {
				funcs.Ambiguous.Fail("Column '%s' is ambiguous", label)
			}
			found = item.value
		}
	}
	return found
}

// columnOrItem resolves a name that is also a label, or is merged by USING.
// A column of the tables wins; in HAVING, only one that is grouped by.
func (s *selection) columnOrItem(name string) tree.Expr {
	columns := slices.DeleteFunc(s.allColumns(s.source), func(column *tree.Column) bool {
		return !strings.EqualFold(column.Name, name) || s.in == inHaving && !slices.Contains(s.groups, tree.Expr(column))
	})
	if len(columns) == 1 {
		return s.read(columns[0])
	}
	var value tree.Expr
	if s.listed {
		value = s.labelled(name)
	}
	if value == nil && len(columns) > 1 {
		funcs.Ambiguous.Fail("Column '%s' is ambiguous", name)
	} else if value == nil {
		funcs.UnknownColumn.Fail("Unknown column '%s'", name)
	}
	s.checkPlacement(value)
	return value
}

// checkPlacement refuses an item that holds a function which the present clause cannot.
func (s *selection) checkPlacement(value tree.Expr) {
	for _, column := range tree.Reads(value) {
		yields := func(r *tree.Reduction) bool { return r.Column == column }
		if s.in == inWhere && slices.ContainsFunc(s.aggregates, yields) {
			funcs.MisplacedGroup.Fail("Invalid use of group function")
		}
		if s.in != inSelect && slices.ContainsFunc(s.windows, yields) {
			funcs.MisplacedWindow.Fail("You cannot use a window function in this context")
		}
	}
}

func (s *selection) orderBy() []tree.SortKey {
	s.in = inSelect
	var keys []tree.SortKey
	for _, order := range s.clauses.OrderBy {
		e := withoutParentheses(order.Expr)
		value := s.position(e, "order clause")
		if name, ok := e.(*ast.ColName); ok && name.Qualifier.IsEmpty() {
			value = s.labelled(name.Name.String())
		}
		if value == nil {
			value = s.expr(e)
		}
		keys = append(keys, tree.SortKey{Value: value, Descending: order.Direction == ast.DescScr})
	}
	return keys
}

// finish computes the items, and applies DISTINCT, ORDER BY and LIMIT.
func (s *selection) finish(input tree.Node, order []tree.SortKey, stored bool) tree.Node {
	project := &tree.Project{Input: input}
	for _, item := range s.items {
		value := item.value
		if stored {
			value = funcs.Settle(value)
		}
		project.Outputs = append(project.Outputs, s.define(value, item.label))
	}
	var node tree.Node = project
	if s.clauses.QueryOpts.Distinct {
		node = s.distinct(node)
	}
	results := columnValues(node)
	for i, key := range order {
		order[i].Value = funcs.Key(s.sortValue(key.Value, project, results))
	}
	s.shareCasings(project)
	if len(order) > 0 {
		node = &tree.Sort{Input: unsorted(node), Keys: order}
	}
	if limit := s.clauses.Limit; limit != nil {
		node = &tree.Limit{Input: node, Offset: s.rowCount(limit.Offset, 0), Count: s.rowCount(limit.Rowcount, -1)}
	}
	if node == project {
		return project
	}
	return s.project(node, results...)
}

// unsorted takes out of n a sort on which no value depends, such as that of a rollup in a derived table.
func unsorted(n tree.Node) tree.Node {
	switch n := n.(type) {
	case *tree.Sort:
		return n.Input
	case *tree.Project:
		n.Input = unsorted(n.Input)
	case *tree.Filter:
		n.Input = unsorted(n.Input)
	case *tree.Window:
		if !slices.ContainsFunc(n.Reductions, func(r *tree.Reduction) bool { return len(r.Over.Order) == 0 }) {
			n.Input = unsorted(n.Input)
		}
	}
	return n
}

// sortValue returns a value to sort by in terms of the results, or of a column that it adds to project.
func (s *selection) sortValue(value tree.Expr, project *tree.Project, results []tree.Expr) tree.Expr {
	itemAt := func(e tree.Expr) int {
		return slices.IndexFunc(s.items, func(item item) bool { return tree.Equal(item.value, e) })
	}
	if at := itemAt(value); at >= 0 {
		return results[at]
	}
	if !s.clauses.QueryOpts.Distinct {
		hidden := s.define(value, "")
		project.Outputs = append(project.Outputs, hidden)
		return hidden.Column
	}
	value = tree.Replace(value, func(e tree.Expr) tree.Expr {
		if _, constant := e.(*tree.Literal); !constant && itemAt(e) >= 0 {
			return s.Convert(results[itemAt(e)], e.Type())
		}
		return nil
	})
	for _, column := range tree.Reads(value) {
		if !slices.Contains(results, tree.Expr(column)) {
			funcs.OrderNotSelected.Fail("ORDER BY references column '%s' which is not in SELECT list; this is incompatible with DISTINCT", column.Name)
		}
	}
	return value
}

// rowCount reads a number of LIMIT.
func (s *selection) rowCount(e ast.Expr, absent int64) int64 {
	if e == nil {
		return absent
	}
	value := s.expr(e)
	if text, ok := funcs.ValueOf[string](value); ok { // some drivers send every parameter as text
		if literal, ok := funcs.NumberLiteral(text); ok {
			value = literal
		}
	}
	if _, huge := funcs.ValueOf[*big.Int](value); huge && value.Type().Unsigned {
		return math.MaxInt64
	}
	count, ok := funcs.ValueOf[int64](value)
	if _, unbound := s.resolved.bound[e].(*expression.BindVar); !unbound && (!ok || count < 0 || value.Type().Kind != tree.Int) {
		funcs.WrongArguments.Fail("Incorrect arguments to LIMIT")
	}
	return count
}
