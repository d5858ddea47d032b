package pipeline_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/catalog"
	"tarn/ingest/spec"
	"tarn/storage/batch"
	"tarn/storage/blob/blobtest"
)

func (w *world) tableNames() (names []string) {
	for _, def := range w.catalog.AllTables() {
		names = append(names, def.FullName().String())
	}
	return names
}

func (w *world) createTable(name string, schema *batch.Schema) {
	require.NoError(w.t, w.catalog.CreateDatabase(w.t.Context(), "raw"))
	_, err := w.catalog.CreateTable(w.t.Context(), catalog.Table{Database: "raw", Name: name}, schema, nil)
	require.NoError(w.t, err)
}

func idAndV() *batch.Schema {
	return &batch.Schema{Key: []int{0}, Fields: []batch.Field{
		{Name: "id", Type: batch.Of(batch.Int32), NotNull: true}, {Name: "v", Type: batch.Of(batch.String), NotNull: true},
	}}
}

func TestChangesShowBeforeTheyAreCommitted(t *testing.T) {
	w := newWorld(t)
	w.put(mirror(options{"commit_interval": "1h"}))
	require.Empty(t, w.sync())
	w.topic(items, 1)
	w.produce(items, upsert(1, "a", 10))
	w.shows("items", "1 a")
	w.holds("items")
	require.Contains(t, string(w.table("items").Committed().Checkpoint), `"offset":0`, "the start is committed first")
	require.Contains(t, w.status().Note, "JSON's own types are kept in raw.items")
	w.restart()
	w.holds("items", "1 a")
}

func TestCommitsComeByIntervalAndOnlyAfterAChange(t *testing.T) {
	w := mirrored(t, options{"commit_interval": "50ms"})
	w.produce(items, upsert(1, "a", 10))
	w.eventually("a commit", func() bool { return w.table("items") != nil && w.table("items").Committed().Rows() == 1 })
	want := []spec.Synced{{Database: "raw", Table: "items", Version: w.table("items").Committed().Version}}
	time.Sleep(200 * time.Millisecond)
	require.Equal(t, want, w.sync())
	w.restart()
	require.Equal(t, want, w.sync())
}

func TestSyncEndsWhileRecordsKeepComing(t *testing.T) {
	w := mirrored(t, options{"commit_interval": "1h"})
	w.inject(func(string, string) blobtest.Fault {
		time.Sleep(50 * time.Millisecond) // so that records come during every commit
		return blobtest.None
	})
	var produced atomic.Int64
	ctx, cancel := context.WithCancel(t.Context())
	var producing sync.WaitGroup
	defer producing.Wait()
	defer cancel()
	producing.Go(func() {
		for id := 1; w.producer.ProduceSync(ctx, record(items, 0, upsert(id, "a", id))).FirstErr() == nil; id++ {
			produced.Add(1)
			time.Sleep(time.Millisecond)
		}
	})
	w.eventually("a record", func() bool { return produced.Load() > 0 })
	for range 3 {
		before := produced.Load()
		w.sync()
		require.GreaterOrEqual(t, w.table("items").Committed().Rows(), before)
	}
}

func TestOnlyTopicsOfRowsBecomeTables(t *testing.T) {
	w := newWorld(t)
	for _, topic := range []string{
		"pg.public.items", "pg.public.transaction", "pg.audit.log", "eu.my.shop.orders", "pg.public.secret_keys",
		"pg", "pg.transaction", "eu.my.transaction", "eu.my", "__debezium-heartbeat.pg", "connect-offsets", "_schemas",
	} {
		w.topic(topic, 1)
		w.produce(topic, upsert(1, topic, 10))
	}
	w.topic("pg.public.empty", 1)
	def := mirror(options{"topics": "*", "exclude": "*.audit.*, *secret*", "table": "{schema}_{table}"})
	def.Into = "raw_{prefix}"
	w.put(def)
	require.Len(t, w.sync(), 3)
	require.Equal(t, []string{"raw_eu.my.shop_orders", "raw_pg.public_items", "raw_pg.public_transaction"}, w.tableNames())
}

func TestSecondTopicForOneTableStops(t *testing.T) {
	w := mirrored(t, options{"topics": "pg.*"})
	w.produce(items, upsert(1, "first", 10))
	w.sync()
	w.topic("pg.archive.items", 1)
	w.produce("pg.archive.items", upsert(2, "second", 10))
	for range 2 {
		w.syncFails("topic pg.archive.items of pipeline p would land in raw.items, which holds topic pg.public.items")
		w.holds("items", "1 first")
		w.restart()
	}
}

func TestViewWithTheTablesNameStopsIt(t *testing.T) {
	w := mirrored(t, nil)
	view := catalog.View{Database: "raw", Name: "items", Select: "SELECT 1", Definer: "root@%"}
	require.NoError(t, w.catalog.CreateDatabase(t.Context(), "raw"))
	require.NoError(t, w.catalog.PutView(t.Context(), view, false))
	w.produce(items, upsert(1, "a", 10))
	w.syncFails("raw.items: a view has its name")
	require.NoError(t, w.catalog.DropViews(t.Context(), view.FullName()))
	w.manager.Retry("p", "items")
	w.sync()
	w.holds("items", "1 a")
}

func TestOfTwoNewTopicsForOneTableOneWins(t *testing.T) {
	for _, beforehand := range []bool{false, true} {
		t.Run(fmt.Sprint("created beforehand ", beforehand), func(t *testing.T) {
			w := newWorld(t)
			if beforehand {
				w.createTable("items", idAndV())
			}
			for id, topic := range []string{items, "pg.archive.items"} {
				w.topic(topic, 1)
				w.produce(topic, upsert(id, "a", 10))
			}
			w.put(mirror(options{"topics": "pg.*"}))
			w.syncFails(items, "pg.archive.items")
			require.EqualValues(t, 1, w.table("items").Committed().Rows())
		})
	}
}

func TestSecondPipelineTakesOverOnlyOnceTheFirstIsGone(t *testing.T) {
	w := mirrored(t, nil)
	w.produce(items, `null | {"op":"c","after":{"n":1},`+origin(10)+`}`) // with no key, a repeat would show
	w.sync()
	second := mirror(nil)
	second.Name = "q"
	w.put(second)
	_, err := w.trySync("q")
	require.ErrorContains(t, err, "of pipeline q would land in raw.items, which holds topic pg.public.items of pipeline p")
	w.drop("p")
	w.produce(items, `null | {"op":"c","after":{"n":2},`+origin(20)+`}`)
	_, err = w.trySync("q")
	require.NoError(t, err)
	w.holds("items", "1", "2")
	_, err = w.trySync("p")
	require.ErrorIs(t, err, catalog.ErrNotFound)
}

func TestReplacingOrRecreatingAPipelineKeepsCheckpoints(t *testing.T) {
	w := mirrored(t, options{"commit_interval": "1h"})
	var want []string
	for n, change := range []func(){
		func() { w.put(mirror(options{"start": "latest", "retention": "1d"})) },
		func() { w.drop("p"); w.put(mirror(nil)) },
		func() { w.connect(options{"brokers": w.cluster.ListenAddrs()[0], "tls": "false"}) },
	} {
		w.produce(items, fmt.Sprintf(`null | {"op":"c","after":{"n":%d},%s}`, n, origin(10+n)))
		want = append(want, fmt.Sprint(n))
		w.shows("items", want...)
		change()
		w.holds("items", want...)
	}
	w.sync()
	w.holds("items", want...)
	require.Equal(t, "1d", w.table("items").Committed().Properties["retention"])
}

func TestTableCreatedBeforehandKeepsItsTypesAndKey(t *testing.T) {
	w := newWorld(t)
	w.createTable("Items", &batch.Schema{Key: []int{1}, Fields: []batch.Field{
		{Name: "id", Type: batch.Of(batch.Int16), Declared: "smallint"}, {Name: "v", Type: batch.Of(batch.String), NotNull: true, Declared: "text"},
	}})
	w.restart()
	w.topic(items, 1)
	w.produce(items, insert(1, "same", 10), insert(2, "same", 20))
	w.put(mirror(nil))
	w.sync()
	w.holds("items", "2 same")
	require.Equal(t, batch.Int16, w.table("items").Schema().Fields[0].Type.Kind)
	require.Empty(t, w.status().Note)
}

func TestColumnsAddedInAnyPartitionArrive(t *testing.T) {
	const partitions, rows = 4, 12_000
	w := newWorld(t)
	w.topic(items, partitions)
	want := make([]string, rows)
	for id := range rows {
		line, extra := upsert(id, "a", id+1), "NULL"
		if id >= rows*3/4 {
			line, extra = strings.Replace(line, `"v":"a"`, `"v":"a","extra":7`, 1), "7"
		}
		w.producer.Produce(t.Context(), record(items, home(id, partitions), line), nil)
		want[id] = fmt.Sprint(id, " a ", extra)
	}
	require.NoError(t, w.producer.Flush(t.Context()))
	w.put(mirror(nil))
	w.sync()
	w.holds("items", want...)
}

func TestStartLatestIsRememberedWithoutATable(t *testing.T) {
	w := newWorld(t)
	w.topic(items, 1)
	w.produce(items, upsert(1, "before", 10))
	w.put(mirror(options{"start": "latest"}))
	w.crash()
	w.produce(items, upsert(2, "while down", 20))
	w.topic(others, 1)
	w.produce(others, upsert(3, "new topic", 30))
	w.start()
	w.sync()
	w.holds("items", "2 while down")
	w.holds("others", "3 new topic")

	require.NoError(t, w.catalog.DropTable(t.Context(), "raw", "items"))
	require.NoError(t, w.manager.Reconcile(t.Context()))
	require.Len(t, w.sync(), 1)
	w.produce(items, upsert(4, "after the drop", 40))
	w.sync()
	w.holds("items", "4 after the drop")
}

func TestResumeUnderStartLatestSkipsNothingThatIsLeft(t *testing.T) {
	w := mirrored(t, options{"start": "latest", "on_error": "stop"})
	w.produce(items, `null | not JSON`)
	for range 2 {
		w.syncFails("on_error is stop")
		w.manager.Retry("p", "")
	}
	w.stop()
	w.produce(items, upsert(1, "left", 10))
	require.NoError(t, w.cluster.DeleteRecords(items, 0, 1))
	w.start()
	w.syncFails("offsets 0 to 0 expired")
	w.manager.Retry("p", "")
	w.sync()
	w.holds("items", "1 left")
	require.Contains(t, w.status().Note, "rows may be missing")
}

func TestStartAtATimestamp(t *testing.T) {
	w := newWorld(t)
	w.topic(items, 2)
	noon := time.Now().UTC().Truncate(time.Second).Add(-time.Hour)
	a, b := idsAt(0, 2, 2), idsAt(1, 2, 2)
	for i, id := range []int{b[0], a[0], a[1]} {
		r := record(items, home(id, 2), upsert(id, "a", 10+i))
		r.Timestamp = noon.Add(time.Duration(i-2) * time.Second)
		w.send(r)
	}
	w.put(mirror(options{"start": noon.Format(time.DateTime)}))
	w.sync()
	w.send(record(items, 1, upsert(b[1], "b", 20)))
	w.sync()
	w.holds("items", fmt.Sprint(a[1], " a"), fmt.Sprint(b[1], " b"))
}

func TestModeOnceRunsOnlyForSync(t *testing.T) {
	w := mirrored(t, options{"mode": "once"})
	w.produce(items, upsert(1, "a", 10))
	w.sync()
	w.holds("items", "1 a")
	w.eventually("the table is idle", func() bool { return w.status().Tables[0].State == spec.Idle })
	w.produce(items, upsert(2, "b", 20))
	time.Sleep(500 * time.Millisecond)
	w.shows("items", "1 a")
	require.Equal(t, spec.Idle, w.status().State)
	w.sync()
	w.holds("items", "1 a", "2 b")
}

func TestPauseHoldsAPipelineOrOneTable(t *testing.T) {
	w := withNeighbour(t)
	def := mirror(nil)
	def.Paused = true
	w.put(def)
	w.produce(items, upsert(1, "c", 30))
	w.produce(others, upsert(1, "c", 30))
	w.syncFails("pipeline p is paused")
	require.Equal(t, spec.Paused, w.status().State)

	def.Paused, def.Tables = false, map[string]catalog.PipelineTable{"items": {Paused: true}}
	w.put(def)
	w.syncFails("table raw.items: it is paused")
	w.holds("items", "1 b")
	w.holds("others", "1 c")
	require.Equal(t, spec.Paused, w.status().Tables[0].State)

	w.put(mirror(nil))
	w.sync()
	w.holds("items", "1 c")
}

func TestOptionsOfOneTableOverrideThePipelines(t *testing.T) {
	w := newWorld(t)
	for _, topic := range []string{items, others} {
		w.topic(topic, 1)
		w.produce(topic, insert(1, "same", 10), insert(2, "same", 20))
	}
	def := mirror(options{"retention": "2d"})
	def.Tables = map[string]catalog.PipelineTable{"items": {Options: options{"key": "v", "retention": "3d"}}}
	w.put(def)
	w.sync()
	w.holds("items", "2 same")
	w.holds("others", "1 same", "2 same")
	require.Equal(t, "3d", w.table("items").Committed().Properties["retention"])
	require.Equal(t, "2d", w.table("others").Committed().Properties["retention"])
}

func TestTombstoneThatComesApartFromItsDeleteIsNoReject(t *testing.T) {
	w := mirrored(t, options{"key": "v"})
	w.produce(items, insert(1, "a", 10), insert(2, "b", 20), strings.Replace(remove(1, 30), `"v":null`, `"v":"a"`, 1))
	w.sync()
	w.restart()
	w.produce(items, `{"id":1} | null`)
	w.sync()
	require.Empty(t, w.rejects("items"))
	w.produce(items, `{"id":2} | null`) // its delete is missing, and its key names no row
	w.sync()
	require.Equal(t, []string{items + "/0@4"}, w.rejectPositions("items"))
	w.holds("items", "2 b")
}

func TestPropertyThatTheTableCannotTakeStopsIt(t *testing.T) {
	w := mirrored(t, options{"cluster_by": "nowhere"})
	w.produce(items, upsert(1, "a", 10))
	w.syncFails(`cluster_by names "nowhere"`)
	w.reaches(spec.Stopped)
	w.put(mirror(options{"cluster_by": "v"}))
	w.sync()
	w.holds("items", "1 a")
}
