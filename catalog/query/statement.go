package query

import (
	"context"
	"runtime/debug"

	"github.com/dolthub/go-mysql-server/sql"

	"tarn/catalog/duckdb"
	"tarn/storage/batch"
)

// statement is one statement of a session, from its text until its result is closed.
type statement struct {
	parsed
	engine  *Engine
	session *Session
	ctx     *sql.Context
	cancel  context.CancelFunc
	// abort cancels the statement with the error that it is to give.
	abort  context.CancelCauseFunc
	tables *tableScope
	// catalogVersion is no later than the version of any definition or grant that the statement reads.
	catalogVersion int64
	// bindingKey, unless empty, is where its binding may be kept.
	bindingKey string
	// changes says that the statement writes rows or definitions.
	changes bool
	// ignores says that it has IGNORE.
	ignores bool
	// executions are the queries that it has given DuckDB.
	executions []*duckdb.Query
	// cleanups run in reverse when the statement finishes.
	cleanups []func()
}

func (s *Session) begin(ctx context.Context) *statement {
	ctx, cancel := context.WithCancelCause(ctx)
	detach := context.AfterFunc(s.ctx, func() { cancel(context.Cause(s.ctx)) })
	run := &statement{engine: s.engine, session: s, tables: &tableScope{read: map[string]*batch.Batch{}}, abort: cancel}
	run.tables.statement, run.catalogVersion = run, s.engine.catalog.Version()
	run.cancel = func() { cancel(interrupted()) }
	ctx = context.WithValue(ctx, callerKey{}, s.caller())
	run.ctx = sql.NewContext(context.WithValue(ctx, tableScopeKey{}, run.tables),
		sql.WithSession(s.state), sql.WithProcessList(processList{engine: s.engine}))
	run.cleanups = append(run.cleanups, func() {
		detach()
		run.cancel()
		s.show("", nil)
	})
	return run
}

func (r *statement) run(text string, args []any) (_ *Result, err error) {
	defer func() {
		if err != nil {
			r.shown = r.shownAfter(AsError(err))
		}
	}()
	err = r.parseOrRecall(text, args)
	if !r.showsWarnings() {
		r.ctx.ClearWarnings()
	}
	if err != nil {
		return nil, err
	}
	if err := r.setArguments(args); err != nil {
		return nil, err
	}
	r.session.show(r.shown, r.cancel)
	r.limitTime(text)
	return r.executeInTransaction()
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
	failure := *AsError(err)
	failure.Message = withoutLogins(failure.Message)
	return &failure
}
