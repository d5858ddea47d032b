package landing_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/catalog"
	"tarn/ingest/format"
	"tarn/ingest/landing"
	"tarn/storage/batch"
	"tarn/storage/table"
)

// unread holds the events that a decoder could not read at first.
type unread struct {
	*world
	events []event
	broken map[int]bool
}

// reject stores an event as a reject, under its key if filed is set.
func (u *unread) reject(e event, filed bool) {
	reject := table.Reject{Position: fmt.Sprint(u.offset), Cause: "unreadable", Payload: []byte{byte(len(u.events))}}
	if filed {
		reject.Key = changeOf(u.writer.Schema(), []event{e}).Rows.AppendKey(nil, []int{0}, 0)
	}
	u.events, u.offset = append(u.events, e), u.offset+1
	require.NoError(u.t, u.writer.Apply(u.ctx, landing.Change{Change: table.Change{Rejects: []table.Reject{reject}}}))
}

func (u *unread) decode(records []format.Record, schema *batch.Schema) *format.Decoded {
	decoded := &format.Decoded{Consumed: min(len(records), 3)}
	var events []event
	for i, record := range records[:decoded.Consumed] {
		if u.broken[int(record.Value[0])] {
			decoded.Failures = append(decoded.Failures, format.Failure{Record: i, Cause: "still unreadable"})
			continue
		}
		events = append(events, u.events[record.Value[0]])
		decoded.Origins, decoded.Verbs = append(decoded.Origins, int32(i)), append(decoded.Verbs, format.Update)
	}
	decoded.Rows = changeOf(schema, events).Rows
	return decoded
}

func (u *unread) tryReplay() (landing.Replayed, error) {
	return u.writer.Replay(u.ctx, landing.Replayer{
		Decode: u.decode, Record: func(r table.Reject) format.Record { return format.Record{Value: r.Payload} },
	})
}

func (u *unread) replay(applied, superseded, remaining int) {
	u.t.Helper()
	replayed, err := u.tryReplay()
	require.NoError(u.t, err)
	require.Equal(u.t, landing.Replayed{Table: catalog.Name{Database: "db", Table: "items"}, Applied: applied, Superseded: superseded, Remaining: remaining}, replayed)
}

func TestAReplayNeverUndoesNewerData(t *testing.T) {
	for _, with := range []options{{}, {"bronze": "raw", "history": "past"}} {
		u := &unread{world: newWorld(t, with).open(itemColumns()...), broken: map[int]bool{7: true}}
		u.apply(put(1, 1, 1), put(2, 2, 1), put(3, 3, 1), put(4, 4, 1, "old"))
		u.reject(put(10, 1, 2), false)
		u.reject(put(11, 2, 2), false)
		u.reject(put(12, 3, 2), false)
		u.reject(put(13, 4, 2, "new"), true)
		u.reject(put(14, 5, 1, "first"), true)
		u.reject(put(15, 5, 2, same{}), true)
		u.reject(truncate(16), false)
		u.reject(put(17, 6, 1), false)
		u.apply(put(20, 2, 3), del(21, 3), put(22, 4, 3, same{}))
		first := u.rejects()[7].At

		u.now.Add(5000)
		u.replay(3, 2, 3)
		u.expect("db.items", "id n body", "1 2 NULL", "2 3 NULL", "4 3 old", "5 2 first")
		u.replay(0, 0, 3)
		rejects := u.rejects()
		require.Contains(t, rejects[0].Cause, "a later update that left values out")
		require.Equal(t, "still unreadable", rejects[2].Cause)
		require.Equal(t, first, rejects[2].At)

		u.broken = nil
		u.now.Add((25 * time.Hour).Milliseconds())
		u.replay(0, 0, 3)
		require.Contains(t, u.rejects()[2].Cause, "older than delete_horizon")
		if len(with) > 0 {
			require.Len(t, u.rows("raw.items", "id"), 15)
			u.expect("db.past", "id n valid_to", "1 1 10", "1 2 NULL", "2 1 20", "2 3 NULL", "3 1 21", "4 1 22", "4 3 NULL", "5 1 15", "5 2 NULL")
		}
	}
}

func TestAReplayDoesNotReviveATruncatedRow(t *testing.T) {
	for _, with := range []options{{}, {"order_by": "n"}, {"deletes": "soft"}} {
		u := &unread{world: newWorld(t, with).open(itemColumns()...)}
		u.reject(put(1, 1, 1), true)
		u.apply(truncate(2))
		u.replay(0, 1, 0)
		u.expect("db.items", "id")
	}
}

func TestAReplayIsExactThroughACrashAtAnyWrite(t *testing.T) {
	for _, c := range []struct {
		with    options
		columns []string
	}{{options{"bronze": "raw", "history": "past"}, itemColumns()}, {options{"bronze": "raw"}, []string{"id int64", "n int32"}}} {
		for writes, finished := int64(0), false; !finished; writes++ {
			u := &unread{world: newWorld(t, c.with).open(c.columns...)}
			u.apply(put(1, 9, 9))
			for id := range 4 {
				u.reject(put(2+id, id, id), false)
			}
			u.commit()
			u.writesLeft.Store(writes)
			_, err := u.tryReplay()
			finished = err == nil
			u.crash()
			_, err = (&unread{world: u.open(), events: u.events}).tryReplay()
			require.NoError(t, err)
			for _, name := range []string{"db.items", "raw.items", "db.past"}[:1+len(c.with)] {
				u.expect(name, "id", "0", "1", "2", "3", "9")
			}
			require.Empty(t, u.rejects())
		}
	}
}
