package duckdb_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/catalog/duckdb/laketest"
	"tarn/storage/batch"
	"tarn/storage/table/tabletest"
)

// Both readers must agree with what was written: across pages, in runs of every length, and where differences wrap.
func TestEveryEncodingReadsBack(t *testing.T) {
	random, lake := rand.New(rand.NewPCG(1, 2)), laketest.InMemory(t)
	ends := func(low, high int) any {
		return []any{low, high, 0, nil, int(random.Int32()), -int(random.Int32())}[random.IntN(6)]
	}
	columns := []struct {
		kind  batch.Kind
		value func(at int) any
	}{
		{batch.Int64, func(at int) any { return at }},
		{batch.Int32, func(int) any { return ends(math.MinInt32, math.MaxInt32) }},
		{batch.Int64, func(int) any { return ends(math.MinInt64, math.MaxInt64) }},
		{batch.Int64, func(int) any { return int(random.Uint64()) }},
		{batch.Int16, func(int) any { return int(int16(random.Int32())) }},
		{batch.Int32, func(at int) any { return []any{at, nil}[at/17_000%2] }},
		{batch.Int32, func(at int) any { return []any{int(math.Sqrt(float64(at))), nil}[at/300%2] }},
		{batch.Int32, func(int) any { return random.IntN(3000) }},
		{batch.Int8, func(int) any { return 7 }},
	}
	var fields []batch.Field
	for i, column := range columns {
		fields = append(fields, laketest.Field(string(rune('a'+i)), column.kind))
	}
	rows := make([]row, 35_003)
	for at := range rows {
		for _, column := range columns {
			rows[at] = append(rows[at], column.value(at))
		}
	}
	items := lake.Create("items", fields...).Upsert(rows...)
	want, stored := tabletest.Rows(t, lake.Files, items.Live()), items.Commit().Live()
	for _, got := range [][][]string{tabletest.Rows(t, lake.Files, stored), read(t, open(t, lake), stored, "FROM %s ORDER BY a")} {
		require.Equal(t, len(want), len(got))
		for at := range want {
			require.Equal(t, want[at], got[at])
		}
	}
}
