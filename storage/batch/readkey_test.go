package batch_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/storage/batch"
)

func TestAKeyIsReadBackAsItsCells(t *testing.T) {
	rows := batch.New(&batch.Schema{Fields: []batch.Field{
		{Type: batch.Of(batch.Int32)}, {Type: batch.Of(batch.Float64)}, {Type: batch.Of(batch.Float64)}, {Type: batch.DecimalOf(30, 2)},
		{Type: batch.Of(batch.UUID)}, {Type: batch.Of(batch.Binary)}, {Type: batch.Of(batch.String)},
	}})
	rows.Columns[0].AppendWord(-7)
	rows.Columns[1].AppendFloat(-1.5)
	rows.Columns[2].AppendFloat(math.Inf(1))
	rows.Columns[3].AppendInt128(-2, 5)
	rows.Columns[4].AppendString("00112233-4455-6677-8899-aabbccddeeff")
	rows.Columns[5].AppendBytes([]byte{0, 1, 0, 0xFF, 0})
	rows.Columns[6].AppendNull()
	columns := []int{0, 1, 2, 3, 4, 5, 6}
	key := rows.AppendNullableKey(nil, columns, 0)

	read := batch.New(rows.Schema)
	rest, ok := read.ReadNullableKey(append(key, 9), columns)
	require.True(t, ok)
	require.Equal(t, []byte{9}, rest)
	require.Equal(t, rows, read)
	for cut := range key {
		_, ok := batch.New(rows.Schema).ReadNullableKey(key[:cut], columns)
		require.False(t, ok, cut)
	}
}
