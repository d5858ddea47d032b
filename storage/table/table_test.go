package table_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/storage/batch"
	"tarn/storage/blob/blobtest"
	"tarn/storage/table"
	"tarn/storage/table/tabletest"
)

func TestChangesShowOnlyOncePublished(t *testing.T) {
	l := keyedLake(t)
	l.apply(table.Change{Rows: numbered(l.table.Schema(), 0, 2, 1, "a")})
	require.Empty(t, l.live())
	l.writer.Publish()
	require.Len(t, l.live(), 2)
	require.Zero(t, l.table.Committed().Rows())

	l.writer.Rollback()
	require.Empty(t, l.live())
	require.ErrorIs(t, l.writer.Apply(t.Context(), table.Change{Checkpoint: []byte("x")}), table.ErrRolledBack)
}

func TestNothingChangedMeansNoCommit(t *testing.T) {
	l := keyedLake(t)
	l.apply(table.Change{Checkpoint: []byte("7")})
	l.commit()
	l.apply(table.Change{Checkpoint: []byte("7")})
	l.send(table.Arrival)
	l.commit()
	require.EqualValues(t, 1, l.table.Committed().Version)
}

func TestBadRowsAreRefusedByName(t *testing.T) {
	schema := schemaOf(1, "id int64", "v string")
	schema.Fields[1].NotNull = true
	l := newLake(t).create(schema, nil)
	l.send(table.Arrival, put(0, 1, "NULL", "x"), put(0, 2, "1", "NULL"), put(0, 3, "2", "kept"))
	l.commit()
	require.Equal(t, []string{`key column "id" has no value`, `column "v" cannot be NULL`}, l.rejects())
	require.Equal(t, [][]string{{"2", "kept"}}, l.live())

	rows := batch.New(l.table.Schema())
	addRow(rows, batch.Delete, "2")
	addRow(rows, batch.Upsert, "3", "NULL")
	require.ErrorContains(t, l.writer.Apply(t.Context(), table.Change{Rows: rows}), `row 2: column "v" cannot be NULL`)
	require.Equal(t, [][]string{{"2", "kept"}}, l.live(), "a failed change applies nothing")
}

func TestOnlyALaterRowRetiresAReject(t *testing.T) {
	l := keyedLake(t)
	rows := numbered(l.table.Schema(), 0, 2, 1, "v")
	l.apply(table.Change{Rows: rows, Rejects: []table.Reject{
		{Cause: "after its key's row", Key: rows.AppendKey(nil, []int{0}, 0), Row: 1},
		{Cause: "before its key's row", Key: rows.AppendKey(nil, []int{0}, 1), Row: 1},
	}})
	l.commit()
	require.Equal(t, []string{"after its key's row"}, l.rejects())
}

func TestEvolveRefusesWhatWouldLoseData(t *testing.T) {
	l := keyedLake(t)
	l.send(table.Arrival, put(0, 1, "1", "x"))
	_, err := l.writer.Evolve(t.Context(), schemaOf(0, "ID float64").Fields, nil)
	require.ErrorContains(t, err, `column "id" cannot change from int64 to float64`)
	_, err = l.writer.Evolve(t.Context(), nil, []string{"v"})
	require.ErrorContains(t, err, "the key cannot change")
	_, err = l.writer.Evolve(t.Context(), schemaOf(0, "_tarn_order string").Fields, nil)
	require.ErrorContains(t, err, "reserved")
}

func TestAWidenedKeyStillFindsItsRows(t *testing.T) {
	l := keyedLake(t)
	l.send(table.Arrival, put(0, 1, "1", "filed"))
	l.commit()
	l.send(table.Arrival, put(0, 2, "2", "buffered"))
	_, err := l.writer.Evolve(t.Context(), schemaOf(0, "id decimal(30,1)").Fields, nil)
	require.NoError(t, err)
	l.send(table.Arrival, put(0, 3, "10", "one"), put(0, 4, "20", unchanged))
	l.commit()
	l.reopen()
	require.Equal(t, [][]string{{"10", "one"}, {"20", "buffered"}}, l.live())
}

func TestACommitWhoseReplyIsLostIsTakenIn(t *testing.T) {
	l := keyedLake(t)
	var down atomic.Bool
	l.env = l.newEnv(blobtest.Faulty(l.store, func(op, key string) blobtest.Fault {
		if down.Load() {
			return blobtest.FailBefore
		}
		if op == "create" && strings.HasSuffix(key, "01.json") {
			down.Store(true)
			return blobtest.FailAfter
		}
		return blobtest.None
	}), 1<<30, 1<<30)
	l.reopen()
	l.apply(table.Change{Rows: numbered(l.table.Schema(), 0, 3, 1, "a"), Checkpoint: []byte("3")})
	require.ErrorIs(t, l.writer.Commit(t.Context(), "WRITE"), table.ErrRolledBack)

	down.Store(false)
	var err error
	l.writer, err = l.table.Writer(t.Context())
	require.NoError(t, err)
	require.Equal(t, "3", string(l.writer.Checkpoint()))
	require.Len(t, l.live(), 3)
}

func TestAFewChangesToAColdTableLoadNoIndex(t *testing.T) {
	const rows = 1_000_000
	l := keyedLake(t)
	l.apply(table.Change{Rows: numbered(l.table.Schema(), 0, rows, 1, "v")})
	l.commit()
	l.reopen()

	l.send(table.Arrival, put(0, 1, "700000", unchanged), del(0, 2, "700001"), put(0, 3, "5000000", "new"))
	require.Less(t, l.env.Budget.Used(), int64(10_000))
	require.EqualValues(t, rows, l.table.Live().Rows())

	l.apply(table.Change{Rows: numbered(l.table.Schema(), 0, rows, 1000, "w")})
	l.commit()
	require.Greater(t, l.env.Budget.Used(), int64(14*rows), "changes all over the table load the index")
	require.LessOrEqual(t, l.env.Budget.Used(), int64(24*rows))
	require.EqualValues(t, rows, l.table.Live().Rows())

	l.table.Rest()
	require.Zero(t, l.env.Budget.Used())
}

func TestCompactionSortsLargeFilesAndCarriesDeletesMadeMeanwhile(t *testing.T) {
	const rows, files = 320_000, 8
	l := keyedLake(t)
	for file := range files {
		l.apply(table.Change{Rows: numbered(l.table.Schema(), file, rows, files, "v")})
		l.commit()
	}
	require.True(t, l.table.NeedsCompaction())
	l.apply(table.Change{Rows: numbered(l.table.Schema(), 0, rows, 10, "uncommitted ")})
	done, err := l.table.Compact(t.Context(), false)
	require.NoError(t, err)
	require.Equal(t, table.Compacted{FilesIn: files, FilesOut: 1, Rows: rows, Bytes: l.table.Committed().Parts[0].Size}, done)
	require.False(t, l.table.NeedsCompaction())

	for id, row := range tabletest.Rows(t, l.env.Files, l.table.Committed()) {
		if row[0] != fmt.Sprint(id) || row[1] != fmt.Sprint("v", id) {
			t.Fatalf("row %d is %v", id, row)
		}
	}
	l.apply(table.Change{Rows: numbered(l.table.Schema(), 0, rows, 5, "later ")})
	l.commit()
	l.reopen()
	require.EqualValues(t, rows, l.table.Live().Rows())
	require.Equal(t, rows/5, l.table.Live().Parts[0].DeletedRows())
}

func TestCopyOnWriteCommitsNoDeletionVector(t *testing.T) {
	l := newLake(t).create(schemaOf(1, "id int64", "v string"), map[string]string{"storage": "copy_on_write"})
	for round := range 3 {
		l.apply(table.Change{Rows: numbered(l.table.Schema(), 0, 100, round+1, "v")})
		l.commit()
	}
	entries, err := l.store.List(t.Context(), root+"/_delta_log/", "")
	require.NoError(t, err)
	require.Len(t, entries, 4)
	for _, entry := range entries {
		text, err := l.store.Get(t.Context(), entry.Key)
		require.NoError(t, err)
		require.NotContains(t, string(text), "deletionVector")
	}
	require.Len(t, l.live(), 100)
}

func TestVacuumWaitsForAnHourAndForReaders(t *testing.T) {
	l := newLake(t).create(schemaOf(1, "id int64", "v string"), map[string]string{"retention": "1s"})
	l.apply(table.Change{Rows: numbered(l.table.Schema(), 0, 10, 1, "old")})
	l.commit()
	snapshots, release := table.Pin(l.table)
	l.apply(table.Change{Rows: numbered(l.table.Schema(), 0, 10, 1, "new")})
	l.commit()
	vacuum := func() int {
		done, err := l.table.Vacuum(t.Context(), 0)
		require.NoError(t, err)
		return done.Files
	}
	l.pass(59 * time.Minute)
	require.Zero(t, vacuum())
	l.pass(2 * time.Hour)
	require.Zero(t, vacuum())
	require.Len(t, tabletest.Rows(t, l.env.Files, snapshots[0]), 10)
	release()
	require.Equal(t, 1, vacuum())
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{"500ms": 500 * time.Millisecond, " 5M ": 5 * time.Minute, "7d": 168 * time.Hour, "1.5d": 36 * time.Hour} {
		got, err := table.ParseDuration(text)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	for _, text := range []string{"", "7", "d", "-1h", "nand", "1e30d", "7 days"} {
		_, err := table.ParseDuration(text)
		require.ErrorContains(t, err, "is not a duration", text)
	}
}
