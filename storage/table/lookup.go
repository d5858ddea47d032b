package table

import (
	"context"
	"errors"
	"math"
	"slices"

	"tarn/storage/batch"
)

// Lookup returns the live rows that have the keys of the given ones, in their order, with every
// change applied so far. Each key must have one. Rows too large to hold at once are left off the end.
func (w *Writer) Lookup(ctx context.Context, rows *batch.Batch) (*batch.Batch, error) {
	w.table.mu.Lock()
	defer w.table.mu.Unlock()
	if w.err != nil {
		return nil, w.err
	}
	a := &applier{Writer: w, ctx: ctx, change: &Change{}, rowKeys: newKeys()}
	encodeKeys(a.rowKeys, rows, w.schema.Key)
	if err := w.readyKeys(ctx, rows, a.rowKeys); err != nil {
		return nil, w.abortLocked(err) // the index may be half built
	}
	for count := rows.Len(); ; count = max(1, count/4) {
		if found, err := a.lookUp(count); !errors.Is(err, errStoredTooLarge) {
			return found, err
		}
	}
}

func (a *applier) lookUp(count int) (*batch.Batch, error) {
	places, inFiles := make([]location, count), map[*segment][]uint32{}
	for row := range places {
		at, found := a.keys.find(a.rowKeys.Bytes(row))
		if !found {
			return nil, errors.New("a key that was looked up has no row")
		}
		if places[row] = at; at.segment.file != nil {
			inFiles[at.segment] = append(inFiles[at.segment], at.row)
		}
	}
	limit := a.bufferLimit()
	if count == 1 {
		limit = math.MaxInt64
	}
	a.stored = storedRows{rows: batch.New(a.schema), at: map[location]int{}}
	for s, rows := range inFiles {
		slices.Sort(rows)
		if err := a.fetchRows(s, slices.Compact(rows), a.schema.AllColumns(), limit); err != nil {
			return nil, err
		}
	}
	found := batch.New(a.schema)
	for _, at := range places {
		stored := a.rowAt(at)
		for i := range found.Columns {
			found.Columns[i].AppendCell(&stored.rows.Columns[i], stored.row)
		}
	}
	return found, nil
}
