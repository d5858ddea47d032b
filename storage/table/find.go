package table

import (
	"context"
	"errors"
	"math"
	"slices"

	"tarn/storage/batch"
)

// Cells is one row of a batch. Its Rows is nil where there is no such row.
type Cells struct {
	Rows *batch.Batch
	Row  int
}

// Held is what a table knows of a key.
type Held struct {
	// Cells is the key's live row. Only the columns that were asked for can be read.
	Cells
	// Order is that row's, or else the order of the key's remembered delete.
	Order batch.Order
	// Deleted says that there is no row, and a delete is remembered.
	Deleted bool
	// Moved is the row that had the old key, where one was given.
	Moved Cells
}

// ErrTooLarge means that the rows asked for do not fit in memory together. One row always does.
var ErrTooLarge = errStoredTooLarge

// Find returns what the table holds, with every change applied so far, for the key of each
// row. movedFrom is as in a Change. A row that lacks its key finds nothing.
func (w *Writer) Find(ctx context.Context, rows *batch.Batch, movedFrom map[int][]byte, columns []int) ([]Held, error) {
	w.table.mu.Lock()
	defer w.table.mu.Unlock()
	if w.err != nil {
		return nil, w.err
	}
	a := &applier{Writer: w, ctx: ctx, change: &Change{Rank: Lanes, MovedFrom: movedFrom}, rows: rows.Conform(w.schema), rowKeys: newKeys()}
	held, err := a.find(columns)
	if err != nil && !errors.Is(err, ErrTooLarge) {
		return nil, w.abortLocked(err) // an index may be half built
	}
	return held, err
}

func (a *applier) find(columns []int) ([]Held, error) {
	count := a.rows.Len()
	for row := range count {
		if !slices.ContainsFunc(a.schema.Key, func(at int) bool { return a.rows.Columns[at].States[row] != batch.Present }) {
			a.rowKeys.Data = a.rows.AppendKey(a.rowKeys.Data, a.schema.Key, row)
		}
		a.rowKeys.EndBytes()
	}
	if err := a.readyKeys(a.ctx, a.rows, a.rowKeys); err != nil {
		return nil, err
	}
	if err := a.ledgers.deletes.load(a.ctx); err != nil {
		return nil, err
	}
	held, own, moved := make([]Held, count), make([]location, count), map[int]location{}
	for row := range count {
		a.keys.warm(a.rowKeys, row)
		if key := a.rowKeys.Bytes(row); len(key) > 0 {
			var live bool
			if own[row], live = a.keys.find(key); !live {
				_, order, deleted := a.ledgers.deletes.get(key)
				own[row], held[row].Order, held[row].Deleted = location{}, order, deleted
			}
		}
	}
	for row, oldKey := range a.change.MovedFrom {
		var err error
		if held[row].Moved, moved[row], err = a.findMoved(oldKey, a.rows.Order(row)); err != nil {
			return nil, err
		}
	}
	cellsAt, err := a.fetchAll(own, moved, columns)
	if err != nil {
		return nil, err
	}
	for row, at := range own {
		if at.segment != nil {
			held[row].Cells = cellsAt(at)
			held[row].Order = held[row].Rows.Order(held[row].Row)
		}
		if at := moved[row]; at.segment != nil {
			held[row].Moved = cellsAt(at)
		}
	}
	return held, nil
}

// findMoved returns the row that had an old key, or where it still is if its MoveOut has not come.
func (a *applier) findMoved(oldKey []byte, order batch.Order) (Cells, location, error) {
	if err := a.ledgers.moves.load(a.ctx); err != nil {
		return Cells{}, location{}, err
	}
	if value, _, kept := a.ledgers.moves.get(moveKey(oldKey, order)); kept {
		old, err := decodeMoved(value, a.schema)
		return Cells{Rows: old.rows}, location{}, err
	}
	if err := a.completeKeys(a.ctx); err != nil {
		return Cells{}, location{}, err
	}
	if at, live := a.keys.find(oldKey); live {
		return Cells{}, at, nil
	}
	return Cells{}, location{}, nil
}

// fetchAll reads those of some rows that are in files, and returns how to reach any of them without the lock.
func (a *applier) fetchAll(own []location, moved map[int]location, columns []int) (func(location) Cells, error) {
	inFiles, buffers := map[*segment][]uint32{}, map[*segment]*batch.Batch{}
	want := func(at location) {
		switch s := at.segment; {
		case s == nil:
		case s.file != nil:
			inFiles[s] = append(inFiles[s], at.row)
		case buffers[s] == nil:
			buffers[s] = s.rows.Conform(a.schema).View()
		}
	}
	for row, at := range own {
		want(at)
		want(moved[row])
	}
	limit := a.bufferLimit()
	if len(own) == 1 {
		limit = math.MaxInt64
	}
	a.stored = storedRows{rows: batch.New(a.schema), at: map[location]int{}}
	for s, rows := range inFiles {
		slices.Sort(rows)
		if err := a.fetchRows(s, slices.Compact(rows), columns, limit); err != nil {
			return nil, err
		}
	}
	return func(at location) Cells {
		if buffer := buffers[at.segment]; buffer != nil {
			return Cells{buffer, int(at.row)}
		}
		return Cells{a.stored.rows, a.stored.at[at]}
	}, nil
}

// Truncated returns the order of the last truncate that had a position.
func (w *Writer) Truncated() batch.Order {
	w.table.mu.Lock()
	defer w.table.mu.Unlock()
	return w.order.Truncated
}
