package plan

import (
	"strings"

	"github.com/dolthub/vitess/go/mysql"
)

// RuntimeError gives MySQL's code to an error that a printed query raised, of which DuckDB keeps only the text.
// It returns nil for any other message.
func RuntimeError(message string) error {
	for _, known := range []struct {
		words string
		code  int
		state string
	}{
		{"Recursive query aborted", 3636, "HY000"},
		{"Division by 0", 1365, "22012"},
		{"Incorrect DATE", 1525, "HY000"},
		{"may not contain NULL member names", 3158, "22032"},
		{"JSON document exceeds the maximum depth", 3157, "22032"},
		{"path expressions may not contain", 3149, "42000"},
		{"path expression '$' is not allowed", 3153, "42000"},
		{"not a path to a cell in an array", 3165, "42000"},
		{"incorrect string value", 1411, "HY000"},
		{"incorrect arguments to", 1210, "HY000"},
		{"illegal argument to a regular expression", 3685, "HY000"},
		{"index out of bounds in regular expression", 3686, "HY000"},
		{"replacement of a regular expression", 3887, "HY000"},
		{"regular expression", 1235, "42000"},
	} {
		if strings.Contains(message, known.words) {
			return mysql.NewSQLError(known.code, known.state, "%s", message)
		}
	}
	return nil
}
