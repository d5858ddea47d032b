package plan

import (
	"slices"
	"strings"

	"github.com/dolthub/go-mysql-server/sql"
	"github.com/dolthub/go-mysql-server/sql/expression"
	gms "github.com/dolthub/go-mysql-server/sql/plan"

	"tarn/catalog/plan/funcs"
	"tarn/catalog/plan/tree"
)

func (l *lowerer) relation(node sql.Node) tree.Node {
	switch n := node.(type) {
	case *gms.Project:
		filter, ok := n.Child.(*gms.Filter)
		if !ok { // the binder's own casts for a set operation
			return l.relation(n.Child)
		}
		return l.selection(n.Projections, unseal(filter.Expression), filter.Child)
	case *gms.ResolvedTable:
		if gms.IsDualTable(n.Table) {
			return &tree.OneRow{}
		}
		return l.bind(l.scan(n), n.Columns(), nil)
	case *gms.TableAlias:
		if previous, ok := n.Child.(*gms.RecursiveTable); ok {
			return l.previous(previous, n.Name())
		}
		return l.relation(n.Child)
	case *gms.SubqueryAlias:
		return l.bind(l.relation(n.Child), n.Columns(), n.ColumnNames)
	case *gms.JoinNode:
		return l.join(n)
	case *gms.SetOp:
		return l.setOp(n)
	case *gms.RecursiveCte:
		return l.recursive(n)
	case *gms.RecursiveTable:
		return l.previous(n, n.Name())
	case *gms.ValueDerivedTable:
		return l.bind(l.values(n), n.Columns(), columnNames(n.Schema(l.session.ctx)))
	case *gms.JSONTable:
		return l.bind(l.jsonTable(n), n.Columns(), nil)
	}
	funcs.Refuse("the plan node %T", node)
	return nil
}

func unseal(e sql.Expression) *resolved {
	r, ok := e.(*resolved)
	if !ok {
		funcs.Refuse("a query that was not prepared for binding, such as a view's,")
	}
	return r
}

func columnNames(schema sql.Schema) []string {
	names := make([]string, len(schema))
	for i, column := range schema {
		names[i] = column.Name
	}
	return names
}

// bind makes a relation's columns known by the binder's ids, and renames them if there are names.
func (l *lowerer) bind(node tree.Node, ids sql.ColSet, names []string) tree.Node {
	columns, at := node.Columns(), 0
	if ids.Len() != len(columns) {
		funcs.Refuse("a derived table that selects one column twice through a star")
	}
	ids.ForEach(func(id sql.ColumnId) {
		l.bound[id] = columns[at]
		at++
	})
	for i, name := range names {
		columns[i].Name = name
	}
	return node
}

// column returns the column that the binder resolved a name to.
func (l *lowerer) column(field *expression.GetField) *tree.Column {
	column := l.bound[field.Id()]
	if column == nil { // the binder does not record the ids of a recursive reference
		column = l.previousColumn(field.Table(), field.Name())
	}
	if column == nil {
		funcs.UnknownColumn.Fail("Unknown column '%s'", field.Name())
	}
	return l.read(column)
}

func (l *lowerer) read(column *tree.Column) *tree.Column {
	l.used[column] = true
	l.reads = append(l.reads, column)
	return column
}

func (l *lowerer) scan(table *gms.ResolvedTable) tree.Node {
	scan := &tree.Scan{Table: table.UnderlyingTable()}
	if table.SqlDatabase != nil {
		scan.Database = table.SqlDatabase.Name()
	}
	for _, declared := range table.Schema(l.session.ctx) {
		stored, _ := storageOf(declared.Type) // a type that is not supported is refused if the column is used
		column := l.newColumn(typeOf(declared.Type, stored), declared.Name)
		l.origins[column] = origin{scan, declared}
		scan.Outputs = append(scan.Outputs, column)
		if declared.PrimaryKey {
			scan.Key = append(scan.Key, column)
		}
	}
	l.scans = append(l.scans, scan)
	return scan
}

func (l *lowerer) join(n *gms.JoinNode) tree.Node {
	join := &tree.Join{Left: l.relation(n.Left()), Right: l.relation(n.Right())}
	switch n.Op {
	case gms.JoinTypeCross, gms.JoinTypeInner:
	case gms.JoinTypeLateralCross, gms.JoinTypeLateralInner:
		join.Lateral = true
	case gms.JoinTypeLeftOuter:
		join.Kind = tree.Left
	case gms.JoinTypeLateralLeft:
		join.Kind, join.Lateral = tree.Left, true
	case gms.JoinTypeFullOuter:
		join.Kind = tree.Full
	default:
		funcs.Refuse("the join type %s", n.Op)
	}
	l.addsNulls = l.addsNulls || join.Kind != tree.Inner
	if n.Filter == nil {
		return join
	}
	join.On = l.joinCondition(n.Filter)
	if join.Kind == tree.Inner {
		l.addBounds(join.Left, join.On)
	}
	if join.Kind != tree.Full {
		l.addBounds(join.Right, join.On)
	}
	return join
}

// joinCondition lowers an ON clause, or the equalities that the binder made of USING.
func (l *lowerer) joinCondition(condition sql.Expression) tree.Expr {
	switch e := condition.(type) {
	case *expression.And:
		return l.Logic("and", l.joinCondition(e.Left()), l.joinCondition(e.Right()))
	case *expression.Equals:
		return l.Compare("=", l.joinCondition(e.Left()), l.joinCondition(e.Right()))
	case *expression.GetField:
		return l.column(e)
	}
	return l.Condition(l.standalone(condition))
}

func (l *lowerer) setOp(n *gms.SetOp) tree.Node {
	kind := map[int]tree.SetKind{gms.UnionType: tree.Union, gms.IntersectType: tree.Intersect, gms.ExceptType: tree.Except}[n.SetOpType]
	return l.combine(kind, !n.Distinct, l.operands(n))
}

// operands lowers both sides of a set operation, or all the parts of a chain of like unions.
func (l *lowerer) operands(n *gms.SetOp) []tree.Node {
	left := n.Left()
	if casts, ok := left.(*gms.Project); ok {
		left = casts.Child
	}
	if inner, ok := left.(*gms.SetOp); ok && n.SetOpType == gms.UnionType && inner.SetOpType == n.SetOpType && inner.Distinct == n.Distinct {
		return append(l.operands(inner), l.relation(n.Right()))
	}
	return []tree.Node{l.relation(n.Left()), l.relation(n.Right())}
}

func (l *lowerer) combine(kind tree.SetKind, all bool, inputs []tree.Node) tree.Node {
	set, byKeys := &tree.SetOp{Kind: kind, All: all}, false
	rows := make([][]tree.Expr, len(inputs))
	for i, input := range inputs {
		rows[i] = columnValues(input)
	}
	for i, first := range inputs[0].Columns() {
		values := make([]tree.Expr, len(rows))
		for j, row := range rows {
			values[j] = funcs.Settle(row[i])
		}
		column := l.newColumn(funcs.Common(values...), first.Name)
		set.Outputs, byKeys = append(set.Outputs, column), byKeys || funcs.Key(column) != tree.Expr(column)
	}
	for _, input := range inputs {
		set.Inputs = append(set.Inputs, l.conform(input, set.Outputs))
	}
	switch {
	case !byKeys || all && kind == tree.Union:
		return set
	case kind != tree.Union:
		funcs.Refuse("INTERSECT or EXCEPT of JSON or collated text")
	}
	set.All = true
	return l.distinct(set)
}

// conform converts a relation's columns to the types of others.
func (l *lowerer) conform(input tree.Node, to []*tree.Column) tree.Node {
	values := columnValues(input)
	if len(values) != len(to) {
		funcs.OperandColumns.Fail("The used SELECT statements have a different number of columns")
	}
	converted := slices.Clone(values)
	for i, value := range values {
		converted[i] = l.Convert(funcs.Settle(value), to[i].Of)
	}
	if slices.Equal(values, converted) {
		return input
	}
	return l.project(input, converted...)
}

func (l *lowerer) values(n *gms.ValueDerivedTable) tree.Node {
	var rows []tree.Node
	for _, tuple := range n.ExpressionTuples {
		values := make([]tree.Expr, len(tuple))
		for i, e := range tuple {
			values[i] = l.standalone(e)
		}
		rows = append(rows, l.project(&tree.OneRow{}, values...))
	}
	return l.combine(tree.Union, true, rows)
}

func (l *lowerer) jsonTable(n *gms.JSONTable) tree.Node {
	elements := &tree.Elements{
		Array: funcs.Matches(l.Document(l.standalone(n.DataExpr)), funcs.Constant(n.RootPath)),
		Value: l.newColumn(tree.Of(tree.JSON), ""), Position: l.newColumn(tree.Of(tree.Int), ""),
	}
	project := &tree.Project{Input: elements}
	for _, column := range n.Cols {
		options, path := column.Opts, funcs.Constant(column.Path)
		if options == nil || options.ErrorOnEmpty || options.ErrorOnError ||
			!strings.EqualFold(options.DefEmptyVal.String()+options.DefErrorVal.String(), "nullnull") {
			funcs.Refuse("NESTED PATH, DEFAULT or ERROR in JSON_TABLE")
		}
		stored, ok := storageOf(options.Type)
		var value tree.Expr
		switch t := typeOf(options.Type, stored); {
		case options.ForOrd:
			value = elements.Position
		case !ok:
			funcs.Refuse("type %s in JSON_TABLE", options.Type)
		case options.Exists:
			value = l.Convert(l.Function("json_contains_path", elements.Value, funcs.Constant("one"), path), t)
		default:
			length := -1
			if text, ok := options.Type.(sql.StringType); ok {
				length = int(text.MaxCharacterLength())
			}
			value = l.JSONAs(elements.Value, path, t, length)
		}
		project.Outputs = append(project.Outputs, l.define(value, options.Name))
	}
	return project
}
