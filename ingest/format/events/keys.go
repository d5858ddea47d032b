package events

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"tarn/ingest/format/jsonscan"
	"tarn/ingest/format/registry"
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

// messageKey is a record's key, or one from its headers.
type messageKey struct {
	row
	// text is the key without its schema, whose layout may be nil.
	text     []byte
	layout   *layout
	relation relation
	values   keyValues
}

func (k *messageKey) reset() { k.row, k.text, k.layout, k.relation = row{}, nil, nil, noKey }

// names returns the names of the key's fields.
func (k *messageKey) names() (names []string) {
	for name := range k.jsonMembers() {
		names = append(names, name)
	}
	if k.json == nil && k.relation != noKey && k.layout != nil {
		for _, field := range k.layout.fields {
			names = append(names, field.name)
		}
	}
	return names
}

// keyValues holds a value, or nil, for each column of the table's key, in its order.
type keyValues []*jsonscan.Member

// equal reports whether two keys are written alike.
func (k keyValues) equal(other keyValues) bool {
	return slices.EqualFunc(k, other, func(a, b *jsonscan.Member) bool {
		return a == b || (a != nil && b != nil && a.Kind == b.Kind && a.Word == b.Word && bytes.Equal(a.Text, b.Text))
	})
}

// complete reports whether no value is missing or null.
func (k keyValues) complete() bool {
	return !slices.ContainsFunc(k, func(value *jsonscan.Member) bool { return value == nil || value.Kind == jsonscan.Null })
}

// readKey reads a serialised key, with or without its schema. After an error there is no key.
func (d *decoder) readKey(key *messageKey, data, idHeader []byte) error {
	if key.reset(); len(data) == 0 && (data == nil || idHeader == nil) {
		return nil
	}
	t, into, json := d.table, &d.keyMessage, &d.table.json.key
	if key != &d.event.key {
		into, json = &d.otherKeyMessage, &t.json.otherKey
	}
	text, l, err := d.open(&t.keys, data, idHeader)
	if err != nil {
		return err
	}
	if d.plain && len(t.schema.Key) == 1 && (l == nil || l.binary == nil) && !bytes.HasPrefix(text, []byte("{")) {
		return d.readScalarKey(key, text, l)
	}
	var fields row
	if err := into.read(text, l, json, &fields); err != nil || len(fields.members) == 0 {
		return err
	}
	clear(key.values)
	found := 0
	for i := range fields.members {
		if at := slices.Index(t.schema.Key, fields.members[i].Slot); at >= 0 {
			if key.values[at] != nil {
				return fmt.Errorf("column %s appears twice", t.schema.KeyNames()[at])
			}
			key.values[at] = &fields.members[i]
			found++
		}
	}
	key.set(fields.members, fields.json)
	switch key.text, key.layout = text, l; {
	case found == 0 || found < len(key.values):
		key.relation = otherKey
	case found < len(fields.members):
		key.relation = widerKey
	default:
		key.relation = sameKey
	}
	return nil
}

// readScalarKey reads a plain event's key that is the key column's value, as JSON or as bare text.
func (d *decoder) readScalarKey(key *messageKey, text []byte, l *layout) error {
	token, err := jsonscan.Parse(text)
	if err != nil || (l == nil && !token.IsString() && d.table.targets[d.table.schema.Key[0]].Type.Kind.IsText()) {
		if token = (jsonscan.Token{Kind: jsonscan.Raw, Text: text}); !jsonscan.ValidUTF8(text) {
			return fmt.Errorf("it is neither JSON nor text: %w", err)
		}
	}
	key.text, key.layout, key.relation, key.values[0] = text, l, sameKey, &jsonscan.Member{Token: token}
	return nil
}

// readRecordKey reads the key of the record itself.
func (d *decoder) readRecordKey() error {
	return d.readKey(&d.event.key, d.records[d.at].Key, d.header(registry.KeyHeader))
}

// sameKey reports whether a header's key is the message's. The two need not be in one encoding.
// It uses the space of the next row, which must be empty.
func (d *decoder) sameKey(other *messageKey) bool {
	own, err := d.encodeKey(d.keyLayout(), d.event.key.values)
	theirs, _ := d.encodeKey(cmp.Or(other.layout, d.keyLayout()), other.values)
	return err == nil && bytes.Equal(own, theirs)
}

// pickKey finds the key's values in a row.
func (d *decoder) pickKey(from *row, values keyValues) keyValues {
	for i, at := range d.table.schema.Key {
		values[i] = nil
		for j := range from.members {
			if from.members[j].Slot == at {
				values[i] = &from.members[j]
				break
			}
		}
	}
	return values
}

// writeKeyCell writes column i of the key into the next row.
func (d *decoder) writeKeyCell(l *layout, i int, value *jsonscan.Member) error {
	at := d.table.schema.Key[i]
	if value == nil || value.Kind == jsonscan.Null {
		return fmt.Errorf("key column %s is null or missing", d.table.schema.Fields[at].Name)
	}
	if err := d.values.convert(l.columns[at].wire, value, l.columns[at].target); err != nil {
		return d.table.describe(at, value, err)
	}
	return nil
}

// replaceKey writes a key into the next row, in place of any that it has.
func (d *decoder) replaceKey(l *layout, values keyValues) error {
	for i, value := range values {
		d.rows.Columns[d.table.schema.Key[i]].Truncate(len(d.rows.Ops))
		if err := d.writeKeyCell(l, i, value); err != nil {
			return err
		}
	}
	return nil
}

// writeKey writes a row that is NULL but for its key.
func (d *decoder) writeKey(l *layout, values keyValues) error {
	err := d.replaceKey(l, values)
	if err == nil {
		d.fillRow()
	}
	return err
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
		var value *jsonscan.Member
		if d.event.key.relation >= widerKey {
			value = d.event.key.values[i]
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
	case e.key.relation >= widerKey:
		key, _ = d.encodeKey(d.keyLayout(), e.key.values)
	case e.after.present && e.op != opTombstone:
		key, _ = d.encodeKey(d.rowLayout(), d.pickKey(&e.after, d.newKey))
	}
	return key
}
