package marts_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The tables have the same columns. a and b have a key; c has none, and so has duplicates.
var tables = []string{"a", "b", "c"}

// world makes random changes over small ranges of values, so that keys collide, groups empty and NULLs abound.
type world struct {
	*lake
	random *rand.Rand
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{newLake(t), rand.New(rand.NewPCG(seed, 0))}
	for _, name := range tables {
		key := map[bool]string{true: " PRIMARY KEY"}[name != "c"]
		w.run("CREATE TABLE "+name+" (id INT"+key+", k INT, g VARCHAR(8), v DECIMAL(8,2), f DOUBLE, day DATE)", w.insert(name, 25))
	}
	w.run("CREATE VIEW positive AS SELECT id, k, g, v FROM a WHERE v > 0")
	return w
}

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *world) value(column string) string {
	if column != "id" && w.random.IntN(7) == 0 {
		return "NULL"
	}
	return map[string]string{
		"id": fmt.Sprint(w.random.IntN(40)), "k": fmt.Sprint(w.random.IntN(8)), "g": pick(w, "'x'", "'y'", "'z'", "''"),
		"v": fmt.Sprint(float64(w.random.IntN(13)-4) / 2), "f": fmt.Sprint(float64(w.random.IntN(9)) / 4), "day": fmt.Sprintf("'2027-01-0%d'", 1+w.random.IntN(4)),
	}[column]
}

func (w *world) insert(table string, count int) string {
	rows := make([]string, count)
	for i := range rows {
		rows[i] = fmt.Sprintf("(%s, %s, %s, %s, %s, %s)", w.value("id"), w.value("k"), w.value("g"), w.value("v"), w.value("f"), w.value("day"))
	}
	if table == "c" {
		return "INSERT INTO c VALUES " + strings.Join(append(rows, rows[0]), ", ")
	}
	return "REPLACE INTO " + table + " VALUES " + strings.Join(rows, ", ")
}

func (w *world) change() {
	table, column, tested := pick(w, tables...), pick(w, "k", "k", "g", "v", "f", "day"), pick(w, "id", "id", "k", "g")
	switch where := fmt.Sprintf(" WHERE %s <=> %s", tested, w.value(tested)); w.random.IntN(20) {
	case 0:
		version, _ := strconv.Atoi(w.version(table))
		w.run(fmt.Sprintf("CALL restore('%s', %d)", table, max(1, version-w.random.IntN(4))))
	case 1:
		w.run("DELETE FROM " + table)
	case 2, 3:
		w.run("CALL compact('" + table + "')")
	case 4, 5, 6, 7:
		w.run("DELETE FROM " + table + where)
	case 8, 9, 10, 11, 12, 13:
		w.run("UPDATE " + table + " SET " + column + " = " + w.value(column) + where)
	default:
		w.run(w.insert(table, 1+w.random.IntN(8)))
	}
}

const (
	merged     = "merge"
	recomputed = "recompute"
	rowByRow   = "row changes"
)

// shapes lists queries that must be incremental, with the method that each must take.
var shapes = []struct{ name, method, query string }{
	{"filter", rowByRow, "SELECT id, v * 2 AS twice, f FROM a WHERE v > 0 OR g = 'x'"},
	{"duplicates", rowByRow, "SELECT k, g FROM c"},
	{"only_floats", rowByRow, "SELECT f FROM c"},
	{"quotient", rowByRow, "SELECT id, v / 3 AS third, JSON_OBJECT('k', k) AS doc, k > 2 AS high FROM a ORDER BY v"},
	{"inner_join", rowByRow, "SELECT a.id, b.g, c.v FROM a JOIN b ON a.k = b.k JOIN c ON c.id = b.id"},
	{"comma_join", rowByRow, "SELECT a.id, c.v FROM a, c, b WHERE a.k = b.k AND c.id = b.id AND a.v < c.v"},
	{"self_join", rowByRow, "SELECT x.id, y.id AS other FROM a x JOIN a y ON x.k = y.id"},
	{"left_join", rowByRow, "SELECT a.id, a.k, c.v FROM a LEFT JOIN c ON a.k = c.k AND c.v > a.v"},
	{"right_join", rowByRow, "SELECT a.v, b.id FROM a RIGHT JOIN b ON a.k <=> b.k"},
	{"full_join", rowByRow, "SELECT a.id, c.id AS other, COALESCE(a.k, c.k) AS k FROM a FULL OUTER JOIN c ON a.k = c.k"},
	{"anti_by_null", rowByRow, "SELECT a.id FROM a LEFT JOIN b ON b.k = a.id WHERE b.id IS NULL"},
	{"semi_join", rowByRow, "SELECT id, g FROM a WHERE EXISTS (SELECT 1 FROM c WHERE c.k = a.k AND c.v > 1)"},
	{"anti_join", rowByRow, "SELECT id FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE b.k = a.id) AND EXISTS (SELECT 1 FROM c WHERE c.g = a.g AND c.id <> a.id)"},
	{"in_list", rowByRow, "SELECT id FROM a WHERE k IN (SELECT k FROM c WHERE v > 2)"},
	{"in_groups", rowByRow, "SELECT a.id, b.v FROM c, b, a WHERE c.id = b.id AND b.k = a.k AND a.k IN (SELECT k FROM c GROUP BY k HAVING SUM(v) > 2)"},
	{"tied_alike", rowByRow, "SELECT id, k IN (SELECT id FROM c) AS listed FROM a WHERE EXISTS (SELECT 1 FROM b WHERE b.k <=> a.k) AND v < (SELECT AVG(v) FROM c WHERE c.k = a.k)"},
	{"grouped_comma_join", recomputed, "SELECT b.k, MAX(a.v) AS high FROM c, b, a WHERE c.id = b.id AND b.k = a.k GROUP BY b.k"},
	{"guarded_key", rowByRow, "SELECT id FROM a WHERE id < 40 AND id * 230000000000000000 IN (SELECT k FROM c)"},
	{"not_in", rowByRow, "SELECT id, k FROM a WHERE k NOT IN (SELECT id FROM b)"},
	{"scalar", rowByRow, "SELECT id, (SELECT MAX(c.v) FROM c WHERE c.k = a.k) AS top FROM a"},
	{"sums", merged, "SELECT day, g, SUM(v) AS total, COUNT(*) AS n, COUNT(k) AS ks, AVG(v) AS mean FROM a GROUP BY 1, 2"},
	{"grand_total", merged, "SELECT SUM(v) AS total, COUNT(*) AS n FROM c"},
	{"having_sum", merged, "SELECT k, SUM(v) - SUM(id) AS margin FROM c GROUP BY k HAVING COUNT(*) > 1"},
	{"top_groups", merged, "SELECT k, SUM(v) AS total FROM a GROUP BY k ORDER BY total DESC, k LIMIT 3"},
	{"joined_sums", merged, "SELECT b.g, SUM(a.v) AS total, COUNT(c.id) AS n FROM a JOIN b ON a.k = b.k LEFT JOIN c ON c.id = a.id GROUP BY b.g"},
	{"distinct_rows", merged, "SELECT DISTINCT k, g FROM c"},
	{"counts_of_counts", merged, "SELECT n, COUNT(*) AS times FROM (SELECT a.id, COUNT(c.id) AS n FROM a LEFT JOIN c ON c.k = a.k GROUP BY a.id) t GROUP BY n"},
	{"extremes", recomputed, "SELECT k, MIN(v) AS low, MAX(day) AS latest, COUNT(DISTINCT g) AS gs FROM a GROUP BY k"},
	{"any_aggregate", recomputed, "SELECT g, SUM(f) AS fs, STDDEV(v) AS spread, GROUP_CONCAT(id ORDER BY id) AS ids, BIT_OR(k) AS bits FROM c GROUP BY g"},
	{"having_max", recomputed, "SELECT k + 1 AS next, g, MAX(v) AS high FROM c GROUP BY k + 1, g HAVING MIN(v) > -1"},
	{"hidden_key", rowByRow, "SELECT MAX(v) AS high FROM a GROUP BY k"},
	{"dependent_column", recomputed, "SELECT a.id, a.g, MAX(c.v) AS high FROM a LEFT JOIN c ON c.k = a.k GROUP BY a.id"},
	{"grouped_by_null_side", recomputed, "SELECT c.g, MAX(a.v) AS high FROM a LEFT JOIN c ON c.id = a.id GROUP BY c.g"},
	{"grouped_by_join_key", recomputed, "SELECT a.id, MAX(c.v) AS high FROM a LEFT JOIN c ON c.k = a.id AND c.v > 0 GROUP BY a.id"},
	{"grouped_by_null_key", recomputed, "SELECT c.k, MAX(a.v) AS high FROM a LEFT JOIN c ON c.k = a.id GROUP BY c.k"},
	{"grouped_by_shared_key", recomputed, "SELECT b.g, MIN(a.v) AS low FROM a, b WHERE a.g <=> b.g AND a.v < b.v GROUP BY b.g"},
	{"caseless", rowByRow, "SELECT g COLLATE utf8mb4_0900_ai_ci AS folded, MAX(v) AS high FROM a GROUP BY 1"},
	{"union_all", rowByRow, "SELECT id, v FROM a UNION ALL SELECT k, v FROM c WHERE v > 0"},
	{"union_distinct", rowByRow, "SELECT k, g FROM a UNION SELECT k, g FROM c"},
	{"except_rows", rowByRow, "SELECT k, g FROM a EXCEPT SELECT k, g FROM b"},
	{"latest_per_key", recomputed, "SELECT k, id, v FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY day DESC, id) AS n FROM a) t WHERE n = 1"},
	{"running_total", recomputed, "SELECT g, id, SUM(v) OVER (PARTITION BY g ORDER BY id) AS running, RANK() OVER (PARTITION BY g, k ORDER BY v) AS place FROM c"},
	{"latest_then_counted", merged, "SELECT g, COUNT(*) AS n FROM (SELECT g, ROW_NUMBER() OVER (PARTITION BY k ORDER BY id) AS n FROM a) t WHERE n = 1 GROUP BY g"},
	{"shared_cte", rowByRow, "WITH t AS (SELECT k, MAX(v) AS high FROM c GROUP BY k) SELECT x.k, x.high - y.high AS step FROM t x JOIN t y ON y.k = x.k + 1"},
	{"floats_in_cte", recomputed, "WITH t AS (SELECT k, SUM(f) AS fs FROM c GROUP BY k) SELECT b.id, t.fs FROM b LEFT JOIN t ON t.k = b.k"},
	{"on_view", recomputed, "SELECT g, MIN(v) AS low FROM positive GROUP BY g"},
	{"on_marts", rowByRow, "SELECT e.k, e.low, l.id FROM m_extremes e JOIN m_latest_per_key l ON l.k = e.k"},
}

func TestEachShapeIsIncremental(t *testing.T) {
	w := newWorld(t, 1)
	for _, shape := range shapes {
		w.run("CREATE MART m_" + shape.name + " REFRESH MANUAL AS " + shape.query)
		for _, forecast := range w.run("EXPLAIN MART m_" + shape.name) {
			require.Contains(t, forecast, " | incremental | "+shape.method, shape.name)
		}
	}
	for _, table := range tables {
		w.run("DELETE FROM "+table+" WHERE id < 6", "UPDATE "+table+" SET k = 7 - k, g = 'y', v = v + 1 WHERE id % 7 = 0",
			"INSERT INTO "+table+" VALUES (41, 1, 'x', -9, 8, '2027-02-01'), (42, NULL, NULL, 9, NULL, NULL)")
	}
	for _, shape := range shapes {
		got := w.refresh("m_" + shape.name)
		require.Equal(t, "incremental", got.method, "%s: %s", shape.name, got.reason)
		require.Contains(t, got.reason, shape.method, shape.name)
		require.Equal(t, w.sorted(shape.query), w.sorted("SELECT * FROM m_"+shape.name), shape.name)
	}
}

// relation returns a random query with the columns k, g and v, over tables, a view and some marts.
func (w *world) relation(depth int, marts []string) string {
	if depth == 0 {
		return "SELECT k, g, v FROM " + pick(w, append([]string{"a", "b", "c", "positive"}, marts...)...)
	}
	x, y := "("+w.relation(depth-1, marts)+") x", "("+w.relation(w.random.IntN(depth), marts)+") y"
	on := pick(w, "x.k = y.k", "x.k = y.k AND x.v < y.v", "x.k <=> y.k AND x.g = y.g", "x.k + 1 = y.k")
	reduced := pick(w, "SUM(v)", "SUM(v)", "COUNT(*)", "ROUND(AVG(v), 2)", "MIN(v)", "MAX(v)", "COUNT(DISTINCT v)")
	windowed := pick(w, "SUM(v) OVER (PARTITION BY k)", "RANK() OVER (PARTITION BY g ORDER BY v)", "MAX(v) OVER (PARTITION BY k, g ORDER BY v)")
	return pick(w,
		"SELECT k, g, v FROM "+x+" WHERE "+pick(w, "v > 0", "k < 5 OR g IS NULL", "g <> 'x'"),
		"SELECT "+pick(w, "k % 3", "COALESCE(k, 0)")+" AS k, g, -v AS v FROM "+x,
		"SELECT x.k, y.g, x.v FROM "+x+" JOIN "+y+" ON "+on,
		"SELECT "+pick(w, "x.k", "y.k")+", x.g, y.v FROM "+x+pick(w, " LEFT", " RIGHT")+" JOIN "+y+" ON "+on,
		"SELECT COALESCE(x.k, y.k) AS k, x.g, y.v FROM "+x+" FULL OUTER JOIN "+y+" ON x.k = y.k",
		"SELECT k, g, v FROM "+x+" WHERE "+pick(w, "", "NOT ")+"EXISTS (SELECT 1 FROM "+y+" WHERE "+on+")",
		"SELECT k, g, v FROM "+x+" WHERE k "+pick(w, "", "NOT ")+"IN (SELECT k FROM "+y+" WHERE v > 1)",
		"SELECT x.k, y.g, x.v FROM "+x+", "+y+", c z WHERE z.k = y.k AND "+on+" AND x.k IN (SELECT k FROM b GROUP BY k HAVING SUM(v) > 0) AND "+
			pick(w, "", "NOT ")+"EXISTS (SELECT 1 FROM a WHERE a.id = "+pick(w, "x.k", "y.k")+" AND a.v > z.v)",
		"SELECT k, g, (SELECT MIN(y.v) FROM "+y+" WHERE x.k = y.k) AS v FROM "+x,
		"SELECT k, g, "+reduced+" AS v FROM "+x+" GROUP BY k, g"+pick(w, "", " HAVING COUNT(*) > 1"),
		"SELECT k, MAX(g) AS g, "+reduced+" AS v FROM "+x+" GROUP BY k",
		"SELECT COUNT(*) AS k, g, "+reduced+" AS v FROM "+x+" GROUP BY g",
		"SELECT DISTINCT k, g, v FROM "+x,
		"SELECT k, g, v FROM "+x+pick(w, " UNION ALL", " UNION ALL", " UNION", " EXCEPT", " INTERSECT")+" SELECT k, g, v FROM "+y,
		"SELECT k, g, "+windowed+" AS v FROM "+x,
		"SELECT k, g, v FROM (SELECT k, g, v, ROW_NUMBER() OVER (PARTITION BY k ORDER BY v DESC, g) AS n FROM "+x+") r WHERE n = 1",
		"WITH t AS (SELECT k, g, MAX(v) AS v FROM "+x+" GROUP BY k, g) SELECT x.k, y.g, y.v FROM t x LEFT JOIN t y ON "+on,
		"SELECT k, g, v FROM "+x+" ORDER BY v, k, g LIMIT 6",
	)
}

// crashIn lets the process die at one of a refresh's writes, and starts it again.
func (w *world) crashIn(name string) {
	w.lands.Store(w.random.IntN(2) == 0)
	w.writesLeft.Store(1 + w.random.Int64N(4))
	if _, err := w.as("root", "d", "CALL refresh('"+name+"')"); !w.dead.Load() {
		require.NoError(w.t, err)
	}
	w.restart(w.random.IntN(3) == 0)
}

func TestMartsEqualTheirQueries(t *testing.T) {
	seeds, rounds := uint64(3), 8
	if os.Getenv("TARN_SOAK") != "" {
		seeds, rounds = 200, 30
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newWorld(t, seed)
			var names, queries []string
			for i := range 10 {
				names, queries = append(names, fmt.Sprint("m", i)), append(queries, w.relation(1+w.random.IntN(3), names[:min(i, 3)]))
			}
			for range 5 {
				names, queries = append(names, fmt.Sprint("m", len(names))), append(queries, pick(w, shapes[:len(shapes)-1]...).query)
			}
			for i, name := range names {
				w.run("CREATE MART " + name + " REFRESH MANUAL AS " + queries[i])
			}
			incremental := 0
			for round := range rounds {
				for range 1 + w.random.IntN(5) {
					w.change()
				}
				if w.random.IntN(3) == 0 {
					w.crashIn(pick(w, names...))
				}
				w.run("CALL compact('" + pick(w, names...) + "')")
				for i, name := range names {
					if w.random.IntN(5) == 0 { // it then has more to catch up on
						continue
					}
					got := w.refresh(name)
					require.Equal(t, w.sorted(queries[i]), w.sorted("SELECT * FROM "+name), "round %d, %v: %s", round, got, queries[i])
					// A rebuild would hide a rule that went wrong.
					require.NotRegexp(t, "refresh failed|not among its rows", got.reason, queries[i])
					if got.method == "incremental" {
						incremental++
					}
				}
			}
			require.Greater(t, incremental, rounds)
		})
	}
}
