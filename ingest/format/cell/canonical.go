package cell

import (
	"bytes"
	"slices"
	"strconv"

	"tarn/ingest/format/jsonscan"
)

// SameJSON reports whether two JSON texts have the same value.
func SameJSON(a, b []byte) bool {
	return bytes.Equal(a, b) || bytes.Equal(AppendCanonicalJSON(nil, a), AppendCanonicalJSON(nil, b))
}

// AppendCanonicalJSON appends a form of JSON text that does not depend on spaces, escapes, the order
// of members or the spelling of numbers. Text that is not JSON is appended as it is.
func AppendCanonicalJSON(dst, text []byte) []byte {
	token, err := jsonscan.Parse(text)
	if err != nil {
		return append(dst, text...)
	}
	return appendCanonical(dst, token)
}

func appendCanonical(dst []byte, token jsonscan.Token) []byte {
	switch {
	case token.IsString():
		return jsonscan.AppendQuoted(dst, token.Unescaped(new([]byte)))
	case token.Kind == jsonscan.Array:
		dst = append(dst, '[')
		for _, element := range token.Elements() {
			dst = append(appendCanonical(dst, element), ',')
		}
		return append(dst, ']')
	case token.Kind == jsonscan.Object:
		type member struct {
			name  []byte
			value jsonscan.Token
		}
		var members []member
		for name, value := range token.Members() {
			members = append(members, member{appendCanonical(nil, name), value})
		}
		slices.SortStableFunc(members, func(a, b member) int { return bytes.Compare(a.name, b.name) })
		dst = append(dst, '{')
		for _, m := range members {
			dst = append(appendCanonical(append(dst, m.name...), m.value), ',')
		}
		return append(dst, '}')
	}
	n, ok := parseNumber(token.Text, nil)
	if !ok {
		return append(dst, token.Text...)
	}
	if n.negative {
		dst = append(dst, '-')
	}
	return strconv.AppendInt(append(append(dst, n.digits...), 'e'), int64(n.exponent), 10)
}
