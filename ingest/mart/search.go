package mart

import (
	"bytes"

	"tarn/storage/batch"
	"tarn/storage/parquet"
	"tarn/storage/table"
)

// keysSampled bounds the work of an estimate, which it can only lower.
const keysSampled = 512

// rowsNear estimates how many rows are in the row groups that hold one of some keys. It takes each file to be sorted by the field.
// Where one is not, a few keys cost more than that, but many still come out as the whole file.
func rowsNear(snapshot *table.Snapshot, field batch.Field, keys *batch.Column) (rows int64) {
	var sample [][]byte
	for row := 0; row < keys.Len(); row += 1 + keys.Len()/keysSampled {
		if keys.States[row] == batch.Present {
			sample = append(sample, keys.AppendKey(nil, row))
		}
	}
	for _, part := range snapshot.Parts {
		bounds := part.Stats.Columns[field.ID].Bounds
		if bounds.Len() < 2 || bounds.States[0] != batch.Present || bounds.States[1] != batch.Present {
			continue
		}
		low, high := bounds.AppendKey(nil, 0), bounds.AppendKey(nil, 1)
		groups := 1 + part.Stats.Rows/parquet.GroupRows
		held := map[int64]bool{}
		for _, key := range sample {
			if bytes.Compare(low, key) <= 0 && bytes.Compare(key, high) <= 0 {
				held[min(groups-1, int64(float64(groups)*placeBetween(low, high, key)))] = true
			}
		}
		rows += part.Stats.Rows * int64(len(held)) / groups
	}
	return rows
}

// placeBetween returns from 0 to 1 for a key from low to high.
func placeBetween(low, high, key []byte) float64 {
	shared := 0
	for shared < min(len(low), len(high)) && low[shared] == high[shared] {
		shared++
	}
	number := func(of []byte) uint64 { return batch.StartOf(of[shared:]) }
	return float64(number(key)-number(low)) / float64(max(1, number(high)-number(low)))
}
