package delta

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/storage/batch"
)

func texts(kind batch.Kind, values ...string) batch.Column {
	c := batch.Column{Type: batch.Of(kind)}
	for _, value := range values {
		c.AppendString(value)
	}
	return c
}

func floats(kind batch.Kind, low, high float64) batch.Column {
	return words(batch.Of(kind), int64(math.Float64bits(low)), int64(math.Float64bits(high)))
}

func TestBoundsAsLogged(t *testing.T) {
	const microsPerDay = secondsPerDay * 1e6
	const id = "37d10da3-70a1-4730-bc58-3b44f9617505"
	nines, _ := new(big.Int).SetString(strings.Repeat("9", 38), 10)
	wide := batch.Column{Type: batch.DecimalOf(38, 1)}
	wide.AppendBigInt(new(big.Int).Neg(nines))
	wide.AppendBigInt(nines)
	a63, top := strings.Repeat("a", 63), strings.Repeat("\U0010FFFF", 20)
	for _, c := range []struct {
		bounds    batch.Column
		low, high string
	}{
		{words(batch.Of(batch.Int64), math.MinInt64, math.MaxInt64), "-9223372036854775808", "9223372036854775807"},
		{words(batch.Of(batch.Time), -1, 9e10), "-1", "90000000000"},
		{words(batch.DecimalOf(5, 3), -5, 12000), "-0.005", "12.000"},
		{wide, "-" + strings.Repeat("9", 37) + ".9", strings.Repeat("9", 37) + ".9"},
		{floats(batch.Float64, 0, math.Copysign(0, -1)), "-0.0", "0.0"},
		{floats(batch.Float32, float64(float32(0.1)), 1<<100), "0.10000000149011612", "1.2676506002282294e+30"},
		{floats(batch.Float64, 1, math.NaN()), "", ""},
		{floats(batch.Float64, math.Inf(-1), 1), "", ""},
		{words(batch.Of(batch.Date), firstDay, lastDay), `"0001-01-01"`, `"9999-12-31"`},
		{words(batch.Of(batch.Date), firstDay-1, lastDay+1), "", ""},
		{words(batch.Of(batch.TimestampTZ), -1, 1001), `"1969-12-31T23:59:59.999Z"`, `"1970-01-01T00:00:00.002Z"`},
		{words(batch.Of(batch.Timestamp), 1999, 2000), `"1970-01-01T00:00:00.001"`, `"1970-01-01T00:00:00.002"`},
		{words(batch.Of(batch.Timestamp), firstDay*microsPerDay-1, (lastDay+1)*microsPerDay-1), "", ""},
		{words(batch.Of(batch.TimestampTZ), math.MinInt64, math.MaxInt64), "", ""},
		{texts(batch.String, "", "a\"\x00"), `""`, `"a\"\u0000"`},
		{texts(batch.String, a63+"é", a63+"é"), `"` + a63 + `"`, `"` + a63[1:] + `b"`},
		{texts(batch.String, "\xff", "a"+top), "", `"b"`},
		{texts(batch.String, "a", top), `"a"`, ""},
		{texts(batch.UUID, id, id), `"` + id + `"`, `"` + id + `"`},
		{texts(batch.JSON, "1", "2"), "", ""},
		{texts(batch.Binary, "1", "2"), "", ""},
		{words(batch.Of(batch.Bool), 0, 1), "", ""},
	} {
		require.Equal(t, [2]string{c.low, c.high}, encodeBounds(c.bounds, c.bounds.Type), "%s", c.bounds.Type)
	}
}

func appendRandom(c *batch.Column, random *rand.Rand) {
	word := int64(random.Uint64()) >> random.IntN(64)
	switch c.Type.Kind {
	case batch.Float32:
		c.AppendFloat(float64(math.Float32frombits(random.Uint32())))
	case batch.Decimal:
		value := new(big.Int).Mul(big.NewInt(word), big.NewInt(random.Int64()))
		c.AppendBigInt(value.Rem(value, powerOfTen(c.Type.Precision)))
	case batch.String:
		letters := []rune("\x00a\"\\\x7fé\u07ff\ud7ff\ufffd\uffff\U0010FFFF")
		for range random.IntN(50) {
			c.Data = append(c.Data, string(letters[random.IntN(len(letters))])...)
		}
		c.EndBytes()
	default:
		c.AppendWord(word)
	}
}

func TestParsedBoundsHoldTheValue(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for _, kind := range []batch.Type{
		batch.Of(batch.Int64), batch.Of(batch.Float32), batch.Of(batch.Float64), batch.Of(batch.Date), batch.Of(batch.Time),
		batch.Of(batch.Timestamp), batch.Of(batch.TimestampTZ), batch.Of(batch.String),
		batch.DecimalOf(4, 4), batch.DecimalOf(18, 0), batch.DecimalOf(38, 12),
	} {
		schema := &batch.Schema{Fields: []batch.Field{{ID: 5, Name: `a."b"`, Type: kind}}}
		rounds, bounded := scale(500, 100_000), 0
		for range rounds {
			value := batch.Column{Type: kind}
			appendRandom(&value, random)
			value.AppendCell(&value, 0)
			text := encodeStats(batch.Stats{Rows: 3, Columns: map[int32]batch.ColumnStats{5: {Nulls: 2, Bounds: value}}}, schema) + tightEnding
			require.True(t, json.Valid([]byte(text)), text)
			stats, err := newStatsDecoder(schema).decode(text)
			require.NoError(t, err)
			column, key := stats.Columns[5], value.AppendKey(nil, 0)
			require.EqualValues(t, 2, column.Nulls)
			require.True(t, column.MayHold(key, key), text)
			if column.Bounds.States[lower] == batch.Present && column.Bounds.States[upper] == batch.Present {
				bounded++
			}
		}
		require.Greater(t, bounded, rounds/4, "%s", kind)
	}
}

func TestDoubtfulBoundsAreDropped(t *testing.T) {
	stats, err := newStatsDecoder(everyType()).decode(`{"maxValues":{"uuid":"37d10da3-70a1-4730-bc58-3b44f961","int8":"x","date":null},
		"minValues":{"uuid":"37d10da3-70a1-4730-bc58-3b44f961","decimal":1e3,"json":"{","other":1,"int8":-3},
		"nullCount":{"uuid":0,"decimal":0,"int8":1,"date":0,"json":0},"numRecords":4}`)
	require.NoError(t, err)
	require.Len(t, stats.Columns, 5)
	for _, column := range stats.Columns {
		want := []batch.State{batch.Null, batch.Null}
		if column.Bounds.Type.Kind == batch.Int8 {
			want[lower] = batch.Present
		}
		require.Equal(t, want, column.Bounds.States)
	}
	_, err = newStatsDecoder(everyType()).decode(`{}`)
	require.ErrorContains(t, err, "row count")
}

func TestStatsCoverTheKeyAndLeadingColumns(t *testing.T) {
	schema, stats := &batch.Schema{Key: []int{38}}, batch.Stats{Rows: 2, Columns: map[int32]batch.ColumnStats{}}
	for id := int32(1); id <= 40; id++ {
		schema.Fields = append(schema.Fields, batch.Field{ID: id, Name: fmt.Sprint("c ", id), Type: batch.Of(batch.Int32)})
		stats.Columns[id] = batch.ColumnStats{Bounds: words(batch.Of(batch.Int32), 1, 2)}
	}
	f := newFixture(t, &batch.Schema{Fields: schema.Fields[:1]})
	s := f.commit(Commit{Metadata: &Metadata{Schema: schema}, Add: []*File{{Path: "a.parquet", Stats: stats}}})
	require.Len(t, s.Files[0].Stats.Columns, statsColumns+1)
	require.Equal(t, stats.Columns[39], s.Files[0].Stats.Columns[39])
	tight := s.Files[0].logged.Stats
	require.Contains(t, tight, `"col-39":2`)
	s = f.commit(f.deleting(s.Files, 0))
	require.Equal(t, strings.Replace(tight, `"tightBounds":true`, `"tightBounds":false`, 1), s.Files[0].logged.Stats)
}

func TestBoundsFollowTheirColumnsType(t *testing.T) {
	const id = "37d10da3-70a1-4730-bc58-3b44f9617505"
	schema := func(a, b batch.Kind) *batch.Schema {
		return &batch.Schema{Fields: []batch.Field{{ID: 1, Name: "a", Type: batch.Of(a)}, {ID: 2, Name: "b", Type: batch.Of(b)}}}
	}
	f := newFixture(t, schema(batch.UUID, batch.Unknown))
	f.commit(Commit{Add: []*File{{Path: "a.parquet", Stats: batch.Stats{Rows: 1, Columns: map[int32]batch.ColumnStats{
		1: {Bounds: texts(batch.UUID, id, id)}, 2: {Nulls: 1},
	}}}}})
	s := f.commit(Commit{Metadata: &Metadata{Schema: schema(batch.String, batch.Int32)}})
	require.Equal(t, texts(batch.String, id, id), s.Files[0].Stats.Columns[1].Bounds)
	require.Equal(t, batch.Int32, s.Files[0].Stats.Columns[2].Bounds.Type.Kind)
	requireSame(t, s, f.reopen().State())
}
