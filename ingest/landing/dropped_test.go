package landing_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/ingest/format"
	"tarn/ingest/landing"
	"tarn/storage/batch"
	"tarn/storage/table"
)

func TestADroppedColumnKeepsItsData(t *testing.T) {
	columns := []string{"id int64 key", "n int64", "old string"}
	events := []event{
		put(1, 1, 1, "one"), put(2, 2, 1, "two"), put(3, 3, 1, "three"),
		put(4, 1, 2, gone{}), put(5, 4, 2, gone{}), moveOut(6, 2), moveIn(6, 2, 20, 2, gone{}), del(7, 3), put(8, 3, 2, gone{}),
	}
	kept := []string{"1 2 one", "20 2 two", "3 2 NULL", "4 2 NULL"}
	eachWay(t, nil, columns, events, func(t *testing.T, w *world) {
		w.expect("db.items", "id n old", kept...)
		require.Empty(t, w.rejects())
	})
	eachWay(t, options{"bronze": "raw", "history": "past"}, columns, events, func(_ *testing.T, w *world) {
		w.expect("db.items", "id n old", kept...)
		w.expect("db.past", "id n old", append(kept, "1 1 one", "2 1 two", "3 1 three")...)
		w.expect("raw.items", "id old _unchanged", "1 one NULL", "2 two NULL", "3 three NULL",
			"1 NULL NULL", "4 NULL NULL", "2 NULL NULL", "20 NULL NULL", "3 NULL NULL", "3 NULL NULL")
	})
	eachWay(t, options{"transform": "SELECT id, n, UPPER(old) AS old FROM batch"}, columns, events, func(_ *testing.T, w *world) {
		w.expect("db.items", "id n old", "1 2 ONE", "20 2 TWO", "3 2 NULL", "4 2 NULL")
	})
}

func TestARowWithADroppedColumnRetiresItsReject(t *testing.T) {
	u := &unread{world: newWorld(t, nil).open("id int64 key", "n int64", "old string")}
	u.apply(put(1, 1, 1, "one"))
	u.reject(put(2, 1, 2), true)
	u.apply(put(3, 1, 3, gone{}))
	require.Empty(t, u.rejects())
}

func TestAResumedCopyAddsToBronzeOnlyWhatItLacks(t *testing.T) {
	w := newWorld(t, options{"bronze": "raw"}).open("id int64 key")
	read := func(second int, ids ...int) {
		var events []event
		for _, id := range ids {
			events = append(events, put(second, id))
		}
		change := changeOf(w.writer.Schema(), events)
		change.Place, change.Verb = nil, func(int) byte { return byte(format.Read) }
		require.NoError(t, w.writer.Apply(w.ctx, change))
	}
	read(1, 3) // an earlier copy
	read(5, 1, 2)
	w.reopen(w.options)
	require.NoError(t, w.writer.ResumeCopy(w.ctx, time.Unix(5, 0)))
	read(5, 2, 3, 4)
	w.writer.EndCopy()
	w.apply(put(6, 2))
	w.expect("raw.items", "id _changed_at", "3 1", "1 5", "2 5", "3 5", "4 5", "2 6")
}

func TestAReplayHasTheHeadersThatDecodingNeeds(t *testing.T) {
	u := &unread{world: newWorld(t, nil).open("id int64 key"), events: []event{put(1, 1)}}
	schemaID := format.Header{Key: "__value_schema_id", Value: []byte{1, 0xFF}}
	record := format.Record{Headers: []format.Header{{Key: "token", Value: []byte("secret")}, schemaID}}
	reject := table.Reject{Position: "0", Payload: []byte{0}, Headers: record.DecodedHeaders()}
	require.NoError(t, u.writer.Apply(u.ctx, landing.Change{Change: table.Change{Rejects: []table.Reject{reject}}}))
	u.reopen(nil)
	replayed, err := u.writer.Replay(u.ctx, landing.Replayer{
		Record: func(r table.Reject) format.Record { return format.Record{Value: r.Payload} },
		Decode: func(records []format.Record, schema *batch.Schema) *format.Decoded {
			require.Equal(t, []format.Header{schemaID}, records[0].Headers)
			return u.decode(records, schema)
		},
	})
	require.NoError(t, err)
	require.Equal(t, 1, replayed.Applied)
}
