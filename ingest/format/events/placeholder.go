package events

import (
	"bytes"

	"tarn/ingest/format/jsonscan"
)

// What Debezium sends for a large value that an update left alone, by the column's type.
const (
	placeholder       = "__debezium_unavailable_value"
	placeholderBase64 = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="
	placeholderMap    = `{"` + placeholder + `":"` + placeholder + `"}`
	placeholderUUIDs  = `["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`
	placeholderInts   = "[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101]"

	// maxPlaceholderBytes leaves room for any of them to be indented.
	maxPlaceholderBytes = 1024
)

// mayBePlaceholder turns most values away by their length.
func mayBePlaceholder(m *jsonscan.Member) bool {
	size := len(m.Text)
	return size >= len(placeholder) && (m.Kind != jsonscan.String && m.Kind != jsonscan.Raw || size == len(placeholder) || size == len(placeholderBase64) || m.Text[0] == '{')
}

// isPlaceholder reports whether a value stands for one that has not changed.
func (v *values) isPlaceholder(w *wire, token jsonscan.Token) bool {
	if len(token.Text) < len(placeholder) || len(token.Text) > maxPlaceholderBytes || !startsLikePlaceholder(token.Text) {
		return false
	}
	if token.Kind == jsonscan.Bytes {
		return string(token.Text) == placeholder
	}
	if !token.IsString() {
		return v.isCompoundPlaceholder(token.Text)
	}
	text := token.Unescaped(&v.text)
	switch string(text) {
	case placeholder:
		return true
	case placeholderBase64:
		return w.implied || w.encoding == asBytes || w.encoding == asDecimal || w.encoding == asBits
	}
	// An hstore comes as JSON text.
	return (w.implied || w.encoding == asJSON) && bytes.HasPrefix(text, []byte("{")) && v.isCompoundPlaceholder(text) &&
		string(v.bytes) == placeholderMap
}

// startsLikePlaceholder turns most values away by the first byte that is not punctuation.
func startsLikePlaceholder(text []byte) bool {
	for _, c := range text {
		switch c {
		case '_', 'X', 'b', '9', 'u': // the last begins an escape
			return true
		case '[', '{', '"', '\\', ' ', '\t', '\r', '\n':
		default:
			return false
		}
	}
	return false
}

// isCompoundPlaceholder leaves text without its white space in v.bytes.
func (v *values) isCompoundPlaceholder(text []byte) bool {
	v.bytes = v.bytes[:0]
	quoted := false
	for _, c := range text {
		if quoted = quoted != (c == '"'); quoted || c > ' ' {
			v.bytes = append(v.bytes, c)
		}
	}
	switch string(v.bytes) {
	case `["` + placeholder + `"]`, `["` + placeholderBase64 + `"]`, placeholderUUIDs, placeholderInts, placeholderMap:
		return true
	}
	return false
}

// isFiller reports whether a value in `before` may be what Debezium makes up for a
// column that the replica identity leaves out: null, the default, or the type's zero.
func (v *values) isFiller(c *column, m *jsonscan.Member) bool {
	if m.Kind == jsonscan.Null || m.Kind == jsonscan.Array || m.Kind == jsonscan.Object {
		return true
	}
	v.bytes = m.AppendJSON(v.bytes[:0])
	return isZero(v.bytes) || string(v.bytes) == c.initial
}

// isZero reports whether JSON is how Debezium writes some type's zero.
func isZero(text []byte) bool {
	switch text = bytes.Trim(text, `"`); string(text) {
	case "", "0", "0.0", "false", "AA==", "{}", "00:00:00Z", "00000000-0000-0000-0000-000000000000":
		return true
	}
	return bytes.HasPrefix(text, []byte("1970-01-01"))
}
