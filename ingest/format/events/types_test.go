package events

import (
	"encoding/base64"
	"fmt"
	"math/big"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

type typeCase struct{ schema, value, home, want string }

func (c typeCase) event() string {
	return withSchema(idField+`,{"field":"v",`+c.schema+`}`, change("c", "null", `{"id":1,"v":`+c.value+`}`))
}

func named(name string) string { return `"name":"io.debezium.` + name + `"` }

func decimal(precision, scale int) string {
	return fmt.Sprintf(`"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"%d","connect.decimal.precision":"%d"}`, scale, precision)
}

// unscaled returns an integer as Debezium writes a decimal's.
func unscaled(digits string) string {
	value, _ := new(big.Int).SetString(digits, 10)
	size := value.BitLen()/8 + 1
	value.Mod(value, new(big.Int).Lsh(big.NewInt(1), uint(8*size)))
	return `"` + base64.StdEncoding.EncodeToString(value.FillBytes(make([]byte, size))) + `"`
}

func arrayOf(schema string) string { return `"type":"array","items":{` + schema + `}` }

func typeCases() []typeCase {
	const last, first = "9999-12-31T23:59:59.999999", "0001-01-01T00:00:00"
	nines := strings.Repeat("9", 38)
	return []typeCase{
		{`"type":"boolean"`, "true", "bool", "1"},
		{`"type":"int8"`, "-128", "int8", "-128"},
		{`"type":"int16"`, "32768", "int16", "reject: column v (int16) cannot take 32768"},
		{`"type":"int32",` + named("time.Year"), "2027", "int32", "2027"},
		{`"type":"int32"`, `"7"`, "int32", "reject: another kind"},
		{`"type":"int32"`, `7.5`, "int32", "reject: lose digits"},
		{`"type":"int64"`, "-9223372036854775808", "int64", "-9223372036854775808"},
		{`"type":"int64"`, "9223372036854775808", "int64", "reject: out of range"},
		{`"type":"float"`, "1.4E-45", "float32", "1e-45"},
		{`"type":"float"`, "1e39", "float32", "reject: out of range"},
		{`"type":"double"`, "0.30000000000000004", "float64", "0.30000000000000004"},
		{`"type":"double"`, `"NaN"`, "float64", "NaN"},
		{`"type":"float"`, `"-Infinity"`, "float32", "-Inf"},
		{`"type":"string"`, `"\ud83c\udfb2\u0000é\n"`, "string", "🎲\x00é\n"},
		{`"type":"string",` + named("data.EnumSet"), `"a,b"`, "string", "a,b"},
		{`"type":"bytes"`, `"AP+A"`, "binary", "x00ff80"},
		{`"type":"bytes"`, `"!"`, "binary", "reject: base64"},

		{decimal(9, 2), `"/w=="`, "decimal(9,2)", "-0.01"},
		{decimal(9, 2), `"AIA="`, "decimal(9,2)", "1.28"},
		{decimal(9, 2), `12.5`, "decimal(9,2)", "12.50"},
		{decimal(9, 2), unscaled("1000000000"), "decimal(9,2)", "reject: out of range"},
		{decimal(38, 0), unscaled("-" + nines), "decimal(38,0)", "-" + nines},
		{decimal(60, 20), unscaled("-5" + strings.Repeat("0", 19)), "string", "-0.50000000000000000000"},
		{decimal(3, 5), unscaled("123"), "decimal(5,5)", "0.00123"},
		{decimal(5, -2), unscaled("123"), "decimal(7,0)", "12300"},
		{decimal(5, 2046), unscaled("12300" + strings.Repeat("0", 2046)), "decimal(7,0)", "12300"},
		{decimal(0, 2), unscaled("9223372036854775807"), "decimal(38,2)", "92233720368547758.07"},
		{named("data.VariableScaleDecimal"), `{"scale":3,"value":` + unscaled("-1500") + `}`, "string", "-1.5"},
		{named("data.VariableScaleDecimal"), `{"value":"AQ==","scale":-2}`, "string", "100"},
		{named("data.VariableScaleDecimal"), `{"scale":40,"value":` + unscaled(nines+nines) + `}`, "string", nines[:36] + "." + nines + "99"},
		{named("data.VariableScaleDecimal"), `{"scale":-2000000000,"value":"AQ=="}`, "string", "reject: 150000 digits"},

		{named("time.Date"), "-1", "date", "1969-12-31"},
		{`"name":"org.apache.kafka.connect.data.Date"`, "-735160", "date", "-0043-03-15"},
		{named("time.Date"), "2146033979", "date", "9999-12-31"},
		{named("time.Date"), "-2147472692", "date", "9999-12-31"},
		{named("time.Date"), "-2147472691", "date", "0001-01-01"},
		{named("time.IsoDate"), `"2024-02-29Z"`, "date", "2024-02-29"},
		{named("time.IsoDate"), `"2023-02-29Z"`, "date", "reject: ISO 8601"},
		{named("time.StructuredDate"), `{"year":2024,"month":2,"day":29,"specialValue":null}`, "date", "2024-02-29"},
		{named("time.StructuredDate"), `{"year":0,"month":0,"day":0}`, "date", "reject: calendar"},
		{named("time.Time"), "86400000", "time", "24h0m0s"},
		{named("time.MicroTime"), "-3020399000000", "time", "-838h59m59s"},
		{named("time.NanoTime"), "1000", "time", "1µs"},
		{named("time.IsoTime"), `"12:34:56.007Z"`, "time", "12h34m56.007s"},
		{named("time.StructuredTime"), `{"hour":24,"minute":0,"second":0,"nanos":0,"precision":6}`, "time", "24h0m0s"},
		{`"type":"string",` + named("time.ZonedTime"), `"10:34:56.789012Z"`, "string", "10:34:56.789012Z"},
		{named("time.StructuredZonedTime"), `{"hour":3,"minute":4,"second":5,"nanos":600000000,"offsetSeconds":-19800}`, "string", "03:04:05.6-05:30"},
		{named("time.Timestamp"), "-1", "timestamp", "1969-12-31T23:59:59.999"},
		{named("time.Timestamp"), "9223372036825200000", "timestamp", last},
		{named("time.Timestamp"), "-9223372036832400000", "timestamp", first},
		{named("time.Timestamp"), "9223372036825200", "timestamp", "294247-01-10T04:00:25.2"},
		{named("time.Timestamp"), "92233720368252000", "timestamp", "reject: out of range"},
		{named("time.MicroTimestamp"), "253402300799999999", "timestamp", last},
		{named("time.MicroTimestamp"), "-9223372036854775808", "timestamp", first},
		{named("time.NanoTimestamp"), "9223372036854775807", "timestamp", last},
		{named("time.NanoTimestamp"), "-1000", "timestamp", "1969-12-31T23:59:59.999999"},
		{named("time.NanoTimestamp"), "1001", "timestamp", "1970-01-01T00:00:00.000001"},
		{named("time.IsoTimestamp"), `"2024-02-29T12:34Z"`, "timestamp", "2024-02-29T12:34:00"},
		{named("time.StructuredTimestamp"), `{"year":null,"specialValue":"NEGATIVE_INFINITY"}`, "timestamp", first},
		{named("time.ZonedTimestamp"), `"2024-02-29T12:34:56.7+05:30"`, "timestamptz", "2024-02-29T07:04:56.7"},
		{named("time.ZonedTimestamp"), `"+12345-01-01T00:00:00.000000Z"`, "timestamptz", "12345-01-01T00:00:00"},
		{named("time.ZonedTimestamp"), `"-0043-03-15T12:00:00Z"`, "timestamptz", "-0043-03-15T12:00:00"},
		{named("time.ZonedTimestamp"), `"infinity"`, "timestamptz", last},
		{named("time.StructuredZonedTimestamp"), `{"year":2024,"month":1,"day":1,"hour":0,"minute":0,"second":1,"nanos":5000,"offsetSeconds":3600,"zoneId":"Europe/Paris"}`, "timestamptz", "2023-12-31T23:00:01.000005"},
		{`"type":"int64",` + named("time.MicroDuration"), "-86400000001", "int64", "-86400000001"},
		{`"type":"string",` + named("time.Interval"), `"P1Y2M3DT4H5M6.78S"`, "string", "P1Y2M3DT4H5M6.78S"},

		{named("data.Json"), `"{\"ref\": 7000000000000000001}"`, "json", `{"ref": 7000000000000000001}`},
		{named("data.Json"), `"null"`, "json", "null"},
		{named("data.Json"), `"{"`, "json", "reject: not JSON text"},
		{named("data.Uuid"), `"A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"`, "uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
		{named("data.Uuid"), `"g0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"`, "uuid", "reject: another kind"},
		{named("data.Bits") + `,"parameters":{"length":"12"}`, `"AQg="`, "string", "100000000001"},
		{named("data.Bits") + `,"parameters":{"length":"12"}`, `""`, "string", "000000000000"},
		{named("data.Bits") + `,"parameters":{"length":"2147483647"}`, `"BQ=="`, "string", "101"},
		{`"type":"struct","fields":[{"type":"bytes","field":"wkb"},{"type":"int32","field":"srid"}],` + named("data.geometry.Geometry"), `{"wkb":"AQE=","srid":null}`, "json", `{"wkb":"AQE=","srid":null}`},
		{arrayOf(`"type":"float"`) + "," + named("data.FloatVector"), `[0.1,"NaN"]`, "json", `[0.1,"NaN"]`},
		{arrayOf(decimal(9, 2)), `["AJY=","/w==",null]`, "json", `[1.50,-0.01,null]`},
		{arrayOf(arrayOf(named("time.Date"))), `[[19782,2146033979],[]]`, "json", `[["2024-02-29","infinity"],[]]`},
		{arrayOf(named("time.NanoTimestamp")), `[1]`, "json", `["1970-01-01T00:00:00.000000001"]`},
		{arrayOf(named("time.MicroTime")), `[86400000000,-1]`, "json", `["24:00:00","-00:00:00.000001"]`},
		{arrayOf(named("data.Json")), `["{\"a\": 1}"]`, "json", `[{"a": 1}]`},
		{arrayOf(named("time.Date")), `[1,true]`, "json", "reject: another kind"},
		{`"type":"map","keys":{"type":"string"},"values":{` + named("time.Date") + `}`, `{"a":0,"b":null}`, "json", `{"a":"1970-01-01","b":null}`},
		{`"type":"map","keys":{` + named("time.Date") + `},"values":{"type":"int32"}`, `[[0,1]]`, "json", `[["1970-01-01",1]]`},
		{`"type":"struct","fields":[{"field":"on",` + named("time.Date") + `}]`, `{"on":0,"more":"x"}`, "json", `{"on":"1970-01-01","more":"x"}`},
	}
}

func wantLine(want string) string {
	if strings.HasPrefix(want, "reject: ") {
		return want
	}
	return "put 1 " + want
}

func TestLogicalTypes(t *testing.T) {
	for _, c := range typeCases() {
		t.Run(c.home, func(t *testing.T) {
			m := newMirror(t, nil)
			requireLog(t, m.feed(keyWithSchema(idField, `{"id":1}`)+" | "+c.event()), wantLine(c.want))
			require.Equal(t, "*id int32, v "+c.home, m.columns())
		})
	}
}

func TestDeclaredColumns(t *testing.T) {
	for _, c := range []typeCase{
		{"", "1709210096789012", "timestamp datetime(6)", "2024-02-29T12:34:56.789012"},
		{"", "1000000", "timestamptz timestamp", "1970-01-01T00:00:01"},
		{"", "1709210096789", "timestamp datetime(3)", "2024-02-29T12:34:56.789"},
		{"", "9223372036825200000", "timestamp datetime(3)", "9999-12-31T23:59:59.999"},
		{"", "1709210096000000", "timestamp datetime", "2024-02-29T12:34:56"},
		{"", "1709210096000", "timestamp datetime", "reject: DATETIME(3) or DATETIME(6)"},
		{"", `"2024-02-29 12:34:56.7891"`, "timestamp datetime(3)", "reject: lose digits"},
		{"", `"2024-02-29T00:00:00+0010"`, "timestamp datetime(6)", "reject: ISO 8601"},
		{"", "19782", "date", "2024-02-29"},
		{"", "1709210096789012", "date", "reject: out of range"},
		{"", `"2024-02-29T00:00:01"`, "date", "reject: lose digits"},
		{"", "1500000", "time time(6)", "1.5s"},
		{"", "12.5", "decimal(10,2)", "12.50"},
		{"", "1.25e1", "decimal(10,2)", "12.50"},
		{"", "12.505", "decimal(10,2)", "reject: column v (decimal(10,2)) cannot take 12.505"},
		{"", `"-12.50"`, "decimal(10,2)", "-12.50"},
		{"", `"BOI="`, "decimal(10,2)", "12.50"},
		{"", `{"scale":1,"value":"fQ=="}`, "decimal(10,2)", "12.50"},
		{"", `"1234"`, "decimal(10,2)", "reject: both as digits and as base64"},
		{"", `"1234"`, "decimal(6,2)", "1234.00"},
		{"", `"1234"`, "decimal(7,4)", "-265.8824"},
		{"", `"Infinity"`, "decimal(18,2)", "reject: out of range"},
		{"", "18446744073709551615", "decimal(20,0) bigint unsigned", "18446744073709551615"},
		{"", "-1", "decimal(20,0) bigint unsigned", "reject: out of range"},
		{"", "256", "int16 tinyint unsigned", "reject: out of range"},
		{"", "8388608", "int32 mediumint", "reject: out of range"},
		{"", `"42"`, "int32", "42"},
		{"", "2", "bool", "reject: out of range"},
		{"", "9007199254740993", "float64", "reject: lose digits"},
		{"", "1.4E-45", "float32", "1e-45"},
		{"", "0.123456789012", "float32", "reject: lose digits"},
		{"", `"Infinity"`, "float64", "+Inf"},
		{"", `"żółć"`, "string varchar(4)", "żółć"},
		{"", `"żółća"`, "string varchar(4)", "reject: too long"},
		{"", `{"scale":1,"value":"fQ=="}`, "string text", "12.5"},
		{"", `"AP+A"`, "binary blob", "x00ff80"},
		{"", `"[1]"`, "json", "[1]"},
		{"", `[1]`, "json", "[1]"},
		{`"type":"string"`, `"1234"`, "decimal(10,2)", "1234.00"},
		{`"type":"string"`, `"NAN"`, "decimal(10,2)", "reject: out of range"},
		{`"type":"double"`, `12.1`, "decimal(10,2)", "12.10"},
		{`"type":"int64"`, "1000000", "timestamp datetime(6)", "1970-01-01T00:00:01"},
		{decimal(12, 4), unscaled("125000"), "decimal(10,2)", "12.50"},
		{decimal(12, 4), unscaled("125001"), "decimal(10,2)", "reject: lose digits"},
		{decimal(12, 4), unscaled("120000"), "int8", "12"},
		{decimal(12, 4), unscaled("125000"), "float64", "12.5"},
		{named("time.Timestamp"), "1000", "timestamp datetime", "1970-01-01T00:00:01"},
		{named("time.Date"), "1", "timestamp datetime", "1970-01-02T00:00:00"},
		{named("time.NanoTimestamp"), "1001", "int64", "1001"},
		{named("time.NanoTimestamp"), "1001", "string text", "1970-01-01T00:00:00.000001001"},
		{named("data.Bits"), `"AQg="`, "int32", "2049"},
	} {
		t.Run(c.home, func(t *testing.T) {
			line := insert(1, `"v":`+c.value)
			if c.schema != "" {
				line = `{"id":1} | ` + c.event()
			}
			schema := declare("*id int32, v " + c.home)
			m := newMirror(t, schema)
			requireLog(t, m.feed(line), wantLine(c.want))
			require.Same(t, schema, m.schema)
			require.False(t, m.untyped)
		})
	}
}

func TestAmbiguousDecimalFollowsItsColumn(t *testing.T) {
	m := newMirror(t, declare("*id int32, v decimal(10,2)"))
	requireLog(t, m.feed(insert(1, `"v":"BOI="`), insert(1, `"v":"1234"`), insert(1, `"v":"12.50"`), insert(1, `"v":"1234"`)),
		"put 1 12.50", "put 1 -26588.24", "put 1 12.50", "put 1 1234.00")
}

func TestUntypedColumns(t *testing.T) {
	wide := strings.Repeat("9", 39)
	for _, c := range []struct{ values, home, want string }{
		{"null", "unknown", "NULL"},
		{"null true", "bool", "1"},
		{unchanged + " 9007199254740993", "int64", "9007199254740993"},
		{"1 9223372036854775808", "decimal(20,0)", "9223372036854775808"},
		{"1 1.5 0.125", "decimal(23,3)", "0.125"},
		{"1 2.0", "int64", "2"},
		{"1 " + wide, "int64", "reject: out of range"},
		{`1 "2"`, "int64", "reject: another kind"},
		{wide, "string", wide},
		{"0.1 7 1.0E-300", "float64", "1e-300"},
		{"0.1 0.10000000000000000001", "float64", "reject: lose digits"},
		{"12345678901234567890.5", "decimal(21,1)", "12345678901234567890.5"},
		{`"a" [1.10]`, "string", "[1.10]"},
		{`{"a":7000000000000000001}`, "json", `{"a":7000000000000000001}`},
	} {
		m := newMirror(t, nil)
		for value := range strings.SplitSeq(c.values, " ") {
			m.feed(insert(1, `"v":`+value))
		}
		requireLog(t, m.log[len(m.log)-1:], wantLine(c.want))
		require.Equal(t, "*id int64, v "+c.home, m.columns())
	}
}

func TestChangedTypes(t *testing.T) {
	const int16s, int32s, int64s = `"type":"int16"`, `"type":"int32"`, `"type":"int64"`
	for _, c := range []struct{ from, to, home string }{
		{int32s, int64s, "int64"},
		{int64s, int32s, "int64"},
		{int16s, `"type":"boolean"`, "int16"},
		{`"type":"float"`, `"type":"double"`, "float64"},
		{int32s, `"type":"float"`, "float64"},
		{int32s, decimal(5, 2), "decimal(12,2)"},
		{decimal(10, 2), decimal(10, 4), "decimal(12,4)"},
		{named("data.Uuid"), `"type":"string"`, "string"},
		{decimal(38, 2), decimal(38, 4), ""},
		{int64s, `"type":"double"`, ""},
		{int32s, `"type":"string"`, ""},
		{named("time.Date"), named("time.MicroTimestamp"), ""},
	} {
		m := newMirror(t, nil)
		event := func(schema string) string { return `{"id":1} | ` + typeCase{schema: schema, value: "null"}.event() }
		log := m.feed(event(c.from), event(c.to), event(c.from))
		if c.home == "" {
			requireLog(t, log, "put 1 NULL", "stop: column v changed from")
			continue
		}
		requireLog(t, log, "put 1 NULL", "put 1 NULL", "put 1 NULL")
		require.Equal(t, "*id int32, v "+c.home, m.columns())
	}
}

func TestKeyWidensOnlyIfItsEncodingStays(t *testing.T) {
	event := func(schema string) string {
		field := `{"field":"id",` + schema + `}`
		return keyWithSchema(field, `{"id":1}`) + " | " + withSchema(field, change("c", "null", `{"id":1}`))
	}
	requireLog(t, newMirror(t, nil).feed(event(`"type":"int32"`), event(`"type":"int64"`), event(decimal(30, 0))), "put 1", "put 1", "stop: column id changed")
}

func TestAddedAndDroppedColumns(t *testing.T) {
	m := newMirror(t, declare("*id int32, a int32"))
	requireLog(t, m.feed(insert(1, `"a":1`), `{"id":1} | `+typeCase{schema: named("time.Date"), value: "0"}.event(), insert(1, `"a":2,"b":"x"`)),
		"put 1 1", "put 1 NULL 1970-01-01", "put 1 2 NULL x")
	require.Equal(t, "*id int32, a int32, v date, b string", m.columns())
}

func TestColumnsThatDifferOnlyByCaseStop(t *testing.T) {
	typed := `{"id":1} | ` + withSchema(idField+`,{"type":"int32","field":"n"},{"type":"int32","field":"N"}`, change("c", "null", `{"id":1}`))
	for _, line := range []string{typed, insert(1, `"n":1,"N":2`)} {
		requireLog(t, newMirror(t, nil).feed(line), "stop: n and N differ only by letter case")
		requireLog(t, newMirror(t, declare("*id int32, n int32")).feed(line), "stop: n and N differ only by letter case")
	}
}

func TestTooManyColumns(t *testing.T) {
	var members []string
	for i := range 4096 {
		members = append(members, fmt.Sprintf(`"c%d":0`, i))
	}
	requireLog(t, newMirror(t, nil).feed(insert(1, strings.Join(members, ","))), "reject: more than 4096 columns")
	requireLog(t, newMirror(t, nil).feed(insert(1, strings.Join(members[1:], ","))), "put 1"+strings.Repeat(" 0", 4095))
}

func TestUnitIsNotGuessedOnceSchemasAreTurnedOff(t *testing.T) {
	for _, name := range []string{"time.Time", "time.Timestamp"} {
		log := newMirror(t, nil).feed(`{"id":1} | `+typeCase{schema: named(name), value: "null"}.event(), insert(1, `"v":1000`))
		requireLog(t, log, "put 1 NULL", "reject: milliseconds or microseconds")
	}
}
