package table

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"tarn/storage/batch"
)

// When a key has changed lane, a row can take its Unchanged cells from a stored row while a
// change between the two is still on its way. The inherits ledger says where each such cell
// came from, so that the late change, though it loses, can still supply them.

// inherited maps a field id to the order of the change that the cell's value is from.
type inherited map[int32]batch.Order

// inheritedBy returns what the stored row of a key inherited, or nil.
func (a *applier) inheritedBy(key []byte, stored batch.Order) (cells inherited, err error) {
	value, order, found := a.ledgers.inherits.get(key)
	if !found || !bytes.Equal(order, stored) {
		return nil, nil
	}
	if err := json.Unmarshal(value, &cells); err != nil {
		return nil, fmt.Errorf("an inherited row of %s is damaged: %w", a.table.root, err)
	}
	return cells, nil
}

func (a *applier) putInherited(key []byte, cells inherited, order batch.Order) error {
	value, err := json.Marshal(cells)
	if err != nil {
		return err
	}
	return a.ledgers.inherits.put(key, value, order, a.millis)
}

// noteInherited records the cells that a row takes, directly or not, from another lane.
func (a *applier) noteInherited(row int, key []byte, earlier storedRow) error {
	if a.change.Rank != Lanes && a.change.Rank != CrossLanes {
		return nil
	}
	order, from := a.rows.Order(row), earlier.rows.Order(earlier.row)
	before, err := a.inheritedBy(key, from)
	if err != nil || (before == nil && from.Lane() == order.Lane()) {
		return err
	}
	cells := inherited{}
	for at, field := range a.schema.Fields {
		if a.rows.Columns[at].States[row] != batch.Unchanged {
			continue
		}
		if origin, again := before[field.ID]; again {
			cells[field.ID] = origin
		} else if from.Lane() != order.Lane() {
			cells[field.ID] = from
		}
	}
	return a.putInherited(key, cells, order)
}

// supplyInherited gives a stored row the cells that it should have inherited from an upsert that came late.
func (a *applier) supplyInherited(row int, key []byte) error {
	if _, _, found := a.ledgers.inherits.get(key); !found {
		return nil
	}
	held := a.storedRow(key)
	if held.rows == nil {
		return nil
	}
	order, heldOrder := a.rows.Order(row), slices.Clone(held.rows.Order(held.row))
	cells, err := a.inheritedBy(key, heldOrder)
	if err != nil {
		return err
	}
	supplies := make([]bool, len(a.schema.Fields))
	for at, field := range a.schema.Fields {
		if origin, inherits := cells[field.ID]; inherits && a.rows.Columns[at].States[row] != batch.Unchanged && !laterByAnotherLane(origin, order) {
			supplies[at], cells[field.ID] = true, order
		}
	}
	if !slices.Contains(supplies, true) {
		return nil
	}
	if err := a.replace(key, a.acceptMixed(row, held, heldOrder, func(at int) bool { return supplies[at] })); err != nil {
		return err
	}
	return a.putInherited(key, cells, heldOrder)
}
