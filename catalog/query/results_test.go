package query_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/catalog/duckdb"
	"tarn/catalog/duckdb/laketest"
	"tarn/catalog/query/querytest"
)

func cachingFixture(t *testing.T) fixture {
	f := fixture{t: t, lake: laketest.InMemory(t), log: &bytes.Buffer{}}
	f.engine = querytest.NewCachingEngine(t, f.lake, f.log, duckdb.CacheAuto)
	f = f.as("root")
	f.runAll("USE shop; CREATE TABLE bets (id INT PRIMARY KEY, at TIMESTAMP); INSERT INTO bets VALUES (1, '2027-01-01 12:00:00'), (3, NULL)")
	return f
}

// cached runs a query, and reports whether its rows were kept from another.
func (f fixture) cached(text string, lines ...string) bool {
	f.t.Helper()
	if got := f.run(text); lines != nil {
		require.Equal(f.t, lines, got, text)
	}
	return f.as("root").run("SELECT CAST(result_cached AS SIGNED) FROM tarn.queries ORDER BY id DESC LIMIT 1")[0] == "1"
}

func TestAResultIsKeptUntilWhatDecidesItChanges(t *testing.T) {
	f := cachingFixture(t)
	f.runAll("CREATE VIEW chosen AS SELECT id FROM bets")
	const text = "SELECT CAST(SUM(id) / 3 AS CHAR), MAX(HOUR(at)) FROM bets JOIN chosen USING (id) WHERE id > @least"
	for _, step := range [][2]string{
		{"SET @least = 0", "1.3333|12"},
		{"INSERT INTO bets VALUES (4, NULL)", "2.6667|12"},
		{"SET time_zone = '+02:00'", "2.6667|14"},
		{"SET div_precision_increment = 1", "2.7|14"},
		{"SET @least = 1", "2.3|NULL"},
		{"CREATE OR REPLACE VIEW chosen AS SELECT id FROM bets WHERE id < 4", "1.0|NULL"},
		{"DROP TABLE bets; CREATE TABLE bets (id INT PRIMARY KEY, at TIMESTAMP)", "NULL|NULL"},
	} {
		f.runAll(step[0])
		require.False(t, f.cached(text, step[1]), step[0])
		require.True(t, f.cached(text, step[1]), step[0])
	}
	require.NoError(t, f.engine.DropCaches())
	require.False(t, f.cached(text))
}

func TestAResultFollowsTheLiveTailAndATransactionsSnapshot(t *testing.T) {
	f := cachingFixture(t)
	const text = "SELECT COUNT(*) FROM bets"
	earlier := f.beside()
	earlier.run("START TRANSACTION WITH CONSISTENT SNAPSHOT")
	earlier.expect(text, "2")
	f.lake.Table("bets").Upsert(laketest.Row{9})
	require.False(t, f.cached(text, "3"))
	earlier.expect(text, "2")
}

func TestWhatCouldDifferIsNeverKept(t *testing.T) {
	f := cachingFixture(t)
	for _, text := range []string{
		"SELECT CURDATE() FROM bets", "SELECT id FROM bets WHERE UNIX_TIMESTAMP() > 0", "SELECT (SELECT RAND()) FROM bets", "SELECT UUID() FROM bets",
		"SELECT USER() FROM bets", "SELECT COUNT(*) FROM bets, information_schema.tables", "SELECT COUNT(*) FROM tarn.queries",
		"SELECT SQL_NO_CACHE id FROM bets", "SELECT REPEAT('x', 4000000) FROM bets",
	} {
		f.run(text)
		require.False(t, f.cached(text), text)
	}
	f.runAll("SELECT id FROM bets; SET tarn_result_cache = OFF")
	require.False(t, f.cached("SELECT id FROM bets"))
}

func TestAKeptResultNeedsItsGrantsEachTime(t *testing.T) {
	f := cachingFixture(t)
	const text = "SELECT COUNT(*) FROM shop.bets"
	f.runAll("CREATE USER ana IDENTIFIED BY 'a-secret'; GRANT SELECT ON shop.bets TO ana; CREATE TABLE other (id INT); GRANT SELECT ON shop.other TO ana")
	f.run(text)
	ana := f.as("ana")
	require.True(t, ana.cached(text, "2"))
	ana.repeat(text, "2")
	f.run("REVOKE SELECT ON shop.bets FROM ana")
	ana.fails(text, 1142, "SELECT command denied")
}

// repeat runs a query often enough for the session to recall it.
func (f fixture) repeat(text, line string) {
	f.t.Helper()
	for range 3 {
		f.expect(text, line)
	}
}

func TestARepeatedTextIsLoggedWithoutItsLogins(t *testing.T) {
	f := cachingFixture(t)
	const text = "SELECT COUNT(*) FROM bets WHERE 'postgres://ana:a-secret@db/shop' <> ''"
	f.repeat(text, "2")
	f.beside().run("DELETE FROM bets")
	f.repeat(text, "0")
	f.expect("SELECT COUNT(*), SUM(statement LIKE '%a-secret%') FROM tarn.queries WHERE statement LIKE '%postgres:%'", "6|0")
}

func TestARepeatedTextIsNotBoundAgain(t *testing.T) {
	f := cachingFixture(t)
	text := "SELECT COUNT(*) FROM bets WHERE id > 0" + strings.Repeat(" AND id <> -1", 100)
	f.repeat(text, "2")
	repeated := testing.AllocsPerRun(3, func() { f.expect(text, "2") })
	rebound := testing.AllocsPerRun(3, func() { f.run("SET @a = 1"); f.expect(text, "2") })
	require.Less(t, 10*repeated, rebound)
}

func TestARepeatedTextFollowsWhatOthersChange(t *testing.T) {
	f := cachingFixture(t)
	f.runAll("CREATE TABLE one (id INT PRIMARY KEY); INSERT INTO one VALUES (1); CREATE VIEW chosen AS SELECT id FROM bets WHERE id < 2")
	for _, c := range []struct{ text, before, change, after string }{
		{"SELECT COUNT(*) FROM bets", "2", "INSERT INTO bets VALUES (4, NULL)", "3"},
		{"SELECT MAX(id) FROM chosen", "1", "CREATE OR REPLACE VIEW chosen AS SELECT id FROM bets", "4"},
		// The other's query has the shape that the star had.
		{"SELECT * FROM one", "1", "ALTER TABLE one ADD COLUMN more INT; SELECT id FROM one", "1|NULL"},
		{"SELECT COUNT(*) FROM one", "1", "RENAME TABLE one TO gone, bets TO one", "3"},
	} {
		f.repeat(c.text, c.before)
		f.beside().runAll(c.change)
		f.expect(c.text, c.after)
	}
}

func TestARepeatedTextFollowsItsOwnSession(t *testing.T) {
	f := cachingFixture(t)
	f.runAll("CREATE DATABASE other; CREATE TABLE other.bets (id INT, at TIMESTAMP)")
	const hour = "SELECT MAX(HOUR(at)) FROM bets"
	f.repeat(hour, "12")
	for _, step := range [][2]string{{"SET time_zone = '+02:00'", "14"}, {"USE other", "NULL"}, {"USE shop", "14"}} {
		f.run(step[0])
		f.repeat(hour, step[1])
	}
	f.session.Reset()
	f.repeat(hour, "12")

	f.runAll("CREATE ROLE reader; GRANT SELECT ON shop.bets TO reader")
	ana := f.user("ana", "SELECT ON shop.none")
	f.run("GRANT reader TO ana")
	ana.repeat("SELECT COUNT(*) FROM shop.bets", "2")
	ana.run("SET ROLE NONE")
	ana.fails("SELECT COUNT(*) FROM shop.bets", 1142, "SELECT command denied")
}

func TestAResultThatWasNotReadToItsEndIsNotKept(t *testing.T) {
	f := cachingFixture(t)
	const text = "WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n WHERE i < 100) SELECT a.i FROM n a, n b"
	result, err := f.session.Query(t.Context(), text)
	require.NoError(t, err)
	_, err = result.Next()
	require.NoError(t, err)
	result.Close()
	require.Len(t, f.run(text), 10_000)
	require.Len(t, f.run(text), 10_000)
	require.True(t, f.cached(text))
}
