package events

import (
	"encoding/binary"
	"errors"
	"fmt"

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
	case e.valueLayout != nil:
		return e.valueLayout
	case e.keyLayout != nil:
		return e.keyLayout
	}
	return d.table.bare
}

// keyLayout reads the event's keys. A tombstone's key without a schema is read as the last value's was.
func (d *decoder) keyLayout() *layout {
	switch e, recent := &d.event, d.table.values.recent; {
	case e.keyLayout != nil:
		return e.keyLayout
	case e.op == opTombstone && recent != nil:
		return recent
	}
	return d.rowLayout()
}

// readRow writes the cells of the next row from an object, and counts the placeholders
// if it is to look for them. It reads the whole object even if a value is refused.
func (d *decoder) readRow(s *jsonscan.Scanner, placeholders bool) (unchanged int, failure error) {
	t, columns, row := d.table, d.rowLayout().columns, len(d.rows.Ops)
	members := 0
	for ; ; members++ {
		at := s.Next(&t.rowShape, members)
		if at == jsonscan.End {
			break
		}
		token := s.Value()
		if failure != nil || token.Kind == jsonscan.None {
			continue
		}
		if at < 0 {
			failure = errUnknownColumn
			continue
		}
		switch c := &columns[at]; {
		case c.target.Len() > row:
			failure = fmt.Errorf("column %s appears twice", t.schema.Fields[at].Name)
		case token.Kind == jsonscan.Null:
			c.target.AppendNull()
		case len(token.Text) >= len(placeholder) && placeholders && d.values.isPlaceholder(c.wire, token):
			c.target.AppendUnchanged()
			unchanged++
		default:
			if err := d.values.convert(c.wire, token, c.target); err != nil {
				failure = t.describe(at, token, err)
			} else if len(c.target.Data) > maxBatchBytes {
				d.full = true
			}
		}
	}
	if members == 0 {
		return 0, errNoColumns
	}
	if members < len(columns) {
		d.fillRow()
	}
	return unchanged, failure
}

// writeRow is readRow for an object that is known to be valid.
func (d *decoder) writeRow(object []byte, placeholders bool) (unchanged int, err error) {
	s := jsonscan.Over(object)
	return d.readRow(&s, placeholders)
}

// fillRow makes NULL each cell that the next row still lacks.
func (d *decoder) fillRow() {
	for at := range d.rows.Columns {
		if column := &d.rows.Columns[at]; column.Len() == len(d.rows.Ops) {
			column.AppendNull()
		}
	}
}

// dropRow discards what has been written of the next row.
func (d *decoder) dropRow() { d.rows.Truncate(len(d.rows.Ops)) }

// endRow completes the next row.
func (d *decoder) endRow(op batch.Op) {
	src, orders := &d.event.source, &d.rows.Orders
	position := make([]byte, 0, 16)
	if src.known {
		position = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(position, src.high), src.low)
	}
	orders.Data = batch.AppendOrder(orders.Data, position, src.millis, d.records[d.at].Lane)
	orders.EndBytes()
	d.rows.Ops = append(d.rows.Ops, op)
	d.out.Origins = append(d.out.Origins, int32(d.at))
}
