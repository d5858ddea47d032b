package events

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tarn/ingest/format/cell"
	"tarn/ingest/format/connect"
	"tarn/storage/batch"
)

// needsTypes reports whether the source's own types would add to what an event's layout, which may be nil, says.
func (d *decoder) needsTypes(l *layout) bool {
	return d.options.Types != nil && (l == nil || l.terse)
}

// useTypes brings the table up to date with the source's types.
func (d *decoder) useTypes(fresh bool) error {
	types, err := d.options.Types(fresh)
	if err != nil {
		return retry{fmt.Errorf("the source's column types cannot be read: %w", err)}
	}
	if t := d.table; !slices.Equal(types, t.types) {
		t.types, t.typesByName = types, make(map[string]batch.Field, len(types))
		for _, field := range types {
			t.typesByName[fold(field.Name)] = field
		}
		t.rebind()
	}
	d.typed = true
	return nil
}

// sourceColumn returns what the source says of a column, if that suits what the column holds.
func (t *table) sourceColumn(field batch.Field) (source batch.Field, ok bool) {
	source, ok = t.typesByName[fold(field.Name)]
	return source, ok && cell.SuitsSource(field, source.Type)
}

// refine returns a layout's fields. Those that a terse schema leaves as bare numbers or text take the source's types.
func (t *table) refine(l *layout) []wireField {
	if !l.terse || t.types == nil {
		return l.fields
	}
	fields := slices.Clone(l.fields)
	for i, field := range fields {
		column := batch.Field{Name: field.name}
		if at := t.position(field.name); at >= 0 {
			column = t.schema.Fields[at]
		}
		if source, ok := t.sourceColumn(column); ok && !field.wire.converts {
			fields[i].wire = t.impliedBySource(source)
		}
	}
	return fields
}

// impliedBy returns what a column says that a value means, where no schema does.
func (t *table) impliedBy(field batch.Field) *wire {
	own := t.impliedByType(field)
	if source, ok := t.sourceColumn(field); ok && cell.TakesSourceType(field, source.Type) {
		return t.impliedBySource(source).into(field, own)
	}
	return own
}

func (t *table) impliedByType(field batch.Field) *wire {
	w := &wire{home: field.Type, implied: true, perSecond: 1e6}
	declared := cell.DeclarationOf(field)
	if declared.Size >= 1 && declared.Size <= 3 {
		w.perSecond = 1e3
	}
	switch kind := field.Type.Kind; {
	case kind == batch.Date:
		w.encoding = asDate
	case kind == batch.Time:
		if w.encoding = asTime; field.Declared == "" {
			w.doubtful = millisPerDay
		}
	case kind == batch.Timestamp && declared.Size == 0:
		w.encoding, w.doubtful = asTimestamp, lastMillis
	case kind == batch.Timestamp || kind == batch.TimestampTZ:
		if w.encoding = asTimestamp; t.envelope == NoEnvelope && declared.Size == 0 {
			w.doubtful = lastMillis
		}
	case kind == batch.Binary:
		w.encoding = asBytes
	case t.envelope == NoEnvelope && (kind == batch.Decimal || kind == batch.String || kind == batch.JSON):
		// Only Debezium wraps these in base64, in a struct or in a string.
	case kind == batch.Decimal:
		w.encoding, w.scale = asAnyDecimal, int(field.Type.Scale)
	case kind == batch.String:
		w.encoding = asScaled
	case kind == batch.JSON:
		w.encoding = asJSON
	case kind != batch.UUID && field.Declared == "":
		w.encoding = asNumber
	}
	return w
}

// impliedBySource returns how Debezium, in its default modes, writes a column of Postgres or MySQL.
func (t *table) impliedBySource(source batch.Field) *wire {
	name, isArray := strings.CutSuffix(strings.ToLower(source.Declared), "[]")
	w := t.impliedByType(batch.Field{Type: source.Type})
	switch named := namedBySource(name); {
	case t.envelope == NoEnvelope:
	case named != nil && isArray:
		w = &wire{encoding: asArray, home: source.Type, implied: true, converts: true, items: named}
	case named != nil && (source.Type.Kind == named.home.Kind || named.encoding == asAnyDecimal):
		w, named.home, named.implied = named, source.Type, true
	case source.Type.Kind.IsFloat():
		w.encoding, w.size = asFloat, 32<<(source.Type.Kind-batch.Float32)
	}
	return w
}

// namedBySource returns the wire of a source's type, if the type of its column does not tell it all.
func namedBySource(name string) *wire {
	declared := cell.DeclarationOf(batch.Field{Declared: name})
	sized := strings.Contains(name, "(")
	// Postgres spells out the zone, and has six digits unless told. MySQL has none, but sends every TIME in microseconds.
	perSecond, postgres := int64(1e6), strings.HasSuffix(name, "time zone")
	if declared.Size <= 3 && ((postgres && sized) || declared.Name == "datetime") {
		perSecond = 1e3
	}
	switch declared.Name {
	case "date":
		return converting(asDate, batch.Date, 0)
	case "datetime", "timestamp":
		if !strings.HasSuffix(name, "with time zone") {
			return converting(asTimestamp, batch.Timestamp, perSecond)
		}
	case "time":
		if !strings.HasSuffix(name, "with time zone") {
			return converting(asTime, batch.Time, perSecond)
		}
	case "real":
		return &wire{encoding: asFloat, home: batch.Of(batch.Float32), converts: true, size: 32}
	case "double":
		return &wire{encoding: asFloat, home: batch.Of(batch.Float64), converts: true, size: 64}
	case "money":
		return namedBySource("numeric(38,2)")
	case "json", "jsonb":
		return converting(asJSON, batch.JSON, 0)
	case "bit":
		w := converting(asBits, batch.String, 0)
		w.size = cell.DeclarationOf(batch.Field{Declared: strings.Replace(name, " varying", "", 1)}).Size
		if name != "bit(1)" {
			return w
		}
	case "numeric", "decimal":
		if !sized {
			return converting(asScaled, batch.String, 0)
		}
		_, scale, _ := strings.Cut(name[:max(strings.IndexByte(name, ')'), 0)], ",")
		if w, err := compileDecimal(&connect.Schema{Parameters: map[string]string{connect.Scale: scale, connect.Precision: strconv.Itoa(declared.Size)}}); err == nil && w.scale >= 0 {
			w.encoding = asAnyDecimal
			return w
		}
	}
	return nil
}
