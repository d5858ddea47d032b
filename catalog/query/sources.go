package query

import (
	"slices"
	"strings"

	ast "github.com/dolthub/vitess/go/vt/sqlparser"
)

// commonTable is a common table expression, and the references to it.
type commonTable struct {
	definition *ast.AliasedTableExpr
	uses       []*ast.AliasedTableExpr
	inView     bool
}

// sourceVisitor hears of the names of tables in a query.
type sourceVisitor interface {
	// source gets a name in a FROM clause, with the common tables in scope, innermost last.
	source(source *ast.AliasedTableExpr, name ast.TableName, scope []*commonTable) error
	// commonTable gets each one's definition.
	commonTable(cte *commonTable)
	// qualifier gets what comes before a column's name or a star.
	qualifier(name *ast.TableName)
}

// walkSources visits the named sources in some syntax, in a fixed order. It does not enter what the visitor puts in their place.
func walkSources(visit sourceVisitor, scope []*commonTable, syntax ...ast.SQLNode) error {
	within := func(with *ast.With, rest ...ast.SQLNode) error {
		scope := slices.Clip(scope)
		if with != nil {
			for _, cte := range with.Ctes {
				inside := scope
				if scope = append(scope, &commonTable{definition: cte.AliasedTableExpr}); with.Recursive {
					inside = scope
				}
				visit.commonTable(scope[len(scope)-1])
				if err := walkSources(visit, inside, cte.Expr); err != nil {
					return err
				}
			}
		}
		return walkSources(visit, scope, rest...)
	}
	return ast.Walk(func(node ast.SQLNode) (bool, error) {
		switch n := node.(type) {
		case *ast.Select:
			clauses := []ast.SQLNode{n.SelectExprs, n.From, n.Where, n.GroupBy, n.Having, n.OrderBy}
			for _, window := range n.Window {
				clauses = append(clauses, (*ast.Over)(window))
			}
			return false, within(n.With, clauses...)
		case *ast.SetOp:
			return false, within(n.With, n.Left, n.Right, n.OrderBy)
		case *ast.AliasedTableExpr:
			if name, ok := n.Expr.(ast.TableName); ok {
				return false, visit.source(n, name, scope)
			}
		case *ast.ColName:
			if n != nil {
				visit.qualifier(&n.Qualifier)
			}
		case *ast.StarExpr:
			visit.qualifier(&n.TableName)
		}
		return true, nil
	}, syntax...)
}

// commonTableOf returns the common table that a name means, if any.
func commonTableOf(name ast.TableName, scope []*commonTable) *commonTable {
	for _, cte := range slices.Backward(scope) {
		if name.DbQualifier.IsEmpty() && strings.EqualFold(cte.definition.As.String(), name.Name.String()) {
			return cte
		}
	}
	return nil
}

// isDual reports whether a name is MySQL's stand-in for no table.
func isDual(name ast.TableName) bool {
	return name.DbQualifier.IsEmpty() && strings.EqualFold(name.Name.String(), "dual")
}
