package replica

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"

	"tarn/ingest/landing"
	"tarn/ingest/sourcedb"
	"tarn/storage/batch"
	"tarn/storage/table"
)

// relation is a table's columns as the stream last described them.
type relation struct {
	member  *member
	columns []*pglogrepl.RelationMessageColumn

	// The rest is set by bind, for the fields of schema.
	schema *batch.Schema
	fields []boundField
	// dropped are the fields that the source no longer has.
	dropped []int
	// identified says that the source sends the key with each update and delete.
	identified bool
}

type boundField struct {
	// column is the field's place in a tuple, or -1 if the source has dropped it.
	column  int
	decoder *sourcedb.Decoder
}

// changes are a table's decoded changes that its writer does not have yet. All are of one relation.
type changes struct {
	relation *relation
	rows     *batch.Batch
	// messages holds each row's message, in case it is refused.
	messages  batch.Column
	movedFrom map[int][]byte
	rejects   []table.Reject
	places    []landing.Place // of the rejects
	// doubt says why the table may differ from its source after these changes.
	doubt string
}

// bind readies a table for the changes of a relation.
func (s *session) bind(m *member, r *relation) error {
	if err := s.flush(m); err != nil {
		return err
	}
	if r.schema != m.writer.Schema() {
		columns := make([]sourcedb.Column, len(r.columns))
		for i, c := range r.columns {
			var err error
			if columns[i], err = s.describeColumn(c); err != nil {
				return err
			}
		}
		before := m.writer.Schema()
		if err := m.evolve(s.ctx, s.db, columns); err != nil {
			return err
		}
		if r.match(m.writer.Schema(), columns); r.schema != before {
			s.surveyAt = time.Time{}
		}
	}
	m.changes = changes{relation: r, rows: batch.New(r.schema), messages: batch.Column{Type: batch.Of(batch.Binary)}}
	return nil
}

// columnType is a type's OID and modifier.
type columnType [2]int64

// describeColumn asks the source only once about a built-in type. Others can be altered.
func (s *session) describeColumn(c *pglogrepl.RelationMessageColumn) (column sourcedb.Column, err error) {
	const firstUserOID = 16384
	of := columnType{int64(c.DataType), int64(c.TypeModifier)}
	column, known := s.builtIn[of]
	if !known {
		if column, err = s.db.Column(s.ctx, c.Name, c.DataType, c.TypeModifier); err == nil && c.DataType < firstUserOID {
			s.builtIn[of] = column
		}
	}
	column.Name = c.Name
	return column, err
}

func (r *relation) match(schema *batch.Schema, columns []sourcedb.Column) {
	r.schema, r.fields = schema, slices.Repeat([]boundField{{column: -1}}, len(schema.Fields))
	for i, column := range columns {
		if at := schema.Index(column.Name); at >= 0 {
			r.fields[at] = boundField{column: i, decoder: column.Decoder(schema.Fields[at])}
		}
	}
	r.dropped = nil
	for at, field := range r.fields {
		if field.column < 0 {
			r.dropped = append(r.dropped, at)
		}
	}
	const identityFlag = 1
	outside := func(at int) bool {
		return r.fields[at].column < 0 || r.columns[r.fields[at].column].Flags&identityFlag == 0
	}
	r.identified = !slices.ContainsFunc(schema.Key, outside)
}

// appendOrder places a change by its transaction's commit and its number in it. A row's own LSN can go backwards.
func appendOrder(dst []byte, commit lsn, index uint64, at time.Time) []byte {
	var position [16]byte
	binary.BigEndian.PutUint64(position[:], uint64(commit))
	binary.BigEndian.PutUint64(position[8:], index)
	return batch.AppendOrder(dst, position[:], at.UnixMilli(), 0)
}

func placeOf(order batch.Order) landing.Place {
	return landing.Place{Offset: int64(binary.BigEndian.Uint64(order)), Index: int64(binary.BigEndian.Uint64(order[8:]))}
}

func describePlace(p landing.Place) string {
	return fmt.Sprintf("%s, change %d", lsn(p.Offset), p.Index)
}

func appendTruncate(rows *batch.Batch) {
	for at := range rows.Columns {
		rows.Columns[at].AppendNull()
	}
	rows.Ops = append(rows.Ops, batch.Truncate)
}

func (s *session) appendChange(m *member, message []byte) error {
	c, kind := &m.changes, pglogrepl.MessageType(message[0])
	if kind == pglogrepl.MessageTypeTruncate {
		appendTruncate(c.rows)
		c.endRow(s.order, message)
		return nil
	}
	wholeOld, err := readTuples(message, len(c.relation.columns), &s.old, &s.new)
	if err != nil {
		return err
	}
	keyless := len(c.rows.Schema.Key) == 0
	if kind != pglogrepl.MessageTypeInsert && (!c.relation.identified || keyless && !wholeOld) {
		return s.recopy(m, "its replica identity has changed")
	}
	if kind == pglogrepl.MessageTypeDelete {
		_, err := s.appendRow(m, s.old, batch.Delete, keyless || wholeOld && m.settings.Rules.WantsOldRows(), message)
		return err
	}
	if len(s.old) > 0 {
		if err := s.appendOldRow(m, message); err != nil {
			return err
		}
	}
	appended, err := s.appendRow(m, s.new, batch.Upsert, true, message)
	if !appended {
		delete(c.movedFrom, c.rows.Len())
	} else if kind == pglogrepl.MessageTypeUpdate && !keyless {
		for _, at := range c.relation.dropped {
			c.rows.Columns[at].States[c.rows.Len()-1] = batch.Absent
		}
	}
	return err
}

// appendOldRow takes from an update's old row the values that the new one leaves out, and removes the old row if the new has another key.
func (s *session) appendOldRow(m *member, message []byte) error {
	c, lacking := &m.changes, false
	for i, cell := range s.new {
		if cell.kind == unchangedCell && s.old[i].kind == textCell {
			s.new[i] = s.old[i]
		} else if cell.kind == unchangedCell {
			lacking = true
		}
	}
	key := c.rows.Schema.Key
	moved := slices.ContainsFunc(key, func(at int) bool {
		column := c.relation.fields[at].column
		return !bytes.Equal(s.old[column].text, s.new[column].text)
	})
	if len(key) > 0 && !moved {
		return nil
	}
	// A MoveOut costs the table a copy of the row, so a plain delete does where it has the same effect.
	op := batch.MoveOut
	if !lacking && (len(key) == 0 || len(c.relation.dropped) == 0) && m.settings.Rules.Deletes == landing.ApplyDeletes && len(m.writer.Tables()) == 1 {
		op = batch.Delete
	}
	appended, err := s.appendRow(m, s.old, op, len(key) == 0, message)
	if appended && op == batch.MoveOut && len(key) > 0 {
		if c.movedFrom == nil {
			c.movedFrom = map[int][]byte{}
		}
		c.movedFrom[c.rows.Len()] = c.rows.AppendKey(nil, key, c.rows.Len()-1)
		if p := m.checkpoint.Copy; lacking && p != nil && s.current.LSN < p.Until {
			c.doubt = "a row changed its key while the copy was interrupted"
		}
	}
	return err
}

// appendRow decodes a whole tuple, or only its key. A row with a value that does not fit becomes a reject.
func (s *session) appendRow(m *member, cells tuple, op batch.Op, whole bool, message []byte) (appended bool, err error) {
	c := &m.changes
	row := len(c.rows.Ops)
	misfit := c.decode(cells, whole)
	if misfit != nil && op != batch.Upsert && len(c.rows.Schema.Key) > 0 {
		c.rows.Truncate(row)
		misfit = c.decode(cells, false)
	}
	if misfit == nil {
		c.rows.Ops = append(c.rows.Ops, op)
		c.endRow(s.order, message)
		return true, nil
	}
	c.rows.Truncate(row)
	reject, err := s.reject(m, describePlace(placeOf(s.order)), misfit.Error(), c.relation.print(message))
	if reject.Row = row; len(c.rows.Schema.Key) > 0 && c.decode(cells, false) == nil {
		reject.Key = c.rows.AppendKey(nil, c.rows.Schema.Key, row)
	}
	c.rows.Truncate(row)
	c.rejects, c.places = append(c.rejects, reject), append(c.places, placeOf(s.order))
	return false, err
}

func (c *changes) decode(cells tuple, whole bool) error {
	schema := c.rows.Schema
	for at, field := range c.relation.fields {
		column := &c.rows.Columns[at]
		if field.column < 0 || !whole && !slices.Contains(schema.Key, at) {
			column.AppendNull()
			continue
		}
		var err error
		switch cell := &cells[field.column]; cell.kind {
		case textCell:
			err = field.decoder.Append(column, cell.text)
		case nullCell:
			err = field.decoder.AppendNull(column)
		default:
			column.AppendUnchanged()
		}
		if err != nil {
			return errors.New(sourcedb.Misfit(schema.Fields[at], string(cells[field.column].text), err))
		}
	}
	return nil
}

func (c *changes) endRow(order, message []byte) {
	c.rows.Orders.AppendBytes(order)
	c.messages.AppendBytes(message)
}

// print returns a change that has been read before as JSON, with each value in the source's text form.
func (r *relation) print(message []byte) []byte {
	change := map[string]any{"op": string(verbOf(message))}
	var old, new tuple
	_, _ = readTuples(message, len(r.columns), &old, &new) // a truncate has no rows
	for name, cells := range map[string]tuple{"before": old, "after": new} {
		values := map[string]any{}
		for i, cell := range cells {
			switch cell.kind {
			case textCell:
				values[r.columns[i].Name] = string(cell.text)
			case nullCell:
				values[r.columns[i].Name] = nil
			}
		}
		if len(cells) > 0 {
			change[name] = values
		}
	}
	text, _ := json.Marshal(change) // strings always marshal
	return text
}

// verbOf names a change the way bronze does.
func verbOf(message []byte) byte { return "cudt"[strings.IndexByte("IUDT", message[0])] }

// flush hands a table its pending changes, and its checkpoint.
func (s *session) flush(m *member) error {
	c := &m.changes
	change := landing.Change{
		Change: table.Change{
			Rows: c.rows, MovedFrom: c.movedFrom, Rejects: c.rejects, Checkpoint: encode(&m.checkpoint),
			Refused: func(row int, cause string) (table.Reject, error) { return s.refused(m, row, cause) },
		},
		Place:       func(row int) landing.Place { return placeOf(c.rows.Order(row)) },
		RejectPlace: func(i int) landing.Place { return c.places[i] },
		Verb:        func(row int) byte { return verbOf(c.messages.Bytes(row)) },
	}
	err := m.writer.Apply(s.ctx, change)
	if err == nil && c.doubt != "" {
		err = s.mend(m, c.doubt)
	}
	if err == nil {
		err = s.takeRepair(m)
	}
	if c.movedFrom, c.rejects, c.places, c.doubt = nil, nil, nil, ""; c.rows != nil {
		c.rows.Truncate(0)
		c.messages.Truncate(0)
	}
	return s.blame(m, err)
}

// refused rejects a row that the table cannot apply. If that is for want of an earlier row, the table has lost one.
func (s *session) refused(m *member, row int, cause string) (table.Reject, error) {
	c := &m.changes
	unchanged := slices.ContainsFunc(c.rows.Columns, func(column batch.Column) bool { return column.States[row] == batch.Unchanged })
	position, printed := describePlace(placeOf(c.rows.Order(row))), c.relation.print(c.messages.Bytes(row))
	if !unchanged && (c.rows.Op(row) == batch.Upsert || len(c.rows.Schema.Key) > 0) {
		return s.reject(m, position, cause, printed)
	}
	c.doubt = "a change found no row to apply to"
	return table.Reject{Pipeline: s.routes.Def.Name, Position: position, Cause: cause, Payload: printed}, nil
}
