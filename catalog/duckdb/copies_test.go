package duckdb_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tarn/catalog/duckdb"
	"tarn/catalog/duckdb/laketest"
	"tarn/storage/batch"
	"tarn/storage/table"
)

type copying struct {
	*duckdb.DB
	t      *testing.T
	folder string
	// lacking is what its volume is short of.
	lacking *atomic.Int64
}

func openCopying(t *testing.T, lake *laketest.Lake, caching duckdb.Caching, bytes int64) copying {
	folder, lacking := t.TempDir(), new(atomic.Int64)
	db, err := duckdb.Open(duckdb.Config{Files: lake.Files, MemoryBytes: 128 << 20, SpillDir: folder,
		Copies: duckdb.Copies{Bytes: bytes, Caching: caching, Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
			Lacking: func(string) int64 { return lacking.Load() }}})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return copying{db, t, folder, lacking}
}

// plan returns a query and its relation, which has all the snapshot's columns unless some are given.
func (c copying) plan(of *laketest.Table, snapshot *table.Snapshot, scan duckdb.Scan) (*duckdb.Query, string) {
	scan.Table, scan.Copy = "t", &duckdb.CopyOf{ID: of.Root(), Pin: func(context.Context) (*table.Snapshot, func(), error) {
		snapshots, release := table.Pin(of.Table)
		return snapshots[0], release, nil
	}}
	if scan.Columns == nil {
		for i := range snapshot.Schema.Fields {
			scan.Columns = append(scan.Columns, i)
		}
	}
	query := c.NewQuery(c.t.Context())
	c.t.Cleanup(query.Close) // or a failure would leave the DB waiting for it
	relation, err := query.Scan(snapshot, scan)
	assert.NoError(c.t, err)
	return query, relation
}

func (c copying) read(of *laketest.Table, statement string, scan duckdb.Scan) ([][]string, duckdb.Reading) {
	query, relation := c.plan(of, of.Live(), scan)
	rows, err := drain(query, fmt.Sprintf(statement, relation))
	require.NoError(c.t, err)
	return rows, query.Readings()[0]
}

func (c copying) files() []string {
	files, err := filepath.Glob(filepath.Join(c.folder, "*", "copies", "*", "*"))
	require.NoError(c.t, err)
	return files
}

// inside runs a statement in which %s is the name of the only copy's table.
func (c copying) inside(statement string) string {
	name := filepath.Base(filepath.Dir(c.files()[0]))
	rows, err := drain(c.NewQuery(c.t.Context()), fmt.Sprintf(statement, name+".main.copied"))
	require.NoError(c.t, err)
	return rows[0][0]
}

func numbered(lake *laketest.Lake, name string, count int) *laketest.Table {
	rows := make([]row, count)
	for i := range rows {
		rows[i] = row{i, fmt.Sprint("note ", i*i)}
	}
	return lake.Create(name, laketest.Field("id", batch.Int64), laketest.Field("note", batch.String)).Upsert(rows...).Commit()
}

func TestEveryTypeReadsTheSameFromACopy(t *testing.T) {
	lake := laketest.InMemory(t)
	db, all := openCopying(t, lake, duckdb.CacheAlways, 1<<30), lake.EveryType("all").Commit()
	rows, reading := db.read(all, "FROM %s ORDER BY 1", duckdb.Scan{})
	require.Equal(t, read(t, db.DB, all.Live(), "FROM %s ORDER BY 1"), rows)
	require.Equal(t, 1, reading.FilesInCopy)

	query, relation := db.plan(all, all.Live(), duckdb.Scan{})
	defer query.Close()
	plan, err := query.Explain("SELECT note FROM "+relation+" WHERE i32 > 7", false)
	require.NoError(t, err)
	require.Contains(t, plan, "-> Read copy of t (note), filtered")
	require.Contains(t, plan, "files in copy=1")
}

func TestCopiesGiveWayOnAFullVolume(t *testing.T) {
	lake := laketest.InMemory(t)
	db, items := openCopying(t, lake, duckdb.CacheAlways, 1<<30), numbered(lake, "items", 100)
	filesInCopy := func() int {
		rows, reading := db.read(items, "SELECT count(*)::VARCHAR FROM %s", duckdb.Scan{})
		require.Contains(t, rows[0][0], "100")
		return reading.FilesInCopy
	}
	require.Equal(t, 1, filesInCopy())
	db.lacking.Store(1)
	require.Eventually(t, func() bool { return len(db.files()) == 0 }, time.Minute, 10*time.Millisecond, "with no query to prompt it")
	require.Zero(t, filesInCopy())
	require.Empty(t, db.files())
	db.lacking.Store(0)
	require.Equal(t, 1, filesInCopy())
}

// Snapshots of any age are read while the copy moves on, also between a query's planning and its start.
func TestACopyGivesEachSnapshotItsOwnRows(t *testing.T) {
	const statement = "SELECT *, min(id) OVER (), max(id) OVER () FROM %[1]s, (SELECT count(*), min(id), max(id) FROM %[1]s) s(c, l, h) ORDER BY 1"
	for seed := range uint64(4) {
		random, lake := rand.New(rand.NewPCG(seed, 0)), laketest.InMemory(t)
		db := openCopying(t, lake, []duckdb.Caching{duckdb.CacheAlways, duckdb.CacheRandom}[seed%2], 1<<30)
		items := lake.Create("items", laketest.Field("id", batch.Int64), laketest.Field("n", batch.Int32))
		var snapshots []*table.Snapshot
		finish, served := func() {}, 0
		for step := range 40 {
			switch chance := random.IntN(12); {
			case chance < 5:
				for range 1 + random.IntN(30) {
					items.Upsert(row{random.IntN(150), step})
				}
				items.Commit()
			case chance < 9:
				items.Delete(random.IntN(150), random.IntN(150)).Upsert(row{random.IntN(150), -step})
			case chance == 9:
				_, err := items.Commit().Compact(t.Context(), true)
				require.NoError(t, err)
			case chance == 10:
				items.Evolve(laketest.Field("n", batch.Int64), laketest.Field(fmt.Sprint("added", step), batch.String))
			}
			snapshots = append(snapshots, items.Live())
			snapshot, scan := snapshots[max(0, len(snapshots)-1-random.IntN(2)*random.IntN(6))], duckdb.Scan{}
			var bounds string
			if random.IntN(3) == 0 {
				id := random.IntN(150)
				scan.Bounds, bounds = []duckdb.Bound{between(snapshot.Schema, 0, id, id)}, fmt.Sprint(" WHERE id = ", id)
			}
			query, relation := db.plan(items, snapshot, scan)
			served += query.Readings()[0].FilesInCopy
			finish()
			finish = func() {
				rows, err := drain(query, fmt.Sprintf(statement, "(FROM "+relation+bounds+")"))
				require.NoError(t, err)
				require.Equal(t, read(t, db.DB, snapshot, fmt.Sprintf(statement, "(FROM %s"+bounds+")")), rows, "seed %d, step %d", seed, step)
			}
		}
		finish()
		require.Positive(t, served)
	}
}

func TestReadersOfACopyRunBesideItsChanges(t *testing.T) {
	lake := laketest.InMemory(t)
	db, items := openCopying(t, lake, duckdb.CacheRandom, 1<<30), numbered(lake, "items", 5000)
	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	for range 3 {
		readers.Go(func() {
			for ctx.Err() == nil {
				query, relation := db.plan(items, items.Live(), duckdb.Scan{})
				rows, err := drain(query, "SELECT count(*), count(DISTINCT id), count(note) FROM "+relation)
				assert.NoError(t, err)
				assert.Equal(t, [][]string{{"5000", "5000", "5000"}}, rows)
			}
		})
	}
	for i := range 30 {
		items.Upsert(row{i * 100, "again"}, row{i, "and again"}).Commit()
		time.Sleep(10 * time.Millisecond)
	}
	stop()
	readers.Wait()
}

func TestConditionsDoNotFailOnRowsThatACopyHides(t *testing.T) {
	lake := laketest.InMemory(t)
	db := openCopying(t, lake, duckdb.CacheAlways, 1<<30)
	items := lake.Create("items", laketest.Field("id", batch.Int64)).Upsert(row{1}, row{2}, row{3}).Commit()
	before := items.Live()
	items.Upsert(row{1 << 62}).Commit()
	for _, snapshot := range []*table.Snapshot{before, nil} {
		if snapshot == nil {
			snapshot = items.Delete(1 << 62).Live()
		}
		for _, condition := range []string{"id * id = 4", "id::TINYINT::VARCHAR = '2'", "id * id = 4 AND id > 1"} {
			query, relation := db.plan(items, snapshot, duckdb.Scan{})
			rows, err := drain(query, "FROM "+relation+" WHERE "+condition)
			require.NoError(t, err, condition)
			require.Equal(t, [][]string{{"2"}}, rows)
			require.Equal(t, 1, query.Readings()[0].FilesInCopy)
		}
	}
}

func TestATableInRegularUseGetsACopyThatFollowsIt(t *testing.T) {
	t.Parallel()
	lake := laketest.InMemory(t)
	db, items, once := openCopying(t, lake, duckdb.CacheAuto, 1<<30), numbered(lake, "items", 100), numbered(lake, "once", 100)
	db.read(once, "FROM %s", duckdb.Scan{})
	awaitCopy := func(files int, scan duckdb.Scan) {
		for range 3 {
			db.read(items, "FROM %s", scan)
		}
		for _, reading := db.read(items, "FROM %s", scan); reading.FilesInCopy < files; _, reading = db.read(items, "FROM %s", scan) {
			time.Sleep(2500 * time.Millisecond)
		}
	}
	awaitCopy(1, duckdb.Scan{Columns: []int{0}})
	items.Upsert(row{5, "again"}).Commit()
	awaitCopy(2, duckdb.Scan{})
	require.Len(t, db.files(), 1)
	require.NoError(t, db.DropCopies())
	require.Empty(t, db.files())
}

func TestCopiesStayWithinTheirShare(t *testing.T) {
	lake := laketest.InMemory(t)
	first, second := numbered(lake, "first", 100), numbered(lake, "second", 100)
	measured := openCopying(t, lake, duckdb.CacheAlways, 1<<30)
	measured.read(first, "FROM %s", duckdb.Scan{})
	info, err := os.Stat(measured.files()[0])
	require.NoError(t, err)

	for copies, bytes := range []int64{info.Size() / 2, info.Size() * 3 / 2} {
		db := openCopying(t, lake, duckdb.CacheAlways, bytes)
		for _, each := range []*laketest.Table{first, second, first} {
			rows, reading := db.read(each, "SELECT count(note) FROM %s", duckdb.Scan{})
			require.Equal(t, [][]string{{"100"}}, rows)
			require.Equal(t, copies, reading.FilesInCopy)
			require.Len(t, db.files(), copies)
		}
	}
}

func TestACopyIsPackedOnceItOutgrowsTheRoomForUnpackedOnes(t *testing.T) {
	const room = 1 << 20
	lake := laketest.InMemory(t)
	db, growing := openCopying(t, lake, duckdb.CacheAlways, 2*room), numbered(lake, "growing", 1000)
	compression := func() string {
		db.read(growing, "SELECT sum(id) FROM %s", duckdb.Scan{Columns: []int{0}})
		return db.inside("SELECT compression FROM pragma_storage_info('%s') LIMIT 1")
	}
	require.Equal(t, "Uncompressed", compression())
	rows := make([]row, room/8)
	for i := range rows {
		rows[i] = row{1000 + i, ""}
	}
	growing.Upsert(rows...).Commit()
	require.Equal(t, "BitPacking", compression())
}

func TestADamagedCopyIsDroppedAndMadeAgain(t *testing.T) {
	lake := laketest.InMemory(t)
	db, items := openCopying(t, lake, duckdb.CacheAlways, 1<<30), numbered(lake, "items", 300_000)
	const statement = "SELECT sum(hash(note)) FROM %s"
	query, relation := db.plan(items, items.Live(), duckdb.Scan{})
	file, err := os.OpenFile(db.files()[0], os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = file.WriteAt(bytes.Repeat([]byte{0xA5}, 2<<20), 12<<10)
	require.NoError(t, err)
	require.NoError(t, file.Close())
	_, err = drain(db.NewQuery(t.Context()), "SELECT count(DISTINCT i) FROM range(6000000) t(i)") // pushes the copy out of memory
	require.NoError(t, err)

	_, err = drain(query, fmt.Sprintf(statement, relation))
	require.ErrorContains(t, err, "run the query again")
	rows, reading := db.read(items, statement, duckdb.Scan{})
	require.Equal(t, read(t, db.DB, items.Live(), statement), rows)
	require.Equal(t, reading.FilesRead, reading.FilesInCopy)
}

func TestTheKeyIndexNarrowsALookupToItsRow(t *testing.T) {
	lake := laketest.InMemory(t)
	items := numbered(lake, "items", 100)
	for i := range 5 {
		items.Upsert(row{i, "low"}, row{99 - i, "high"}).Commit()
	}
	items.Upsert(row{7, "tail"}, row{8, "tail"})
	for _, caching := range []duckdb.Caching{duckdb.CacheAuto, duckdb.CacheAlways} {
		db := openCopying(t, lake, caching, 1<<30)
		for id, note := range map[int]string{3: "low", 50: "note 2500", 7: "tail"} {
			rows, reading := db.read(items, "FROM %s", duckdb.Scan{Bounds: []duckdb.Bound{between(items.Schema(), 0, id, id)}})
			require.Equal(t, [][]string{{fmt.Sprint(id), note}}, rows)
			require.Equal(t, 1, reading.FilesRead+int(reading.MemoryRows))
		}
	}
}

func TestCancelledQueriesHarmNeitherACopyNorAConnection(t *testing.T) {
	lake := laketest.InMemory(t)
	db, items := openCopying(t, lake, duckdb.CacheAlways, 1<<30), numbered(lake, "items", 100)
	db.read(items, "FROM %s", duckdb.Scan{})
	files := db.files()
	for wait := range 300 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(wait)*time.Microsecond)
		query := db.NewQuery(ctx)
		if relation, err := query.Scan(items.Live(), duckdb.Scan{Copy: &duckdb.CopyOf{ID: items.Root()}}); err == nil {
			_, _ = drain(query, "FROM "+relation) // either outcome will do
		}
		query.Close()
		cancel()
		rows, _ := db.read(items, "SELECT count(*) FROM %s", duckdb.Scan{})
		require.Equal(t, [][]string{{"100"}}, rows)
	}
	require.Equal(t, files, db.files())
}
