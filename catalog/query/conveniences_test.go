package query_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestRowCountIsOfTheStatementBefore(t *testing.T) {
	f := newFixture(t)
	f.runAll("CREATE TABLE t (a INT); INSERT INTO t VALUES (1), (2), (3)")
	f.expect("SELECT ROW_COUNT()", "3")
	f.expect("SELECT ROW_COUNT()", "-1")
	f.run("UPDATE t SET a = 3 WHERE a > 1")
	f.expect("SELECT ROW_COUNT()", "1")
	f.run("SET @a = 1")
	f.expect("SELECT ROW_COUNT()", "0")
	f.fails("DELETE FROM absent", 1146, "absent")
	f.expect("SELECT ROW_COUNT()", "-1")
}

func TestSleepWaitsUntilItIsStopped(t *testing.T) {
	f, start := newFixture(t), time.Now()
	require.Equal(t, []string{"0|7|0"}, f.run("SELECT SLEEP(0.02), 7, sleep(? / 100) FROM dual", int64(3)))
	require.GreaterOrEqual(t, time.Since(start), 50*time.Millisecond)
	described, err := f.session.Describe(t.Context(), "SELECT SLEEP(1000)")
	require.NoError(t, err)
	require.Equal(t, "SLEEP(1000)", described.Columns[0].Name)
	f.fails("SELECT /*+ MAX_EXECUTION_TIME(20) */ SLEEP(1e30)", 3024, "exceeded")
	f.fails("SELECT SLEEP(-1)", 1210, "sleep")
	f.fails("SELECT SLEEP(NULL)", 1210, "sleep")
	f.fails("SELECT SLEEP(1) FROM (SELECT 1) t", 1235, "SLEEP")
}

func TestTemporaryTablesNeedOnlyTheirOwnPrivilege(t *testing.T) {
	f := newFixture(t)
	f.runAll("CREATE TABLE secret (a INT); CREATE USER ann IDENTIFIED BY 'p'; GRANT CREATE ON shop.* TO ann")
	ann := f.as("ann")
	ann.fails("CREATE TEMPORARY TABLE shop.t (a INT)", 1044, "shop")
	f.runAll("REVOKE CREATE ON shop.* FROM ann; GRANT CREATE TEMPORARY TABLES ON shop.* TO ann")
	ann.runAll("USE shop; CREATE TEMPORARY TABLE t (a INT PRIMARY KEY); INSERT INTO t VALUES (1), (2); ALTER TABLE t ADD b INT")
	ann.runAll("UPDATE t SET b = a; DELETE FROM t WHERE a = 1; INSERT INTO t (a) VALUES (2) ON DUPLICATE KEY UPDATE b = b + 1")
	ann.runAll("CREATE TEMPORARY TABLE u AS SELECT * FROM t; CREATE TEMPORARY TABLE v LIKE t; TRUNCATE t; SHOW CREATE TABLE u; DESCRIBE u")
	ann.expect("SELECT * FROM u", "2|3")
	for _, denied := range []string{
		"CREATE TABLE w (a INT)", "CREATE VIEW u AS SELECT 1", "CREATE TEMPORARY TABLE w LIKE secret", "CREATE TEMPORARY TABLE w AS SELECT * FROM secret",
	} {
		ann.fails(denied, 1142, "denied")
	}
	f.run("CREATE TABLE u (a INT)")
	for _, denied := range []string{"SELECT * FROM u", "DELETE FROM u", "ALTER TABLE u ADD c INT", "SHOW CREATE TABLE u"} {
		ann.fails(denied, 1142, "denied")
	}
}

func TestColumnsKeepACollationThatIgnoresCase(t *testing.T) {
	f := newFixture(t)
	f.run("CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(9), b TEXT COLLATE utf8mb4_0900_bin, c BLOB) CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci")
	f.runAll("INSERT INTO t (id, a, b) VALUES (1, 'Zoë', 'Zoë'), (2, 'zoe', 'zoe'), (3, 'al', 'al'); ALTER TABLE t ADD d CHAR(1) DEFAULT 'x'")
	f.expect("SELECT SUM(a = 'ZOE'), SUM(b = 'zoe'), COUNT(DISTINCT a), MIN(a), MIN(b), SUM(d = 'X') FROM t", "2|1|2|al|Zoë|3")
	f.expect("SELECT id FROM t WHERE a = 'ZOE' OR a LIKE 'Z%' ORDER BY a, id", "1", "2")
	f.expect("SELECT collation_name FROM information_schema.columns WHERE table_name = 't' AND column_name IN ('a', 'b') ORDER BY column_name",
		"utf8mb4_0900_ai_ci", "utf8mb4_0900_bin")
	f.expect("SHOW CREATE TABLE t", "t|CREATE TABLE `t` (\n  `id` int NOT NULL,\n  `a` varchar(9),\n  `b` text COLLATE utf8mb4_0900_bin,\n  `c` blob,\n"+
		"  `d` char(1) DEFAULT 'x',\n  PRIMARY KEY (`id`)\n) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci")
	f.runAll("CREATE TABLE u AS SELECT a, CONCAT(a, '!') e FROM t; CREATE VIEW v AS SELECT a FROM t; DELETE FROM t WHERE a = 'AL'")
	f.expect("SELECT COUNT(DISTINCT a), COUNT(DISTINCT e), (SELECT COUNT(*) FROM v), (SELECT COUNT(DISTINCT a) FROM v) FROM u", "2|2|2|1")
	f.run("ALTER TABLE t CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin")
	f.expect("SELECT COUNT(DISTINCT a) FROM t", "2")
	f.run("CREATE TABLE k (a CHAR(2) PRIMARY KEY)")
	f.fails("ALTER TABLE k MODIFY a CHAR(2) COLLATE utf8mb4_0900_ai_ci", 1235, "unique by their bytes")
	f.fails("ALTER TABLE k CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_ai_ci", 1235, "unique by their bytes")
}

func TestListingsFindNamesInEitherCase(t *testing.T) {
	f := newFixture(t)
	f.runAll("CREATE TABLE Orders (a INT); CREATE TABLE other (a INT); CREATE VIEW Recent AS SELECT 1 b")
	const names = "SELECT table_name FROM information_schema.columns WHERE "
	f.expect(names+"LOWER(table_name) = 'orders' AND LOWER(table_schema) = 'shop'", "Orders")
	f.expect(names+"LOWER(table_name) IN ('recent', 'orders', 'orders') ORDER BY 1", "Orders", "Recent")
	f.expect(names+"UPPER(table_name) = 'RECENT'", "Recent")
	f.expect(names + "LOWER(table_name) = 'Orders'")
}

func TestSelectIntoAssignsItsOnlyRow(t *testing.T) {
	f := newFixture(t)
	f.runAll("CREATE TABLE t (a INT, b TEXT); INSERT INTO t VALUES (1, 'x'), (2, NULL)")
	f.run("SELECT a / 4, b INTO @a, @B FROM t WHERE a = ?", int64(1))
	f.run("SELECT a FROM t WHERE a = 9 INTO @a")
	f.fails("SELECT a INTO @a FROM t", 1172, "more than one row")
	f.fails("SELECT a, b INTO @a FROM t", 1222, "number of columns")
	f.expect("SELECT @a = 0.25, @b", "1|x")
}

func TestADumpsDefinerIsWhoeverLoadsItUnderThatName(t *testing.T) {
	f := newFixture(t)
	f.run("CREATE DEFINER=`root`@`localhost` VIEW v AS SELECT 1 a")
	f.expect("SELECT definer FROM information_schema.views", "root@%")
	f.fails("CREATE DEFINER=`app`@`localhost` VIEW w AS SELECT 1 a", 1449, "app")
}
