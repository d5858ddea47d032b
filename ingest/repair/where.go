package repair

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"tarn/ingest/repair/rowdiff"
	"tarn/storage/batch"
	"tarn/storage/table"
)

// rowColumn numbers the rows that a condition is tried on. No table's column can have its prefix.
const rowColumn = "_tarn_row"

// storedInRange returns the pinned rows that meet the condition.
func (p *pass) storedInRange(ctx context.Context) (rowdiff.Selection, error) {
	schema := &batch.Schema{Fields: []batch.Field{{ID: p.layout.table.HighestID() + 1, Name: rowColumn, Type: batch.Of(batch.Int64)}}}
	// Reading a column that the condition does not use after all costs only time.
	var columns []int
	for at, field := range p.layout.table.Fields {
		if strings.Contains(strings.ToLower(p.progress.Where), strings.ToLower(field.Name)) || strings.ContainsAny(field.Name, "`\"") {
			columns, schema.Fields = append(columns, at), append(schema.Fields, field)
		}
	}
	query := "SELECT " + rowColumn + " FROM batch WHERE (" + p.progress.Where + "\n)"
	meeting := func(rows *batch.Batch, live []uint32) (chosen []uint32, err error) {
		input := batch.New(schema)
		for _, row := range live {
			input.Columns[0].AppendWord(int64(row))
		}
		for i, at := range columns {
			input.Columns[1+i].AppendRows(&rows.Columns[at], live)
		}
		met, err := p.Evaluator.SelectBatch(ctx, query, input)
		if err != nil {
			return nil, err
		}
		for _, row := range met.Columns[0].Words {
			chosen = append(chosen, uint32(row))
		}
		slices.Sort(chosen)
		return chosen, nil
	}
	if _, err := meeting(batch.New(p.layout.table), nil); err != nil {
		return nil, cmp.Or(ctx.Err(), refusef("the condition must be valid both in the source and in tarn, which says: %s", err.Error()))
	}
	return rowdiff.Selection(nil).Narrow(ctx, p.watch.Snapshot, table.Reading{Columns: columns, WholeGroups: true}, meeting)
}
