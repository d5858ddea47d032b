package avro

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	peer "github.com/hamba/avro/v2"
	"github.com/stretchr/testify/require"

	"tarn/ingest/format/connect"
	"tarn/ingest/format/jsonscan"
)

// readJSON returns the JSON of a message's fields, as an array.
func readJSON(s *Schema, data []byte) (string, error) {
	count := 1
	if root := s.root.value(); root.kind == recordKind {
		count = len(root.fields)
	}
	buffer := connect.Buffer{Members: make([]jsonscan.Member, count)}
	if err := s.Read(data, &connect.Selection{Slots: make([]int, count)}, &buffer); err != nil {
		return "", err
	}
	var values []string
	for _, m := range buffer.Members {
		values = append(values, string(m.AppendJSON(nil)))
	}
	return "[" + strings.Join(values, ",") + "]", nil
}

// randomType returns a schema, and a maker of its values as the peer takes them and as they should read.
func randomType(random *rand.Rand, depth int) (schema string, value func() (sent, want any)) {
	same := func(next func() any) func() (any, any) { return func() (any, any) { v := next(); return v, v } }
	switch choice := random.IntN(6 + 4*min(depth, 1)); choice {
	case 0:
		return `"long"`, same(func() any { return int64(random.Uint64()) >> random.IntN(64) })
	case 1:
		return `"int"`, same(func() any { return int(int32(random.Uint32()) >> random.IntN(32)) })
	case 2:
		return `"double"`, same(func() any { return random.NormFloat64() })
	case 3:
		return `"boolean"`, same(func() any { return random.IntN(2) == 0 })
	case 4:
		return `"string"`, same(func() any { return strings.Repeat("é\"\n", random.IntN(40)) })
	case 5:
		return `"bytes"`, same(func() any { return []byte("\x00\xff\x01")[:random.IntN(4)] })
	default:
		inner, next := randomType(random, depth-1)
		name := fmt.Sprint("R", random.Uint64())
		record := fmt.Sprintf(`{"type":"record","name":%q,"fields":[{"name":"a","type":%s}]}`, name, inner)
		schemas := []string{`{"type":"array","items":` + inner + `}`, `{"type":"map","values":` + inner + `}`, record, `["null",` + record + `]`}
		return schemas[choice-6], func() (any, any) {
			a, b := next()
			c, d := next()
			switch length := random.IntN(3); {
			case choice == 6:
				return []any{a, c}[:length], []any{b, d}[:length]
			case choice == 7 || choice == 8:
				return map[string]any{"a": a}, map[string]any{"a": b}
			case length == 0:
				return map[string]any{}, nil
			}
			return map[string]any{name: map[string]any{"a": a}}, map[string]any{"a": b}
		}
	}
}

func TestReadsWhatAnotherLibraryWrites(t *testing.T) {
	count, random := 400, rand.New(rand.NewPCG(1, 2))
	if os.Getenv("TARN_SOAK") == "1" {
		count = 50_000
	}
	for range count {
		inner, value := randomType(random, 4)
		text := `{"type":"record","name":"Top","fields":[{"name":"v","type":` + inner + `},{"name":"end","type":"string"}]}`
		s, err := Parse(text)
		require.NoError(t, err)
		theirs, err := peer.ParseWithCache(text, "", &peer.SchemaCache{})
		require.NoError(t, err)
		api := peer.Config{BlockLength: 1 + random.IntN(2), DisableBlockSizeHeader: random.IntN(2) == 0}.Freeze()
		for range 5 {
			sent, want := value()
			end := strings.Repeat("x", random.IntN(10))
			data, err := api.Marshal(theirs, map[string]any{"v": sent, "end": end})
			require.NoError(t, err)
			got, err := readJSON(s, data)
			require.NoError(t, err)
			expected, err := json.Marshal([]any{want, end})
			require.NoError(t, err)
			require.Equal(t, exactly(t, string(expected)), exactly(t, got), text)
			_, err = readJSON(s, data[:random.IntN(len(data))])
			require.Error(t, err)
		}
	}
}

func exactly(t *testing.T, text string) (value any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	require.NoError(t, decoder.Decode(&value))
	return value
}

const list = `{"type":"record","name":"L","fields":[{"name":"next","type":["null","L"]}]}`

func TestHostileMessages(t *testing.T) {
	long := func(value int64) string { return string(binary.AppendVarint(nil, value)) }
	for _, c := range [][3]string{
		{`"string"`, long(1 << 62), "beyond its end"},
		{`"bytes"`, long(-1), "beyond its end"},
		{`"string"`, "\x02\xff", "UTF-8"},
		{`"long"`, strings.Repeat("\xff", 11), "too large"},
		{`"int"`, long(1 << 31), "too large"},
		{`"boolean"`, "\x02", "schema lacks"},
		{`["null","int"]`, long(2), "schema lacks"},
		{`{"type":"enum","name":"E","symbols":["a"]}`, long(-1), "schema lacks"},
		{`{"type":"array","items":"null"}`, long(1 << 62), "beyond its end"},
		{`{"type":"array","items":"null"}`, long(-1<<63) + "\x00", "beyond its end"},
		{`{"type":"array","items":"null"}`, strings.Repeat(long(1<<20), 100), "times as large"},
		{`{"type":"map","values":"long"}`, long(1000), "cut short"},
		{list, strings.Repeat("\x02", 1000), "nested more than 100"},
		{`{"type":"record","name":"L","fields":[{"name":"a","type":"L"},{"name":"b","type":"L"}]}`, "", "nested more than 100"},
	} {
		s, err := Parse(c[0])
		require.NoError(t, err)
		_, err = readJSON(s, []byte(c[1]))
		require.ErrorContains(t, err, c[2], c[0])
	}
}

// A record's fields take a quicker way than other values do, given enough bytes after them.
func TestFieldsReadAsOtherValuesDo(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for _, of := range []string{`"long"`, `"int"`, `"string"`, `["null","long"]`, `["string","null"]`, `["int"]`} {
		record := func(name, of string) string {
			return fmt.Sprintf(`{"type":"record","name":%q,"fields":[{"name":"v","type":%s},{"name":"end","type":{"type":"fixed","name":"%[1]sEnd","size":10}}]}`, name, of)
		}
		outer, err := Parse(record("R", of))
		require.NoError(t, err)
		nested, err := Parse(`{"type":"record","name":"Top","fields":[{"name":"r","type":` + record("R", of) + `}]}`)
		require.NoError(t, err)
		for range 3000 {
			data := [][]byte{nil, {0}, {2}}[random.IntN(3)]
			data = binary.AppendVarint(data, int64(random.Uint64())>>random.IntN(64))
			data = append(data, "ab\xffcdefghijklmnopqr"[random.IntN(6):][:10+random.IntN(3)]...)
			want, wantErr := readJSON(nested, data)
			got, err := readJSON(outer, data)
			if require.Equal(t, wantErr, err, "%s %x", of, data); err == nil {
				require.Equal(t, want, `[{"v":`+strings.Replace(got[1:len(got)-1], `,"`, `,"end":"`, 1)+`}]`)
			}
		}
	}
}

func TestReferencesAndNamespaces(t *testing.T) {
	s, err := Parse(`{"type":"record","name":"Order","namespace":"shop","fields":[{"name":"a","type":"Money"},{"name":"b","type":{"type":"geo.Zone"}}]}`,
		`{"type":"fixed","name":"shop.Money","size":1,"logicalType":"decimal","precision":2,"scale":1}`, `{"type":"enum","name":"Zone","namespace":"geo","symbols":["n"]}`)
	require.NoError(t, err)
	types, err := s.Connect()
	require.NoError(t, err)
	require.Equal(t, []string{connect.Decimal, "string"}, []string{types.Fields[0].Name, types.Fields[1].Type})
}

func TestASchemaThatDoublesAtEachLevelIsRefused(t *testing.T) {
	text := `{"type":"record","name":"R0","fields":[]}`
	for level := range 40 {
		text = fmt.Sprintf(`{"type":"record","name":"R%d","fields":[{"name":"a","type":%s},{"name":"b","type":"R%d"}]}`, level+1, text, level)
	}
	s, err := Parse(text)
	require.NoError(t, err)
	_, err = s.Connect()
	require.ErrorIs(t, err, connect.ErrTooManyTypes)
}

func FuzzRead(f *testing.F) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 20 {
		schema, _ := randomType(random, 3)
		f.Add(schema, []byte{2, 2, 'a', 2, 0, 0})
	}
	f.Add(list, []byte{2, 0})
	f.Add(`["null","string",{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}]`, []byte("\x040123456789abcdef"))
	f.Fuzz(func(t *testing.T, schema string, data []byte) {
		s, err := Parse(schema)
		if err != nil {
			return
		}
		if _, err := s.Connect(); err != nil {
			return
		}
		if text, err := readJSON(s, data); err == nil {
			_, err := jsonscan.Parse([]byte(text))
			require.NoError(t, err, text)
		}
	})
}
