package landing_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/ingest/landing"
	"tarn/storage/table"
)

// BenchmarkApply lands random updates and deletes of half a million rows, with a commit every 50 batches.
func BenchmarkApply(b *testing.B) {
	const keys, batchRows = 500_000, 4096
	for _, c := range [][2]string{
		{"deletes", "apply"}, {"deletes", "soft"}, {"order_by", "n"}, {"bronze", "raw"}, {"history", "past"},
		{"transform", "SELECT *, n * 2 AS twice FROM batch WHERE n >= 0"},
	} {
		b.Run(c[0]+"="+strings.Fields(c[1])[0], func(b *testing.B) {
			w, random, lsn := newWorld(b, options{c[0]: c[1]}).open(itemColumns()...), rand.New(rand.NewPCG(1, 1)), 0
			next := func(id func() int) landing.Change {
				events := make([]event, batchRows)
				for i := range events {
					if lsn++; lsn > keys && lsn%20 == 0 {
						events[i] = del(lsn, id())
					} else {
						events[i] = put(lsn, id(), lsn, "a value of some thirty bytes...")
					}
				}
				return changeOf(w.writer.Schema(), events)
			}
			for lsn < keys {
				require.NoError(b, w.writer.Apply(w.ctx, next(func() int { return lsn })))
			}
			w.commit()
			changes := make([]landing.Change, b.N)
			for i := range changes {
				changes[i] = next(func() int { return random.IntN(keys) })
			}
			b.ResetTimer()
			for i, change := range changes {
				if require.NoError(b, w.writer.Apply(w.ctx, change)); i%50 == 49 {
					require.NoError(b, w.writer.Commit(w.ctx, table.StreamingOperation))
				}
			}
			b.ReportMetric(float64(b.N*batchRows)/b.Elapsed().Seconds(), "changes/s")
		})
	}
}
