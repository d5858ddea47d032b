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

// spellStars writes out each star that stands for the columns of tables or views, so that a column added later
// cannot change what DISTINCT or a set operation compares. The tables in text have their databases. As in
// qualifyTables, the stars are marked and the text is parsed again.
func (r *statement) spellStars(text string) (string, error) {
	tokens, marks, prefix := slices.Collect(lexer.Tokens(text+" ;")), map[int]string{}, "m"+rand.Text()
	for i := 1; i < len(tokens)-1; i++ {
		if startsWith(tokens[i:], "NATURAL") && isAnyOf(tokens[i+1], "JOIN", "INNER", "LEFT", "RIGHT", "FULL") {
			return "", unsupported("NATURAL JOIN in a view", "a column added later would change the join; write USING")
		}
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
			sources, plain := starSources(s.From, qualifier)
			if !plain {
				// The view's own column list hides what is added, unless the query itself would see it.
				if s != marked || s.QueryOpts.Distinct || len(s.GroupBy) > 0 || slices.ContainsFunc(s.OrderBy, isOrdinal) {
					return "", unsupported("In this view, a bare * over USING or a table function", "list the columns, or write t.*")
				}
				continue
			}
			var items []string
			for _, source := range sources {
				columns, err := r.spelledColumns(source)
				if err != nil {
					return "", err
				}
				for _, column := range columns {
					if !qualifier.IsEmpty() && len(items) == 0 {
						items = append(items, column) // the text has its qualifier already
					} else {
						items = append(items, " "+lexer.QuoteName(nameOfSource(source))+"."+column)
					}
				}
			}
			if len(items) > 0 {
				spellings[at] = strings.Join(items, ",") + " "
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

func isOrdinal(order *ast.Order) bool {
	_, isLiteral := order.Expr.(*ast.SQLVal)
	return isLiteral
}

// spelledColumns returns the quoted columns of a table or view. A subquery keeps its star, as its own are written out.
func (r *statement) spelledColumns(source *ast.AliasedTableExpr) (names []string, err error) {
	if table, _ := source.Expr.(ast.TableName); table.DbQualifier.IsEmpty() {
		return []string{"*"}, nil
	}
	alone := *source
	columns, err := r.resultColumns(&ast.Select{SelectExprs: ast.SelectExprs{&ast.StarExpr{}}, From: ast.TableExprs{&alone}})
	for _, column := range columns {
		names = append(names, lexer.QuoteName(column.Name))
	}
	return names, err
}

func nameOfSource(source *ast.AliasedTableExpr) string {
	table, _ := source.Expr.(ast.TableName)
	return cmp.Or(source.As, table.Name).String()
}

// starSources returns what a star stands for, and whether its columns are just theirs, one after another.
func starSources(from ast.TableExprs, qualifier ast.TableName) (found []*ast.AliasedTableExpr, plain bool) {
	plain = true
	_ = ast.Walk(func(node ast.SQLNode) (bool, error) { // it fails only if this function does
		switch n := node.(type) {
		case ast.TableExprs, *ast.ParenTableExpr:
			return true, nil
		case *ast.JoinTableExpr:
			plain = plain && (len(n.Condition.Using) == 0 || !qualifier.IsEmpty())
			return true, nil
		case *ast.AliasedTableExpr:
			if qualifier.IsEmpty() || strings.EqualFold(nameOfSource(n), qualifier.Name.String()) {
				found = append(found, n)
			}
		case ast.TableExpr: // a table function
			plain = plain && !qualifier.IsEmpty()
		}
		return false, nil
	}, from)
	return found, plain
}
