package query

import (
	"context"
	"math"
	"time"

	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog/coerce"
	"tarn/storage/batch"
)

// takeSleeps puts its result in the place of each SLEEP that is a whole item of a SELECT of one row, and returns
// their arguments. Anywhere else, how often it ran would depend on the plan, so the translation refuses it.
func takeSleeps(tree ast.SelectStatement) (seconds []ast.Expr) {
	query, ok := tree.(*ast.Select)
	if !ok || len(query.From) > 0 || query.Where != nil {
		return nil
	}
	for _, each := range query.SelectExprs {
		item, ok := each.(*ast.AliasedExpr)
		if !ok {
			continue
		}
		call, ok := item.Expr.(*ast.FuncExpr)
		if !ok || !call.Name.EqualString("sleep") || !call.Qualifier.IsEmpty() || len(call.Exprs) != 1 {
			continue
		}
		if argument, ok := call.Exprs[0].(*ast.AliasedExpr); ok {
			if item.As.IsEmpty() {
				item.As = ast.NewColIdent(item.InputExpression)
			}
			seconds, item.Expr = append(seconds, argument.Expr), ast.NewIntVal([]byte("0"))
		}
	}
	return seconds
}

// sleep waits without a turn in the queue, so it holds up no other query.
func (r *statement) sleep(seconds ast.Expr) error {
	query, wait := &ast.Select{}, -1.0
	addItem(query, &ast.BinaryExpr{Left: &ast.ParenExpr{Expr: seconds}, Operator: ast.PlusStr, Right: literalOf(0.0)})
	err := r.evaluate(query, func(_ []coerce.Form, cells []batch.Column) error {
		if cells[0].States[0] == batch.Present {
			wait = cells[0].Float(0)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if wait < 0 {
		return newError(codeWrongArguments, "Incorrect arguments to sleep")
	}
	select {
	case <-time.After(time.Duration(min(wait, math.MaxInt32) * float64(time.Second))):
		return nil
	case <-r.ctx.Done():
		return context.Cause(r.ctx)
	}
}
