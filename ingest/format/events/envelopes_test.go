package events

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/ingest/format"
	"tarn/storage/batch"
)

func TestUnwrapped(t *testing.T) {
	m := mirrorWith(t, nil, Options{Envelope: Unwrapped})
	requireLog(t, m.feed(
		`{"id":1} | {"id":1,"v":"a","__mine":5,"__deleted":"false","__op":"c","__table":"t","__lsn":9,"__source_ts_ms":1000,"__ts_ms":2000}`,
		`{"id":1} | {"id":1,"v":`+unchanged+`}`,
		`{"id":1} | {"id":1,"v":null,"__deleted":"true"}`,
		`{"id":1} | null`,
		`{"id":2} | null`,
		`{"id":3} | {"id":3} | __op=d`,
		`{"id":4} | null | __debezium.newkey={"id":5}`,
		`{"id":4} | null | __debezium.newkey={"id":5}`,
		`{"id":5} | {"id":5,"v":`+unchanged+`} | __debezium.oldkey={"id":4}`,
		`{"id":6} | {"id":6,"__op":"z"}`,
	), "put 1 a 5", "put 1 SAME KEPT", "delete 1 NULL NULL", "delete 2 NULL NULL", "delete 3 NULL NULL", "move 4 NULL NULL", "put 5 SAME KEPT from 8000000000000004", "reject: is unknown")
	require.Equal(t, "*id int64, v string, __mine int64", m.columns())
	require.Equal(t, int64(1000), m.orders[0].Millis())
	require.NotEmpty(t, m.orders[0].Position())
	require.Empty(t, m.orders[1].Position())

	keyless := mirrorWith(t, nil, Options{Envelope: Unwrapped})
	requireLog(t, keyless.feed(`null | {"v":1}`, `null | {"v":1,"__deleted":true}`, `null | {"v":2,"__op":"u"}`), "put 1", "delete 1", "stop: the table has no key")
}

func TestUnwrappedAvro(t *testing.T) {
	s := newSchemas(t)
	key, value := s.avro(avroRecord("Key", avroID)), s.avro(avroRecord("Value", avroNote+`,{"name":"__deleted","type":"string"},{"name":"__db","type":"string","default":"d"}`))
	m := s.mirror(nil, Options{Envelope: Unwrapped, OldRows: true})
	requireLog(t, m.decode([]format.Record{
		{Key: key(object{"id": 1}), Value: value(object{"id": 1, "note": "a", "__deleted": "false"})},
		{Key: key(object{"id": 1}), Value: value(object{"id": 1, "note": "a", "__deleted": "true"})},
	}), "put 1 a", "delete 1 a")
}

func TestPlainEvents(t *testing.T) {
	appended := mirrorWith(t, nil, Options{Envelope: NoEnvelope})
	requireLog(t, appended.feed(`user | {"op":"d","doc":{"a":1}}`, `{"id":1} | {"op":`+unchanged+`,"doc":"text"}`, `user | null`, `null | [1]`, `null | {"op":"a","OP":"b"}`),
		`put d {"a":1}`, "put "+placeholder+` "text"`, "reject: invalid JSON", "reject: column OP appears twice")
	require.Equal(t, "op string, doc json", appended.columns())

	keyed := mirrorWith(t, nil, Options{Envelope: NoEnvelope, Key: []string{"user"}})
	requireLog(t, keyed.feed(`x | {"n":0}`, `x | {"user":"ann","n":1}`, `ann | null`, `"bob" | null`, `12 | null`, `{"user":"cy"} | null`, `{"id":1} | null`, `x | {"n":2}`, `null | null`),
		"reject: key column user is null", "put ann 1", "delete ann NULL", "delete bob NULL", "delete 12 NULL", "delete cy NULL", "reject: its key lacks", "reject: key column user is null")

	s := newSchemas(t)
	declared := s.mirror(declare("*id int64, price decimal(6,2), at timestamp datetime(3)"), Options{Envelope: NoEnvelope})
	requireLog(t, declared.feed(`null | {"id":1,"price":"1234","at":1000}`, `7 | null`, string(s.avro(`"long"`)(int64(8)))+" | null"),
		"put 1 1234.00 1970-01-01T00:00:01", "delete 7 NULL NULL", "delete 8 NULL NULL")
	out := declared.decoder.Decode([]format.Record{{Value: []byte(`{"id":1}`), Millis: 77}}, declared.schema)
	require.Equal(t, int64(77), out.Rows.Order(0).Millis())
}

func TestVerbsAndOldRows(t *testing.T) {
	m := mirrorWith(t, declare("*id int64, n int8, v string"), Options{OldRows: true})
	requireLog(t, m.feed(
		`{"id":1} | `+change("r", "null", `{"id":1,"n":1,"v":"a"}`),
		`{"id":2} | `+change("u", `{"id":1,"n":1,"v":"a"}`, `{"id":2,"n":1,"v":"a"}`),
		`{"id":2} | `+change("d", `{"id":2,"n":1,"v":"a"}`, "null"),
		`{"id":3} | `+change("d", `{"id":3,"n":0,"v":""}`, "null"),
		`{"id":4} | `+change("d", `{"id":4,"n":999,"v":"a"}`, "null"),
		`{"id":5} | null`,
	), "put 1 1 a", "delete 1 NULL NULL", "put 2 1 a", "delete 2 1 a", "delete 3 NULL NULL", "delete 4 NULL NULL", "delete 5 NULL NULL")
	require.Equal(t, []format.Verb("ruudddd"), m.runs[0].Verbs)
}

func TestTypesFromTheSource(t *testing.T) {
	source := declare("id int32 integer, ms timestamp timestamp(3) without time zone, us timestamp timestamp without time zone, my timestamp datetime, " +
		"t time time(0) without time zone, myt time time, d decimal(10,2) numeric(10,2), wide string numeric(60,3), days json date[], b string bit(4), f float32 real").Fields
	var down error
	asked := 0
	m := mirrorWith(t, nil, Options{Types: func(fresh bool) ([]batch.Field, error) {
		if fresh {
			asked++
		}
		return source, down
	}})
	requireLog(t, m.feed(insert(1, `"ms":1,"us":1,"my":1000,"t":1000,"myt":1000,"d":"BNI=","wide":"BNI=","days":[1,null],"b":"Aw==","f":0.1`)),
		`put 1 1970-01-01T00:00:00.001 1970-01-01T00:00:00.000001 1970-01-01T00:00:01 1s 1ms 12.34 1.234 ["1970-01-02",null] 0011 0.1`)
	require.Equal(t, "*id int32, ms timestamp, us timestamp, my timestamp, t time, myt time, d decimal(10,2), wide string, days json, b string, f float32", m.columns())
	require.False(t, m.untyped)
	require.Equal(t, 1, asked)

	source = declare("id int64 bigint, born date").Fields
	require.Contains(t, m.feed(insert(1<<40, `"born":2`))[0], "1970-01-03")
	require.Contains(t, m.columns(), "*id int64")

	down = errors.New("no route")
	out := m.decoder.Decode([]format.Record{record(insert(1, `"born":2`))}, m.schema)
	require.ErrorContains(t, out.Retry, "no route")
	require.Zero(t, out.Consumed)
}

func TestTheSourceDoesNotRetypeWhatJSONTyped(t *testing.T) {
	m := newMirror(t, nil)
	m.feed(insert(1, `"at":5,"d":"BNI="`))
	m.decoder = NewDecoder(Options{Types: func(bool) ([]batch.Field, error) {
		return declare("id int32 integer, at timestamp datetime, d decimal(10,2) numeric(10,2)").Fields, nil
	}})
	requireLog(t, m.feed(insert(2, `"at":5,"d":"BNI=","more":1`)), "put 2 5 BNI= 1")
}

// watched feeds events, each "lane source", one call at a time, through a Watch that is stored in between.
func watched(t *testing.T, events ...string) (signals []string) {
	decoder, schema, stored := NewDecoder(Options{}), declare("*id int64"), []byte("{}")
	for i, event := range events {
		var watch format.Watch
		require.NoError(t, json.Unmarshal(stored, &watch))
		r := record(`{"id":1} | {"op":"c","after":{"id":1},"source":{` + event[2:] + `}}`)
		r.Lane = uint16(event[0] - '0')
		s := watch.Observe(decoder.Decode([]format.Record{r}, schema))
		for at, set := range []bool{s.SnapshotBegan, s.SnapshotEnded, s.WentBack, s.NewServer} {
			if set {
				signals = append(signals, fmt.Sprint(i, " ", []string{"began", "ended", "back", "server"}[at]))
			}
		}
		var err error
		stored, err = json.Marshal(watch)
		require.NoError(t, err)
	}
	return signals
}

func TestSignals(t *testing.T) {
	snapshot := func(lane, lsn int, flag string) string {
		return fmt.Sprintf(`%d "snapshot":%q,"lsn":%d,"sequence":"[null,\"%[3]d\"]"`, lane, flag, lsn)
	}
	stream := func(lane, commit, lsn, millis int) string {
		return fmt.Sprintf(`%d "snapshot":"false","ts_ms":%d,"sequence":"[\"%d\",\"%d\"]"`, lane, millis, commit, lsn)
	}
	binlog := func(server, file, pos, millis int) string {
		return fmt.Sprintf(`0 "server_id":%d,"file":"binlog.%06d","pos":%d,"row":0,"ts_ms":%d`, server, file, pos, millis)
	}
	require.Empty(t, watched(t, snapshot(0, 5, "first"), stream(0, 6, 9, 1), snapshot(1, 5, "last"), stream(1, 7, 8, 2), stream(0, 10, 7, 3),
		`0 "snapshot":"incremental","ts_ms":4`, stream(0, 6, 9, 1), stream(0, 10, 7, 3), stream(0, 11, 12, 5)), "lanes that lag, a low LSN and a replay are normal")
	require.Equal(t, []string{"3 began", "5 ended"},
		watched(t, snapshot(0, 5, "last"), stream(0, 6, 7, 1), stream(1, 7, 8, 1), snapshot(0, 20, "first"), snapshot(1, 20, "true"), snapshot(1, 20, "last_in_data_collection"), stream(0, 21, 22, 2)))
	require.Equal(t, []string{"1 began", "2 ended"}, watched(t, stream(0, 6, 7, 1), `0 "snapshot":"true"`, stream(0, 21, 22, 2)))
	require.Equal(t, []string{"1 back"}, watched(t, stream(0, 90, 91, 1), stream(0, 50, 51, 2), stream(0, 52, 53, 3)))
	require.Equal(t, []string{"2 back", "2 server"}, watched(t, binlog(1, 4310, 5200, 9), binlog(1, 4311, 4, 8), binlog(2, 2, 640, 10), binlog(2, 2, 990, 11)))
	require.Equal(t, []string{"1 server"}, watched(t, binlog(1, 1, 5, 1)+`,"gtid":"a:1"`, binlog(1, 1, 9, 2)+`,"gtid":"b:1"`))
}

func TestASlowerLanesOldRowsGetTheDefault(t *testing.T) {
	const seats = `,{"field":"seats","type":"int32","optional":true,"default":5}`
	m, watch := newMirror(t, nil), format.Watch{}
	put := func(lane uint16, fields, row string) string {
		r := record(`{"id":1} | ` + withSchema(idField+fields, change("c", "null", row)))
		r.Lane = lane
		out := m.decoder.Decode([]format.Record{r}, m.schema)
		if out.Evolve != nil {
			m.evolve(out.Evolve)
			watch.Evolved(out.Evolve)
			out = m.decoder.Decode([]format.Record{r}, m.schema)
		}
		watch.Observe(out)
		return m.show(&out.Rows.Columns[len(out.Rows.Columns)-1], 0)
	}
	put(0, "", `{"id":1}`)
	require.Equal(t, "NULL", put(0, seats, `{"id":1,"seats":null}`))
	require.Equal(t, "5", put(1, "", `{"id":1}`))
	require.Equal(t, "NULL", put(0, "", `{"id":1}`), "the column was dropped")
}
