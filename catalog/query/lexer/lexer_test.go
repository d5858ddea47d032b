package lexer

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCut(t *testing.T) {
	for _, c := range []struct {
		text, statement, rest string
		ended                 bool
	}{
		{"", "", "", false},
		{" ;; -- only a comment;", "", "", false},
		{"/* a; */ SELECT 1 # b;\n; SELECT 2", "SELECT 1", " SELECT 2", true},
		{`SELECT 'a;\';', "b;"";", ` + "`c;``\\`;x", `SELECT 'a;\';', "b;"";", ` + "`c;``\\`", "x", true},
		{"SELECT 1--1; 2", "SELECT 1--1", " 2", true},
		{"/*!40101 SET a = 1 */;", "/*!40101 SET a = 1 */", "", true},
		{"SELECT 'open; 2", "SELECT 'open; 2", "", false},
		{"SELECT 1 /*/ open; 2", "SELECT 1 /*/ open; 2", "", false},
	} {
		statement, rest, ended := Cut(c.text)
		require.Equal(t, []any{c.statement, c.rest, c.ended}, []any{statement, rest, ended}, c.text)
		require.Equal(t, c.statement == "", IsBlank(c.text), c.text)
	}
}

func TestUnversioned(t *testing.T) {
	for text, want := range map[string]string{
		"/*!40101 SET a = '*/' */":                 "SET a = '*/'",
		"/*!50001 CREATE*//*!50013 X*/ /*! Y*/":    "CREATE X  Y",
		"SELECT 1 /*!90000 + 1 */ /*!100100 + 2*/": "SELECT 1",
		"/*!90000 SET a = 1 */":                    "",
		"SELECT '/*!1 */', 2*/*!3*/":               "SELECT '/*!1 */', 2* 3",
		"SELECT /*!40000 1":                        "SELECT /*!40000 1",
	} {
		require.Equal(t, want, Unversioned(text, 80040), text)
	}
}
