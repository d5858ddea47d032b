package query

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strconv"
	"strings"

	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog/query/lexer"
)

// spellStars writes out each star that stands for the columns of one table or view, so that a column added later
// cannot change what DISTINCT or a set operation compares. The tables in text have their databases. As in
// qualifyTables, the stars are marked and the text is parsed again.
func (r *statement) spellStars(text string) (string, error) {
	tokens, marks, prefix := slices.Collect(lexer.Tokens(text+" ;")), map[int]string{}, "m"+rand.Text()
	for i := 1; i < len(tokens)-1; i++ {
		unread := i >= 3 && startsWith(tokens[i-3:], "EXISTS", "(", "SELECT")
		if tokens[i].Is("*") && isAnyOf(tokens[i+1], ",", "FROM") && !unread {
			marks[i] = " `" + prefix + strconv.Itoa(i) + "` "
		}
	}
	if len(marks) == 0 {
		return text, nil
	}
	marked, err := r.parseView(replaceTokens(text, tokens, marks))
	if err != nil {
		return "", err
	}
	spellings := map[int]string{}
	for _, s := range selectsIn(marked) {
		for _, item := range s.SelectExprs {
			at, qualifier, isStar := markedStar(item, prefix)
			if !isStar {
				continue
			}
			source, name := starSource(s.From, qualifier)
			if source == nil {
				continue
			}
			alone := *source
			columns, err := r.resultColumns(&ast.Select{SelectExprs: ast.SelectExprs{&ast.StarExpr{}}, From: ast.TableExprs{&alone}})
			if err != nil {
				return "", err
			}
			var names []string
			for _, column := range columns {
				names = append(names, quoteName(column.Name))
			}
			before := " " + quoteName(name) + "."
			if spellings[at] = strings.Join(names, ","+before) + " "; qualifier.IsEmpty() {
				spellings[at] = before + spellings[at]
			}
		}
	}
	return replaceTokens(text, tokens, spellings), nil
}

// selectsIn lists the query blocks in some syntax, at any depth.
func selectsIn(syntax ast.SQLNode) (selects []*ast.Select) {
	_ = ast.Walk(func(node ast.SQLNode) (bool, error) { // it fails only if this function does
		var with *ast.With
		var parts []ast.SQLNode
		switch n := node.(type) {
		case *ast.Select:
			selects = append(selects, n)
			with, parts = n.With, []ast.SQLNode{n.SelectExprs, n.From, n.Where, n.GroupBy, n.Having, n.OrderBy}
		case *ast.SetOp:
			with, parts = n.With, []ast.SQLNode{n.Left, n.Right}
		default:
			return true, nil
		}
		if with != nil {
			for _, cte := range with.Ctes {
				parts = append(parts, cte.Expr)
			}
		}
		for _, part := range parts {
			selects = append(selects, selectsIn(part)...)
		}
		return false, nil
	}, syntax)
	return selects
}

// markedStar returns the position of the star whose mark became an item of a select list, and what came before it.
func markedStar(item ast.SelectExpr, prefix string) (at int, qualifier ast.TableName, ok bool) {
	if aliased, isExpr := item.(*ast.AliasedExpr); isExpr {
		if column, isColumn := aliased.Expr.(*ast.ColName); isColumn {
			digits, isMark := strings.CutPrefix(column.Name.String(), prefix)
			at, err := strconv.Atoi(digits)
			return at, column.Qualifier, isMark && err == nil
		}
	}
	return 0, ast.TableName{}, false
}

// starSource returns the one table or view that a star stands for, if there is one, and the name that it goes by.
func starSource(from ast.TableExprs, qualifier ast.TableName) (*ast.AliasedTableExpr, string) {
	var found []*ast.AliasedTableExpr
	var name ast.TableIdent
	_ = ast.Walk(func(node ast.SQLNode) (bool, error) { // it fails only if this function does
		switch n := node.(type) {
		case ast.TableExprs, *ast.JoinTableExpr, *ast.ParenTableExpr:
			return true, nil
		case *ast.AliasedTableExpr:
			table, _ := n.Expr.(ast.TableName)
			if as := cmp.Or(n.As, table.Name); qualifier.IsEmpty() || strings.EqualFold(as.String(), qualifier.Name.String()) {
				found, name = append(found, n), as
			}
		case ast.TableExpr: // a table function
			if qualifier.IsEmpty() {
				found = append(found, nil)
			}
		}
		return false, nil
	}, from)
	if len(found) != 1 || found[0] == nil {
		return nil, ""
	}
	if table, _ := found[0].Expr.(ast.TableName); table.DbQualifier.IsEmpty() {
		return nil, ""
	}
	return found[0], name.String()
}
