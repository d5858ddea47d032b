package avro

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"tarn/ingest/format/connect"
)

// Connect returns the schema in Connect's terms. Where a record holds itself, the inner one has no type.
func (s *Schema) Connect() (*connect.Schema, error) {
	return new(translator).translate(s.root)
}

type translator struct {
	open  []*node
	count int
}

// value returns what a union with one branch besides null holds, or else the type itself.
func (n *node) value() *node {
	if at := slices.IndexFunc(n.branches, func(branch *node) bool { return branch.kind != nullKind }); at >= 0 && !n.tagged {
		return n.branches[at]
	}
	return n
}

func (t *translator) translate(n *node) (out *connect.Schema, err error) {
	n = n.value()
	switch t.count++; {
	case t.count > connect.MaxTypes:
		return nil, connect.ErrTooManyTypes
	case len(t.open) > connect.MaxDepth:
		return nil, connect.ErrTooDeep
	case slices.Contains(t.open, n):
		return &connect.Schema{Type: connect.Any}, nil
	}
	t.open = append(t.open, n)
	defer func() { t.open = t.open[:len(t.open)-1] }()

	out = n.annotated()
	switch n.kind {
	case arrayKind:
		out.Items, err = t.translate(n.items)
	case mapKind:
		out.Keys = &connect.Schema{Type: "string"}
		out.Values, err = t.translate(n.items)
	case recordKind:
		out.Fields, err = t.fields(n.fields)
	case unionKind:
		var branches []field
		for _, branch := range n.branches {
			branches = append(branches, field{name: branch.name, node: branch})
		}
		if out.Fields, err = t.fields(branches); !n.tagged {
			out.Type = connect.Any
		}
	}
	return out, err
}

func (t *translator) fields(fields []field) ([]connect.Schema, error) {
	out := make([]connect.Schema, len(fields))
	for i, f := range fields {
		schema, err := t.translate(f.node)
		if err != nil {
			return nil, err
		}
		out[i] = *schema
		out[i].Field, out[i].Default = f.name, f.defaultValue()
	}
	return out, nil
}

// defaultValue rewrites a default of bytes, which Avro spells with a character for each, in base64.
func (f field) defaultValue() json.RawMessage {
	var text string
	if k := f.node.value().kind; (k != bytesKind && k != fixedKind) || string(f.initial) == "null" || json.Unmarshal(f.initial, &text) != nil {
		return f.initial
	}
	value := []byte{}
	for _, r := range text {
		value = append(value, byte(r))
	}
	encoded, _ := json.Marshal(value) // bytes always encode
	return encoded
}

// annotated returns the type without its parts. Connect's name for it comes before Avro's.
func (n *node) annotated() *connect.Schema {
	notes := n.notes
	out := &connect.Schema{Name: n.logicalName(), Parameters: notes.Parameters, Type: [...]string{
		nullKind: connect.Any, booleanKind: "boolean", intKind: "int32", longKind: "int64", floatKind: "float", doubleKind: "double",
		bytesKind: "bytes", stringKind: "string", fixedKind: "bytes", enumKind: "string",
		arrayKind: "array", mapKind: "map", recordKind: "struct", unionKind: "struct",
	}[n.kind]}
	if n.kind == intKind && (notes.ConnectType == "int8" || notes.ConnectType == "int16") {
		out.Type = notes.ConnectType
	}
	switch {
	case notes.ConnectName != "":
		// Avro's precision is then the converter's filler unless the parameters have one too.
		out.Name = notes.ConnectName
	case out.Name == connect.Decimal:
		out.Parameters = map[string]string{connect.Scale: cmp.Or(notes.Scale.String(), "0"), connect.Precision: notes.Precision.String()}
	case n.kind == recordKind && strings.HasPrefix(n.name, "io.debezium."):
		out.Name = n.name
	}
	return out
}

// logicalName ignores a logical type that does not go with its underlying one, as Avro requires.
func (n *node) logicalName() string {
	switch logical := n.notes.LogicalType; {
	case n.uuid || (n.kind == stringKind && logical == "uuid"):
		return connect.UUID
	case (n.kind == bytesKind || n.kind == fixedKind) && logical == "decimal":
		return connect.Decimal
	case n.kind == intKind:
		return map[string]string{"date": connect.Date, "time-millis": connect.TimeMillis}[logical]
	case n.kind == longKind:
		return map[string]string{
			"time-micros":      connect.TimeMicros,
			"timestamp-millis": connect.InstantMillis, "local-timestamp-millis": connect.LocalMillis,
			"timestamp-micros": connect.InstantMicros, "local-timestamp-micros": connect.LocalMicros,
			"timestamp-nanos": connect.InstantNanos, "local-timestamp-nanos": connect.LocalNanos,
		}[logical]
	}
	return ""
}
