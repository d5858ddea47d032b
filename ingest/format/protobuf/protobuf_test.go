package protobuf

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"tarn/ingest/format/connect"
	"tarn/ingest/format/jsonscan"
)

const everything = `syntax = "proto3";
message M {
	int32 a = 1; sint32 b = 2; sfixed32 c = 3; uint32 d = 4; fixed32 e = 5; int64 f = 6; sint64 g = 7; sfixed64 h = 8; uint64 i = 9; fixed64 j = 10;
	bool k = 11; string l = 12; bytes m = 13; double n = 14; optional int32 o = 15; E p = 16; M q = 17;
	repeated sint64 r = 18; repeated string s = 19; repeated M t = 20; repeated fixed32 u = 21 [packed = false];
	map<string, int32> v = 22; map<int64, M> w = 23; oneof choice { string x = 24; M y = 25; int32 z = 500000; }
	enum E { ZERO = 0; ONE = 1; }
}`

func mustCompile(t testing.TB, text string) *Message {
	file, err := Parse(context.Background(), text, nil)
	require.NoError(t, err)
	m, err := file.Message([]int{0})
	require.NoError(t, err)
	return m
}

func readJSON(m *Message, data []byte) (string, error) {
	buffer := connect.Buffer{Members: make([]jsonscan.Member, len(m.fields))}
	if err := m.Read(data, &connect.Selection{Slots: make([]int, len(m.fields))}, &buffer); err != nil {
		return "", err
	}
	var members []string
	for i, member := range buffer.Members {
		members = append(members, string(m.fields[i].label)+string(member.AppendJSON(nil)))
	}
	return "{" + strings.Join(members, ",") + "}", nil
}

func randomValue(random *rand.Rand, d protoreflect.FieldDescriptor, depth int) protoreflect.Value {
	word := int64(random.Uint64()) >> random.IntN(64)
	switch d.Kind() {
	case protoreflect.MessageKind:
		return protoreflect.ValueOf(randomMessage(random, d.Message(), depth-1))
	case protoreflect.EnumKind:
		return protoreflect.ValueOf(protoreflect.EnumNumber(word & 1))
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return protoreflect.ValueOf(uint32(word))
	}
	return protoreflect.ValueOf(map[string]any{
		"boolean": word < 0, "int32": int32(word), "int64": word, connect.Uint64: uint64(word), "double": float64(word>>20) / 8,
		"string": strings.Repeat("é\"", int(word&3)), "bytes": []byte{byte(word)},
	}[scalarType(d.Kind())])
}

func randomMessage(random *rand.Rand, d protoreflect.MessageDescriptor, depth int) *dynamicpb.Message {
	m := dynamicpb.NewMessage(d)
	for range 6 * depth {
		switch field := d.Fields().Get(random.IntN(d.Fields().Len())); {
		case field.IsMap():
			m.Mutable(field).Map().Set(randomValue(random, field.MapKey(), depth).MapKey(), randomValue(random, field.MapValue(), depth))
		case field.IsList():
			m.Mutable(field).List().Append(randomValue(random, field, depth))
		default:
			m.Set(field, randomValue(random, field, depth))
		}
	}
	return m
}

// plain parses JSON with its numbers as strings, as Google writes the long ones, and without its null members.
func plain(t *testing.T, text string) any {
	var value any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	require.NoError(t, decoder.Decode(&value), text)
	var tidy func(value any) any
	tidy = func(value any) any {
		switch value := value.(type) {
		case json.Number:
			return value.String()
		case []any:
			for i := range value {
				value[i] = tidy(value[i])
			}
		case map[string]any:
			for name := range value {
				if value[name] = tidy(value[name]); value[name] == nil {
					delete(value, name)
				}
			}
		}
		return value
	}
	return tidy(value)
}

// Two messages in a row are one, merged: this covers fields that come twice and out of order.
func TestReadsAsGooglesLibraryDoes(t *testing.T) {
	count, random, m := 300, rand.New(rand.NewPCG(1, 2)), mustCompile(t, everything)
	if os.Getenv("TARN_SOAK") == "1" {
		count = 50_000
	}
	for range count {
		data := protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 1)
		for range 1 + random.IntN(3) {
			var err error
			data, err = proto.MarshalOptions{}.MarshalAppend(data, randomMessage(random, m.descriptor, 3))
			require.NoError(t, err)
		}
		theirs := dynamicpb.NewMessage(m.descriptor)
		require.NoError(t, proto.Unmarshal(data, theirs))
		want, err := protojson.MarshalOptions{EmitUnpopulated: true, UseProtoNames: true}.Marshal(theirs)
		require.NoError(t, err)
		got, err := readJSON(m, data)
		require.NoError(t, err)
		require.Equal(t, plain(t, string(want)), plain(t, got))
	}
}

func TestWellKnownTypes(t *testing.T) {
	m := mustCompile(t, `syntax = "proto3"; import "google/protobuf/wrappers.proto"; import "google/protobuf/struct.proto";
		message M { google.protobuf.Int64Value zero = 1; google.protobuf.StringValue absent = 2; google.protobuf.Struct doc = 3; google.protobuf.Value any = 4; }`)
	theirs := dynamicpb.NewMessage(m.descriptor)
	const text = `{"zero":0,"absent":null,"doc":{"a":[1.5,null,true,{}]},"any":"b\"c"}`
	require.NoError(t, protojson.Unmarshal([]byte(text), theirs))
	data, err := proto.Marshal(theirs)
	require.NoError(t, err)
	got, err := readJSON(m, data)
	require.NoError(t, err)
	require.Equal(t, text, got)
}

func TestProto2(t *testing.T) {
	m := mustCompile(t, `syntax = "proto2"; message M { optional int32 a = 1 [default = -5]; optional string b = 2; optional group G = 3 { optional bool c = 1; } }`)
	got, err := readJSON(m, []byte{3<<3 | 3, 1 << 3, 1, 3<<3 | 4})
	require.NoError(t, err)
	require.Equal(t, `{"a":-5,"b":null,"g":{"c":true}}`, got)
}

func TestHostileMessages(t *testing.T) {
	field := func(number protowire.Number, content string) string {
		return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), content))
	}
	deep := ""
	for range 200 {
		deep = field(17, deep)
	}
	for data, want := range map[string]string{
		string(protowire.AppendVarint([]byte{12<<3 | 2}, math.MaxInt64)): "beyond its end",
		"\x08": "cut short", "\x00\x00": "impossible tag", field(1, "x"): "not written as its type, int32", field(12, "\xff"): "UTF-8", field(18, "\x80"): "field r is cut short", deep: "nested more than 100",
	} {
		_, err := readJSON(mustCompile(t, everything), []byte(data))
		require.ErrorContains(t, err, want)
	}
	wide := mustCompile(t, fmt.Sprintf(`syntax = "proto3"; message M { repeated M %s = 1; }`, strings.Repeat("n", 10_000)))
	_, err := readJSON(wide, []byte(strings.Repeat(field(1, ""), 1000)))
	require.ErrorIs(t, err, connect.ErrTooLarge)
}

func TestSchemasThatAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`import "protobuf_test.go";`: "does not exist", strings.Repeat("message M {", 100_000): "nested more than", `message {`: "syntax error",
	} {
		_, err := Parse(context.Background(), text, nil)
		require.ErrorContains(t, err, want)
	}
}

func FuzzRead(f *testing.F) {
	m, random := mustCompile(f, everything), rand.New(rand.NewPCG(3, 4))
	for range 10 {
		data, err := proto.Marshal(randomMessage(random, m.descriptor, 2))
		require.NoError(f, err)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if text, err := readJSON(m, data); err == nil {
			_, err := jsonscan.Parse([]byte(text))
			require.NoError(t, err, text)
		}
	})
}
