package events

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tarn/ingest/format/cell"
	"tarn/ingest/format/jsonscan"
	"tarn/storage/batch"
)

// unknownColumn is the slot of a row's member that the table has no column for. Any other
// slot is a column's position, or is lower still and marks a member that is not of the row.
const unknownColumn = -1

// table is what a decoder has worked out for one version of a table's schema.
type table struct {
	schema   *batch.Schema
	envelope Envelope
	// absent says that the table does not exist yet, and schema is empty.
	absent bool
	// chosen says that a user picked the key, so it may differ from the messages'.
	chosen bool
	// declared says that a user gave every column its type.
	declared bool
	// conflict is set if the key option contradicts the table.
	conflict error

	positions map[string]int
	targets   []cell.Target
	// types are the source's columns, if they are known.
	types       []batch.Field
	typesByName map[string]batch.Field

	// bare reads messages that have no schema.
	bare         *layout
	keys, values side
	json         jsonLayouts

	// deletes holds each lane's last `d`.
	deletes map[uint16]*deleteMark
}

// layout says how to read each of a table's columns, under one schema or none.
type layout struct {
	// form identifies the schema, and is never zero.
	form   uint64
	fields []wireField
	// text is a schema that was embedded, and prefix all that came before the payload in a message with it.
	text, prefix string
	// binary is set for a registered schema whose messages are not JSON.
	binary *binaryLayout
	// terse marks a schema that has neither defaults nor most logical types, as Protobuf's do not.
	terse bool

	columns []column
	// lacks holds the positions of the columns that the schema does not have.
	lacks []int
	// unfit says that the table has to change before it can take these fields.
	unfit bool
	// untyped says that some column has no type but the one that JSON gave it.
	untyped bool
}

type column struct {
	target *cell.Target
	// Integers from low to high, and text of up to textBytes, are stored as they come.
	low, high int64
	textBytes int
	wire      *wire
	initial   string
}

func newTable(schema *batch.Schema, options *Options) *table {
	t := &table{schema: schema, envelope: options.Envelope, absent: schema == nil, values: side{ofValues: true}, deletes: map[uint16]*deleteMark{}}
	if t.absent {
		t.schema = &batch.Schema{}
	}
	t.positions, t.declared = make(map[string]int, len(t.schema.Fields)), !t.absent
	for at, field := range t.schema.Fields {
		t.positions[fold(field.Name)] = at
		t.targets = append(t.targets, cell.For(field))
		t.targets[at].CutsNanos = !slices.Contains(t.schema.Key, at) // two keys must not become one
		t.targets[at].Column = &batch.Column{Type: field.Type}       // until a call gives it a buffer
		t.declared = t.declared && field.Declared != ""
	}
	t.bare = t.bind(&layout{form: 1})

	key := options.Key
	declared := slices.ContainsFunc(t.schema.Key, func(at int) bool { return t.schema.Fields[at].Declared != "" })
	t.chosen = declared || len(key) > 0 || (t.envelope == NoEnvelope && !t.keyless())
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

// position returns the place of the named column, or unknownColumn.
func (t *table) position(name string) int {
	if at, ok := t.positions[fold(name)]; ok {
		return at
	}
	return unknownColumn
}

// slot returns the slot of a member of a row.
func (t *table) slot(name string) int {
	if t.envelope == Unwrapped {
		if slot, added := addedSlot(name); added {
			return slot
		}
	}
	return t.position(name)
}

func (t *table) keyless() bool { return len(t.schema.Key) == 0 }

// bind matches a layout's fields with the table's columns.
func (t *table) bind(l *layout) *layout {
	l.columns, l.lacks, l.unfit, l.untyped = make([]column, len(t.targets)), nil, false, false
	for _, field := range t.refine(l) {
		at := t.position(field.name)
		if at < 0 || l.columns[at].wire != nil || !takes(t.schema.Fields[at], field.wire.home) {
			l.unfit = true
			continue
		}
		l.columns[at] = column{wire: field.wire.into(t.schema.Fields[at], t.impliedBy(t.schema.Fields[at])), initial: field.initial}
	}
	for at, field := range t.schema.Fields {
		c := &l.columns[at]
		if c.target = &t.targets[at]; c.wire == nil {
			_, typed := t.sourceColumn(field)
			c.wire = t.impliedBy(field)
			l.untyped = l.untyped || (field.Declared == "" && !typed)
			if l.fields != nil {
				l.lacks = append(l.lacks, at)
			}
		}
		c.findShortcuts()
	}
	return l
}

// rebind binds every layout again, for other source types.
func (t *table) rebind() {
	for _, l := range slices.Concat([]*layout{t.bare}, t.keys.layouts, t.values.layouts) {
		t.bind(l)
	}
}

// maxShortcutMicros is short of every count that stands for an infinity.
const maxShortcutMicros = 9e18

func (c *column) findShortcuts() {
	c.low, c.high, c.textBytes = 1, 0, -1
	switch w := c.wire; {
	case w.encoding == asSent || w.encoding == asNumber || w.encoding == asScaled:
		if c.low, c.high = c.target.IntRange(); w.encoding != asNumber {
			c.textBytes = min(c.target.TextBytes(), maxPlaceholderBytes)
		}
	case w.encoding == asTimestamp && w.perSecond == 1e6 && c.target.TakesMicros():
		c.low, c.high = w.doubtful+1, maxShortcutMicros
	}
}

// takes reports whether a column can stay as it is for a source column whose home is the given type.
func takes(field batch.Field, home batch.Type) bool {
	// MySQL's BOOLEAN is a small integer in snapshots and a truth value in the stream.
	flag := func(kind batch.Kind) bool { return kind == batch.Bool || kind == batch.Int8 || kind == batch.Int16 }
	return field.Declared != "" || home.WidensTo(field.Type) ||
		(home.Kind == batch.Bool && flag(field.Type.Kind)) || (field.Type.Kind == batch.Bool && flag(home.Kind))
}

// describe names a value that a column refused.
func (t *table) describe(at int, value *jsonscan.Member, err error) error {
	const shown = 80
	start := *value
	start.Text = start.Text[:min(len(start.Text), shown)]
	text := bytes.ToValidUTF8(start.AppendJSON(nil), nil)
	if len(value.Text) > shown {
		text = append(text, "…"...)
	}
	field := t.schema.Fields[at]
	return fmt.Errorf("column %s (%s) cannot take %s: %w", field.Name, cmp.Or(field.Declared, field.Type.String()), text, err)
}
