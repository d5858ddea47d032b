package pipeline_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tarn/catalog"
	"tarn/ingest/repair"
	"tarn/ingest/sourcedb"
	"tarn/ingest/spec"
	"tarn/storage/batch"
)

// twoRows starts the world's pipeline, and mirrors two rows.
func (w *world) twoRows() *world {
	w.put(w.def)
	w.produce(items, insert(1, "a", 10), insert(2, "a", 20))
	w.sync()
	return w
}

// expire loses a delete of row 1 and an update of row 2 while the server is down, and keeps the insert of row 3.
func (w *world) expire() {
	w.stop()
	w.produce(items, remove(1, 30), upsert(2, "lost", 40), insert(3, "kept", 50))
	require.NoError(w.t, w.cluster.DeleteRecords(items, 0, 4))
	w.start()
}

func (w *world) entry() catalog.Table {
	def, _ := w.catalog.Table("raw", "items")
	return def
}

func TestExpiredOffsetsAreRepairedAfterWhatRemains(t *testing.T) {
	w := healing(t, nil, nil).twoRows()
	w.expire()
	w.healed("offsets 2 to 3 expired", "1 a", "2 a", "3 kept")
}

func TestStreamRunsOnDuringARepairThatOutlivesACrash(t *testing.T) {
	w := healing(t, nil, nil).twoRows()
	w.answerRepairs(hang)
	w.expire()
	w.eventually("the repair", func() bool { return len(w.takeRepairs()) > 0 })
	require.Contains(t, w.reaches(spec.Repairing).Note, "offsets 2 to 3 expired")
	w.produce(items, insert(4, "new", 60))
	w.shows("items", "1 a", "2 a", "3 kept", "4 new")

	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := w.manager.Sync(ctx, "p")
	require.ErrorIs(t, err, context.DeadlineExceeded)

	w.crash()
	w.answerRepairs(nil)
	w.start()
	w.healed("offsets 2 to 3 expired", "1 a", "2 a", "3 kept", "4 new")
}

func TestGapDuringARepairGetsAnother(t *testing.T) {
	w := healing(t, nil, nil).twoRows()
	w.answerRepairs(func(ctx context.Context, _ repair.Request) error {
		w.answerRepairs(nil)
		return w.manager.Healer().Need(ctx, w.entry(), "a later cause")
	})
	w.expire()
	w.eventually("nothing owed", func() bool { return w.entry().Repair.Serial == 2 && w.entry().Repair.Cause == "" })
	require.Len(t, w.takeRepairs(), 2)
}

func TestFailingRepairIsShownAndFailsSync(t *testing.T) {
	w := healing(t, nil, nil).twoRows()
	w.answerRepairs(func(context.Context, repair.Request) error { return errors.New("the database is down") })
	w.expire()
	require.Contains(t, w.reaches(spec.Retrying).LastError, "the database is down")
	w.syncFails("raw.items", "the database is down")
	w.answerRepairs(nil)
	w.sync()
	w.takeRepairs()
	w.isWhole()
}

func TestRepairThatWouldDeleteTooMuchWaitsForAPerson(t *testing.T) {
	ways := map[string]func(*world) error{
		"backfill": func(w *world) error {
			return w.manager.Healer().Attend(w.t.Context(), w.entry(), true, func(context.Context) error { return nil })
		},
		"resync":   func(w *world) error { return w.manager.Resync(w.t.Context(), "p", "items") },
		"skip gap": func(w *world) error { return w.manager.SkipGap(w.t.Context(), "p", "items") },
	}
	for name, goOn := range ways {
		t.Run(name, func(t *testing.T) {
			w := healing(t, nil, nil).twoRows()
			w.answerRepairs(func(_ context.Context, request repair.Request) error {
				if request.Unattended {
					return repair.ErrTooManyDeletes
				}
				return nil
			})
			w.expire()
			w.syncFails(repair.ErrTooManyDeletes.Error())
			w.restart()
			require.NoError(t, w.manager.Healer().Attend(t.Context(), w.entry(), false, func(context.Context) error { return nil }))
			w.syncFails(repair.ErrTooManyDeletes.Error(), "offsets 2 to 3 expired")
			require.Equal(t, spec.Held, w.reaches(spec.Degraded).Tables[0].State)
			require.Len(t, w.takeRepairs(), 1)

			require.NoError(t, goOn(w))
			w.sync()
			require.Equal(t, name == "resync", len(w.takeRepairs()) == 1)
			w.isWhole()
		})
	}
}

func TestRecreatedTopicIsRepaired(t *testing.T) {
	w := healing(t, nil, nil).twoRows()
	w.stop()
	require.NoError(t, w.cluster.DeleteTopic(items))
	w.topic(items, 2)
	w.producer = w.client()
	w.send(record(items, home(7, 2), insert(7, "x", 30)))
	w.start()
	w.healed("deleted and recreated", "1 a", "2 a", "7 x")
}

func TestLostTailIsRepairedFromWhereTheLogsDiverge(t *testing.T) {
	w := healing(t, nil, nil).twoRows()
	w.stop()
	w.cluster.ShufflePartitionLeaders()
	w.produce(items, upsert(3, "x", 30))
	forget := w.answer(kmsg.OffsetForLeaderEpoch, func(request kmsg.Request) kmsg.Response {
		response := request.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		response.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{Topic: items, Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{EndOffset: 1}}}}
		return response
	})
	defer forget()
	w.start()
	w.healed("the broker lost records", "1 a", "2 a", "3 x")
}

func TestBronzeTakesARecreatedTopicsLowerOffsets(t *testing.T) {
	w := healing(t, options{"bronze": "log"}, nil).twoRows()
	w.stop()
	require.NoError(t, w.cluster.DeleteTopic(items))
	w.topic(items, 1)
	w.producer = w.client()
	w.produce(items, insert(7, "x", 30))
	w.start()
	w.healed("deleted and recreated", "1 a", "2 a", "7 x")
	require.EqualValues(t, 3, w.table("log.items").Committed().Rows())

	w.put(mirror(options{"bronze": "log"}))
	w.sync()
	require.ErrorContains(t, w.manager.Resync(t.Context(), "p", "items"), "needs backfill_from")
}

func TestNewTableWhoseTopicLostItsHeadIsRepaired(t *testing.T) {
	for gone, rows := range map[int64][]string{1: {"2 a"}, 2: nil} {
		t.Run(fmt.Sprint(gone, " of 2 gone"), func(t *testing.T) {
			w := healing(t, nil, nil)
			w.produce(items, insert(1, "a", 10), insert(2, "a", 20))
			require.NoError(t, w.cluster.DeleteRecords(items, 0, gone))
			w.put(w.def)
			w.healed("were gone before it was first read", rows...)
			require.Equal(t, []int{0}, w.table("items").Schema().Key)
		})
	}
}

func TestBackfillFromAddedLaterRepairsWhatWasNoted(t *testing.T) {
	w := healing(t, nil, nil)
	w.produce(items, insert(1, "a", 10), insert(2, "a", 20))
	require.NoError(t, w.cluster.DeleteRecords(items, 0, 1))
	w.put(mirror(nil))
	w.sync()
	require.Empty(t, w.takeRepairs())
	w.put(w.def)
	w.sync()
	require.Len(t, w.takeRepairs(), 1)
}

func TestCompactionIsAGapOnlyBeyondTheDeleteRetention(t *testing.T) {
	for _, retention := range []string{"86400000", "100"} {
		t.Run(retention, func(t *testing.T) {
			w := healing(t, nil, map[string]string{"cleanup.policy": "compact", "delete.retention.ms": retention})
			w.twoRows().sync()
			w.stop()
			w.takeRepairs() // a slow start is lag too
			w.produce(items, upsert(2, "b", 30), remove(1, 40), `{"id":1} | null`)
			w.produce(items, upsert(2, "c", 50))
			time.Sleep(150 * time.Millisecond) // the records must age
			w.cluster.Compact()
			w.start()
			w.sync()
			if retention == "100" {
				require.Len(t, w.takeRepairs(), 1)
				w.eventually("its job", func() bool { return len(w.history("backfill")) > 0 })
				require.Contains(t, w.history("backfill")[0].Detail, "deletes may be missing")
			} else {
				w.holds("items", "2 c")
			}
			w.isWhole()
		})
	}
}

func TestTransactionMarkersAreNoGap(t *testing.T) {
	w := healing(t, nil, nil).twoRows()
	w.stop()
	producer := w.client(kgo.TransactionalID("t"))
	for id, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		require.NoError(t, producer.BeginTransaction())
		require.NoError(t, producer.ProduceSync(t.Context(), record(items, 0, insert(3+id, "t", 30+id))).FirstErr())
		require.NoError(t, producer.EndTransaction(t.Context(), end))
	}
	w.start()
	w.isWhole()
	w.holds("items", "1 a", "2 a", "4 t")
}

func snapshotRow(id, lsn int, mark string) string {
	return fmt.Sprintf(`{"id":%d} | {"op":"r","before":null,"after":{"id":%[1]d,"v":"r"},`+
		`"source":{"connector":"postgresql","ts_ms":1700000000000,"snapshot":%q,"sequence":"[null,\"%d\"]","lsn":%[3]d}}`, id, mark, lsn)
}

func TestSecondSnapshotIsRepairedWhenItEnds(t *testing.T) {
	w := healing(t, nil, nil)
	w.put(w.def)
	w.produce(items, snapshotRow(1, 5, "first"), snapshotRow(2, 5, "last"), insert(3, "a", 10))
	w.produce(items, snapshotRow(2, 50, "first"))
	w.isWhole()
	w.produce(items, snapshotRow(3, 50, "last"))
	w.healed("another snapshot", "1 r", "2 r", "3 r")
}

func TestSourceThatWentBackIsRepairedAndAReplayIsNot(t *testing.T) {
	w := healing(t, nil, nil).twoRows()
	w.produce(items, insert(1, "a", 10), insert(2, "a", 20))
	w.isWhole()
	w.produce(items, strings.Replace(upsert(1, "other", 15), "1700000000000", "1700000060000", 1))
	w.healed("went back", "1 other", "2 a")
}

func TestAddedColumnIsRepairedOnlyIfOldRowsMayHaveAValue(t *testing.T) {
	for _, hasDefault := range []bool{false, true} {
		t.Run(fmt.Sprint(hasDefault), func(t *testing.T) {
			w := healing(t, nil, nil).twoRows()
			w.database.set(func(d *fakeSource) {
				d.columns = append(d.columns, sourcedb.Column{Name: "n", Type: batch.Of(batch.Int32), SourceType: "integer", HasDefault: hasDefault})
			})
			w.produce(items, strings.Replace(insert(3, "a", 30), `"v":`, `"n":5,"v":`, 1))
			if hasDefault {
				w.healed("column n was added", "1 a NULL", "2 a NULL", "3 a 5")
			}
			w.isWhole()
			require.Equal(t, batch.Int32, w.table("items").Schema().Fields[2].Type.Kind)
		})
	}
}

func TestOnGapStopWaitsForResync(t *testing.T) {
	w := healing(t, options{"on_gap": "stop"}, nil).twoRows()
	w.expire()
	w.syncFails("offsets 2 to 3 expired", "RESYNC")
	w.holds("items", "1 a", "2 a")
	require.NoError(t, w.manager.Resync(t.Context(), "p", "items"))
	w.sync()
	require.Equal(t, []repairCall{{false, []string{"1 a", "2 a", "3 kept"}}}, w.takeRepairs())
	require.Len(t, w.history("resync"), 1)
	w.isWhole()
}

func TestSkipGapGoesOnWithWhatRemains(t *testing.T) {
	w := mirrored(t, nil)
	w.def = mirror(nil)
	w.twoRows()
	require.ErrorIs(t, w.manager.SkipGap(t.Context(), "p", "items"), spec.ErrNoGap)
	require.ErrorContains(t, w.manager.SkipGap(t.Context(), "p", "itmes"), `no table "itmes"`)
	w.expire()
	w.syncFails("expired")
	require.NoError(t, w.manager.SkipGap(t.Context(), "p", "items"))
	require.Len(t, w.history("skip_gap"), 1)
	w.crash()
	w.start()
	w.sync()
	w.holds("items", "1 a", "2 a", "3 kept")
}

func TestResyncFromTheTopicServesTheOldRowsUntilItIsComplete(t *testing.T) {
	w := newWorld(t)
	w.topic(items, 1)
	w.def = mirror(options{"commit_interval": "1ms", "on_error": "stop"})
	w.twoRows().stop()
	require.NoError(t, w.cluster.DeleteTopic(items))
	w.topic(items, 1)
	w.producer = w.client()
	w.produce(items, insert(2, "new", 30), `{"id":9} | broken`, insert(3, "new", 40))
	w.start()
	w.syncFails("recreated")

	require.NoError(t, w.manager.Resync(t.Context(), "p", "items"))
	w.syncFails("on_error is stop")
	w.shows("items", "1 a", "2 a")
	w.restart()
	w.holds("items", "1 a", "2 a")

	before := w.table("items").Committed().Version
	w.put(mirror(options{"commit_interval": "1ms"}))
	w.sync()
	w.holds("items", "2 new", "3 new")
	require.Equal(t, before+1, w.table("items").Committed().Version)
	require.Empty(t, w.entry().Repair.Cause)
	w.produce(items, insert(4, "new", 50))
	w.shows("items", "2 new", "3 new", "4 new")
}

func TestVerifyEveryKeepsItsScheduleThroughRestarts(t *testing.T) {
	w := healing(t, options{"verify_every": "1h"}, nil).twoRows()
	w.eventually("the schedule", func() bool { return !w.entry().Repair.VerifiedAt.IsZero() })
	began := w.entry().Repair.VerifiedAt
	w.database.set(func(d *fakeSource) { d.found.Missing = 3 })

	w.ahead.Store(int64(40 * time.Minute))
	w.restart()
	w.sync()
	require.Equal(t, began, w.entry().Repair.VerifiedAt)

	w.ahead.Store(int64(61 * time.Minute))
	w.restart()
	w.eventually("the comparison", func() bool { return len(w.history("verify")) == 1 })
	require.Contains(t, w.status().Note, repair.Result{Missing: 3}.Found())
	require.Empty(t, w.takeRepairs())
}

func TestConnectionThatBackfillFromNamesIsInUse(t *testing.T) {
	w := healing(t, nil, nil)
	require.NoError(t, w.manager.CheckUnused("pg"))
	w.twoRows()
	require.ErrorIs(t, w.manager.CheckUnused("PG"), catalog.ErrInUse)
}

func TestTableOfAPausedPipelineIsNotRepaired(t *testing.T) {
	w := healing(t, nil, nil).twoRows()
	paused := w.def
	paused.Tables = map[string]catalog.PipelineTable{"items": {Paused: true}}
	w.put(paused)
	require.Equal(t, spec.Paused, w.status().Tables[0].State)
	require.NoError(t, w.manager.Healer().Need(t.Context(), w.entry(), "it was restored"))
	w.syncFails("paused")
	require.Empty(t, w.takeRepairs())
	w.put(w.def)
	w.healed("it was restored", "1 a", "2 a")
}
