// Package jsonscan reads JSON in place. It validates all that it passes over,
// allocates nothing, and predicts an object's member names from the last object's.
package jsonscan

import (
	"encoding/binary"
	"fmt"
	"math/bits"
)

// MaxDepth is the deepest nesting of arrays and objects within one value.
const MaxDepth = 1000

// Kind is the kind of a JSON value.
type Kind uint8

// The kinds of value. The zero Kind is no value at all.
const (
	None Kind = iota
	Null
	False
	True
	Integer // digits with an optional sign
	Number  // has a fraction or an exponent
	String  // has no escapes
	Escaped // a string that needs AppendUnescaped
	Array
	Object
)

// Token is one whole, valid value. The Text of a string lacks its quotes.
type Token struct {
	Text []byte
	Kind Kind
}

// IsString reports whether t is a string, escaped or not.
func (t Token) IsString() bool { return t.Kind == String || t.Kind == Escaped || t.Kind == Raw }

// IsNumber reports whether t is a number, whole or not.
func (t Token) IsNumber() bool { return t.Kind == Integer || t.Kind == Number }

// Scanner reads one JSON text. After an error it reads nothing more, and Finish reports it.
type Scanner struct {
	data []byte
	pos  int
	// failure is one more than the place of the first error.
	failure int
	tooDeep bool
}

// Over returns a scanner at the start of data.
func Over(data []byte) Scanner { return Scanner{data: data} }

// Parse returns the single value that data holds.
func Parse(data []byte) (Token, error) {
	s := Over(data)
	token := s.Value()
	return token, s.Finish()
}

// Finish reports the first error, or that more than white space is left.
func (s *Scanner) Finish() error {
	if s.Peek(); s.pos < len(s.data) {
		s.fail(s.pos)
	}
	switch {
	case s.failure == 0:
		return nil
	case s.tooDeep:
		return fmt.Errorf("JSON is nested more than %d deep", MaxDepth)
	case s.failure > len(s.data):
		return fmt.Errorf("JSON is cut short at byte %d", len(s.data))
	}
	return fmt.Errorf("invalid JSON at byte %d", s.failure-1)
}

func (s *Scanner) fail(at int) {
	if s.failure == 0 {
		s.failure = at + 1
	}
	s.pos = len(s.data)
}

// Peek skips white space and returns the next byte, or zero at the end.
func (s *Scanner) Peek() byte {
	for ; s.pos < len(s.data); s.pos++ {
		if c := s.data[s.pos]; c > ' ' || (c != ' ' && c != '\n' && c != '\t' && c != '\r') {
			return c
		}
	}
	return 0
}

// Pos returns how many bytes have been read.
func (s *Scanner) Pos() int { return s.pos }

// Since returns what has been read since an earlier Pos.
func (s *Scanner) Since(pos int) []byte { return s.data[pos:s.pos] }

// Take reads text, which the caller knows to be valid here, if it comes next.
func (s *Scanner) Take(text string) bool {
	if end := s.pos + len(text); end <= len(s.data) && string(s.data[s.pos:end]) == text {
		s.pos = end
		return true
	}
	return false
}

// Value reads the next value.
func (s *Scanner) Value() Token {
	c := s.Peek()
	data, start := s.data, s.pos
	switch {
	case c == '"':
		end := plainEnd(data, start+1)
		if end < len(data) && data[end] == '"' {
			s.pos = end + 1
			return Token{data[start+1 : end], String}
		}
		return s.restOfString(start+1, end)
	case c-'1' < 9:
		end := digitsEnd(data, start+1)
		if end < len(data) && data[end] != '.' && data[end]|0x20 != 'e' {
			s.pos = end
			return Token{data[start:end], Integer}
		}
		return s.number()
	case c == 'n' && s.Take("null"):
		return Token{data[start:s.pos], Null}
	case c == 't' && s.Take("true"):
		return Token{data[start:s.pos], True}
	case c == 'f' && s.Take("false"):
		return Token{data[start:s.pos], False}
	case c == '{' || c == '[':
		return s.container(1)
	}
	return s.number()
}

func (s *Scanner) container(depth int) Token {
	if depth > MaxDepth {
		s.tooDeep = true
		s.fail(s.pos)
		return Token{}
	}
	start, kind := s.pos, Array
	if s.data[start] == '{' {
		kind = Object
	}
	for i := 0; (kind == Array && s.Element(i)) || (kind == Object && s.Member(i).Kind != None); i++ {
		if c := s.Peek(); c == '{' || c == '[' {
			s.container(depth + 1)
		} else {
			s.Value()
		}
	}
	if s.failure != 0 {
		return Token{}
	}
	return Token{s.data[start:s.pos], kind}
}

// Element reads up to an array's element i, counted from zero, or else past the array's end.
func (s *Scanner) Element(i int) bool { return s.more(i, '[', ']') }

// Member reads up to the value of an object's member i, counted from zero, and
// returns its name. Past the object's end it returns no token.
func (s *Scanner) Member(i int) Token {
	if !s.more(i, '{', '}') {
		return Token{}
	}
	if s.Peek() == '"' {
		if name := s.Value(); s.Peek() == ':' {
			s.pos++
			return name
		}
	}
	s.fail(s.pos)
	return Token{}
}

func (s *Scanner) more(i int, opener, closer byte) bool {
	c := s.Peek()
	switch {
	case i > 0 && c == ',':
		s.pos++
		return true
	case i == 0 && c == opener:
		if s.pos++; s.Peek() != closer {
			return true
		}
	case i == 0 || c != closer:
		s.fail(s.pos)
		return false
	}
	s.pos++
	return false
}

func (s *Scanner) number() Token {
	data, start, kind := s.data, s.pos, Integer
	at := start
	if at < len(data) && data[at] == '-' {
		at++
	}
	end := digitsEnd(data, at)
	valid := end > at && (data[at] != '0' || end == at+1)
	if valid && end < len(data) && data[end] == '.' {
		at, kind = end+1, Number
		end = digitsEnd(data, at)
		valid = end > at
	}
	if valid && end < len(data) && data[end]|0x20 == 'e' {
		at, kind = end+1, Number
		if at < len(data) && (data[at] == '+' || data[at] == '-') {
			at++
		}
		end = digitsEnd(data, at)
		valid = end > at
	}
	if !valid {
		s.fail(at)
		return Token{}
	}
	s.pos = end
	return Token{data[start:end], kind}
}

// A word holds eight bytes of text. Multiplying ones by a byte repeats it.
const (
	ones  = 0x0101010101010101
	highs = 0x80 * ones
)

// digitsEnd returns the end of the run of digits at data[at].
func digitsEnd(data []byte, at int) int {
	for ; at+8 <= len(data); at += 8 {
		word := binary.LittleEndian.Uint64(data[at:at+8]) ^ '0'*ones
		if other := (word + 0x76*ones | word) & highs; other != 0 {
			return at + bits.TrailingZeros64(other)>>3
		}
	}
	for at < len(data) && data[at]-'0' < 10 {
		at++
	}
	return at
}

// Digits returns the value of the digits that text starts with, and their count.
// The value is right for up to 19 of them.
func Digits(text []byte) (value uint64, count int) {
	for ; count+8 <= len(text); count += 8 {
		word := binary.LittleEndian.Uint64(text[count:count+8]) ^ '0'*ones
		if other := (word + 0x76*ones | word) & highs; other != 0 {
			// Shifting out what follows the digits puts zeros before them.
			digits := bits.TrailingZeros64(other) >> 3
			return value*PowerOfTen(digits) + eightDigits(word<<(64-8*uint(digits))), count + digits
		}
		value = value*1e8 + eightDigits(word)
	}
	for ; count < len(text) && text[count]-'0' < 10; count++ {
		value = value*10 + uint64(text[count]-'0')
	}
	return value, count
}

// eightDigits combines neighbouring digits into pairs, then fours, then all eight.
func eightDigits(word uint64) uint64 {
	word = (word*10 + word>>8) & 0x00FF00FF00FF00FF
	word = (word*100 + word>>16) & 0x0000FFFF0000FFFF
	return (word*10000 + word>>32) & 0xFFFFFFFF
}

var powersOfTen = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18}

// PowerOfTen takes an exponent from 0 to 18.
func PowerOfTen(exponent int) uint64 { return powersOfTen[exponent] }

// Int returns the value of an Integer that fits 64 bits.
func (t Token) Int() (value int64, ok bool) {
	if t.Kind != Integer {
		return 0, false
	}
	if t.Text[0] == '-' {
		magnitude, count := Digits(t.Text[1:])
		return -int64(magnitude), count <= 19 && magnitude <= 1<<63
	}
	magnitude, count := Digits(t.Text)
	return int64(magnitude), count <= 19 && magnitude < 1<<63
}
