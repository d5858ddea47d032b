package query_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/catalog/duckdb/laketest"
)

func TestExplainCountsFilesAndShowsNoPath(t *testing.T) {
	folder := t.TempDir()
	f := fixtureOn(t, laketest.OnDisk(t, folder))
	f.items().Upsert(row{1, "a"}).Commit().Upsert(row{5, "b"}, row{6, "c"}, row{8, "c"}).Commit().Upsert(row{6, "d"})
	for _, verb := range []string{"EXPLAIN", "DESCRIBE", "EXPLAIN FORMAT=TREE", "EXPLAIN ANALYZE"} {
		text := f.run(verb+" SELECT note, COUNT(*) FROM items WHERE id > ? GROUP BY note WITH ROLLUP", int64(5))[0]
		require.Contains(t, text, "Table shop.Items: files read=1 pruned=1, rows in memory=1\n")
		require.Regexp(t, `-> Read files of shop.Items \(.*Note\), filtered`, text)
		require.Contains(t, text, "-> Read memory of shop.Items")
		require.Equal(t, verb == "EXPLAIN ANALYZE", strings.Contains(text, "actual time="), text)
		require.NotContains(t, text, "/")
		require.NotContains(t, text, ".parquet")
	}
}

func TestOnlyExplainAnalyzeRunsTheQuery(t *testing.T) {
	f := newFixture(t)
	f.items().Upsert(row{1, "a"}, row{2, "b"})
	f.run("EXPLAIN SELECT (SELECT id FROM items)")
	f.fails("EXPLAIN ANALYZE SELECT (SELECT id FROM items)", 1242, "more than 1 row")
	f.fails("EXPLAIN FORMAT=TRADITIONAL SELECT 1", 1235, "FORMAT=TREE")
	f.fails("EXPLAIN SELECT * FROM missing", 1146, "missing")
}

func TestRecentQueries(t *testing.T) {
	f := newFixture(t)
	f.items().Upsert(row{1, "a"}).Commit().Upsert(row{5, "b"}, row{6, "c"}).Commit()
	f.run("SELECT * FROM items WHERE id > 4")
	f.fails("SELECT * FROM missing", 1146, "missing")
	f.run("INSERT INTO items VALUES (9, 'z')")
	f.expect("SELECT user, db, statement, row_count, files_read, files_pruned, error_code, error, elapsed_ms > 0, queued_ms "+
		"FROM tarn.queries WHERE id > 1 ORDER BY id",
		"root|shop|SELECT * FROM items WHERE id > 4|2|1|1|NULL|NULL|1|0",
		"root|shop|SELECT * FROM missing|0|0|0|1146|Table 'shop.missing' doesn't exist|1|0",
		"root|shop|INSERT INTO items VALUES (9, 'z')|1|0|0|NULL|NULL|1|0")

	f.run("CREATE USER ann IDENTIFIED WITH mysql_native_password BY 'hunter2'")
	f.fails("CREATE USER bob IDENTIFIED BI 'hunter2'", 1064, "")
	f.run("GRANT SELECT ON tarn.queries TO ann")
	require.NotContains(t, fmt.Sprint(f.run("SELECT * FROM tarn.queries")), "hunter2")
	ann := f.as("ann")
	ann.run("SELECT 1")
	ann.expect("SELECT user, statement FROM tarn.queries", "ann|SELECT 1")
	f.expect("SELECT COUNT(*) FROM tarn.queries WHERE user = 'ann'", "2")
}

func TestRecentQueriesAreBounded(t *testing.T) {
	f := newFixture(t)
	for range 1100 {
		f.run("USE shop")
	}
	f.run("SELECT 1 AS a, '" + strings.Repeat("x", 10_000) + "' AS b")
	f.expect("SELECT COUNT(*), MIN(id), MAX(id), MAX(LENGTH(statement)) FROM tarn.queries", "1000|103|1102|4096")
}
