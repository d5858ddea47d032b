package plan

import (
	"slices"
	"strings"

	"github.com/dolthub/go-mysql-server/sql/expression"
	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog/plan/tree"
)

func isStar(item ast.SelectExpr) bool {
	_, star := item.(*ast.StarExpr)
	return star
}

// stars returns the columns of the next run of stars in the select list, which the binder expanded to fields.
// Where there is a USING join, the binder may have repeated, dropped or misplaced some.
func (s *selection) stars(fields []*expression.GetField) []*tree.Column {
	var bound, correct []*tree.Column
	byTable := map[string][]*tree.Column{}
	for _, field := range fields {
		column, table := s.column(field), strings.ToLower(field.Table())
		bound, byTable[table] = append(bound, column), append(byTable[table], column)
	}
	if len(s.merged) == 0 {
		return bound
	}
	written := s.clauses.SelectExprs
	for s.nextStar += slices.IndexFunc(written[s.nextStar:], isStar); s.nextStar < len(written) && isStar(written[s.nextStar]); s.nextStar++ {
		table := written[s.nextStar].(*ast.StarExpr).TableName.Name
		if table.IsEmpty() {
			correct = append(correct, s.allColumns(s.source)...)
			continue
		}
		correct = append(correct, slices.DeleteFunc(slices.Clone(s.from), func(column *tree.Column) bool {
			return !slices.Contains(byTable[strings.ToLower(table.String())], column)
		})...)
	}
	if !slices.Equal(bound, correct) {
		s.correctedStars++
	}
	return correct
}

// allColumns returns the columns that * stands for: those that USING merges come first, and once.
func (l *lowerer) allColumns(node tree.Node) []*tree.Column {
	join, ok := node.(*tree.Join)
	if !ok {
		return slices.Clone(node.Columns())
	}
	left, right, merged := l.allColumns(join.Left), l.allColumns(join.Right), l.merged[join]
	if len(merged) == 0 && l.written[right[0]] < l.written[left[0]] {
		return append(right, left...)
	}
	isMerged := func(column *tree.Column) bool { return slices.Contains(merged, column) }
	first := slices.DeleteFunc(slices.Clone(left), func(column *tree.Column) bool { return !isMerged(column) })
	return append(first, slices.DeleteFunc(append(left, right...), isMerged)...)
}
