package pipeline_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"tarn/ingest/spec"
	"tarn/storage/blob/blobtest"
)

func (w *world) rejectPositions(name string) (positions []string) {
	for _, reject := range w.rejects(name) {
		positions = append(positions, reject.Position)
	}
	return positions
}

func TestRejectsKeepTheirCauseAndBytes(t *testing.T) {
	w := mirrored(t, nil)
	orphan := upsert(3, unavailable, 30)
	w.produce(items, upsert(1, "a", 10), "{\"id\":2} | {\"op\":\xff", orphan, upsert(4, "d", 40))
	w.sync()
	w.holds("items", "1 a", "4 d")
	got := map[string]string{}
	for _, reject := range w.rejects("items") {
		require.Equal(t, "p", reject.Pipeline)
		require.NotEmpty(t, reject.Cause)
		got[reject.Position] = string(reject.RecordKey) + " | " + string(reject.Payload)
	}
	require.Equal(t, map[string]string{items + "/0@1": "{\"id\":2} | {\"op\":\xff", items + "/0@2": orphan}, got)
}

func TestOnlyALaterRowRetiresAReject(t *testing.T) {
	w := newWorld(t)
	w.createTable("items", idAndV())
	w.topic(items, 1)
	unfit := func(id int) string { return fmt.Sprintf(`{"id":%d} | {"op":"u","after":7}`, id) }
	w.produce(items, upsert(1, "a", 10), unfit(1), unfit(2), upsert(2, "b", 20))
	w.put(mirror(nil))
	w.sync()
	require.Equal(t, []string{items + "/0@1"}, w.rejectPositions("items"))
}

func TestRejectsBeforeTheFirstRowAreKept(t *testing.T) {
	w := mirrored(t, options{"cluster_by": "v"})
	w.produce(items, `null | not JSON`)
	w.sync()
	require.Equal(t, []string{items + "/0@0"}, w.rejectPositions("items"))
	w.restart()
	w.produce(items, upsert(1, "a", 10), upsert(1, "b", 20))
	w.sync()
	w.holds("items", "1 b")
	require.Equal(t, []string{items + "/0@0"}, w.rejectPositions("items"))
	require.Equal(t, "v", w.table("items").Committed().Properties["cluster_by"])
}

func TestOnErrorStopHaltsJustBeforeTheRecord(t *testing.T) {
	for name, bad := range map[string]string{"unreadable": `{"id":2} | not JSON`, "refused by the table": upsert(2, unavailable, 20)} {
		t.Run(name, func(t *testing.T) {
			w := mirrored(t, options{"on_error": "stop"})
			w.produce(items, upsert(1, "a", 10), bad, upsert(3, "c", 30))
			for range 2 {
				w.syncFails("record pg.public.items/0@1", "on_error is stop")
				w.holds("items", "1 a")
				require.Empty(t, w.rejects("items"))
				w.restart()
			}
			w.put(mirror(nil))
			w.sync()
			w.holds("items", "1 a", "3 c")
			require.Equal(t, []string{items + "/0@1"}, w.rejectPositions("items"))
		})
	}
}

// The table has no key, so a record applied twice shows as surely as one that is lost.
func TestRowsAndRejectsLandExactlyOnceThroughFaultsAndCrashes(t *testing.T) {
	const partitions, rounds = 3, 12
	eachSeed(t, func(t *testing.T, seed uint64) {
		w := newWorld(t)
		w.topic(items, partitions)
		w.put(mirror(options{"commit_interval": "5ms"}))
		random, faults := rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2))
		var mu sync.Mutex
		unreliable := func(string, string) blobtest.Fault {
			mu.Lock()
			defer mu.Unlock()
			if faults.IntN(8) > 0 {
				return blobtest.None
			}
			return blobtest.FailBefore + blobtest.Fault(faults.IntN(2))
		}
		var rows, rejects []string
		var offsets [partitions]int
		for range rounds {
			w.inject(unreliable)
			var records []*kgo.Record
			for range 1 + random.IntN(200) {
				partition, line := random.IntN(partitions), `null | not JSON`
				if n := len(rows); n == 0 || random.IntN(10) > 0 {
					line, rows = fmt.Sprintf(`null | {"op":"c","after":{"n":%d},%s}`, n, origin(n+1)), append(rows, fmt.Sprint(n))
				} else {
					rejects = append(rejects, fmt.Sprintf("%s/%d@%d", items, partition, offsets[partition]))
				}
				offsets[partition]++
				records = append(records, record(items, int32(partition), line))
			}
			w.send(records[:len(records)/2]...)
			_, _ = w.trySync("p") // may fail, by chance
			w.send(records[len(records)/2:]...)
			if random.IntN(3) == 0 {
				w.crash()
				w.start()
			}
		}
		w.hook.Store(nil)
		w.sync()
		w.restart()
		w.holds("items", rows...)
		require.ElementsMatch(t, rejects, w.rejectPositions("items"))
	})
}

func TestOneTablesFaultSparesItsNeighbours(t *testing.T) {
	for cause, fault := range map[string]func() blobtest.Fault{
		"injected fault":  func() blobtest.Fault { return blobtest.FailBefore },
		"a bug in a seam": func() blobtest.Fault { panic("a bug in a seam") },
	} {
		t.Run(cause, func(t *testing.T) {
			w := withNeighbour(t)
			w.inject(func(op, key string) blobtest.Fault {
				if op == "create" && strings.HasPrefix(key, "raw/items-") && strings.Contains(key, "_delta_log") {
					return fault()
				}
				return blobtest.None
			})
			w.produce(items, upsert(1, "c", 30))
			w.produce(others, upsert(1, "c", 30))
			w.syncFails("table raw.items", cause)
			w.holds("items", "1 b")
			w.holds("others", "1 c")
			status := w.reaches(spec.Retrying)
			require.Contains(t, status.LastError, cause)
			require.Positive(t, status.Restarts)

			w.hook.Store(nil)
			w.sync()
			w.holds("items", "1 c")
			w.reaches(spec.Running)
		})
	}
}

func TestRollbackByAnotherCallerIsReadAgain(t *testing.T) {
	w := mirrored(t, options{"commit_interval": "1h"})
	w.produce(items, upsert(1, "a", 10))
	w.shows("items", "1 a")
	writer, err := w.table("items").Writer(t.Context())
	require.NoError(t, err)
	writer.Rollback()
	w.sync()
	w.holds("items", "1 a")
}

func TestHungTableNeitherStallsOthersNorFillsMemory(t *testing.T) {
	const backlog, valueBytes = 400, 100_000
	w := withNeighbour(t)
	w.restart()
	w.sync() // leaves the tables closed, so that the next record must wait for the lake

	hung, proceed := make(chan struct{}), make(chan struct{})
	letGo, reportHung := sync.OnceFunc(func() { close(proceed) }), sync.OnceFunc(func() { close(hung) })
	defer letGo()
	w.inject(func(_, key string) blobtest.Fault {
		if strings.HasPrefix(key, "raw/items-") {
			reportHung()
			<-proceed
		}
		return blobtest.None
	})
	w.producer = w.client(kgo.ProducerBatchCompression(kgo.NoCompression()))
	for i := range backlog {
		w.produce(items, upsert(1, strings.Repeat("x", valueBytes), 100+i))
	}
	w.produce(items, upsert(1, "last", 1000))
	<-hung
	for lsn := range 5 {
		w.produce(others, upsert(1, fmt.Sprint(lsn), 100+lsn))
		w.shows("others", fmt.Sprint("1 ", lsn))
	}
	require.Less(t, w.budget.Used(), int64(backlog*valueBytes/3))

	letGo()
	w.sync()
	w.holds("items", "1 last")
}
