package table_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/storage/table"
	"tarn/storage/table/tabletest"
)

func TestKeysThatPassedTheIndexAreFoundInFilesAndInTheBuffer(t *testing.T) {
	l := keyedLake(t)
	schema := l.table.Schema()
	l.apply(table.Change{Rows: numbered(schema, 0, 10, 1, "indexed")})
	l.apply(table.Change{Rows: numbered(schema, 10, 20, 1, "filed"), NewKeys: true})
	l.commit()
	l.apply(table.Change{Rows: numbered(schema, 20, 30, 1, "buffered"), NewKeys: true})

	var taken []int
	l.apply(table.Change{Rows: numbered(schema, 5, 40, 10, "late"), Taken: func(row int) (bool, error) {
		taken = append(taken, row)
		return row == 0, nil
	}})
	require.Equal(t, []int{0, 1, 2}, taken)

	found, err := l.writer.Lookup(t.Context(), numbered(schema, 5, 40, 10, ""))
	require.NoError(t, err)
	for row, label := range []string{"late", "filed", "buffered", "late"} {
		require.Contains(t, tabletest.Cells(found, row)[1], label)
	}
	l.commit()
	require.Len(t, l.live(), 31)
}
