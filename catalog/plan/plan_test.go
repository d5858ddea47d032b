package plan

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/dolthub/go-mysql-server/memory"
	"github.com/dolthub/go-mysql-server/sql"
	"github.com/dolthub/go-mysql-server/sql/analyzer"
	"github.com/dolthub/go-mysql-server/sql/planbuilder"
	_ "github.com/dolthub/go-mysql-server/sql/variables"
	"github.com/dolthub/vitess/go/mysql"
	ast "github.com/dolthub/vitess/go/vt/sqlparser"
	"github.com/stretchr/testify/require"

	"tarn/storage/batch"
)

// The answers of queries are checked in tests/sql. The tests here are of what an answer does not show.

type fixture struct {
	*testing.T
	ctx     *sql.Context
	catalog sql.Catalog
}

func newFixture(t *testing.T) fixture {
	database := memory.NewDatabase("shop")
	for _, name := range []string{"a", "b"} {
		var schema sql.Schema
		for _, field := range []batch.Field{
			{Name: "id", Type: batch.Of(batch.Int64), NotNull: true}, {Name: "n", Type: batch.Of(batch.Int32)},
			{Name: "price", Type: batch.DecimalOf(10, 2)}, {Name: "day", Type: batch.Of(batch.Date)},
			{Name: "seen", Type: batch.Of(batch.TimestampTZ)}, {Name: "flag", Type: batch.Of(batch.Bool)},
			{Name: "ratio", Type: batch.Of(batch.Float64)}, {Name: `say "x"`, Type: batch.Of(batch.String)},
		} {
			schema = append(schema, &sql.Column{Name: field.Name, Source: name, Type: SQLType(field), Nullable: !field.NotNull, PrimaryKey: field.NotNull})
		}
		database.AddTable(name, memory.NewTable(sql.NewEmptyContext(), database, name, sql.NewPrimaryKeySchema(schema), nil))
	}
	provider := memory.NewDBProvider(database)
	ctx := sql.NewContext(t.Context(), sql.WithSession(memory.NewSession(sql.NewBaseSession(), provider)))
	ctx.SetCurrentDatabase("shop")
	require.NoError(t, ctx.SetSessionVariable(ctx, "time_zone", "+00:00"))
	return fixture{t, ctx, analyzer.NewDefault(provider).Catalog}
}

func (f fixture) try(text string) (*Query, error) {
	statement, err := ast.Parse(Rewrite(text))
	require.NoError(f, err)
	prepared := statement.(ast.SelectStatement)
	for range 2 { // a second time changes nothing
		if prepared, err = Prepare(prepared); err != nil {
			return nil, err
		}
	}
	bound, _, err := planbuilder.New(f.ctx, f.catalog, nil).BindOnly(prepared, text, nil)
	require.NoError(f, err)
	return Lower(f.ctx, bound, Settings{Now: time.Date(1970, 1, 11, 12, 0, 0, 0, time.UTC)})
}

func (f fixture) lower(text string) *Query {
	query, err := f.try(text)
	require.NoError(f, err, text)
	return query
}

func (f fixture) print(text string) string {
	return f.lower(text).DuckDB(func(scan *Scan) string { return scan.Table.Name() })
}

func TestBounds(t *testing.T) {
	f := newFixture(t)
	for text, want := range map[string]string{
		"SELECT 1 FROM a WHERE id = 5 AND 7 > n AND flag":                                    "a.id 5..5, a.n ..7",
		"SELECT 1 FROM a WHERE id IN (9, '2', 4e0) AND flag = 1":                             "a.id 2..9, a.flag 1..1",
		"SELECT 1 FROM a WHERE price BETWEEN 1 AND 2.5":                                      "a.price 100.., a.price ..250",
		"SELECT 1 FROM a WHERE day >= CURDATE() - INTERVAL 3 DAY":                            "a.day 7..",
		"SELECT 1 FROM a WHERE day < '1970-01-03' AND seen > FROM_UNIXTIME(2)":               "a.day ..2, a.seen 2000000..",
		"SELECT * FROM (SELECT n AS m, COUNT(*) FROM a GROUP BY n) t WHERE m = 1":            "a.n 1..1",
		"SELECT 1 FROM a LEFT JOIN b ON a.n = 1 AND b.n = 2 WHERE b.id = 3":                  "b.n 2..2, b.id 3..3",
		"SELECT 1 FROM a WHERE `say \"x\"` LIKE 'ab_c%' AND `say \"x\"` LIKE '%b'":           `a.say "x" ab..ac`,
		"SELECT 1 FROM a WHERE DATE(seen) = '1970-01-02'":                                    "a.seen 86400000000.., a.seen ..172799999999",
		"SELECT 1 FROM a WHERE 1971 <= YEAR(day) AND DATE_TRUNC('week', day) < '1970-01-05'": "a.day 365.., a.day ..11",
		"SELECT 1 FROM a WHERE DATE(CONVERT_TZ(seen, 'UTC', '+01:00')) > '1970-01-04'":       "a.seen 86400000000..",

		"SELECT 1 FROM a WHERE MONTH(day) = 1 AND YEAR(day) <> 2000 AND YEAR(day) < 99999 AND DATE(seen) = day": "",
		"SELECT 1 FROM a WHERE id = 1 OR id = 2":                                         "",
		"SELECT 1 FROM a WHERE price > 1.005 AND n < 3000000000 AND ratio > 1":           "",
		"SELECT 1 FROM a WHERE id NOT IN (1) AND n <=> 1 AND id + 1 = 2":                 "",
		"SELECT 1 FROM a FULL JOIN b ON a.n = 1 AND b.n = 2":                             "",
		"SELECT * FROM (SELECT n FROM a LIMIT 5) t WHERE n = 1":                          "",
		"SELECT * FROM (SELECT n, COUNT(*) OVER () FROM a) t WHERE n = 1":                "",
		"SELECT * FROM (SELECT n, COUNT(*) FROM a GROUP BY n WITH ROLLUP) t WHERE n = 1": "",
		"SELECT (SELECT COUNT(*) FROM b WHERE a.id = 1) FROM a":                          "",
	} {
		var got []string
		end := func(cell *batch.Column) string {
			if cell == nil {
				return ""
			} else if !cell.Type.InWords() {
				return string(cell.Bytes(0))
			}
			return fmt.Sprint(cell.Words[0])
		}
		for _, scan := range f.lower(text).Scans {
			for _, bound := range scan.Bounds {
				got = append(got, fmt.Sprintf("%s.%s %s..%s", scan.Table.Name(), bound.Column, end(bound.Low), end(bound.High)))
			}
		}
		require.Equal(t, want, strings.Join(got, ", "), text)
	}
}

func TestScansListOnlyTheColumnsInUse(t *testing.T) {
	var got []string
	for _, scan := range newFixture(t).lower("SELECT price FROM a WHERE n > (SELECT COUNT(*) FROM b) ORDER BY id").Scans {
		got = append(got, fmt.Sprint(scan.Table.Name(), (&batch.Schema{Fields: scan.Fields, Key: []int{0, 1, 2}[:len(scan.Fields)]}).KeyNames()))
	}
	require.Equal(t, []string{"a[id n price]", "b[]"}, got)

	tested := newFixture(t).lower("SELECT 1 FROM b WHERE EXISTS (SELECT * FROM a WHERE n > 1)").Scans[1]
	require.Len(t, tested.Fields, 1, "EXISTS needs no column of its star")
}

func TestColumnsStayBareForTheOptimiser(t *testing.T) {
	printed := newFixture(t).print("SELECT SUM(a.price) FROM a JOIN b ON a.n = b.id WHERE a.day >= '2024-01-01' AND a.price < 5 AND b.seen < '2024-01-01'")
	for _, want := range []string{
		"ON (c2 = c9)", "(c4 >= CAST('2024-01-01' AS DATE))", "(c3 < CAST('5.00' AS DECIMAL(10,2)))",
		"(c13 < CAST('2024-01-01 00:00:00Z' AS TIMESTAMPTZ))", "sum(c3)",
	} {
		require.Contains(t, printed, want)
	}
}

func TestFlagsAreCompared(t *testing.T) {
	printed := newFixture(t).print("SELECT 1 FROM a, b WHERE a.flag AND NOT b.flag")
	require.Contains(t, printed, "WHERE (c6 = true) AND (c14 = false)")
}

func TestASortThatAnotherUndoesIsLeftOut(t *testing.T) {
	const totals = "(SELECT n, SUM(price) AS s FROM a GROUP BY n WITH ROLLUP) t"
	f := newFixture(t)
	for text, sorts := range map[string]int{
		"SELECT * FROM " + totals:                                                1,
		"SELECT * FROM " + totals + " WHERE s > 0 ORDER BY s":                    1,
		"SELECT RANK() OVER (ORDER BY s) FROM " + totals + " ORDER BY 1":         1,
		"SELECT n, ROW_NUMBER() OVER () FROM " + totals + " ORDER BY s":          2,
		"SELECT * FROM (SELECT n, id FROM a ORDER BY n LIMIT 3) t ORDER BY id":   2,
		"SELECT GROUP_CONCAT(n) FROM (SELECT n FROM a ORDER BY id) t ORDER BY 1": 2,
	} {
		require.Equal(t, sorts, strings.Count(f.print(text), " ORDER BY ")-strings.Count(text, "(ORDER BY"), text)
	}
}

func TestScansKnowWhetherSubqueriesTestRows(t *testing.T) {
	f := newFixture(t)
	for condition, want := range map[string]bool{
		"n IN (1, 2)": false, "n = (SELECT MAX(n) FROM b)": false, "n IN (SELECT n FROM b)": true, "NOT EXISTS (SELECT 1 FROM b)": true,
	} {
		require.Equal(t, want, f.lower("SELECT 1 FROM a WHERE " + condition).Scans[0].BesideSubqueries, condition)
	}
}

// Columns are printed by their numbers, which a subquery that is folded away also takes.
func TestQueriesOfDifferentColumnsDifferInShape(t *testing.T) {
	f := newFixture(t)
	first := f.lower("SELECT COALESCE(NULL, (SELECT COUNT(COALESCE(seen, (SELECT NULL))) FROM a))")
	second := f.lower("SELECT COALESCE((SELECT NULL), (SELECT COUNT(COALESCE(day, NULL)) FROM a))")
	require.NotEqual(t, first.Shape, second.Shape)
	require.Contains(t, first.Shape, `"seen"`)
}

func TestQueriesKnowThatTheyReadVariables(t *testing.T) {
	f := newFixture(t)
	for value, want := range map[string]bool{"n + 1": false, "@mine": true, "@@time_zone": true, "ROW_COUNT()": true} {
		require.Equal(t, want, f.lower("SELECT "+value+" FROM a").ReadsVariables, value)
	}
}

func TestCommonTablesAreComputedOnceIfMySQLWouldStoreThem(t *testing.T) {
	f := newFixture(t)
	for body, scans := range map[string]int{
		"SELECT n FROM a GROUP BY n": 1, "SELECT RAND() AS n FROM a": 1, "SELECT n FROM a LIMIT 9": 1, "SELECT n FROM a": 2,
	} {
		query := f.lower("WITH t AS (" + body + ") SELECT 1 FROM t x, t y WHERE x.n = 1")
		require.Len(t, query.Scans, scans, body)
		require.Len(t, query.Scans[0].Bounds, scans-1, "one use's condition must not bound another's rows")
	}
}

func TestACommonTableThatJoinsIsComputedOnce(t *testing.T) {
	require.Len(t, newFixture(t).lower("WITH t AS (SELECT a.n FROM a, b) SELECT 1 FROM t x, t y").Scans, 2)
}

func TestUserTextIsOnlyEverQuoted(t *testing.T) {
	printed := newFixture(t).print("SELECT `say \"x\"` AS `); DROP`, 'it''s $1', 'nul\\0', 'é' FROM a AS `evil\"`")
	require.NotContains(t, printed, "say")
	require.Contains(t, printed, `'it''s $1'`)
	require.Contains(t, printed, `decode(from_hex('6e756c00'))`)
	require.NotContains(t, printed, "DROP")
	require.NotContains(t, printed, "evil")
}

func TestResultColumns(t *testing.T) {
	var got []string
	for _, c := range newFixture(t).lower("SELECT id, n AS m, flag, seen, price / 3, NOW(3), ~n, NULL FROM a").Columns {
		got = append(got, fmt.Sprint(c.Label, "|", c.Type, "|", c.Vector, "|", c.Fraction, "|", c.Nullable, "|", c.Table, ".", c.Name))
	}
	require.Equal(t, []string{
		"id|bigint|int64|0|false|a.id", "m|int|int64|0|true|a.n", "flag|tinyint(1)|int64|0|true|a.flag",
		"seen|timestamp(6)|timestamp|6|true|a.seen", "price / 3|decimal(15,6)|decimal(15,6)|6|true|.",
		"NOW(3)|datetime(3)|timestamp|3|true|.", "~n|bigint unsigned|decimal(20,0)|0|true|.", "NULL|null|string|0|true|.",
	}, got)
}

func TestResultColumnsKnowTheirTablesAlias(t *testing.T) {
	var got []string
	for _, c := range newFixture(t).lower("SELECT a.id, x.id, y.n, y.n + 1 FROM a, b x, (SELECT n FROM b z) y").Columns {
		got = append(got, c.Alias)
	}
	require.Equal(t, []string{"a", "x", "y", ""}, got)
}

func TestNamedZone(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.ctx.SetSessionVariable(f.ctx, "time_zone", "Asia/Tokyo"))
	require.Contains(t, f.print("SELECT NOW()"), "'1970-01-11 21:00:00'")
	require.Contains(t, f.print("SELECT 1 FROM a WHERE seen = '2024-01-01'"), "'2023-12-31 15:00:00Z'")
}

func TestOversizedQueriesAreRefusedQuickly(t *testing.T) {
	nest := func(before, after string, depth int) string {
		return strings.Repeat(before, depth) + "n" + strings.Repeat(after, depth)
	}
	doubling := "WITH t0 AS (SELECT n FROM a)"
	for i := range 40 {
		doubling += fmt.Sprintf(", t%d AS (SELECT x.n FROM t%d x, t%d y)", i+1, i, i)
	}
	for name, text := range map[string]string{
		"repeated arguments": "SELECT " + nest("NULLIF(", ", 1)", 60) + " FROM a",
		"repeated in a key":  "SELECT " + nest("NULLIF(", ", 1)", 60) + " FROM a GROUP BY " + nest("NULLIF(", ", 1)", 60),
		"long sum":           "SELECT n" + strings.Repeat(" + 1", 5000) + " FROM a",
		"subqueries":         "SELECT " + nest("(SELECT ", ")", 150) + " FROM a",
		"doubling tables":    doubling + " SELECT * FROM t40",
	} {
		_, err := newFixture(t).try(text)
		var refusal *mysql.SQLError
		require.ErrorAs(t, err, &refusal, name)
		require.Equal(t, 1473, refusal.Num, name)
	}
}

func TestLongListsAreAccepted(t *testing.T) {
	f := newFixture(t)
	require.Len(t, f.lower("SELECT 1 FROM a WHERE id IN (0" + strings.Repeat(", 1", 50_000) + ")").Scans[0].Bounds, 1)
	require.Len(t, f.lower("SELECT 1 FROM a WHERE id = 0"+strings.Repeat(" OR id = 1", 5000)).Scans, 1)
	require.Len(t, f.lower("SELECT 1 FROM a"+strings.Repeat(" UNION ALL SELECT n FROM a", 500)).Scans, 501)
}

func TestRewrite(t *testing.T) {
	const gaps = "SELECT DATE '2024-01-01', x > ALL (SELECT ROW(1, 2)), SUBSTR(x FROM 1) FROM t GROUP BY x WITH ROLLUP"
	rewritten := Rewrite(gaps + "; " + gaps)
	require.NotContains(t, rewritten[:len(rewritten)-len(gaps)], "ROLLUP")
	require.Equal(t, gaps+"; "+gaps, asWritten(rewritten))
	require.Equal(t, rewritten, Rewrite(rewritten))
	for _, untouched := range []string{
		"CREATE TABLE t (d DATE DEFAULT DATE '2024-01-01')", "SELECT 'WITH ROLLUP', t.date 'x' /* = ANY ( */ FROM t", "SELECT )", "",
	} {
		require.Equal(t, untouched, Rewrite(untouched))
	}
}

func TestColumnTypesRoundTrip(t *testing.T) {
	for declared, stored := range map[string]string{
		"tinyint(1)": "bool", "tinyint": "int8", "int unsigned": "int64", "bigint unsigned": "decimal(20,0)", "decimal(12,2)": "decimal(12,2)",
		"varchar(60)": "string", "datetime(3)": "timestamp", "timestamp": "timestamptz", "json": "json", "varbinary(9)": "binary",
	} {
		parsed, err := planbuilder.ParseColumnTypeString(t.Context(), declared)
		require.NoError(t, err)
		field, err := FieldOf(&sql.Column{Name: "c", Type: parsed})
		require.NoError(t, err)
		require.Equal(t, stored, field.Type.String())
		require.Equal(t, declared, SQLType(field).String())
	}
	require.Equal(t, "bigint", SQLType(batch.Field{Type: batch.Of(batch.Int64), Declared: "int"}).String(), "widened since")
	for _, declared := range []string{"decimal(39,0)", "geometry", "bit(3)"} {
		parsed, err := planbuilder.ParseColumnTypeString(t.Context(), declared)
		require.NoError(t, err)
		_, err = FieldOf(&sql.Column{Name: "c", Type: parsed})
		require.ErrorContains(t, err, "not supported")
	}
}
