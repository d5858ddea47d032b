// Package plan translates a SELECT into one statement, for DuckDB or for Spark, that gives MySQL's answer.
//
//	text ─Rewrite─▶ parser ─Prepare─▶ binder ─Lower─▶ tree ─printer─▶ SQL
//
// The parser and the binder are go-mysql-server's. Whatever cannot be translated
// faithfully is a *mysql.SQLError that names it.
package plan

import (
	"time"

	"github.com/dolthub/go-mysql-server/sql"

	"tarn/catalog/plan/funcs"
	"tarn/catalog/plan/printer"
	"tarn/catalog/plan/scalar"
	"tarn/catalog/plan/tree"
	"tarn/storage/batch"
)

// Settings are the inputs of a query besides its text, its tables and its session's variables.
type Settings struct {
	// Now is the time that NOW() reports.
	Now time.Time
	// Stored says that the rows go into a table. A TIMESTAMP then stays an instant, JSON stays
	// as it is held, a quotient keeps its guard digits, and sql_select_limit does not apply.
	Stored bool
	// Strict says that the query is part of a write without IGNORE, where sql_mode can make division by zero an error.
	Strict bool
	// RowCount is what ROW_COUNT() reports.
	RowCount int64
}

// Scan is one reading of a table.
type Scan = tree.Scan

// Bound is a range that a scan's column must lie in.
type Bound = tree.Bound

// Column describes a column of the result.
type Column struct {
	Label    string
	Type     sql.Type
	Nullable bool
	// Vector is the column's exact type in DuckDB's result, in the natural form
	// that Query.DuckDB describes. It is never Bool, UUID, Unknown, TimestampTZ or an integer
	// narrower than Int64: a TIMESTAMP arrives as a Timestamp in the session's zone,
	// BIGINT UNSIGNED as decimal(20,0), and JSON as the text that MySQL would send.
	Vector batch.Type
	// Fraction is how many digits follow the point in a decimal, or in the seconds of a time. The rest are zero.
	// If a DOUBLE has one, its text is rounded or padded to so many.
	Fraction int
	// Database, Table and Name say which table column this is, if it is a plain one.
	Database, Table, Name string
	// Alias is the name by which the query knows that table.
	Alias string
}

// Query is a lowered SELECT.
type Query struct {
	Root    tree.Node
	Columns []Column
	// Scans lists every reading of a table, in subqueries too. A table may be read more than once.
	Scans []*Scan
	// Shape is equal for two queries only if they give the same rows when their Scans read the same tables,
	// unless they vary: with the clock, by chance, or with who asks.
	Shape  string
	Varies bool
	// ReadsVariables says that Shape holds the value of a variable, or of ROW_COUNT().
	ReadsVariables bool
}

// DuckDB prints the query. For each scan, relation returns a parenthesised SELECT
// that starts with the scan's Fields, in their order and in DuckDB's natural
// types: Time is BIGINT microseconds; JSON, UUID and Unknown are VARCHAR; Bool is BOOLEAN.
func (q *Query) DuckDB(relation func(*Scan) string) string {
	return printer.DuckDB.Print(q.Root, relation)
}

// Spark prints the query in Spark's SQL, or refuses by name what that cannot say with the same answer.
// Each relation has the scan's Fields in their order, in the types that printer.Spark names for its Outputs.
func (q *Query) Spark(relation func(*Scan) string) (text string, err error) {
	defer funcs.Catch(&err)
	return printer.Spark.Print(q.Root, relation), nil
}

// DuckDBSettings returns the statements that must have run for printed queries to be right.
func DuckDBSettings() []string {
	return []string{
		"SET GLOBAL TimeZone = 'UTC'",
		"SET GLOBAL scalar_subquery_error_on_multiple_rows = true",
	}
}

// GoFunction is a function that printed queries call, and that must be registered in DuckDB.
type GoFunction = scalar.Function

// GoFunctions returns all of them.
func GoFunctions() []GoFunction { return scalar.Functions() }
