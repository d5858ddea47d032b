package delimited_test

import (
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"tarn/catalog/query/delimited"
)

func readAll(in io.Reader, format delimited.Format) (rows [][]delimited.Field, err error) {
	for reader := delimited.NewReader(in, format); ; {
		fields, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return rows, nil
		}
		if err != nil {
			return rows, err
		}
		rows = append(rows, slices.Clone(fields))
	}
}

func TestWhatIsWrittenIsReadHoweverItArrives(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "é", "N", "NULL", ",", "|", "\t", "\r", "\n", `"`, `\`}
	escaped, doubled := strings.NewReplacer(`\`, `\\`, "\t", `\t`, "\n", "\\\n"), strings.NewReplacer(`"`, `""`)
	for _, style := range []struct {
		delimited.Format
		null  string
		write func(string) string
	}{
		{delimited.Format{FieldEnd: "\t", Escape: `\`, LineEnd: "\n"}, `\N`, escaped.Replace},
		{delimited.Format{FieldEnd: ",", Quote: `"`, LineEnd: "\r\n"}, "NULL", func(text string) string { return `"` + doubled.Replace(text) + `"` }},
		{delimited.Format{FieldEnd: "||", Quote: `"`, Escape: `"`, LineStart: "> ", LineEnd: "|\n"}, "NULL", func(text string) string { return `"` + doubled.Replace(text) + `"` }},
	} {
		var file strings.Builder
		rows := make([][]delimited.Field, 500)
		for i := range rows {
			var written []string
			for range 1 + random.IntN(3) {
				field := delimited.Field{Null: random.IntN(8) == 0}
				for !field.Null && random.IntN(4) > 0 {
					field.Text += pieces[random.IntN(len(pieces))]
				}
				if rows[i], written = append(rows[i], field), append(written, style.write(field.Text)); field.Null {
					written[len(written)-1] = style.null
				}
			}
			file.WriteString(style.LineStart + strings.Join(written, style.FieldEnd) + style.LineEnd)
		}
		for _, in := range []io.Reader{strings.NewReader(file.String()), iotest.OneByteReader(strings.NewReader(file.String()))} {
			read, err := readAll(in, style.Format)
			require.NoError(t, err)
			require.Equal(t, rows, read)
		}
	}
}

func TestAFileThatBreaksOffGivesNoHalfRow(t *testing.T) {
	csv := delimited.Format{FieldEnd: ",", Quote: `"`, LineEnd: "\n"}
	rows, err := readAll(io.MultiReader(strings.NewReader("a\nb,c"), iotest.ErrReader(io.ErrClosedPipe)), csv)
	require.ErrorIs(t, err, io.ErrClosedPipe)
	require.Len(t, rows, 1)

	_, err = readAll(strings.NewReader(`"`+strings.Repeat("a", delimited.RowBytesMax+1)), csv)
	require.ErrorIs(t, err, delimited.ErrRowTooLong)
}
