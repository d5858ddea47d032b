package jsonschema

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/ingest/format/connect"
)

func describe(s *connect.Schema) string {
	var parts []string
	for _, field := range s.Fields {
		parts = append(parts, field.Field+":"+describe(&field))
	}
	for _, inner := range []*connect.Schema{s.Items, s.Values} {
		if inner != nil {
			parts = append(parts, describe(inner))
		}
	}
	return strings.TrimSuffix(s.Type+string(s.Default)+"("+strings.Join(parts, " ")+")", "()")
}

func cases() map[string]string {
	return map[string]string{
		`true`:                              "any",
		`{"type":["null","integer"]}`:       "int64",
		`{"type":["string","integer"]}`:     "any",
		`{"enum":["a",null,"b"]}`:           "string",
		`{"type":"null"}`:                   "any",
		`{"type":"number","default":1.5}`:   "number1.5",
		`{"type":"array"}`:                  "array(any)",
		`{"type":"object"}`:                 "map(any)",
		`{"$ref":"other.json"}`:             "array(boolean)",
		`{"properties":{"b":{"$ref":"#"}}}`: "struct(b:any)",
		`{"anyOf":[{"type":"null"},{"$ref":"#/$defs/a~1b"}],"$defs":{"a/b":{"type":"string"}}}`:                  "string",
		`{"allOf":[{"properties":{"z":{"type":"string"}}},{"properties":{"z":{},"a":{"connect.type":"int8"}}}]}`: "struct(z:string a:int8)",
	}
}

func references() map[string]string {
	return map[string]string{"other.json": `{"type":"array","items":{"$ref":"#/$defs/flag"},"$defs":{"flag":{"type":"boolean"}}}`}
}

func TestTypes(t *testing.T) {
	for text, want := range cases() {
		schema, err := Parse(text, references())
		require.NoError(t, err, text)
		require.Equal(t, want, describe(schema), text)
	}
}

func TestSchemasThatAreRefused(t *testing.T) {
	doubling := `{"$ref":"#/0"`
	for level := range 40 {
		doubling += fmt.Sprintf(`,"%d":{"properties":{"a":{"$ref":"#/%d"},"b":{"$ref":"#/%[2]d"}}}`, level, level+1)
	}
	for text, want := range map[string]string{
		`{"$ref":"unlisted.json"}`: "not among its references", `{"$ref":"#/none"}`: "leads nowhere", `{"a":`: "cut short",
		strings.Repeat("[", 5000): "nested", doubling + `,"40":{}}`: "more than 100000 types",
	} {
		_, err := Parse(text, nil)
		require.ErrorContains(t, err, want)
	}
}

func FuzzParse(f *testing.F) {
	for text := range cases() {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if schema, err := Parse(text, references()); err == nil {
			require.NotContains(t, []string{"", null}, schema.Type)
		}
	})
}
