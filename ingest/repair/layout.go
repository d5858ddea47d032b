package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tarn/ingest/landing"
	"tarn/ingest/sourcedb"
	"tarn/storage/batch"
	"tarn/storage/table"
)

// layout says how the source's columns become the table's.
type layout struct {
	described *sourcedb.Table
	// source is what rows are read into, and table what they are compared under.
	source, table *batch.Schema
	shaper        *landing.Shaper
	// from holds, for each of the table's columns, the shaped rows' column that fills it, or -1.
	from []int
	// compared are the table's columns that follow from the source. gone are those that it no longer has, which keep their data.
	compared, gone []int
	// unstorable are the shaped columns that the table cannot hold until a backfill adds them.
	unstorable []int
	// leftOut names the source's columns that the stream does not carry.
	leftOut []string
}

// lay works out the layout. A backfill gives the table the columns that the source has added or widened.
func (r *run) lay(ctx context.Context) (*layout, error) {
	described, err := r.db.Describe(ctx, sourcedb.ParseName(r.Table))
	if errors.Is(err, sourcedb.ErrNoTable) {
		return nil, refusef("%w", err)
	} else if err != nil {
		return nil, err
	}
	streamed, err := r.Landing.SourceSchema(ctx, r.Def, r.Rules)
	if err != nil {
		return nil, err
	}
	if streamed == nil {
		return nil, refusef("it has no columns yet")
	}
	l := &layout{described: described}
	if err := r.chooseColumns(l, streamed); err != nil {
		return nil, err
	}
	if l.shaper, err = r.Landing.Shaper(ctx, r.Rules, l.source); err == nil && r.progress.Backfill {
		before := r.table.Schema()
		err = l.shaper.Fit(context.WithoutCancel(ctx), r.writer, l.shaper.Schema())
		r.uncommitted = r.uncommitted || r.table.Schema() != before
	}
	if _, stops := errors.AsType[*landing.StopError](err); stops {
		return nil, refusef("%w", err)
	} else if err != nil {
		return nil, err
	}
	l.table = r.table.Schema()
	return l, l.mapColumns()
}

// chooseColumns takes the source's columns that the stream has carried, in the stream's types, and those that it will.
func (r *run) chooseColumns(l *layout, streamed *batch.Schema) error {
	columns := slices.DeleteFunc(slices.Clone(l.described.Columns), func(c sourcedb.Column) bool {
		return c.Generated && r.Connection.Type == sourcedb.Postgres && !slices.Contains(streamed.Key, streamed.Index(c.Name)) // its changes are not logged
	})
	l.source = new(batch.Schema)
	for _, column := range columns {
		field := batch.Field{Name: column.Name, Type: column.Type}
		if at := streamed.Index(column.Name); at >= 0 {
			carried := streamed.Fields[at]
			widened := r.progress.Backfill && carried.Declared == "" && carried.Type.WidensTo(column.Type) && !slices.Contains(streamed.Key, at)
			if !widened && carried.Type.Kind != batch.Unknown {
				field = carried
			}
		} else if r.Relayed {
			// The connector may have been told to keep it secret. If it is only new, its first record starts a repair.
			l.leftOut = append(l.leftOut, column.Name)
			continue
		}
		field.ID = int32(len(l.source.Fields) + 1)
		l.source.Fields = append(l.source.Fields, field)
	}
	for _, name := range streamed.KeyNames() {
		at := l.source.Index(name)
		if at < 0 {
			return refusef("the source's table %s lacks the key's column %s", r.Table, name)
		}
		l.source.Key = append(l.source.Key, at)
	}
	return nil
}

func (l *layout) mapColumns() error {
	shaped, decided := l.shaper.Schema(), l.shaper.Compared()
	if !slices.EqualFunc(shaped.Key, l.table.Key, func(from, at int) bool { return l.table.Index(shaped.Fields[from].Name) == at }) {
		return refusef("its key is %v, and the source's rows would have %v", l.table.KeyNames(), shaped.KeyNames())
	}
	l.from = slices.Repeat([]int{-1}, len(l.table.Fields))
	for from, field := range shaped.Fields {
		at := l.table.Index(field.Name)
		if at >= 0 && field.Type.WidensTo(l.table.Fields[at].Type) {
			l.from[at] = from
		} else {
			l.unstorable = append(l.unstorable, from)
		}
	}
	for at, field := range l.table.Fields {
		switch from := shaped.Index(field.Name); {
		case from < 0:
			l.gone = append(l.gone, at)
		case slices.Contains(decided, shaped.Fields[from].Name):
			l.compared = append(l.compared, at)
		}
	}
	return nil
}

// describe returns a text that changes if what is compared does.
func (l *layout) describe() string {
	text := fmt.Sprint(l.described.Name, l.described.OID, l.table.Key, l.unstorable)
	for _, at := range l.compared {
		text += fmt.Sprintf(", %d %s", l.table.Fields[at].ID, l.table.Fields[at].Type)
	}
	return text
}

// shapedRows is what some rows of the source should be in the table.
type shapedRows struct {
	rows *batch.Batch
	// unstorable are the rows that have a value in such a column.
	unstorable []uint32
	// filtered holds the encoded keys of the rows that the transform leaves out.
	filtered [][]byte
	failures []sourcedb.Failure
}

func (l *layout) shape(ctx context.Context, read *sourcedb.Rows) (shapedRows, error) {
	shaped, err := l.shaper.Shape(ctx, read.Batch)
	if err != nil {
		return shapedRows{}, err
	}
	result := shapedRows{rows: batch.New(l.table), failures: slices.Clone(read.Failures)}
	result.rows.Orders = shaped.Rows.Orders
	for at, from := range l.from {
		if column := &result.rows.Columns[at]; from < 0 {
			column.AppendNulls(shaped.Rows.Len())
		} else {
			*column = shaped.Rows.Columns[from].Widen(column.Type)
		}
	}
	for row := 0; len(l.unstorable) > 0 && row < shaped.Rows.Len(); row++ {
		if slices.ContainsFunc(l.unstorable, func(from int) bool { return shaped.Rows.Columns[from].States[row] == batch.Present }) {
			result.unstorable = append(result.unstorable, uint32(row))
		}
	}
	if len(shaped.Filtered)+len(shaped.Failures) == 0 {
		return result, nil
	}
	keys := l.tableKeys(read.Batch)
	for _, row := range shaped.Filtered {
		result.filtered = append(result.filtered, keys.AppendKey(nil, keys.Schema.Key, row))
	}
	for _, failure := range shaped.Failures {
		key := keys.AppendKey(nil, keys.Schema.Key, failure.Row)
		result.failures = append(result.failures, sourcedb.Failure{Key: key, Row: describeRow(read.Batch, failure.Row), Cause: failure.Cause})
	}
	return result, nil
}

// tableKeys returns the keys of the source's rows as the table holds them.
func (l *layout) tableKeys(rows *batch.Batch) *batch.Batch {
	keys := batch.New(table.KeySchema(l.table))
	for i, at := range rows.Schema.Key {
		keys.Columns[i] = rows.Columns[at].Widen(keys.Columns[i].Type)
	}
	return keys
}

// keepOthers makes rows that replace stored ones leave the columns that the source has dropped as they are.
func (l *layout) keepOthers(rows *batch.Batch) {
	for _, at := range l.gone {
		for row := range rows.Columns[at].States {
			rows.Columns[at].States[row] = batch.Unchanged
		}
	}
}

// describeRow names a row for people, by the integers and texts of its key.
func describeRow(rows *batch.Batch, row int) string {
	var cells []any
	for _, at := range rows.Schema.Key {
		switch column := &rows.Columns[at]; {
		case column.Type.Kind.IsInteger():
			cells = append(cells, column.Words[row])
		case column.Type.Kind.IsText():
			cells = append(cells, string(column.Bytes(row)))
		default:
			cells = append(cells, fmt.Sprintf("0x%x", column.AppendKey(nil, row)))
		}
	}
	if len(cells) == 0 {
		return fmt.Sprintf("the row with hash %x", table.AppendIdentity(nil, rows, row))
	}
	return fmt.Sprintf("key %v", cells)
}
