package jsonscan

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"strconv"
	"unicode/utf8"
)

// The kinds of value that binary encodings add, so that one converter serves them and JSON.
const (
	Whole  Kind = Object + 1 + iota // an integer, in Word; from JSON it has its Text too
	Real32                          // a float, whose bits as a float64 are in Word
	Real64                          // the same
	Raw                             // UTF-8 text in which nothing is escaped
	Bytes
)

// Member is a value in an object, with the number by which the reader's caller knows its name.
type Member struct {
	Token
	Word int64
	Slot int
}

// Set makes the member a value that is held as text.
func (m *Member) Set(kind Kind, text []byte) { m.Text, m.Kind, m.Word = text, kind, 0 }

// SetWord makes the member a value that has no text.
func (m *Member) SetWord(kind Kind, word int64) { m.Text, m.Kind, m.Word = nil, kind, word }

// SetReal makes the member a Real32 or a Real64.
func (m *Member) SetReal(kind Kind, value float64) { m.SetWord(kind, int64(math.Float64bits(value))) }

// Real returns the value of a Real32 or a Real64, and its width in bits.
func (m *Member) Real() (value float64, size int) {
	return math.Float64frombits(uint64(m.Word)), 32 << (m.Kind - Real32)
}

// AsJSON returns a member of a JSON object as Value would have.
func (m *Member) AsJSON() Token {
	if m.Kind == Whole {
		return Token{m.Text, Integer}
	}
	return m.Token
}

// Int returns the value of an integer that fits 64 bits.
func (m *Member) Int() (value int64, ok bool) {
	if m.Kind == Whole {
		return m.Word, true
	}
	return m.Token.Int()
}

// AppendJSON appends the value as Kafka Connect's JSON converter would have written it.
func (m *Member) AppendJSON(dst []byte) []byte {
	switch m.Kind {
	case Null:
		return append(dst, "null"...)
	case True, False:
		return strconv.AppendBool(dst, m.Kind == True)
	case Whole:
		return strconv.AppendInt(dst, m.Word, 10)
	case Real32, Real64:
		value, size := m.Real()
		switch {
		case math.IsNaN(value):
			return append(dst, `"NaN"`...)
		case math.IsInf(value, 1):
			return append(dst, `"Infinity"`...)
		case math.IsInf(value, -1):
			return append(dst, `"-Infinity"`...)
		case math.Abs(value) < 1e-6 || math.Abs(value) >= 1e21:
			return strconv.AppendFloat(dst, value, 'g', -1, size)
		}
		return strconv.AppendFloat(dst, value, 'f', -1, size)
	case Raw:
		return AppendQuoted(dst, m.Text)
	case Bytes:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), m.Text), '"')
	}
	return m.Token.AppendJSON(dst)
}

// SetJSON makes the member the value that text, which has no white space around it, is known to hold.
func (m *Member) SetJSON(text []byte) {
	switch {
	case len(text) > 0 && text[0] == '{':
		m.Set(Object, text)
	case len(text) > 0 && text[0] == '[':
		m.Set(Array, text)
	default:
		token, _ := Parse(text)
		m.Set(token.Kind, token.Text)
	}
}

// ValidUTF8 is utf8.Valid, but quicker for short text in ASCII.
func ValidUTF8(text []byte) bool {
	var seen uint64
	if len(text) < 8 {
		for _, c := range text {
			seen |= uint64(c)
		}
	} else if seen = binary.LittleEndian.Uint64(text[len(text)-8:]); len(text) > 64 {
		seen = highs
	} else {
		for rest := text; len(rest) > 8; rest = rest[8:] {
			seen |= binary.LittleEndian.Uint64(rest)
		}
	}
	return seen&highs == 0 || utf8.Valid(text)
}
