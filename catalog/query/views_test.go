package query_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/catalog/duckdb/laketest"
	"tarn/storage/blob/blobtest"
)

func (f fixture) people() {
	f.run("CREATE TABLE people (id INT PRIMARY KEY, Name VARCHAR(20) NOT NULL, team TEXT, pay DECIMAL(9,2), born DATE, seen DATETIME(3), big BIGINT UNSIGNED, doc JSON)")
	f.run(`INSERT INTO people VALUES (1, 'ann', 'a', 10.5, '2000-01-02', '2020-01-01 01:02:03.456', 18446744073709551615, '{"k": 1}'),
		(2, 'bob', 'a', 20, NULL, NULL, 1, NULL), (3, 'c_y', 'b', 30, '1990-05-06', NULL, NULL, '[]')`)
}

func TestAViewAnswersAsItsQueryDoes(t *testing.T) {
	f := newFixture(t)
	f.people()
	f.run("CREATE TABLE `date` (id INT, people INT)")
	f.run("INSERT INTO `date` VALUES (1, 7)")
	elsewhere := f.as("root")
	elsewhere.run("SET sql_mode = 'ANSI'")
	for _, text := range []string{
		"SELECT * FROM people ORDER BY id DESC",
		"SELECT id, pay * 1.5, pay / 3 AS third, big + 0, NULL AS nothing, seen + INTERVAL 1 DAY, doc->'$.k', id > 1 FROM people ORDER BY id",
		"SELECT team, SUM(pay), AVG(id) FROM people GROUP BY team WITH ROLLUP ORDER BY team",
		"SELECT id, RANK() OVER (PARTITION BY team ORDER BY pay DESC) AS place FROM shop.people ORDER BY id LIMIT 2",
		`SELECT name, "text" AS t, 1 || 0 AS either FROM people WHERE name LIKE '%\_%'`,
		"SELECT people, date(NOW()) > '2000-01-01' AS later, (SELECT MAX(id) FROM people) AS most FROM people p JOIN date USING (id), (SELECT 1 FROM(people) LIMIT 1) one",
		"WITH people AS (SELECT id FROM people WHERE id > 1), more AS (SELECT * FROM people) SELECT more.* FROM more, people WHERE more.id = people.id ORDER BY 1",
		"WITH RECURSIVE n (i) AS (SELECT MIN(id) FROM people UNION ALL SELECT i + 1 FROM n WHERE i < 3) SELECT i FROM n ORDER BY i",
		"WITH p AS (SELECT id FROM people) SELECT id FROM p UNION SELECT people FROM `date` ORDER BY id",
		"(SELECT id FROM people ORDER BY id LIMIT 1) UNION ALL (SELECT 9 FROM dual) ORDER BY 1",
		"SELECT p.id, d.people FROM people p LEFT JOIN date d ON d.id = p.id WHERE p.id = ANY (SELECT id FROM people) ORDER BY 1",
		"SELECT COUNT(*) FROM people AS OF 1",
		"SELECT table_name FROM information_schema.tables WHERE table_name = 'people'",
	} {
		f.run("CREATE OR REPLACE VIEW v AS " + text)
		f.run("CREATE OR REPLACE VIEW w AS (SELECT * FROM v)")
		inline, err := f.session.Describe(t.Context(), text)
		require.NoError(t, err)
		want := f.run(text)
		require.NotEmpty(t, want, text)
		for _, view := range []string{"SELECT * FROM shop.v", "SELECT * FROM SHOP.W"} {
			require.Equal(t, want, elsewhere.run(view), text)
			described, err := elsewhere.session.Describe(t.Context(), view)
			require.NoError(t, err)
			require.Len(t, described.Columns, len(inline.Columns))
			for i, column := range described.Columns {
				require.Equal(t, fmt.Sprint(inline.Columns[i].Name, inline.Columns[i].Type), fmt.Sprint(column.Name, column.Type), text)
			}
		}
		elsewhere.run("USE shop")
		elsewhere.run("SET sql_mode = ''")
		created := strings.TrimSuffix(strings.TrimPrefix(f.run("SHOW CREATE VIEW v")[0], "v|"), "|utf8mb4|utf8mb4_0900_bin")
		f.run("DROP VIEW v")
		f.run(created)
		f.expect("SELECT * FROM w", want...)
		elsewhere = f.as("root")
		elsewhere.run("SET sql_mode = 'ANSI'")
	}
}

func TestAColumnAddedLaterChangesNoViewOfAStar(t *testing.T) {
	f := newFixture(t)
	f.run("CREATE TABLE a (x INT, `Y y` INT)")
	f.run("CREATE TABLE b (x INT, z INT)")
	f.run("INSERT INTO a VALUES (1, 2), (1, 2), (2, 1)")
	f.run("INSERT INTO b VALUES (1, 2)")
	var before [][]string
	for i, text := range []string{
		"SELECT DISTINCT * FROM a",
		"SELECT DISTINCT shop.a.* FROM a",
		"SELECT DISTINCT p.*, q.z FROM a p JOIN b q USING (x)",
		"SELECT * FROM a UNION SELECT*FROM b",
		"SELECT * FROM b UNION ALL SELECT * FROM a AS OF 1",
		"SELECT * FROM a ORDER BY 1 DESC LIMIT 1",
		"SELECT *, x * 2 AS w FROM a",
		"SELECT COUNT(*) AS n FROM (SELECT DISTINCT * FROM a) d",
		"WITH a AS (SELECT DISTINCT * FROM a) SELECT * FROM a",
		"SELECT x FROM b WHERE (x, z) IN (SELECT * FROM a) AND EXISTS (SELECT * FROM a)",
		"SELECT * FROM a JOIN b USING (x)",
		"SELECT DISTINCT * FROM a JOIN (SELECT z FROM b) d ON a.x < d.z",
		"SELECT COUNT(*) AS n FROM (SELECT DISTINCT * FROM (SELECT * FROM (SELECT z FROM b) c RIGHT JOIN a ON TRUE) d) e",
		"SELECT * FROM a, (SELECT 1 AS one) d",
		"SELECT * FROM table_changes('shop.b', 0)",
	} {
		f.run(fmt.Sprintf("CREATE VIEW v%d AS %s", i, text))
		before = append(before, f.run(text))
	}
	for _, text := range []string{"SELECT x FROM a NATURAL JOIN b", "SELECT DISTINCT * FROM a JOIN b USING (x)"} {
		f.fails("CREATE VIEW drifting AS "+text, 1235, "is not supported")
	}
	f.run("ALTER TABLE a ADD v INT FIRST, ADD w INT")
	f.run("UPDATE a SET v = 5 WHERE x = 1 LIMIT 1")
	for i, want := range before {
		require.ElementsMatch(t, want, f.run(fmt.Sprint("SELECT * FROM v", i)), i)
	}
}

func TestDefiningViews(t *testing.T) {
	store := blobtest.NewMemory(time.Now)
	f := fixtureOn(t, laketest.Open(t, store))
	f.people()
	f.run("CREATE VIEW pairs (a, b) AS SELECT p.id, q.id FROM people p JOIN people q ON q.id = p.id + 1")
	f.run("/*!50001 CREATE ALGORITHM=MERGE */ /*!50013 DEFINER=`root`@`%` SQL SECURITY INVOKER */ /*!50001 VIEW `Names` AS select id, name from people */")
	f.run("ALTER VIEW names AS SELECT name, pay FROM people")
	f.run("CREATE VIEW IF NOT EXISTS names AS SELECT 1")
	f.run("CREATE VIEW everything AS SELECT * FROM people")
	f.run("ALTER TABLE people ADD COLUMN secret INT")

	f = fixtureOn(t, laketest.Open(t, store))
	f.expect("SELECT shop.pairs.a, pairs.b FROM pairs ORDER BY a", "1|2", "2|3")
	f.expect("SELECT shop.pairs.* FROM shop.pairs WHERE shop.pairs.a = 1", "1|2")
	require.Equal(t, []string{"2"}, f.run("SELECT x.b FROM pairs x JOIN pairs y ON x.b = y.a WHERE x.a = ?", int64(1)))
	f.fails("SELECT secret FROM everything", 1054, "secret")
	f.expect("SHOW FULL TABLES", "Names|VIEW", "everything|VIEW", "pairs|VIEW", "people|BASE TABLE")
	f.expect("DESCRIBE names", "name|varchar(20)|NO||NULL|", "pay|decimal(9,2)|YES||NULL|")
	f.expect("SHOW CREATE TABLE names", "Names|CREATE ALGORITHM=UNDEFINED DEFINER=`root`@`%` SQL SECURITY INVOKER VIEW `Names` (`name`,`pay`) AS SELECT name, pay FROM `shop`.`people`|utf8mb4|utf8mb4_0900_bin")
	f.expect("SHOW TABLE STATUS LIKE 'pairs'", "pairs|"+strings.Repeat("NULL|", 16)+"VIEW")
	f.expect("SELECT definer, security_type, view_definition FROM information_schema.views WHERE table_name = 'Names'", "root@%|INVOKER|SELECT name, pay FROM `shop`.`people`")

	f.run("CREATE VIEW outer_names AS SELECT * FROM names")
	f.run("CREATE TEMPORARY TABLE passing (a INT)")
	for text, code := range map[string]uint16{
		"CREATE VIEW names AS SELECT 1":                             1050,
		"CREATE VIEW people AS SELECT 1":                            1050,
		"CREATE OR REPLACE VIEW people AS SELECT 1":                 1347,
		"CREATE TABLE names (a INT)":                                1050,
		"CREATE VIEW absent.v AS SELECT 1":                          1049,
		"CREATE VIEW tarn.v AS SELECT 1":                            1049,
		"ALTER VIEW absent AS SELECT 1":                             1146,
		"CREATE VIEW v AS SELECT * FROM absent":                     1146,
		"CREATE VIEW v AS SELECT absent FROM people":                1054,
		"CREATE VIEW v AS SELECT id, id FROM people":                1060,
		"CREATE VIEW v (a, b) AS SELECT 1":                          1353,
		"CREATE VIEW v AS SELECT @a":                                1351,
		"CREATE VIEW v AS SELECT * FROM passing":                    1352,
		"CREATE VIEW v AS SELECT 1 INTO OUTFILE 'x'":                1235,
		"CREATE VIEW v AS SELECT 1 WITH CHECK OPTION":               1235,
		"CREATE VIEW v AS DELETE FROM people":                       1064,
		"CREATE VIEW v AS":                                          1064,
		"CREATE DEFINER = absent VIEW v AS SELECT 1":                1449,
		"ALTER VIEW names AS SELECT * FROM names":                   1462,
		"CREATE OR REPLACE VIEW NAMES AS SELECT * FROM outer_names": 1462,
		"SELECT * FROM names AS OF 1":                               1235,
		"SELECT * FROM table_changes('shop.names', 1)":              1235,
		"DROP VIEW names, absent":                                   1051,
		"DROP VIEW people":                                          1347,
		"SHOW CREATE VIEW people":                                   1347,
	} {
		f.fails(text, code, "")
	}
	f.as("root").fails("CREATE VIEW shop.v AS SELECT * FROM people", 1046, "database")
	f.run("DROP VIEW IF EXISTS absent, names CASCADE")
	f.fails("SELECT * FROM outer_names", 1356, "shop.outer_names")
	f.expect("DESCRIBE outer_names", "name|varchar(20)|NO||NULL|", "pay|decimal(9,2)|YES||NULL|")
	f.run("RENAME TABLE outer_names TO names")
	f.fails("SELECT * FROM names", 1462, "recursion")
}

func TestViewsNestOnlySoFar(t *testing.T) {
	f := newFixture(t)
	for _, form := range []string{"SELECT a FROM v%[1]d", "SELECT x.a FROM v%[1]d x, v%[1]d y, v%[1]d z, v%[1]d w"} {
		f.run("CREATE OR REPLACE VIEW v0 AS SELECT 1 AS a")
		for depth := 1; ; depth++ {
			_, err := f.try(fmt.Sprintf("CREATE OR REPLACE VIEW v%[2]d AS "+form, depth-1, depth))
			if err != nil {
				require.Regexp(t, "nested more than 32|more than 1000 times", err.Error())
				f.expect(fmt.Sprint("SELECT a FROM v", min(depth-1, 3)), "1")
				break
			}
		}
	}
}

func TestAViewShowsOnlyWhatItsDefinerChose(t *testing.T) {
	f := newFixture(t)
	f.people()
	f.run("CREATE DATABASE front")
	f.run("CREATE TABLE teams (team TEXT)")
	f.run("INSERT INTO teams VALUES ('b')")
	author, reader := f.user("author", "SELECT ON shop.*", "ALL ON front.*"), f.user("reader", "SELECT ON front.*")
	author.run("CREATE VIEW front.chosen AS SELECT id, name FROM shop.people WHERE team IN (SELECT team FROM shop.teams)")
	author.run("CREATE SQL SECURITY INVOKER VIEW front.invoked AS SELECT id FROM shop.people")
	author.run("CREATE VIEW front.wrapped AS SELECT COUNT(*) AS n FROM front.invoked")
	author.run("CREATE VIEW front.past AS SELECT COUNT(*) AS n FROM shop.people AS OF 1")
	reader.run("USE front")
	for _, text := range []string{
		"SELECT id FROM chosen",
		"WITH teams AS (SELECT 'a' AS team) SELECT id FROM chosen",
		"WITH teams AS (SELECT 'a' AS team), people AS (SELECT id FROM chosen) SELECT people.id FROM people, teams",
		"WITH RECURSIVE teams (team) AS (SELECT 'a' UNION SELECT team FROM teams) SELECT id FROM chosen, teams",
		"(WITH teams AS (SELECT 'a' AS team) SELECT 3 FROM teams) UNION SELECT id FROM chosen",
		"WITH teams AS (SELECT 'a' AS team) SELECT 3 UNION SELECT id FROM chosen",
		"SELECT (SELECT MIN(id) FROM chosen) FROM (SELECT 'a' AS team) teams",
		"SELECT n FROM wrapped", "SELECT n FROM past",
	} {
		reader.expect(text, "3")
	}
	reader.fails("SELECT pay FROM chosen", 1054, "pay")
	require.NotContains(t, reader.fails("SELECT * FROM invoked", 1356, "front.invoked"), "people")
	reader.expect("SELECT view_definition FROM information_schema.views WHERE table_name = 'chosen'", "")
	described, err := reader.session.Describe(t.Context(), "SELECT * FROM chosen")
	require.NoError(t, err)
	require.NotContains(t, fmt.Sprint(described), "people")

	// A column that has gone from the view's table must not be found in the reader's query.
	f.run("ALTER TABLE people RENAME COLUMN team TO squad")
	for _, text := range []string{"SELECT (SELECT MIN(id) FROM chosen) FROM (SELECT 'b' AS team) mine", "SELECT c.id FROM (SELECT 'b' AS team) mine, LATERAL (SELECT id FROM chosen) c"} {
		reader.fails(text, 1356, "front.chosen")
	}
	f.run("ALTER TABLE people RENAME COLUMN squad TO team")

	f.run("REVOKE SELECT ON shop.* FROM author")
	reader.fails("SELECT * FROM chosen", 1356, "front.chosen")
	f.run("DROP USER author")
	reader.fails("SELECT * FROM chosen", 1449, "definer")
}

func TestAReadersErrorsTellNothingOfHiddenRows(t *testing.T) {
	f := newFixture(t)
	f.run("CREATE TABLE notes (id INT PRIMARY KEY, team TEXT, body TEXT)")
	f.run("INSERT INTO notes VALUES (1, 'a', 'first'), (2, 'b', '(hidden'), (3, 'c', 'last')")
	f.run("CREATE TABLE teams AS SELECT 'a' AS team UNION SELECT 'c' UNION SELECT CONCAT('z', word) FROM information_schema.keywords")
	reader := f.user("reader", "SELECT ON shop.v", "CREATE VIEW, DROP, SELECT ON shop.mine")
	for _, text := range []string{
		"SELECT id, body FROM notes WHERE team REGEXP '[ac]'",
		"SELECT id, body FROM notes JOIN teams ON LOWER(notes.team) = teams.team",
		"SELECT * FROM notes WHERE LOWER(team) IN (SELECT team FROM teams) ORDER BY id",
		"SELECT id, body FROM notes GROUP BY id, body HAVING MAX(team) <> 'b'",
		"SELECT id, body FROM notes EXCEPT SELECT id, body FROM notes WHERE team = 'b'",
		"WITH shown AS (SELECT * FROM notes WHERE team REGEXP '[ac]') SELECT id, body FROM shown",
		"SELECT id, body FROM notes WHERE team REGEXP '[ac]' LIMIT 18446744073709551615",
	} {
		f.run("CREATE OR REPLACE VIEW v AS " + text)
		reader.run("CREATE OR REPLACE VIEW shop.mine AS SELECT id FROM shop.v WHERE 'last' REGEXP body")
		for _, read := range []string{
			"SELECT id FROM shop.v WHERE 'last' REGEXP body", "SELECT id FROM shop.v WHERE id > 1 AND 'last' REGEXP body", "SELECT id FROM shop.mine",
			"SELECT y.id FROM shop.v x LEFT JOIN shop.v y ON x.id = y.id AND y.id > 1 AND 'last' REGEXP y.body WHERE 3 = x.id",
		} {
			rows, err := reader.try(read)
			require.NoError(t, err, "%s\n%s", text, read)
			require.Equal(t, []string{"3"}, rows, "%s\n%s", text, read)
		}
	}
}

func TestAFencedViewStillPrunesFiles(t *testing.T) {
	f := newFixture(t)
	f.run("CREATE TABLE notes (id INT, team TEXT)")
	f.run("INSERT INTO notes VALUES (1, 'a'), (2, 'b')")
	f.run("INSERT INTO notes VALUES (3, 'a'), (4, 'b')")
	f.run("CREATE VIEW v AS SELECT id FROM notes WHERE team = 'a'")
	const read = "SELECT id FROM shop.v WHERE id >= 3"
	f.user("reader", "SELECT ON shop.v").expect(read, "3")
	require.Equal(t, []string{"1|1"}, f.run("SELECT files_read, files_pruned FROM tarn.queries WHERE user = 'reader'"))
}
