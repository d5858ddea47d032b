package table_test

import (
	"encoding/binary"
	"math/rand/v2"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/storage/batch"
	"tarn/storage/blob"
	"tarn/storage/memory"
	"tarn/storage/table"
)

// BenchmarkChurn is the writer alone, compaction included: 70% uniform updates, 25% inserts
// and 5% deletes on ten million rows of twelve columns. An operation is one event.
func BenchmarkChurn(b *testing.B) {
	const rows, batchRows = 10_000_000, 4000
	store, err := blob.Open(b.Context(), b.TempDir())
	require.NoError(b, err)
	files, err := blob.NewFiles(store, "", 0)
	require.NoError(b, err)
	env := &table.Env{Files: files, Budget: memory.NewBudget(512 << 20), SpillDir: b.TempDir(), Now: time.Now}
	t, err := table.Create(b.Context(), env, root, schemaOf(1, "id int64", "customer int64", "event int32", "market int32", "stake decimal(12,2)",
		"odds float64", "placed timestamp", "updated timestamp", "live bool", "status string", "channel string", "reference string"), nil)
	require.NoError(b, err)
	w, err := t.Writer(b.Context())
	require.NoError(b, err)
	defer w.Rollback()

	random, changes, next, position := rand.New(rand.NewPCG(1, 1)), batch.New(t.Schema()), int64(0), uint64(1<<32)
	for range batchRows {
		for at, limit := range []int64{1, 1_000_000, 50_000, 400, 100_000, 2000, 1 << 44, 1 << 30, 2} {
			changes.Columns[at].AppendWord(random.Int64N(limit))
		}
		changes.Columns[9].AppendString([]string{"open", "won", "lost", "void"}[random.IntN(4)])
		changes.Columns[10].AppendString([]string{"web", "android", "ios"}[random.IntN(3)])
		changes.Columns[11].AppendString("REF-" + strconv.FormatUint(random.Uint64(), 36))
		changes.Ops = append(changes.Ops, batch.Upsert)
	}
	send := func(events, insertPercent int) {
		for ; events > 0; events -= batchRows {
			changes.Orders.Truncate(0)
			for row := range batchRows {
				id, roll := next, random.IntN(100)
				if changes.Ops[row] = batch.Upsert; roll < insertPercent {
					next++
				} else if id = random.Int64N(next); roll >= 95 {
					changes.Ops[row] = batch.Delete
				}
				var sequence [16]byte
				binary.BigEndian.PutUint64(sequence[:], position)
				position += 200
				binary.BigEndian.PutUint64(sequence[8:], position)
				changes.Columns[0].Words[row], changes.Columns[6].Words[row] = id, int64(position*977)
				changes.Orders.Data = batch.AppendOrder(changes.Orders.Data, sequence[:], int64(position/5000), uint16(id%4))
				changes.Orders.EndBytes()
			}
			require.NoError(b, w.Apply(b.Context(), table.Change{Rows: changes, Rank: table.Lanes}))
			w.Publish()
			if w.UncommittedBytes() > table.CommitBytes || events <= batchRows {
				require.NoError(b, w.Commit(b.Context(), "WRITE"))
				for t.NeedsCompaction() {
					_, err := t.Compact(b.Context(), false)
					require.NoError(b, err)
				}
			}
		}
	}
	send(rows, 100)
	before := cpuTime(b)
	b.ResetTimer()
	send(b.N, 25)
	b.ReportMetric(float64(cpuTime(b)-before)/float64(b.N), "cpu-ns/op")
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
