package query_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"tarn/catalog/duckdb/laketest"
	"tarn/catalog/query"
	"tarn/storage/batch"
	"tarn/storage/blob/blobtest"
	"tarn/storage/table"
	"tarn/storage/table/tabletest"
)

// affects runs a statement that must change so many rows, and returns what it says of them.
func (f fixture) affects(count int, text string, args ...any) string {
	f.t.Helper()
	result, err := f.session.Query(f.t.Context(), text, args...)
	require.NoError(f.t, err, "%.200s", text)
	defer result.Close()
	require.EqualValues(f.t, count, result.Affected, "%.200s", text)
	return result.Info
}

// beside returns another session of root, in the same database.
func (f fixture) beside() fixture {
	other := f.as("root")
	other.run("USE " + laketest.Database)
	return other
}

// numbers creates the table numbers, whose column n counts from 0 to 99,999: more than one run of rows.
func (f fixture) numbers() {
	f.run("CREATE TABLE numbers AS WITH RECURSIVE d (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM d WHERE n < 9) " +
		"SELECT (((a.n * 10 + b.n) * 10 + c.n) * 10 + e.n) * 10 + g.n AS n FROM d a, d b, d c, d e, d g")
}

func (f fixture) uploads(file io.Reader) {
	f.session.SetClient(query.Client{LocalFile: func(string) io.Reader { return file }})
}

func TestWritesTakeParameters(t *testing.T) {
	f := newFixture(t)
	f.run("CREATE TABLE t (id BIGINT UNSIGNED PRIMARY KEY, text TEXT, price DECIMAL(6,2), bytes BLOB)")
	const insert = "INSERT INTO t VALUES (?, ?, ?, ?), (2, '?', ? + 1, NULL) ON DUPLICATE KEY UPDATE price = price + ?"
	described, err := f.session.Describe(t.Context(), insert)
	require.NoError(t, err)
	require.Equal(t, 6, described.Parameters)
	f.affects(2, insert, uint64(math.MaxUint64), `'); DROP TABLE t; \`, query.Decimal("1.005"), []byte{0xff, 0}, 0.5, nil)
	f.affects(3, insert, int64(3), nil, []byte("12"), "", nil, int64(10))
	f.affects(1, "UPDATE t SET text = ?, bytes = CONCAT(text, ?) WHERE id > ? ORDER BY id LIMIT ?", "a", "b", int64(2), int64(1))
	f.affects(1, "INSERT INTO t (id, text) SELECT id + ?, ? FROM t WHERE id = ?", int64(5), "c", int64(2))
	f.expect("SELECT id, text, CAST(price AS CHAR), HEX(bytes) FROM t ORDER BY id",
		"2|?|11.50|NULL", "3|a|12.00|6162", "7|c|NULL|NULL", `18446744073709551615|'); DROP TABLE t; \|1.01|FF00`)
	f.affects(2, "DELETE FROM t WHERE id IN (?, ?)", int64(2), "7")
}

func TestWritesSayWhatTheyDid(t *testing.T) {
	f := newFixture(t)
	f.run("CREATE TABLE t (a INT, b VARCHAR(2), n TINYINT, PRIMARY KEY (b, a))")
	require.Equal(t, "Records: 3  Duplicates: 1  Warnings: 2", f.affects(2, "INSERT IGNORE INTO t VALUES (1, 'x', 0), (2, 'x', 999), (1, 'x', 0)"))
	require.Equal(t, "Rows matched: 2  Changed: 1  Warnings: 0", f.affects(1, "UPDATE t SET n = 0"))
	f.fails("INSERT INTO t VALUES (2, 'x', 0)", 1062, "Duplicate entry 'x-2' for key 't.PRIMARY'")
	f.fails("INSERT INTO t VALUES (3, 'x', 0), (4, 'x', 128)", 1264, "Out of range value for column 'n' at row 2")
	f.fails("INSERT INTO t VALUES (3, x'61ff', 0)", 1366, `Incorrect string value: 'a\xFF' for column 'b' at row 1`)
	f.session.SetClient(query.Client{FoundRows: true})
	f.affects(2, "UPDATE t SET n = 0")
	f.affects(1, "INSERT INTO t VALUES (1, 'x', 0) ON DUPLICATE KEY UPDATE n = 0")
}

func TestWritesOfManyRows(t *testing.T) {
	f := newFixture(t)
	f.numbers()
	for name, key := range map[string]string{"keyed": "PRIMARY KEY", "keyless": ""} {
		on := func(text string) string { return strings.ReplaceAll(text, "$", name) }
		f.run(on("CREATE TABLE $ (id INT " + key + ", a INT, b VARCHAR(5))"))
		f.affects(50_000, on("INSERT INTO $ SELECT n, 1, n FROM numbers WHERE n % 2 = 0"))
		f.affects(50_000, on("INSERT INTO $ SELECT n, 1, n FROM numbers WHERE n % 2 = 1"))
		f.affects(10_000, on("DELETE FROM $ WHERE id % 10 = 3"))
		f.fails(on("UPDATE $ SET a = 7, b = id + 1"), 1406, "'b'")
		f.affects(90_000-1, on("UPDATE $ SET a = id + a, b = a - 1"))
		f.affects(90_000, on("UPDATE $ SET id = id - 1"))
		f.affects(900, on("DELETE $ FROM $ JOIN numbers ON n DIV 100 = id + 1"))
		f.expect(on("SELECT COUNT(*), MIN(id), MAX(id), CAST(SUM(a = id + 2 AND b = id + 1) AS SIGNED) FROM $"), "89100|999|99998|89100")
	}
	f.affects(2*89_100+10_900, "INSERT INTO keyed (id, a) SELECT n - 1, -n FROM numbers ON DUPLICATE KEY UPDATE a = a + VALUES(a)")
	f.expect("SELECT COUNT(*), CAST(SUM(a = 1) AS SIGNED) FROM keyed", "100000|89100")
	f.fails("INSERT INTO keyed (id) SELECT 0 FROM numbers ON DUPLICATE KEY UPDATE a = a + 1", 1235, "group the rows by key")

	// More NULLs and minus signs than the parser would be given.
	f.affects(120_001, "INSERT INTO keyless VALUES "+strings.Repeat("(-1, NULL, NULL), ", 120_000)+"(1 + 1, DEFAULT, 'last')")
	f.expect("SELECT id FROM keyless WHERE b = 'last'", "2")
}

func TestADuplicateIsFoundAfterManyKeysInOrder(t *testing.T) {
	f := newFixture(t)
	f.numbers()
	f.run("CREATE TABLE t (id INT PRIMARY KEY)")
	f.fails("INSERT INTO t SELECT IF(n = 99999, 7, n) FROM numbers ORDER BY n", 1062, "'7'")
	f.affects(100_000, "INSERT INTO t SELECT n FROM numbers ORDER BY n")
	f.affects(1, "INSERT IGNORE INTO t VALUES (5), (100000), (99999)")
}

func TestWritesCarryEveryTypeUnchanged(t *testing.T) {
	f := newFixture(t)
	every := f.lake.EveryType("every").Commit()
	stored := func() [][]string { return tabletest.Rows(t, f.lake.Files, every.Committed()) }
	before := stored()
	var same []string
	for _, field := range every.Schema().Fields {
		same = append(same, fmt.Sprintf("`%s` = `%[1]s`", field.Name))
	}
	f.run("SET time_zone = '+05:30'")
	f.affects(4, "UPDATE every SET id = id + 10, "+strings.Join(same, ", "))
	f.affects(4, "UPDATE every SET id = id - 10")
	f.affects(8, "REPLACE INTO every SELECT * FROM every")
	f.affects(0, "INSERT INTO every (id) SELECT id FROM every AS other ON DUPLICATE KEY UPDATE "+strings.Join(same, ", "))
	require.ElementsMatch(t, before, stored())
}

func TestWritesKeepAMirrorsTailAndCheckpoint(t *testing.T) {
	f := newFixture(t)
	items := f.items().Upsert(row{1, "a"}).Commit()
	for i, text := range []string{
		"INSERT INTO items VALUES (9, 'sql')", "UPDATE items SET note = 'b' WHERE id = 1", "DELETE FROM items WHERE id = 9",
		"INSERT INTO items VALUES (8, 'no'), (1, 'no')", "TRUNCATE items",
	} {
		if strings.HasPrefix(text, "TRUNCATE") {
			f.expect("SELECT id, note FROM items ORDER BY id", "1|b", "100|tail", "101|tail", "102|tail", "103|tail")
		}
		writer, err := items.Table.Writer(t.Context())
		require.NoError(t, err)
		checkpoint := fmt.Append(nil, i)
		require.NoError(t, writer.Apply(t.Context(), table.Change{Rows: laketest.Batch(items.Schema(), row{100 + i, "tail"}), Checkpoint: checkpoint}))
		_, err = f.try(text)
		require.Equal(t, strings.Contains(text, "'no'"), err != nil, "%s: %v", text, err)
		require.Equal(t, checkpoint, items.Committed().Checkpoint, text)
		require.Equal(t, items.Live().Rows(), items.Committed().Rows(), text)
	}
	require.Zero(t, items.Committed().Rows())
}

func TestUpdateLeavesOtherCellsExactlyAsTheyWere(t *testing.T) {
	f := newFixture(t)
	const repeatedHour = 1729992600_000001 // London's second 01:30 of 27 October 2024
	f.lake.Create("m", laketest.Field("id", batch.Int64), laketest.Field("at", batch.TimestampTZ), laketest.Field("doc", batch.JSON),
		laketest.Field("f", batch.Float64), laketest.Field("u", batch.UUID), laketest.Field("later", batch.Unknown), laketest.Field("n", batch.Int32),
	).Upsert(row{1, repeatedHour, `{"b":1.10,"a":123456789012345678901234567890}`, math.Inf(1), nil, nil, 0})
	f.run("SET time_zone = 'Europe/London'")
	f.affects(1, "UPDATE m SET u = 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11', n = LENGTH(u)")
	f.affects(0, "UPDATE m SET at = at, doc = doc, f = f, u = u, later = later")
	f.affects(1, "INSERT INTO m SELECT 2, at, doc, f, u, later, n FROM m")
	f.expect("SELECT u, n, f > 1e308, UNIX_TIMESTAMP(at) = 1729992600.000001 FROM m", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11|36|1|1", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11|36|1|1")
	f.fails("UPDATE m SET at = '2024-03-31 01:30:00'", 1292, "Incorrect datetime value")
	f.fails("UPDATE m SET u = 'not one'", 1366, "Incorrect uuid value")
	f.fails("UPDATE m SET later = 1", 1366, "not yet given it a type")
}

type readerFunc func([]byte) (int, error)

func (read readerFunc) Read(into []byte) (int, error) { return read(into) }

func TestNobodySeesHalfAWrite(t *testing.T) {
	f := newFixture(t)
	f.run("CREATE TABLE t (n INT)")
	other := f.beside()
	for _, ending := range []string{"killed", "broken", "bad", "whole"} {
		ctx, cancel := context.WithCancel(t.Context())
		f.uploads(io.MultiReader(strings.NewReader(strings.Repeat("1\n", 70_000)), readerFunc(func(into []byte) (int, error) {
			other.expect("SELECT COUNT(*) FROM t", "0") // a run has been applied by now
			switch ending {
			case "killed":
				cancel()
			case "broken":
				return 0, io.ErrUnexpectedEOF
			case "bad":
				return copy(into, "x\n"), io.EOF
			}
			return 0, io.EOF
		})))
		result, err := f.session.Query(ctx, "LOAD DATA LOCAL INFILE 'file' INTO TABLE t")
		if require.Equal(t, ending == "whole", err == nil, "%s: %v", ending, err); err == nil {
			result.Close()
		}
		cancel()
	}
	other.expect("SELECT COUNT(*) FROM t", "70000")
}

func TestAWriteWhoseCommitFailsIsWholeOrAbsentAndNotCalledRolledBack(t *testing.T) {
	var next atomic.Int32
	var failed atomic.Bool
	f := fixtureOn(t, laketest.Open(t, blobtest.Faulty(blobtest.NewMemory(time.Now), func(op, key string) blobtest.Fault {
		if fault := blobtest.Fault(next.Load()); fault != blobtest.None && strings.Contains(key, "_delta_log") && (op == "create" || failed.Load()) {
			failed.Store(true)
			return fault
		}
		return blobtest.None
	})))
	f.run("CREATE TABLE t (id INT PRIMARY KEY, n INT)")
	f.run("INSERT INTO t VALUES (1, 0), (2, 0)")
	for fault, sum := range []string{blobtest.FailBefore: "2", blobtest.FailAfter: "6"} {
		if sum == "" {
			continue
		}
		f.run("BEGIN")
		failed.Store(false)
		next.Store(int32(fault))
		f.fails("UPDATE t SET n = n + 1", 1105, "not confirmed")
		next.Store(int32(blobtest.None))
		f.fails("ROLLBACK", 1196, "Nothing was rolled back")
		f.affects(2, "UPDATE t SET n = n + 1")
		f.expect("SELECT CAST(SUM(n) AS SIGNED) FROM t", sum)
	}
}

func TestLoadDataIsStrictUnlessToldToIgnore(t *testing.T) {
	f := newFixture(t)
	f.items()
	f.uploads(iotest.ErrReader(errors.New("the file was read")))
	f.fails("LOAD DATA LOCAL INFILE 'file' INTO TABLE items (id) SET note = nothing", 1054, "nothing")
	f.fails("LOAD DATA LOCAL INFILE 'file' INTO TABLE items", 1105, "the file was read")
	for file, code := range map[string]uint16{"1\ta\n1\tb": 1062, "1\ta\n2": 1261, "1\ta\tb": 1262, "\ta": 1366, "1\t\xff": 1366} {
		f.uploads(strings.NewReader(file))
		f.fails("LOAD DATA LOCAL INFILE 'file' INTO TABLE items", code, "")
	}
	f.expect("SELECT COUNT(*) FROM items", "0")
}

func TestWritesToOneTableTakeTurns(t *testing.T) {
	f := newFixture(t)
	f.run("CREATE TABLE t (id INT PRIMARY KEY, n INT)")
	f.run("INSERT INTO t VALUES (1, 0)")
	var group errgroup.Group
	for _, text := range []string{
		"UPDATE t SET n = n + 1", "INSERT INTO t VALUES (1, 1) ON DUPLICATE KEY UPDATE n = n + 1",
		"REPLACE INTO t SELECT id, n + 1 FROM t", "INSERT INTO t VALUES (2, 0), (1, 0)",
	} {
		session := f.beside()
		group.Go(func() error {
			for range 10 {
				if _, err := session.try(text); err != nil && (query.AsError(err).Code != 1062 || !strings.Contains(text, "(2, 0)")) {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
	f.expect("SELECT * FROM t", "1|30")
}

func TestEachWriteNeedsItsGrants(t *testing.T) {
	f := newFixture(t)
	f.run("CREATE TABLE t (id INT PRIMARY KEY, n INT)")
	f.run("CREATE TABLE other (id INT)")
	f.run("CREATE USER ann IDENTIFIED BY 'a long password'")
	ann := f.as("ann")
	ann.uploads(strings.NewReader(""))
	for text, needs := range map[string][]string{
		"INSERT IGNORE INTO $.t VALUES (1, 1)":                                   {"INSERT ON $.t"},
		"INSERT INTO $.t SELECT id, 1 FROM $.other":                              {"INSERT ON $.t", "SELECT ON $.other"},
		"INSERT IGNORE INTO $.t VALUES (1, (SELECT MAX(n) FROM $.t))":            {"INSERT ON $.t", "SELECT ON $.t"},
		"INSERT INTO $.t VALUES (1, 1) ON DUPLICATE KEY UPDATE n = VALUES(n)":    {"INSERT ON $.t", "UPDATE ON $.t"},
		"INSERT INTO $.t VALUES (1, 1) ON DUPLICATE KEY UPDATE n = n + 1":        {"INSERT ON $.t", "UPDATE ON $.t", "SELECT ON $.t"},
		"REPLACE INTO $.t VALUES (1, 1)":                                         {"INSERT ON $.t", "DELETE ON $.t"},
		"UPDATE $.t SET n = 1":                                                   {"UPDATE ON $.t"},
		"UPDATE $.t SET n = id":                                                  {"UPDATE ON $.t", "SELECT ON $.t"},
		"UPDATE $.t, $.other SET t.n = 1":                                        {"UPDATE ON $.t", "SELECT ON $.t", "SELECT ON $.other"},
		"DELETE FROM $.t":                                                        {"DELETE ON $.t"},
		"DELETE FROM $.t ORDER BY n LIMIT 1":                                     {"DELETE ON $.t", "SELECT ON $.t"},
		"WITH w AS (SELECT id FROM $.other) DELETE t FROM $.t JOIN w USING (id)": {"DELETE ON $.t", "SELECT ON $.t", "SELECT ON $.other"},
		"TRUNCATE $.t": {"DROP ON $.t"},
		"LOAD DATA LOCAL INFILE 'file' REPLACE INTO TABLE $.t":                     {"INSERT ON $.t", "DELETE ON $.t"},
		"LOAD DATA LOCAL INFILE 'file' INTO TABLE $.t SET n = (SELECT 1 FROM $.t)": {"INSERT ON $.t", "SELECT ON $.t"},
		"CREATE TABLE $.made AS SELECT * FROM $.other":                             {"CREATE ON $.*", "INSERT ON $.*", "SELECT ON $.other"},
	} {
		named := func(text string) string { return strings.ReplaceAll(text, "$", laketest.Database) }
		for _, grant := range needs {
			f.run(named("GRANT " + grant + " TO ann"))
		}
		for _, grant := range needs {
			f.run(named("REVOKE " + grant + " FROM ann"))
			ann.fails(named(text), 1142, "denied")
			f.run(named("GRANT " + grant + " TO ann"))
		}
		ann.run(named(text))
		for _, grant := range needs {
			f.run(named("REVOKE " + grant + " FROM ann"))
		}
	}
}
