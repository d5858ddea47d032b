package delta

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-faster/jx"

	"tarn/storage/batch"
)

// statsColumns is how many leading columns have statistics, besides the key's. It is Spark's number.
const statsColumns = 32

// Statistics end in one of these, so that a new DV needs no new encoding.
const (
	tightEnding = `"tightBounds":true}`
	looseEnding = `"tightBounds":false}`
)

// statsBody returns statistics without their ending, and whether they had one.
func statsBody(stats string) (string, bool) {
	if body, ok := strings.CutSuffix(stats, looseEnding); ok {
		return body, true
	}
	return strings.CutSuffix(stats, tightEnding)
}

// encodeStats returns the body of a file's statistics.
func encodeStats(stats batch.Stats, schema *batch.Schema) string {
	var sides [2][]string
	var nulls []string
	for at, f := range schema.Fields {
		column, known := stats.Columns[f.ID]
		if !known || (at >= statsColumns && !slices.Contains(schema.Key, at)) {
			continue
		}
		name := quote(PhysicalName(f)) + ":"
		nulls = append(nulls, name+strconv.FormatInt(column.Nulls, 10))
		for side, bound := range encodeBounds(column.Bounds, f.Type) {
			if bound != "" {
				sides[side] = append(sides[side], name+bound)
			}
		}
	}
	return fmt.Sprintf(`{"numRecords":%d,"minValues":{%s},"maxValues":{%s},"nullCount":{%s},`, stats.Rows,
		strings.Join(sides[lower], ","), strings.Join(sides[upper], ","), strings.Join(nulls, ","))
}

func quote(text string) string {
	var w jx.Writer
	w.Str(text)
	return string(w.Buf)
}

// statsDecoder parses the statistics of one schema's files.
type statsDecoder map[string]batch.Field // by physical name

func newStatsDecoder(schema *batch.Schema) statsDecoder {
	fields := make(statsDecoder, len(schema.Fields))
	for _, f := range schema.Fields {
		fields[PhysicalName(f)] = f
	}
	return fields
}

func (fields statsDecoder) decode(text string) (batch.Stats, error) {
	stats := batch.Stats{Rows: -1, Columns: map[int32]batch.ColumnStats{}}
	var sides [2]jx.Raw
	err := jx.DecodeBytes([]byte(text)).ObjBytes(func(d *jx.Decoder, key []byte) (err error) {
		switch string(key) {
		case "numRecords":
			stats.Rows, err = d.Int64()
		case "minValues":
			sides[lower], err = d.Raw()
		case "maxValues":
			sides[upper], err = d.Raw()
		case "nullCount":
			var counts jx.Raw
			if counts, err = d.Raw(); err != nil {
				return err
			}
			return fields.each(counts, func(f batch.Field, value jx.Raw) {
				if nulls, err := strconv.ParseInt(string(value), 10, 64); err == nil {
					stats.Columns[f.ID] = batch.ColumnStats{Nulls: nulls, Bounds: batch.Column{Type: f.Type}}
				}
			})
		default:
			err = d.Skip()
		}
		return err
	})
	for side := 0; side < len(sides) && err == nil; side++ {
		err = fields.each(sides[side], func(f batch.Field, value jx.Raw) {
			if column, ok := stats.Columns[f.ID]; ok && column.Bounds.Len() == side {
				appendBound(&column.Bounds, value, side)
				stats.Columns[f.ID] = column
			}
		})
		for id, column := range stats.Columns {
			if column.Bounds.Len() == side {
				column.Bounds.AppendNull()
				stats.Columns[id] = column
			}
		}
	}
	if err == nil && (stats.Rows < 0 || stats.Rows > math.MaxUint32) {
		err = errors.New("the row count is missing or out of range")
	}
	return stats, err
}

// each visits the members of a JSON object that are columns of the schema.
func (fields statsDecoder) each(object jx.Raw, visit func(batch.Field, jx.Raw)) error {
	if object.Type() != jx.Object {
		return nil
	}
	return jx.DecodeBytes(object).ObjBytes(func(d *jx.Decoder, name []byte) error {
		f, known := fields[string(name)]
		value, err := d.Raw()
		if known && err == nil {
			visit(f, value)
		}
		return err
	})
}
