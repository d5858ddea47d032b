package events

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestKeyChange(t *testing.T) {
	m := newMirror(t, declare("*id int32, plan string"))
	requireLog(t, m.feed(
		`{"id":1} | `+change("d", `{"id":1,"plan":null}`, "null")+` | __debezium.newkey={"id":2}`,
		`{"id":1} | null | __debezium.newkey={"id":2}`,
		`{"id":2} | `+change("c", "null", `{"id":2,"plan":`+unchanged+`}`)+` | __debezium.oldkey={"id":1}`,
		insert(7, `"plan":"a"`),
		`{"id":4} | `+change("c", "null", `{"id":4,"plan":"b"}`)+` | __debezium.oldkey=`+keyWithSchema(idField, `{"id":3}`),
		`{"id":5} | `+change("c", "null", `{"id":5,"plan":"c"}`)+` | __debezium.oldkey=Struct{id=4}`,
		`{"id":6} | `+change("c", "null", `{"id":6,"plan":`+unchanged+`}`)+` | __debezium.oldkey=Struct{id=5}`,
	), "move 1 NULL", "put 2 SAME from 8000000000000001", "put 7 a", "put 4 b from 8000000000000003", "put 5 c", "reject: oldkey header")
	require.Equal(t, []int{2, 1, 4}, []int{m.runs[0].Consumed, m.runs[1].Consumed, m.runs[2].Consumed}, "the row that must wait is alone")
	require.Equal(t, m.orders[0], m.orders[1])
	require.False(t, m.runs[0].Scattered)
}

func TestUpdateThatShowsAnotherKey(t *testing.T) {
	requireLog(t, newMirror(t, declare("*id int32, plan string")).feed(
		`{"id":2} | `+change("u", `{"id":1}`, `{"id":2,"plan":"a"}`),
		`{"id":3} | `+change("u", `{"id":2}`, `{"id":3,"plan":`+unchanged+`}`),
		`{"id":3} | `+change("u", `{"id":null}`, `{"id":3,"plan":"b"}`),
		`{"id":4} | `+change("u", `{"id":"x"}`, `{"id":4,"plan":"c"}`),
	), "delete 1 NULL", "put 2 a", "move 2 NULL", "put 3 SAME from 8000000000000002", "put 3 b", `reject: "x"`)
}

func TestKeyCellsComeFromTheKeyWhenTheRowLacksThem(t *testing.T) {
	m := newMirror(t, nil)
	requireLog(t, m.feed(
		`{"b":"long","a":1} | `+change("c", "null", `{"n":1,"b":"long"}`),
		`{"a":1,"b":"long"} | `+change("u", "null", `{"n":2,"b":`+unchanged+`}`),
		`{"a":1,"b":"long"} | null`,
	), "put 1 long 1", "put 2 long 1", "delete NULL long 1")
	require.Equal(t, []string{"b", "a"}, m.schema.KeyNames())
}

func TestKeyAndValueMayDifferInSchemas(t *testing.T) {
	const at = `{"type":"int64","name":"io.debezium.time.Timestamp","field":"at"}`
	const row, want = `{"at":1000}`, "1970-01-01T00:00:01"
	requireLog(t, newMirror(t, nil).feed(row+" | "+withSchema(at, change("c", "null", row)), row+" | null"), "put "+want, "delete "+want)
	key := keyWithSchema(at, row)
	requireLog(t, newMirror(t, nil).feed(key+" | "+change("c", "null", row), key+" | null"), "put "+want, "delete "+want)
}

func TestRunEndsWhereTheKeyFormChanges(t *testing.T) {
	m := newMirror(t, declare("*id int64"))
	narrow, wide := keyWithSchema(idField, `{"id":1}`)+" | null", keyWithSchema(`{"type":"int64","field":"id"}`, `{"id":1}`)+" | null"
	require.Len(t, m.feed(narrow, `null | {"op":"t"}`, narrow, wide, `{"id":1} | null`, narrow), 6)
	require.Len(t, m.runs, 4)
	require.Equal(t, m.runs[0].KeyForm, m.runs[3].KeyForm)
	require.Len(t, map[uint64]bool{0: true, m.runs[0].KeyForm: true, m.runs[1].KeyForm: true, m.runs[2].KeyForm: true}, 4)
}

func TestKeylessTable(t *testing.T) {
	const first, second = `{"a":1,"b":"x"}`, `{"a":2,"b":` + unchanged + `}`
	m := newMirror(t, nil)
	requireLog(t, m.feed(
		"null | "+change("c", "null", first), "null | "+change("c", "null", first),
		"null | "+change("u", first, second), "null | "+change("u", first, `{"a":"no","b":"y"}`),
		"null | "+change("d", first, "null"), "null | null",
	), "put 1 x", "put 1 x", "delete 1 x", "put 2 x", "reject: column a", "delete 1 x")
	require.Empty(t, m.schema.Key)
	for _, event := range []string{change("u", "null", first), change("d", "null", "null"), change("u", `{"a":1}`, first), change("d", second, "null")} {
		requireLog(t, m.feed("null | "+event), "stop: REPLICA IDENTITY FULL")
	}
}

func TestChangedKeyStops(t *testing.T) {
	for _, key := range []string{`{"id":1,"n":2}`, `{"n":2}`, "null"} {
		requireLog(t, newMirror(t, nil).feed(insert(1, `"n":2`), key+" | "+change("c", "null", `{"id":1,"n":2}`)), "put 1 2", "stop: key changed from (id)")
	}
	m := newMirror(t, nil)
	m.feed(insert(1, `"n":2`))
	requireLog(t, newMirror(t, m.schema, "n").feed(insert(1, `"n":2`)), "stop: the key option names (n)")
	requireLog(t, newMirror(t, nil, "m").feed(insert(1, `"n":2`)), "stop: m, which is not a column")
}

func TestDeclaredTableWithoutKeyTakesTheMessages(t *testing.T) {
	m := newMirror(t, declare("n int8, ID int16"))
	requireLog(t, m.feed(insert(1, `"n":2`)), "put 2 1")
	require.Equal(t, "n int8, *ID int16", m.columns())
}

func TestAnotherKey(t *testing.T) {
	const a, b = `{"id":1,"code":"a"}`, `{"id":1,"code":"b"}`
	for _, m := range []*mirror{newMirror(t, nil, "CODE"), newMirror(t, declare("id int32, *code string"))} {
		requireLog(t, m.feed(
			`{"id":1} | `+change("c", "null", a),
			`{"id":1} | `+change("u", a, a),
			`{"id":1} | `+change("u", a, b),
			`{"id":1} | `+change("d", b, "null"),
			`{"id":1} | null`,
			`{"id":2} | null`,
			insert(3, `"code":null`),
		), "put 1 a", "put 1 a", "delete NULL a", "put 1 b", "delete NULL b", "reject: does not follow its delete", "reject: key column code is null")
		require.True(t, m.runs[len(m.runs)-1].Scattered)

		const withDefault = idField + `,{"type":"string","field":"code","default":"a"}`
		for _, event := range []string{
			change("u", "null", b), change("d", "null", "null"), change("d", `{"id":1,"code":""}`, "null"),
			change("d", `{"id":1,"code":null}`, "null"), withSchema(withDefault, change("d", a, "null")),
		} {
			requireLog(t, m.feed(`{"id":1} | `+event), "stop: REPLICA IDENTITY FULL")
		}

		m.orders = nil
		requireLog(t, m.feed(
			`{"id":1} | `+change("d", a, "null")+` | __debezium.newkey={"id":2}`,
			`{"id":2} | `+change("c", "null", `{"id":2,"code":"a"}`)+` | __debezium.oldkey={"id":1}`,
		), "delete NULL a", "put 2 a")
		require.True(t, m.orders[0].Precedes(m.orders[1]))
	}
}

func TestKeyForMessagesThatHaveNone(t *testing.T) {
	requireLog(t, newMirror(t, nil, "id").feed(
		"null | "+change("c", "null", `{"id":0,"n":0}`),
		"null | "+change("u", "null", `{"id":0,"n":1}`),
		"null | "+change("d", `{"id":0,"n":0}`, "null"),
		"null | "+change("d", "null", "null"),
	), "put 0 0", "put 0 1", "delete 0 NULL", "stop: old value")
}

func TestKeyWithinTheMessages(t *testing.T) {
	const moving = ` | __debezium.newkey={"id":1,"yr":2031}`
	requireLog(t, newMirror(t, nil, "id").feed(
		`{"id":1,"yr":2030} | `+change("u", "null", `{"id":1,"yr":2030}`),
		`{"id":1,"yr":2030} | `+change("d", "null", "null")+moving,
		`{"id":1,"yr":2031} | `+change("c", "null", `{"id":1,"yr":2031}`)+` | __debezium.oldkey={"id":1,"yr":2030}`,
		`{"id":1,"yr":2030} | null`+moving,
		`{"id":1,"yr":2031} | null`,
	), "put 1 2030", "put 1 2031", "delete 1 NULL")
}
