package plan

import (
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
		return l.aliased(l.relation(n.Child), n.Name())
	case *gms.SubqueryAlias:
		return l.aliased(l.derived(n), n.Name())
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
		return l.bind(l.jsonTable(l.Document(l.standalone(n.DataExpr)), n.RootPath, n.Cols), n.Columns(), nil)
	}
	funcs.Refuse("the plan node %T", node)
	return nil
}

// aliased records the name by which a relation's plain columns are now known.
func (l *lowerer) aliased(node tree.Node, alias string) tree.Node {
	for _, column := range node.Columns() {
		if from, ok := l.origins[column]; ok {
			from.alias = alias
			l.origins[column] = from
		}
	}
	return node
}

func (l *lowerer) derived(n *gms.SubqueryAlias) tree.Node {
	before := l.correctedStars
	node := l.body(n.Child)
	l.corrected[n.Child] = l.corrected[n.Child] || l.correctedStars > before // a shared body is lowered only once
	switch {
	case !l.corrected[n.Child]:
		l.bind(node, n.Columns(), n.ColumnNames)
	case len(n.ColumnNames) > 0:
		funcs.Refuse("a list of column names for a star over this mix of USING or NATURAL joins")
	default:
		l.bindByName(node, n.Columns(), columnNames(n.Child.Schema(l.session.ctx)))
	}
	seen := map[string]bool{}
	for _, column := range node.Columns() {
		name := strings.ToLower(column.Name)
		if seen[name] && n.Name() != sortedSetName {
			funcs.DuplicateColumn.Fail("Duplicate column name '%s'", column.Name)
		}
		seen[name] = true
	}
	return node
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
	ids.ForEach(func(id sql.ColumnId) {
		l.bound[id], l.written[columns[at]] = columns[at], id
		at++
	})
	for i, name := range names {
		columns[i].Name = name
	}
	return node
}

// bindByName is bind for a relation whose columns the binder has in another order, or repeated.
func (l *lowerer) bindByName(node tree.Node, ids sql.ColSet, names []string) {
	ids.ForEach(func(id sql.ColumnId) {
		for _, column := range node.Columns() {
			if strings.EqualFold(column.Name, names[0]) {
				l.bound[id], l.written[column] = column, id
			}
		}
		names = names[1:]
	})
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
		l.origins[column] = origin{scan, declared, table.Name()}
		scan.Outputs = append(scan.Outputs, column)
		if declared.PrimaryKey {
			scan.Key = append(scan.Key, column)
		}
	}
	l.scans = append(l.scans, scan)
	return scan
}
