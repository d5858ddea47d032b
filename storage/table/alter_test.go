package table_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/storage/batch"
	"tarn/storage/delta"
	"tarn/storage/table"
)

func fieldsOf(schema *batch.Schema) (fields []table.AlteredField) {
	for _, field := range schema.Fields {
		fields = append(fields, table.AlteredField{Field: field})
	}
	return fields
}

func filledWith(name string, value int64) table.AlteredField {
	cell := &batch.Column{Type: batch.Of(batch.Int32)}
	cell.AppendWord(value)
	return table.AlteredField{Field: batch.Field{Name: name, Type: cell.Type}, Initial: cell}
}

// alter edits the table's fields, and then opens it anew.
func (l *lake) alter(edit func([]table.AlteredField) []table.AlteredField) error {
	hold, err := l.table.Hold(l.t.Context())
	require.NoError(l.t, err)
	err = hold.Alter(l.t.Context(), edit(fieldsOf(hold.Snapshot.Schema)), nil)
	hold.Release()
	l.reopen()
	return err
}

func (l *lake) commitRows(op batch.Op, rows ...[]string) {
	changes := batch.New(l.table.Schema())
	for _, cells := range rows {
		addRow(changes, op, cells...)
	}
	l.apply(table.Change{Rows: changes})
	l.commit()
}

func TestRenamedAndDroppedColumnsNeverLendTheirValues(t *testing.T) {
	l := newLake(t).create(schemaOf(1, "id int64", "a string", "b string"), map[string]string{"cluster_by": "a"})
	l.commitRows(batch.Upsert, []string{"1", "first a", "first b"})
	file := l.table.Committed().Parts[0].Key
	text := func(name string) table.AlteredField {
		return table.AlteredField{Field: batch.Field{Name: name, Type: batch.Of(batch.String)}}
	}

	require.NoError(t, l.alter(func(f []table.AlteredField) []table.AlteredField {
		f[1].Name = "c"
		return []table.AlteredField{text("A"), f[1], f[2], f[0]}
	}))
	require.NoError(t, l.alter(func(f []table.AlteredField) []table.AlteredField { return []table.AlteredField{f[1], f[3]} }))
	_, err := l.writer.Evolve(t.Context(), []batch.Field{text("b").Field}, nil)
	require.NoError(t, err)
	l.commitRows(batch.Upsert, []string{"second a", "2", "second b"})
	l.reopen()

	var physical []string
	for _, field := range l.table.Schema().Fields {
		physical = append(physical, delta.PhysicalName(field))
	}
	require.Equal(t, []string{"a", "id", "col-5"}, physical)
	require.Equal(t, []string{"id"}, l.table.Schema().KeyNames())
	require.Equal(t, "c", l.table.Committed().Properties["cluster_by"])
	require.Equal(t, [][]string{{"first a", "1", "NULL"}, {"second a", "2", "second b"}}, l.live())
	require.True(t, slices.ContainsFunc(l.table.Committed().Parts, func(p table.Part) bool { return p.Key == file }), "nothing is rewritten")

	require.ErrorContains(t, l.alter(func(f []table.AlteredField) []table.AlteredField { return f[1:] }), "cluster_by")
	require.ErrorContains(t, l.alter(func(f []table.AlteredField) []table.AlteredField { return f[:1] }), "key")
}

func TestNotNullLeavesNoNullInAnyFile(t *testing.T) {
	l := newLake(t).create(schemaOf(1, "id int64", "a string"), nil)
	l.commitRows(batch.Upsert, []string{"1", "NULL"}, []string{"2", "x"})
	required := func(f []table.AlteredField) []table.AlteredField {
		f[1].NotNull = true
		return f
	}
	require.ErrorIs(t, l.alter(required), table.ErrHoldsNull)
	l.commitRows(batch.Delete, []string{"1"})
	require.NoError(t, l.alter(required))
	require.Equal(t, [][]string{{"2", "x"}}, l.live())
	require.Zero(t, l.table.Committed().Parts[0].DeletedRows(), "outside readers check deleted rows too")
}
