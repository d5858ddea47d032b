//go:build interop

package interop

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/catalog/query/lexer"
	"tarn/tests/awkward"
	"tarn/tests/harness"
	"tarn/tests/tpc"
)

// fillBets leaves a table that has deleted and updated rows, a renamed column, and one that a file lacks.
func fillBets(t *testing.T, tarn *harness.Tarn) {
	for _, statement := range []string{
		"CREATE TABLE shop.bets (id INT PRIMARY KEY, sport VARCHAR(10), amount DECIMAL(10,2))",
		"INSERT INTO shop.bets WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000) SELECT i, ELT(1 + i % 3, 'golf', 'Golf', NULL), i / 8 FROM n",
		"DELETE FROM shop.bets WHERE id % 7 = 0 OR id IN (64, 65)",
		"ALTER TABLE shop.bets RENAME COLUMN amount TO stake",
		"ALTER TABLE shop.bets ADD COLUMN `_metadata` INT",
		"UPDATE shop.bets SET stake = -stake, `_metadata` = id WHERE id % 100 = 1",
	} {
		tarn.Query(t, statement)
	}
}

func stagedFiles(t *testing.T, lake harness.Lake) (names []string) {
	for name := range lake.Sizes(t, lake.URL) {
		if strings.HasPrefix(name, "_tarn/spark/") {
			names = append(names, name)
		}
	}
	return names
}

func awaitNothingStaged(t *testing.T, lake harness.Lake) {
	harness.Await(t, "the staged files to go", func() error {
		if names := stagedFiles(t, lake); len(names) > 0 {
			return fmt.Errorf("left: %v", names)
		}
		return nil
	})
}

// checkTextsOnSpark has each awkward text as a database, a table, an alias, a column, a stored value and a constant.
func checkTextsOnSpark(t *testing.T, tarn *harness.Tarn) {
	var tables, cells []string
	for _, text := range append(awkward.Texts(), "=a.b`c\"'<i>$1") { // the last has nothing that Delta forbids, so files have it as a name
		fill := strings.NewReplacer("<name>", lexer.QuoteName(text), "<text>", awkward.Literal(text)).Replace
		tarn.Query(t, fill("CREATE DATABASE <name>"))
		tarn.Query(t, fill("CREATE TABLE <name>.<name> (<name> VARCHAR(60))"))
		tarn.Query(t, fill("INSERT INTO <name>.<name> VALUES (<text>), ('x')"))
		tables = append(tables, fill("(SELECT <name>, CONCAT(<name>, <text>) AS twice FROM <name>.<name> WHERE <name> = <text>) AS <name>"))
		cells = append(cells, text, text+text)
	}
	answer := askServer(openEngines(t, tarn, "shop", "+00:00").spark, "SELECT * FROM "+strings.Join(tables, ", "))
	require.NoError(t, answer.err)
	require.Equal(t, [][]string{cells}, answer.rows)
	for at := 0; at < len(cells); at += 2 {
		require.Equal(t, cells[at], answer.labels[at])
	}
}

func checkRightsOnSpark(t *testing.T, address string) {
	tarn := serveWithSpark(t, harness.DiskLake(t), address)
	fillBets(t, tarn)
	for _, statement := range []string{
		"CREATE VIEW shop.golf AS SELECT id FROM shop.bets WHERE sport = 'golf'",
		"CREATE USER ana IDENTIFIED BY 'ana-secret-1'", "CREATE ROLE analysts", "GRANT analysts TO ana", "GRANT SELECT ON shop.golf TO ana",
	} {
		tarn.Query(t, statement)
	}
	ana, err := sql.Open("mysql", "ana:ana-secret-1@tcp("+tarn.MySQLAddress()+")/")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, ana.Close()) })
	ana.SetMaxOpenConns(1)

	golfBets := askServer(tarn.DB, "SELECT COUNT(*) AS n FROM shop.golf")
	require.NoError(t, golfBets.err)
	for _, name := range []string{"big", "absent"} {
		require.ErrorContains(t, askServer(ana, "SET tarn_engine = '"+name+"'").err, "Error 1227")
	}
	tarn.Query(t, "ALTER CONNECTION big SET (users = 'bo, analysts')")
	require.NoError(t, askServer(ana, "SET tarn_engine = 'BIG'").err)
	require.Equal(t, golfBets, askServer(ana, "SELECT COUNT(*) AS n FROM shop.golf"))
	const failsOnAHiddenRow = "SELECT COUNT(*) AS n FROM shop.golf WHERE IF(id = 2, 1, 0) + 9223372036854775807 > 0"
	require.Equal(t, golfBets, askServer(ana, failsOnAHiddenRow))
	require.ErrorContains(t, askServer(ana, "SELECT COUNT(*) FROM shop.bets").err, "Error 1142")
	require.ErrorContains(t, askServer(ana, "EXPLAIN SELECT COUNT(*) FROM shop.golf").err, "Error 1345")
	explained := askServer(openEngines(t, tarn, "shop", "+00:00").spark, "EXPLAIN SELECT COUNT(*) FROM golf")
	require.NoError(t, explained.err)
	steps := explained.rows[0][0]
	require.Contains(t, steps, "HashAggregate")
	require.NotContains(t, steps, tarn.Lake.URL[:12])

	tarn.Query(t, "REVOKE analysts FROM ana")
	require.ErrorContains(t, askServer(ana, "SELECT COUNT(*) FROM shop.golf").err, "Error 1227")
	require.NoError(t, askServer(ana, "SET tarn_engine = DEFAULT").err)
	require.Equal(t, golfBets, askServer(ana, "SELECT COUNT(*) AS n FROM shop.golf"))

	_, err = tarn.Try("ALTER CONNECTION big SET (token = 'not-the-token')")
	require.ErrorContains(t, err, "refused the login")
	require.NotContains(t, strings.Join(askServer(tarn.DB, "SHOW CREATE CONNECTION big").rows[0], " "), harness.SparkToken)
}

func checkMartsOnSpark(t *testing.T, lake harness.Lake, address string) {
	const query = "SELECT sport, COUNT(*) AS bets, AVG(stake) AS mean, MAX(`_metadata`) AS top FROM shop.bets GROUP BY sport"
	tarn := serveWithSpark(t, lake, address)
	fillBets(t, tarn)
	tarn.Query(t, "CREATE MART shop.sports WITH (engine = 'big') REFRESH MANUAL AS "+query)
	tpc.RequireSameRows(t, tarn.DB, query, "SELECT * FROM shop.sports")

	tarn.Query(t, "DELETE FROM shop.bets WHERE id < 10")
	_, reason := tpc.Refresh(t, tarn.DB, "'shop.sports'")
	require.Equal(t, "it runs on Spark, through connection big", reason)
	tpc.RequireSameRows(t, tarn.DB, query, "SELECT * FROM shop.sports")
	awaitNothingStaged(t, lake)

	engines := openEngines(t, tarn, "shop", "+00:00")
	tpc.Exec(t, engines.spark, "CREATE TABLE copied AS %s", query)
	tpc.RequireSameRows(t, tarn.DB, query, "SELECT * FROM shop.copied")

	_, err := tarn.Try("DROP CONNECTION big")
	require.ErrorContains(t, err, "as its engine")
	_, err = tarn.Try("CREATE MART shop.sounds WITH (engine = 'big') REFRESH MANUAL AS SELECT SOUNDEX(sport) AS sound FROM shop.bets")
	require.ErrorContains(t, err, "The function SOUNDEX is not supported on Spark")
	_, err = tarn.Try("ALTER MART shop.sports SET (engine = 'absent')")
	require.ErrorContains(t, err, "absent")
}

func checkAttachedOnSpark(t *testing.T, address string) {
	tarn, written, folder := serveWithSpark(t, harness.DiskLake(t), address), t.TempDir(), filepath.Join(t.TempDir(), "odd [name] +%")
	harness.Output(t, harness.Python(t, "tests/interop/write_partitioned.py", written))
	require.NoError(t, os.Rename(written, folder))
	tarn.Query(t, fmt.Sprintf("CALL attach('shop.visits', '%s')", folder))
	engines := openEngines(t, tarn, "shop", "+00:00")
	engines.requireSame(t, "SELECT * FROM visits ORDER BY id")
	require.Contains(t, askServer(engines.spark, "EXPLAIN SELECT * FROM visits").rows[0][0], "files read=4 pruned=0 staged=0")
}

func checkEndingsOnSpark(t *testing.T, address string) {
	// Each half is a task of the last stage, which Spark can stop as it reads a sorted row.
	const half = "SELECT SUM(a.id) OVER (PARTITION BY a.id, b.id) AS n FROM bets a, bets b WHERE b.id < "
	const endless = "SELECT %s SHA2(REPEAT(CONCAT(n), 10000000), 256) FROM (" + half + "100 UNION ALL " + half + "101) t"
	tarn := serveWithSpark(t, harness.DiskLake(t), address)
	fillBets(t, tarn)
	engines := openEngines(t, tarn, "shop", "+00:00")
	// start returns when the executors are at work on a query that would hold all their cores for hours.
	start := func() (id int, ended chan error) {
		conn, err := engines.spark.Conn(t.Context())
		require.NoError(t, err)
		require.NoError(t, conn.QueryRowContext(t.Context(), "SELECT CONNECTION_ID()").Scan(&id))
		ended = make(chan error, 1)
		go func() {
			_, err := conn.ExecContext(context.Background(), fmt.Sprintf(endless, ""))
			ended <- errors.Join(err, conn.Close())
		}()
		harness.Await(t, "Spark to start on the result", func() error {
			if len(ended) > 0 {
				require.FailNow(t, "the query has ended", "%v", <-ended)
			}
			// Each of the two makes a file and one of checksums.
			if found, _ := filepath.Glob(tarn.Lake.URL + "/_tarn/spark/*/result/_temporary/*/_temporary/*/*part-*"); len(found) < 4 {
				return fmt.Errorf("its tasks are writing %v", found)
			}
			return nil
		})
		return id, ended
	}

	id, ended := start()
	tarn.Query(t, fmt.Sprint("KILL QUERY ", id))
	require.ErrorContains(t, <-ended, "Error 1317")
	engines.requireSame(t, "SELECT * FROM bets AS OF 2 UNION ALL SELECT id, sport, stake FROM bets")
	engines.requireSame(t, "SELECT COUNT(*), (SELECT COUNT(*) FROM information_schema.schemata) FROM bets")
	awaitNothingStaged(t, tarn.Lake)

	// Nobody cancels this job, so the cluster answers nothing after it.
	_, ended = start()
	tarn.Kill(t)
	require.Error(t, <-ended)
	left, anHourAgo := stagedFiles(t, tarn.Lake), time.Now().Add(-time.Hour)
	require.NotEmpty(t, left)
	for _, name := range left {
		require.NoError(t, os.Chtimes(filepath.Join(tarn.Lake.URL, name), anHourAgo, anHourAgo))
	}
	tarn.Start(t)
	awaitNothingStaged(t, tarn.Lake)
	engines = openEngines(t, tarn, "shop", "+00:00")
	require.ErrorContains(t, askServer(engines.spark, fmt.Sprintf(endless, "/*+ MAX_EXECUTION_TIME(1000) */")).err, "Error 3024")
}
