package events

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"

	"tarn/ingest/format"
	"tarn/ingest/format/jsonscan"
	"tarn/storage/batch"
)

var (
	errUnknownColumn = errors.New("the row has a column that the table lacks")
	errNoColumns     = errors.New("the row has no columns")
)

// rowLayout reads the event's rows. A key's schema types the key's columns in a row that has none.
func (d *decoder) rowLayout() *layout {
	switch e := &d.event; {
	case e.layout != nil:
		return e.layout
	case e.key.layout != nil:
		return e.key.layout
	}
	return d.table.bare
}

// keyLayout reads the event's keys. A tombstone's key without a schema is read as the last value's was.
func (d *decoder) keyLayout() *layout {
	switch e, recent := &d.event, d.table.values.recent; {
	case e.key.layout != nil:
		return e.key.layout
	case e.op == opTombstone && recent != nil:
		return recent
	}
	return d.rowLayout()
}

// writeRow writes the cells of the next row, and counts the placeholders if it is to look for them.
func (d *decoder) writeRow(from *row, placeholders bool) (unchanged int, err error) {
	columns, row := d.rowLayout().columns, len(d.rows.Ops)
	if len(from.members) == 0 {
		return 0, errNoColumns
	}
	for i := range from.members {
		m := &from.members[i]
		if uint(m.Slot) >= uint(len(columns)) {
			return 0, errUnknownColumn
		}
		c := &columns[m.Slot]
		switch to := c.target.Column; {
		case len(to.States) > row:
			return 0, fmt.Errorf("column %s appears twice", d.table.schema.Fields[m.Slot].Name)
		case m.Kind == jsonscan.Whole && c.low <= m.Word && m.Word <= c.high:
			to.AppendWord(m.Word)
		case m.Kind == jsonscan.Null:
			to.AppendNull()
		case placeholders && mayBePlaceholder(m) && d.values.isPlaceholder(c.wire, m.Token):
			to.AppendUnchanged()
			unchanged++
		default:
			if (m.Kind == jsonscan.String || m.Kind == jsonscan.Raw) && len(m.Text) <= c.textBytes {
				to.AppendBytes(m.Text)
			} else if err := d.values.convert(c.wire, m, c.target); err != nil {
				return 0, d.table.describe(m.Slot, m, err)
			}
			if len(to.Data) > maxBatchBytes {
				d.full = true
			}
		}
	}
	if len(from.members) < len(columns) {
		d.fillRow()
	}
	return unchanged, nil
}

// fillRow makes NULL each cell that the next row still lacks.
func (d *decoder) fillRow() {
	for at := range d.rows.Columns {
		if column := &d.rows.Columns[at]; column.Len() == len(d.rows.Ops) {
			column.AppendNull()
		}
	}
}

// mayKeepColumns reports whether the event's row lacks some of a keyed table's columns because its source does.
// A plain event leaves out what is NULL, and so may one whose schema has the column.
func (d *decoder) mayKeepColumns() bool {
	e := &d.event
	return len(e.after.members) < len(d.rows.Columns) && !d.plain && !d.table.keyless() && (e.layout == nil || len(e.layout.lacks) > 0)
}

// markAbsent has the next row keep its stored values in the columns that the source no longer has.
func (d *decoder) markAbsent() {
	e, row := &d.event, len(d.rows.Ops)
	change := func(at int, from, to batch.State) {
		if state := &d.rows.Columns[at].States[row]; *state == from {
			*state = to
		}
	}
	if e.layout != nil {
		for _, at := range e.layout.lacks {
			change(at, batch.Null, batch.Absent)
		}
	} else {
		for at := range d.rows.Columns {
			change(at, batch.Null, batch.Absent)
		}
	}
	for i := range e.after.members {
		change(e.after.members[i].Slot, batch.Absent, batch.Null)
	}
}

// dropRow discards what has been written of the next row.
func (d *decoder) dropRow() { d.rows.Truncate(len(d.rows.Ops)) }

// endRow completes the next row.
func (d *decoder) endRow(op batch.Op) {
	e, record, orders := &d.event, &d.records[d.at], &d.rows.Orders
	if e.source.known {
		orders.Data = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(orders.Data, e.source.high), e.source.low)
	}
	orders.Data = batch.AppendOrder(orders.Data, nil, cmp.Or(e.source.millis, d.recordMillis()), record.Lane)
	orders.EndBytes()
	d.rows.Ops = append(d.rows.Ops, op)
	d.out.Origins = append(d.out.Origins, int32(d.at))
	d.out.Verbs = append(d.out.Verbs, format.Verb(cmp.Or(e.op, opDelete)))
}

// recordMillis dates an event that has no position. One that has is left undated, as positions are
// checked against the source's clock and not the broker's.
func (d *decoder) recordMillis() int64 {
	if d.event.source.known {
		return 0
	}
	return min(d.records[d.at].Millis, lastMillis)
}
