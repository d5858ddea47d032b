package coerce

import (
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/dolthub/go-mysql-server/sql"
	"github.com/dolthub/vitess/go/sqltypes"
	"github.com/google/uuid"

	"tarn/catalog/plan/jsondoc"
	"tarn/catalog/plan/scalar"
	"tarn/storage/batch"
)

// lengthLimit bounds a string column.
type lengthLimit struct {
	most int
	// inCharacters says that most does not count bytes.
	inCharacters bool
	// fixed marks CHAR, which loses trailing spaces, and BINARY, which is padded.
	fixed bool
}

func lengthOf(declared sql.Type) lengthLimit {
	text, ok := declared.(sql.StringType)
	switch kind := declared.Type(); {
	case !ok:
		return lengthLimit{most: math.MaxInt}
	case kind == sqltypes.Char || kind == sqltypes.VarChar:
		return lengthLimit{most: int(text.MaxCharacterLength()), inCharacters: true, fixed: kind == sqltypes.Char}
	default:
		return lengthLimit{most: int(text.MaxByteLength()), fixed: kind == sqltypes.Binary}
	}
}

// admits reports whether every cell can be stored as it is.
func (l lengthLimit) admits(column *batch.Column) bool {
	if !l.fixed && len(column.Data) <= l.most {
		return true
	}
	for row, state := range column.States {
		switch cell := column.Bytes(row); {
		case state != batch.Present:
		case len(cell) > l.most && (!l.inCharacters || utf8.RuneCount(cell) > l.most),
			l.fixed && l.inCharacters && len(cell) > 0 && cell[len(cell)-1] == ' ',
			l.fixed && !l.inCharacters && len(cell) < l.most:
			return false
		}
	}
	return true
}

// fitting returns how many bytes of a text fit.
func (l lengthLimit) fitting(text string) int {
	if len(text) <= l.most {
		return len(text)
	}
	count := 0
	for at, character := range text {
		if count++; l.inCharacters && count > l.most || !l.inCharacters && at+utf8.RuneLen(character) > l.most {
			return at
		}
	}
	return len(text)
}

func (c *Column) appendText(out *batch.Column, text string) (found fault) {
	if !utf8.ValidString(text) {
		text, found = text[:validPrefix(text)], incorrect
	}
	end := c.length.fitting(text)
	if strings.TrimRight(text[end:], " ") != "" {
		found = tooLong
	}
	if text = text[:end]; c.length.fixed {
		text = strings.TrimRight(text, " ")
	}
	out.AppendString(text)
	return found
}

func validPrefix(text string) (end int) {
	for end < len(text) {
		character, size := utf8.DecodeRuneInString(text[end:])
		if character == utf8.RuneError && size == 1 {
			break
		}
		end += size
	}
	return end
}

// printable writes the bytes of a text that are not UTF-8 as \xFF.
func printable(text string) string {
	var out strings.Builder
	for end := validPrefix(text); end < len(text); end = validPrefix(text) {
		fmt.Fprintf(&out, `%s\x%02X`, text[:end], text[end])
		text = text[end+1:]
	}
	return out.String() + text
}

func (c *Column) appendBinary(out *batch.Column, bytes string) (found fault) {
	if len(bytes) > c.length.most {
		bytes, found = bytes[:c.length.most], tooLong
	}
	if c.length.fixed {
		bytes += strings.Repeat("\x00", c.length.most-len(bytes))
	}
	out.AppendString(bytes)
	return found
}

func appendJSON(out *batch.Column, value Value) fault {
	if value.Kind != Text && value.Kind != JSON || !utf8.ValidString(value.Text) {
		return notJSON
	}
	document := []byte(value.Text)
	if value.Kind == Text {
		parsed, err := scalar.ReadJSON(document)
		if err != nil {
			return notJSON
		}
		document = parsed.Append(nil)
	} else if _, err := jsondoc.Parse(document); err != nil {
		return notJSON
	}
	out.AppendBytes(document)
	return fits
}

func appendUUID(out *batch.Column, value Value) fault {
	parsed, err := uuid.Parse(value.scalar().Text)
	if err != nil {
		return incorrect
	}
	out.AppendString(parsed.String())
	return fits
}
