//go:build interop

package interop

import (
	"fmt"
	"io"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/ingest/sourcedb"
	"tarn/tests/harness"
)

// BenchmarkReadPostgres compares decoding a table into batches with a binary COPY of it into nothing.
func BenchmarkReadPostgres(b *testing.B) {
	const rows = 1_000_000
	pg := harness.StartPostgres(b)
	pg.Exec(b, fmt.Sprintf(`CREATE UNLOGGED TABLE bets AS SELECT i::bigint AS id, i %% 9973 AS account, md5(i::text)::uuid AS ticket, 'market ' || i %% 50 AS market,
		(i %% 100000 * 0.01)::numeric(12,2) AS stake, (1 + i %% 700 * 0.01)::numeric(8,3) AS odds, i %% 3 = 0 AS live, i * 0.5::float8 AS score,
		timestamptz '2024-01-01' + i * interval '1.5 s' AS placed, nullif(date '2024-01-01' + i %% 9, '2024-01-01') AS settled FROM generate_series(1, %d) i`, rows))
	pg.Exec(b, "VACUUM FREEZE bets")
	db := openPostgresSource(b, pg)
	table := describe(b, db, "bets")
	reader, err := db.Reader(table, table.Schema(), sourcedb.Options{})
	require.NoError(b, err)

	var copying, reading struct{ wall, cpu time.Duration }
	measure := func(into *struct{ wall, cpu time.Duration }, work func() error) {
		var before, after syscall.Rusage
		began := time.Now()
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &before))
		require.NoError(b, work())
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &after))
		into.wall += time.Since(began)
		into.cpu += time.Duration(after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano())
	}
	for b.Loop() {
		measure(&copying, func() error {
			_, err := pg.Conn.PgConn().CopyTo(b.Context(), io.Discard, "COPY bets TO STDOUT (FORMAT binary)")
			return err
		})
		var ids int64
		measure(&reading, func() error {
			return reader.Read(b.Context(), sourcedb.Range{}, func(read *sourcedb.Rows) error {
				for _, id := range read.Batch.Columns[0].Words {
					ids += id
				}
				return nil
			})
		})
		require.EqualValues(b, rows*(rows+1)/2, ids)
	}
	b.ReportMetric(copying.wall.Seconds()/reading.wall.Seconds(), "of-COPY's-rate")
	b.ReportMetric(float64(copying.wall)/float64(rows*b.N), "COPY-ns/row")
	b.ReportMetric(float64(reading.cpu)/float64(rows*b.N), "cpu-ns/row")
}
