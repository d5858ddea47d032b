package pipeline_test

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

// inEachOrder delivers two partitions' records: one after the other, either way round, and as a backlog.
// It has the server take in the earlier ones first, and restart, before the later ones exist.
func inEachOrder(t *testing.T, before, left, right func() []*kgo.Record, want []string) {
	for name, order := range map[string][2]func() []*kgo.Record{"left first": {left, right}, "right first": {right, left}} {
		for _, pace := range []string{"backlog", "live", "restarted"} {
			t.Run(name+" "+pace, func(t *testing.T) {
				w := newWorld(t)
				w.topic(items, 2)
				w.send(before()...)
				if pace != "backlog" {
					w.put(mirror(nil))
					w.sync()
				}
				w.send(order[0]()...)
				if pace != "backlog" {
					time.Sleep(300 * time.Millisecond) // Sync would wait out a held row
				}
				if pace == "restarted" {
					w.restart()
				}
				w.send(order[1]()...)
				w.put(mirror(nil))
				w.sync()
				w.holds("items", want...)
				require.Empty(t, w.rejects("items"))
			})
		}
	}
}

func at(partition int32, lines ...string) func() (records []*kgo.Record) {
	return func() (records []*kgo.Record) {
		for _, line := range lines {
			records = append(records, record(items, partition, line))
		}
		return records
	}
}

func TestTruncateRemovesOnlyEarlierRowsOfOtherPartitions(t *testing.T) {
	a, b := idsAt(0, 2, 3), idsAt(1, 2, 3)
	inEachOrder(t,
		at(1, upsert(b[0], "old", 10)),
		at(0, upsert(a[0], "old", 20), truncate(100), upsert(a[1], "new", 110)),
		at(1, upsert(b[1], "straggler", 90), upsert(b[2], "new", 120)),
		[]string{fmt.Sprint(a[1], " new"), fmt.Sprint(b[2], " new")})
}

func TestTruncateBeforeTheTableExistsStillRemovesStragglers(t *testing.T) {
	w := newWorld(t)
	w.topic(items, 2)
	w.put(mirror(nil))
	w.send(at(0, truncate(100))()...)
	require.Empty(t, w.sync())
	b := idsAt(1, 2, 2)
	w.send(at(1, upsert(b[0], "straggler", 90), upsert(b[1], "new", 110))()...)
	w.sync()
	w.holds("items", fmt.Sprint(b[1], " new"))
}

func TestTruncateBeforeTheTableHasColumnsStillRemovesStragglers(t *testing.T) {
	w := newWorld(t)
	w.topic(items, 2)
	w.put(mirror(nil))
	w.send(at(0, `{"id":1} | not json`, truncate(100), `{"id":2} | nor this`)()...)
	w.sync()
	w.restart()
	b := idsAt(1, 2, 40)[38:]
	w.send(at(1, upsert(b[0], "straggler", 90), upsert(b[1], "new", 110))()...)
	w.sync()
	w.holds("items", fmt.Sprint(b[1], " new"))
	require.Len(t, w.rejects("items"), 2)
}

const unavailable = "__debezium_unavailable_value"

// moveOut and moveIn are the two sides of a key change that leaves v unchanged.
func moveOut(from, to, lsn, partitions int) []*kgo.Record {
	header := kgo.RecordHeader{Key: "__debezium.newkey", Value: fmt.Appendf(nil, `{"id":%d}`, to)}
	return []*kgo.Record{
		record(items, home(from, partitions), remove(from, lsn), header),
		record(items, home(from, partitions), fmt.Sprintf(`{"id":%d} | null`, from), header),
	}
}

func moveIn(from, to, lsn, partitions int) *kgo.Record {
	line := fmt.Sprintf(`{"id":%d} | {"op":"c","before":null,"after":{"id":%[1]d,"v":%q},%s}`, to, unavailable, origin(lsn))
	return record(items, home(to, partitions), line, kgo.RecordHeader{Key: "__debezium.oldkey", Value: fmt.Appendf(nil, `{"id":%d}`, from)})
}

func TestKeyChangeCarriesItsLargeValueAcrossPartitions(t *testing.T) {
	from, to := idsAt(0, 2, 1)[0], idsAt(1, 2, 2)
	inEachOrder(t,
		at(0, upsert(from, "stale", 10)),
		func() []*kgo.Record {
			return append(at(0, upsert(from, "large", 20))(), moveOut(from, to[0], 30, 2)...)
		},
		func() []*kgo.Record {
			return append([]*kgo.Record{moveIn(from, to[0], 30, 2)}, at(1, upsert(to[0], unavailable, 40), upsert(to[1], "after", 50))()...)
		},
		[]string{fmt.Sprint(to[0], " large"), fmt.Sprint(to[1], " after")})
}

func TestValueFollowsAChainOfKeyChanges(t *testing.T) {
	const partitions, moves = 4, 300
	w := newWorld(t)
	w.topic(items, partitions)
	records := []*kgo.Record{record(items, home(0, partitions), upsert(0, "large", 5))}
	for id := range moves {
		records = append(append(records, moveOut(id, id+1, 10*(id+1), partitions)...), moveIn(id, id+1, 10*(id+1), partitions))
	}
	w.send(records...)
	w.put(mirror(nil))
	w.sync()
	w.holds("items", fmt.Sprint(moves, " large"))
	require.Empty(t, w.rejects("items"))
}

func TestRowsWhoseMoveOutNeverComesWaitOnceAndGoOn(t *testing.T) {
	const orphans = 40
	w := newWorld(t)
	w.topic(items, 2)
	known, to := idsAt(0, 2, 1)[0], idsAt(1, 2, 1)[0]
	w.send(at(0, upsert(known, "large", 10))()...)
	w.put(mirror(nil))
	w.sync()
	records := []*kgo.Record{moveIn(known, to, 20, 2)}
	for i := range orphans {
		records = append(records, moveIn(1000+i, 2000+i, 30+i, 2))
	}
	w.send(records...)
	w.sync() // a wait for each would outlast the test's patience
	w.holds("items", fmt.Sprint(known, " large"), fmt.Sprint(to, " large"))
	require.Len(t, w.rejects("items"), orphans)
}

func TestRepartitioningKeepsTheNewestChange(t *testing.T) {
	var moving []int // from partition 1 of 2, to partition 2 of 3
	for id := 1; len(moving) < 2; id++ {
		if home(id, 2) == 1 && home(id, 3) == 2 {
			moving = append(moving, id)
		}
	}
	kept, deleted := moving[0], moving[1]
	w := newWorld(t)
	w.topic(items, 2)
	w.put(mirror(options{"delete_horizon": "1h"}))
	w.send(at(1, upsert(kept, "first", 10), upsert(deleted, "first", 11))()...)
	w.sync()
	crossed := func() bool { return bytes.Contains(w.table("items").Committed().Checkpoint, []byte(`"crossed":true`)) }
	require.False(t, crossed())

	w.repartition(items, 3)
	w.send(at(2, upsert(kept, "newest", 30), remove(deleted, 31))()...)
	w.shows("items", fmt.Sprint(kept, " newest")) // with no Sync to find the partition
	w.restart()
	w.send(at(1, upsert(kept, "late", 20), upsert(deleted, "late", 21))()...)
	w.sync()
	w.holds("items", fmt.Sprint(kept, " newest"))
	require.True(t, crossed())

	w.ahead.Store(int64(2 * time.Hour))
	w.send(at(2, upsert(kept, "later", 40))()...)
	w.sync()
	require.False(t, crossed())
}

func TestHistoryFromBeforeARepartitioningLosesToNewerRows(t *testing.T) {
	id := idsAt(1, 2, 1)[0]
	inEachOrder(t,
		at(1, upsert(id, "first", 5)),
		at(0, upsert(id, "old home", 10)),
		at(1, upsert(id, "new home", 20)),
		[]string{fmt.Sprint(id, " new home")})
}

func TestKeysThatChangeFormAreOrderedAcrossPartitions(t *testing.T) {
	wrapped := func(id int) string {
		return fmt.Sprintf(`{"schema":{"type":"struct","fields":[{"field":"id","type":"int64","optional":false}]},"payload":{"id":%d}}`, id)
	}
	id := 1
	for home(id, 2) != 0 || kgo.StickyKeyPartitioner(nil).ForTopic(items).Partition(&kgo.Record{Key: []byte(wrapped(id))}, 2) != 1 {
		id++
	}
	w := newWorld(t)
	w.topic(items, 2)
	w.put(mirror(nil))
	newer := record(items, 1, upsert(id, "newer", 20))
	newer.Key = []byte(wrapped(id))
	w.send(newer)
	w.sync()
	w.restart()
	w.send(at(0, upsert(id, "older", 10))()...)
	w.sync()
	w.holds("items", fmt.Sprint(id, " newer"))
}
