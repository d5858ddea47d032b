package marts_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/ingest/jobs"
	"tarn/ingest/mart"
	"tarn/storage/batch"
	"tarn/storage/table"
)

func withBets(t *testing.T) *lake {
	l := newLake(t)
	l.run("CREATE TABLE bets (id INT PRIMARY KEY, sport VARCHAR(20), stake INT, note TEXT)",
		"INSERT INTO bets VALUES (1, 'golf', 10, NULL), (2, 'golf', 5, NULL), (3, 'darts', 7, NULL)")
	return l
}

const handle = "SELECT sport, SUM(stake) AS handle FROM bets GROUP BY sport"

func TestStatements(t *testing.T) {
	l := withBets(t)
	l.run("CREATE MATERIALIZED VIEW m WITH (freshness = '5m', retention = '2d') REFRESH CRON '0 6 * * *' AS " + handle)
	shown := l.run("SHOW CREATE MART m")
	require.Equal(t, []string{"m | CREATE MART d.m WITH (freshness = '5m', retention = '2d') REFRESH CRON '0 6 * * *' AS " +
		"SELECT sport, SUM(stake) AS handle FROM `d`.`bets` GROUP BY sport"}, shown)
	l.run("DROP MART m", "DROP MART IF EXISTS m", strings.TrimPrefix(shown[0], "m | "), "CREATE MART IF NOT EXISTS m AS SELECT 1")
	require.Equal(t, shown, l.run("SHOW CREATE MATERIALIZED VIEW d.m"))
	l.run("ALTER MART m SET (retention = DEFAULT, timeout = '1m')", "ALTER MART m REFRESH MANUAL", "RENAME TABLE m TO n")
	require.Contains(t, l.run("SHOW CREATE MART n")[0], "WITH (freshness = '5m', timeout = '1m') REFRESH MANUAL")
	require.Contains(t, l.run("SHOW MARTS FROM d")[0], "d | n | MANUAL | current | root@")
	require.Equal(t, []string{"d.bets | full | which rows there are depends on LIMIT"}, l.run("EXPLAIN CREATE MART x AS SELECT id FROM bets LIMIT 2"))

	for statement, message := range map[string]string{
		"CREATE MART n AS SELECT 1":                                "already exists",
		"CREATE OR REPLACE MART bets AS SELECT 1":                  "d.bets is not a mart",
		"DROP MART bets":                                           "d.bets is not a mart",
		"CALL refresh('nothing')":                                  "does not exist",
		"CALL refresh('n', 'fast')":                                "can only be 'full'",
		"CREATE MART x":                                            "expected AS and a SELECT",
		"CREATE MART x AS DELETE FROM bets":                        "must be a SELECT",
		"CREATE MART x AS SELECT @v":                               "A mart's SELECT contains a variable",
		"CREATE MART x AS SELECT id, id FROM bets":                 "Duplicate column name",
		"CREATE MART x AS SELECT * FROM nothing":                   "doesn't exist",
		"CREATE MART x WITH (expct = 'a') AS SELECT 1":             `did you mean "expect"?`,
		"CREATE MART x WITH (engine = 'spark') AS SELECT 1":        `connection "spark"`,
		"CREATE MART x WITH (expect = 'b > 0') AS SELECT 1 AS a":   "expect b > 0",
		"CREATE MART x WITH (expect = 'a) OR (a') AS SELECT 1 a":   "parentheses",
		"CREATE MART x WITH (alert_to = 'nobody') AS SELECT 1":     "alert_to",
		"CREATE MART x REFRESH EVERY '1ms' AS SELECT 1":            "too often",
		"CREATE MART x REFRESH CRON '0 0 30 2 *' AS SELECT 1":      "never comes",
		"CREATE MART x REFRESH CRON 'TZ=UTC' AS SELECT 1":          "REFRESH CRON",
		"CREATE MART x WITH (timeout = '1ns') AS SELECT 1":         "longer than its timeout",
		"INSERT INTO n VALUES ('x', 1)":                            "is a mart",
		"TRUNCATE n":                                               "is a mart",
		"ALTER TABLE n ADD COLUMN x INT":                           "is a mart",
		"CALL restore('n', 1)":                                     "is a mart",
		"CREATE OR REPLACE MART n AS SELECT sport FROM n":          "cycle",
		"ALTER MART n SET (expect = 'handle > 10; COUNT(*) > 0')":  "handle > 10 is false",
		"ALTER MART n SET (expect = 'handle > 0; COUNT(*) > 100')": "COUNT(*) > 100 is false",
	} {
		l.refuses(statement, message)
	}
	require.Equal(t, []string{"bets", "n"}, l.sorted("SHOW TABLES"))
}

func TestPoliciesRunByThemselves(t *testing.T) {
	l := withBets(t)
	l.run("CREATE MART changed AS "+handle, "CREATE MART stacked AS SELECT MAX(handle) AS top FROM changed",
		"CREATE MART hourly REFRESH EVERY '1h' AS "+handle, "CREATE MART nightly REFRESH CRON '@daily' AS "+handle,
		"CREATE MART manual REFRESH MANUAL AS "+handle, "CREATE MART paused AS "+handle, "ALTER MART paused PAUSE",
		"CREATE MART today AS SELECT CURDATE() AS day, COUNT(*) AS n FROM bets", "DELETE FROM bets WHERE id = 1")
	l.await("SELECT top FROM stacked", "7")
	l.await("SELECT table_name FROM tarn.marts WHERE state = 'behind' AND table_name <> 'nightly'", "hourly", "manual")
	l.await("SELECT n FROM today", "2")

	l.restart(true)
	l.ahead.Store(int64(48 * time.Hour))
	l.await("SELECT handle FROM hourly UNION ALL SELECT handle FROM nightly", "5", "5", "7", "7")
	l.await("SELECT DATEDIFF(day, CURDATE()) > 0 FROM today", "1")
	require.Equal(t, []string{"15", "15", "7", "7"}, l.sorted("SELECT handle FROM manual UNION ALL SELECT handle FROM paused"))
	l.run("ALTER MART paused RESUME")
	l.await("SELECT handle FROM paused", "5", "7")
}

func TestUnchangedInputsCostNothing(t *testing.T) {
	l := withBets(t)
	l.run("CREATE MART m AS "+handle, "CREATE MART n AS SELECT * FROM m", "UPDATE bets SET note = 'unread'", "CALL compact('bets')")
	require.Equal(t, "unchanged", l.refresh("n").method)
	l.restart(false)
	require.Equal(t, "unchanged", l.refresh("n").method)
	refreshes := func() []jobs.Record { // the look that follows a restart may be running
		return slices.DeleteFunc(l.jobs.History(), func(job jobs.Record) bool { return job.Kind == "tend" })
	}
	before := refreshes()
	require.Equal(t, outcome{"unchanged", "0", "no input has changed"}, l.refresh("n"))
	require.Len(t, refreshes(), len(before))
	require.Equal(t, []string{"1", "1"}, []string{l.version("m"), l.version("n")})
}

func TestARebuildWritesOnlyWhatDiffers(t *testing.T) {
	l := withBets(t)
	l.run("CREATE MART m REFRESH MANUAL AS SELECT id, stake FROM bets ORDER BY id LIMIT 10", "UPDATE bets SET stake = 6 WHERE id = 2")
	require.Equal(t, outcome{"full", "2", "which rows there are depends on LIMIT"}, l.refresh("m"))
	require.Equal(t, []string{"5"}, l.run("SELECT stake FROM m AS OF 1 WHERE id = 2"))
	require.Contains(t, l.run("CALL refresh('m', 'full')")[0], "d.m | full | 0 | ")
}

func TestALargeMartChangesOnlyTheRowsThatAreReached(t *testing.T) {
	l := newLake(t)
	const pairs, sums = "SELECT x.n * 100 + y.n AS id, NULLIF(y.n, 3) AS y, x.v FROM t x, t y", "SELECT id, SUM(v) AS total, AVG(v) AS mean FROM pairs GROUP BY id"
	l.run("CREATE TABLE t AS WITH RECURSIVE r (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM r WHERE n < 79) SELECT n, n AS v FROM r",
		"CREATE MART pairs REFRESH MANUAL AS "+pairs, "CREATE MART sums REFRESH MANUAL AS "+sums,
		"UPDATE t SET v = NULL WHERE n = 3", "DELETE FROM t WHERE n = 7")
	got := l.refresh("sums")
	require.Equal(t, []string{"incremental", fmt.Sprint(2*79 + 2*80 - 1)}, []string{got.method, got.changed}, got.reason)
	require.Equal(t, l.sorted(pairs), l.sorted("SELECT * FROM pairs"))
	require.Equal(t, l.sorted(sums), l.sorted("SELECT * FROM sums"))
}

func TestLostHistoryAndLimitsFallBackToARebuild(t *testing.T) {
	l := withBets(t)
	l.run("CREATE MART m REFRESH MANUAL AS "+handle, "DELETE FROM bets WHERE id = 1", "INSERT INTO bets VALUES (4, 'polo', 1, NULL)",
		"CALL compact('bets')", "CALL vacuum('bets', '0s')")
	require.Equal(t, outcome{"full", "3", "an input no longer keeps its history since the last refresh"}, l.refresh("m"))

	l.restart(true)
	l.run("DELETE FROM bets WHERE id = 2")
	require.Equal(t, outcome{"full", "1", "the state folder lacks its sums and counts"}, l.refresh("m"))

	l.held = 16
	l.restart(false)
	l.run("DELETE FROM bets WHERE id = 3")
	require.Equal(t, outcome{"full", "1", "following the changes would pass its memory limit"}, l.refresh("m"))
	require.Equal(t, []string{"polo | 1"}, l.run("SELECT * FROM m"))
}

func TestDiamondsAgreeAndReplacementLeavesNoGap(t *testing.T) {
	l := withBets(t)
	const difference = "SELECT (SELECT SUM(handle) FROM l) - (SELECT SUM(stake) FROM r) AS difference, (SELECT COUNT(*) FROM r) AS n"
	l.run("CREATE MART l AS "+handle, "CREATE MART r AS SELECT id, stake FROM bets", "CREATE MART top WITH (expect = 'difference = 0') AS "+difference)
	done := make(chan error)
	go func() {
		var err error
		for id := 10; id < 70 && err == nil; id++ {
			_, err = l.as("root", "d", fmt.Sprintf("INSERT INTO bets VALUES (%d, 'golf', %[1]d, NULL)", id))
		}
		for i := 0; i < 4 && err == nil; i++ {
			_, err = l.as("root", "d", "CREATE OR REPLACE MART top AS "+difference+[]string{", 'x' AS extra", ", 1 AS extra"}[i%2])
		}
		done <- err
	}()
	for running := true; running; {
		select {
		case err := <-done:
			require.NoError(t, err)
			running = false
		default:
			l.refresh("l")
			l.refresh("top")
			require.Equal(t, []string{"0"}, l.run("SELECT difference FROM top"))
		}
	}
	l.await("SELECT * FROM top", "0 | 63 | 1")
}

func TestAFailedMartKeepsItsRowsAndIsRetried(t *testing.T) {
	l := withBets(t)
	l.run("CREATE MART m WITH (expect = 'handle >= 0') AS "+handle, "CREATE MART n AS SELECT COUNT(*) AS sports FROM m",
		"INSERT INTO bets VALUES (4, 'polo', -1, NULL)")
	l.await("SELECT table_name, state, error FROM tarn.marts",
		"m | failed | expect failed: handle >= 0 is false",
		"n | failed | it depends on mart d.m, which failed: expect failed: handle >= 0 is false")
	progress := l.marts.Feeders()[0].Progress
	require.Equal(t, []string{"expect failed: handle >= 0 is false", ""}, []string{progress[0].FailedCheck, progress[1].FailedCheck})
	l.refuses("CALL refresh('n')", "handle >= 0")
	l.refuses("CREATE OR REPLACE MART m WITH (expect = 'handle < 0') AS "+handle, "is false for 2 rows")
	require.Equal(t, []string{"darts | 7", "golf | 15"}, l.sorted("SELECT * FROM m"))

	l.run("UPDATE bets SET stake = 1 WHERE id = 4")
	l.await("SELECT sports FROM n", "3")
	l.await("SELECT DISTINCT state FROM tarn.marts", "current")
}

func TestUpstreamDefinitions(t *testing.T) {
	l := withBets(t)
	l.run("CREATE MART everything AS SELECT * FROM bets", "CREATE MART again AS SELECT * FROM everything", "ALTER TABLE bets ADD COLUMN odds INT DEFAULT 2")
	l.await("SELECT * FROM again WHERE id = 1", "1 | golf | 10 | NULL | 2")
	l.refuses("DROP MART everything", "these marts use: d.again")
	l.refuses("CREATE OR REPLACE MART everything AS SELECT id FROM bets", "column sport of d.everything, which these marts use: d.again")
	l.run("DROP MART again", "DROP TABLE everything", "CREATE VIEW v AS SELECT sport, stake, id FROM bets", "CREATE MART m AS SELECT sport, SUM(stake) AS handle FROM v GROUP BY 1")
	for _, statement := range []string{
		"DROP TABLE bets", "DROP VIEW v", "RENAME TABLE bets TO old", "ALTER TABLE bets DROP COLUMN stake", "ALTER TABLE bets MODIFY stake BIGINT",
		"ALTER TABLE bets RENAME COLUMN sport TO game", "CREATE OR REPLACE VIEW v AS SELECT sport FROM bets",
	} {
		l.refuses(statement, "these marts use: d.m")
	}
	l.refuses("CREATE OR REPLACE VIEW v AS SELECT sport, 1 AS stake FROM m", "depend on itself")
	require.Equal(t, []string{"table | d | bets | view | d | v | NULL", "view | d | v | mart | d | m | NULL"}, l.sorted("SELECT * FROM tarn.lineage"))

	l.run("ALTER TABLE bets DROP COLUMN note", "CREATE OR REPLACE VIEW v AS SELECT sport, stake FROM bets WHERE id > 1")
	l.await("SELECT handle FROM m", "5", "7")
	l.run("CREATE TABLE fresh AS SELECT * FROM bets WHERE id = 3", "RENAME TABLE bets TO old, fresh TO bets")
	l.await("SELECT handle FROM m", "7")

	// A source is not asked whether it may take a column away.
	def, _ := l.catalog.Table("d", "bets")
	opened, err := l.catalog.Open(t.Context(), def)
	require.NoError(t, err)
	hold, err := opened.Hold(t.Context())
	require.NoError(t, err)
	require.NoError(t, hold.Alter(t.Context(), []table.AlteredField{{Field: opened.Schema().Fields[0]}, {Field: batch.Field{Name: "x", Type: batch.Of(batch.Int64)}}}, nil))
	hold.Release()
	l.await("SELECT state, error LIKE '%references invalid table(s) or column(s)%' FROM tarn.marts", "failed | 1")
	require.Equal(t, []string{"7"}, l.run("SELECT handle FROM m"))
	l.run("DROP DATABASE d")
}

func TestASubqueryIsFollowedOnlyWhereItsChangesLieTogether(t *testing.T) {
	l := newLake(t)
	l.stopped.Store(new(time.Now())) // so that no refresh seems slow
	l.run("CREATE TABLE n AS WITH RECURSIVE n AS (SELECT 0 AS i UNION ALL SELECT i + 1 FROM n WHERE i < 999) SELECT i FROM n",
		"CREATE TABLE bets (id INT PRIMARY KEY, market INT, customer INT)",
		"INSERT INTO bets SELECT id, id DIV 1000, CRC32(id) % 1000 FROM (SELECT 1000 * a.i + b.i AS id FROM n a, n b) t ORDER BY id")
	for _, column := range []string{"market", "customer"} {
		l.run(fmt.Sprintf("CREATE MART by_%s REFRESH MANUAL AS SELECT i FROM n WHERE EXISTS (SELECT 1 FROM bets WHERE %[1]s = i)", column))
	}
	l.run("DELETE FROM bets WHERE market IN (0, 999)")
	require.Equal(t, "incremental", l.refresh("by_market").method)
	require.Equal(t, []string{"998"}, l.run("SELECT COUNT(*) FROM by_market"))
	require.Contains(t, l.refresh("by_customer").reason, "all over the table of a subquery")
}

func TestAMartHasItsOwnersRights(t *testing.T) {
	l := withBets(t)
	l.run("CREATE DATABASE own", "CREATE TABLE secrets (x INT)", "CREATE VIEW golf AS SELECT stake FROM bets WHERE sport = 'golf'",
		"CREATE MART hidden AS SELECT * FROM secrets", "CREATE USER ana IDENTIFIED BY 'test-password'",
		"GRANT CREATE, SELECT ON own.* TO ana", "GRANT SELECT ON d.golf TO ana", "GRANT SELECT ON tarn.* TO ana")
	ana := func(statement string) ([]string, error) { return l.as("ana", "own", statement) }
	for _, statement := range []string{
		"CREATE MART d.m AS SELECT 1", "CREATE MART m AS SELECT * FROM d.secrets", "DROP MART d.hidden", "ALTER MART d.hidden PAUSE",
		"SHOW CREATE MART d.hidden", "EXPLAIN MART d.hidden", "EXPLAIN CREATE MART m AS SELECT * FROM d.secrets",
	} {
		_, err := ana(statement)
		require.ErrorContains(t, err, "denied", statement)
	}
	_, err := ana(fmt.Sprintf("CREATE MART m WITH (timeout = '%s') AS SELECT 1", 2*mart.DefaultTimeout))
	require.ErrorContains(t, err, "only an administrator")
	_, err = ana("CREATE MART m REFRESH MANUAL AS SELECT stake, MAX(stake) AS top FROM d.golf GROUP BY stake")
	require.NoError(t, err)
	seen, err := ana("SELECT table_name FROM tarn.marts UNION ALL SELECT from_name FROM tarn.lineage")
	require.NoError(t, err)
	require.ElementsMatch(t, []string{"m", "golf"}, seen)

	l.run("DELETE FROM bets WHERE id = 1")
	require.Equal(t, "incremental", l.refresh("own.m").method)
	l.run("REVOKE SELECT ON d.golf FROM ana", "DELETE FROM bets")
	l.refuses("CALL refresh('own.m')", "denied")
	l.run("DROP USER ana")
	l.refuses("CALL refresh('own.m')", "has been dropped or locked")
	require.Equal(t, []string{"5 | 5"}, l.run("SELECT * FROM own.m"))
}
