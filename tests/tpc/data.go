//go:build linux

// Package tpc makes the tables and queries of TPC-H and TPC-DS with DuckDB's own extensions,
// loads the tables into a lake, and checks answers against DuckDB's on the same rows.
package tpc

import (
	"database/sql"
	"fmt"
	"path/filepath"

	_ "github.com/duckdb/duckdb-go/v2" // the driver
	"github.com/stretchr/testify/require"

	"tarn/tests/harness"
)

// Suite is the name of a benchmark, of DuckDB's extension for it, and of its database in a lake.
type Suite string

// The suites.
const (
	H  Suite = "tpch"
	DS Suite = "tpcds"
)

// Data is a folder with a Parquet file for each table, and a DuckDB that has a view of each.
type Data struct {
	DuckDB *sql.DB
	suite  Suite
	folder string
	tables []string
}

// OpenDuckDB returns an empty DuckDB. It downloads nothing, keeps Parquet footers in memory and sorts NULL as MySQL does.
func OpenDuckDB(t harness.T) *sql.DB {
	db, err := sql.Open("duckdb", "?autoinstall_known_extensions=false&autoload_known_extensions=false"+
		"&default_null_order=nulls_first_on_asc_last_on_desc&temp_directory="+t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	Exec(t, db, "SET GLOBAL parquet_metadata_cache = true")
	return db
}

// Exec runs a statement that must succeed.
func Exec(t harness.T, db *sql.DB, format string, args ...any) {
	t.Helper()
	statement := fmt.Sprintf(format, args...)
	_, err := db.Exec(statement)
	require.NoError(t, err, statement)
}

// Generate writes a suite's tables, at a scale factor, to a folder.
func Generate(t harness.T, suite Suite, scale float64, folder string) {
	db := OpenDuckDB(t)
	Exec(t, db, "ATTACH '%s' AS generated", filepath.Join(t.TempDir(), "generated.duckdb")) // large scales pass the memory
	Exec(t, db, "CALL %s(sf = %g, catalog = 'generated')", map[Suite]string{H: "dbgen", DS: "dsdgen"}[suite], scale)
	for _, row := range Rows(t, db, "SELECT table_name FROM duckdb_tables()") {
		Exec(t, db, "COPY generated.%s TO '%s/%[1]s.parquet'", row[0], folder)
	}
	require.NoError(t, db.Close())
}

// Open reads what Generate wrote.
func Open(t harness.T, suite Suite, folder string) *Data {
	d := &Data{DuckDB: OpenDuckDB(t), suite: suite, folder: folder}
	for _, row := range Rows(t, d.DuckDB, fmt.Sprintf("SELECT parse_filename(file, true) FROM glob('%s/*.parquet')", folder)) {
		name := row[0].(string)
		d.tables = append(d.tables, name)
		Exec(t, d.DuckDB, "CREATE VIEW %s AS FROM %s", name, d.file(name))
	}
	require.NotEmpty(t, d.tables)
	return d
}

func (d *Data) file(table string) string { return fmt.Sprintf("'%s/%s.parquet'", d.folder, table) }
