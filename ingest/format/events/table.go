package events

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"tarn/ingest/format/cell"
	"tarn/ingest/format/jsonscan"
	"tarn/storage/batch"
)

// maxLayouts bounds the embedded schemas kept for a table's keys, and for its values.
// More than one is current only while partitions pass a change of schema.
const maxLayouts = 8

// table is what a decoder has worked out for one version of a table's schema.
type table struct {
	schema *batch.Schema
	// absent says that the table does not exist yet, and schema is empty.
	absent bool
	// chosen says that a user picked the key, so it may differ from the messages'.
	chosen bool
	// conflict is set if the key option contradicts the table.
	conflict error

	positions map[string]int
	targets   []cell.Target
	// bare reads messages that have no schema.
	bare         *layout
	keys, values side
	// The slots of these two are positions in the schema.
	rowShape, otherKeyShape jsonscan.Shape
	// The slots of these two are positions in the key. One reads keys, and the other rows.
	keyShape, pickShape jsonscan.Shape

	// deletes holds each lane's last `d`.
	deletes map[uint16]*deleteMark
}

// side holds the layouts of a table's keys or of its values.
type side struct {
	envelope bool
	layouts  []*layout
	recent   *layout
}

// layout says how to read each of a table's columns, under an embedded schema or none.
type layout struct {
	// text is the embedded schema, and prefix all that came before the payload in a message with it.
	text, prefix string
	// form identifies text, and is never zero.
	form    uint64
	fields  []wireField
	columns []column
	// unfit says that the table has to change before it can take these fields.
	unfit bool
	// untyped says that some column has no type but the one that JSON gave it.
	untyped bool
}

type column struct {
	wire   *wire
	target *cell.Target
	filler string
}

func newTable(schema *batch.Schema, key []string) *table {
	t := &table{schema: schema, absent: schema == nil, values: side{envelope: true}, deletes: map[uint16]*deleteMark{}}
	if t.absent {
		t.schema = &batch.Schema{}
	}
	t.positions = make(map[string]int, len(t.schema.Fields))
	for at, field := range t.schema.Fields {
		t.positions[fold(field.Name)] = at
		t.targets = append(t.targets, cell.For(field))
	}
	t.bare = t.bind(nil)
	t.rowShape.SlotOf = func(name []byte) int { return t.position(string(name)) }
	t.keyShape.SlotOf = func(name []byte) int { return slices.Index(t.schema.Key, t.position(string(name))) }
	t.otherKeyShape.SlotOf, t.pickShape.SlotOf = t.rowShape.SlotOf, t.keyShape.SlotOf

	declared := slices.ContainsFunc(t.schema.Key, func(at int) bool { return t.schema.Fields[at].Declared != "" })
	t.chosen = declared || len(key) > 0
	if have := t.schema.KeyNames(); len(key) > 0 && len(have) > 0 && !declared && !slices.Equal(foldedSet(key), foldedSet(have)) {
		t.conflict = stopf("the key option names (%s), but the table's key is (%s); drop the table to mirror it under the new key",
			strings.Join(key, ", "), strings.Join(have, ", "))
	}
	return t
}

// fold gives one spelling to the names that match in any letter case.
func fold(name string) string { return strings.ToLower(strings.ToUpper(name)) }

func foldedSet(names []string) []string {
	folded := make([]string, len(names))
	for i, name := range names {
		folded[i] = fold(name)
	}
	slices.Sort(folded)
	return folded
}

// position returns the place of the named column, or -1.
func (t *table) position(name string) int {
	if at, ok := t.positions[fold(name)]; ok {
		return at
	}
	return -1
}

func (t *table) keyless() bool { return len(t.schema.Key) == 0 }

// bind matches an embedded schema's fields with the table's columns.
func (t *table) bind(fields []wireField) *layout {
	l := &layout{form: 1, fields: fields, columns: make([]column, len(t.targets))}
	for _, field := range fields {
		at := t.position(field.name)
		if at < 0 || l.columns[at].wire != nil || !takes(t.schema.Fields[at], field.wire.home) {
			l.unfit = true
			continue
		}
		l.columns[at] = column{wire: field.wire.into(t.schema.Fields[at]), filler: field.filler}
	}
	for at, field := range t.schema.Fields {
		c := &l.columns[at]
		if c.target = &t.targets[at]; c.wire == nil {
			c.wire = impliedBy(field)
			l.untyped = l.untyped || field.Declared == ""
		}
	}
	return l
}

// takes reports whether a column can stay as it is for a source column whose home is the given type.
func takes(field batch.Field, home batch.Type) bool {
	// MySQL's BOOLEAN is a small integer in snapshots and a truth value in the stream.
	flag := func(kind batch.Kind) bool { return kind == batch.Bool || kind == batch.Int8 || kind == batch.Int16 }
	return field.Declared != "" || home.WidensTo(field.Type) ||
		(home.Kind == batch.Bool && flag(field.Type.Kind)) || (field.Type.Kind == batch.Bool && flag(home.Kind))
}

// unwrap parts {"schema":…,"payload":…}. Any other message is its own payload, with no layout.
func (d *decoder) unwrap(side *side, data []byte) (payload []byte, l *layout, err error) {
	if l := side.recent; l != nil && l.prefix != "" && len(data) > len(l.prefix) &&
		data[len(data)-1] == '}' && string(data[:len(l.prefix)]) == l.prefix {
		return data[len(l.prefix) : len(data)-1], l, nil
	}
	if len(data) > 2 && data[1] == '"' && data[2] != 's' && data[2] != 'p' && data[2] != '\\' {
		return data, nil, nil
	}
	var schema, prefix []byte
	s := jsonscan.Over(data)
	for i := 0; ; i++ {
		name := s.Member(i)
		if name.Kind == jsonscan.None {
			break
		}
		c, start := s.Peek(), s.Pos()
		switch name := name.Unescaped(&d.values.text); {
		case string(name) == "schema" && schema == nil && (c == '{' || c == 'n'):
			if side.recent == nil || !s.Take(side.recent.text) {
				s.Value()
			}
			schema = s.Since(start)
		case string(name) == "payload" && payload == nil:
			if schema != nil {
				prefix = data[:start]
			}
			s.Value()
			payload = s.Since(start)
		default:
			return data, nil, nil
		}
	}
	switch {
	case schema == nil || payload == nil:
		return data, nil, nil
	case s.Finish() != nil:
		return nil, nil, s.Finish()
	case schema[0] == 'n':
		return payload, nil, nil
	}
	if side.recent, err = d.layoutOf(side, schema); err == nil && side.recent.prefix != string(prefix) && len(prefix) < len(schema)+1024 {
		side.recent.prefix = string(prefix)
	}
	return payload, side.recent, err
}

func (d *decoder) layoutOf(side *side, schema []byte) (*layout, error) {
	for _, l := range side.layouts {
		if l.text == string(schema) {
			return l, nil
		}
	}
	fields, err := rowFields(schema, side.envelope)
	if err != nil {
		return nil, err
	}
	l := d.table.bind(fields)
	l.text, l.form = string(schema), xxh3.Hash(schema)|2
	if len(side.layouts) == maxLayouts {
		side.layouts = slices.Delete(side.layouts, 0, 1)
	}
	side.layouts = append(side.layouts, l)
	d.cachedBytes += 3*len(schema) + bytesPerColumn*len(l.columns)
	return l, nil
}

// describe names a value that a column refused.
func (t *table) describe(at int, token jsonscan.Token, err error) error {
	const shown = 80
	text := bytes.ToValidUTF8(jsonscan.Token{Kind: token.Kind, Text: token.Text[:min(len(token.Text), shown)]}.AppendJSON(nil), nil)
	if len(token.Text) > shown {
		text = append(text, "…"...)
	}
	field := t.schema.Fields[at]
	return fmt.Errorf("column %s (%s) cannot take %s: %w", field.Name, cmp.Or(field.Declared, field.Type.String()), text, err)
}
