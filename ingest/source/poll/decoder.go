package poll

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tarn/ingest/format"
	"tarn/ingest/format/cell"
	"tarn/ingest/format/jsonscan"
	"tarn/ingest/sourcedb"
	"tarn/storage/batch"
)

// decoder decodes records of one layout for one schema, and starts afresh when either changes.
type decoder struct {
	layout *layout
	rows   *batch.Batch
	// fields holds the position in the schema of each of the layout's columns, and absent the other positions.
	fields, absent []int
	columns        []*sourcedb.Decoder
	text           []byte
}

// NewDecoder returns a decoder of the records of this package's streams.
func NewDecoder() format.Decoder { return &decoder{} }

// Decode implements format.Decoder.
func (d *decoder) Decode(records []format.Record, schema *batch.Schema) *format.Decoded {
	out := &format.Decoded{}
	if schema != nil {
		out.Rows = batch.New(schema)
	}
	if len(records) == 0 {
		return out
	}
	if d.layout == nil || d.rows.Schema != schema || !bytes.Equal(d.layout.encoded, records[0].Key) {
		described, err := parseLayout(bytes.Clone(records[0].Key))
		if err != nil {
			out.Failures, out.Consumed = []format.Failure{{Cause: err.Error()}}, 1
			return out
		}
		if out.Evolve, out.Stop = described.evolution(schema); out.Evolve != nil || out.Stop != nil {
			return out
		}
		d.prepare(described, schema)
	}
	out.Rows = d.rows
	d.rows.Truncate(0)
	for at, record := range records {
		if !bytes.Equal(d.layout.encoded, record.Key) {
			break
		}
		if out.Consumed++; len(record.Value) == 0 {
			continue
		}
		if key, err := d.row(record); err != nil {
			out.Failures = append(out.Failures, format.Failure{Record: at, Cause: err.Error(), Key: key})
			d.rows.Truncate(len(out.Origins))
			continue
		}
		d.rows.Ops = append(d.rows.Ops, batch.Upsert)
		d.rows.Orders.Data = batch.AppendOrder(d.rows.Orders.Data, nil, record.Millis, 0)
		d.rows.Orders.EndBytes()
		out.Origins, out.Verbs = append(out.Origins, int32(at)), append(out.Verbs, format.Read)
	}
	return out
}

func (d *decoder) prepare(described *layout, schema *batch.Schema) {
	*d = decoder{layout: described, rows: batch.New(schema)}
	for _, c := range described.Columns {
		at := schema.Index(c.Name)
		field := schema.Fields[at]
		field.NotNull = field.NotNull || slices.Contains(schema.Key, at)
		d.fields, d.columns = append(d.fields, at), append(d.columns, sourcedb.Column{Form: c.Form, NotNull: c.NotNull}.Decoder(field))
	}
	for at := range schema.Fields {
		if !slices.Contains(d.fields, at) {
			d.absent = append(d.absent, at)
		}
	}
}

// row appends a record's row. With an error it returns the row's encoded key, if that was read.
func (d *decoder) row(record format.Record) (key []byte, err error) {
	s, schema, row := jsonscan.Over(record.Value), d.rows.Schema, d.rows.Len()
	for i, at := range d.fields {
		s.Member(i)
		text := []byte("NULL")
		switch token := s.Value(); {
		case token.IsString():
			text = token.Unescaped(&d.text)
			err = d.columns[i].Append(&d.rows.Columns[at], text)
		case token.Kind == jsonscan.Null:
			err = d.columns[i].AppendNull(&d.rows.Columns[at])
		default:
			text, err = nil, errors.New("it is not UTF-8 text")
		}
		if err == nil {
			continue
		}
		if !slices.ContainsFunc(schema.Key, func(at int) bool { return d.rows.Columns[at].Len() == row }) {
			key = d.rows.AppendKey(nil, schema.Key, row)
		}
		return key, errors.New(sourcedb.Misfit(schema.Fields[at], string(text), err))
	}
	for _, at := range d.absent {
		d.rows.Columns[at].AppendAbsent()
	}
	return nil, nil
}

// evolution returns what a table, which is nil if there is none, lacks for the layout's rows.
func (l *layout) evolution(schema *batch.Schema) (*format.Evolution, error) {
	if schema == nil {
		schema = &batch.Schema{}
	}
	var need format.Evolution
	if len(schema.Key) == 0 {
		for _, c := range l.Columns[:l.KeyWidth] {
			need.Key = append(need.Key, c.Name)
		}
	}
	names := map[string]string{}
	for _, c := range slices.SortedFunc(slices.Values(l.Columns), func(a, b column) int { return a.Place - b.Place }) {
		if other, taken := names[strings.ToLower(c.Name)]; taken {
			return nil, fmt.Errorf("the source's columns %s and %s differ only by letter case; rename one", other, c.Name)
		}
		names[strings.ToLower(c.Name)] = c.Name
		home, _ := batch.ParseType(c.Type) // parseLayout checked it
		at := schema.Index(c.Name)
		if at < 0 {
			need.Fields = append(need.Fields, batch.Field{Name: c.Name, Type: home, NotNull: slices.Contains(need.Key, c.Name)})
			continue
		}
		field := schema.Fields[at]
		if field.Declared != "" || home.WidensTo(field.Type) {
			continue
		}
		wider, ok := cell.Common(field.Type, home)
		if !ok {
			return nil, fmt.Errorf("column %s changed from %s to %s, which cannot be applied without loss; RESYNC the table to mirror it anew", c.Name, field.Type, home)
		}
		field.Type = wider
		need.Fields = append(need.Fields, field)
	}
	for _, name := range schema.KeyNames() {
		if names[strings.ToLower(name)] == "" {
			return nil, fmt.Errorf("the source no longer has the key's column %s; RESYNC the table to mirror it anew", name)
		}
	}
	if need.Fields == nil && need.Key == nil {
		return nil, nil
	}
	return &need, nil
}
