package mysql

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/catalog/duckdb/laketest"
	"tarn/storage/batch"
)

// BenchmarkReads times queries through the wire on 10 million rows in 30 files, all with
// deleted rows, and a tail of 500,000 updates. Twenty files hold updates, so no key rules them out.
func BenchmarkReads(b *testing.B) {
	const files, fileRows, tailBatches, tailBatchRows = 10, 1_000_000, 100, 5000
	const updateFiles, updateFileRows = 20, 50_000
	f := serve(b, laketest.OnDisk(b, b.TempDir()))
	bets := f.lake.Create("bets", laketest.Field("id", batch.Int64), laketest.Field("customer", batch.Int32),
		batch.Field{Name: "stake", Type: batch.DecimalOf(12, 2)}, laketest.Field("status", batch.String), laketest.Field("placed_at", batch.Timestamp))
	random, statuses := rand.New(rand.NewPCG(1, 2)), []string{"open", "won", "lost", "settled by a trader"}
	write := func(count int, id func(int) int) {
		rows := batch.New(bets.Schema())
		for i := range count {
			rows.Columns[0].AppendWord(int64(id(i)))
			rows.Columns[1].AppendWord(random.Int64N(100_000))
			rows.Columns[2].AppendWord(random.Int64N(100_000))
			rows.Columns[3].AppendString(statuses[random.IntN(len(statuses))])
			rows.Columns[4].AppendWord(1_798_891_200_000_000 + random.Int64N(1e12))
		}
		bets.Apply(rows)
	}
	for file := range files {
		write(fileRows, func(i int) int { return file*fileRows + i })
		bets.Commit()
	}
	anyID := func(int) int { return random.IntN(files * fileRows) }
	for range updateFiles {
		write(updateFileRows, anyID)
		bets.Commit()
	}
	for range tailBatches {
		write(tailBatchRows, anyID)
	}

	db := f.root("")
	count := func(text string, args ...any) (count int) {
		rows, err := db.Query(text, args...)
		require.NoError(b, err)
		var cells [5]sql.RawBytes
		for ; rows.Next(); count++ {
			if count == 0 {
				require.NoError(b, rows.Scan(&cells[0], &cells[1], &cells[2], &cells[3], &cells[4]))
			}
		}
		require.NoError(b, rows.Err())
		return count
	}
	for _, c := range []struct {
		name string
		rows int
		run  func() int
	}{
		{"NoTable", 1, func() int { return count("SELECT 1, 2, 3, 4, 5") }},
		{"Lookup", 1, func() int { return count(fmt.Sprint("SELECT * FROM bets WHERE id = ", anyID(0))) }},
		{"LookupAfterAChange", 1, func() int {
			write(1, anyID)
			return count("SELECT * FROM bets WHERE id = ?", anyID(0))
		}},
		{"Aggregate", 4, func() int {
			return count("SELECT status, COUNT(*), SUM(stake), MIN(placed_at), MAX(customer) FROM bets GROUP BY status")
		}},
		{"MillionRows", 1_000_000, func() int { return count("SELECT * FROM bets WHERE id < 1000000") }},
		{"MillionRowsPrepared", 1_000_000, func() int { return count("SELECT * FROM bets WHERE id < ?", 1_000_000) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				require.Equal(b, c.rows, c.run())
			}
		})
	}
}
