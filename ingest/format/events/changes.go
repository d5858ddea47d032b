package events

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tarn/ingest/format/jsonscan"
	"tarn/storage/batch"
)

// The headers that link the two halves of a change of key.
const (
	newKeyHeader = "__debezium.newkey"
	oldKeyHeader = "__debezium.oldkey"
)

var errTableMustChange = errors.New("the table does not have the event's columns or key")

// deleteMark remembers a `d`, whose tombstone then needs no row.
type deleteMark struct {
	key    []byte
	offset int64
	// call and at place it among the records that the decoder was given.
	call, at int
}

// apply turns the event that has been read into rows.
func (d *decoder) apply() error {
	t, e := d.table, &d.event
	if e.op == opMessage || e.op == opOther || (t.absent && (e.op == opTruncate || e.op == opDelete || e.op == opTombstone)) {
		return nil
	}
	if e.op == opTruncate {
		d.fillRow()
		d.endRow(batch.Truncate)
		return nil
	}
	if e.op == opTombstone && (e.key.relation == noKey || (t.keyless() && t.chosen) || d.followsItsDelete()) {
		return nil
	}
	switch {
	case t.conflict != nil:
		return t.conflict
	case t.absent || (t.keyless() && (t.chosen || e.key.relation != noKey)):
		return errTableMustChange
	case !t.keyless() && !t.chosen && e.key.relation != sameKey:
		return stopf("the source's key changed from (%s) to (%s); drop the table to mirror it anew, or keep its key with the key option",
			strings.Join(t.schema.KeyNames(), ", "), strings.Join(e.key.names(), ", "))
	case (e.key.layout != nil && e.key.layout.unfit) || (e.layout != nil && e.layout.unfit):
		return errTableMustChange
	}
	d.out.Scattered = d.out.Scattered || (e.key.relation != sameKey && !t.keyless() && !d.plain)
	switch e.op {
	case opTombstone:
		return d.tombstone()
	case opDelete:
		return d.delete()
	}
	return d.upsert()
}

func (d *decoder) header(name string) []byte {
	for _, header := range d.records[d.at].Headers {
		if header.Key == name {
			return header.Value
		}
	}
	return nil
}

// followsItsDelete reports whether the record before this one on its lane was a `d` of the same key.
func (d *decoder) followsItsDelete() bool {
	record := &d.records[d.at]
	mark := d.table.deletes[record.Lane]
	if mark == nil || !bytes.Equal(mark.key, d.event.key.text) {
		return false
	}
	for at := d.at - 1; at >= 0; at-- {
		if d.records[at].Lane == record.Lane {
			return mark.call == d.calls && mark.at == at
		}
	}
	return mark.offset+1 == record.Offset
}

func (d *decoder) markDelete() {
	record := &d.records[d.at]
	mark := d.table.deletes[record.Lane]
	if mark == nil {
		mark = &deleteMark{}
		d.table.deletes[record.Lane] = mark
		d.cachedBytes += bytesPerColumn + len(d.event.key.text)
	}
	*mark = deleteMark{key: append(mark.key[:0], d.event.key.text...), offset: record.Offset, call: d.calls, at: d.at}
}

func (d *decoder) tombstone() error {
	if d.event.key.relation == otherKey {
		return fmt.Errorf("the tombstone does not follow its delete, and its key lacks the table's (%s)", strings.Join(d.table.schema.KeyNames(), ", "))
	}
	if d.options.Envelope == Unwrapped && d.header(newKeyHeader) != nil {
		// It stands for the `d`, and the connector's own tombstone may follow it.
		return d.delete()
	}
	if d.keyStays() {
		return nil
	}
	return d.remove(batch.Delete, d.keyLayout(), d.event.key.values)
}

// keyStays reports whether the message's key is changing in columns outside the table's
// only. The `c` then replaces the row, and may already have done so from another lane.
func (d *decoder) keyStays() bool {
	other := &d.event.otherKey
	return d.readKey(other, d.header(newKeyHeader), nil) == nil && other.relation >= widerKey && d.sameKey(other)
}

func (d *decoder) remove(op batch.Op, l *layout, key keyValues) error {
	err := d.writeKey(l, key)
	if err == nil {
		d.endRow(op)
	}
	return err
}

// removeOld is remove for a delete, whose row has the old values if they are wanted and known.
func (d *decoder) removeOld(l *layout, key keyValues) error {
	if e := &d.event; d.options.OldRows && e.before.present && (e.source.binlog || d.beforeIsWhole()) {
		// The delete needs its key alone, so old values that do not fit are no reason to refuse it.
		if unchanged, err := d.writeRow(&e.before, true); err == nil && unchanged == 0 && d.replaceKey(l, key) == nil {
			d.endRow(batch.Delete)
			return nil
		}
		d.dropRow()
	}
	return d.remove(batch.Delete, l, key)
}

func (d *decoder) delete() (err error) {
	switch e := &d.event; {
	case d.table.keyless():
		err = d.removeWholeRow()
	case e.key.relation < widerKey:
		if d.header(newKeyHeader) != nil && e.source.low > 0 {
			// The `c` has the same position and perhaps the same key, and must win from any lane.
			e.source.low--
		}
		if err = d.checkOldKey(); err == nil {
			err = d.removeOld(d.rowLayout(), d.pickKey(&e.before, d.oldKey))
		}
	case d.header(newKeyHeader) == nil:
		err = d.removeOld(d.keyLayout(), e.key.values)
	case !d.keyStays():
		err = d.remove(batch.MoveOut, d.keyLayout(), e.key.values)
	}
	if err == nil {
		d.markDelete()
	}
	return err
}

// removeWholeRow deletes `before` from a table that has no key.
func (d *decoder) removeWholeRow() error {
	e := &d.event
	const message = "the table has no key, and an update or delete does not carry its whole old row; " +
		"give the source table a primary key or REPLICA IDENTITY FULL, or name a key with the key option"
	if !e.before.present {
		return stopf(message)
	}
	unchanged, err := d.writeRow(&e.before, true)
	if unchanged > 0 || err == errNoColumns || len(e.before.members) < max(len(e.after.members), len(d.rowLayout().fields)) {
		return stopf(message)
	}
	if err == nil {
		d.endRow(batch.Delete)
	}
	return err
}

// checkOldKey stops the table unless `before` tells the old value of a key that the message's does not.
func (d *decoder) checkOldKey() error {
	e := &d.event
	missing := slices.ContainsFunc(d.pickKey(&e.before, d.oldKey), func(value *jsonscan.Member) bool { return value == nil })
	if !missing && (e.key.relation == noKey || e.source.binlog || d.beforeIsWhole()) {
		return nil
	}
	return stopf("an update or delete does not carry the old value of the table's key (%s); give the source table REPLICA IDENTITY FULL, or use the source's own key",
		strings.Join(d.table.schema.KeyNames(), ", "))
}

// beforeIsWhole reports whether `before` has a real value outside the message's key.
func (d *decoder) beforeIsWhole() bool {
	columns, e := d.rowLayout().columns, &d.event
	for i := range e.before.members {
		m := &e.before.members[i]
		inKey := slices.ContainsFunc(e.key.members, func(part jsonscan.Member) bool { return part.Slot == m.Slot })
		if m.Slot >= 0 && !inKey && !d.values.isFiller(&columns[m.Slot], m) {
			return true
		}
	}
	return false
}

// upsert writes the event's row, behind the removal that it needs.
func (d *decoder) upsert() (err error) {
	e := &d.event
	if !e.after.present {
		return fmt.Errorf(`the %q event has no row in "after"`, e.op)
	}
	// A snapshot reads every value, so what looks like a placeholder is real.
	if e.unchanged, err = d.writeRow(&e.after, e.op != opRead && !d.plain); err != nil {
		return err
	}
	var movedFrom []byte
	switch {
	case d.plain:
	case e.op == opCreate && e.key.relation >= widerKey && d.header(oldKeyHeader) != nil:
		movedFrom, err = d.moveIn()
	case e.op == opUpdate && d.table.keyless():
		err = d.replaceWholeRow()
	case e.op == opUpdate && (e.before.present || (e.key.relation == otherKey && d.options.Envelope != Unwrapped)):
		movedFrom, err = d.leaveOldKey()
	}
	if err == nil {
		err = d.completeKey()
	}
	if err != nil {
		return err
	}
	if d.mayKeepColumns() && (e.op != opCreate || movedFrom != nil || d.options.Envelope == Unwrapped) {
		d.markAbsent()
	}
	if movedFrom != nil {
		d.movedFrom[len(d.rows.Ops)] = movedFrom
		d.alone = e.op == opCreate && e.unchanged > 0
	}
	d.out.Untyped = d.out.Untyped || (e.layout == nil && d.rowLayout().untyped)
	d.endRow(batch.Upsert)
	return nil
}

// moveIn returns the old key of the `c` that ends a change of key.
func (d *decoder) moveIn() (movedFrom []byte, err error) {
	e := &d.event
	if err := d.readKey(&e.otherKey, d.header(oldKeyHeader), nil); err != nil || e.otherKey.relation < widerKey {
		// Without placeholders the row is whole, and where it came from does not matter.
		if e.unchanged == 0 {
			return nil, nil
		}
		return nil, fmt.Errorf("the row's unchanged values are under an old key that the %s header does not give as JSON", oldKeyHeader)
	}
	if d.dropRow(); !d.sameKey(&e.otherKey) {
		if movedFrom, err = d.encodeKey(cmp.Or(e.otherKey.layout, d.keyLayout()), e.otherKey.values); err != nil {
			return nil, err
		}
	}
	_, err = d.writeRow(&e.after, true)
	return movedFrom, err
}

func (d *decoder) replaceWholeRow() error {
	d.dropRow()
	if err := d.removeWholeRow(); err != nil {
		return err
	}
	_, err := d.writeRow(&d.event.after, true)
	row := len(d.rows.Ops)
	for at := range d.rows.Columns {
		if column := &d.rows.Columns[at]; err == nil && column.States[row] == batch.Unchanged {
			column.Truncate(row)
			column.AppendCell(column, row-1)
		}
	}
	return err
}

// leaveOldKey removes the row under the key in `before`, if that is another.
func (d *decoder) leaveOldKey() (movedFrom []byte, err error) {
	e := &d.event
	if e.key.relation < widerKey {
		if err := d.checkOldKey(); err != nil {
			return nil, err
		}
	}
	// No row was stored under a null key. A key missing from `after` is the message's.
	old := d.pickKey(&e.before, d.oldKey)
	if !old.complete() || (e.key.relation >= widerKey && old.equal(e.key.values)) || old.equal(d.pickKey(&e.after, d.newKey)) {
		return nil, nil
	}
	op := batch.Delete
	if e.unchanged > 0 || d.mayKeepColumns() {
		op = batch.MoveOut
	}
	d.dropRow()
	if err := d.remove(op, d.rowLayout(), old); err != nil {
		return nil, err
	}
	if op == batch.MoveOut {
		movedFrom = d.rows.AppendKey(nil, d.table.schema.Key, len(d.rows.Ops)-1)
	}
	_, err = d.writeRow(&e.after, true)
	return movedFrom, err
}
