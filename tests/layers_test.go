package tests

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// layers lists the top-level folders from the lowest. Each may import itself and those before it.
var layers = []string{"storage", "catalog", "ingest", "sqlfuncs", "server"}

// forbidden lists what a folder's own code must not know of.
func forbidden(folder string) []string {
	engines := []string{"github.com/dolthub/", "github.com/duckdb/"}
	switch {
	case strings.HasPrefix(folder, "storage"):
		return append(engines, "github.com/twmb/")
	case folder == "catalog":
		return append(engines, "github.com/twmb/", "tarn/catalog/")
	}
	return nil
}

func TestImportsRunOneWay(t *testing.T) {
	for level, layer := range layers {
		imports := importsUnder(t, layer)
		require.NotEmpty(t, imports, layer)
		for file, paths := range imports {
			isTest := strings.HasSuffix(file, "_test.go")
			for _, imported := range paths {
				if inside, ok := strings.CutPrefix(imported, "tarn/"); ok {
					top, _, _ := strings.Cut(inside, "/")
					if !slices.Contains(layers[:level+1], top) && (!isTest || top != "tests") {
						t.Errorf("%s imports %s, which is above it", file, imported)
					}
				}
				for _, prefix := range forbidden(path.Dir(file)) {
					if !isTest && strings.HasPrefix(imported, prefix) {
						t.Errorf("%s imports %s, which it must not know of", file, imported)
					}
				}
			}
		}
	}
}

// importsUnder returns the imports of every Go file under a top-level folder, whatever its build tags.
func importsUnder(t *testing.T, folder string) map[string][]string {
	imports := map[string][]string{}
	err := fs.WalkDir(os.DirFS(".."), folder, func(file string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(file) != ".go" {
			return err
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), path.Join("..", file), nil, parser.ImportsOnly)
		require.NoError(t, err)
		for _, spec := range parsed.Imports {
			imported, err := strconv.Unquote(spec.Path.Value)
			require.NoError(t, err)
			imports[file] = append(imports[file], imported)
		}
		return nil
	})
	require.NoError(t, err)
	return imports
}
