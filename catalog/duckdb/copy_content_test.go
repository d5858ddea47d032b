package duckdb_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/catalog/duckdb"
	"tarn/catalog/duckdb/laketest"
	"tarn/storage/table"
)

const digest = "SELECT count(*), sum(hash(id, note)) FROM %s"

func deleteSome(items *laketest.Table, random *rand.Rand, count, among int) *laketest.Table {
	keys := make([]any, count)
	for i := range keys {
		keys[i] = random.IntN(among)
	}
	return items.Delete(keys...)
}

func TestACopyServesAFileThatWasCompactedWithoutTakingItIn(t *testing.T) {
	const rows = 20_000
	for seed := range uint64(4) {
		random, lake := rand.New(rand.NewPCG(seed, 0)), laketest.InMemory(t)
		db, items := openCopying(t, lake, duckdb.CacheAlways, 1<<30), numbered(lake, "items", rows)
		deleteSome(items, random, int(seed)*500, rows).Commit()
		db.read(items, digest, duckdb.Scan{})
		files := db.files()

		snapshots := []*table.Snapshot{deleteSome(items, random, 2000, rows).Commit().Live()}
		deleteSome(items, random, 100, rows)
		done, err := items.Compact(t.Context(), true)
		require.NoError(t, err)
		require.Equal(t, 1, done.FilesOut)
		for step := range 8 {
			snapshots = append(snapshots, items.Live())
			for _, snapshot := range []*table.Snapshot{items.Live(), snapshots[random.IntN(len(snapshots))]}[:1+step%2] {
				query, relation := db.plan(items, snapshot, duckdb.Scan{})
				got, err := drain(query, fmt.Sprintf(digest, relation))
				require.NoError(t, err)
				require.Equal(t, read(t, db.DB, snapshot, digest), got, "seed %d, step %d", seed, step)
				require.True(t, snapshot != items.Live() || query.Readings()[0].FilesInCopy == 1)
			}
			deleteSome(items, random, 1+random.IntN(400), rows)
		}
		require.Equal(t, files, db.files())
		require.Equal(t, "0", db.inside(fmt.Sprintf("SELECT count(*) FROM %%s WHERE tarn_place >= %d", rows)))
	}
}

func TestLostRowsLeaveACopyOnceTheTableRests(t *testing.T) {
	lake := laketest.InMemory(t)
	db, items := openCopying(t, lake, duckdb.CacheAlways, 1<<30), numbered(lake, "items", 100)
	heldAfterRead := func() string {
		rows, _ := db.read(items, digest, duckdb.Scan{})
		require.Equal(t, read(t, db.DB, items.Live(), digest), rows)
		return db.inside("SELECT count(*) FROM %s")
	}
	for id := range 3 {
		require.Equal(t, "100", heldAfterRead())
		items.Delete(id)
	}
	require.Equal(t, "100", heldAfterRead())
	require.Equal(t, "97", heldAfterRead())
	items.Delete(10, 11, 12)
	require.Equal(t, "97", heldAfterRead(), "as many again are no rest")
}

func TestACopyIsMadeAfreshOnceItsDeadRowsHaveCostAsMuch(t *testing.T) {
	lake := laketest.InMemory(t)
	db, items := openCopying(t, lake, duckdb.CacheAlways, 1<<30), numbered(lake, "items", 100)
	db.read(items, digest, duckdb.Scan{})
	first := db.files()
	for id := range 36 {
		items.Delete(id)
	}
	reads := 0
	for ; db.files()[0] == first[0]; reads++ {
		require.Less(t, reads, 200)
		db.read(items, digest, duckdb.Scan{})
	}
	require.InDelta(t, 64*64/36, reads, 2)
}

func TestMoreScansThanThereAreSievesHideTheSameRows(t *testing.T) {
	const rows, scans = 10_000, 40
	random, lake := rand.New(rand.NewPCG(1, 0)), laketest.InMemory(t)
	db, items := openCopying(t, lake, duckdb.CacheAlways, 1<<30), numbered(lake, "items", rows)
	db.read(items, digest, duckdb.Scan{})
	var checks []func()
	var relation string
	for range scans {
		var query *duckdb.Query
		snapshot := deleteSome(items, random, 20, rows).Live()
		query, relation = db.plan(items, snapshot, duckdb.Scan{})
		statement := fmt.Sprintf(digest, relation)
		checks = append(checks, func() {
			got, err := drain(query, statement)
			require.NoError(t, err)
			require.Equal(t, read(t, db.DB, snapshot, digest), got)
		})
	}
	require.Contains(t, relation, "tarn_live($p")
	for _, check := range checks {
		check()
	}
}
