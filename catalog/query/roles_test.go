package query_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/catalog/duckdb/laketest"
	"tarn/catalog/query"
	"tarn/storage/batch"
)

// TestRolesAgainstStatements runs every statement as every role. It must work
// for root and for the roles named beside it, and be denied to all the others.
func TestRolesAgainstStatements(t *testing.T) {
	f := newFixture(t)
	f.register(connect{func(context.Context, query.Caller) (*batch.Batch, error) { return nil, nil }})
	f.engine.RegisterProcedure("tidy", 0, 0, func(context.Context, query.Caller, []string) (*batch.Batch, error) { return nil, nil })
	schema := &batch.Schema{Fields: []batch.Field{laketest.Field("table_schema", batch.String), laketest.Field("table_name", batch.String)}}
	f.engine.RegisterSystemTable("sizes", schema, func(context.Context) (*batch.Batch, error) {
		return laketest.Batch(schema, row{"shop", "items"}, row{"hr", "pay"}), nil
	})
	for _, text := range []string{
		"CREATE DATABASE hr", "CREATE TABLE hr.pay (id INT PRIMARY KEY, name TEXT, salary INT)", "INSERT INTO hr.pay VALUES (1, 'a', 100)",
		"CREATE TABLE items (id INT PRIMARY KEY, n INT)", "CREATE VIEW staff AS SELECT id, name FROM hr.pay",
		"CREATE SQL SECURITY INVOKER VIEW own_pay AS SELECT * FROM hr.pay",
	} {
		f.run(text)
	}
	roles := map[string]fixture{"root": f.as("root")}
	for name, grants := range map[string][]string{
		"nobody":   nil,
		"viewer":   {"SELECT ON shop.staff"},
		"analyst":  {"SELECT ON shop.*"},
		"loader":   {"INSERT ON shop.items"},
		"owner":    {"ALL ON shop.*"},
		"auditor":  {"SELECT, SHOW VIEW, PROCESS ON *.*"},
		"operator": {"EXECUTE ON PROCEDURE tarn.tidy", "SELECT ON tarn.sizes", "SELECT ON shop.items"},
	} {
		f.run("CREATE ROLE is_" + name)
		for _, grant := range grants {
			f.run("GRANT " + grant + " TO is_" + name)
		}
		roles[name] = f.user(name, "is_"+name)
	}
	const (
		everyone = "nobody viewer analyst loader owner auditor operator"
		inShop   = "viewer analyst loader owner auditor operator"
		onItems  = "analyst loader owner auditor operator"
	)
	for _, c := range []struct{ text, allowed, undo string }{
		{"SELECT 1", everyone, ""},
		{"SELECT * FROM shop.items", "analyst owner auditor operator", ""},
		{"SELECT * FROM shop.staff", "viewer analyst owner auditor", ""},
		{"SELECT * FROM shop.own_pay", "auditor", ""},
		{"SELECT * FROM hr.pay", "auditor", ""},
		{"SELECT COUNT(*) FROM HR.PAY WHERE FALSE", "auditor", ""},
		{"SELECT (SELECT MAX(salary) FROM hr.pay)", "auditor", ""},
		{"SELECT * FROM shop.staff, hr.pay", "auditor", ""},
		{"SELECT * FROM shop.staff s JOIN shop.staff t ON s.id IN (SELECT salary FROM hr.pay)", "auditor", ""},
		{"SELECT * FROM shop.staff, LATERAL (SELECT salary FROM hr.pay) p", "auditor", ""},
		{"SELECT id FROM shop.staff ORDER BY (SELECT MAX(salary) FROM hr.pay)", "auditor", ""},
		{"SELECT id FROM shop.staff UNION SELECT salary FROM hr.pay", "auditor", ""},
		{"SELECT SUM(id) OVER w FROM shop.staff WINDOW w AS (ORDER BY (SELECT MAX(salary) FROM hr.pay))", "auditor", ""},
		{"WITH p AS (SELECT * FROM hr.pay) SELECT * FROM p", "auditor", ""},
		{"WITH pay AS (SELECT * FROM hr.pay) SELECT * FROM pay", "auditor", ""},
		{"WITH pay AS (SELECT 1) SELECT * FROM hr.pay", "auditor", ""},
		{"WITH RECURSIVE r (n) AS (SELECT salary FROM hr.pay UNION SELECT n FROM r) SELECT * FROM r", "auditor", ""},
		{"SELECT * FROM JSON_TABLE((SELECT JSON_ARRAY(MAX(salary)) FROM hr.pay), '$[*]' COLUMNS (n INT PATH '$')) j", "auditor", ""},
		{"SELECT * FROM hr.pay AS OF 1", "auditor", ""},
		{"SELECT * FROM table_changes('hr.pay', 1)", "auditor", ""},
		{"EXPLAIN SELECT * FROM hr.pay", "auditor", ""},
		{"EXPLAIN ANALYZE SELECT * FROM shop.staff", "auditor", ""},
		{"PREPARE s FROM 'SELECT * FROM hr.pay'; EXECUTE s", "auditor", ""},
		{"SELECT * FROM tarn.sizes", "auditor operator", ""},
		{"SELECT * FROM tarn.queries", "auditor", ""},
		{"SELECT * FROM mysql.user", "auditor", ""},
		{"SELECT * FROM information_schema.columns WHERE table_name = 'pay'", everyone, ""},

		{"USE shop", inShop, ""},
		{"USE hr", "auditor", ""},
		{"SHOW DATABASES", everyone, ""},
		{"SHOW TABLES FROM shop", inShop, ""},
		{"SHOW TABLE STATUS FROM hr", "auditor", ""},
		{"SHOW CREATE DATABASE hr", "auditor", ""},
		{"DESCRIBE shop.items", onItems, ""},
		{"SHOW INDEX FROM items FROM shop", onItems, ""},
		{"SHOW CREATE TABLE shop.items", "analyst owner auditor operator", ""},
		{"SHOW CREATE TABLE mysql.user", "auditor", ""},
		{"SHOW COLUMNS FROM shop.staff", "viewer analyst owner auditor", ""},
		{"SHOW CREATE VIEW shop.staff", "owner auditor", ""},
		{"SHOW CREATE TABLE shop.staff", "owner auditor", ""},
		{"SHOW COLUMNS FROM shop.staff WHERE (SELECT MAX(salary) FROM hr.pay) > 5", "auditor", ""},
		{"LOCK TABLES hr.pay READ; UNLOCK TABLES", "auditor", ""},

		{"INSERT INTO shop.items VALUES (1, 1)", "loader owner", "DELETE FROM items"},
		{"INSERT INTO shop.items SELECT id, salary FROM hr.pay", "", "DELETE FROM items"},
		{"INSERT INTO shop.items VALUES (1, (SELECT MAX(salary) FROM hr.pay))", "", "DELETE FROM items"},
		{"INSERT INTO shop.items SELECT id, 1 FROM shop.staff", "owner", "DELETE FROM items"},
		{"INSERT INTO shop.items VALUES (1, 1) ON DUPLICATE KEY UPDATE n = 2", "owner", "DELETE FROM items"},
		{"REPLACE INTO shop.items VALUES (1, 1)", "owner", "DELETE FROM items"},
		{"UPDATE shop.items SET n = 2", "owner", ""},
		{"UPDATE shop.items SET n = (SELECT MAX(salary) FROM hr.pay)", "", ""},
		{"UPDATE shop.items i JOIN hr.pay p USING (id) SET i.n = p.salary", "", ""},
		{"DELETE FROM shop.items", "owner", ""},
		{"DELETE FROM shop.items WHERE id IN (SELECT salary FROM hr.pay)", "", ""},
		{"TRUNCATE shop.items", "owner", ""},

		{"CREATE DATABASE d", "", "DROP DATABASE d"},
		{"DROP DATABASE IF EXISTS d", "", ""},
		{"CREATE TABLE shop.t (a INT)", "owner", "DROP TABLE t"},
		{"CREATE TABLE shop.t AS SELECT * FROM shop.staff", "owner", "DROP TABLE t"},
		{"CREATE TABLE shop.t AS SELECT * FROM hr.pay", "", "DROP TABLE t"},
		{"CREATE TABLE shop.t LIKE hr.pay", "", "DROP TABLE t"},
		{"CREATE TEMPORARY TABLE shop.t (a INT); DROP TEMPORARY TABLE shop.t", "owner", ""},
		{"ALTER TABLE shop.items ADD COLUMN x INT", "owner", "ALTER TABLE items DROP COLUMN x"},
		{"RENAME TABLE shop.items TO shop.t", "owner", "RENAME TABLE t TO items"},
		{"RENAME TABLE hr.pay TO shop.t", "", "RENAME TABLE t TO hr.pay"},
		{"DROP TABLE shop.items", "owner", "UNDROP TABLE items"},
		{"DROP TABLE IF EXISTS hr.absent", "", ""},
		{"CREATE VIEW shop.v AS SELECT * FROM shop.staff", "owner", "DROP VIEW v"},
		{"CREATE VIEW shop.v AS SELECT * FROM hr.pay", "", "DROP VIEW v"},
		{"CREATE DEFINER = root VIEW shop.v AS SELECT 1", "", "DROP VIEW v"},
		{"ALTER VIEW shop.staff AS SELECT id, name FROM hr.pay", "", ""},
		{"DROP VIEW IF EXISTS shop.v", "owner", ""},

		{"CALL tidy()", "operator", ""},
		{"CREATE CONNECTION bus WITH ()", "", ""},
		{"CREATE USER u IDENTIFIED BY 'p'", "", "DROP USER u"},
		{"DROP USER IF EXISTS u", "", ""},
		{"CREATE ROLE r", "", "DROP ROLE r"},
		{"SET PASSWORD = 'new'", everyone, ""},
		{"SET PASSWORD FOR root = 'new'", "", ""},
		{"ALTER USER USER() REQUIRE NONE", "", ""},
		{"GRANT SELECT ON shop.items TO root", "", ""},
		{"GRANT is_auditor TO root", "", ""},
		{"REVOKE IF EXISTS is_auditor FROM root", "", ""},
		{"SHOW GRANTS", everyone, ""},
		{"SHOW GRANTS FOR root", "", ""},
		{"SHOW GRANTS FOR is_owner", "owner", ""},
		{"KILL QUERY " + f.as("root").run("SELECT CONNECTION_ID()")[0], "", ""},
	} {
		for name, role := range roles {
			var err error
			for text := range strings.SplitSeq(c.text, "; ") {
				if err == nil {
					_, err = role.try(text)
				}
			}
			allowed := name == "root" || slices.Contains(strings.Fields(c.allowed), name)
			if allowed && err != nil || !allowed && !denied(err) {
				t.Errorf("%s, as %s: allowed is %t, and the error is %v", c.text, name, allowed, err)
			}
			if err == nil && c.undo != "" {
				f.run(c.undo)
			}
		}
	}

	roles["operator"].expect("SELECT * FROM tarn.sizes", "shop|items")
	roles["nobody"].expect("SHOW DATABASES", "information_schema")
	viewer := roles["viewer"]
	viewer.expect("SHOW DATABASES", "information_schema", "shop")
	viewer.expect("SHOW FULL TABLES", "staff|VIEW")
	for _, table := range viewer.run("SHOW TABLES FROM information_schema") {
		if table != "processlist" {
			require.NotRegexp(t, `\b(hr|pay|salary|items|own_pay|is_owner)\b`, strings.Join(viewer.run("SELECT * FROM information_schema."+table), "\n"), table)
		}
	}
	// A hidden table and an absent one get the same answer, and no error suggests a hidden name.
	for _, text := range []string{"SELECT * FROM shop.%", "DESCRIBE shop.%", "SHOW CREATE TABLE shop.%", "DROP TABLE shop.%", "DELETE FROM shop.%", "SELECT * FROM shop.% AS OF 1"} {
		hidden, absent := viewer.fails(strings.Replace(text, "%", "items", 1), 1142, ""), viewer.fails(strings.Replace(text, "%", "itemz", 1), 1142, "")
		require.Equal(t, hidden, strings.Replace(absent, "itemz", "items", 1))
	}
	for _, text := range []string{"SET @x = (SELECT MAX(salary) FROM hr.pay)", "SHOW VARIABLES WHERE (SELECT MAX(salary) FROM hr.pay) > 5"} {
		viewer.fails(text, 1044, "denied")
	}
}
