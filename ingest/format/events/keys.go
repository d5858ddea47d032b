package events

import (
	"bytes"
	"fmt"
	"slices"

	"tarn/ingest/format/jsonscan"
	"tarn/storage/batch"
)

// relation is how a message's key stands to the table's.
type relation uint8

const (
	noKey    relation = iota
	otherKey          // lacks a column of the table's key, or the table has none
	widerKey          // has every column of the table's key, and more
	sameKey
)

// keyValues holds a value for each column of the table's key, in its order.
type keyValues []jsonscan.Token

func (k keyValues) equal(other keyValues) bool {
	return slices.EqualFunc(k, other, func(a, b jsonscan.Token) bool { return a.Kind == b.Kind && bytes.Equal(a.Text, b.Text) })
}

// complete reports whether no value is missing or null.
func (k keyValues) complete() bool {
	return !slices.ContainsFunc(k, func(value jsonscan.Token) bool { return value.Kind <= jsonscan.Null })
}

// readKey reads a serialised key, with or without its schema, into values.
func (d *decoder) readKey(data []byte, values keyValues) (payload []byte, l *layout, r relation, err error) {
	if len(data) == 0 {
		return nil, nil, noKey, nil
	}
	if payload, l, err = d.unwrap(&d.table.keys, data); err != nil {
		return nil, nil, noKey, err
	}
	clear(values)
	found, members := 0, 0
	s := jsonscan.Over(payload)
	if s.Peek() == 'n' {
		s.Value()
		return nil, nil, noKey, s.Finish()
	}
	for ; ; members++ {
		at := s.Next(&d.table.keyShape, members)
		if at == jsonscan.End {
			break
		}
		if value := s.Value(); at >= 0 {
			if values[at].Kind != jsonscan.None {
				return nil, nil, noKey, fmt.Errorf("column %s appears twice", d.table.schema.KeyNames()[at])
			}
			values[at] = value
			found++
		}
	}
	switch err := s.Finish(); {
	case err != nil || members == 0:
		return nil, nil, noKey, err
	case found == 0 || found < len(values):
		return payload, l, otherKey, nil
	case found < members:
		return payload, l, widerKey, nil
	}
	return payload, l, sameKey, nil
}

// pickKey finds the key's values in a row that is known to be valid.
func (d *decoder) pickKey(row []byte, values keyValues) keyValues {
	clear(values)
	s := jsonscan.Over(row)
	for i, found := 0, 0; found < len(values); i++ {
		at := s.Next(&d.table.pickShape, i)
		if at == jsonscan.End {
			break
		}
		if value := s.Value(); at >= 0 && values[at].Kind == jsonscan.None {
			values[at] = value
			found++
		}
	}
	return values
}

// writeKeyCell writes column i of the key into the next row.
func (d *decoder) writeKeyCell(l *layout, i int, value jsonscan.Token) error {
	at := d.table.schema.Key[i]
	if value.Kind <= jsonscan.Null {
		return fmt.Errorf("key column %s is null or missing", d.table.schema.Fields[at].Name)
	}
	if err := d.values.convert(l.columns[at].wire, value, l.columns[at].target); err != nil {
		return d.table.describe(at, value, err)
	}
	return nil
}

// writeKey writes a row that is NULL but for its key.
func (d *decoder) writeKey(l *layout, values keyValues) error {
	for i, value := range values {
		if err := d.writeKeyCell(l, i, value); err != nil {
			return err
		}
	}
	d.fillRow()
	return nil
}

// completeKey fills the key's cells that the next row lacks from the message's key.
func (d *decoder) completeKey() error {
	row := len(d.rows.Ops)
	for i, at := range d.table.schema.Key {
		column := &d.rows.Columns[at]
		if column.States[row] == batch.Present {
			continue
		}
		if column.States[row] == batch.Unchanged {
			d.event.unchanged--
		}
		var value jsonscan.Token
		if d.event.relation >= widerKey {
			value = d.key[i]
		}
		column.Truncate(row)
		if err := d.writeKeyCell(d.keyLayout(), i, value); err != nil {
			return err
		}
	}
	return nil
}

// encodeKey returns the encoding of a key, using the space of the next row, which must be empty.
func (d *decoder) encodeKey(l *layout, values keyValues) ([]byte, error) {
	defer d.dropRow()
	if err := d.writeKey(l, values); err != nil {
		return nil, err
	}
	return d.rows.AppendKey(nil, d.table.schema.Key, len(d.rows.Ops)), nil
}

// failedKey returns the key of the record that has just failed, or nil.
func (d *decoder) failedKey() []byte {
	var key []byte
	switch e := &d.event; {
	case d.table.keyless():
	case e.relation >= widerKey:
		key, _ = d.encodeKey(d.keyLayout(), d.key)
	case e.after != nil && e.op != opTombstone:
		key, _ = d.encodeKey(d.rowLayout(), d.pickKey(e.after, d.newKey))
	}
	return key
}
