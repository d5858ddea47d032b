package events

import (
	"errors"
	"fmt"
	"strings"

	"tarn/ingest/format/jsonscan"
	"tarn/ingest/format/registry"
)

// The operations of an event: Debezium's letters, and two for records that have none.
const (
	opRead      = 'r'
	opCreate    = 'c'
	opUpdate    = 'u'
	opDelete    = 'd'
	opTruncate  = 't'
	opMessage   = 'm'
	opTombstone = 0
	opOther     = 1
)

// event is one record as far as it has been read.
type event struct {
	// otherKey is one from a header.
	key, otherKey messageKey
	eventValue
}

// eventValue is all of an event that starts afresh with each record.
type eventValue struct {
	op byte
	// layout is that of the value's schema, or nil.
	layout        *layout
	before, after row
	// unchanged counts the placeholders in after.
	unchanged int
	source    source
	// outage is set once a schema could not be had, whatever became of the error.
	outage error
	// untyped says that the evolution that it needs takes a type from JSON.
	untyped bool
}

// The members of an envelope, of a transaction marker and of a schema change. The first three are structs.
const (
	memberBefore = iota
	memberAfter
	memberSource
	memberOp
	memberEventCount
	memberCollections
	memberDDL
)

func envelopeSlot(name string) int {
	switch name {
	case "before":
		return memberBefore
	case "after":
		return memberAfter
	case "source":
		return memberSource
	case "op":
		return memberOp
	case "event_count":
		return memberEventCount
	case "data_collections":
		return memberCollections
	case "ddl":
		return memberDDL
	}
	return jsonscan.Skip
}

var errNoOp = errors.New(`it has no "op", so it is not a Debezium change event; for other events set the envelope option`)

// readValue reads a value that is not null.
func (d *decoder) readValue(data []byte) (err error) {
	e := &d.event
	if data, e.layout, err = d.open(&d.table.values, data, d.header(registry.ValueHeader)); err != nil {
		return err
	}
	var value row
	switch err := d.valueMessage.read(data, e.layout, &d.table.json.value, &value); {
	case err != nil || !value.present:
		return err
	case d.plain:
		e.op, e.after = opCreate, value
		return nil
	case d.options.Envelope == Unwrapped:
		return d.readUnwrapped(value)
	}
	return d.readEnvelope(&value)
}

func (d *decoder) readEnvelope(value *row) error {
	e := &d.event
	var op *jsonscan.Member
	seen, malformed := 0, false
	for i := range value.members {
		m := &value.members[i]
		if m.Slot < 0 {
			continue
		}
		malformed = malformed || (m.Slot <= memberOp && seen&(1<<m.Slot) != 0)
		seen |= 1 << m.Slot
		switch {
		case m.Slot == memberOp:
			op = m
		case m.Slot > memberSource || m.Kind == jsonscan.Null:
		case m.Kind != jsonscan.Object || (value.json == nil && m.Text != nil):
			malformed = malformed || m.Slot != memberSource
		case m.Slot == memberSource:
			d.readSource(d.valueMessage.members(memberSource))
		case m.Slot == memberAfter:
			e.after.set(d.valueMessage.members(memberAfter), m.Text)
		default:
			e.before.set(d.valueMessage.members(memberBefore), m.Text)
		}
	}
	if op == nil {
		const marker, schemaChange = 1<<memberEventCount | 1<<memberCollections, 1<<memberDDL | 1<<memberSource
		if e.op = opOther; seen&marker == marker || seen&schemaChange == schemaChange || d.isHeartbeat(value) {
			return nil
		}
		return errNoOp
	}
	if malformed {
		return errors.New(`its "before" or "after" is not an object, or a part of the envelope appears twice`)
	}
	return d.setOp(op.Token)
}

// isHeartbeat reports whether a value holds nothing but the connector's time.
func (d *decoder) isHeartbeat(value *row) bool {
	var names []string
	if l := d.event.layout; value.json == nil {
		names = l.binary.names
	}
	for name := range value.jsonMembers() {
		names = append(names, name)
	}
	for _, name := range names {
		if name != "ts_ms" && name != "ts_us" && name != "ts_ns" {
			return false
		}
	}
	return names != nil
}

func (d *decoder) setOp(op jsonscan.Token) error {
	if text := op.Unescaped(&d.values.text); op.IsString() && len(text) == 1 {
		switch text[0] {
		case opRead, opCreate, opUpdate, opDelete, opTruncate, opMessage:
			d.event.op = text[0]
			return nil
		}
	}
	return fmt.Errorf("its op %.20q is unknown", op.Text)
}

// The slots of the fields that ExtractNewRecordState adds to a row. Those of `source` are below them.
const (
	addedOp = unknownColumn - 1 - iota
	addedDeleted
	addedSource
)

// addedSlot reports whether a field of an unwrapped row was added from the envelope, and gives its slot.
func addedSlot(name string) (slot int, added bool) {
	name, added = strings.CutPrefix(name, "__")
	inSource, qualified := strings.CutPrefix(name, "source_")
	switch slot := sourceSlot(inSource); {
	case !added:
		return 0, false
	case name == "op":
		return addedOp, true
	case name == "deleted":
		return addedDeleted, true
	case slot != jsonscan.Skip && name != "ts_ms": // which is the connector's time
		return addedSource - slot, true
	}
	switch name {
	case "ts_ms", "ts_us", "ts_ns", "version", "connector", "name", "db", "schema", "table", "txId", "xmin", "thread", "query", "origin", "origin_lsn":
		return jsonscan.Skip, true
	}
	return jsonscan.Skip, qualified || strings.HasPrefix(name, "transaction_")
}

// readUnwrapped parts a row from the fields that were added to it.
func (d *decoder) readUnwrapped(value row) error {
	e := &d.event
	op, deleted := jsonscan.Token{Kind: jsonscan.Raw, Text: d.header("__op")}, false
	columns, source := value.members[:0], d.added[:0]
	for _, m := range value.members {
		switch {
		case m.Slot >= unknownColumn:
			columns = append(columns, m)
		case m.Slot == jsonscan.Skip || m.Kind == jsonscan.Null:
		case m.Slot == addedOp:
			op = m.Token
		case m.Slot == addedDeleted:
			deleted = m.Kind == jsonscan.True || string(m.Text) == "true"
		default:
			m.Slot = addedSource - m.Slot
			source = append(source, m)
		}
	}
	d.readSource(source)
	clear(source)
	d.added, value.members, e.op = source, columns, opCreate
	if len(op.Text) > 0 {
		if err := d.setOp(op); err != nil {
			return err
		}
	}
	if deleted || e.op == opDelete {
		e.op, e.before = opDelete, value
	} else {
		e.after = value
	}
	return nil
}
