package query

import (
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/dolthub/go-mysql-server/sql"
	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog/plan"
)

// processList has every session, whoever asks.
type processList struct {
	sql.EmptyProcessList
	engine *Engine
}

func (p processList) Processes() (processes []sql.Process) {
	p.engine.mu.Lock()
	defer p.engine.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(p.engine.sessions)) {
		processes = append(processes, p.engine.sessions[id].process)
	}
	return processes
}

// processRows lists the sessions whose work the caller may see.
func (r *statement) processRows(*plan.Scan) (rows []sql.Row) {
	for _, p := range r.ctx.ProcessList.Processes() {
		if !callerOf(r.ctx).seesWorkOf(p.User) {
			continue
		}
		var database, text any
		state := ""
		if p.Database != "" {
			database = p.Database
		}
		if p.Command == sql.ProcessCommandQuery {
			state, text = "executing", p.Query
		}
		rows = append(rows, sql.Row{p.Connection, p.User, p.Host, database, string(p.Command), p.Seconds(), state, text})
	}
	return rows
}

// kill needs no privilege for the user's own connections, since that is how drivers cancel.
func (r *statement) kill(kill *ast.Kill) error {
	text, _ := r.constant(kill.ConnID)
	id, err := strconv.ParseUint(text, 10, 64)
	r.engine.mu.Lock()
	target := r.engine.sessions[uint32(id)]
	var process sql.Process
	if target != nil {
		process = target.process
	}
	r.engine.mu.Unlock()
	if err != nil || id > math.MaxUint32 || target == nil {
		return newError(codeUnknownThread, "Unknown thread id: %s", text)
	}
	if process.User != r.session.identity.User {
		if err := r.requireAdministrator(); err != nil {
			return err
		}
	}
	if kill.Connection {
		target.end(interrupted())
	} else if process.Kill != nil {
		process.Kill()
	}
	return nil
}
