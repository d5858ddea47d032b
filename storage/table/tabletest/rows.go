// Package tabletest reads tables in tests that do not link a query engine.
package tabletest

import (
	"context"
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/storage/batch"
	"tarn/storage/blob"
	"tarn/storage/parquet"
	"tarn/storage/table"
)

// Read returns a part's physical rows under the snapshot's schema.
func Read(ctx context.Context, files *blob.Files, schema *batch.Schema, part table.Part) (*batch.Batch, error) {
	if part.Tail != nil {
		return part.Tail.Conform(schema), nil
	}
	object, err := files.Open(ctx, part.Key)
	if err != nil {
		return nil, err
	}
	defer func() { _ = object.Close() }()
	file, err := parquet.Open(object, part.Size)
	if err != nil {
		return nil, err
	}
	columns := make([]int, len(schema.Fields))
	for i := range columns {
		columns[i] = i
	}
	rows, reader := batch.New(schema), file.Read(schema, columns, true)
	defer reader.Close()
	return rows, reader.AppendRange(rows, 0, file.Rows())
}

// IsDeleted reports whether a part's row is deleted.
func IsDeleted(part table.Part, row int) bool {
	return part.DeletedRows() > 0 && part.Deleted()[row/64]>>(row%64)&1 != 0
}

// Rows returns a snapshot's live rows, in no set order, with each cell as Text gives it.
func Rows(t testing.TB, files *blob.Files, snapshot *table.Snapshot) [][]string {
	t.Helper()
	rows := [][]string{}
	for _, part := range snapshot.Parts {
		stored, err := Read(t.Context(), files, snapshot.Schema, part)
		require.NoError(t, err)
		for row := range stored.Len() {
			if !IsDeleted(part, row) {
				rows = append(rows, Cells(stored, row))
			}
		}
	}
	return rows
}

// Cells returns one row as text.
func Cells(rows *batch.Batch, row int) []string {
	cells := make([]string, len(rows.Columns))
	for at := range cells {
		cells[at] = Text(&rows.Columns[at], row)
	}
	return cells
}

// Text returns a cell as it is held: NULL, a number (unscaled, for a decimal) or its bytes.
func Text(column *batch.Column, row int) string {
	switch {
	case column.States[row] != batch.Present:
		return "NULL"
	case column.Type.Kind.IsFloat():
		return fmt.Sprint(column.Float(row))
	case column.Type.InWords():
		return strconv.FormatInt(column.Words[row], 10)
	case column.Type.Kind == batch.Decimal:
		return column.BigInt(row).String()
	}
	return string(column.Bytes(row))
}
