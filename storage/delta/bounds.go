package delta

import (
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-faster/jx"
	"github.com/google/uuid"

	"tarn/storage/batch"
)

// A missing bound is safe and a wrong one loses rows, so in both directions
// whatever is in doubt is left out.

// The two cells of a column's bounds.
const (
	lower = 0
	upper = 1
)

const (
	// boundBytes is where text is cut. It is long enough for a whole UUID.
	boundBytes    = 64
	secondsPerDay = 24 * 60 * 60
	naiveLayout   = "2006-01-02T15:04:05.000"
	// The days of 0001-01-01 and 9999-12-31: readers do not agree on how to spell the rest.
	firstDay, lastDay = -719162, 2932896
)

// encodeBounds returns the JSON of both bounds as values of type t, or "" for one that is left out.
func encodeBounds(bounds batch.Column, t batch.Type) (encoded [2]string) {
	if bounds.Len() != 2 || bounds.Type.Kind == batch.Unknown || !bounds.Type.WidensTo(t) {
		return encoded
	}
	bounds = bounds.Widen(t)
	for side := range encoded {
		if bounds.States[side] == batch.Present {
			encoded[side] = encodeBound(&bounds, side)
		}
	}
	// Readers differ on where NaN ranks, so a column that may hold one has no bound at all.
	if t.Kind.IsFloat() && (encoded[lower] == "" || encoded[upper] == "") {
		return [2]string{}
	}
	return encoded
}

func encodeBound(c *batch.Column, side int) string {
	switch kind := c.Type.Kind; {
	case kind.IsInteger() || kind == batch.Time:
		return strconv.FormatInt(c.Words[side], 10)
	case kind.IsFloat():
		return floatBound(c.Float(side), side)
	case kind == batch.Decimal:
		return new(big.Rat).SetFrac(c.BigInt(side), powerOfTen(c.Type.Scale)).FloatString(int(c.Type.Scale))
	case kind == batch.Date && c.Words[side] >= firstDay && c.Words[side] <= lastDay:
		return quote(time.Unix(c.Words[side]*secondsPerDay, 0).UTC().Format(time.DateOnly))
	case kind == batch.Timestamp:
		return timestampBound(c.Words[side], side, naiveLayout)
	case kind == batch.TimestampTZ:
		return timestampBound(c.Words[side], side, naiveLayout+"Z07:00")
	case kind == batch.String || kind == batch.UUID:
		return textBound(c.Bytes(side), side)
	}
	return ""
}

func powerOfTen(exponent uint8) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(exponent)), nil)
}

func floatBound(value float64, side int) string {
	switch {
	case math.IsNaN(value) || math.IsInf(value, 0):
		return ""
	case value == 0: // some readers rank the two zeros apart
		return [...]string{lower: "-0.0", upper: "0.0"}[side]
	}
	return strconv.FormatFloat(value, 'g', -1, 64)
}

// timestampBound rounds outwards to the milliseconds that Delta keeps.
func timestampBound(micros int64, side int, layout string) string {
	exact := time.UnixMicro(micros).UTC()
	bound := exact.Truncate(time.Millisecond)
	if side == upper && bound.Before(exact) {
		bound = bound.Add(time.Millisecond)
	}
	if bound.Year() < 1 || bound.Year() > 9999 {
		return ""
	}
	return quote(bound.Format(layout))
}

// textBound cuts long text between characters. A cut upper bound has its last character raised.
func textBound(text []byte, side int) string {
	end := min(len(text), boundBytes)
	for end > 0 && end < len(text) && !utf8.RuneStart(text[end]) {
		end--
	}
	prefix := string(text[:end])
	if !utf8.ValidString(prefix) {
		return ""
	}
	if side == lower || end == len(text) {
		return quote(prefix)
	}
	for prefix != "" {
		last, size := utf8.DecodeLastRuneInString(prefix)
		prefix = prefix[:len(prefix)-size]
		if utf8.ValidRune(last + 1) {
			return quote(prefix + string(last+1))
		}
	}
	return ""
}

// appendBound adds a logged bound to a column, unless it is no value of the column's type.
func appendBound(c *batch.Column, value jx.Raw, side int) {
	if value.Type() == jx.Number {
		appendNumberBound(c, strings.TrimSpace(string(value)))
	} else if text, err := jx.DecodeBytes(value).Str(); err == nil {
		appendTextBound(c, text, side)
	}
}

func appendNumberBound(c *batch.Column, number string) {
	switch kind := c.Type.Kind; {
	case kind.IsInteger() || kind == batch.Time:
		if word, err := strconv.ParseInt(number, 10, 64); err == nil {
			c.AppendWord(word)
		}
	case kind.IsFloat():
		bits := 64
		if kind == batch.Float32 {
			bits = 32
		}
		if value, err := strconv.ParseFloat(number, bits); err == nil {
			c.AppendFloat(value)
		}
	case kind == batch.Decimal:
		whole, fraction, _ := strings.Cut(number, ".")
		unscaled, ok := new(big.Int).SetString(whole+fraction, 10)
		if ok && len(fraction) == int(c.Type.Scale) && unscaled.CmpAbs(powerOfTen(c.Type.Precision)) < 0 {
			c.AppendBigInt(unscaled)
		}
	}
}

func appendTextBound(c *batch.Column, text string, side int) {
	switch c.Type.Kind {
	case batch.String:
		c.AppendString(text)
	case batch.UUID:
		if id, err := uuid.Parse(text); err == nil && id.String() == text {
			c.AppendString(text)
		}
	case batch.Date:
		if day, err := time.Parse(time.DateOnly, text); err == nil {
			c.AppendWord(day.Unix() / secondsPerDay)
		}
	case batch.Timestamp, batch.TimestampTZ:
		if c.Type.Kind == batch.Timestamp {
			text += "Z"
		}
		if at, err := time.Parse(time.RFC3339, text); err == nil {
			if side == upper { // the format lets a writer round an upper bound down
				at = at.Add(time.Millisecond - time.Microsecond)
			}
			c.AppendWord(at.UnixMicro())
		}
	}
}
