package table_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/storage/batch"
	"tarn/storage/blob/blobtest"
	"tarn/storage/delta"
	"tarn/storage/table"
	"tarn/storage/table/tabletest"
)

// labelled makes a table whose version n, for n from 1, is the one row (0, labels[n-1]+"0"). A minute passes before each.
func labelled(t *testing.T, labels ...string) *lake {
	l := newLake(t).create(schemaOf(1, "id int64", "body string"), nil)
	for _, label := range labels {
		l.pass(time.Minute)
		l.write(label)
		l.commit()
	}
	return l
}

func (l *lake) write(label string) {
	l.apply(table.Change{Rows: numbered(l.table.Schema(), 0, 1, 1, label)})
}

func (l *lake) hold() *table.Hold {
	hold, err := l.table.Hold(l.t.Context())
	require.NoError(l.t, err)
	l.t.Cleanup(hold.Release)
	return hold
}

func (l *lake) vacuumAll() {
	_, err := l.table.Vacuum(l.t.Context(), time.Nanosecond)
	require.NoError(l.t, err)
}

// bodyAt returns the one row's text at a point, or the error.
func (l *lake) bodyAt(p table.Point) string {
	snapshot, release, err := l.table.At(l.t.Context(), p)
	if err != nil {
		return err.Error()
	}
	defer release()
	return tabletest.Rows(l.t, l.env.Files, snapshot)[0][1]
}

// changes returns each change without its time.
func (l *lake) changes(from table.Point, to *table.Point) (lines []string) {
	changes, release, err := l.table.Changes(l.t.Context(), from, to)
	require.NoError(l.t, err)
	defer release()
	rows, err := readChanges(l, changes)
	require.NoError(l.t, err)
	for _, row := range rows {
		lines = append(lines, strings.Join(row[:len(row)-1], " "))
	}
	return lines
}

func TestAHoldKeepsItsRowsToItselfAndOthersWaiting(t *testing.T) {
	l := labelled(t)
	l.write("tail")
	hold := l.hold()
	require.Equal(t, [][]string{{"0", "tail0"}}, tabletest.Rows(t, l.env.Files, l.table.Committed()))
	require.NoError(t, hold.Apply(t.Context(), table.Change{Rows: numbered(l.table.Schema(), 0, 2, 1, "held")}))

	l.writer.Publish()
	l.writer.Rollback()
	soon, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, l.writer.Commit(soon, "WRITE"), context.DeadlineExceeded)
	_, err := l.table.Hold(soon)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	var waiting sync.WaitGroup
	waiting.Go(func() { l.write("later") })
	require.Equal(t, [][]string{{"0", "tail0"}}, l.live())

	require.NoError(t, hold.Commit(t.Context(), "UPDATE"))
	require.Equal(t, [][]string{{"0", "held0"}, {"1", "held1"}}, l.live())
	hold.Release()
	waiting.Wait()
	l.commit()
	require.Equal(t, [][]string{{"0", "later0"}, {"1", "held1"}}, l.live())
}

func TestAHoldThatFailsLosesOnlyItsOwnRowsAndNeverShowsThem(t *testing.T) {
	l := labelled(t)
	var failing atomic.Bool
	var seen atomic.Int64
	l.env = l.newEnv(blobtest.Faulty(l.store, func(op, key string) blobtest.Fault {
		if failing.Load() && op == "create" && strings.HasSuffix(key, ".json") {
			seen.Store(l.table.Live().Rows())
			return blobtest.FailBefore
		}
		return blobtest.None
	}), 1<<30, 1<<30)
	l.reopen()
	l.write("tail")
	for _, commits := range []bool{false, true} {
		hold := l.hold()
		require.NoError(t, hold.Apply(t.Context(), table.Change{Rows: numbered(l.table.Schema(), 0, 5, 1, "held")}))
		if failing.Store(commits); commits {
			require.Error(t, hold.Commit(t.Context(), "UPDATE"))
		}
		hold.Release()
		require.Equal(t, [][]string{{"0", "tail0"}}, l.live())
		require.ErrorIs(t, l.writer.Commit(t.Context(), "WRITE"), table.ErrReplaced)
	}
	require.EqualValues(t, 1, seen.Load())
}

func TestATimeNamesTheVersionThatWasNewestThen(t *testing.T) {
	l := labelled(t, "a", "b", "c", "d")
	timeline, err := l.table.Timeline(t.Context())
	require.NoError(t, err)
	at := func(version int, offset time.Duration) table.Point {
		return table.Point{Time: timeline[version].Time.Add(offset)}
	}
	require.Equal(t, "a0", l.bodyAt(at(2, -time.Microsecond)))
	require.Equal(t, "b0", l.bodyAt(at(2, 0)))
	require.Equal(t, "d0", l.bodyAt(at(4, time.Hour)))
	require.Contains(t, l.bodyAt(at(0, -time.Second)), "did not exist yet")
	require.Equal(t, []string{"0 a0 insert 1"}, l.changes(at(0, -time.Hour), new(at(1, 0))))
	require.Equal(t, []string{"0 c0 update_preimage 4", "0 d0 update_postimage 4"}, l.changes(at(4, 0), nil))
	require.Empty(t, l.changes(at(2, time.Second), new(at(2, 2*time.Second))))

	_, err = l.table.Save(t.Context(), "second", at(2, time.Second))
	require.NoError(t, err)
	l.pass(time.Hour)
	l.vacuumAll()
	require.Equal(t, "b0", l.bodyAt(at(2, 0)))
	require.Regexp(t, `no longer kept: the nearest kept are 2 \(.*\) and 4 \(`, l.bodyAt(at(3, 0)))
	require.Regexp(t, `no longer kept: the nearest kept is 2 \(`, l.bodyAt(at(1, 0)))
	timeline, err = l.table.Timeline(t.Context())
	require.NoError(t, err)
	require.Equal(t, []delta.Entry{{Version: 4, Time: l.table.Committed().Time, Operation: "WRITE"}}, timeline)
}

func TestAReaderKeepsASavepointThatIsDropped(t *testing.T) {
	l := labelled(t, "a", "b")
	_, err := l.table.Save(t.Context(), "first", table.Point{Version: 1})
	require.NoError(t, err)
	l.pass(30 * 24 * time.Hour)
	l.vacuumAll()
	snapshot, release, err := l.table.At(t.Context(), table.Point{Savepoint: "FIRST"})
	require.NoError(t, err)
	_, err = l.table.DropSavepoint(t.Context(), "first")
	require.NoError(t, err)
	l.vacuumAll()
	_, err = l.store.Get(t.Context(), snapshot.Parts[0].Key)
	require.NoError(t, err)
	release()
	l.vacuumAll()
	_, err = l.store.Get(t.Context(), snapshot.Parts[0].Key)
	require.Error(t, err)
}

// Vacuum has then read a log in which only an expired version names the files.
func TestARestoreAtEveryStepOfAVacuumIsWholeOrRefused(t *testing.T) {
	outcomes := map[string]int{}
	for step, reached := int64(1), true; reached; step++ {
		l := labelled(t, "a", "b")
		l.pass(time.Hour)
		var countdown atomic.Int64
		want := "b0"
		l.env = l.newEnv(blobtest.Faulty(l.store, func(_, _ string) blobtest.Fault {
			if countdown.Add(-1) == 0 {
				hold := l.hold()
				defer hold.Release()
				if _, err := hold.Restore(t.Context(), 1); err == nil {
					want = "a0"
				} else {
					require.ErrorIs(t, err, delta.ErrGone)
				}
			}
			return blobtest.None
		}), 1<<30, 1)
		l.reopen()
		countdown.Store(step)
		l.vacuumAll()
		reached = countdown.Swap(0) <= 0
		l.vacuumAll()
		l.reopen()
		require.Equal(t, [][]string{{"0", want}}, l.live(), "step %d", step)
		outcomes[want]++
	}
	require.Len(t, outcomes, 2)
}

func TestChangesOfATableWithoutAKeyCountEqualRows(t *testing.T) {
	l := newLake(t).create(schemaOf(0, "body string"), map[string]string{"storage": "copy_on_write"})
	commit := func(op batch.Op, bodies ...string) {
		rows := batch.New(l.table.Schema())
		for _, body := range bodies {
			addRow(rows, op, body)
		}
		l.apply(table.Change{Rows: rows})
		l.commit()
	}
	commit(batch.Upsert, "x", "x", "x", "x", "y", "NULL", "NULL")
	commit(batch.Delete, "x", "x", "NULL")
	require.Equal(t, []string{"x delete 2", "x delete 2", "NULL delete 2"}, l.changes(table.Point{Version: 2}, nil))
}

func TestChangesOfALargeRewriteAreOnlyTheRowsThatDiffer(t *testing.T) {
	const rows, stride = 30_000, 9_001
	l := labelled(t)
	l.apply(table.Change{Rows: numbered(l.table.Schema(), 0, rows, 1, "a")})
	l.commit()
	_, err := l.writer.Evolve(t.Context(), schemaOf(0, "id decimal(25,0)").Fields, nil)
	require.NoError(t, err)
	l.apply(table.Change{Rows: numbered(l.table.Committed().Schema, 0, rows, stride, "b")})
	l.commit()
	var want []string
	for id := 0; id < rows; id += stride {
		want = append(want, fmt.Sprintf("%d a%[1]d update_preimage 2", id), fmt.Sprintf("%d b%[1]d update_postimage 2", id))
	}
	require.ElementsMatch(t, want, l.changes(table.Point{Version: 2}, nil))
	require.Len(t, l.changes(table.Point{}, &table.Point{Version: 1}), rows)
}
