// Package jsondoc reads, compares, edits and prints JSON documents as MySQL does.
package jsondoc

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/go-faster/jx"
)

// Kind is the type of a value. Kinds are in the order that MySQL sorts them.
type Kind uint8

// The kinds of value.
const (
	Null Kind = iota
	Number
	String
	Object
	Array
	Boolean
)

// MaxDepth bounds nesting. MySQL stops at 100, but other databases store deeper documents.
const MaxDepth = 1000

// Value is a JSON value. Containers are read one level at a time, when first looked into.
type Value struct {
	Kind Kind
	// raw is the value's text. It is nil for a container that has been read.
	raw []byte
	// An object's keys are unique and sorted: the shorter first, and then by bytes.
	keys  []string
	items []*Value
}

// Parse checks a document and returns its root, which keeps a reference to text.
func Parse(text []byte) (*Value, error) {
	if tooDeep(text) {
		return nil, fmt.Errorf("the JSON document exceeds the maximum depth of %d", MaxDepth)
	}
	d := jx.GetDecoder()
	defer jx.PutDecoder(d)
	d.ResetBytes(text)
	if err := d.Validate(); err != nil {
		return nil, errors.New("invalid JSON text: " + err.Error())
	}
	return wrap(text), nil
}

func tooDeep(text []byte) bool {
	depth, quoted := 0, false
	for i := 0; i < len(text) && len(text) > MaxDepth && depth <= MaxDepth; i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		}
	}
	return depth > MaxDepth
}

// wrap makes a value of valid text.
func wrap(raw []byte) *Value {
	for raw[0] <= ' ' {
		raw = raw[1:]
	}
	for raw[len(raw)-1] <= ' ' {
		raw = raw[:len(raw)-1]
	}
	v := &Value{Kind: Number, raw: raw}
	switch raw[0] {
	case 'n':
		v.Kind = Null
	case 't', 'f':
		v.Kind = Boolean
	case '"':
		v.Kind = String
	case '{':
		v.Kind = Object
	case '[':
		v.Kind = Array
	}
	return v
}

// NewArray returns an array of the items.
func NewArray(items ...*Value) *Value { return &Value{Kind: Array, items: items} }

// NewString returns a string.
func NewString(text string) *Value { return &Value{Kind: String, raw: AppendQuoted(nil, text)} }

// NewNumber returns a number with the given valid text.
func NewNumber(text []byte) *Value { return &Value{Kind: Number, raw: text} }

// IsScalar reports whether v is neither an object nor an array.
func (v *Value) IsScalar() bool { return v.Kind != Object && v.Kind != Array }

// Items returns an array's elements or an object's values.
func (v *Value) Items() []*Value {
	if v.raw == nil || v.IsScalar() {
		return v.items
	}
	d := jx.GetDecoder()
	defer jx.PutDecoder(d)
	d.ResetBytes(v.raw)
	v.raw = nil
	// Parse has checked the text, so these cannot fail.
	if v.Kind == Array {
		_ = d.Arr(func(d *jx.Decoder) error {
			raw, err := d.Raw()
			v.items = append(v.items, wrap(raw))
			return err
		})
		return v.items
	}
	type member struct {
		key   string
		value *Value
	}
	var members []member
	_ = d.Obj(func(d *jx.Decoder, key string) error {
		raw, err := d.Raw()
		members = append(members, member{key, wrap(raw)})
		return err
	})
	slices.SortStableFunc(members, func(a, b member) int { return compareKeys(a.key, b.key) })
	for i, m := range members {
		if i+1 == len(members) || members[i+1].key != m.key { // the last of equal keys wins
			v.keys, v.items = append(v.keys, m.key), append(v.items, m.value)
		}
	}
	return v.items
}

// Keys returns an object's keys, in the order of Items.
func (v *Value) Keys() []string {
	v.Items()
	return v.keys
}

func compareKeys(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

func (v *Value) find(key string) (int, bool) {
	return slices.BinarySearchFunc(v.Keys(), key, compareKeys)
}

// Member returns an object's value for a key, or nil.
func (v *Value) Member(key string) *Value {
	if at, ok := v.find(key); ok {
		return v.items[at]
	}
	return nil
}

// Elements returns an array's elements, or any other value as the only element.
func (v *Value) Elements() []*Value {
	if v.Kind == Array {
		return v.Items()
	}
	return []*Value{v}
}

// Unquoted returns a string's content, or the text of any other value.
func (v *Value) Unquoted() string {
	if v.Kind != String {
		return string(v.Append(nil))
	}
	text, _ := jx.DecodeBytes(v.raw).Str() // Parse has checked it
	return text
}

// Walk calls visit for v and then for everything inside it.
func (v *Value) Walk(visit func(*Value)) {
	visit(v)
	for _, item := range v.Items() {
		item.Walk(visit)
	}
}

// Append appends the text that MySQL prints. Numbers keep the digits that they were given.
func (v *Value) Append(dst []byte) []byte {
	if v.Kind == String && slices.Contains(v.raw, '\\') {
		return AppendQuoted(dst, v.Unquoted())
	}
	if v.IsScalar() {
		return append(dst, v.raw...)
	}
	brackets := v.brackets()
	dst = append(dst, brackets[0])
	for i, item := range v.Items() {
		if i > 0 {
			dst = append(dst, ", "...)
		}
		if v.Kind == Object {
			dst = append(AppendQuoted(dst, v.keys[i]), ": "...)
		}
		dst = item.Append(dst)
	}
	return append(dst, brackets[1])
}

func (v *Value) brackets() string {
	if v.Kind == Object {
		return "{}"
	}
	return "[]"
}

// AppendQuoted appends text as a JSON string.
func AppendQuoted(dst []byte, text string) []byte {
	dst = append(dst, '"')
	for i := range len(text) {
		switch c := text[i]; {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		case c >= '\b' && c <= '\r' && c != '\v':
			dst = append(dst, '\\', "btn fr"[c-'\b'])
		case c < ' ':
			dst = fmt.Appendf(dst, `\u%04x`, c)
		default:
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}
