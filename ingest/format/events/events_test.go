package events

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/ingest/format"
	"tarn/storage/batch"
)

const (
	idField   = `{"type":"int32","field":"id"}`
	unchanged = `"` + placeholder + `"`
)

func insert(id int, rest string) string {
	return fmt.Sprintf(`{"id":%d} | %s`, id, change("c", "null", fmt.Sprintf(`{"id":%d,%s}`, id, rest)))
}

func TestOperations(t *testing.T) {
	m := newMirror(t, nil)
	requireLog(t, m.feed(
		`{"id":9} | null`,
		`{"id":9} | `+change("d", `{"id":9}`, "null"),
		`null | `+change("t", "null", "null"),
		`{"id":1} | `+change("r", "null", `{"id":1,"n":42,"code":"K"}`),
		`{"id":1} | `+change("u", "null", `{"id":1,"n":43,"code":null}`),
		`{"id":1} | `+change("u", `{"id":1,"n":43,"code":null}`, `{"id":1,"n":44}`),
		`{"id":1} | `+change("d", `{"id":0,"n":0,"code":""}`, "null"),
		`{"id":1} | null`,
		`{"id":2} | null`,
		`{"id":3} | {"schema":null,"payload":null}`,
		`null | {"source":{},"op":"t"}`,
		`null | null`,
	), "put 1 42 K", "put 1 43 NULL", "put 1 44 KEPT", "delete 1 NULL NULL", "delete 2 NULL NULL", "delete 3 NULL NULL", "truncate NULL NULL NULL")
	require.Equal(t, "*id int64, n int64, code string", m.columns())
	require.True(t, m.schema.Fields[0].NotNull)
	require.False(t, m.schema.Fields[1].NotNull)
	require.True(t, m.untyped)
}

func TestMessagesWithoutRowsAreSkipped(t *testing.T) {
	for _, schema := range []*batch.Schema{nil, declare("*id int32")} {
		m := newMirror(t, schema)
		requireLog(t, m.feed(
			`{"prefix":"audit"} | {"op":"m","ts_ms":1,"source":{},"message":{"prefix":"audit","content":"AA=="}}`,
			`{"serverName":"pg"} | {"ts_ms":1}`,
			keyWithSchema(`{"type":"string","field":"serverName"}`, `{"serverName":"pg"}`)+` | {"schema":{"type":"struct","fields":[{"type":"int64","field":"ts_ms"}]},"payload":{"ts_ms":1}}`,
			`{"id":"7:1"} | {"status":"BEGIN","id":"7:1","event_count":null,"data_collections":null,"ts_ms":1}`,
			`{"databaseName":"shop"} | {"source":{},"databaseName":"shop","ddl":"DROP TABLE t","tableChanges":[]}`,
		))
		require.Equal(t, schema, m.schema)
		require.Zero(t, m.runs[0].KeyForm)
	}
}

func TestTombstoneNeedsARowUnlessItFollowsItsDelete(t *testing.T) {
	m := newMirror(t, declare("*id int32, n int32"))
	remove := `{"id":1} | ` + change("d", "null", "null")
	requireLog(t, m.feed(remove), "delete 1 NULL")
	requireLog(t, m.feed(`{"id":1} | null`))
	requireLog(t, m.feed(remove, insert(1, `"n":2`), `{"id":1} | null`), "delete 1 NULL", "put 1 2", "delete 1 NULL")
	m.feed(remove)
	m.offset++
	requireLog(t, m.feed(`{"id":1} | null`), "delete 1 NULL")

	records := []format.Record{record(remove), record(`{"id":1} | null`), record(`{"id":1} | null`)}
	records[1].Lane = 1
	requireLog(t, m.decode(records), "delete 1 NULL", "delete 1 NULL")
	require.EqualValues(t, 1, m.orders[len(m.orders)-1].Lane())
}

func TestAnyOrderAndSpacing(t *testing.T) {
	const fields = idField + `,{"type":"string","field":"a\"b"},{"type":"array","items":{"type":"int32"},"field":"list"}`
	value := withSchema(fields, change("u", "null", `{"id":1,"a\"b":"x","list":`+placeholderInts+`}`))
	var indented bytes.Buffer
	require.NoError(t, json.Indent(&indented, []byte(" "+value+"\n"), "", "\t"))
	var parsed any
	require.NoError(t, json.Unmarshal([]byte(value), &parsed))
	sorted, err := json.Marshal(parsed)
	require.NoError(t, err)

	m := newMirror(t, nil)
	for _, key := range []string{`{"id":1}`, ` { "\u0069d" : 1 } `, keyWithSchema(idField, `{"id":1}`)} {
		for _, value := range []string{value, value, indented.String(), indented.String(), string(sorted), string(sorted), value + " ",
			`{"op":"u","after":{"LIST":` + placeholderInts + `,"a\u0022b":"\u0078","id":1}}`} {
			requireLog(t, m.feed(key+" | "+value), "put 1 x SAME")
		}
	}
	require.Equal(t, `*id int32, a"b string, list json`, m.columns())
}

func TestKeyColumnsNamedLikeTheWrapper(t *testing.T) {
	m := newMirror(t, nil)
	const row = `{"schema":"a","payload":"b"}`
	requireLog(t, m.feed(row+" | "+change("c", "null", row), row+" | null"), "put a b", "delete a b")
}

func TestPlaceholders(t *testing.T) {
	for schema, value := range map[string]string{
		`"type":"string"`: unchanged,
		`"type":"string","name":"io.debezium.data.Json"`: unchanged,
		`"name":"io.debezium.data.Json","type":"string"`: fmt.Sprintf("%q", placeholderMap),
		`"type":"bytes"`: `"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`,
		`"type":"array","items":{"type":"string"}`:                         `[` + unchanged + `]`,
		`"type":"array","items":{"type":"bytes"}`:                          `["X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="]`,
		`"type":"array","items":{"name":"io.debezium.time.Date"}`:          strings.ReplaceAll(fmt.Sprint([]rune(placeholder)), " ", ","),
		`"type":"array","items":{"name":"io.debezium.data.Uuid"}`:          `["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`,
		`"type":"map","keys":{"type":"string"},"values":{"type":"string"}`: `{` + unchanged + `: ` + unchanged + `}`,
	} {
		fields := idField + `,{"field":"v",` + schema + `}`
		for _, wrap := range []func(string) string{func(e string) string { return withSchema(fields, e) }, func(e string) string { return e }} {
			requireLog(t, newMirror(t, nil).feed(
				`{"id":1} | `+wrap(change("u", "null", `{"id":1,"v":`+value+`}`)),
				`{"id":1} | `+wrap(change("u", "null", `{"id":1,"v":null}`)),
			), "put 1 SAME", "put 1 NULL")
		}
	}
}

func TestLookalikesOfPlaceholdersAreValues(t *testing.T) {
	event := func(op, value string) string {
		return `{"id":1} | ` + withSchema(idField+`,{"type":"string","field":"v"}`, change(op, "null", `{"id":1,"v":`+value+`}`))
	}
	requireLog(t, newMirror(t, nil).feed(event("r", unchanged), event("u", `"`+placeholderBase64+`"`), event("u", `"`+placeholder+` "`)),
		"put 1 "+placeholder, "put 1 "+placeholderBase64, "put 1 "+placeholder+" ")
}

func TestDefaultNeverReplacesNull(t *testing.T) {
	const fields = idField + `,{"field":"cap","type":"int32","optional":true,"default":250}`
	m := newMirror(t, nil)
	requireLog(t, m.feed(`{"id":1} | `+withSchema(fields, change("c", "null", `{"id":1,"cap":null}`)), `{"id":1} | `+withSchema(fields, change("c", "null", `{"id":1}`))),
		"put 1 NULL", "put 1 NULL")
	require.False(t, m.untyped)
}

func TestMalformedRecordsFailAlone(t *testing.T) {
	good := change("c", "null", `{"id":1,"s":"a"}`)
	for line, cause := range map[string]string{
		`{"id":1} | `:                              "cut short",
		`{"id":1} | ` + good[:len(good)-1]:         "cut short",
		`{"id":1} | ` + good + "x":                 "invalid JSON at byte",
		`{"id":1} | [1]`:                           "invalid JSON",
		"{\"id\":1} | \x00\x00\x00\x00\x01":        "Avro",
		`{"id":1} | {"id":1,"status":"flat"}`:      `no "op"`,
		`{"id":1} | {}`:                            `no "op"`,
		`{"id":1} | {"op":"x"}`:                    `op "x" is unknown`,
		`{"id":1} | {"op":"c","after":null}`:       "no row",
		`{"id":1} | {"op":"c","after":{}}`:         "no columns",
		`{"id":1} | {"op":"c","after":7}`:          "not an object",
		`{"id":1} | {"op":"c","op":"d"}`:           "twice",
		`{"id":1,"id":2} | ` + good:                "twice",
		`one | ` + good:                            "the key cannot be read",
		`{"id":null} | null`:                       "key column id is null",
		`{"id":"x"} | null`:                        `column id (int32) cannot take "x"`,
		insert(1, `"s":"a","s":"b"`):               "column s appears twice",
		insert(1, "\"s\":\"\xff\""):                "invalid JSON",
		insert(1, `"s":"\ud800"`):                  "invalid JSON",
		insert(1, `"":1`):                          "column name",
		insert(1, `"new":1,"s":tru`):               "invalid JSON",
		insert(1, `"s":`+strings.Repeat("[", 1e6)): "nested more than 1000",
		`{"id":1} | ` + withSchema(`{"type":"blob","field":"s"}`, good): `unknown type "blob"`,
		`{"id":1} | {"schema":{"fields":7},"payload":` + good + `}`:     "schema is invalid",
	} {
		m := newMirror(t, declare("*id int32, s string"))
		requireLog(t, m.feed(insert(7, `"s":"x"`), line, insert(8, `"s":"y"`)), "put 7 x", "reject: "+cause, "put 8 y")
		require.Len(t, m.schema.Fields, 2)
	}
}

func TestFailureCarriesItsKey(t *testing.T) {
	want := binary.BigEndian.AppendUint64(nil, 1<<63|5)
	m := newMirror(t, declare("*id int32, n int8"))
	m.feed(insert(5, `"n":300`), `{"id":5} | {`, `null | `+change("c", "null", `{"n":300,"id":5}`), `{ | {`)
	for i, key := range [][]byte{want, want, want, nil} {
		require.Equal(t, key, m.runs[0].Failures[i].Key)
	}
}

func TestOrders(t *testing.T) {
	for source, want := range map[string][]uint64{
		`"sequence":"[\"30\",\"20\"]","lsn":20`:                           {30, 20},
		`"sequence":"[\u002230\u0022, \u002218446744073709551615\u0022]"`: {30, 1<<64 - 1},
		`"sequence":"[null,\"20\"]","lsn":20`:                             {20, 20},
		`"sequence":null,"lsn":9007199254740993`:                          {9007199254740993, 9007199254740993},
		`"file":"host.1-bin.004310","pos":5200,"row":3`:                   {4310 << 32, 5200<<32 | 3},
		`"snapshot":"incremental","sequence":"[\"30\",\"20\"]"`:           nil,
		`"lsn":null`: nil,
	} {
		m := newMirror(t, declare("*id int32"))
		r := record(`{"id":1} | {"op":"c","after":{"id":1},"ts_ms":9,"source":{"ts_ms":1700000000123,` + source + `}}`)
		r.Lane = 3
		m.decode([]format.Record{r, record(`{"id":2} | null`)})
		var position []byte
		for _, half := range want {
			position = binary.BigEndian.AppendUint64(position, half)
		}
		require.Equal(t, []batch.Order{batch.AppendOrder(nil, position, 1700000000123, 3), batch.AppendOrder(nil, nil, 0, 0)}, m.orders, source)
	}
}

func TestOneDecoderServesManyTablesInBoundedMemory(t *testing.T) {
	d := NewDecoder(Options{}).(*decoder)
	words, texts := newMirror(t, declare("*id int32, v int64")), newMirror(t, declare("v string, *id string"))
	words.decoder, texts.decoder = d, d
	for i := range 20_000 {
		d.Decode(nil, &batch.Schema{Fields: words.schema.Fields})
		if i%1000 == 0 {
			requireLog(t, words.feed(insert(1, `"v":2`)), "put 1 2")
			requireLog(t, texts.feed(insert(1, `"v":"two"`)), "put two 1")
		}
	}
	require.Less(t, len(d.tables), 10_000)
	for i := range 50 {
		words.feed(`{"id":1} | ` + withSchema(fmt.Sprintf(`{"type":"int32","field":"id","doc":"%d"}`, i), change("c", "null", `{"id":1}`)))
	}
	require.LessOrEqual(t, len(d.table.values.layouts), maxLayouts)
}
