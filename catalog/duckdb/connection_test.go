package duckdb_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/catalog/duckdb"
	"tarn/catalog/duckdb/laketest"
)

func TestARepeatedStatementKeepsItsTextAndNotItsRows(t *testing.T) {
	for _, caching := range []duckdb.Caching{duckdb.CacheNever, duckdb.CacheAlways} {
		lake := laketest.InMemory(t)
		db, items := openCopying(t, lake, caching, 1<<30), numbered(lake, "items", 100)
		db.read(items, "FROM %s", duckdb.Scan{Columns: []int{0}})
		texts := map[string]bool{}
		for step := range 5 {
			items.Delete(step).Upsert(row{1000 + step})
			query, relation := db.plan(items, items.Live(), duckdb.Scan{Columns: []int{0}})
			rows, err := drain(query, "SELECT count(*), min(id), max(id) FROM "+relation)
			require.NoError(t, err)
			require.Equal(t, [][]string{{"100", fmt.Sprint(step + 1), fmt.Sprint(1000 + step)}}, rows)
			texts[relation] = true
		}
		require.Len(t, texts, 1)
	}
}
