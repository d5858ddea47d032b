package apply

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"tarn/sqlfuncs/manifest"
)

func lookup(name string) (string, bool) {
	value, set := map[string]string{"ENV": "prod", "N": "12", "EMPTY": "", "ODD": "a'b\"c`d\\; -- ${N}"}[name]
	return value, set
}

func TestAValueStaysText(t *testing.T) {
	for text, want := range map[string]string{
		`'${ODD}'`:                         "'a''b\"c`d\\\\; -- ${N}'",
		`"${ODD}"`:                         "\"a'b\"\"c`d\\\\; -- ${N}\"",
		"`x${ODD}`":                        "`xa'b\"c``d\\; -- ${N}`",
		"${ODD}":                           "`a'b\"c``d\\; -- ${N}`",
		"raw_${ENV}_${N}x.t LIMIT ${N}":    "`raw_prod_12x`.t LIMIT 12",
		`'\${ODD}' '\\${N}' '$.a' '{t}'`:   `'\${ODD}' '\\12' '$.a' '{t}'`,
		"1 /* ${UNSET} */ -- ${UNSET}\n+1": "1 /* ${UNSET} */ -- ${UNSET}\n+1",
		"'${UNSET:-it''s}${EMPTY}${N:-1}'": "'it''s12'",
	} {
		got, fault := expand(text, lookup)
		require.Empty(t, fault, text)
		require.Equal(t, want, got)
	}
	for text, want := range map[string]string{
		"'${A}' ${B} '${A}'": "variable A is not set; variable B is not set", "${": "a variable is written", "'${1 2}'": "a variable is written", "'open": "not closed",
	} {
		_, fault := expand(text, lookup)
		require.Contains(t, fault, want)
	}
}

func TestFilesAreReadAsEditorsSaveThem(t *testing.T) {
	const text = "-- a comment; with a semicolon\r\nUSE `a`;\r\n\r\n/* b */ CREATE x\r\n'1\r\n2';;\r\n# c\r\nCREATE y -- last"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	for _, saved := range []string{text, "\uFEFF" + text, wide} {
		folder := t.TempDir()
		file := filepath.Join(folder, "a.SQL")
		for name, content := range map[string]string{"a.SQL": saved, ".hidden.sql": "no", "README.md": "no"} {
			require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600))
		}
		require.NoError(t, os.Symlink(folder, filepath.Join(folder, "loop")))
		r := reader{variable: lookup}
		require.NoError(t, r.readAll(folder))
		require.Equal(t, []manifest.Statement{
			{File: file, Line: 4, Database: "a", Text: "CREATE x\n'1\n2'"}, {File: file, Line: 8, Database: "a", Text: "CREATE y"},
		}, r.statements)
	}
	require.ErrorContains(t, new(reader).readAll(t.TempDir()), "holds no .sql file")
}
