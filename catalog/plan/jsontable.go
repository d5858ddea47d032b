package plan

import (
	"slices"

	"github.com/dolthub/go-mysql-server/sql"
	gms "github.com/dolthub/go-mysql-server/sql/plan"
	"github.com/dolthub/vitess/go/sqltypes"
	"github.com/dolthub/vitess/go/vt/proto/query"

	"tarn/catalog/plan/funcs"
	"tarn/catalog/plan/tree"
)

// jsonTable yields a row for each value that a path matches in a document, or for each of that value's nested rows.
func (l *lowerer) jsonTable(doc tree.Expr, path string, columns []gms.JSONTableCol) *tree.Project {
	elements := &tree.Elements{
		Array: funcs.MatchTexts(doc, funcs.Constant(path)),
		Value: l.newColumn(doc.Type(), ""), Position: l.newColumn(tree.Of(tree.Int), ""),
	}
	project := &tree.Project{Input: elements}
	var nested []*tree.Project
	for _, column := range columns {
		if column.Opts == nil {
			nested = append(nested, l.jsonTable(elements.Value, column.Path, column.NestedCols))
		}
	}
	var inner []*tree.Column
	if len(nested) > 0 {
		siblings := l.sideBySide(nested)
		project.Input, inner = &tree.Join{Kind: tree.Left, Lateral: true, Left: elements, Right: siblings}, siblings.Columns()
	}
	for _, column := range columns {
		if column.Opts != nil {
			project.Outputs = append(project.Outputs, l.define(l.jsonColumn(elements, column), column.Opts.Name))
			continue
		}
		for _, own := range nested[0].Outputs {
			project.Outputs, inner = append(project.Outputs, l.define(inner[0], own.Column.Name)), inner[1:]
		}
		nested = nested[1:]
	}
	return project
}

// sideBySide yields the rows of each relation, with NULL in the columns of the others.
func (l *lowerer) sideBySide(relations []*tree.Project) tree.Node {
	var padded []tree.Node
	for _, relation := range relations {
		var values []tree.Expr
		for _, other := range relations {
			if other == relation {
				values = append(values, columnValues(other)...)
			} else {
				values = append(values, slices.Repeat([]tree.Expr{funcs.Constant(nil)}, len(other.Outputs))...)
			}
		}
		padded = append(padded, l.project(relation, values...))
	}
	return l.combine(tree.Union, true, padded)
}

func (l *lowerer) jsonColumn(elements *tree.Elements, column gms.JSONTableCol) tree.Expr {
	options, path := column.Opts, funcs.Constant(column.Path)
	stored, ok := storageOf(options.Type)
	t, present := typeOf(options.Type, stored), l.Function("json_contains_path", elements.Value, funcs.Constant("one"), path)
	switch {
	case options.ErrorOnEmpty || options.ErrorOnError:
		funcs.Refuse("ERROR in JSON_TABLE")
	case options.ForOrd:
		return elements.Position
	case !ok:
		funcs.Refuse("type %s in JSON_TABLE", options.Type)
	case options.Exists:
		return l.Convert(present, t)
	}
	size, isInteger := map[query.Type]int{sqltypes.Int8: 8, sqltypes.Int16: 16, sqltypes.Int24: 24, sqltypes.Int32: 32,
		sqltypes.Uint8: 8, sqltypes.Uint16: 16, sqltypes.Uint24: 24, sqltypes.Uint32: 32}[options.Type.Type()]
	if text, ok := options.Type.(sql.StringType); ok {
		size = int(text.MaxCharacterLength())
	} else if !isInteger {
		size = -1
	}
	if sqltypes.IsUnsigned(options.Type.Type()) {
		t = tree.UnsignedInt()
	}
	value, onEmpty, onError := l.JSONAs(elements.Value, path, t, size, false), l.constant(options.DefEmptyVal), l.constant(options.DefErrorVal)
	if onEmpty.Type().Kind == tree.Null && onError.Type().Kind == tree.Null {
		return value
	}
	instead := func(doc tree.Expr) tree.Expr { return l.JSONAs(doc, funcs.Constant("$"), t, size, false) }
	isNull := l.IsJSONNull(l.Function("json_extract", elements.Value, path))
	return l.Case(l.Not(present), instead(onEmpty), isNull, value, l.Function("ifnull", value, instead(onError)))
}
