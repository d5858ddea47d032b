//go:build interop

package interop

import "slices"

// everyType has a column of each Postgres type that Debezium sends. The functions are in expected.sql.
func everyType() sourceTable {
	return sourceTable{"every_type", 1, []column{
		integer("id"),
		{"c_bool", "boolean", "BOOLEAN", "$::int", []string{"true", "false"}},
		{"c_int2", "smallint", "SMALLINT", "", []string{"-32768", "32767", "0"}},
		{"c_int4", "integer", "INT", "", []string{"-2147483648", "2147483647", "0"}},
		{"c_int8", "bigint", "BIGINT", "", []string{"-9223372036854775808", "9223372036854775807", "9007199254740993"}},
		{"c_oid", "oid", "BIGINT", "", []string{"0", "4294967295"}},
		{"c_float4", "real", "FLOAT", "", []string{"0.1", "-3.4028235e38", "1e-45", "NaN", "Infinity", "-Infinity", "16777216"}},
		{"c_float8", "double precision", "DOUBLE", "", []string{"0.1", "-1.7976931348623157e308", "5e-324", "NaN", "Infinity", "-Infinity", "0.30000000000000004"}},
		{"c_numeric9", "numeric(9,2)", "DECIMAL(9,2)", "", []string{"0", "-0.01", "9999999.99", "1.28", "-1.28"}},
		{"c_numeric18", "numeric(18,4)", "DECIMAL(18,4)", "", []string{"-99999999999999.9999", "12.5", "0.0001"}},
		{"c_numeric38", "numeric(38,10)", "DECIMAL(38,10)", "", []string{"9999999999999999999999999999.9999999999", "-9999999999999999999999999999.9999999999", "1"}},
		{"c_numeric60", "numeric(60,20)", "TEXT", "", []string{"1234567890123456789012345678901234567890.12345678901234567891", "-0.5", "0"}},
		{"c_numeric", "numeric", "TEXT", "trim_scale($)", []string{"0", "100", "-1.500", "123456789012345678901234567890123456789012345.000000000000000000001", "0.000000000001"}},
		{"c_money", "money", "DECIMAL(19,2)", "$::numeric", []string{"0", "-12.34", "92233720368547758.07"}},
		{"c_char", "char(5)", "TEXT", "", []string{"ab", "abcde", ""}},
		{"c_varchar", "varchar(40)", "VARCHAR(40)", "", []string{"", "Case", "case", "trailing  ", "NULL"}},
		{"c_text", "text", "TEXT", "", []string{"plain", "it's \"quoted\" \\ <&>", "tab\tline\nreturn\r\x01", "żółć 日本語 🎲", ""}},
		{"c_citext", "citext", "TEXT", "", []string{"MixedCase", "mixedcase"}},
		{"c_bytea", "bytea", "BLOB", asHex, []string{`\x`, `\x00ff80`, `\xdeadbeef00`}},
		{"c_bit1", "bit(1)", "BOOLEAN", "", []string{"0", "1"}},
		{"c_bit12", "bit(12)", "TEXT", "", []string{"100000000001", "000000000000", "000011110101"}},
		{"c_varbit", "bit varying(70)", "TEXT", "lpad($::text, 70, '0')", []string{"1", "0101", "1000000000000000000000000000000000000000000000000000000000000000000001"}},
		{"c_date", "date", "DATE", "finite($)::date", []string{"2024-02-29", "1969-12-31", "0001-01-01", "9999-12-31", "infinity", "-infinity", "1582-10-10"}},
		{"c_time", "time", "TIME(6)", "", []string{"00:00:00", "12:34:56.789012", "24:00:00"}},
		{"c_time3", "time(3)", "TIME(6)", "", []string{"00:00:00.001", "23:59:59.999", "24:00:00"}},
		{"c_timetz", "timetz", "TEXT", "($ AT TIME ZONE 'UTC')::time || 'Z'", []string{"12:34:56.789012+02", "00:00:00+00", "23:30:00-05:30"}},
		{"c_timestamp", "timestamp", "DATETIME(6)", "finite($)", []string{"2024-02-29 12:34:56.789012", "1969-12-31 23:59:59.999999", "0001-01-01 00:00:00", "9999-12-31 23:59:59.999999", "infinity", "-infinity"}},
		{"c_timestamp3", "timestamp(3)", "DATETIME(3)", "finite($)", []string{"2024-02-29 12:34:56.789", "1969-12-31 23:59:59.999", "9999-12-31 23:59:59.999", "infinity", "-infinity", "1970-01-02 00:00:00"}},
		{"c_timestamptz", "timestamptz", "TIMESTAMP(6)", "finite($ AT TIME ZONE 'UTC')", []string{"2024-02-29 12:34:56.789012+05:30", "1969-12-31 23:59:59.9+00", "0001-01-01 00:00:00+00", "9999-12-31 23:59:59.999999+00", "infinity", "-infinity"}},
		{"c_interval", "interval", "BIGINT", "interval_micros($)", []string{"0", "1 year 2 months 3 days 04:05:06.78", "-1 day -00:00:00.000001"}},
		{"c_uuid", "uuid", "CHAR(36)", "", []string{"00000000-0000-0000-0000-000000000000", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"}},
		{"c_json", "json", "JSON", "", []string{`{"b": 1, "a": [true, null]}`, `"text"`, `null`, `[]`}},
		{"c_jsonb", "jsonb", "JSON", "", []string{`{"ref": 7000000000000000001, "x": 1.10}`, `{"é": "🎲\n"}`, `12`}},
		{"c_xml", "xml", "TEXT", "", []string{`<a b="c">d &amp; e</a>`}},
		{"c_enum", "mood", "TEXT", "", []string{"sad", "so, so", "happy"}},
		{"c_domain", "positive", "INT", "", []string{"1", "2147483647"}},
		{"c_inet", "inet", "TEXT", "", []string{"192.0.2.1", "2001:db8::1/64"}},
		{"c_cidr", "cidr", "TEXT", "", []string{"192.0.2.0/24"}},
		{"c_macaddr", "macaddr", "TEXT", "", []string{"08:00:2b:01:02:03"}},
		{"c_macaddr8", "macaddr8", "TEXT", "", []string{"08:00:2b:01:02:03:04:05"}},
		{"c_int4range", "int4range", "TEXT", "", []string{"[1,10)", "empty", "(,5]"}},
		{"c_int8range", "int8range", "TEXT", "", []string{"[1,9007199254740993)"}},
		{"c_numrange", "numrange", "TEXT", "", []string{"[1.5,2.50]"}},
		{"c_daterange", "daterange", "TEXT", "", []string{"[2024-01-01,infinity)"}},
		{"c_tsrange", "tsrange", "TEXT", "", []string{"[2024-01-01 10:00,2024-01-02)"}},
		{"c_tstzrange", "tstzrange", "TEXT", "", []string{"[2024-01-01 10:00+02,)"}},
		{"c_ltree", "ltree", "TEXT", "", []string{"top.sport.football"}},
		{"c_tsvector", "tsvector", "TEXT", "", []string{"a:1 fat:2 cat:3"}},
		{"c_hstore", "hstore", "JSON", asJSON, []string{`a=>1, "b c"=>NULL`, ``}},
		{"c_point", "point", "JSON", "point_json($)", []string{"(1.5,-2)", "(0,0)"}},
		{"c_line", "line", "JSON", "jsonb_build_object('a', $[0], 'b', $[1], 'c', $[2])", []string{"{1,-2,3.5}"}},
		{"c_circle", "circle", "JSON", "jsonb_build_object('center', point_json(center($)), 'radius', radius($))", []string{"<(1,2),3>"}},
		{"c_lseg", "lseg", "JSON", `shape_json(2, points($::text), '{"type": "lseg"}')`, []string{"((0,0),(1,2))"}},
		{"c_path", "path", "JSON", `shape_json(2, points($::text), '{"type": "path", "closed": "true"}')`, []string{"((0,0),(1,1),(1,0))"}},
		{"c_polygon", "polygon", "JSON", `shape_json(3, points($::text), '{"type": "polygon"}')`, []string{"((0,0),(1,1),(1,0))"}},
		{"c_box", "box", "JSON", `shape_json(3, corners($), '{"type": "box"}')`, []string{"((0,0),(1,2))"}},
		{"c_bool_array", "boolean[]", "JSON", asJSON, []string{"{t,f,NULL}", "{}"}},
		{"c_int4_array", "integer[]", "JSON", asJSON, []string{"{1,NULL,-3}", "{}"}},
		{"c_int8_array", "bigint[]", "JSON", asJSON, []string{"{9007199254740993}"}},
		{"c_float8_array", "double precision[]", "JSON", asJSON, []string{"{0.1,-2.5}"}},
		{"c_numeric_array", "numeric(9,2)[]", "JSON", asJSON, []string{"{1.50,-0.01,NULL}"}},
		{"c_text_array", "text[]", "JSON", asJSON, []string{`{a,"b,c",NULL,"\"q\"",""}`, "{}"}},
		{"c_bytea_array", "bytea[]", "JSON", eachElement("encode(e, 'base64')"), []string{`{"\\x00ff"}`}},
		{"c_uuid_array", "uuid[]", "JSON", asJSON, []string{"{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}"}},
		{"c_date_array", "date[]", "JSON", asJSON, []string{"{2024-02-29,1969-12-31}"}},
		{"c_timestamp_array", "timestamp[]", "JSON", asJSON, []string{`{"2024-02-29 12:34:56.789012"}`}},
		{"c_timestamptz_array", "timestamptz[]", "JSON", eachElement(`to_char(e, 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')`), []string{`{"2024-02-29 12:34:56.789012+00"}`}},
		{"c_jsonb_array", "jsonb[]", "JSON", asJSON, []string{`{"{\"a\": 1}"}`}},
		{"c_enum_array", "mood[]", "JSON", asJSON, []string{"{sad,happy}"}},
	}}
}

func eachElement(expression string) string {
	return "(SELECT coalesce(jsonb_agg(" + expression + " ORDER BY i), '[]') FROM unnest($) WITH ORDINALITY AS elements (e, i))"
}

// withoutSchemas changes the columns that a declared table holds differently, most of them as Debezium sends them.
func (s sourceTable) withoutSchemas() sourceTable {
	const lowByteFirst = "'0x' || upper(encode(low_byte_first($), 'hex'))"
	asSent := map[string]struct{ declared, expect string }{
		"c_numeric60":       {"TEXT", "encode(twos_complement($ * 1e20), 'base64')"},
		"c_bit12":           {"BLOB", lowByteFirst},
		"c_varbit":          {"BLOB", lowByteFirst},
		"c_timestamp3":      {"DATETIME(3)", "date_trunc('milliseconds', finite($))"},
		"c_time3":           {"INT", "(extract(epoch FROM $) * 1000)::int"},
		"c_numeric_array":   {"JSON", eachElement("encode(twos_complement(e * 100), 'base64')")},
		"c_date_array":      {"JSON", eachElement("e - date '1970-01-01'")},
		"c_timestamp_array": {"JSON", eachElement("extract(epoch FROM e) * 1000000")},
		"c_jsonb_array":     {"JSON", eachElement("e::text")},
	}
	s.columns = slices.Clone(s.columns)
	for i, c := range s.columns {
		if sent, found := asSent[c.name]; found {
			s.columns[i].declared, s.columns[i].expect = sent.declared, sent.expect
		}
	}
	return s
}
