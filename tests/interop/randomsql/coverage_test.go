package randomsql

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/dolthub/go-mysql-server/memory"
	"github.com/dolthub/go-mysql-server/sql"
	"github.com/dolthub/go-mysql-server/sql/analyzer"
	"github.com/dolthub/go-mysql-server/sql/planbuilder"
	_ "github.com/dolthub/go-mysql-server/sql/variables"
	ast "github.com/dolthub/vitess/go/vt/sqlparser"
	"github.com/stretchr/testify/require"

	"tarn/catalog/plan"
	"tarn/catalog/plan/funcs"
	"tarn/catalog/plan/scalar"
	"tarn/catalog/plan/tree"
)

// The comparison with MySQL checks that every function of SQL is met. This checks what queries are translated into.
func TestQueriesReachEveryPlanNodeAndGoFunction(t *testing.T) {
	unseen := map[string]bool{}
	for _, method := range regexp.MustCompile(`\*(\w+)\) (?:Columns|Type)\(\)`).FindAllStringSubmatch(read(t, "catalog/plan/tree/node.go")+read(t, "catalog/plan/tree/expr.go"), -1) {
		unseen[method[1]] = true
	}
	require.Contains(t, unseen, "Recursive")
	for _, kind := range []any{tree.Inner, tree.Left, tree.Full, tree.Union, tree.Intersect, tree.Except, tree.Scalar, tree.Exists, tree.Any} {
		unseen[fmt.Sprintf("%T %[1]d", kind)] = true
	}
	for _, function := range plan.GoFunctions() {
		unseen[anyScale.ReplaceAllString(function.Name, "")] = true
	}
	lower, generator := lowering(t), New(1)
	for tries := 0; tries < 20_000 && len(unseen) > 0; tries++ {
		if query, err := lower(generator.Query().Tarn()); err == nil {
			strikeOff(unseen, reflect.ValueOf(query.Root), map[any]bool{})
		}
	}
	require.Empty(t, unseen)
}

var (
	goCall = regexp.MustCompile(scalar.Prefix + `\w+`)
	// anyScale ends the name of a function that exists once for each scale.
	anyScale = regexp.MustCompile(`_\d+$`)
)

// strikeOff deletes the names of the types, kinds and functions that a part of a tree holds.
func strikeOff(unseen map[string]bool, part reflect.Value, visited map[any]bool) {
	switch part.Kind() {
	case reflect.Interface:
		strikeOff(unseen, part.Elem(), visited)
	case reflect.Pointer:
		if !part.IsNil() && !visited[part.Interface()] {
			visited[part.Interface()] = true
			strikeOff(unseen, part.Elem(), visited)
		}
	case reflect.Slice:
		for _, item := range part.Seq2() {
			strikeOff(unseen, item, visited)
		}
	case reflect.Uint8:
		delete(unseen, fmt.Sprintf("%s %d", part.Type(), part.Uint()))
	case reflect.Struct:
		if part.Type().PkgPath() != reflect.TypeFor[tree.Call]().PkgPath() {
			return
		}
		if call, ok := part.Interface().(tree.Call); ok {
			form, _ := funcs.DuckDB(call.Name)
			for _, name := range goCall.FindAllString(form, -1) {
				delete(unseen, anyScale.ReplaceAllString(name, ""))
			}
		}
		delete(unseen, part.Type().Name())
		for i := range part.NumField() {
			strikeOff(unseen, part.Field(i), visited)
		}
	default:
	}
}

// lowering returns a function that translates a query over the table.
func lowering(t *testing.T) func(string) (*plan.Query, error) {
	create, _, _ := strings.Cut(read(t, "tests/sql/testdata/mysql/typed.sql"), "\n")
	statement, err := ast.Parse(create)
	require.NoError(t, err)
	var schema sql.Schema
	for _, column := range statement.(*ast.DDL).TableSpec.Columns {
		declared, err := plan.DeclaredType(&column.Type)
		require.NoError(t, err)
		schema = append(schema, &sql.Column{Name: column.Name.String(), Source: "typed", Type: declared, PrimaryKey: len(schema) == 0})
	}
	database := memory.NewDatabase("shop")
	database.AddTable("typed", memory.NewTable(sql.NewEmptyContext(), database, "typed", sql.NewPrimaryKeySchema(schema), nil))
	provider := memory.NewDBProvider(database)
	ctx := sql.NewContext(t.Context(), sql.WithSession(memory.NewSession(sql.NewBaseSession(), provider)))
	ctx.SetCurrentDatabase("shop")
	require.NoError(t, ctx.SetSessionVariable(ctx, "time_zone", "America/New_York"))
	catalog := analyzer.NewDefault(provider).Catalog
	return func(text string) (*plan.Query, error) {
		statement, err := ast.Parse(plan.Rewrite(text))
		require.NoError(t, err, text)
		prepared, err := plan.Prepare(statement.(ast.SelectStatement))
		require.NoError(t, err, text)
		bound, _, err := planbuilder.New(ctx, catalog, nil).BindOnly(prepared, text, nil)
		require.NoError(t, err, text)
		return plan.Lower(ctx, bound, plan.Settings{})
	}
}

func read(t *testing.T, path string) string {
	data, err := os.ReadFile("../../../" + path)
	require.NoError(t, err)
	return string(data)
}
