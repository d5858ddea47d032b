package events

import (
	"errors"
	"iter"
	"slices"

	"tarn/ingest/format/connect"
	"tarn/ingest/format/jsonscan"
)

// This file is all that knows how a message is encoded. It reads one into rows of members, for the rest to interpret.

var errNotStruct = errors.New("it is not a record of fields")

// row is the members of one struct in a message.
type row struct {
	present bool
	members []jsonscan.Member
	// json is the object that they were read from, if the message is JSON.
	json []byte
}

func (r *row) set(members []jsonscan.Member, json []byte) {
	r.present, r.members, r.json = true, members, json
}

// jsonMembers yields the names and values of a row in JSON.
func (r *row) jsonMembers() iter.Seq2[string, jsonscan.Token] {
	return func(yield func(string, jsonscan.Token) bool) {
		for name, value := range (jsonscan.Token{Kind: jsonscan.Object, Text: r.json}).Members() {
			if !yield(string(name.AppendUnescaped(nil)), value) {
				return
			}
		}
	}
}

// The structs that are read as rows: those in an envelope, by their slots, and then the outermost.
const (
	outermost = memberSource + 1 + iota
	structCount
)

// message is one key or value as it was read. Its buffers serve the next one too.
type message struct {
	// The members of each struct are in buffer, where binary says, or without that in json.
	json   [structCount][]jsonscan.Member
	buffer connect.Buffer
	binary *binaryLayout
}

// members returns those of a struct that the message has.
func (m *message) members(which int) []jsonscan.Member {
	if m.binary == nil {
		return m.json[which]
	}
	s := m.binary.structs[which]
	return m.buffer.Members[s.At : s.At+len(s.Slots)]
}

// size returns the bytes that the buffers hold.
func (m *message) size() int {
	const memberBytes = 48
	size := cap(m.buffer.Text) + 4*cap(m.buffer.Stack)
	for _, members := range m.json {
		size += memberBytes * cap(members)
	}
	return size
}

// forget lets go of the bytes that members point to.
func (m *message) forget() {
	for _, members := range m.json {
		clear(members[:cap(members)])
	}
	clear(m.buffer.Members)
}

// jsonLayouts remember how a table's JSON is written.
type jsonLayouts struct {
	key, otherKey, value jsonscan.Layout
	inner                [outermost]jsonscan.Layout
}

// connectJSON points a table's layouts at the decoder's buffers.
func (d *decoder) connectJSON(t *table) {
	j := &t.json
	column := func(name []byte) int { return t.position(string(name)) }
	j.key = jsonscan.Layout{SlotOf: column, Into: &d.keyMessage.json[outermost]}
	j.otherKey = jsonscan.Layout{SlotOf: column, Into: &d.otherKeyMessage.json[outermost]}
	j.value = jsonscan.Layout{SlotOf: func(name []byte) int { return t.valueSlot(string(name)) }, Into: &d.valueMessage.json[outermost]}
	if t.envelope != Debezium {
		return
	}
	for slot := range j.inner {
		j.inner[slot] = jsonscan.Layout{SlotOf: func(name []byte) int { return t.innerSlot(slot, string(name)) }, Into: &d.valueMessage.json[slot]}
	}
	j.value.Within = func(slot int) *jsonscan.Layout {
		if slot < 0 || slot >= outermost {
			return nil
		}
		return &j.inner[slot]
	}
}

// valueSlot returns the slot of a member of a value's outermost struct.
func (t *table) valueSlot(name string) int {
	if t.envelope == Debezium {
		return envelopeSlot(name)
	}
	return t.slot(name)
}

// innerSlot returns the slot of a member of a struct in an envelope.
func (t *table) innerSlot(outer int, name string) int {
	if outer == memberSource {
		return sourceSlot(name)
	}
	return t.position(name)
}

// binaryLayout says where a plan is to put a message's fields.
type binaryLayout struct {
	plan      connect.Plan
	selection *connect.Selection
	// structs holds the selection of each struct that the schema has, and members their total of fields.
	structs [structCount]*connect.Selection
	members int
	// names are those of the outermost struct's fields.
	names []string
}

func (b *binaryLayout) add(which int, fields []connect.Schema, slotOf func(name string) int) *connect.Selection {
	s := &connect.Selection{At: b.members}
	for _, field := range fields {
		s.Slots = append(s.Slots, slotOf(field.Field))
	}
	b.structs[which], b.members = s, b.members+len(fields)
	return s
}

func (t *table) selectFields(schema *connect.Schema, plan connect.Plan, ofValue bool) (*binaryLayout, error) {
	b := &binaryLayout{plan: plan}
	switch {
	case schema.Type != "struct" && (ofValue || !t.isScalarKey(schema)):
		return nil, errNotStruct
	case !ofValue:
		b.selection = b.add(outermost, t.columnsOf(schema, false), t.position)
		return b, nil
	}
	b.selection = b.add(outermost, schema.Fields, t.valueSlot)
	for _, field := range schema.Fields {
		b.names = append(b.names, field.Field)
	}
	if t.envelope == Debezium {
		b.selection.Inner = make([]*connect.Selection, len(schema.Fields))
		for i, slot := range b.selection.Slots {
			if field := schema.Fields[i]; slot >= 0 && slot < outermost && field.Type == "struct" {
				b.selection.Inner[i] = b.add(slot, field.Fields, func(name string) int { return t.innerSlot(slot, name) })
			}
		}
	}
	return b, nil
}

// read reads a payload by its layout, which may be nil. It leaves the row as it is for JSON's null.
func (m *message) read(payload []byte, l *layout, json *jsonscan.Layout, into *row) error {
	if l == nil || l.binary == nil {
		s := jsonscan.Over(payload)
		if s.Peek() == 'n' {
			s.Value()
			return s.Finish()
		}
		s.Object(json)
		m.binary = nil
		into.set(m.json[outermost], payload)
		return s.Finish()
	}
	b := l.binary
	if len(m.buffer.Members) < b.members {
		m.buffer.Members = slices.Grow(m.buffer.Members, b.members)[:b.members]
	}
	m.binary = b
	into.set(m.members(outermost), nil)
	return b.plan.Read(payload, b.selection, &m.buffer)
}
