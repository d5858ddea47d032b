package plan

import (
	"strings"

	"github.com/dolthub/go-mysql-server/sql"
	gms "github.com/dolthub/go-mysql-server/sql/plan"
	"github.com/dolthub/vitess/go/sqltypes"
	"github.com/dolthub/vitess/go/vt/proto/query"

	"tarn/catalog/plan/funcs"
	"tarn/catalog/plan/tree"
)

func (l *lowerer) jsonTable(n *gms.JSONTable) tree.Node {
	elements := &tree.Elements{
		Array: funcs.Matches(l.Document(l.standalone(n.DataExpr)), funcs.Constant(n.RootPath)),
		Value: l.newColumn(tree.Of(tree.JSON), ""), Position: l.newColumn(tree.Of(tree.Int), ""),
	}
	project := &tree.Project{Input: elements}
	for _, column := range n.Cols {
		options, path := column.Opts, funcs.Constant(column.Path)
		if options == nil || options.ErrorOnEmpty || options.ErrorOnError ||
			!strings.EqualFold(options.DefEmptyVal.String()+options.DefErrorVal.String(), "nullnull") {
			funcs.Refuse("NESTED PATH, DEFAULT or ERROR in JSON_TABLE")
		}
		stored, ok := storageOf(options.Type)
		var value tree.Expr
		switch t := typeOf(options.Type, stored); {
		case options.ForOrd:
			value = elements.Position
		case !ok:
			funcs.Refuse("type %s in JSON_TABLE", options.Type)
		case options.Exists:
			value = l.Convert(l.Function("json_contains_path", elements.Value, funcs.Constant("one"), path), t)
		default:
			bits, isInteger := map[query.Type]int{sqltypes.Int8: 8, sqltypes.Int16: 16, sqltypes.Int24: 24, sqltypes.Int32: 32,
				sqltypes.Uint8: 8, sqltypes.Uint16: 16, sqltypes.Uint24: 24, sqltypes.Uint32: 32}[options.Type.Type()]
			size := -1
			if text, ok := options.Type.(sql.StringType); ok {
				size = int(text.MaxCharacterLength())
			} else if isInteger {
				size = bits
			}
			if sqltypes.IsUnsigned(options.Type.Type()) {
				t = tree.UnsignedInt()
			}
			value = l.JSONAs(elements.Value, path, t, size, false)
		}
		project.Outputs = append(project.Outputs, l.define(value, options.Name))
	}
	return project
}
