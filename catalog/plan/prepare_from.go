package plan

import (
	"maps"
	"slices"
	"strings"

	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog/plan/funcs"
)

// joined turns a list of tables into one join.
func joined(tables ast.TableExprs) ast.TableExprs {
	all := tables[0]
	for _, table := range tables[1:] {
		all = &ast.JoinTableExpr{LeftExpr: all, Join: ast.JoinStr, RightExpr: table}
	}
	return ast.TableExprs{all}
}

// usingNames returns the columns that a FROM clause merges with USING. The binder forgets all but the last join's.
func usingNames(tables ast.TableExprs) map[string]bool {
	names := map[string]bool{}
	for _, table := range tables {
		switch t := table.(type) {
		case *ast.ParenTableExpr:
			maps.Copy(names, usingNames(t.Exprs))
		case *ast.JoinTableExpr:
			maps.Copy(names, usingNames(ast.TableExprs{t.LeftExpr, t.RightExpr}))
			for _, column := range t.Condition.Using {
				names[column.Lowered()] = true
			}
		}
	}
	return names
}

// maxTables bounds the tables in one FROM clause. MySQL's limit is 61.
const maxTables = 100

// checkNames refuses two tables of one name in a FROM clause. Seen holds each database and name.
func checkNames(table ast.TableExpr, seen map[[2]string]bool) {
	var database, name ast.TableIdent
	switch t := table.(type) {
	case *ast.ParenTableExpr:
		checkNames(t.Exprs[0], seen)
		return
	case *ast.JoinTableExpr:
		checkNames(t.LeftExpr, seen)
		checkNames(t.RightExpr, seen)
		return
	case *ast.JSONTableExpr:
		name = t.Alias
	case *ast.AliasedTableExpr:
		name = t.As
		if stored, ok := t.Expr.(ast.TableName); ok && name.IsEmpty() {
			database, name = stored.DbQualifier, stored.Name
		}
	}
	key := [2]string{strings.ToLower(database.String()), strings.ToLower(name.String())}
	if seen[key] {
		funcs.DuplicateTable.Fail("Not unique table/alias: '%s'", name.String())
	}
	if seen[key] = true; len(seen) > maxTables {
		funcs.TooComplex.Fail("Too many tables; a join can have %d", maxTables)
	}
}

func (p *preparer) table(table ast.TableExpr) {
	switch t := table.(type) {
	case *ast.ParenTableExpr:
		t.Exprs = joined(t.Exprs)
		p.table(t.Exprs[0])
	case *ast.JoinTableExpr:
		p.table(t.LeftExpr)
		p.table(t.RightExpr)
		if t.Condition.On == nil && t.Condition.Using == nil && !strings.HasPrefix(t.Join, "natural") {
			t.Condition.On = ast.BoolVal(true)
		}
		t.Condition.On = p.expression(t.Condition.On)
		for i, column := range t.Condition.Using {
			t.Condition.Using[i] = ast.NewColIdent(column.Lowered())
		}
	case *ast.JSONTableExpr:
		t.Data = p.expression(t.Data)
	case *ast.AliasedTableExpr:
		p.history(t)
		if len(t.Partitions) > 0 {
			funcs.Refuse("PARTITION")
		}
		p.source(t.Expr)
	case *ast.TableFuncExpr:
		refuseTableFunction(t.Name)
	default:
		funcs.Refuse("this form of table")
	}
}

func (p *preparer) source(source ast.SimpleTableExpr) {
	switch s := source.(type) {
	case *ast.Subquery:
		s.Select = p.query(s.Select)
	case *ast.ValuesStatement:
		for _, row := range s.Rows {
			for i := range row {
				row[i] = p.expression(row[i])
			}
		}
	case ast.TableName:
		p.reference(s)
	}
}

// maxReferences bounds the work of the binder, which walks a common table expression again at each use.
const maxReferences = 10_000

func (p *preparer) reference(table ast.TableName) {
	p.tables++
	for _, cte := range slices.Backward(p.ctes) {
		if !strings.EqualFold(cte.name, table.Name.String()) {
			continue
		}
		if !table.DbQualifier.IsEmpty() { // the binder would read the common table expression, whatever the database
			funcs.Refuse("reading table %s beside a common table expression of the same name", cte.name)
		}
		p.tables += cte.tables
		break
	}
	if p.tables > maxReferences {
		funcs.TooComplex.Fail("The query refers to tables more than %d times, counting each use of a common table expression in full", maxReferences)
	}
}
