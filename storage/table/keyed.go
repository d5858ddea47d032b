package table

import (
	"fmt"
	"slices"

	"tarn/storage/batch"
)

func (a *applier) applyKeyed() error {
	a.rowKeys = newKeys()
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
	if err := a.fetchStored(); err != nil {
		return err
	}
	for row := range a.flags {
		a.keys.warm(a.rowKeys, row)
		if err := a.applyKeyedRow(row); err != nil {
			return err
		}
	}
	return nil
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
	case a.change.Unless != nil && a.change.Unless.changed(key):
		return nil
	}
	superseded := a.order.truncatedAfter(order) || (a.change.Rank >= CrossLanes && a.isOutranked(key, order))
	if op == batch.MoveOut {
		if err := a.keepMoved(key, order, superseded); err != nil {
			return err
		}
	}
	if superseded {
		return nil
	}
	for _, watch := range a.watches {
		if err := watch.note(key, a.change); err != nil {
			return err
		}
	}
	if op == batch.Upsert {
		return a.upsert(row, key, order)
	}
	if old, found := a.keys.follow(a.keys.Delete(key)); found {
		old.kill()
	}
	if a.change.Rank != Arrival {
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
	var earlier storedRow
	if len(a.change.MovedFrom) > 0 && a.change.MovedFrom[row] != nil {
		var err error
		if earlier, err = a.takeMoved(a.change.MovedFrom[row], order); err != nil {
			return err
		}
	}
	var place location
	whole := a.flags[row]&hasUnchanged == 0
	if whole {
		place = a.accept(row)
	} else {
		if earlier.rows == nil {
			earlier = a.storedRow(key)
		}
		if earlier.rows == nil {
			return a.refuseUnchanged(row, key)
		}
		place = a.acceptFilled(row, earlier)
	}
	packed, replaced, err := a.keys.Put(key, place.packed())
	if err != nil {
		return err
	}
	if old, found := a.keys.follow(packed, replaced); found {
		old.kill()
	}
	if !whole {
		return nil
	}
	return a.retireRejects(key, order)
}
