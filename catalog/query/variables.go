package query

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dolthub/go-mysql-server/sql"
	"github.com/dolthub/go-mysql-server/sql/expression"
	gmsplan "github.com/dolthub/go-mysql-server/sql/plan"
	"github.com/dolthub/go-mysql-server/sql/types"
	"github.com/dolthub/go-mysql-server/sql/variables"
	ast "github.com/dolthub/vitess/go/vt/sqlparser"
	"github.com/sirupsen/logrus"
)

// go-mysql-server keeps its variables and its logger in globals. They get the same values
// for every engine, and SET GLOBAL is refused, so nothing changes them afterwards.
func init() {
	logrus.SetOutput(io.Discard)
	variables.InitStatusVariables()
	sql.StatusVariables = uncountedStatus{sql.StatusVariables}
	sql.SystemVariables.AddSystemVariables([]sql.SystemVariable{
		&sql.MysqlSystemVariable{ // mysqldump sets it, for replication statements that tarn does not have
			Name: "terminology_use_previous", Scope: sql.GetMysqlScope(sql.SystemVariableScope_Both), Dynamic: true,
			Type: types.NewSystemEnumType("terminology_use_previous", "NONE"), Default: "NONE",
		},
		&sql.MysqlSystemVariable{
			Name: engineVariable, Scope: sql.GetMysqlScope(sql.SystemVariableScope_Both), Dynamic: true,
			Type: types.NewSystemStringType(engineVariable), Default: "",
		},
		&sql.MysqlSystemVariable{
			Name: resultCacheVariable, Scope: sql.GetMysqlScope(sql.SystemVariableScope_Both), Dynamic: true,
			Type: types.NewSystemBoolType(resultCacheVariable), Default: int8(1),
		},
	})
	if err := sql.SystemVariables.AssignValues(map[string]any{
		"version":                Version,
		"version_comment":        "tarn",
		"system_time_zone":       "UTC",
		"lower_case_table_names": 2, // kept as written, matched in any case
		"max_allowed_packet":     StatementBytesMax,
		"max_connections":        ConnectionsMax,
		"sql_mode":               "ONLY_FULL_GROUP_BY,STRICT_TRANS_TABLES,NO_ZERO_IN_DATE,NO_ZERO_DATE,ERROR_FOR_DIVISION_BY_ZERO,NO_ENGINE_SUBSTITUTION",
		"local_infile":           1,
		"transaction_isolation":  "READ-COMMITTED",
		"tx_isolation":           "READ-COMMITTED",
		"secure_file_priv":       "/dev/null/none", // no file can be under it
	}); err != nil {
		panic(err)
	}
}

// uncountedStatus spares each session hundreds of counters that tarn does not keep.
type uncountedStatus struct{ sql.StatusVariableRegistry }

func (uncountedStatus) NewSessionMap() map[string]sql.StatusVarValue { return nil }

// sessionState refuses the settings that clients rely on and that would otherwise be stored and ignored.
type sessionState struct {
	*sql.BaseSession
	engine *Engine
}

func (s sessionState) SetSessionVariable(ctx *sql.Context, name string, value any) error {
	text, isText := value.(string)
	switch name, text = strings.ToLower(name), strings.ToLower(text); name {
	case "character_set_client", "character_set_connection", "character_set_results":
		if isText && !slices.Contains([]string{"utf8mb4", "utf8mb3", "utf8", "ascii", "binary", ""}, text) {
			return unsupported(fmt.Sprintf("Character set %s", text), "use utf8mb4")
		}
	case "transaction_isolation", "transaction_read_only", "tx_isolation", "tx_read_only": // older drivers use the short names
		_, setting, _ := strings.Cut(name, "_")
		return cmp.Or(s.BaseSession.SetSessionVariable(ctx, "transaction_"+setting, value), s.BaseSession.SetSessionVariable(ctx, "tx_"+setting, value))
	case engineVariable:
		if value == nil || value == "" {
			value = ""
		} else if _, err := s.engine.sparkConnection(ctx, fmt.Sprint(value)); err != nil {
			return err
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

// statisticsSwitch is a global that a dump of all databases turns off while it loads.
const statisticsSwitch = "innodb_stats_auto_recalc"

// set runs a SET. Turning autocommit on commits, as in MySQL.
func (r *statement) set(set *ast.Set) (*Result, error) {
	for _, assignment := range set.Exprs {
		name := assignment.Name.Name.Lowered()
		if name == statisticsSwitch && len(set.Exprs) == 1 {
			r.ctx.Warn(codeUnsupported, "%s is ignored, as statistics are written with each file", name)
			return &Result{}, nil
		}
		_, _, known := sql.SystemVariables.GetGlobal(name)
		if !known && assignment.Scope != ast.SetScope_User && !slices.Contains([]string{"names", "charset", ast.TransactionStr}, name) {
			return nil, newError(codeUnknownVariable, "Unknown system variable '%s'", name)
		}
	}
	if err := r.evaluateUserVariables(set); err != nil {
		return nil, err
	}
	was := r.session.Autocommit()
	result, err := r.runInRowEngine()
	if !was && r.session.Autocommit() {
		r.session.endTransaction()
	}
	return result, err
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
