package query

import (
	"context"
	"runtime/debug"
	"strings"
	"time"

	"github.com/dolthub/go-mysql-server/sql"

	"tarn/storage/batch"
)

// Identity is who a session acts for. Whoever opens the session has authenticated it.
type Identity struct {
	User string
	// Host is the client's address, without a port.
	Host string
	// Connection is the id that KILL takes, from NewConnectionID. Zero asks for a new one.
	Connection uint32
}

// Session holds a client's variables and current database. It runs one statement at a time.
type Session struct {
	engine   *Engine
	identity Identity
	state    sql.Session
	ctx      context.Context
	end      context.CancelCauseFunc
	process  sql.Process
}

// NewConnectionID returns an id for a session, for a protocol that sends it before the login.
func (e *Engine) NewConnectionID() uint32 { return e.lastConnection.Add(1) }

// NewSession opens a session, which must be closed.
func (e *Engine) NewSession(identity Identity) *Session {
	if identity.Connection == 0 {
		identity.Connection = e.NewConnectionID()
	}
	s := &Session{engine: e, identity: identity}
	s.ctx, s.end = context.WithCancelCause(e.ctx)
	s.Reset()
	s.show("", nil)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.sessions[identity.Connection] = s
	return s
}

// Reset forgets the session's variables and keeps its database.
func (s *Session) Reset() {
	client := sql.Client{User: s.identity.User, Address: s.identity.Host}
	state := sessionState{sql.NewBaseSessionWithClientServer("", client, s.identity.Connection)}
	if s.state != nil {
		state.SetCurrentDatabase(s.state.GetCurrentDatabase())
	}
	s.state = state
}

// Close ends the session and cancels its statement.
func (s *Session) Close() {
	s.end(interrupted())
	s.engine.mu.Lock()
	defer s.engine.mu.Unlock()
	delete(s.engine.sessions, s.identity.Connection)
}

// Context ends when the session is closed or killed.
func (s *Session) Context() context.Context { return s.ctx }

// Autocommit reports the session's setting, which clients expect to see in every reply.
func (s *Session) Autocommit() bool {
	value, err := s.state.GetSessionVariable(nil, "autocommit")
	return err != nil || value != int8(0)
}

// Warnings returns how many warnings the last statement left.
func (s *Session) Warnings() uint16 { return s.state.WarningCount() }

// Use makes a database the current one.
func (s *Session) Use(ctx context.Context, database string) error {
	result, err := s.Query(ctx, "USE "+quoteName(database))
	if err == nil {
		result.Close()
	}
	return err
}

func quoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// Query runs one statement. Each ? in it takes an argument: nil, int64, uint64, float64, Decimal,
// string or []byte. The result must be closed before the next statement.
func (s *Session) Query(ctx context.Context, text string, args ...any) (result *Result, err error) {
	run := s.begin(ctx)
	defer func() {
		if err = run.settle(err, recover()); err != nil {
			run.finish()
		}
	}()
	if err := run.parse(text); err != nil {
		return nil, err
	}
	if err := run.setArguments(args); err != nil {
		return nil, err
	}
	s.show(run.shown, run.cancel)
	if result, err = run.execute(); err != nil {
		return nil, err
	}
	result.run = run
	return result, nil
}

// Description is what is known of a statement before it runs.
type Description struct {
	Parameters int
	// Columns is empty unless the statement is a SELECT. The arguments can change their types.
	Columns []Column
}

// Describe checks a statement without running it.
func (s *Session) Describe(ctx context.Context, text string) (description Description, err error) {
	run := s.begin(ctx)
	defer run.finish()
	defer func() { err = run.settle(err, recover()) }()
	if err := run.parse(text); err != nil {
		return Description{}, err
	}
	columns, err := run.describe()
	return Description{Parameters: run.parameters, Columns: columns}, err
}

// statement is one statement of a session, from its text until its result is closed.
type statement struct {
	parsed
	engine  *Engine
	session *Session
	ctx     *sql.Context
	cancel  context.CancelFunc
	tables  *tableScope
	// cleanups run in reverse when the statement finishes.
	cleanups []func()
}

func (s *Session) begin(ctx context.Context) *statement {
	ctx, cancel := context.WithCancelCause(ctx)
	detach := context.AfterFunc(s.ctx, func() { cancel(context.Cause(s.ctx)) })
	run := &statement{engine: s.engine, session: s, tables: &tableScope{read: map[string]*batch.Batch{}}, cancel: func() { cancel(interrupted()) }}
	run.ctx = sql.NewContext(context.WithValue(ctx, tableScopeKey{}, run.tables),
		sql.WithSession(s.state), sql.WithProcessList(processList{engine: s.engine}))
	run.cleanups = append(run.cleanups, func() {
		detach()
		run.cancel()
		s.show("", nil)
	})
	return run
}

func (r *statement) finish() {
	for len(r.cleanups) > 0 {
		last := len(r.cleanups) - 1
		cleanup := r.cleanups[last]
		r.cleanups = r.cleanups[:last]
		cleanup()
	}
}

// settle turns the outcome of a step into an *Error or nil. A panic fails this statement alone.
func (r *statement) settle(err error, panicked any) error {
	switch {
	case panicked != nil:
		r.engine.logger.Error("a statement panicked", "statement", r.shown, "panic", panicked, "stack", string(debug.Stack()))
		return newError(codeUnknown, "internal error: %v", panicked)
	case err == nil:
		return nil
	case r.ctx.Err() != nil:
		return AsError(context.Cause(r.ctx))
	}
	return AsError(err)
}

// show puts the running statement in the process list, or with no cancel, marks the session idle.
func (s *Session) show(text string, cancel context.CancelFunc) {
	process := sql.Process{
		Connection: s.identity.Connection, User: s.identity.User, Host: s.identity.Host,
		Database: s.state.GetCurrentDatabase(), Command: sql.ProcessCommandSleep, StartedAt: time.Now(),
	}
	if cancel != nil {
		process.Command, process.Query, process.Kill = sql.ProcessCommandQuery, text, cancel
	}
	s.engine.mu.Lock()
	defer s.engine.mu.Unlock()
	s.process = process
}
