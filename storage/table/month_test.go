package table_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/storage/batch"
	"tarn/storage/table"
)

// footprint is the largest that a table was over some days.
type footprint struct{ bytes, objects, logEntries, liveFiles int }

// A table of steady size takes updates, inserts, deletes and a reject at every commit, with
// compaction and vacuum as upkeep runs them. A soak commits every 10 seconds for 30 days.
func TestSimulatedMonth(t *testing.T) {
	interval := time.Duration(sized(600, 10)) * time.Second
	days, rows, retention := sized(8, 30), sized(2_000, 100_000), sized(2, 7)
	l := newLake(t).create(schemaOf(1, "id int64", "v string"), map[string]string{"retention": []string{2: "2d", 7: "7d"}[retention]})
	l.apply(table.Change{Rows: numbered(l.table.Schema(), 0, rows, 1, "v")})

	random, oldest := rand.New(rand.NewPCG(1, 1)), 0
	// The log is full a day after retention, since savepoints are daily.
	settled := retention + 2
	var early, late footprint
	commitsADay := int(24 * time.Hour / interval)
	for commit := range days * commitsADay {
		l.pass(interval)
		change := table.Change{Rows: batch.New(l.table.Schema()), Rank: table.Lanes}
		changed := change.Rows
		for i := range 20 {
			op, id := batch.Upsert, oldest+1+random.IntN(rows-1)
			if i < 2 {
				op, id = []batch.Op{batch.Delete, batch.Upsert}[i], oldest+i*rows
			}
			changed.Ops = append(changed.Ops, op)
			changed.Columns[0].AppendWord(int64(id))
			changed.Columns[1].AppendString(l.now().Format(time.StampMilli))
		}
		change.Rejects = []table.Reject{{Cause: "retired by the next insert", Key: numbered(changed.Schema, oldest+rows+1, oldest+rows+2, 1, "").AppendKey(nil, []int{0}, 0)}}
		oldest++
		l.apply(change)
		l.commit()
		for l.table.NeedsCompaction() {
			_, err := l.table.Compact(t.Context(), false)
			require.NoError(t, err)
		}
		if commit%max(6, int(10*time.Minute/interval)) != 0 {
			continue
		}
		_, err := l.table.Vacuum(t.Context(), 0)
		require.NoError(t, err)
		if day := commit / commitsADay; day >= (settled+days)/2 {
			l.measure(&late)
		} else if day >= settled {
			l.measure(&early)
		}
	}
	start := time.Now()
	l.reopen()
	opening := time.Since(start)
	t.Logf("%d commits; at most, on days %d to %d: %+v; on days %d to %d: %+v; opens in %v",
		l.table.Committed().Version, settled, (settled+days)/2, early, (settled+days)/2, days, late, opening)

	require.EqualValues(t, rows, l.table.Committed().Rows())
	require.Len(t, l.rejects(), 1)
	require.Less(t, opening, time.Second)
	require.LessOrEqual(t, late.bytes, early.bytes*11/10)
	require.LessOrEqual(t, late.objects, early.objects*11/10)
	require.LessOrEqual(t, late.logEntries, min(early.logEntries*11/10, 1200))
	require.LessOrEqual(t, late.liveFiles, 30)
}

func (l *lake) measure(most *footprint) {
	objects, err := l.store.List(l.t.Context(), root+"/", "")
	require.NoError(l.t, err)
	now := footprint{objects: len(objects), liveFiles: len(l.table.Committed().Parts)}
	for _, object := range objects {
		now.bytes += int(object.Size)
		if strings.HasSuffix(object.Key, ".json") {
			now.logEntries++
		}
	}
	*most = footprint{max(most.bytes, now.bytes), max(most.objects, now.objects), max(most.logEntries, now.logEntries), max(most.liveFiles, now.liveFiles)}
}
