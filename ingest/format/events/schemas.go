package events

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"tarn/ingest/format/connect"
	"tarn/ingest/format/jsonscan"
	"tarn/ingest/format/registry"
	"tarn/storage/batch"
)

// maxLayouts bounds the schemas kept for a table's keys, and for its values. In a database's
// stream more than one is current only while partitions pass a change of schema.
const maxLayouts = 64

var errNoRegistry = errors.New("it starts with a schema's id, as Avro and Protobuf do, and the connection has no " + registry.OptionURL)

// side holds the layouts of a table's keys or of its values. Each has as its text an embedded
// schema, or the bytes that name a registered one: its id and, in Protobuf, the path of a message.
type side struct {
	ofValues bool
	layouts  []*layout
	recent   *layout
}

// open parts a key or a value into its payload and the layout of its schema, which is nil if it has none.
// idHeader is the header that gives the schema's id in place of the data, if there is one.
func (d *decoder) open(side *side, data, idHeader []byte) (payload []byte, l *layout, err error) {
	switch {
	case idHeader != nil:
		_, l, err = d.registered(side, idHeader)
		return data, l, err
	case registry.IsFramed(data):
		return d.registered(side, data)
	case side.ofValues && d.options.Format != AnyFormat && d.options.Format != JSON:
		return nil, nil, fmt.Errorf("it does not start with a schema's id, and the format is %s", d.options.Format)
	}
	return d.unwrap(side, data)
}

// registered reads the id that data starts with.
func (d *decoder) registered(side *side, data []byte) (rest []byte, l *layout, err error) {
	names := func(l *layout) bool { return len(data) >= len(l.text) && string(data[:len(l.text)]) == l.text }
	if l := side.recent; l != nil && names(l) && registry.IsFramed(data) {
		return data[len(l.text):], l, nil
	}
	id, rest, err := registry.CutID(data)
	if err != nil {
		return nil, nil, err
	}
	if at := slices.IndexFunc(side.layouts, names); at >= 0 {
		side.recent = side.layouts[at]
		return data[len(side.recent.text):], side.recent, nil
	}
	if d.options.Registry == nil {
		return nil, nil, errNoRegistry
	}
	schema, err := d.options.Registry.Schema(id)
	if errors.As(err, new(registry.Unavailable)) {
		d.event.outage = retry{err}
	}
	if err != nil {
		return nil, nil, err
	}
	if format := d.options.Format; side.ofValues && format != AnyFormat && string(format) != schema.Encoding {
		return nil, nil, fmt.Errorf("its schema %s is %s, and the format is %s", id, schema.Encoding, format)
	}
	var path []byte
	if schema.Encoding == registry.Protobuf {
		if path, rest, err = registry.CutPath(rest); err != nil {
			return nil, nil, err
		}
	}
	types, plan, err := schema.Message(path)
	if err == nil {
		l, err = d.addLayout(side, data[:len(data)-len(rest)], types, plan, schema.Encoding == registry.Protobuf)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("schema %s cannot be used: %w", id, err)
	}
	return rest, l, nil
}

// unwrap parts {"schema":…,"payload":…}. Any other JSON is its own payload, with no layout.
func (d *decoder) unwrap(side *side, data []byte) (payload []byte, l *layout, err error) {
	recent := side.recent
	if recent != nil && recent.prefix != "" && len(data) > len(recent.prefix) &&
		data[len(data)-1] == '}' && string(data[:len(recent.prefix)]) == recent.prefix {
		return data[len(recent.prefix) : len(data)-1], recent, nil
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
			if recent == nil || !s.Take(recent.text) {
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
	if l, err = d.embedded(side, schema); err == nil && l.prefix != string(prefix) && len(prefix) < len(schema)+1024 {
		l.prefix = string(prefix)
	}
	return payload, l, err
}

func (d *decoder) embedded(side *side, text []byte) (*layout, error) {
	if at := slices.IndexFunc(side.layouts, func(l *layout) bool { return l.text == string(text) }); at >= 0 {
		side.recent = side.layouts[at]
		return side.recent, nil
	}
	var schema connect.Schema
	if err := json.Unmarshal(text, &schema); err != nil {
		return nil, fmt.Errorf("the embedded schema is invalid: %w", err)
	}
	return d.addLayout(side, text, &schema, nil, false)
}

// addLayout compiles a schema for the table. plan is nil if its messages are JSON.
func (d *decoder) addLayout(side *side, text []byte, schema *connect.Schema, plan connect.Plan, terse bool) (l *layout, err error) {
	t := d.table
	columns := t.columnsOf(schema, side.ofValues)
	if len(columns) > batch.MaxColumns {
		return nil, errTooManyColumns
	}
	l = &layout{text: string(text), form: xxh3.Hash(text) | 2, terse: terse}
	if l.fields, err = compileFields(columns); err != nil {
		return nil, err
	}
	if plan != nil {
		if l.binary, err = t.selectFields(schema, plan, side.ofValues); err != nil {
			return nil, err
		}
		d.cachedBytes += bytesPerColumn * l.binary.members
	}
	if len(side.layouts) == maxLayouts {
		side.layouts = slices.Delete(side.layouts, 0, 1)
	}
	side.layouts, side.recent = append(side.layouts, t.bind(l)), l
	d.cachedBytes += 3*len(text) + bytesPerColumn*(len(l.columns)+len(l.fields))
	return l, nil
}

// columnsOf returns the fields of a schema that are columns: a key's own, or those of a value's row.
func (t *table) columnsOf(schema *connect.Schema, ofValue bool) []connect.Schema {
	switch {
	case !ofValue && t.isScalarKey(schema):
		scalar := *schema
		scalar.Field = t.schema.KeyNames()[0]
		return []connect.Schema{scalar}
	case !ofValue || t.envelope == NoEnvelope:
		return schema.Fields
	case t.envelope == Unwrapped:
		return slices.DeleteFunc(slices.Clone(schema.Fields), func(field connect.Schema) bool { return t.slot(field.Field) < unknownColumn })
	}
	var row []connect.Schema
	for _, field := range schema.Fields {
		if field.Field == "after" || (field.Field == "before" && row == nil) {
			row = field.Fields
		}
	}
	return row
}

// isScalarKey reports whether a key is the bare value of the table's one key column, as a plain event's may be.
func (t *table) isScalarKey(schema *connect.Schema) bool {
	return t.envelope == NoEnvelope && len(t.schema.Key) == 1 && schema.Type != "struct"
}
