package landing

import (
	"context"
	"encoding/json"
	"slices"

	"tarn/ingest/format"
	"tarn/storage/batch"
)

// Bronze's own columns, in the order of bronzeFields.
const (
	bronzeOp = iota
	bronzeLane
	bronzeOffset
	bronzeIndex
	bronzeChangedAt
	bronzeLandedAt
	bronzeUnchanged
)

const snapshotOp = "snapshot"

func bronzeFields() []batch.Field {
	return []batch.Field{
		bronzeOp:        {Name: "_op", Type: batch.Of(batch.String)},
		bronzeLane:      {Name: "_partition", Type: batch.Of(batch.Int32)},
		bronzeOffset:    {Name: "_offset", Type: batch.Of(batch.Int64)},
		bronzeIndex:     {Name: "_index", Type: batch.Of(batch.Int64)},
		bronzeChangedAt: {Name: "_changed_at", Type: batch.Of(batch.TimestampTZ)},
		bronzeLandedAt:  {Name: "_landed_at", Type: batch.Of(batch.TimestampTZ)},
		bronzeUnchanged: {Name: "_unchanged", Type: batch.Of(batch.JSON)},
	}
}

func (w *Writer) evolveBronze(ctx context.Context, source *batch.Schema) error {
	if len(w.bronze.schema().Key) > 0 {
		return stopf("it has a key, and must take every change: drop it, or choose another database")
	}
	columns, err := withOwn(Columns{Fields: source.Fields}, "bronze", bronzeFields()...)
	if err != nil {
		return err
	}
	return w.bronze.evolve(ctx, columns)
}

// bronzeRows returns some changes as rows to append.
func (d *delivery) bronzeRows(origins []uint32) *batch.Batch {
	if len(origins) == 0 {
		return nil
	}
	rows, own := pick(d.source, origins).View(), batch.New(&batch.Schema{Fields: bronzeFields()})
	partial := columnsWhere(rows.Schema, func(at int) bool { return anyKeeps(&rows.Columns[at]) })
	own.Columns[bronzeLandedAt] = repeatedWord(batch.TimestampTZ, d.target.lake.now().UnixMicro(), len(origins))
	var last Place
	var repeats int64
	for row, origin := range origins {
		own.Columns[bronzeOp].AppendString(d.opName(int(origin)))
		if d.change.Place == nil {
			for at := bronzeLane; at <= bronzeIndex; at++ {
				own.Columns[at].AppendNull()
			}
		} else {
			place := d.change.Place(int(origin))
			if repeats++; row == 0 || place != last {
				last, repeats = place, 0
			}
			own.Columns[bronzeLane].AppendWord(int64(place.Lane))
			own.Columns[bronzeOffset].AppendWord(place.Offset)
			own.Columns[bronzeIndex].AppendWord(place.Index + repeats)
		}
		if millis := rows.Order(row).Millis(); millis > 0 {
			own.Columns[bronzeChangedAt].AppendWord(1000 * millis)
		} else {
			own.Columns[bronzeChangedAt].AppendNull()
		}
		appendUnchangedNames(&own.Columns[bronzeUnchanged], rows, row, partial)
	}
	for _, at := range partial {
		rows.Columns[at] = unchangedAsNull(rows.Columns[at])
	}
	return Project(&batch.Batch{
		Schema:  &batch.Schema{Fields: slices.Concat(rows.Schema.Fields, own.Schema.Fields)},
		Columns: append(rows.Columns, own.Columns...),
	}, d.bronze.schema())
}

func (d *delivery) opName(row int) string {
	switch op := d.source.Ops[row]; {
	case op == batch.Truncate:
		return "truncate"
	case op != batch.Upsert:
		return "delete"
	}
	switch d.verb(uint32(row)) {
	case format.Read:
		return snapshotOp
	case format.Create:
		return "insert"
	case format.Update:
		return "update"
	}
	return "upsert"
}

func appendUnchangedNames(to *batch.Column, rows *batch.Batch, row int, columns []int) {
	var names []string
	for _, at := range columns {
		if rows.Columns[at].States[row] == batch.Unchanged {
			names = append(names, rows.Schema.Fields[at].Name)
		}
	}
	if names == nil {
		to.AppendNull()
		return
	}
	text, _ := json.Marshal(names) // strings always marshal
	to.AppendBytes(text)
}

func unchangedAsNull(column batch.Column) batch.Column {
	column.States = slices.Clone(column.States)
	for row, state := range column.States {
		if state.Keeps() {
			column.States[row] = batch.Null
		}
	}
	return column
}
