package query

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dolthub/go-mysql-server/sql"
	"github.com/dolthub/go-mysql-server/sql/types"
	ast "github.com/dolthub/vitess/go/vt/sqlparser"
)

var processStart = time.Now()

// show answers the SHOW statements about the server and the session.
func (r *statement) show(show *ast.Show) (*Result, error) {
	switch kind := strings.ToLower(show.Type); kind {
	case "warnings", "errors":
		return r.showWarnings(show, kind)
	case "engines":
		return r.rowsResult(textColumns("Engine", "Support", "Comment", "Transactions", "XA", "Savepoints"),
			[]sql.Row{{"InnoDB", "DEFAULT", "Delta Lake tables, under the name that clients expect", "NO", "NO", "NO"}})
	case "status":
		show.Scope = "" // the session's state holds them all
		schema, rows, err := r.rowEngineRows()
		if err != nil {
			return nil, err
		}
		// go-mysql-server adds hundreds that nothing counts.
		known := r.ctx.GetAllStatusVariables(r.ctx)
		return r.rowsResult(schema, slices.DeleteFunc(rows, func(row sql.Row) bool { return known[row[0].(string)] == nil }))
	case "collation":
		schema, rows, err := r.rowEngineRows()
		if err != nil {
			return nil, err
		}
		schema = schema.Copy()
		for i, label := range []string{"Collation", "Charset", "Id", "Default", "Compiled", "Sortlen", "Pad_attribute"} {
			schema[i].Name = label
		}
		return r.rowsResult(schema, rows)
	}
	return r.runInRowEngine()
}

func textColumns(names ...string) (columns sql.Schema) {
	for _, name := range names {
		columns = append(columns, &sql.Column{Name: name, Type: types.LongText})
	}
	return columns
}

func (s sessionState) GetAllStatusVariables(*sql.Context) map[string]sql.StatusVarValue {
	s.engine.mu.Lock()
	defer s.engine.mu.Unlock()
	connected, running := len(s.engine.sessions), 0
	for _, session := range s.engine.sessions {
		if session.process.Command == sql.ProcessCommandQuery {
			running++
		}
	}
	status := map[string]sql.StatusVarValue{}
	for name, value := range map[string]int{"Threads_connected": connected, "Threads_running": running, "Uptime": int(time.Since(processStart).Seconds())} {
		status[name] = &sql.ImmutableStatusVarValue{Val: strconv.Itoa(value)}
	}
	return status
}

// showsWarnings reports whether the statement asks about the one before it, whose warnings must then stay.
func (r *statement) showsWarnings() bool {
	show, ok := r.tree.(*ast.Show)
	return ok && (strings.EqualFold(show.Type, "warnings") || strings.EqualFold(show.Type, "errors"))
}

// recordFailure makes a statement's error its last condition, as SHOW WARNINGS expects.
func (r *statement) recordFailure(failure *Error) {
	r.ctx.Session.Warn(&sql.Warning{Level: "Error", Code: int(failure.Code), Message: failure.Message})
}

func (r *statement) showWarnings(show *ast.Show, kind string) (*Result, error) {
	var rows []sql.Row
	for _, warning := range slices.Backward(r.ctx.Warnings()) {
		if kind == "warnings" || warning.Level == "Error" {
			rows = append(rows, sql.Row{warning.Level, warning.Code, warning.Message})
		}
	}
	if show.CountStar {
		label := "@@session." + strings.TrimSuffix(kind, "s") + "_count"
		return r.rowsResult(sql.Schema{{Name: label, Type: types.Int64}}, []sql.Row{{len(rows)}})
	}
	if show.Limit != nil {
		number := func(expr ast.Expr) int {
			text, _ := r.constant(expr)
			value, _ := strconv.Atoi(text) // zero if there is none
			return max(0, min(value, len(rows)))
		}
		rows = rows[number(show.Limit.Offset):]
		rows = rows[:number(show.Limit.Rowcount)]
	}
	columns := textColumns("Level", "Code", "Message")
	columns[1].Type = types.Uint32
	return r.rowsResult(columns, rows)
}

// rewriteShowEngines drops a word that the grammar lacks.
func rewriteShowEngines(text string) string {
	if tokens := leadingTokens(text, 3); startsWith(tokens, "SHOW", "STORAGE", "ENGINES") {
		return "SHOW " + text[tokens[2].Start:]
	}
	return text
}
