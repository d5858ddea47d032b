package protobuf

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"

	"tarn/ingest/format/connect"
)

// Connect returns the message's type in Connect's terms. Where it holds itself, the inner one has no type.
func (m *Message) Connect() (*connect.Schema, error) {
	return new(translator).structOf(m)
}

type translator struct {
	open  []*Message
	count int
}

func (t *translator) structOf(m *Message) (*connect.Schema, error) {
	switch {
	case len(t.open) > connect.MaxDepth:
		return nil, connect.ErrTooDeep
	case slices.Contains(t.open, m):
		return &connect.Schema{Type: connect.Any}, nil
	}
	t.open = append(t.open, m)
	defer func() { t.open = t.open[:len(t.open)-1] }()
	out := &connect.Schema{Type: "struct"}
	for i := range m.fields {
		f := &m.fields[i]
		schema, err := t.value(f)
		switch {
		case err != nil:
			return nil, err
		case f.isMap && len(schema.Fields) == 2:
			schema = &connect.Schema{Type: "map", Keys: &connect.Schema{Type: "string"}, Values: &schema.Fields[1]}
		case f.repeated && !f.isMap:
			schema = &connect.Schema{Type: "array", Items: schema}
		}
		if schema.Field = string(f.descriptor.Name()); f.descriptor.HasDefault() {
			schema.Default = f.absent.AppendJSON(nil)
		}
		out.Fields = append(out.Fields, *schema)
	}
	return out, nil
}

// value returns the type of one of a field's values.
func (t *translator) value(f *field) (out *connect.Schema, err error) {
	if t.count++; t.count > connect.MaxTypes {
		return nil, connect.ErrTooManyTypes
	}
	switch m := f.message; {
	case m == nil:
		out = &connect.Schema{Type: scalarType(f.kind)}
	case !m.transparent:
		if out, err = t.structOf(m); err != nil {
			return nil, err
		}
		out.Name = logicalName(m)
	case len(m.fields) == 1 && m.fields[0].message == nil && !m.fields[0].repeated:
		out = &connect.Schema{Type: scalarType(m.fields[0].kind)}
	default:
		out = &connect.Schema{Type: connect.Any}
	}
	out.Parameters = parameters(f.descriptor)
	if narrow := out.Parameters["connect.type"]; out.Type == "int32" && (narrow == "int8" || narrow == "int16") {
		out.Type = narrow
	}
	if out.Name == connect.VariableDecimal && out.Parameters[connect.Scale] != "" {
		out.Name, out.Parameters[connect.Precision] = connect.Decimal, cmp.Or(out.Parameters[connect.Precision], out.Parameters["precision"])
	}
	out.Name = cmp.Or(out.Name, out.Parameters["connect.name"])
	return out, nil
}

func logicalName(m *Message) string {
	switch name := m.descriptor.FullName(); {
	case name == "google.protobuf.Timestamp":
		return connect.InstantParts
	case name == "google.type.Date":
		return connect.Date
	case name == "google.type.TimeOfDay":
		return connect.TimeParts
	case name == "confluent.type.Decimal", name.Name() == "VariableScaleDecimal":
		return connect.VariableDecimal
	}
	return ""
}

func scalarType(kind protoreflect.Kind) string {
	switch kind {
	case protoreflect.BoolKind:
		return "boolean"
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		return "int32"
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return connect.Uint64
	case protoreflect.FloatKind, protoreflect.DoubleKind, protoreflect.BytesKind:
		return kind.String()
	case protoreflect.StringKind, protoreflect.EnumKind:
		return "string"
	}
	return "int64"
}

// parameters returns the params of a field's confluent.field_meta option.
func parameters(d protoreflect.FieldDescriptor) map[string]string {
	found := map[string]string{}
	d.Options().ProtoReflect().Range(func(option protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if option.FullName() != "confluent.field_meta" || option.Message() == nil || option.IsList() {
			return true
		}
		if params := option.Message().Fields().ByName("params"); params != nil && params.IsMap() {
			value.Message().Get(params).Map().Range(func(key protoreflect.MapKey, value protoreflect.Value) bool {
				found[key.String()] = value.String()
				return true
			})
		}
		return false
	})
	return found
}
