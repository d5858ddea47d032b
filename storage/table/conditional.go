package table

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"tarn/storage/batch"
)

// An upsert with unchanged cells replaces only part of a row. A change that is conditional on a
// watch therefore still supplies the cells that no newer change has set, and yields the others.

// yieldCells marks as unchanged the cells of a conditional change that newer changes have set.
func (a *applier) yieldCells() {
	watch := a.change.Unless
	if watch == nil || len(watch.kept) == 1 || watch.isOvertaken() {
		return
	}
	a.rows.Columns = slices.Clone(a.rows.Columns) // the caller's stay as they are
	for at := range a.rows.Columns {
		a.rows.Columns[at].States = slices.Clone(a.rows.Columns[at].States)
	}
	for row, flags := range a.flags {
		if flags&lacksKey != 0 || a.rows.Op(row) != batch.Upsert {
			continue
		}
		key := a.rowKeys.Bytes(row)
		kept := watch.markOf(key).kept()
		if _, found := a.keys.find(key); kept == 0 || !found {
			continue
		}
		for at := range a.rows.Columns {
			if watch.kept[kept][at] == 0 && !slices.Contains(a.schema.Key, at) {
				a.rows.Columns[at].States[row] = batch.Unchanged
				a.flags[row] |= hasUnchanged
			}
		}
	}
}

// watchKeyless is yields and noteChange for a table without a key, where equal rows count as one key.
func (a *applier) watchKeyless(row int) (yields bool, err error) {
	if (len(a.watches) == 0 && a.change.Unless == nil) || a.rows.Op(row) == batch.Truncate {
		return false, nil
	}
	identity := AppendIdentity(nil, a.rows, row)
	if a.change.Unless.yields(identity, a.rows.Op(row)) {
		return true, nil
	}
	return false, a.noteChange(row, identity)
}

// CellsEqual compares two cells of one type.
type CellsEqual func(a *batch.Column, i int, b *batch.Column, j int) bool

// Outstanding takes rows that differed from the watch's snapshot, all to be upserted or all to be deleted,
// and returns those that newer changes have not made needless. It fails with ErrOvertaken.
func (watch *Watch) Outstanding(ctx context.Context, rows *batch.Batch, op batch.Op, equal CellsEqual) ([]uint32, error) {
	w := watch.writer
	w.table.mu.Lock()
	defer w.table.mu.Unlock()
	if watch.isOvertaken() {
		return nil, ErrOvertaken
	}
	var outstanding, patched []uint32
	var identity []byte
	for row := range rows.Len() {
		identity = AppendIdentity(identity[:0], rows, row)
		switch {
		case watch.markOf(identity)&touched == 0:
			outstanding = append(outstanding, uint32(row))
		case !watch.yields(identity, op):
			patched = append(patched, uint32(row))
		}
	}
	if len(patched) == 0 {
		return outstanding, nil
	}
	stale, err := watch.staleAmong(ctx, rows, patched, equal)
	outstanding = append(outstanding, stale...)
	slices.Sort(outstanding)
	return outstanding, err
}

// staleAmong returns the patched rows that the table lacks, or holds with other values in the cells that were kept.
func (watch *Watch) staleAmong(ctx context.Context, rows *batch.Batch, patched []uint32, equal CellsEqual) (stale []uint32, err error) {
	w, keys := watch.writer, newKeys()
	encodeKeys(keys, rows, w.schema.Key)
	if err := w.readyKeys(context.WithoutCancel(ctx), rows, keys); err != nil {
		return nil, w.abortLocked(err) // the index may be half built
	}
	patched = slices.DeleteFunc(patched, func(row uint32) bool {
		_, found := w.keys.find(keys.Bytes(int(row)))
		if !found {
			stale = append(stale, row)
		}
		return !found
	})
	for count := len(patched); len(patched) > 0; count = min(count, len(patched)) {
		a := &applier{Writer: w, ctx: ctx, change: &Change{}, rowKeys: newKeys()}
		a.rowKeys.AppendRows(keys, patched[:count])
		stored, err := a.lookUp(count)
		if errors.Is(err, errStoredTooLarge) {
			count = max(1, count/4)
			continue
		} else if err != nil {
			return nil, err
		}
		for i, row := range patched[:count] {
			for at, kept := range []byte(watch.kept[watch.markOf(a.rowKeys.Bytes(i)).kept()]) {
				if cells := &rows.Columns[at]; kept != 0 && cells.States[row] != batch.Unchanged && !equal(cells, int(row), &stored.Columns[at], i) {
					stale = append(stale, row)
					break
				}
			}
		}
		patched = patched[count:]
	}
	return stale, nil
}

// IsRejected reports whether a key has an open reject.
func (watch *Watch) IsRejected(ctx context.Context, key []byte) (bool, error) {
	w := watch.writer
	w.table.mu.Lock()
	defer w.table.mu.Unlock()
	if err := watch.loadRejects(ctx); err != nil {
		return false, err
	}
	_, _, open := w.ledgers.rejects.get(key)
	return open, nil
}

func (watch *Watch) loadRejects(ctx context.Context) error {
	if watch.isOvertaken() {
		return ErrOvertaken
	}
	if err := watch.writer.ledgers.rejects.load(context.WithoutCancel(ctx)); err != nil {
		return watch.writer.abortLocked(err)
	}
	return nil
}

// RetireRejects closes the rejects from before the watch, but for those that name no row and those
// that keep chooses. It is for whoever has made every row right. It returns how many it closed.
func (watch *Watch) RetireRejects(ctx context.Context, keep func(key []byte) bool) (retired int, err error) {
	w := watch.writer
	err = w.unheld(ctx, func() error {
		w.table.mu.Lock()
		defer w.table.mu.Unlock()
		if err := watch.loadRejects(ctx); err != nil || w.ledgers.rejects.latest.Len() == 0 {
			return err
		}
		rejects, millis := w.ledgers.rejects, w.table.env.Now().UnixMilli()
		err := rejects.each(ctx, func(entries *batch.Batch, row int) error {
			key := slices.Clone(entries.Columns[entryKey].Bytes(row))
			if _, _, open := rejects.get(key); !open || bytes.HasPrefix(key, Reject{}.ledgerKey()) || watch.rejectedSince(key) || keep(key) {
				return nil
			}
			retired++
			return rejects.retire(key, millis)
		})
		if err != nil {
			return w.abortLocked(err)
		}
		w.step += uint64(min(retired, 1))
		w.uncommitted.Add(4 * w.ledgers.count())
		return nil
	})
	return retired, err
}
