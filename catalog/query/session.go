package query

import (
	"context"
	"io"
	"time"

	"github.com/dolthub/go-mysql-server/sql"

	"tarn/catalog/access"
	"tarn/catalog/query/lexer"
)

// Identity is who a session acts for. Whoever opens the session has authenticated it.
type Identity struct {
	User string
	// Host is the client's address, without a port.
	Host string
	// Account is the id of the account that was authenticated. Empty means the one that User and Host match.
	Account string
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
	client   Client
	// inactive, if set, says which roles SET ROLE has turned off.
	inactive func(access.Name) bool
	// named holds the text of each PREPARE, by lower-case name.
	named map[string]string
	// variableBytes holds the size of each user variable, by lower-case name.
	variableBytes map[string]int
	// rowCount is what the last statement changed, or -1 if it returned rows or failed.
	rowCount int64
	// settingsID is unique in the engine. Whatever may change the meaning of a text sets it back to zero, for none.
	settingsID uint64

	// endings run when the session is reset or closed.
	endings []func()

	transaction *transaction
	// next is what SET TRANSACTION said of the next transaction.
	next *characteristics
	// locked is what LOCK TABLES ... READ keeps, and unlockWrites ends a LOCK TABLES ... WRITE.
	locked       *keptInstant
	unlockWrites func()
	claims       []*claim // guarded by the engine's mutex
}

// Client is what a session's client asked for and offers.
type Client struct {
	// FoundRows makes UPDATE count the rows that it matched, and not only those that it changed.
	FoundRows bool
	// Dumps leaves the server's own tables out of listings, as no server could load a copy of them.
	Dumps bool
	// Unlogged keeps statements out of tarn.queries. It is for the server's own fixed, repeated reads.
	Unlogged bool
	// LocalFile asks the client for a file, once in a statement at most. It is nil if the client sends none.
	LocalFile func(name string) io.Reader
}

// SetClient must be called before the first statement, if at all.
func (s *Session) SetClient(client Client) { s.client = client }

// localFile returns the file of a LOAD DATA LOCAL.
func (r *statement) localFile(name string) (io.Reader, error) {
	if r.session.client.LocalFile == nil {
		return nil, newError(codeLocalFilesOff, "Loading local data is disabled; this must be enabled on both the client and server sides")
	}
	return r.session.client.LocalFile(name), nil
}

// NewConnectionID returns an id for a session, for a protocol that sends it before the login.
func (e *Engine) NewConnectionID() uint32 { return e.lastConnection.Add(1) }

// NewSession opens a session, which must be closed.
func (e *Engine) NewSession(identity Identity) *Session {
	if identity.Connection == 0 {
		identity.Connection = e.NewConnectionID()
	}
	if identity.Account == "" {
		identity.Account = e.AccountOf(identity)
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

// onEnd has end called when the session is next reset or closed.
func (s *Session) onEnd(end func()) { s.endings = append(s.endings, end) }

// letGo gives up all that the session holds between statements.
func (s *Session) letGo() {
	s.endTransaction()
	s.unlockTables()
	for _, end := range s.endings {
		end()
	}
	s.endings = nil
	s.engine.catalog.DropTemporaryTables(context.WithoutCancel(s.ctx), s.identity.Connection)
}

// Reset forgets all but the session's current database.
func (s *Session) Reset() {
	s.letGo()
	client := sql.Client{User: s.identity.User, Address: s.identity.Host}
	state := sessionState{sql.NewBaseSessionWithClientServer("", client, s.identity.Connection), s.engine}
	if s.state != nil {
		state.SetCurrentDatabase(s.state.GetCurrentDatabase())
	}
	s.state, s.named, s.variableBytes, s.settingsID = state, map[string]string{}, map[string]int{}, 0
}

// Close ends the session, whose last result must have been closed.
func (s *Session) Close() {
	s.end(interrupted())
	s.letGo()
	s.engine.mu.Lock()
	defer s.engine.mu.Unlock()
	delete(s.engine.sessions, s.identity.Connection)
}

// Context ends when the session is closed or killed.
func (s *Session) Context() context.Context { return s.ctx }

// Database returns the session's current database, or nothing if it has none.
func (s *Session) Database() string { return s.state.GetCurrentDatabase() }

// Autocommit reports the session's setting, which clients expect to see in every reply.
func (s *Session) Autocommit() bool { return s.variable("autocommit") != int8(0) }

func (s *Session) variable(name string) any {
	value, _ := s.state.GetSessionVariable(nil, name) // fails only for an unknown name
	return value
}

// IdleTimeout returns the session's wait_timeout: how long its client may stay silent.
func (s *Session) IdleTimeout() time.Duration {
	return time.Duration(s.variable("wait_timeout").(int64)) * time.Second
}

// Warnings returns how many warnings the last statement left.
func (s *Session) Warnings() uint16 { return s.state.WarningCount() }

// Use makes a database the current one.
func (s *Session) Use(ctx context.Context, database string) error {
	result, err := s.Query(ctx, "USE "+lexer.QuoteName(database))
	if err == nil {
		result.Close()
	}
	return err
}

// Query runs one statement. Each ? in it takes an argument: nil, int64, uint64, float64, Decimal,
// string or []byte. The result must be closed before the next statement.
func (s *Session) Query(ctx context.Context, text string, args ...any) (result *Result, err error) {
	run := s.begin(ctx)
	defer func() {
		if err = run.settle(err, recover()); err != nil {
			run.recordFailure(AsError(err))
			run.finish()
		}
		if s.rowCount = -1; err == nil && len(result.Columns) == 0 {
			s.rowCount = int64(result.Affected)
		}
	}()
	if result, err = run.runLogged(text, args); err != nil {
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
