package sourcedb

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"tarn/ingest/format/jsonscan"
	"tarn/storage/batch"
)

func decodeText(form Form, schemaless bool, text string) (string, error) {
	column := batch.Column{Type: form.home()}
	decoder := Column{Form: &form}.Decoder(batch.Field{Type: column.Type})
	decoder.schemaless = schemaless
	err := decoder.Append(&column, []byte(text))
	return string(column.Data), err
}

func TestTextOfValues(t *testing.T) {
	arrayOf := func(element Form) Form { return Form{Class: classArray, Element: &element} }
	for _, c := range []struct {
		form                Form
		text, typed, asSent string
	}{
		{Form{Class: classNumeric}, "-1.500", "-1.5", "-1.5"},
		{Form{Class: classDecimal, Size: 60, Scale: 2}, "-1.28", "-1.28", "gA=="},
		{Form{Class: classTimeTZ}, "23:30:00.5-05:30", "05:00:00.5Z", "05:00:00.5Z"},
		{Form{Class: classVarbit, Size: 12}, "100000001", "000100000001", "AQE="},
		{Form{Class: classVector, Size: 64}, "[1,2.5e-07]", "[1.0,2.5E-7]", "[1.0,2.5E-7]"},
		{Form{Class: classHstore}, `"a"=>"b\"", "c"=>NULL`, `{"a":"b\"","c":null}`, `{"a":"b\"","c":null}`},
		{arrayOf(Form{Class: classDate}), "{1970-01-03,NULL}", `["1970-01-03",null]`, "[2,null]"},
		{arrayOf(Form{Class: classJSON}), `{"{\"a\": 1}"}`, `[{"a": 1}]`, `["{\"a\": 1}"]`},
		{
			Form{Class: classPostGIS}, "0101000020E6100000000000000000F03F0000000000000040",
			`{"wkb":"AQEAACDmEAAAAAAAAAAA8D8AAAAAAAAAQA==","srid":4326}`, `{"wkb":"AQEAACDmEAAAAAAAAAAA8D8AAAAAAAAAQA==","srid":4326}`,
		},
	} {
		for schemaless, want := range map[bool]string{false: c.typed, true: c.asSent} {
			got, err := decodeText(c.form, schemaless, c.text)
			require.NoError(t, err, c.text)
			assert.Equal(t, want, got)
		}
	}
}

func TestValuesThatNoColumnHolds(t *testing.T) {
	for text, form := range map[string]Form{
		"\xed\xa0\x80": {Class: classText},
		`"\ud800"`:     {Class: classJSON},
		strings.Repeat("[", 1001) + strings.Repeat("]", 1001): {Class: classJSON},
		"NaN":         {Class: classDecimal, Size: 9, Scale: 2},
		"P178000000Y": {Class: classInterval},
	} {
		_, err := decodeText(form, false, text)
		assert.Error(t, err, "%.20s", text)
	}
}

// Any text of any form gives one cell or an error, in any type of column.
func TestAnyTextIsDecodedOrRefused(t *testing.T) {
	pieces := []string{"{", "}", "(", ")", ",", `"`, `\`, "=>", "NULL", "1", "0", "-", "+", ".", ":", "00", "P", "T", "S", "2024-02-29", " BC", "infinity", `\x`, "NaN"}
	types := []batch.Type{batch.DecimalOf(9, 2), batch.DecimalOf(38, 0)}
	for kind := range batch.Binary + 1 {
		if kind != batch.Decimal {
			types = append(types, batch.Of(kind))
		}
	}
	element := &Form{Size: 64}
	var decoders []*Decoder
	for class := range classMySQLPoint + 1 {
		for _, to := range types {
			form := &Form{Class: class, Size: 64, Element: element, Fields: []*Form{element, element}}
			decoder := Column{Form: form}.Decoder(batch.Field{Type: to})
			decoder.to.Column = &batch.Column{Type: to}
			decoders = append(decoders, decoder)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		text := []byte(strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 8).Draw(t, "text"), ""))
		element.Class = rapid.SampledFrom([]class{classText, classDate, classFloat, classHstore, classBytes}).Draw(t, "element")
		for _, decoder := range decoders {
			column, class := decoder.to.Column, decoder.form.Class
			column.Truncate(0)
			decoder.schemaless = len(text)%2 == 0
			err := decoder.Append(column, text)
			if (err == nil) != (column.Len() == 1) {
				t.Fatalf("class %d into %s gave %d cells and the error %v", class, column.Type, column.Len(), err)
			}
			if err == nil && column.Type.Kind == batch.JSON && class > classJSON {
				_, err := jsonscan.Parse(column.Data)
				require.NoError(t, err, "class %d gave %s", class, column.Data)
			}
		}
	})
}
