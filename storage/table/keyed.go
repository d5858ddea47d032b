package table

import (
	"errors"
	"fmt"
	"slices"

	"tarn/storage/batch"
)

func (a *applier) applyKeyed() error {
	if a.change.NewKeys && len(a.watches) == 0 && a.ledgers.rejects.latest.Len() == 0 && slices.Max(a.flags) == 0 {
		a.dropKeys() // it comes back on demand, with these keys too
		for row := range a.flags {
			a.accept(row)
		}
		return nil
	}
	a.rowKeys, a.replaced = newKeys(), make([]uint64, 0, a.rows.Len())
	a.rowKeys.Reserve(a.rows.Len(), 8*a.rows.Len())
	for row, flags := range a.flags {
		if flags&lacksKey == 0 {
			a.rowKeys.Data = a.rows.AppendKey(a.rowKeys.Data, a.schema.Key, row)
		}
		a.rowKeys.EndBytes()
	}
	if err := a.readyKeys(a.ctx, a.rows, a.rowKeys); err != nil {
		return err
	}
	a.markAbsent()
	a.yieldCells()
	// A small change can keep any amount of large values, so it may have to go a part at a time.
	for start, count := 0, a.rows.Len(); start < a.rows.Len(); {
		end := min(start+count, a.rows.Len())
		err := a.fetchStored(start, end)
		if errors.Is(err, errStoredTooLarge) {
			count = max(1, (end-start)/4)
			continue
		} else if err != nil {
			return err
		}
		if start, err = a.applyFetched(start, end); err != nil {
			return err
		}
	}
	return nil
}

// applyFetched applies rows up to end, or until stored cells fill the buffer. It returns the next row.
func (a *applier) applyFetched(start, end int) (int, error) {
	limit := a.bufferLimit()
	for row := start; row < end; row++ {
		a.keys.warm(a.rowKeys, row)
		if err := a.takeRejects(row); err != nil {
			return 0, err
		}
		if err := a.applyKeyedRow(row); err != nil {
			return 0, err
		}
		if a.keptBytes > limit {
			a.catchUp()
			a.keptBytes = 0
			return row + 1, a.stageMidChange(a.ctx)
		}
	}
	a.catchUp()
	return end, nil
}

func (a *applier) applyKeyedRow(row int) error {
	op, key, order := a.rows.Op(row), a.rowKeys.Bytes(row), a.rows.Order(row)
	switch {
	case op == batch.Truncate:
		return a.truncate(order)
	case a.flags[row]&lacksKey != 0:
		name := a.firstColumn(row, func(at int, state batch.State) bool {
			return state != batch.Present && slices.Contains(a.schema.Key, at)
		})
		return a.refuse(row, nil, fmt.Sprintf("key column %q has no value", name))
	case a.change.Unless.yields(key, op):
		return nil
	}
	truncated := a.order.truncatedAfter(order)
	superseded := truncated || (a.change.Rank >= CrossLanes && a.isOutranked(key, order))
	if op == batch.MoveOut {
		if err := a.keepMoved(key, order, superseded); err != nil {
			return err
		}
	}
	if superseded {
		if op == batch.Upsert && !truncated && a.change.Rank == CrossLanes {
			return a.supplyInherited(row, key)
		}
		return nil
	}
	if err := a.noteChange(row, key); err != nil {
		return err
	}
	if op == batch.Upsert {
		return a.upsert(row, key, order)
	}
	if old, found := a.keys.Delete(key); found {
		a.replaced = append(a.replaced, old)
	}
	// A reject whose key was not read may be this row's, and must not bring it back when it is tried again.
	if a.change.Rank != Arrival || a.ledgers.rejects.latest.Len() > 0 {
		if err := a.ledgers.deletes.put(key, []byte{}, order, a.millis); err != nil {
			return err
		}
	}
	return a.retireRejects(key, order)
}

func (a *applier) upsert(row int, key []byte, order batch.Order) error {
	if a.flags[row]&lacksRequired != 0 {
		return a.refuseNull(row, key)
	}
	if taken := a.change.Taken; taken != nil {
		if _, found := a.keys.find(key); found {
			if replace, err := taken(row); !replace {
				return err
			}
		}
	}
	var earlier storedRow
	if len(a.change.MovedFrom) > 0 && a.change.MovedFrom[row] != nil {
		var err error
		if earlier, err = a.takeMoved(a.change.MovedFrom[row], order); err != nil {
			return err
		}
	}
	if a.flags[row]&hasUnchanged == 0 {
		return a.upsertWhole(key, a.accept(row), order)
	}
	whole := a.flags[row]&onlyAbsent != 0
	if earlier.rows == nil {
		if earlier = a.storedRow(key); earlier.rows == nil && whole {
			return a.upsertFirst(row, key, order)
		} else if earlier.rows == nil {
			return a.refuseUnchanged(row, key)
		}
		if err := a.noteInherited(row, key, earlier); err != nil {
			return err
		}
	}
	place := a.acceptMixed(row, earlier, order, func(at int) bool { return a.rows.Columns[at].States[row] != batch.Unchanged })
	if whole {
		return a.upsertWhole(key, place, order)
	}
	return a.replace(key, place)
}

// upsertWhole is replace for a row that has all of its source's values, and so supersedes its key's rejects.
func (a *applier) upsertWhole(key []byte, place location, order batch.Order) error {
	if err := a.replace(key, place); err != nil {
		return err
	}
	return a.retireRejects(key, order)
}

// replace makes the row at place the key's live one.
func (a *applier) replace(key []byte, place location) error {
	old, found, err := a.keys.Put(key, place.packed())
	if found {
		a.replaced = append(a.replaced, old)
	}
	return err
}
