package jsondoc

import (
	"errors"
	"slices"
	"strconv"
	"strings"
)

// AppendAt is JSON_ARRAY_APPEND.
func (p Path) AppendAt(root, value *Value) error {
	for _, target := range p.Find(root) {
		old := *target
		*target = *NewArray(append(old.Elements(), value)...)
	}
	return nil
}

// InsertAt is JSON_ARRAY_INSERT.
func (p Path) InsertAt(root, value *Value) error {
	if len(p) == 0 || p[len(p)-1].kind != index {
		return errors.New("a path expression is not a path to a cell in an array")
	}
	for _, parent := range p[:len(p)-1].FindStrictly(root) {
		if items := parent.Items(); parent.Kind == Array {
			parent.items = slices.Insert(items, max(0, min(resolve(p[len(p)-1].from, len(items)), len(items))), value)
		}
	}
	return nil
}

// set gives an object's key a value, or removes the key if that is nil.
func (v *Value) set(key string, value *Value) {
	switch at, found := v.find(key); {
	case found && value == nil:
		v.keys, v.items = slices.Delete(v.keys, at, at+1), slices.Delete(v.items, at, at+1)
	case found:
		v.items[at] = value
	case value != nil:
		v.keys, v.items = slices.Insert(v.keys, at, key), slices.Insert(v.items, at, value)
	}
}

// Patch is JSON_MERGE_PATCH. It may change v, which may be nil.
func (v *Value) Patch(patch *Value) *Value {
	if patch.Kind != Object {
		return patch
	}
	if v == nil || v.Kind != Object {
		v = &Value{Kind: Object}
	}
	for i, key := range patch.Keys() {
		if patch.items[i].Kind == Null {
			v.set(key, nil)
		} else {
			v.set(key, v.Member(key).Patch(patch.items[i]))
		}
	}
	return v
}

// Merge is JSON_MERGE_PRESERVE. It may change v, which may be nil.
func (v *Value) Merge(other *Value) *Value {
	switch {
	case v == nil:
		return other
	case v.Kind != Object || other.Kind != Object:
		return NewArray(slices.Concat(v.Elements(), other.Elements())...)
	}
	for i, key := range other.Keys() {
		v.set(key, v.Member(key).Merge(other.items[i]))
	}
	return v
}

// Search returns the paths of the strings that match, inside any of the given parts of v.
func (v *Value) Search(parts []*Value, matches func(string) bool) (paths []*Value) {
	found := map[*Value]string{}
	var visit func(v *Value, path []byte)
	visit = func(v *Value, path []byte) {
		if v.Kind == String && matches(v.Unquoted()) {
			found[v] = string(path)
		}
		for i, item := range v.Items() {
			if v.Kind == Array {
				visit(item, append(path, "["+strconv.Itoa(i)+"]"...))
			} else if bare, _, ok := cutMember(v.keys[i]); ok && bare.kind == member && bare.key == v.keys[i] {
				visit(item, append(path, "."+v.keys[i]...))
			} else {
				visit(item, AppendQuoted(append(path, '.'), v.keys[i]))
			}
		}
	}
	visit(v, []byte("$"))
	for _, part := range parts {
		part.Walk(func(inner *Value) {
			if path, ok := found[inner]; ok {
				paths = append(paths, NewString(path))
				delete(found, inner)
			}
		})
	}
	return paths
}

// AppendPretty appends the text of JSON_PRETTY, for a value that lies so deep in its document.
func (v *Value) AppendPretty(dst []byte, depth int) []byte {
	if len(v.Items()) == 0 {
		return v.Append(dst)
	}
	brackets, indent := v.brackets(), "\n"+strings.Repeat("  ", depth)
	separator := brackets[0]
	for i, item := range v.items {
		dst, separator = append(append(append(dst, separator), indent...), "  "...), ','
		if v.Kind == Object {
			dst = append(AppendQuoted(dst, v.keys[i]), ": "...)
		}
		dst = item.AppendPretty(dst, depth+1)
	}
	return append(append(dst, indent...), brackets[1])
}
