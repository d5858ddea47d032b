// Package avro compiles Avro schemas, and reads values in Avro's binary encoding by them.
package avro

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tarn/ingest/format/connect"
	"tarn/ingest/format/jsonscan"
)

type kind uint8

const (
	nullKind kind = iota
	booleanKind
	intKind
	longKind
	floatKind
	doubleKind
	bytesKind
	stringKind
	fixedKind
	enumKind
	arrayKind
	mapKind
	recordKind
	unionKind
)

func primitive(name string) (kind, bool) {
	k, ok := map[string]kind{
		"null": nullKind, "boolean": booleanKind, "int": intKind, "long": longKind,
		"float": floatKind, "double": doubleKind, "bytes": bytesKind, "string": stringKind,
	}[name]
	return k, ok
}

// node is a type. Records may refer to themselves.
type node struct {
	kind kind
	// name is the full name of a named type, and else that of its kind.
	name     string
	size     int
	symbols  [][]byte
	items    *node
	fields   []field
	branches []*node
	// tagged marks a union with several branches besides null, whose value is an object that names its branch.
	tagged bool
	// uuid marks a fixed of 16 bytes that is read as text.
	uuid bool
	// label is name as the start of a JSON object's member.
	label []byte
	notes annotations
}

type field struct {
	name    string
	label   []byte
	node    *node
	initial json.RawMessage
	// optional marks a union of null and one type, which presentMark then precedes. kind is that type's, or else node's.
	optional    bool
	presentMark byte
	kind        kind
}

func fieldOf(n *node) field {
	f := field{node: n, kind: n.kind}
	if value := n.value(); value != n && len(n.branches) == 2 {
		f.optional, f.presentMark, f.kind = true, 2*byte(slices.Index(n.branches, value)), value.kind
	}
	return f
}

// annotations say what a type means, in Avro's terms and in those of Connect's converters.
type annotations struct {
	LogicalType      string
	Precision, Scale json.Number
	ConnectName      string            `json:"connect.name"`
	ConnectType      string            `json:"connect.type"`
	Parameters       map[string]string `json:"connect.parameters"`
}

// Schema is a compiled Avro schema. It is a connect.Plan.
type Schema struct {
	root *node
}

// Parse compiles a schema. Those that it refers to come first, each after the ones that it needs itself.
func Parse(text string, references ...string) (*Schema, error) {
	p := parser{named: map[string]*node{}}
	var root *node
	for _, text := range append(references[:len(references):len(references)], text) {
		token, err := jsonscan.Parse([]byte(text))
		if err != nil {
			return nil, err
		}
		if root, err = p.parse(token, "", 0); err != nil {
			return nil, err
		}
	}
	return &Schema{root: root}, nil
}

type parser struct {
	named map[string]*node
	count int
}

func textOf(token jsonscan.Token) string { return string(token.AppendUnescaped(nil)) }

func labelOf(name string) []byte { return append(jsonscan.AppendQuoted(nil, []byte(name)), ':') }

func membersOf(object jsonscan.Token) map[string]jsonscan.Token {
	members := map[string]jsonscan.Token{}
	for name, value := range object.Members() {
		members[textOf(name)] = value
	}
	return members
}

func (p *parser) parse(token jsonscan.Token, namespace string, depth int) (*node, error) {
	if p.count++; p.count > connect.MaxTypes {
		return nil, connect.ErrTooManyTypes
	}
	switch {
	case depth > connect.MaxDepth:
		return nil, connect.ErrTooDeep
	case token.IsString():
		return p.lookUp(textOf(token), namespace)
	case token.Kind == jsonscan.Array:
		return p.union(token, namespace, depth)
	case token.Kind != jsonscan.Object:
		return nil, errors.New("a type is missing, or is not a name, an object or a union")
	}
	members := membersOf(token)
	if !members["type"].IsString() {
		return p.parse(members["type"], namespace, depth+1)
	}
	n := &node{name: textOf(members["type"])}
	if err := json.Unmarshal(token.Text, &n.notes); err != nil {
		return nil, err
	}
	var err error
	switch n.name {
	case "array":
		n.kind = arrayKind
		n.items, err = p.parse(members["items"], namespace, depth+1)
	case "map":
		n.kind = mapKind
		n.items, err = p.parse(members["values"], namespace, depth+1)
	case "record", "error", "enum", "fixed":
		err = p.define(n, members, namespace, depth)
	default:
		var ok bool
		if n.kind, ok = primitive(n.name); !ok {
			return p.lookUp(n.name, namespace)
		}
	}
	n.label = labelOf(n.name)
	return n, err
}

func (p *parser) lookUp(name, namespace string) (*node, error) {
	if k, ok := primitive(name); ok {
		return &node{kind: k, name: name, label: labelOf(name)}, nil
	}
	if n := cmp.Or(p.named[qualify(name, namespace)], p.named[name]); n != nil {
		return n, nil
	}
	return nil, fmt.Errorf("the type %.200q is not defined", name)
}

func qualify(name, namespace string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return name
	}
	return namespace + "." + name
}

func (p *parser) union(token jsonscan.Token, namespace string, depth int) (*node, error) {
	n, values := &node{kind: unionKind}, 0
	for _, element := range token.Elements() {
		branch, err := p.parse(element, namespace, depth+1)
		switch {
		case err != nil:
			return nil, err
		case branch.kind == unionKind:
			return nil, errors.New("a union holds a union")
		case branch.kind != nullKind:
			values++
		}
		n.branches = append(n.branches, branch)
	}
	n.tagged = values > 1
	return n, nil
}

// define reads a type that has a name.
func (p *parser) define(n *node, members map[string]jsonscan.Token, namespace string, depth int) error {
	if !members["name"].IsString() {
		return fmt.Errorf("a type %q has no name", n.name)
	}
	if members["namespace"].IsString() {
		namespace = textOf(members["namespace"])
	}
	class := n.name
	n.name = qualify(textOf(members["name"]), namespace)
	p.named[n.name] = n
	switch class {
	case "fixed":
		size, ok := members["size"].Int()
		if !ok || size < 0 || size > 1<<30 {
			return fmt.Errorf("the fixed type %.200q has no usable size", n.name)
		}
		n.kind, n.size, n.uuid = fixedKind, int(size), size == 16 && n.notes.LogicalType == "uuid"
		return nil
	case "enum":
		n.kind = enumKind
		for _, symbol := range members["symbols"].Elements() {
			if !symbol.IsString() {
				return fmt.Errorf("the enum %.200q has a symbol that is not a string", n.name)
			}
			n.symbols = append(n.symbols, symbol.AppendUnescaped(nil))
		}
		return nil
	}
	n.kind = recordKind
	return p.fields(n, members["fields"], depth)
}

func (p *parser) fields(record *node, list jsonscan.Token, depth int) error {
	if list.Kind != jsonscan.Array {
		return fmt.Errorf("the record %.200q has no list of fields", record.name)
	}
	namespace := record.name[:max(strings.LastIndexByte(record.name, '.'), 0)]
	for _, element := range list.Elements() {
		members := membersOf(element)
		if !members["name"].IsString() {
			return fmt.Errorf("a field of %.200q has no name", record.name)
		}
		n, err := p.parse(members["type"], namespace, depth+1)
		if err != nil {
			return err
		}
		f := fieldOf(n)
		f.name, f.initial = textOf(members["name"]), members["default"].AppendJSON(nil)
		f.label = labelOf(f.name)
		record.fields = append(record.fields, f)
	}
	return nil
}
