package duckdb_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/catalog/duckdb"
	"tarn/catalog/duckdb/laketest"
	"tarn/storage/batch"
	"tarn/storage/blob/blobtest"
	"tarn/storage/table"
	"tarn/storage/table/tabletest"
	"tarn/tests/leaks"
)

func TestMain(m *testing.M) { leaks.Main(m) }

type row = laketest.Row

func open(t *testing.T, lake *laketest.Lake, functions ...duckdb.Function) *duckdb.DB {
	db, err := duckdb.Open(duckdb.Config{Files: lake.Files, MemoryBytes: 128 << 20, SpillDir: t.TempDir(), Functions: functions})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

func drain(query *duckdb.Query, statement string) (rows [][]string, err error) {
	defer query.Close()
	if err := query.Start(statement); err != nil {
		return nil, err
	}
	for {
		chunk, err := query.Next()
		if errors.Is(err, io.EOF) {
			return rows, nil
		}
		if err != nil {
			return rows, err
		}
		for i := range chunk.Len() {
			rows = append(rows, tabletest.Cells(chunk, i))
		}
	}
}

// read runs a statement in which %s stands for the snapshot's relation, with all its columns.
func read(t *testing.T, db *duckdb.DB, snapshot *table.Snapshot, statement string, bounds ...duckdb.Bound) [][]string {
	scan := duckdb.Scan{Bounds: bounds}
	for i := range snapshot.Schema.Fields {
		scan.Columns = append(scan.Columns, i)
	}
	query := db.NewQuery(t.Context())
	relation, err := query.Scan(snapshot, scan)
	require.NoError(t, err)
	rows, err := drain(query, strings.ReplaceAll(statement, "%s", relation))
	require.NoError(t, err)
	return rows
}

func between(schema *batch.Schema, column int, low, high any) duckdb.Bound {
	ends := laketest.Batch(&batch.Schema{Fields: schema.Fields[column : column+1]}, row{low}, row{high})
	return duckdb.Bound{Column: column, Range: ends.Columns[0]}
}

func TestEveryTypeReadsTheSameFromTailAndFile(t *testing.T) {
	for name, lake := range map[string]*laketest.Lake{"disk": laketest.OnDisk(t, t.TempDir()), "cache": laketest.InMemory(t)} {
		db, all := open(t, lake), lake.EveryType("all")
		want := tabletest.Rows(t, lake.Files, all.Live())
		require.Len(t, want, 4)
		require.ElementsMatch(t, want, read(t, db, all.Live(), "FROM %s"), name)
		require.ElementsMatch(t, want, read(t, db, all.Commit().Live(), "FROM %s"), name)
	}
}

func TestBoundsOfEveryTypeKeepTheirRow(t *testing.T) {
	lake := laketest.InMemory(t)
	db, all := open(t, lake), lake.EveryType("all")
	tail := all.Live()
	source := tail.Parts[0].Tail
	for _, snapshot := range []*table.Snapshot{tail, all.Commit().Live()} {
		for at, field := range snapshot.Schema.Fields[:len(snapshot.Schema.Fields)-1] {
			for i := range 3 {
				bound := duckdb.Bound{Column: at, Range: batch.Column{Type: field.Type}}
				bound.Range.AppendRows(&source.Columns[at], []uint32{uint32(i), uint32(i)})
				require.Contains(t, read(t, db, snapshot, "SELECT id FROM %s", bound), []string{fmt.Sprint(i + 1)}, field.Name)
			}
		}
	}
}

func TestFilesOfOlderSchemasAreRead(t *testing.T) {
	lake := laketest.InMemory(t)
	db := open(t, lake)
	wide := batch.Field{Name: "price", Type: batch.DecimalOf(24, 3)}
	items := lake.Create("items", laketest.Field("file_index", batch.Int32), batch.Field{Name: "price", Type: batch.DecimalOf(4, 1)}).
		Upsert(row{1, 15}, row{2, 25}).Commit().Upsert(row{3, 35}).
		Evolve(laketest.Field("file_index", batch.Int64), wide, laketest.Field(`file_row_number "x"`, batch.String)).
		Upsert(row{1 << 40, 4500, "new"}).Delete(2)
	want := [][]string{{"1", "1500", "NULL"}, {"3", "3500", "NULL"}, {"1099511627776", "4500", "new"}}
	require.Equal(t, want, read(t, db, items.Live(), "FROM %s ORDER BY 1"))
	require.Equal(t, want, read(t, db, items.Commit().Live(), "FROM %s ORDER BY 1"))
	require.Equal(t, want[:1], read(t, db, items.Live(), "FROM %s WHERE price = 1.5", between(items.Schema(), 1, 1500, 1500)))
}

func TestNaNIsNotPrunedAway(t *testing.T) {
	lake := laketest.InMemory(t)
	db := open(t, lake)
	readings := lake.Create("readings", laketest.Field("id", batch.Int64), laketest.Field("v", batch.Float64)).
		Upsert(row{1, 1.0}, row{2, math.NaN()}).Commit()
	require.Equal(t, [][]string{{"2"}}, read(t, db, readings.Live(), "SELECT id FROM %s WHERE v > 5", between(readings.Schema(), 1, 5.0, nil)))
}

func TestScansMatchTheTableUnderRandomChanges(t *testing.T) {
	lake, seeds := laketest.InMemory(t), uint64(25)
	if os.Getenv("TARN_SOAK") == "1" {
		seeds = 2000
	}
	db := open(t, lake)
	for seed := range seeds {
		random := rand.New(rand.NewPCG(seed, 0))
		items := lake.Create(fmt.Sprint("t", seed), laketest.Field("id", batch.Int64), laketest.Field("note", batch.String))
		model := map[int]string{}
		for step := range random.IntN(9) {
			start, stride, deleting := random.IntN(5000)-1000, 1+random.IntN(3), random.IntN(3) == 0
			var rows []row
			var keys []any
			for i := range []int{1, 70, 2500}[random.IntN(3)] {
				id := start + i*stride
				model[id] = strings.Repeat("x", (id+1000+step)%20)
				if rows, keys = append(rows, row{id, model[id]}), append(keys, id); deleting {
					delete(model, id)
				}
			}
			if deleting {
				items.Delete(keys...)
			} else {
				items.Upsert(rows...)
			}
			if random.IntN(2) == 0 {
				items.Commit()
			}
		}
		low := random.IntN(6000) - 1000
		high := low + []int{0, 100, 6000}[random.IntN(3)]
		var want [][]string
		for id := low; id <= high; id++ {
			if note, ok := model[id]; ok {
				want = append(want, []string{fmt.Sprint(id), note})
			}
		}
		statement, count := fmt.Sprintf("FROM %%s WHERE id BETWEEN %d AND %d ORDER BY id", low, high), fmt.Sprint(len(model))
		require.Equal(t, want, read(t, db, items.Live(), statement, between(items.Schema(), 0, low, high)), "seed %d", seed)
		require.Equal(t, want[:min(3, len(want))], read(t, db, items.Live(), statement+" LIMIT 3"), "seed %d", seed)
		require.Equal(t, [][]string{{count, count}},
			read(t, db, items.Live(), "SELECT count(*), (SELECT count(*) FROM %s a JOIN %s b USING (id)) FROM %s"), "seed %d", seed)
	}
}

// DuckDB shares subplans that look alike. These differ only in their handles.
func TestTwoSnapshotsOfOneTableStayApart(t *testing.T) {
	lake := laketest.InMemory(t)
	items := lake.Create("items", laketest.Field("id", batch.Int64)).Upsert(row{1}, row{2}, row{4}).Commit().Delete(1).Upsert(row{8})
	query, scan := open(t, lake).NewQuery(t.Context()), duckdb.Scan{Columns: []int{0}}
	before, err := query.Scan(items.Live(), scan)
	require.NoError(t, err)
	after, err := query.Scan(items.Delete(2, 8).Upsert(row{16}).Live(), scan)
	require.NoError(t, err)
	rows, err := drain(query, fmt.Sprintf("SELECT (SELECT sum(id) FROM %s), (SELECT sum(id) FROM %s)", before, after))
	require.NoError(t, err)
	require.Equal(t, [][]string{{"14", "20"}}, rows)
}

func TestPrunedFilesAreNotFetched(t *testing.T) {
	store := blobtest.NewMemory(time.Now)
	laketest.Open(t, store).Create("items", laketest.Field("id", batch.Int64)).
		Upsert(row{1}, row{2}).Commit().Upsert(row{11}, row{12}).Commit().Upsert(row{21}, row{22}).Commit()
	lake := laketest.Open(t, store)
	snapshot := lake.Table("items").Live()
	require.Equal(t, [][]string{{"11"}, {"12"}}, read(t, open(t, lake), snapshot, "FROM %s", between(snapshot.Schema, 0, 12, 20)))
	cached, err := filepath.Glob(filepath.Join(lake.Files.Root(), "*.cached"))
	require.NoError(t, err)
	require.Len(t, cached, 1)
}

func TestDeletesLeaveRowGroupPruningOn(t *testing.T) {
	lake := laketest.InMemory(t)
	items := lake.Create("items", laketest.Field("id", batch.Int64)).Upsert(row{1}, row{2}, row{3}).Commit().Delete(1)
	explained := fmt.Sprint(read(t, open(t, lake), items.Live(), "EXPLAIN FROM %s WHERE id = 2"))
	require.Contains(t, explained, "tarn_live")
	require.Contains(t, explained, "Filters: id = 2")
}

func TestPathsAreNotPatterns(t *testing.T) {
	parent := t.TempDir()
	folder := filepath.Join(parent, "c0=9", "it's [a] l?ke*")
	lake := laketest.OnDisk(t, folder)
	items := lake.Create("items", laketest.Field("id", batch.Int64)).Upsert(row{1}).Commit()
	for _, twin := range []string{"it's a lake", "it's a like"} {
		require.NoError(t, os.CopyFS(filepath.Join(parent, "c0=9", twin), os.DirFS(folder)))
	}
	require.Equal(t, [][]string{{"1"}}, read(t, open(t, lake), items.Live(), "FROM %s"))
}

func TestTheInstanceIsLockedDown(t *testing.T) {
	parent := t.TempDir()
	db, outside := open(t, laketest.OnDisk(t, filepath.Join(parent, "lake"))), filepath.Join(parent, "lake-not")
	require.NoError(t, os.WriteFile(outside, []byte("private"), 0o600))
	for statement, cause := range map[string]string{
		"FROM read_text('" + outside + "')":                 "disabled",
		"FROM read_text('" + parent + "/lake/../lake-not')": "disabled",
		"COPY (SELECT 1) TO '" + outside + ".csv'":          "disabled",
		"ATTACH '" + outside + ".db'":                       "disabled",
		"LOAD '" + outside + ".duckdb_extension'":           "disabled",
		"SET enable_external_access = true":                 "locked",
		"SET memory_limit = '100GB'":                        "locked",
		"SET allowed_directories = ['" + parent + "']":      "locked",
	} {
		_, err := drain(db.NewQuery(t.Context()), statement)
		require.ErrorContains(t, err, cause, statement)
	}
	rows, err := drain(db.NewQuery(t.Context()), "SELECT current_setting('autoinstall_known_extensions'), current_setting('autoload_known_extensions')")
	require.NoError(t, err)
	require.Equal(t, [][]string{{"0", "0"}}, rows)
}

func TestParquetMetadataIsCachedWithinTheMemoryLimit(t *testing.T) {
	lake := laketest.InMemory(t)
	db, items := open(t, lake), lake.EveryType("all").Commit()
	read(t, db, items.Live(), "FROM %s")
	require.Equal(t, [][]string{{"1"}}, read(t, db, items.Live(), "SELECT memory_usage_bytes > 0 FROM duckdb_memory() WHERE tag = 'OBJECT_CACHE'"))
}

func TestASortLargerThanMemorySpills(t *testing.T) {
	rows, err := drain(open(t, laketest.InMemory(t)).NewQuery(t.Context()),
		"SELECT count(*), max(length(s)) FROM (SELECT s, row_number() OVER (ORDER BY s) n FROM (SELECT repeat(md5(i::VARCHAR), 8) s FROM range(700000) t(i))) WHERE n > 1")
	require.NoError(t, err)
	require.Equal(t, [][]string{{"699999", "256"}}, rows)
}

func TestSpillingStopsAtItsLimit(t *testing.T) {
	db, err := duckdb.Open(duckdb.Config{Files: laketest.InMemory(t).Files, MemoryBytes: 64 << 20, SpillDir: t.TempDir(), SpillBytes: 4 << 20})
	require.NoError(t, err)
	defer func() { require.NoError(t, db.Close()) }()
	_, err = drain(db.NewQuery(t.Context()), "SELECT max(n) FROM (SELECT row_number() OVER (ORDER BY md5(i::VARCHAR)) n FROM range(3000000) t(i))")
	require.ErrorContains(t, err, "more than its share of the disk")
}

func TestResultsStreamAndCancel(t *testing.T) {
	db, stopped := open(t, laketest.InMemory(t)), errors.New("stopped")
	endless := db.NewQuery(t.Context())
	require.NoError(t, endless.Start("FROM range(1000000000000)"))
	chunk, err := endless.Next()
	require.NoError(t, err)
	require.Equal(t, int64(1), chunk.Columns[0].Words[1])
	endless.Close()

	for _, delay := range []time.Duration{0, 50 * time.Millisecond} {
		ctx, cancel := context.WithTimeoutCause(t.Context(), delay, stopped)
		_, err = drain(db.NewQuery(ctx), "SELECT sum(hash(i)) FROM range(1000000000000) t(i)")
		cancel()
		require.ErrorIs(t, err, stopped)
		rows, err := drain(db.NewQuery(t.Context()), "SELECT 1")
		require.NoError(t, err, "the connection is clean for the next query")
		require.Equal(t, [][]string{{"1"}}, rows)
	}
}

// What a query lends to DuckDB is freed when it is closed, so no thread may go on with it.
func TestClosingAQueryEndsItsWork(t *testing.T) {
	var chunks atomic.Int64
	number, lake := batch.Of(batch.Int64), laketest.InMemory(t)
	db := open(t, lake, duckdb.Function{Name: "slowly", Args: []batch.Type{number}, Result: number,
		Eval: func(args []batch.Column, out *batch.Column) error {
			if chunks.Add(1) > 150 {
				time.Sleep(5 * time.Millisecond)
			}
			out.AppendRange(&args[0], 0, len(args[0].States))
			return nil
		}})
	query := db.NewQuery(t.Context())
	relation, err := query.Scan(numbered(lake, "items", 1_000_000).Live(), duckdb.Scan{Columns: []int{0, 1}})
	require.NoError(t, err)
	require.NoError(t, query.Start("FROM "+relation+" WHERE slowly(id) < 200000"))
	_, err = query.Next()
	require.NoError(t, err)
	query.Close()
	closed := chunks.Load()
	time.Sleep(50 * time.Millisecond)
	require.Equal(t, closed, chunks.Load())
}

func TestAnErrorAfterSomeRowsIsReported(t *testing.T) {
	rows, err := drain(open(t, laketest.InMemory(t)).NewQuery(t.Context()), "SELECT (i + 2144483647)::INTEGER FROM range(4000000) t(i)")
	var failure *duckdb.Error
	require.ErrorAs(t, err, &failure)
	require.Equal(t, duckdb.Conversion, failure.Class)
	require.NotEmpty(t, rows)
}

func TestGoFunctions(t *testing.T) {
	text := batch.Of(batch.String)
	db := open(t, laketest.InMemory(t), duckdb.Function{Name: "twice", Args: []batch.Type{text}, Result: text,
		Eval: func(args []batch.Column, out *batch.Column) error {
			for i, state := range args[0].States {
				switch value := string(args[0].Bytes(i)); {
				case state == batch.Null:
					out.AppendString("none")
				case value == "null":
					out.AppendNull()
				case value == "fail":
					return errors.New("as asked")
				case value == "panic":
					panic("as asked")
				default:
					out.AppendString(value + value)
				}
			}
			return nil
		}})
	for _, value := range []string{"fail", "panic"} {
		_, err := drain(db.NewQuery(t.Context()), "SELECT twice('"+value+"')")
		require.ErrorContains(t, err, "as asked")
	}
	rows, err := drain(db.NewQuery(t.Context()), "SELECT twice(v) FROM (VALUES ('ab'), (NULL), ('null'), ('1234567'), ('')) t(v)")
	require.NoError(t, err)
	require.Equal(t, [][]string{{"abab"}, {"none"}, {"NULL"}, {"12345671234567"}, {""}}, rows)
}
