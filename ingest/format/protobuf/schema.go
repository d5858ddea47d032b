// Package protobuf compiles .proto files, and reads messages in Protocol Buffers' binary encoding by them.
package protobuf

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/reflect/protoreflect"

	"tarn/ingest/format/connect"
	"tarn/ingest/format/jsonscan"
)

// rootName is the name of the file being compiled, which the registry does not give.
const rootName = "(registered schema)"

// builtIn returns the files, besides google/protobuf's, that Confluent's serializers import without a reference.
func builtIn() map[string]string {
	return map[string]string{
		"confluent/meta.proto": `syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
			message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
			extend google.protobuf.FileOptions { Meta file_meta = 1088; }
			extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
			extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
			extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
			extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }`,
		"confluent/type/decimal.proto": `syntax = "proto3"; package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }`,
		"google/type/date.proto":       `syntax = "proto3"; package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }`,
		"google/type/timeofday.proto":  `syntax = "proto3"; package google.type; message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }`,
		"google/type/money.proto":      `syntax = "proto3"; package google.type; message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }`,
		"google/type/latlng.proto":     `syntax = "proto3"; package google.type; message LatLng { double latitude = 1; double longitude = 2; }`,
	}
}

// File is a compiled .proto file. It is safe for concurrent use.
type File struct {
	descriptor protoreflect.FileDescriptor
}

// Parse compiles a file, given the others that it may import by their paths. It opens nothing.
func Parse(ctx context.Context, text string, imports map[string]string) (*File, error) {
	sources := builtIn()
	maps.Copy(sources, imports)
	sources[rootName] = text
	for _, source := range sources {
		if tooDeep(source) {
			return nil, connect.ErrTooDeep
		}
	}
	compiler := protocompile.Compiler{
		Resolver:       protocompile.WithStandardImports(&protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(sources)}),
		MaxParallelism: 1,
	}
	files, err := compiler.Compile(ctx, rootName)
	if err != nil {
		return nil, err
	}
	return &File{descriptor: files[0]}, nil
}

// tooDeep spares the compiler, which recurses, a file of nothing but braces. Those in comments count too, hence the margin.
func tooDeep(source string) bool {
	depth := 0
	for at := 0; at < len(source) && depth <= 10*connect.MaxDepth; at++ {
		switch source[at] {
		case '{', '<':
			depth++
		case '}', '>':
			depth = max(depth-1, 0)
		}
	}
	return depth > 10*connect.MaxDepth
}

// Message compiles the message at a path of indexes: among the file's messages, then among those nested in that.
func (f *File) Message(path []int) (*Message, error) {
	var descriptor protoreflect.MessageDescriptor
	list := f.descriptor.Messages()
	for _, at := range path {
		if at < 0 || at >= list.Len() {
			return nil, fmt.Errorf("it has no message at the index %v", path)
		}
		descriptor = list.Get(at)
		list = descriptor.Messages()
	}
	if descriptor == nil {
		return nil, errors.New("no message is named")
	}
	return compile(descriptor, map[protoreflect.FullName]*Message{}), nil
}

// Message is a compiled message type, which may hold itself. It is a connect.Plan.
type Message struct {
	descriptor protoreflect.MessageDescriptor
	fields     []field
	// places gives one more than the place of the field with a small number.
	places []int32
	// transparent marks a wrapper, which stands for the one field of it that is set.
	transparent bool
}

type field struct {
	descriptor protoreflect.FieldDescriptor
	kind       protoreflect.Kind
	label      []byte
	// repeated includes maps.
	repeated, isMap bool
	// absent is the value of a field that a message leaves out.
	absent  jsonscan.Member
	message *Message
	symbols map[int64][]byte
	// oneof is the place of the first field of its oneof, or -1.
	oneof int
}

func compile(descriptor protoreflect.MessageDescriptor, known map[protoreflect.FullName]*Message) *Message {
	if m := known[descriptor.FullName()]; m != nil {
		return m
	}
	list := descriptor.Fields()
	name := string(descriptor.FullName())
	m := &Message{descriptor: descriptor, fields: make([]field, list.Len())}
	m.transparent = descriptor.FullName().Parent() == "google.protobuf" && descriptor.Syntax() == protoreflect.Proto3 &&
		(name == "google.protobuf.Value" || (list.Len() == 1 && (strings.HasSuffix(name, "Value") || name == "google.protobuf.Struct")))
	known[descriptor.FullName()] = m
	for at := range m.fields {
		d := list.Get(at)
		m.fields[at] = compileField(d, known)
		if number := int(d.Number()); number < 32+4*len(m.fields) {
			m.places = append(m.places, make([]int32, max(number+1-len(m.places), 0))...)
			m.places[number] = int32(at + 1)
		}
	}
	return m
}

func compileField(d protoreflect.FieldDescriptor, known map[protoreflect.FullName]*Message) field {
	f := field{
		descriptor: d, kind: d.Kind(), repeated: d.Cardinality() == protoreflect.Repeated, isMap: d.IsMap(), oneof: -1,
		label: append(jsonscan.AppendQuoted(nil, []byte(d.Name())), ':'),
	}
	if oneof := d.ContainingOneof(); oneof != nil && oneof.Fields().Len() > 1 {
		f.oneof = oneof.Fields().Get(0).Index()
	}
	if d.Message() != nil {
		f.message = compile(d.Message(), known)
	}
	if enum := d.Enum(); enum != nil {
		f.symbols = map[int64][]byte{}
		for at := enum.Values().Len() - 1; at >= 0; at-- { // the first of several aliases wins
			value := enum.Values().Get(at)
			f.symbols[int64(value.Number())] = []byte(value.Name())
		}
	}
	f.absent.Kind = jsonscan.Null
	switch hasZero := !d.HasPresence() || d.ContainingMessage().IsMapEntry(); {
	case f.message != nil:
	case d.HasDefault():
		f.setDefault()
	case hasZero:
		f.scalar(0, nil, &f.absent, new([]byte))
	}
	return f
}

// setDefault gives an absent field of proto2 the value that it declares.
func (f *field) setDefault() {
	switch value := f.descriptor.Default().Interface().(type) {
	case bool:
		if f.absent.Kind = jsonscan.False; value {
			f.absent.Kind = jsonscan.True
		}
	case string:
		f.absent.Set(jsonscan.Raw, []byte(strings.ToValidUTF8(value, "\uFFFD")))
	case []byte:
		f.absent.Set(jsonscan.Bytes, value)
	case protoreflect.EnumNumber:
		f.scalar(uint64(value), nil, &f.absent, new([]byte))
	case float32:
		f.absent.SetReal(jsonscan.Real32, float64(value))
	case float64:
		f.absent.SetReal(jsonscan.Real64, value)
	default:
		f.absent.Set(jsonscan.Integer, fmt.Append(nil, value))
	}
}

// place returns where the field with a number is among the message's, or -1.
func (m *Message) place(number protoreflect.FieldNumber) int {
	if int(number) < len(m.places) {
		return int(m.places[number]) - 1
	}
	if d := m.descriptor.Fields().ByNumber(number); d != nil {
		return d.Index()
	}
	return -1
}
