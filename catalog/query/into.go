package query

import (
	"errors"
	"io"
	"strings"

	ast "github.com/dolthub/vitess/go/vt/sqlparser"
)

const (
	codeManyRows       = 1172
	codeVariableCount  = 1222
	codeNoRowsToAssign = 1329
)

// selectInto assigns a query's only row to user variables.
func (r *statement) selectInto(tree ast.SelectStatement) (*Result, error) {
	variables := tree.GetInto().Variables
	for _, variable := range variables {
		if !strings.HasPrefix(variable.String(), "@") || strings.HasPrefix(variable.String(), "@@") {
			return nil, syntaxErrorf("INTO takes user variables, and %s is none", variable)
		}
	}
	query, ok := tree.(*ast.Select)
	if !ok || len(variables) == 0 {
		return nil, unsupported("SELECT ... INTO a file, or from a set operation,", "")
	}
	query.Into = nil
	result, err := r.runSelect(query)
	if err != nil {
		return nil, err
	}
	if len(result.Columns) != len(variables) {
		return nil, newError(codeVariableCount, "The used SELECT statements have a different number of columns")
	}
	set := &ast.Set{}
	for {
		rows, err := result.next()
		switch {
		case errors.Is(err, io.EOF) && set.Exprs == nil:
			r.ctx.Warn(codeNoRowsToAssign, "No data - zero rows fetched, selected, or processed")
			return &Result{}, nil
		case errors.Is(err, io.EOF):
			r.tree = set
			_, err = r.runInRowEngine()
			return &Result{Affected: 1}, err
		case err != nil:
			return nil, err
		case rows.Len() > 1 || set.Exprs != nil:
			return nil, newError(codeManyRows, "Result consisted of more than one row")
		}
		for i, variable := range variables {
			assignment := &ast.SetVarExpr{Scope: ast.SetScope_User, Name: ast.NewColName(strings.Trim(variable.String()[1:], "`"))}
			if err := assignCell(assignment, &rows.Columns[i], result.Columns[i]); err != nil {
				return nil, err
			}
			set.Exprs = append(set.Exprs, assignment)
		}
	}
}
