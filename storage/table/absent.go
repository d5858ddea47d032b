package table

import (
	"slices"

	"tarn/storage/batch"
)

// onlyAbsent flags an upsert that is whole but for batch.Absent cells, so it needs no earlier row.
const onlyAbsent = lacksRequired << 1

// markAbsent makes the change's absent cells unchanged ones, and flags their rows.
func (a *applier) markAbsent() {
	own := false
	for at := range a.rows.Columns {
		if !slices.Contains(a.rows.Columns[at].States, batch.Absent) {
			continue
		}
		if !own { // the caller's stay as they are
			a.rows, own = a.rows.View(), true
		}
		states := slices.Clone(a.rows.Columns[at].States)
		for row, state := range states {
			if state != batch.Absent {
				continue
			}
			if states[row] = batch.Unchanged; a.flags[row]&hasUnchanged == 0 {
				a.flags[row] |= hasUnchanged | onlyAbsent
			}
		}
		a.rows.Columns[at].States = states
	}
}

// upsertFirst takes a row that is whole but for absent cells, where its key has no row to fill them from.
func (a *applier) upsertFirst(row int, key []byte, order batch.Order) error {
	for at, field := range a.schema.Fields {
		if state := &a.rows.Columns[at].States[row]; *state == batch.Unchanged {
			if *state = batch.Null; field.NotNull {
				return a.refuseNull(row, key)
			}
		}
	}
	return a.upsertWhole(key, a.accept(row), order)
}
