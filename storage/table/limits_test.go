package table_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/storage/batch"
	"tarn/storage/table"
	"tarn/storage/table/tabletest"
)

// settle compacts as upkeep does, and fails if that does not end.
func (l *lake) settle() {
	for round := 0; l.table.NeedsCompaction(); round++ {
		require.Less(l.t, round, 10, "compaction does not settle")
		_, err := l.table.Compact(l.t.Context(), false)
		require.NoError(l.t, err)
	}
}

// Such files end at their size in memory, while they are still small on disk.
func TestCompactionSettlesOnRowsThatCompressWell(t *testing.T) {
	l := keyedLake(t)
	value, rows := bytes.Repeat([]byte("x"), 256<<10), batch.New(l.table.Schema())
	for id := range sized(1400, 10_000) {
		rows.Columns[0].AppendWord(int64(id))
		if rows.Columns[1].AppendBytes(value); rows.Len() == 200 {
			l.apply(table.Change{Rows: rows})
			l.commit()
			l.settle()
			rows.Truncate(0)
		}
	}
	_, err := l.table.Compact(t.Context(), true)
	require.NoError(t, err)
	l.reopen()
	again, err := l.table.Compact(t.Context(), true)
	require.NoError(t, err)
	require.Zero(t, again)
}

// A soak fills in more bytes in one change than a column's offsets can count.
func TestASmallChangeThatKeepsLargeValuesStaysWithinTheBudget(t *testing.T) {
	const keys = 40
	valueBytes, updates := sized(32<<10, 1<<20), sized(600, 4400)
	l := newLake(t).create(schemaOf(1, "id int64", "n int64", "body string"), nil)
	l.env = l.newEnv(l.store, int64(100*valueBytes), 1<<30)
	l.reopen()
	want := make([][]string, keys)
	for id := range want {
		want[id] = []string{fmt.Sprint(10 + id), "0", strings.Repeat(fmt.Sprint(10+id), valueBytes/2)}
		l.send(table.Lanes, put(0, 1, want[id]...))
	}
	l.commit()

	var events []event
	for n := range updates {
		row := want[min(n, keys-1+n%2)%keys] // every key once, and then two of them in turn
		row[1] = fmt.Sprint(n)
		events = append(events, put(uint16(n%3), uint64(2+n), row[0], row[1], unchanged))
	}
	l.send(table.CrossLanes, events...)
	require.Less(t, l.env.Budget.Used(), l.env.Budget.Limit())
	require.True(t, slices.EqualFunc(want, l.live(), slices.Equal), "the live rows differ")
	l.commit()
	l.reopen()
	require.True(t, slices.EqualFunc(want, l.live(), slices.Equal), "the committed rows differ")
}

func TestManyEqualDeletesWaitForTheirRows(t *testing.T) {
	const count = 30_000 // counting them one by one at each row takes minutes
	l := newLake(t).create(schemaOf(0, "n int32"), nil)
	l.send(table.Lanes, slices.Repeat([]event{del(0, 2, "1")}, count)...)
	l.send(table.Lanes, slices.Repeat([]event{put(1, 1, "1")}, count+1)...)
	l.commit()
	require.Equal(t, [][]string{{"1"}}, l.live())
	require.Empty(t, l.rejects())
}

func TestADeleteFromBeforeATruncateTakesNoLaterRow(t *testing.T) {
	l := newLake(t).create(schemaOf(0, "n int32"), nil)
	l.send(table.Lanes, del(0, 2, "1"), event{op: batch.Truncate, position: 3}, put(1, 1, "1"), put(1, 4, "1"))
	l.commit()
	require.Equal(t, [][]string{{"1"}}, l.live())
	require.Empty(t, l.rejects())
}

func TestAnIndexThatHasEmptiedIsGivenBack(t *testing.T) {
	const rows = 200_000
	l := keyedLake(t)
	changes := numbered(l.table.Schema(), 0, rows, 1, "v")
	l.apply(table.Change{Rows: changes})
	changes.Ops = slices.Repeat([]batch.Op{batch.Delete}, rows)
	changes.Ops[7] = batch.Upsert
	l.apply(table.Change{Rows: changes})
	l.commit()
	l.send(table.Arrival, put(0, 1, "7", "again"))
	require.Equal(t, [][]string{{"7", "again"}}, l.live())
	require.Less(t, l.env.Budget.Used(), int64(10_000))
}

func TestAKeyCanBeSetOnceTheRowsWithoutOneAreDeleted(t *testing.T) {
	const id = "00000000-0000-4000-8000-000000000001"
	l := newLake(t).create(schemaOf(0, "id uuid"), nil)
	l.send(table.Arrival, put(0, 1, "NULL"), del(0, 2, "NULL"))
	_, err := l.writer.Evolve(t.Context(), nil, []string{"id"})
	require.NoError(t, err)
	l.send(table.Arrival, put(0, 3, id), put(0, 4, id))
	l.commit()
	require.Equal(t, [][]string{{id}}, l.live())
}

func TestWideningTheKeyOvertakesAWatch(t *testing.T) {
	l := keyedLake(t)
	watch, err := l.writer.Watch()
	require.NoError(t, err)
	old := numbered(l.table.Schema(), 1, 2, 1, "old")
	l.send(table.Arrival, put(0, 1, "1", "new"))
	_, err = l.writer.Evolve(t.Context(), schemaOf(0, "id decimal(30,0)").Fields, nil)
	require.NoError(t, err)
	l.apply(table.Change{Rows: old, Unless: watch})
	l.commit()
	require.Equal(t, [][]string{{"1", "new"}}, l.live())
	require.True(t, watch.Close())
}

// The log has no bounds for bytes, so only the files' own statistics narrow the search.
func TestAColdSearchFindsBinaryKeys(t *testing.T) {
	const rows = 300_000
	l := newLake(t).create(schemaOf(1, "id binary", "v string"), nil)
	edges := []string{"", "\x00", "\x7f\xff", "\x80", "\xff\xff", strings.Repeat("\xff", 300)}
	filler := batch.New(l.table.Schema())
	for n := range rows {
		addRow(filler, batch.Upsert, fmt.Sprint("\x01", n), "filler")
	}
	l.apply(table.Change{Rows: filler})
	l.commit()
	for pair := range slices.Chunk(edges, 2) {
		l.send(table.Arrival, put(0, 1, pair[0], "old"), put(0, 1, pair[1], "old"))
		l.commit()
	}
	for _, key := range edges {
		l.reopen()
		l.send(table.Arrival, put(0, 2, key, unchanged), put(0, 3, key+"new", "new"), del(0, 4, key+"new"))
		require.Less(t, l.env.Budget.Used(), int64(10_000), "no index is loaded")
		require.EqualValues(t, rows+len(edges), l.table.Live().Rows())
		parts := l.table.Live().Parts
		require.Equal(t, "old", tabletest.Cells(parts[len(parts)-1].Tail, 0)[1])
	}
}

func TestRetiredRejectsFreeTheirSpaceWhileOthersStayOpen(t *testing.T) {
	const count = 1000
	l := keyedLake(t)
	random, want := rand.NewChaCha8([32]byte{}), []string{}
	for round := range 3 {
		rows := numbered(l.table.Schema(), round*count, (round+1)*count, 1, "v")
		rejects := make([]table.Reject, count+2)
		for i := range rejects {
			rejects[i] = table.Reject{Cause: fmt.Sprint(round, " ", i), Payload: make([]byte, 4<<10)}
			_, _ = random.Read(rejects[i].Payload) // it never fails
			if i < count {
				rejects[i].Key = rows.AppendKey(nil, []int{0}, i)
			} else {
				want = append(want, rejects[i].Cause)
			}
		}
		l.apply(table.Change{Rejects: rejects})
		l.commit()
		l.apply(table.Change{Rows: rows})
		l.commit()
		l.reopen()
		require.Equal(t, want, l.rejects())
	}
	l.pass(30 * 24 * time.Hour)
	_, err := l.table.Vacuum(t.Context(), 0)
	require.NoError(t, err)
	var left footprint
	l.measure(&left)
	require.Less(t, left.bytes, 200_000)
}
