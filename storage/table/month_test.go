package table_test

import (
	"fmt"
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
// compaction and vacuum as upkeep runs them. A soak commits every minute for 30 days.
func TestSimulatedMonth(t *testing.T) {
	interval := sized(10*time.Minute, time.Minute)
	days, rows, retention := sized(8, 30), sized(2_000, 100_000), sized(2, 7)
	l := newLake(t).create(schemaOf(1, "id int64", "v string"), map[string]string{"retention": fmt.Sprint(retention, "d")})
	l.env = l.newEnv(l.store, 1<<30, 8<<20) // a cache that the table outgrows
	l.reopen()
	l.apply(table.Change{Rows: numbered(l.table.Schema(), 0, rows, 1, "v")})

	random, oldest := rand.New(rand.NewPCG(1, 1)), 0
	// The log is full a day after retention, since savepoints are daily.
	settled := retention + 2
	var early, late footprint
	commitsADay, vacuums := int(24*time.Hour/interval), 0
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
		l.settle()
		if commit%max(6, int(10*time.Minute/interval)) != 0 {
			continue
		}
		_, err := l.table.Vacuum(t.Context(), 0)
		require.NoError(t, err)
		vacuums++
		if day := commit / commitsADay; day >= (settled+days)/2 {
			l.measure(&late)
		} else if day >= settled {
			l.measure(&early)
		}
	}
	start := time.Now()
	l.reopen()
	opening := time.Since(start)
	t.Logf("%d days of a commit every %v on %d rows, with %d days' retention: %d commits of 20 changes and a reject, %d compactions, %d vacuums",
		days, interval, rows, retention, days*commitsADay, int(l.table.Committed().Version)-days*commitsADay, vacuums)
	t.Logf("at most, on days %d to %d: %+v; on days %d to %d: %+v; opens in %v",
		settled, (settled+days)/2, early, (settled+days)/2, days, late, opening)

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
