// Package jsonschema takes the types of values from a JSON Schema. It validates nothing.
package jsonschema

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"tarn/ingest/format/connect"
	"tarn/ingest/format/jsonscan"
)

// Parse returns a schema in Connect's terms, given the others that it refers to by their names.
// A value that may have several types, or that holds itself, has none.
func Parse(text string, references map[string]string) (*connect.Schema, error) {
	t := translator{references: references, documents: map[string]*node{}}
	root, err := read(text)
	if err != nil {
		return nil, err
	}
	return t.translate(root, root)
}

// node is a JSON value, with the members of an object, or the elements of an array, in order.
type node struct {
	token jsonscan.Token
	names []string
	parts map[string]*node
}

func read(text string) (*node, error) {
	s := jsonscan.Over([]byte(text))
	root, err := readNode(&s, 0)
	return root, cmp.Or(err, s.Finish())
}

func readNode(s *jsonscan.Scanner, depth int) (n *node, err error) {
	opener, start := s.Peek(), s.Pos()
	switch {
	case depth > jsonscan.MaxDepth:
		return nil, connect.ErrTooDeep
	case opener != '{' && opener != '[':
		return &node{token: s.Value()}, nil
	}
	n = &node{parts: map[string]*node{}}
	for i := 0; err == nil; i++ {
		name := strconv.Itoa(i)
		if opener == '{' {
			token := s.Member(i)
			if n.token.Kind, name = jsonscan.Object, string(token.AppendUnescaped(nil)); token.Kind == jsonscan.None {
				break
			}
		} else if n.token.Kind = jsonscan.Array; !s.Element(i) {
			break
		}
		if n.parts[name] == nil {
			n.names = append(n.names, name)
		}
		n.parts[name], err = readNode(s, depth+1)
	}
	n.token.Text = s.Since(start)
	return n, err
}

// get returns a part, or nil. A nil node has no parts.
func (n *node) get(name string) *node {
	if n == nil {
		return nil
	}
	return n.parts[name]
}

func (n *node) list() (parts []*node) {
	if n != nil {
		for _, name := range n.names {
			parts = append(parts, n.parts[name])
		}
	}
	return parts
}

// text returns the value of a string, or nothing.
func (n *node) text() string {
	if n == nil || !n.token.IsString() {
		return ""
	}
	return string(n.token.AppendUnescaped(nil))
}

type translator struct {
	references map[string]string
	documents  map[string]*node
	open       []*node
	count      int
}

// null is the type of a value that is always null, until a caller drops it or makes it connect.Any.
const null = "null"

func (t *translator) translate(n, document *node) (*connect.Schema, error) {
	out, err := t.nullable(n, document)
	if err == nil && out.Type == null {
		out.Type = connect.Any
	}
	return out, err
}

func (t *translator) nullable(n, document *node) (out *connect.Schema, err error) {
	switch t.count++; {
	case t.count > connect.MaxTypes:
		return nil, connect.ErrTooManyTypes
	case len(t.open) > connect.MaxDepth:
		return nil, connect.ErrTooDeep
	case n == nil || n.token.Kind != jsonscan.Object || slices.Contains(t.open, n):
		return &connect.Schema{Type: connect.Any}, nil
	}
	t.open = append(t.open, n)
	defer func() { t.open = t.open[:len(t.open)-1] }()

	choices := cmp.Or(n.get("oneOf"), n.get("anyOf"))
	switch {
	case n.get("$ref") != nil:
		if n, document, err := t.resolve(n.get("$ref").text(), document); err != nil {
			return nil, err
		} else if out, err = t.nullable(n, document); err != nil {
			return nil, err
		}
	case choices != nil && n.get("type") == nil && n.get("properties") == nil:
		out, err = t.choice(choices.list(), document)
	default:
		out, err = t.typed(n, document)
	}
	if err == nil {
		err = t.merge(out, n.get("allOf").list(), document)
	}
	if err == nil && n.get("default") != nil {
		out.Default = n.get("default").token.AppendJSON(nil)
	}
	return out, err
}

// resolve follows a reference, which names a registered schema, a place in it, or both. Nothing is fetched.
func (t *translator) resolve(reference string, document *node) (target, in *node, err error) {
	name, pointer, _ := strings.Cut(reference, "#")
	if name != "" && name != document.get("$id").text() {
		text, ok := t.references[name]
		if !ok {
			if text, ok = t.references[reference]; !ok {
				return nil, nil, fmt.Errorf("its $ref %.200q is not among its references", reference)
			}
		}
		if t.documents[name] == nil {
			if t.documents[name], err = read(text); err != nil {
				return nil, nil, err
			}
		}
		document = t.documents[name]
	}
	if pointer, err = url.PathUnescape(pointer); err != nil {
		return nil, nil, err
	}
	if pointer != "" && pointer[0] != '/' {
		return nil, document, nil // an anchor, whose value is left without a type
	}
	target = document
	for _, step := range strings.Split(pointer, "/")[1:] {
		if target = target.get(strings.NewReplacer("~1", "/", "~0", "~").Replace(step)); target == nil {
			return nil, nil, fmt.Errorf("its $ref %.200q leads nowhere", reference)
		}
	}
	return target, document, nil
}

func (t *translator) choice(choices []*node, document *node) (*connect.Schema, error) {
	out := &connect.Schema{Type: null}
	for _, choice := range choices {
		switch schema, err := t.nullable(choice, document); {
		case err != nil:
			return nil, err
		case out.Type == null:
			out = schema
		case schema.Type != null:
			return &connect.Schema{Type: connect.Any}, nil
		}
	}
	return out, nil
}

// merge adds what the parts of an allOf say.
func (t *translator) merge(out *connect.Schema, parts []*node, document *node) error {
	seen := map[string]bool{}
	for _, field := range out.Fields {
		seen[field.Field] = true
	}
	for _, part := range parts {
		schema, err := t.translate(part, document)
		if err != nil {
			return err
		}
		fields := schema.Fields
		if out.Type == connect.Any {
			*out, out.Fields = *schema, nil
		}
		for _, field := range fields {
			if !seen[field.Field] {
				seen[field.Field], out.Fields = true, append(out.Fields, field)
			}
		}
	}
	return nil
}

// typeOf returns the one type besides null that a schema allows, if it has one.
func typeOf(n *node) string {
	if name := n.get("type").text(); name != "" {
		return name
	}
	var names []string
	for _, name := range n.get("type").list() {
		names = append(names, name.text())
	}
	if names == nil {
		for _, value := range n.get("enum").list() {
			names = append(names, map[jsonscan.Kind]string{jsonscan.Null: null, jsonscan.String: "string", jsonscan.Escaped: "string", jsonscan.Integer: "integer"}[value.token.Kind])
		}
	}
	switch names = slices.Compact(slices.DeleteFunc(names, func(name string) bool { return name == null })); {
	case len(names) == 1:
		return names[0]
	case len(names) == 0 && n.get("properties") != nil:
		return "object"
	}
	return ""
}

func (t *translator) typed(n, document *node) (out *connect.Schema, err error) {
	// Confluent's converter gives Connect's name as the title.
	out = &connect.Schema{Type: connect.Any}
	if title := n.get("title").text(); strings.HasPrefix(title, "io.debezium.") || strings.HasPrefix(title, "org.apache.kafka.") {
		out.Name = title
	}
	if parameters := n.get("connect.parameters"); parameters != nil {
		if err := json.Unmarshal(parameters.token.AppendJSON(nil), &out.Parameters); err != nil {
			return nil, fmt.Errorf("its connect.parameters are not strings: %w", err)
		}
	}
	switch name := typeOf(n); name {
	case null, "boolean", "number":
		out.Type = name
	case "integer":
		out.Type = "int64"
	case "string":
		out.Type = name
		out.Name = cmp.Or(out.Name, map[string]string{"date-time": connect.InstantText, "date": connect.Date, "uuid": connect.UUID}[n.get("format").text()])
	case "array":
		out.Type = name
		out.Items, err = t.translate(n.get("items"), document)
	case "object":
		err = t.object(out, n, document)
	}
	if own := n.get("connect.type").text(); slices.Contains([]string{"int8", "int16", "int32", "int64", "float32", "float64", "bytes"}, own) {
		out.Type = own
	}
	return out, err
}

func (t *translator) object(out *connect.Schema, n, document *node) (err error) {
	properties := n.get("properties")
	if properties == nil && n.get("allOf") == nil {
		out.Type, out.Keys = "map", &connect.Schema{Type: "string"}
		out.Values, err = t.translate(n.get("additionalProperties"), document)
		return err
	}
	if out.Type = "struct"; properties == nil {
		return nil
	}
	// The registry does not keep the order of properties, so the converter numbers them.
	index := func(name string) (at int64) {
		if number := properties.get(name).get("connect.index"); number != nil {
			at, _ = number.token.Int()
		}
		return at
	}
	for _, name := range slices.SortedStableFunc(slices.Values(properties.names), func(a, b string) int { return cmp.Compare(index(a), index(b)) }) {
		field, err := t.translate(properties.get(name), document)
		if err != nil {
			return err
		}
		field.Field = name
		out.Fields = append(out.Fields, *field)
	}
	return nil
}
