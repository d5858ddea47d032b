package jsonscan

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"unicode/utf16"
	"unicode/utf8"
)

// plainEnd returns the place of the first quote, backslash, control or non-ASCII byte from at on.
func plainEnd(data []byte, at int) int {
	for ; at+8 <= len(data); at += 8 {
		word := binary.LittleEndian.Uint64(data[at : at+8])
		// Flipping bit 1 puts the quote just above the controls, so one subtraction finds both.
		// A borrow can flag bytes after a true find, never before it.
		if found := ((word ^ 2*ones - 0x21*ones) | (word ^ '\\'*ones - ones) | word) & highs; found != 0 {
			return at + bits.TrailingZeros64(found)>>3
		}
	}
	for at < len(data) && data[at]-' ' < 0x60 && data[at] != '"' && data[at] != '\\' {
		at++
	}
	return at
}

// restOfString reads the string whose text begins at start and is plain up to at.
func (s *Scanner) restOfString(start, at int) Token {
	data, kind := s.data, String
	for at < len(data) {
		size := 0
		switch c := data[at]; {
		case c == '"':
			s.pos = at + 1
			return Token{data[start:at], kind}
		case c == '\\' && at+1 < len(data) && data[at+1] == '"':
			kind, size = Escaped, 2
		case c == '\\':
			kind = Escaped
			_, size = unescape(data[at:])
		case c >= utf8.RuneSelf:
			for size < len(data)-at && data[at+size] >= utf8.RuneSelf {
				size++
			}
			if !utf8.Valid(data[at : at+size]) {
				size = 0
			}
		}
		if size == 0 {
			break
		}
		at = plainEnd(data, at+size)
	}
	s.fail(at)
	return Token{}
}

// unescape decodes the escape that text starts with. Its size is zero if it is invalid,
// as half of a surrogate pair is: UTF-8 cannot hold one.
func unescape(text []byte) (r rune, size int) {
	if len(text) < 2 {
		return 0, 0
	}
	switch text[1] {
	case '"', '\\', '/':
		return rune(text[1]), 2
	case 'b':
		return '\b', 2
	case 'f':
		return '\f', 2
	case 'n':
		return '\n', 2
	case 'r':
		return '\r', 2
	case 't':
		return '\t', 2
	}
	first := codeUnit(text)
	if first < 0 {
		return 0, 0
	}
	if !utf16.IsSurrogate(first) {
		return first, 6
	}
	if r = utf16.DecodeRune(first, codeUnit(text[6:])); r == utf8.RuneError {
		return 0, 0
	}
	return r, 12
}

// codeUnit returns the value of a leading \uXXXX, or -1.
func codeUnit(text []byte) rune {
	var unit [2]byte
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return -1
	}
	if _, err := hex.Decode(unit[:], text[2:6]); err != nil {
		return -1
	}
	return rune(binary.BigEndian.Uint16(unit[:]))
}

// AppendUnescaped appends the value of a string.
func (t Token) AppendUnescaped(dst []byte) []byte {
	text := t.Text
	for {
		at := bytes.IndexByte(text, '\\')
		if at < 0 {
			return append(dst, text...)
		}
		r, size := unescape(text[at:])
		dst = utf8.AppendRune(append(dst, text[:at]...), r)
		text = text[at+size:]
	}
}

// Unescaped returns the value of a string. It is held in buffer if it had escapes.
func (t Token) Unescaped(buffer *[]byte) []byte {
	if t.Kind != Escaped {
		return t.Text
	}
	*buffer = t.AppendUnescaped((*buffer)[:0])
	return *buffer
}

// AppendJSON appends the value as it was written.
func (t Token) AppendJSON(dst []byte) []byte {
	if t.IsString() {
		return append(append(append(dst, '"'), t.Text...), '"')
	}
	return append(dst, t.Text...)
}

// AppendQuoted appends UTF-8 text as a JSON string.
func AppendQuoted(dst, text []byte) []byte {
	dst = append(dst, '"')
	for i, c := range text {
		switch {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		case c < ' ':
			dst = hex.AppendEncode(append(dst, `\u00`...), text[i:i+1])
		default:
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}
