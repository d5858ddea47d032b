package query_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestUserVariablesAreComputedAsSelectComputes(t *testing.T) {
	f := newFixture(t)
	f.items().Upsert(row{1, "a"}, row{2, "b"})
	for _, expr := range []string{
		"(SELECT MAX(note) FROM items)", "(SELECT note FROM items WHERE id = 9)", "-7 / 2", "1e0 / 4", "CAST(-1 AS UNSIGNED)", "1 = 1", "UNHEX('00ff')",
		"MAKEDATE(2027, 32)", "CAST('2027-01-02 03:04:05.5' AS DATETIME(3))", "TIMEDIFF('01:00:00', '02:00:01')", "JSON_ARRAY(1)",
	} {
		f.run("SET @v = " + expr)
		require.Equal(t, f.run("SELECT HEX(CONCAT("+expr+"))"), f.run("SELECT HEX(CONCAT(@v))"), expr)
	}
	f.fails("SET @v = (SELECT id FROM items)", 1242, "more than 1 row")
}

func TestPrepareAndExecute(t *testing.T) {
	f := newFixture(t)
	f.items().Upsert(row{1, "a"}, row{2, "'; --"})
	f.run(`SET @text = 'SELECT id FROM items WHERE note = ? OR id < ? ORDER BY id DESC LIMIT ?', @note = '''; --', @below = 1.5, @count = 2`)
	f.run("PREPARE Find FROM @text")
	f.expect("EXECUTE find USING @note, @below, @count", "2", "1")
	f.expect("EXECUTE find USING @unset, @below, @count", "1")
	f.fails("EXECUTE find USING @note", 1210, "3 placeholders")
	f.run("DEALLOCATE PREPARE find")
	f.fails("EXECUTE find", 1243, "find")
	f.fails("PREPARE s FROM 'EXECUTE s'", 1295, "not supported")
	f.fails("PREPARE s FROM 'SELECT * FROM absent'", 1146, "absent")
	f.fails("PREPARE s FROM @unset", 1065, "empty")
	f.runAll("PREPARE s FROM 'DROP TABLE items'; START TRANSACTION READ ONLY")
	f.fails("EXECUTE s", 1792, "READ ONLY")
}

func TestShowDescribesThisServer(t *testing.T) {
	f := newFixture(t)
	f.as("root")
	f.expect("SHOW GLOBAL STATUS LIKE 'threads%'", "Threads_connected|2", "Threads_running|1")
	require.Contains(t, f.run("SHOW STORAGE ENGINES")[0], "|NO|NO|NO")
	f.run("SET tx_isolation = 'SERIALIZABLE'")
	f.expect("SELECT @@transaction_isolation", "SERIALIZABLE")

	f.run("DROP TABLE IF EXISTS a, b")
	f.expect("SHOW WARNINGS LIMIT 1, 5", "Warning|1051|Unknown table 'shop.b'")
	f.expect("SHOW COUNT(*) ERRORS", "0")
	f.fails("USE absent", 1049, "Unknown database 'absent'")
	f.expect("SHOW ERRORS", "Error|1049|Unknown database 'absent'")
	f.expect("SHOW COUNT(*) WARNINGS", "1")

	f.fails("SET absent = 1", 1193, "absent")
	f.fails("SET time_zone = 'Nowhere'", 1298, "Nowhere")
	f.fails("SELECT absent", 1054, "Unknown column 'absent'")
	f.fails("SELECT * FROM (SELECT 1)", 1248, "alias")
	f.fails("SELECT CAST('x' AS JSON)", 3141, "JSON")
	f.fails("SELECT JSON_EXTRACT('{}', 'x')", 3143, "path")
}

func TestTheVariablesOfAnODBCListing(t *testing.T) {
	f := newFixture(t)
	f.items()
	f.expect(`SELECT TABLE_SCHEMA AS TABLE_CAT, CAST(CASE DATA_TYPE WHEN 'bigint' THEN @dt:=(-5) ELSE @dt:= IF(1, 12, 0)END AS SIGNED) AS KIND,
		@tol:=CAST(CASE @dt WHEN (-5) THEN 20 END AS SIGNED) AS SIZE, @tol + @dt FROM INFORMATION_SCHEMA.COLUMNS WHERE TABLE_SCHEMA = 'shop' ORDER BY 2`,
		"shop|-5|20|15", "shop|12|NULL|NULL")
}

func TestSyntaxOfDBT(t *testing.T) {
	f := newFixture(t)
	f.items().Upsert(row{1, "a"})
	for _, body := range []string{
		"(SELECT id FROM items -- why\n)", "((WITH a AS (SELECT id FROM items) SELECT * FROM a))", "WITH a AS (SELECT 1 AS id) SELECT id FROM a",
		"(SELECT id FROM items) UNION (SELECT 1)",
	} {
		for _, object := range []string{"TABLE", "VIEW"} {
			f.run("CREATE " + object + " made AS " + body)
			f.expect("SELECT id FROM made", "1")
			f.run("DROP " + object + " IF EXISTS shop.made CASCADE")
		}
	}
}
