package events

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/big"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/hamba/avro/v2"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"tarn/ingest/format"
	"tarn/ingest/format/registry"
	"tarn/storage/batch"
)

// schemas is a fake registry and its client.
type schemas struct {
	t      testing.TB
	fake   *srfake.Registry
	client *registry.Client
	count  int
}

func newSchemas(t testing.TB) *schemas {
	s := &schemas{t: t, fake: srfake.New()}
	t.Cleanup(s.fake.Close)
	var err error
	s.client, err = registry.Open(map[string]string{registry.OptionURL: s.fake.URL()})
	require.NoError(t, err)
	t.Cleanup(s.client.Close)
	return s
}

func (s *schemas) mirror(schema *batch.Schema, options Options) *mirror {
	options.Registry = s.client
	return mirrorWith(s.t, schema, options)
}

func mirrorWith(t require.TestingT, schema *batch.Schema, options Options) *mirror {
	return &mirror{t: t, decoder: NewDecoder(options), schema: schema}
}

// register returns the bytes that a message of the schema starts with.
func (s *schemas) register(kind sr.SchemaType, text string, references ...sr.SchemaReference) []byte {
	s.count++
	id, _, err := s.fake.RegisterSchema(fmt.Sprint("subject", s.count), sr.Schema{Type: kind, Schema: text, References: references})
	require.NoError(s.t, err)
	return binary.BigEndian.AppendUint32([]byte{0}, uint32(id))[:5:5]
}

type object = map[string]any

// avro registers a schema and returns an encoder that is not tarn's.
func (s *schemas) avro(text string) func(value any) []byte {
	frame := s.register(sr.TypeAvro, text)
	schema, err := avro.ParseWithCache(text, "", &avro.SchemaCache{})
	require.NoError(s.t, err)
	api := avro.Config{}.Freeze()
	return func(value any) []byte {
		data, err := api.Marshal(schema, value)
		require.NoError(s.t, err)
		return append(frame, data...)
	}
}

func avroRecord(name, fields string) string {
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, fields)
}

func avroEnvelope(fields string) string {
	optional := func(name, of string) string {
		return fmt.Sprintf(`{"name":%q,"type":["null",%s],"default":null}`, name, of)
	}
	source := avroRecord("Source", `{"name":"version","type":"string","default":"3.7.1.Final"},{"name":"connector","type":"string","default":"postgresql"},`+
		`{"name":"name","type":"string","default":"pg"},{"name":"ts_ms","type":"long","default":0},`+optional("snapshot", `"string"`)+
		`,{"name":"db","type":"string","default":"sportsbook"},`+optional("sequence", `"string"`)+","+optional("ts_us", `"long"`)+","+optional("ts_ns", `"long"`)+
		`,{"name":"schema","type":"string","default":"public"},{"name":"table","type":"string","default":"bets"},`+
		optional("txId", `"long"`)+","+optional("lsn", `"long"`)+","+optional("xmin", `"long"`))
	return avroRecord("Envelope", strings.Join([]string{
		optional("before", avroRecord("Value", fields)), optional("after", `"Value"`), `{"name":"source","type":` + source + `}`,
		optional("transaction", avroRecord("block", `{"name":"id","type":"string"}`)), `{"name":"op","type":"string"}`,
		optional("ts_ms", `"long"`), optional("ts_us", `"long"`), optional("ts_ns", `"long"`),
	}, ","))
}

func avroChange(op string, before, after object) object {
	event := object{"op": op, "source": object{"lsn": int64(7), "ts_ms": int64(1000)}}
	for name, row := range map[string]object{"before": before, "after": after} {
		if row != nil {
			event[name] = object{"Value": row}
		}
	}
	return event
}

const (
	avroID   = `{"name":"id","type":"int"}`
	avroNote = avroID + `,{"name":"note","type":["null","string"],"default":null}`
)

func TestDebeziumMeansTheSameInAvro(t *testing.T) {
	s := newSchemas(t)
	key, value := s.avro(avroRecord("Key", avroID)), s.avro(avroEnvelope(avroNote))
	event := func(op string, id int, before, after object, headers ...format.Header) format.Record {
		return format.Record{Key: key(object{"id": id}), Value: value(avroChange(op, before, after)), Headers: headers}
	}
	m := s.mirror(nil, Options{})
	requireLog(t, m.decode([]format.Record{
		event("r", 1, nil, object{"id": 1, "note": placeholder}),
		event("u", 1, nil, object{"id": 1, "note": placeholder}),
		event("u", 2, object{"id": 1}, object{"id": 2, "note": "moved"}),
		event("d", 2, object{"id": 2}, nil, format.Header{Key: newKeyHeader, Value: []byte(`{"id":3}`)}),
		{Key: key(object{"id": 2})},
		event("c", 3, nil, object{"id": 3, "note": placeholder}, format.Header{Key: oldKeyHeader, Value: []byte(`{"id":2}`)}),
		{Key: key(object{"id": 9})},
		{Key: []byte(`{"id":4}`), Value: value(avroChange("c", nil, object{"id": 4}))},
		{Value: value(avroChange("t", nil, nil))},
		{Value: s.avro(avroRecord("Heartbeat", `{"name":"ts_ms","type":"long"}`))(object{"ts_ms": int64(1)})},
		{Value: s.avro(avroRecord("Other", avroID))(object{"id": 1})},
		event("x", 1, nil, nil),
	}), "put 1 "+placeholder, "put 1 SAME", "delete 1 NULL", "put 2 moved", "move 2 NULL", "put 3 SAME from 8000000000000002", "delete 9 NULL", "put 4 NULL",
		"truncate NULL NULL", `reject: has no "op"`, "reject: is unknown")
	require.Equal(t, "*id int32, note string", m.columns())
	require.Equal(t, int64(1000), m.orders[0].Millis())
	require.False(t, m.untyped)
}

func TestAvroTypes(t *testing.T) {
	at := time.Date(2024, 2, 29, 12, 34, 56, 789e6, time.UTC)
	named := func(of, name string) string { return fmt.Sprintf(`{"type":%q,"connect.name":%q}`, of, name) }
	logical := func(of, name string) string { return fmt.Sprintf(`{"type":%q,"logicalType":%q}`, of, name) }
	const decimal = `{"type":"bytes","logicalType":"decimal","precision":12,"scale":2}`
	for _, c := range []struct {
		schema       string
		value        any
		column, want string
	}{
		{`"boolean"`, true, "bool", "1"},
		{`{"type":"int","connect.type":"int16"}`, -3, "int16", "-3"},
		{`"long"`, int64(-9223372036854775808), "int64", "-9223372036854775808"},
		{`"float"`, float32(0.1), "float32", "0.1"},
		{`"double"`, 1e300, "float64", "1e+300"},
		{`"string"`, "é\"\n", "string", "é\"\n"},
		{`"bytes"`, []byte{0, 255}, "binary", "x00ff"},
		{`"bytes"`, []byte(placeholder), "binary", "SAME"},
		{`{"type":"fixed","name":"F","size":2}`, [2]byte{1, 2}, "binary", "x0102"},
		{`{"type":"enum","name":"E","symbols":["a","b"]}`, "b", "string", "b"},
		{decimal, big.NewRat(-1234, 100), "decimal(12,2)", "-12.34"},
		{`{"type":"bytes","logicalType":"decimal","precision":64,"scale":2,"connect.name":"org.apache.kafka.connect.data.Decimal","connect.parameters":{"scale":"2"}}`,
			big.NewRat(5, 2), "decimal(38,2)", "2.50"},
		{`{"type":"record","name":"io.debezium.data.VariableScaleDecimal","fields":[{"name":"scale","type":"int"},{"name":"value","type":"bytes"}]}`,
			object{"scale": 1, "value": []byte{0xF1}}, "string", "-1.5"},
		{logical("int", "date"), at.Truncate(24 * time.Hour), "date", "2024-02-29"},
		{logical("long", "time-micros"), 90 * time.Second, "time", "1m30s"},
		{logical("long", "timestamp-millis"), at, "timestamptz", "2024-02-29T12:34:56.789"},
		{logical("string", "uuid"), "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
		{named("long", "io.debezium.time.MicroTimestamp"), int64(-1), "timestamp", "1969-12-31T23:59:59.999999"},
		{named("long", "io.debezium.time.MicroTimestamp"), int64(infiniteTimestamp), "timestamp", "9999-12-31T23:59:59.999999"},
		{named("string", "io.debezium.time.ZonedTimestamp"), "2024-02-29T12:00:00Z", "timestamptz", "2024-02-29T12:00:00"},
		{named("string", "io.debezium.data.Json"), `{"a": 1}`, "json", `{"a": 1}`},
		{named("string", "io.debezium.data.Json"), placeholderMap, "json", "SAME"},
		{`{"type":"bytes","connect.name":"io.debezium.data.Bits","connect.parameters":{"length":"5"}}`, []byte{3}, "string", "00011"},
		{`{"type":"array","items":"string"}`, []string{placeholder}, "json", "SAME"},
		{`{"type":"array","items":` + decimal + `}`, []*big.Rat{big.NewRat(3, 2)}, "json", "[1.50]"},
		{`{"type":"map","values":` + named("int", "io.debezium.time.Date") + `}`, map[string]int{`a"`: 1}, "json", `{"a\"":"1970-01-02"}`},
		{`["null","string","long"]`, object{"long": int64(5)}, "json", `{"long":5}`},
		{avroRecord("List", `{"name":"next","type":["null","List"]}`), object{"next": object{"List": object{"next": nil}}}, "json", `{"next":{"next":null}}`},
	} {
		s := newSchemas(t)
		value := s.avro(avroEnvelope(`{"name":"v","type":` + c.schema + `}`))
		m := s.mirror(nil, Options{})
		requireLog(t, m.decode([]format.Record{{Value: value(avroChange("c", nil, object{"v": c.value}))}}), "put "+c.want)
		require.Equal(t, "v "+c.column, m.columns(), c.schema)
	}
}

func TestRegisteredSchemasChangeTheTable(t *testing.T) {
	s := newSchemas(t)
	m, key := s.mirror(nil, Options{}), s.avro(avroRecord("Key", avroID))
	put := func(fields string, row object) []string {
		row["id"] = 1
		return m.decode([]format.Record{{Key: key(row), Value: s.avro(avroEnvelope(avroID + fields))(avroChange("u", nil, row))}})
	}
	requireLog(t, put(`,{"name":"n","type":"int"}`, object{"n": 5}), "put 1 5")
	requireLog(t, put(`,{"name":"n","type":"long"},{"name":"seats","type":["int","null"],"default":8},{"name":"plain","type":["null","int"],"default":null},`+
		`{"name":"tag","type":"bytes","default":"\u00ff"},{"name":"at","type":{"type":"long","connect.name":"io.debezium.time.MicroTimestamp"},"default":0}`,
		object{"n": int64(1 << 40), "seats": nil, "tag": []byte{1}, "at": int64(1)}), "put 1 1099511627776 NULL NULL x01 1970-01-01T00:00:00.000001")
	var defaults []string
	for _, d := range m.runs[len(m.runs)-2].Evolve.Defaults {
		if defaults = append(defaults, d.Column); d.Value.Len() > 0 {
			defaults = append(defaults, m.show(&d.Value, 0))
		}
	}
	require.Equal(t, []string{"seats", "8", "tag", "xff", "at"}, defaults)
	requireLog(t, put(``, object{}), "put 1 KEPT KEPT KEPT KEPT KEPT")
	requireLog(t, put(`,{"name":"n","type":"string"}`, object{"n": "x"}), "stop: column n changed from int64 to string")
}

func TestJSONSchema(t *testing.T) {
	s := newSchemas(t)
	s.register(sr.TypeJSON, `{"definitions":{"money":{"type":"number","title":"org.apache.kafka.connect.data.Decimal","connect.type":"bytes","connect.parameters":{"scale":"2","connect.decimal.precision":"9"}}}}`)
	frame := string(s.register(sr.TypeJSON, `{"type":"object","properties":{
		"total":{"connect.index":2,"oneOf":[{"type":"null"},{"$ref":"common.json#/definitions/money"}]},"id":{"connect.index":1,"type":"integer","connect.type":"int32"},
		"when":{"connect.index":3,"type":["string","null"],"format":"date-time"},"x":{"connect.index":4,"type":["string","number"]},"y":{"connect.index":5,"$ref":"#"}}}`,
		sr.SchemaReference{Name: "common.json", Subject: "subject1", Version: 1}))
	m := s.mirror(nil, Options{Envelope: NoEnvelope, Format: JSON})
	requireLog(t, m.feed("k | "+frame+`{"id":1,"total":12.5,"when":"2024-02-29T13:00:00+01:00","x":"a","y":{"id":2}}`, "k | "+frame+`{"id":2,"total":"BNI=","x":1,"more":true}`,
		"k | "+frame+`{"id":"three"}`),
		`put 1 12.50 2024-02-29T12:00:00 "a" {"id":2}`, "put 2 12.34 NULL 1 NULL 1", "reject: column id (int32) cannot take")
	require.Equal(t, "id int32, total decimal(9,2), when timestamptz, x json, y json, more bool", m.columns())
}

func TestFramesThatCannotBeUsed(t *testing.T) {
	s := newSchemas(t)
	good := s.avro(avroRecord("R", avroID))(object{"id": 1})
	text := func(parts ...[]byte) string { return "null | " + string(slices.Concat(parts...)) }
	requireLog(t, s.mirror(nil, Options{Envelope: NoEnvelope}).feed(
		text(good), text(good[:3]), text(good[:5]), text(good, []byte{0}), "null | \x00\x00\x00\x10\x00", text(s.register(sr.TypeAvro, `{"type":"record"}`)),
		text(s.register(sr.TypeAvro, `"int"`), []byte{2}), text(s.register(sr.TypeProtobuf, `message M {}`), []byte{2, 2}), text(s.register(sr.TypeProtobuf, `message N {}`), []byte{0xFE, 0x7F}),
	), "put 1", "reject: id is cut short", "reject: cut short", "reject: 1 bytes follow", "reject: has no schema 4096", "reject: has no name",
		"reject: not a record", "reject: no message at the index [1]", "reject: absurd")
	requireLog(t, s.mirror(nil, Options{Envelope: NoEnvelope, Format: Protobuf}).feed(text(good), `null | {"id":1}`), "reject: is avro, and the format is protobuf", "reject: the format is protobuf")
	requireLog(t, mirrorWith(t, nil, Options{}).feed(text(good)), "reject: has no registry_url")
}

func TestASchemaIDInAHeader(t *testing.T) {
	s := newSchemas(t)
	value := s.avro(avroRecord("R", avroID))(object{"id": 0})
	api, err := sr.NewClient(sr.URLs(s.fake.URL()))
	require.NoError(t, err)
	found, err := api.SchemaByVersion(context.Background(), "subject1", 1)
	require.NoError(t, err)
	guid := uuid.MustParse(found.GUID)
	requireLog(t, s.mirror(nil, Options{Envelope: NoEnvelope}).decode([]format.Record{
		{Value: value[5:], Headers: []format.Header{{Key: registry.ValueHeader, Value: append([]byte{1}, guid[:]...)}}},
	}), "put 0")
}

func TestAnOutageIsARetry(t *testing.T) {
	for _, inKey := range []bool{false, true} {
		s := newSchemas(t)
		r := record(insert(2, `"note":"b"`))
		if inKey {
			r.Key = s.avro(avroRecord("Key", avroID))(object{"id": 2})
		} else {
			r.Value = s.avro(avroEnvelope(avroNote))(avroChange("c", nil, object{"id": 2, "note": "b"}))
		}
		s.fake.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
			w.WriteHeader(http.StatusServiceUnavailable)
			return true
		})
		m := s.mirror(declare("*id int32, note string"), Options{})
		out := m.decoder.Decode([]format.Record{record(insert(1, `"note":"a"`)), r}, m.schema)
		require.ErrorContains(t, out.Retry, "503")
		require.Equal(t, []int{1, 1, 0}, []int{out.Consumed, out.Rows.Len(), len(out.Failures)})

		s.fake.ClearInterceptors()
		require.Eventually(t, func() bool { return m.decoder.Decode([]format.Record{r}, m.schema).Retry == nil }, time.Minute, 10*time.Millisecond)
		requireLog(t, m.decode([]format.Record{r}), "put 2 b")
	}
}

const avroChurnFields = `{"name":"id","type":"long"},{"name":"customer_id","type":"long"},{"name":"market_id","type":"int"},{"name":"sport","type":"string"},{"name":"status","type":"string"},` +
	`{"name":"stake","type":{"type":"bytes","connect.name":"org.apache.kafka.connect.data.Decimal","connect.parameters":{"scale":"2","connect.decimal.precision":"12"}}},` +
	`{"name":"odds","type":"double"},{"name":"in_play","type":"boolean"},{"name":"note","type":["null","string"]},` +
	`{"name":"placed_at","type":{"type":"long","connect.name":"io.debezium.time.MicroTimestamp"}},` +
	`{"name":"settled_at","type":["null",{"type":"long","connect.name":"io.debezium.time.MicroTimestamp"}]},{"name":"reference","type":{"type":"string","connect.name":"io.debezium.data.Uuid"}}`

// avroChurn returns the events of churn in Avro.
func (s *schemas) avroChurn(count int) []format.Record {
	type bet struct {
		ID        int64   `json:"id" avro:"id"`
		Customer  int64   `json:"customer_id" avro:"customer_id"`
		Market    int     `json:"market_id" avro:"market_id"`
		Sport     string  `json:"sport" avro:"sport"`
		Status    string  `json:"status" avro:"status"`
		Stake     []byte  `json:"stake" avro:"stake"`
		Odds      float64 `json:"odds" avro:"odds"`
		InPlay    bool    `json:"in_play" avro:"in_play"`
		Note      *string `json:"note" avro:"note"`
		Placed    int64   `json:"placed_at" avro:"placed_at"`
		Settled   *int64  `json:"settled_at" avro:"settled_at"`
		Reference string  `json:"reference" avro:"reference"`
	}
	type times struct {
		Micros *int64 `json:"ts_us" avro:"ts_us"`
		Nanos  *int64 `json:"ts_ns" avro:"ts_ns"`
	}
	type envelope struct {
		times
		Before *bet `avro:"before"`
		After  *bet `avro:"after"`
		Source struct {
			times
			Millis   int64   `json:"ts_ms" avro:"ts_ms"`
			Snapshot *string `avro:"snapshot"`
			Sequence *string `avro:"sequence"`
			TxID     *int64  `avro:"txId"`
			LSN      *int64  `avro:"lsn"`
		} `avro:"source"`
		Op     string `avro:"op"`
		Millis *int64 `json:"ts_ms" avro:"ts_ms"`
	}
	key, value := s.avro(avroRecord("Key", `{"name":"id","type":"long"}`)), s.avro(avroEnvelope(avroChurnFields))
	records := churn(count, false)
	for i, r := range records {
		var e envelope
		var id bet
		require.NoError(s.t, json.Unmarshal(r.Value, &e))
		require.NoError(s.t, json.Unmarshal(r.Key, &id))
		records[i].Key, records[i].Value = key(id), value(e)
	}
	return records
}

func TestChurnIsTheSameInAvroAndJSON(t *testing.T) {
	s := newSchemas(t)
	fromJSON, fromAvro := newMirror(t, nil), s.mirror(nil, Options{})
	require.Equal(t, fromJSON.decode(churn(500, true)), fromAvro.decode(s.avroChurn(500)))
	require.Equal(t, fromJSON.columns(), fromAvro.columns())
	require.Equal(t, fromJSON.orders, fromAvro.orders)

	records := s.avroChurn(500)
	require.Zero(t, testing.AllocsPerRun(5, func() { fromAvro.decoder.Decode(records, fromAvro.schema) }))
}
