// Package cell puts a format's values into columns. Every method of Target
// appends exactly the value it is given, or appends nothing and says why.
package cell

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"tarn/ingest/format/jsonscan"
	"tarn/storage/batch"
)

// Why a value was refused.
var (
	ErrKind    = errors.New("it is another kind of value")
	ErrRange   = errors.New("it is out of range")
	ErrInexact = errors.New("it would lose digits")
	ErrTooLong = errors.New("it is too long")
)

// Target is a column with the limits of its declared type. Values that JSON lacks
// go into a JSON column as strings: ISO 8601 for times, and base64 for bytes.
type Target struct {
	*batch.Column
	// CutsNanos has a time lose its digits beyond the microsecond, which no column can hold, and not be refused.
	CutsNanos bool
	// low and high bound an integer.
	low, high int64
	// length bounds the characters of text or the bytes of a binary value.
	length int
	// step is the finest time that the column shows, in microseconds.
	step int64
}

// Declaration is a SQL type taken apart: "varchar(60)" has the name "varchar" and the size 60.
type Declaration struct {
	Name string
	// Size is zero if the type gives none.
	Size     int
	Unsigned bool
}

// DeclarationOf parses the declared type of a field.
func DeclarationOf(field batch.Field) Declaration {
	text := strings.ToLower(field.Declared)
	declared := Declaration{Name: text, Unsigned: strings.HasSuffix(text, " unsigned")}
	if at := strings.IndexAny(text, "( "); at >= 0 {
		size, _ := jsonscan.Digits([]byte(text[at+1:]))
		declared.Name, declared.Size = text[:at], int(size)
	}
	return declared
}

// For returns the target of a field. The caller sets its Column.
func For(field batch.Field) Target {
	t := Target{low: math.MinInt64, high: math.MaxInt64, length: math.MaxInt, step: 1}
	declared := DeclarationOf(field)
	if kind := field.Type.Kind; kind.IsInteger() {
		t.high = 1<<(8<<(kind-batch.Int8)-1) - 1
		t.low = -t.high - 1
	}
	width := map[string]int{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32}[declared.Name]
	switch {
	case declared.Unsigned && width > 0:
		t.low, t.high = 0, min(t.high, 1<<width-1)
	case declared.Unsigned:
		t.low = 0
	case width > 0:
		t.low, t.high = max(t.low, -1<<(width-1)), min(t.high, 1<<(width-1)-1)
	}
	if declared.Size > 0 {
		switch declared.Name {
		case "char", "varchar", "binary", "varbinary":
			t.length = declared.Size
		case "datetime", "timestamp", "time":
			t.step = int64(math.Pow10(max(6-declared.Size, 0)))
		}
	}
	return t
}

// Bool appends a truth value. A number column takes it as 0 or 1.
func (t *Target) Bool(value bool) error {
	if t.Type.Kind == batch.String || t.Type.Kind == batch.JSON {
		return t.endLiteral(strconv.AppendBool(t.Data, value))
	}
	var word int64
	if value {
		word = 1
	}
	if t.Type.Kind == batch.Bool {
		t.AppendWord(word)
		return nil
	}
	return t.Int(word)
}

// Int appends an integer.
func (t *Target) Int(value int64) error {
	if !t.Type.Kind.IsInteger() && (t.Type.Kind != batch.Bool || uint64(value) > 1) {
		return t.Unscaled(value, 0)
	}
	if value < t.low || value > t.high {
		return ErrRange
	}
	t.AppendWord(value)
	return nil
}

// Text appends valid UTF-8. A column of numbers or times parses it.
func (t *Target) Text(text []byte) error {
	switch t.Type.Kind {
	case batch.String, batch.Binary:
		return t.endLiteral(append(t.Data, text...))
	case batch.JSON:
		return t.endLiteral(jsonscan.AppendQuoted(t.Data, text))
	case batch.UUID:
		return t.uuid(text)
	case batch.Date, batch.Timestamp, batch.TimestampTZ:
		return t.parseTimestamp(text)
	case batch.Time:
		return t.parseTime(text)
	}
	if value, ok := NonFinite(text); ok {
		return t.Real(value, 64)
	}
	return t.Number(text)
}

// Binary appends bytes.
func (t *Target) Binary(value []byte) error {
	switch kind := t.Type.Kind; {
	case kind == batch.JSON:
		return t.endQuoted(base64.StdEncoding.AppendEncode(t.startQuoted(), value))
	case kind == batch.Binary || (kind == batch.String && utf8.Valid(value)):
		return t.endLiteral(append(t.Data, value...))
	}
	return ErrKind
}

// JSON appends a value that the caller knows to be valid JSON.
func (t *Target) JSON(text []byte) error {
	if kind := t.Type.Kind; kind != batch.JSON && kind != batch.String {
		return ErrKind
	}
	return t.endLiteral(append(t.Data, text...))
}

// JSONText appends text that should be JSON.
func (t *Target) JSONText(text []byte) error {
	if _, err := jsonscan.Parse(text); err != nil {
		return fmt.Errorf("it is not JSON text: %w", err)
	}
	return t.JSON(text)
}

func (t *Target) uuid(text []byte) error {
	if len(text) != 36 || text[8] != '-' || text[13] != '-' || text[18] != '-' || text[23] != '-' {
		return ErrKind
	}
	word, half := binary.LittleEndian.Uint64, binary.LittleEndian.Uint32
	if !allHex(word(text)) || !allHex(uint64(half(text[9:]))<<32|uint64(half(text[14:]))) ||
		!allHex(uint64(half(text[19:]))<<32|uint64(half(text[24:]))) || !allHex(word(text[28:])) {
		return ErrKind
	}
	// Digits and the hyphen already have the bit that makes a letter lower case.
	data := append(t.Data, text...)
	for _, at := range [...]int{0, 8, 16, 24, 28} {
		binary.LittleEndian.PutUint64(data[len(t.Data)+at:], word(text[at:])|0x20*ones)
	}
	return t.endLiteral(data)
}

// ones repeats a byte eight times when multiplied by it.
const ones = 0x0101010101010101

// allHex reports whether eight bytes are hexadecimal digits. Adding to a byte sets its top bit from a bound on.
func allHex(word uint64) bool {
	lower := word | 0x20*ones
	digit := (word + (0x80-'0')*ones) &^ (word + (0x7F-'9')*ones)
	letter := (lower + (0x80-'a')*ones) &^ (lower + (0x7F-'f')*ones)
	return (digit|letter)&^word&(0x80*ones) == 0x80*ones
}

// IntRange returns the integers that Int would store as they are. It is empty unless the column is of integers.
func (t *Target) IntRange() (low, high int64) {
	if !t.Type.Kind.IsInteger() {
		return 1, 0
	}
	return t.low, t.high
}

// TakesMicros reports whether the column stores any timestamp's count of microseconds as it is.
func (t *Target) TakesMicros() bool {
	return (t.Type.Kind == batch.Timestamp || t.Type.Kind == batch.TimestampTZ) && t.step == 1
}

// TextBytes returns how many bytes of text Text is sure to store as they are, or -1.
func (t *Target) TextBytes() int {
	if t.Type.Kind != batch.String {
		return -1
	}
	return t.length
}

// endLiteral ends a cell. data is the column's Data with the cell appended.
func (t *Target) endLiteral(data []byte) error {
	if added := data[len(t.Data):]; len(added) > t.length && (t.Type.Kind == batch.Binary || utf8.RuneCount(added) > t.length) {
		return ErrTooLong
	}
	t.Data = data
	t.EndBytes()
	return nil
}

// startQuoted and endQuoted surround text that needs no escapes, and needs quotes in JSON.
func (t *Target) startQuoted() []byte { return t.quote(t.Data) }

func (t *Target) endQuoted(data []byte) error { return t.endLiteral(t.quote(data)) }

func (t *Target) quote(data []byte) []byte {
	if t.Type.Kind == batch.JSON {
		return append(data, '"')
	}
	return data
}

// holdsAnything reports whether the column takes numbers and times as their text.
func (t *Target) holdsAnything() bool {
	return t.Type.Kind == batch.String || t.Type.Kind == batch.JSON
}
