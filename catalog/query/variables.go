package query

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dolthub/go-mysql-server/sql"
	"github.com/dolthub/go-mysql-server/sql/expression"
	gmsplan "github.com/dolthub/go-mysql-server/sql/plan"
	"github.com/dolthub/go-mysql-server/sql/variables"
	"github.com/sirupsen/logrus"
)

// go-mysql-server keeps its variables and its logger in globals. They get the same values
// for every engine, and SET GLOBAL is refused, so nothing changes them afterwards.
func init() {
	logrus.SetOutput(io.Discard)
	variables.InitStatusVariables()
	if err := sql.SystemVariables.AssignValues(map[string]any{
		"version":                Version,
		"version_comment":        "tarn",
		"system_time_zone":       "UTC",
		"lower_case_table_names": 2, // kept as written, matched in any case
		"max_allowed_packet":     StatementBytesMax,
		"max_connections":        ConnectionsMax,
		"local_infile":           0,
		"secure_file_priv":       "/dev/null/none", // no file can be under it
	}); err != nil {
		panic(err)
	}
}

// sessionState refuses the settings that clients rely on and that would otherwise be stored and ignored.
type sessionState struct{ *sql.BaseSession }

func (s sessionState) SetSessionVariable(ctx *sql.Context, name string, value any) error {
	text, isText := value.(string)
	switch name, text = strings.ToLower(name), strings.ToLower(text); name {
	case "character_set_client", "character_set_connection", "character_set_results":
		if isText && !slices.Contains([]string{"utf8mb4", "utf8mb3", "utf8", "ascii", "binary", ""}, text) {
			return unsupported(fmt.Sprintf("Character set %s", text), "use utf8mb4")
		}
	case "max_execution_time":
		if fmt.Sprint(value) != "0" {
			return unsupported("max_execution_time", "use KILL QUERY")
		}
	case "sql_mode":
		if variable, _, ok := sql.SystemVariables.GetGlobal(name); ok && !isText {
			if modes, err := variable.GetType().SQL(ctx, nil, value); err == nil { // the binder has made it a bit set
				text = strings.ToLower(modes.ToString())
			}
		}
		if strings.Contains(text, "no_backslash_escapes") {
			return unsupported("sql_mode NO_BACKSLASH_ESCAPES", "")
		}
	}
	return s.BaseSession.SetSessionVariable(ctx, name, value)
}

// refuseGlobals lets a SET change only its own session.
func refuseGlobals(bound sql.Node) error {
	set, ok := bound.(*gmsplan.Set)
	if !ok {
		return nil
	}
	for _, assignment := range set.Exprs {
		variable, ok := assignment.Children()[0].(*expression.SystemVar)
		if ok && !variable.Scope.IsSessionOnly() {
			return unsupported("SET GLOBAL or SET PERSIST of "+variable.Name, "")
		}
	}
	return nil
}
