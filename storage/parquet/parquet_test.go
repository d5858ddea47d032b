package parquet_test

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding"
	"github.com/stretchr/testify/require"

	"tarn/storage/batch"
	"tarn/storage/parquet"
)

func everyType() *batch.Schema {
	schema := &batch.Schema{}
	for i, name := range strings.Fields("unknown bool int8 int16 int32 int64 float32 float64 decimal(9,2) decimal(18,0) " +
		"decimal(19,4) decimal(38,10) date time timestamp timestamptz string json uuid binary") {
		fieldType, _ := batch.ParseType(name)
		schema.Fields = append(schema.Fields, batch.Field{ID: int32(i + 1), Name: fmt.Sprint("c", i), Type: fieldType})
	}
	return schema
}

// appendNumbered adds the value of a column's type that n stands for.
func appendNumbered(c *batch.Column, n int64) {
	switch kind := c.Type.Kind; {
	case kind == batch.Unknown:
		c.AppendNull()
	case kind == batch.Bool:
		c.AppendWord(n & 1)
	case kind.IsFloat():
		c.AppendFloat(float64(n) / 4)
	case kind == batch.Decimal:
		value := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(c.Type.Precision)-6), nil)
		c.AppendBigInt(value.Mul(value, big.NewInt(n)))
	case kind == batch.Int8 || kind == batch.Int16:
		c.AppendWord(int64(int8(n)))
	case c.Type.InWords():
		c.AppendWord(n)
	case kind == batch.UUID:
		c.AppendString(fmt.Sprintf("%08x-0000-0000-0000-000000000000", uint32(n)))
	default:
		c.AppendString(strings.Repeat(fmt.Sprint(n), int(n&3)))
	}
}

func write(t *testing.T, groups ...*batch.Batch) (*bytes.Reader, batch.Stats) {
	var out bytes.Buffer
	w := parquet.NewWriter(&out, groups[0].Schema, func(f batch.Field) string { return f.Name })
	for _, group := range groups {
		require.NoError(t, w.WriteGroup(group))
	}
	stats, err := w.Close()
	require.NoError(t, err)
	return bytes.NewReader(out.Bytes()), stats
}

func TestEveryTypeComesBackWithTrueBounds(t *testing.T) {
	random, schema := rand.New(rand.NewPCG(3, 4)), everyType()
	want, columns := batch.New(schema), []int{}
	for at := range schema.Fields {
		columns = append(columns, at)
	}
	var groups []*batch.Batch
	for _, shape := range []struct{ rows, distinct, nullPercent int }{
		{20_000, 900_000, 0}, {40_000, 7, 10}, {1, 5, 0}, {300, 1, 0}, {20_000, 900_000, 50}, {100, 5, 100}, {35_000, 2, 99},
	} {
		group := batch.New(schema)
		for row := range shape.rows {
			for at := range group.Columns {
				if random.IntN(100) < shape.nullPercent {
					group.Columns[at].AppendNull()
				} else {
					appendNumbered(&group.Columns[at], int64(random.IntN(shape.distinct)-shape.distinct/2))
				}
				want.Columns[at].AppendCell(&group.Columns[at], row)
			}
		}
		groups = append(groups, group)
	}
	stored, stats := write(t, groups...)
	file, err := parquet.Open(stored, stored.Size())
	require.NoError(t, err)

	got, reader := batch.New(schema), file.Read(schema, columns, false)
	defer reader.Close()
	require.NoError(t, reader.AppendRange(got, 0, file.Rows()))
	for at, field := range schema.Fields {
		require.True(t, equalColumns(&want.Columns[at], &got.Columns[at]), field.Type)
	}
	for range 200 {
		row := random.IntN(file.Rows())
		got.Truncate(0)
		require.NoError(t, reader.AppendRange(got, row, row+1))
		require.Equal(t, want.AppendNullableKey(nil, columns, row), got.AppendNullableKey(nil, columns, 0), "row %d", row)
	}
	for group, rows := range groups {
		for at, field := range schema.Fields[1:] {
			column, inGroup, nulls := &rows.Columns[at+1], file.GroupStats(group, field), 0
			for row, state := range column.States {
				if state != batch.Present {
					nulls++
				} else if key := column.AppendKey(nil, row); !inGroup.MayHold(key, key) || !stats.Columns[field.ID].MayHold(key, key) {
					t.Fatalf("the bounds of %s exclude row %d of group %d", field.Type, row, group)
				}
			}
			require.EqualValues(t, nulls, inGroup.Nulls)
			require.Equal(t, batch.Present, stats.Columns[field.ID].Bounds.States[1], field.Type)
		}
	}
}

func equalColumns(a, b *batch.Column) bool {
	return slices.Equal(a.States, b.States) && slices.Equal(a.Words, b.Words) && slices.Equal(a.Ends, b.Ends) && bytes.Equal(a.Data, b.Data)
}

func TestNaNAndLongValuesLeaveAFileWithoutBounds(t *testing.T) {
	schema := &batch.Schema{Fields: []batch.Field{{ID: 1, Name: "f", Type: batch.Of(batch.Float64)}, {ID: 2, Name: "s", Type: batch.Of(batch.String)}}}
	plain, odd := batch.New(schema), batch.New(schema)
	plain.Columns[0].AppendFloat(1)
	plain.Columns[1].AppendString("a")
	odd.Columns[0].AppendFloat(math.NaN())
	odd.Columns[1].AppendString(strings.Repeat("z", 1<<20))
	_, stats := write(t, plain, odd)
	for _, column := range stats.Columns {
		require.Equal(t, []batch.State{batch.Null, batch.Null}, column.Bounds.States)
	}
}

func TestDictionaryKeepsApartValuesThatDifferOnlyInLengthOrLastByte(t *testing.T) {
	rows := batch.New(&batch.Schema{Fields: []batch.Field{{ID: 1, Name: "b", Type: batch.Of(batch.Binary)}}})
	for range 5 {
		for length := range 40 {
			rows.Columns[0].AppendBytes(make([]byte, length))
			rows.Columns[0].AppendNull()
			rows.Columns[0].AppendBytes(append(make([]byte, length), 0xFF))
		}
	}
	stored, _ := write(t, rows)
	file, err := parquet.Open(stored, stored.Size())
	require.NoError(t, err)
	got, reader := batch.New(rows.Schema), file.Read(rows.Schema, []int{0}, false)
	defer reader.Close()
	require.NoError(t, reader.AppendRange(got, 0, file.Rows()))
	require.True(t, equalColumns(&rows.Columns[0], &got.Columns[0]))
}

func TestADamagedPageIsAnError(t *testing.T) {
	rows := churnRows(5000)
	stored, _ := write(t, rows)
	damaged, _ := io.ReadAll(stored)
	damaged[200] ^= 1
	file, err := parquet.Open(bytes.NewReader(damaged), int64(len(damaged)))
	require.NoError(t, err)
	reader := file.Read(rows.Schema, []int{0}, false)
	defer reader.Close()
	require.ErrorContains(t, reader.AppendRange(batch.New(rows.Schema), 0, 10), "checksum")
}

// churnRows are twelve columns of integers and text, some unique and some repeating.
func churnRows(count int) *batch.Batch {
	schema := &batch.Schema{}
	for i := range 12 {
		schema.Fields = append(schema.Fields, batch.Field{ID: int32(i + 1), Name: fmt.Sprint("c", i), Type: batch.Of([]batch.Kind{batch.Int64, batch.Int64, batch.String}[i%3])})
	}
	rows, random := batch.New(schema), rand.New(rand.NewPCG(5, 6))
	for range count {
		for at := range rows.Columns {
			appendNumbered(&rows.Columns[at], random.Int64N([]int64{1 << 40, 20}[at%2]))
		}
	}
	return rows
}

// BenchmarkWrite sets the page assembly here beside parquet-go's own column writers.
func BenchmarkWrite(b *testing.B) {
	rows := churnRows(parquet.GroupRows)
	b.Run("tarn", func(b *testing.B) {
		for b.Loop() {
			w := parquet.NewWriter(io.Discard, rows.Schema, func(f batch.Field) string { return f.Name })
			require.NoError(b, w.WriteGroup(rows))
			_, err := w.Close()
			require.NoError(b, err)
		}
	})
	b.Run("parquet-go", func(b *testing.B) {
		group, values := pq.Group{}, make([]pq.Value, 4096)
		for at, field := range rows.Schema.Fields {
			node := map[bool]pq.Node{true: pq.Int(64), false: pq.String()}[field.Type.InWords()]
			group[fmt.Sprintf("c%02d", at)] = pq.Optional(pq.Encoded(node, []encoding.Encoding{&pq.Plain, &pq.RLEDictionary}[at%2]))
		}
		for b.Loop() {
			w := pq.NewWriter(io.Discard, pq.NewSchema("", group), pq.Compression(&pq.Snappy), pq.DataPageVersion(1))
			for at, writer := range w.ColumnWriters() {
				column := &rows.Columns[at]
				for start := 0; start < column.Len(); start += len(values) {
					for i := range values {
						if column.Type.InWords() {
							values[i] = pq.Int64Value(column.Words[start+i]).Level(0, 1, at)
						} else {
							values[i] = pq.ByteArrayValue(column.Bytes(start+i)).Level(0, 1, at)
						}
					}
					_, err := writer.WriteRowValues(values)
					require.NoError(b, err)
				}
			}
			require.NoError(b, w.Close())
		}
	})
}
