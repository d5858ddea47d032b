package batch_test

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/storage/batch"
)

func TestKeysCompareAsTheirValuesAndAreNeverPrefixes(t *testing.T) {
	rows := batch.New(&batch.Schema{Fields: []batch.Field{
		{Type: batch.Of(batch.Binary)}, {Type: batch.Of(batch.Int64)}, {Type: batch.Of(batch.Float64)}, {Type: batch.DecimalOf(38, 0)},
	}})
	texts := [][]byte{{}, {0}, {0, 0}, {0, 1}, {0, 0xFF}, {1}, {1, 0}, {0xFF}}
	integers := []int64{math.MinInt64, -1, 0, 1, math.MaxInt64}
	floats := []float64{math.Inf(-1), -1.5, 0, math.SmallestNonzeroFloat64, math.Inf(1), math.NaN()}
	for _, text := range texts {
		for _, integer := range integers {
			for _, float := range floats {
				for _, wide := range integers {
					rows.Columns[0].AppendBytes(text)
					rows.Columns[1].AppendWord(integer)
					rows.Columns[2].AppendFloat(float)
					rows.Columns[3].AppendBigInt(new(big.Int).Lsh(big.NewInt(wide), 40))
				}
			}
		}
	}
	all := []int{0, 1, 2, 3}
	for row := 1; row < rows.Len(); row++ {
		before, key := rows.AppendKey(nil, all, row-1), rows.AppendKey(nil, all, row)
		require.Negative(t, bytes.Compare(before, key), "row %d", row)
		require.False(t, bytes.HasPrefix(key, before))
	}
}

func TestBothZerosAreOneKey(t *testing.T) {
	zeros := batch.Column{Type: batch.Of(batch.Float64)}
	zeros.AppendFloat(0)
	zeros.AppendFloat(math.Copysign(0, -1))
	require.Equal(t, zeros.AppendKey(nil, 0), zeros.AppendKey(nil, 1))
}

func TestWideningKeepsValues(t *testing.T) {
	column := batch.Column{Type: batch.DecimalOf(18, 2)}
	column.AppendWord(-999999999999999999)
	column.AppendNull()
	widened := column.Widen(batch.DecimalOf(30, 5))
	require.Equal(t, "-999999999999999999000", widened.BigInt(0).String())
	require.Equal(t, batch.Null, widened.States[1])

	for from, to := range map[batch.Type]batch.Type{
		batch.Of(batch.Int64): batch.Of(batch.Float64), batch.DecimalOf(10, 2): batch.DecimalOf(10, 3),
		batch.Of(batch.Int32): batch.DecimalOf(9, 0), batch.Of(batch.String): batch.Of(batch.JSON),
	} {
		require.False(t, from.WidensTo(to), "%s to %s", from, to)
	}
}

func TestTypesRoundTripThroughTheirNames(t *testing.T) {
	for kind := batch.Unknown; kind <= batch.Binary; kind++ {
		want := batch.Of(kind)
		if kind == batch.Decimal {
			want = batch.DecimalOf(38, 9)
		}
		got, err := batch.ParseType(want.String())
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	_, err := batch.ParseType("decimal(39,0)")
	require.Error(t, err)
}

func TestAppendRowsKeepsTheOrderOfRunsAndStrays(t *testing.T) {
	schema := &batch.Schema{Fields: []batch.Field{{Name: "name", Type: batch.Of(batch.String)}}}
	from, to := batch.New(schema), batch.New(schema)
	for row := range 200 {
		from.Columns[0].AppendBytes(fmt.Append(nil, row))
	}
	var rows []uint32
	for _, run := range [][2]uint32{{100, 150}, {0, 40}, {199, 200}, {40, 100}} {
		for row := run[0]; row < run[1]; row++ {
			rows = append(rows, row)
		}
	}
	to.AppendRows(from, rows)
	require.Equal(t, len(rows), to.Len())
	for i, row := range rows {
		require.Equal(t, fmt.Sprint(row), string(to.Columns[0].Bytes(i)))
	}
}
