// Package query runs SQL text on behalf of an identity, with no wire protocol.
//
// go-mysql-server parses, resolves names, and answers SET and some of SHOW. Every SELECT
// is lowered by package plan and runs in DuckDB, or on Spark if the session says so, over snapshots pinned at one instant.
package query

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/dolthub/go-mysql-server/sql/analyzer"

	"tarn/catalog"
	"tarn/catalog/access"
	"tarn/catalog/duckdb"
	"tarn/catalog/plan"
	"tarn/storage/batch"
	"tarn/storage/blob"
)

const (
	// Version is the server version that the handshake, VERSION() and @@version report.
	Version = "8.0.40-tarn"
	// StatementBytesMax is the longest text that one request may carry.
	StatementBytesMax = 16 << 20
	// ConnectionsMax is how many clients a listener admits.
	ConnectionsMax = 1000
)

// Config is what an Engine needs.
type Config struct {
	Catalog *catalog.Catalog
	Files   *blob.Files
	// MemoryBytes bounds all queries together. Beyond it they spill to a folder under SpillDir.
	MemoryBytes int64
	SpillDir    string
	// CopyBytes bounds the copies of tables in DuckDB's own storage, which are also under SpillDir.
	CopyBytes int64
	Caching   duckdb.Caching
	// RootPassword is used only when the catalog holds no accounts yet.
	RootPassword string
	Logger       *slog.Logger
}

// Caller is who runs a statement, and their current database, which may be empty.
type Caller struct{ User, Database string }

// Statement is one of tarn's own statements, which the MySQL grammar lacks.
type Statement interface {
	// Run returns the statement's rows, or nil if it has no result.
	Run(ctx context.Context, caller Caller) (*batch.Batch, error)
	// Redacted returns the text without its secrets, for logs and the process list.
	Redacted() string
}

type statementParser = func(text string) (statement Statement, rest string, err error)

type procedure struct {
	minArgs, maxArgs int
	run              func(context.Context, Caller, []string) (*batch.Batch, error)
}

// Engine is safe for concurrent use, but its Register methods must be called before the first session.
type Engine struct {
	catalog  *catalog.Catalog
	sources  *Sources
	accounts *access.Directory
	logger   *slog.Logger
	files    *blob.Files
	duck     *duckdb.DB
	analyzer *analyzer.Analyzer
	recent   queryLog
	results  *resultCache
	caching  duckdb.Caching

	systemTables   map[string]systemTable
	streamedTables map[string]streamedTable
	parsers        []statementParser
	procedures     map[string]procedure

	ctx            context.Context
	cancel         context.CancelCauseFunc
	sweeper        sync.WaitGroup
	lastConnection atomic.Uint32
	lastSettingsID atomic.Uint64
	mu             sync.Mutex // guards sessions, and each one's process
	sessions       map[uint32]*Session
}

// New starts an engine, and creates root if the catalog holds no accounts.
func New(config Config) (*Engine, error) {
	e := &Engine{
		catalog: config.Catalog, files: config.Files, logger: config.Logger, results: newResultCache(config.MemoryBytes), caching: config.Caching,
		systemTables: map[string]systemTable{}, procedures: map[string]procedure{}, sessions: map[uint32]*Session{},
		streamedTables: map[string]streamedTable{}, sources: NewSources(config.Catalog),
	}
	e.analyzer = analyzer.NewDefault(withAccounts{provider{e}})
	e.analyzer.Catalog.InfoSchema = informationSchema{e.analyzer.Catalog.InfoSchema}
	e.recent.register(e)
	var err error
	if e.accounts, err = access.Open(context.Background(), config.Catalog, config.RootPassword); err != nil {
		return nil, fmt.Errorf("load the accounts: %w", err)
	}
	var functions []duckdb.Function
	for _, f := range plan.GoFunctions() {
		functions = append(functions, duckdb.Function{Name: f.Name, Args: f.Args, Result: f.Result, Parses: f.Parses(), Eval: f.Eval})
	}
	e.duck, err = duckdb.Open(duckdb.Config{
		Files: config.Files, MemoryBytes: config.MemoryBytes, SpillDir: config.SpillDir,
		Copies: duckdb.Copies{Bytes: config.CopyBytes, Caching: config.Caching, Logger: config.Logger},
		Setup:  plan.DuckDBSettings(), Functions: functions,
	})
	if err != nil {
		return nil, err
	}
	config.Catalog.ReadForeignWith(e.duck.ReadForeign)
	e.ctx, e.cancel = context.WithCancelCause(context.Background())
	e.sweeper.Go(e.sweepSpark)
	return e, nil
}

// Close cancels every statement, and returns when all results have been closed.
func (e *Engine) Close() error {
	e.cancel(&Error{Code: 1053, State: "08S01", Message: "Server shutdown in progress"})
	e.sweeper.Wait()
	return e.duck.Close()
}

// RegisterSystemTable adds tarn.<name>. rows is called once for each query that reads it.
// A reader gets only the rows that visibleRows allows.
func (e *Engine) RegisterSystemTable(name string, schema *batch.Schema, rows func(context.Context) (*batch.Batch, error)) {
	e.systemTables[strings.ToLower(name)] = systemTable{tableInfo{name: name, schema: schema}, visibleRows(rows)}
}

// RegisterStatements adds a parser that is tried before MySQL's, on one statement at a time.
// It returns a nil statement for text that is not its own. Its errors must hold no secrets.
func (e *Engine) RegisterStatements(parse func(text string) (statement Statement, rest string, err error)) {
	e.parsers = append(e.parsers, parse)
}

// RegisterProcedure adds CALL name(...), which works with or without a current database.
func (e *Engine) RegisterProcedure(name string, minArgs, maxArgs int, run func(ctx context.Context, caller Caller, args []string) (*batch.Batch, error)) {
	e.procedures[strings.ToLower(name)] = procedure{minArgs, maxArgs, run}
}
