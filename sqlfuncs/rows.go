package sqlfuncs

import (
	"fmt"
	"strings"
	"time"

	"tarn/storage/batch"
)

func text(name string) batch.Field   { return batch.Field{Name: name, Type: batch.Of(batch.String)} }
func number(name string) batch.Field { return batch.Field{Name: name, Type: batch.Of(batch.Int64)} }
func binary(name string) batch.Field { return batch.Field{Name: name, Type: batch.Of(batch.Binary)} }
func moment(name string) batch.Field {
	return batch.Field{Name: name, Type: batch.Of(batch.TimestampTZ)}
}

// rows builds a small result, a row at a time.
type rows struct{ *batch.Batch }

func newRows(fields ...batch.Field) rows {
	for i := range fields {
		fields[i].ID = int32(i + 1)
	}
	return rows{batch.New(&batch.Schema{Fields: fields})}
}

// add appends one value per column. A nil error, an empty string, nil bytes and a zero time are NULL.
func (r rows) add(values ...any) rows {
	for i, value := range values {
		appendValue(&r.Columns[i], value)
	}
	return r
}

func appendValue(column *batch.Column, value any) {
	switch v := value.(type) {
	case int:
		column.AppendWord(int64(v))
		return
	case int64:
		column.AppendWord(v)
		return
	case float64:
		column.AppendFloat(v)
		return
	case time.Time:
		if !v.IsZero() {
			column.AppendWord(v.UnixMicro())
			return
		}
	case []byte:
		if v != nil {
			column.AppendBytes(v)
			return
		}
	case nil:
	default:
		s, isText := v.(string)
		if !isText {
			s = fmt.Sprint(v)
		}
		if s != "" {
			column.AppendString(strings.ToValidUTF8(s, "\uFFFD"))
			return
		}
	}
	column.AppendNull()
}
