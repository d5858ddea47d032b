package plan

import (
	"slices"

	"github.com/dolthub/go-mysql-server/sql"

	"tarn/catalog/plan/funcs"
	"tarn/catalog/plan/tree"
)

// body lowers the query of a derived table or of one use of a common table expression.
//
// The binder repeats a common table expression at each use. One that joins, or that MySQL would store, is
// computed once; the rest are lowered again, so that each use's conditions can bound its scans.
// A second use is noticed after the first was lowered as the only one, so Lower then starts afresh.
func (l *lowerer) body(query sql.Node) tree.Node {
	if source, ok := l.stored[query]; ok && len(l.recursions) == 0 {
		if !l.shared[query] {
			l.shared[query], l.stale = true, true
		}
		return l.reading(source)
	}
	lastOuter, firstRead := l.columns, len(l.reads)
	node := l.relation(query)
	correlated := slices.ContainsFunc(l.reads[firstRead:], func(column *tree.Column) bool { return column.ID <= lastOuter })
	if correlated || len(l.recursions) > 0 || isMergeable(node) {
		return node
	}
	if l.stored[query] = node; l.shared[query] {
		return l.reading(node)
	}
	return node
}

func (l *lowerer) reading(source tree.Node) tree.Node {
	shared := &tree.Shared{Source: source}
	for _, column := range source.Columns() {
		shared.Outputs = append(shared.Outputs, l.define(column, column.Name).Column)
	}
	return shared
}

// isMergeable reports whether a query only filters one table, and gives the same rows each time.
func isMergeable(node tree.Node) bool {
	switch n := node.(type) {
	case *tree.Project:
		return isMergeable(n.Input) && !slices.ContainsFunc(n.Outputs, func(d tree.Definition) bool { return funcs.IsRandom(d.Value) })
	case *tree.Filter:
		return isMergeable(n.Input) && !funcs.IsRandom(n.Condition)
	case *tree.Scan, *tree.Shared:
		return true
	}
	return false
}
