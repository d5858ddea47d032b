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
		d.dropRow()
		return nil
	}
	if e.op == opTruncate {
		d.dropRow()
		d.fillRow()
		d.endRow(batch.Truncate)
		return nil
	}
	if e.op == opTombstone && (e.relation == noKey || (t.keyless() && t.chosen) || d.followsItsDelete()) {
		return nil
	}
	switch {
	case t.conflict != nil:
		return t.conflict
	case t.absent || (t.keyless() && (t.chosen || e.relation != noKey)):
		return errTableMustChange
	case !t.keyless() && !t.chosen && e.relation != sameKey:
		return stopf("the source's key changed from (%s) to (%s); drop the table to mirror it anew, or keep its key with the key option",
			strings.Join(t.schema.KeyNames(), ", "), strings.Join(namesIn(e.key), ", "))
	case (e.keyLayout != nil && e.keyLayout.unfit) || (e.valueLayout != nil && e.valueLayout.unfit):
		return errTableMustChange
	}
	d.out.Scattered = d.out.Scattered || (e.relation != sameKey && !t.keyless())
	switch e.op {
	case opTombstone:
		return d.tombstone()
	case opDelete:
		return d.delete()
	}
	return d.upsert()
}

func namesIn(object []byte) (names []string) {
	for name := range (jsonscan.Token{Kind: jsonscan.Object, Text: object}).Members() {
		names = append(names, string(name.AppendUnescaped(nil)))
	}
	return names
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
	if mark == nil || !bytes.Equal(mark.key, d.event.key) {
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
		d.cachedBytes += bytesPerColumn + len(d.event.key)
	}
	*mark = deleteMark{key: append(mark.key[:0], d.event.key...), offset: record.Offset, call: d.calls, at: d.at}
}

func (d *decoder) tombstone() error {
	if d.event.relation == otherKey {
		return fmt.Errorf("the tombstone does not follow its delete, and its key lacks the table's (%s)", strings.Join(d.table.schema.KeyNames(), ", "))
	}
	if d.keyStays() {
		return nil
	}
	return d.remove(batch.Delete, d.keyLayout(), d.key)
}

// keyStays reports whether the message's key is changing in columns outside the table's
// only. The `c` then replaces the row, and may already have done so from another lane.
func (d *decoder) keyStays() bool {
	_, _, r, _ := d.readKey(d.header(newKeyHeader), d.newKey)
	return r >= widerKey && d.newKey.equal(d.key)
}

func (d *decoder) remove(op batch.Op, l *layout, key keyValues) error {
	err := d.writeKey(l, key)
	if err == nil {
		d.endRow(op)
	}
	return err
}

func (d *decoder) delete() (err error) {
	d.dropRow()
	switch e := &d.event; {
	case d.table.keyless():
		err = d.removeWholeRow()
	case e.relation < widerKey:
		if d.header(newKeyHeader) != nil && e.source.low > 0 {
			// The `c` has the same position and perhaps the same key, and must win from any lane.
			e.source.low--
		}
		if err = d.checkOldKey(); err == nil {
			err = d.remove(batch.Delete, d.rowLayout(), d.pickKey(e.before, d.oldKey))
		}
	case d.header(newKeyHeader) == nil:
		err = d.remove(batch.Delete, d.keyLayout(), d.key)
	case !d.keyStays():
		err = d.remove(batch.MoveOut, d.keyLayout(), d.key)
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
	if e.before == nil {
		return stopf(message)
	}
	unchanged, err := d.writeRow(e.before, true)
	if unchanged > 0 || err == errNoColumns || countMembers(e.before) < max(countMembers(e.after), len(d.rowLayout().fields)) {
		return stopf(message)
	}
	if err == nil {
		d.endRow(batch.Delete)
	}
	return err
}

func countMembers(object []byte) (count int) {
	for range (jsonscan.Token{Kind: jsonscan.Object, Text: object}).Members() {
		count++
	}
	return count
}

// checkOldKey stops the table unless `before` tells the old value of a key that the message's does not.
func (d *decoder) checkOldKey() error {
	e := &d.event
	missing := slices.ContainsFunc(d.pickKey(e.before, d.oldKey), func(value jsonscan.Token) bool { return value.Kind == jsonscan.None })
	if !missing && (e.relation == noKey || e.source.binlog || d.beforeIsWhole()) {
		return nil
	}
	return stopf("an update or delete does not carry the old value of the table's key (%s); give the source table REPLICA IDENTITY FULL, or use the source's own key",
		strings.Join(d.table.schema.KeyNames(), ", "))
}

// beforeIsWhole reports whether `before` has a real value outside the message's key.
func (d *decoder) beforeIsWhole() bool {
	columns := d.rowLayout().columns
	d.inKey = d.inKey[:0]
	for s, i := jsonscan.Over(d.event.key), 0; ; i++ {
		at := s.Next(&d.table.otherKeyShape, i)
		if at == jsonscan.End {
			break
		}
		s.Value()
		d.inKey = append(d.inKey, at)
	}
	for s, i := jsonscan.Over(d.event.before), 0; ; i++ {
		at := s.Next(&d.table.rowShape, i)
		if at == jsonscan.End {
			return false
		}
		if value := s.Value(); at >= 0 && !slices.Contains(d.inKey, at) && !isFiller(&columns[at], value) {
			return true
		}
	}
}

// upsert completes the row that readValue wrote, or writes it again behind the removal that it needs.
func (d *decoder) upsert() (err error) {
	e := &d.event
	if e.after == nil {
		return fmt.Errorf(`the %q event has no row in "after"`, e.op)
	}
	if e.rowErr != nil {
		return e.rowErr
	}
	var movedFrom []byte
	switch {
	case e.op == opRead && e.unchanged > 0:
		// A snapshot reads every value, so what looks like a placeholder is real.
		d.dropRow()
		e.unchanged, err = d.writeRow(e.after, false)
	case e.op == opCreate && e.relation >= widerKey && d.header(oldKeyHeader) != nil:
		movedFrom, err = d.moveIn()
	case e.op == opUpdate && d.table.keyless():
		err = d.replaceWholeRow()
	case e.op == opUpdate && (e.before != nil || e.relation == otherKey):
		movedFrom, err = d.leaveOldKey()
	}
	if err == nil {
		err = d.completeKey()
	}
	if err != nil {
		return err
	}
	if movedFrom != nil {
		d.movedFrom[len(d.rows.Ops)] = movedFrom
		d.alone = e.op == opCreate && e.unchanged > 0
	}
	d.out.Untyped = d.out.Untyped || (e.valueLayout == nil && d.rowLayout().untyped)
	d.endRow(batch.Upsert)
	return nil
}

// moveIn returns the old key of the `c` that ends a change of key.
func (d *decoder) moveIn() (movedFrom []byte, err error) {
	_, l, r, err := d.readKey(d.header(oldKeyHeader), d.oldKey)
	if err != nil || r < widerKey {
		// Without placeholders the row is whole, and where it came from does not matter.
		if d.event.unchanged == 0 {
			return nil, nil
		}
		return nil, fmt.Errorf("the row's unchanged values are under an old key that the %s header does not give as JSON", oldKeyHeader)
	}
	if d.oldKey.equal(d.key) {
		return nil, nil
	}
	d.dropRow()
	if movedFrom, err = d.encodeKey(cmp.Or(l, d.keyLayout()), d.oldKey); err == nil {
		_, err = d.writeRow(d.event.after, true)
	}
	return movedFrom, err
}

func (d *decoder) replaceWholeRow() error {
	d.dropRow()
	if err := d.removeWholeRow(); err != nil {
		return err
	}
	_, err := d.writeRow(d.event.after, true)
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
	if e.relation < widerKey {
		if err := d.checkOldKey(); err != nil {
			return nil, err
		}
	}
	// No row was stored under a null key. A key missing from `after` is the message's.
	old := d.pickKey(e.before, d.oldKey)
	if !old.complete() || (e.relation >= widerKey && old.equal(d.key)) || old.equal(d.pickKey(e.after, d.newKey)) {
		return nil, nil
	}
	op := batch.Delete
	if e.unchanged > 0 {
		op = batch.MoveOut
	}
	d.dropRow()
	if err := d.remove(op, d.rowLayout(), old); err != nil {
		return nil, err
	}
	if op == batch.MoveOut {
		movedFrom = d.rows.AppendKey(nil, d.table.schema.Key, len(d.rows.Ops)-1)
	}
	_, err = d.writeRow(e.after, true)
	return movedFrom, err
}
