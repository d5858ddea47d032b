package pipeline_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/ingest/spec"
)

// mirrored returns a world in which the topic of items has one partition, and is being mirrored.
func mirrored(t *testing.T, with options) *world {
	w := newWorld(t)
	w.topic(items, 1)
	w.put(mirror(with))
	return w
}

func TestTombstoneAfterDeleteAdvancesTheCheckpoint(t *testing.T) {
	w := mirrored(t, nil)
	w.produce(items,
		`{"id":1} | {"op":"c","before":null,"after":{"id":1,"item":"rope"},"source":{"connector":"postgresql","lsn":1000}}`,
		`{"id":2} | {"op":"c","before":null,"after":{"id":2,"item":"tent"},"source":{"connector":"postgresql","lsn":1100}}`,
		`{"id":1} | {"op":"d","before":{"id":1,"item":null},"after":null,"source":{"connector":"postgresql","lsn":1200}}`)
	w.sync()
	w.produce(items, `{"id":1} | null`)
	w.sync()
	require.Contains(t, string(w.table("items").Committed().Checkpoint), `"offset":4`)
	w.restart()
	w.produce(items, `{"id":3} | {"op":"c","before":null,"after":{"id":3,"item":"lamp"},"source":{"connector":"postgresql","lsn":1300}}`)
	w.sync()
	w.holds("items", "2 tent", "3 lamp")
	require.Empty(t, w.rejects("items"))
}

func TestDeleteFindsItsRowByKeyWhateverBeforeHolds(t *testing.T) {
	w := mirrored(t, options{"cluster_by": "batch_no"})
	w.produce(items,
		`{"id":10} | {"op":"c","before":null,"after":{"id":10,"batch_no":42,"code":"K-10"},"source":{"connector":"postgresql","lsn":1000}}`,
		`{"id":11} | {"op":"c","before":null,"after":{"id":11,"batch_no":42,"code":"K-11"},"source":{"connector":"postgresql","lsn":1100}}`)
	w.sync()
	w.produce(items,
		`{"id":10} | {"op":"d","before":{"id":10,"batch_no":0,"code":""},"after":null,"source":{"connector":"postgresql","lsn":1200}}`,
		`{"id":10} | null`,
		`{"id":11} | {"op":"u","before":null,"after":{"id":11,"batch_no":43,"code":"K-11"},"source":{"connector":"postgresql","lsn":1300}}`)
	w.sync()
	w.holds("items", "11 43 K-11")
}

func TestExplicitNullIsNotReplacedByTheDefault(t *testing.T) {
	w := mirrored(t, nil)
	const row = `"type":"struct","optional":true,"fields":[{"field":"id","type":"int32","optional":false},{"field":"cap","type":"int32","optional":true,"default":250}]`
	w.produce(items, `{"schema":{"type":"struct","fields":[{"field":"id","type":"int32","optional":false}]},"payload":{"id":1}} | `+
		`{"schema":{"type":"struct","name":"src.shop.quotas.Envelope","fields":[{"field":"before",`+row+`},{"field":"after",`+row+`},`+
		`{"field":"source","type":"struct","optional":false,"fields":[{"field":"connector","type":"string","optional":false}]},{"field":"op","type":"string","optional":false}]},`+
		`"payload":{"op":"c","before":null,"after":{"id":1,"cap":null},"source":{"connector":"mysql"}}}`)
	w.sync()
	w.holds("items", "1 NULL")
	require.Empty(t, w.status().Note)
}

func TestLargeValueClearedToNullDiffersFromUnchanged(t *testing.T) {
	w := mirrored(t, nil)
	w.produce(items,
		`{"id":1} | {"op":"c","before":null,"after":{"id":1,"n":1,"notes":"long text one"},"source":{"connector":"postgresql","lsn":1000}}`,
		`{"id":2} | {"op":"c","before":null,"after":{"id":2,"n":1,"notes":"long text two"},"source":{"connector":"postgresql","lsn":1100}}`)
	w.sync()
	w.produce(items,
		`{"id":1} | {"op":"u","before":null,"after":{"id":1,"n":2,"notes":null},"source":{"connector":"postgresql","lsn":1200}}`,
		`{"id":2} | {"op":"u","before":null,"after":{"id":2,"n":2,"notes":"__debezium_unavailable_value"},"source":{"connector":"postgresql","lsn":1300}}`)
	w.sync()
	w.holds("items", "1 2 NULL", "2 2 long text two")
}

func TestNewKeyChangedSeveralTimesInABatchLeavesOneRow(t *testing.T) {
	w := mirrored(t, nil)
	w.produce(items,
		`{"id":5} | {"op":"c","before":null,"after":{"id":5,"state":"draft"},"source":{"connector":"postgresql","lsn":1000}}`,
		`{"id":5} | {"op":"u","before":null,"after":{"id":5,"state":"sent"},"source":{"connector":"postgresql","lsn":1100}}`)
	w.sync()
	w.holds("items", "5 sent")
	w.produce(items,
		`{"id":5} | {"op":"u","before":null,"after":{"id":5,"state":"seen"},"source":{"connector":"postgresql","lsn":1200}}`,
		`{"id":5} | {"op":"u","before":null,"after":{"id":5,"state":"paid"},"source":{"connector":"postgresql","lsn":1300}}`)
	w.sync()
	w.holds("items", "5 paid")
}

func TestExpiredOffsetsHaltTheTable(t *testing.T) {
	w := mirrored(t, nil)
	w.produce(items,
		`{"id":1} | {"op":"c","before":null,"after":{"id":1,"qty":1},"source":{"connector":"postgresql","lsn":1000}}`,
		`{"id":2} | {"op":"c","before":null,"after":{"id":2,"qty":1},"source":{"connector":"postgresql","lsn":1100}}`)
	w.sync()
	w.stop()
	w.produce(items,
		`{"id":1} | {"op":"d","before":{"id":1,"qty":null},"after":null,"source":{"connector":"postgresql","lsn":1200}}`,
		`{"id":2} | {"op":"u","before":null,"after":{"id":2,"qty":9},"source":{"connector":"postgresql","lsn":1300}}`,
		`{"id":3} | {"op":"c","before":null,"after":{"id":3,"qty":4},"source":{"connector":"postgresql","lsn":1400}}`)
	require.NoError(t, w.cluster.DeleteRecords(items, 0, 4))
	w.start()
	for _, again := range []func(){w.restart, func() { w.manager.Retry("p", "items") }, func() {}} {
		require.Contains(t, w.reaches(spec.Stopped).LastError, "topic pg.public.items partition 0: offsets 2 to 3 expired")
		w.syncFails("raw.items", "offsets 2 to 3 expired")
		w.holds("items", "1 1", "2 1")
		again()
	}
}

func TestBinlogNumberingMayRestart(t *testing.T) {
	w := mirrored(t, nil)
	w.produce(items,
		`{"id":1} | {"op":"c","before":null,"after":{"id":1,"tier":"basic"},"source":{"connector":"mysql","server_id":1,"file":"binlog.004310","pos":5200,"row":0}}`)
	w.sync()
	w.produce(items,
		`{"id":1} | {"op":"u","before":{"id":1,"tier":"basic"},"after":{"id":1,"tier":"plus"},"source":{"connector":"mysql","server_id":2,"file":"binlog.000002","pos":640,"row":0}}`,
		`{"id":2} | {"op":"c","before":null,"after":{"id":2,"tier":"basic"},"source":{"connector":"mysql","server_id":2,"file":"binlog.000002","pos":990,"row":0}}`)
	w.sync()
	w.holds("items", "1 plus", "2 basic")
}

func TestIntegersAbove2To53KeepEveryDigit(t *testing.T) {
	w := mirrored(t, nil)
	w.produce(items,
		`{"id":9007199254740992} | {"op":"r","before":null,"after":{"id":9007199254740992,"doc":"{\"ref\": 7000000000000000001}"},"source":{"connector":"postgresql","lsn":1000}}`,
		`{"id":9007199254740993} | {"op":"c","before":null,"after":{"id":9007199254740993,"doc":"{\"ref\": 7000000000000000003}"},"source":{"connector":"postgresql","lsn":1100}}`)
	w.sync()
	w.holds("items", `9007199254740992 {"ref": 7000000000000000001}`, `9007199254740993 {"ref": 7000000000000000003}`)
}
