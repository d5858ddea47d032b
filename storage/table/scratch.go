package table

import "tarn/storage/index"

// NewIndex returns an empty index under the table's memory budget. The caller must Close it.
func (t *Table) NewIndex() *index.Index { return index.New(t.env.Budget, t.env.SpillDir) }
