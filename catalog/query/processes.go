package query

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/dolthub/go-mysql-server/sql"
	ast "github.com/dolthub/vitess/go/vt/sqlparser"
)

// processList serves SHOW PROCESSLIST and information_schema.PROCESSLIST.
type processList struct {
	sql.EmptyProcessList
	engine *Engine
}

func (p processList) Processes() []sql.Process {
	p.engine.mu.Lock()
	defer p.engine.mu.Unlock()
	processes := make([]sql.Process, 0, len(p.engine.sessions))
	for _, session := range p.engine.sessions {
		processes = append(processes, session.process)
	}
	slices.SortFunc(processes, func(a, b sql.Process) int { return cmp.Compare(a.Connection, b.Connection) })
	return processes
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
