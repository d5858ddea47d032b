package query

import (
	"strings"

	ast "github.com/dolthub/vitess/go/vt/sqlparser"
)

func writeHandler(tree ast.Statement) handler {
	var name string
	switch tree := tree.(type) {
	case *ast.Insert:
		name = strings.ToUpper(tree.Action)
	case *ast.Update:
		name = "UPDATE"
	case *ast.Delete:
		name = "DELETE"
	default:
		return nil
	}
	return withoutResult(func(*statement) error { return unsupported(name, "") })
}
