package events

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
	"strings"

	"tarn/ingest/format/cell"
	"tarn/ingest/format/jsonscan"
	"tarn/storage/batch"
)

var (
	errNotBase64       = errors.New("it is not base64")
	errDigitsOrBase64  = errors.New("it reads both as digits and as base64; turn on the converter's schemas, or set its decimal.format=NUMERIC")
	errNotScaledNumber = errors.New("it is not a decimal's scale and value")
)

// values converts a message's values into cells, with buffers that it reuses.
type values struct {
	text, bytes []byte
	// nested is a JSON column in which arrays, maps and structs are put together.
	nested cell.Target
	// sextets holds the value of each character of base64, and 255 for other bytes.
	sextets [256]byte
}

func newValues() values {
	nested := cell.For(batch.Field{Type: batch.Of(batch.JSON)})
	nested.Column = &batch.Column{Type: batch.Of(batch.JSON)}
	v := values{nested: nested}
	for c := range v.sextets {
		v.sextets[c] = byte(strings.IndexByte("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/", byte(c)))
	}
	return v
}

// convert appends a value that is not null.
func (v *values) convert(w *wire, m *jsonscan.Member, to *cell.Target) error {
	switch m.Kind {
	case jsonscan.Whole:
		return whole(w, m.Word, to)
	case jsonscan.Real32, jsonscan.Real64:
		if w.encoding > asAnyDecimal || w.encoding == asBytes {
			return cell.ErrKind
		}
		return to.Real(m.Real())
	}
	return v.convertText(w, m.Token, to)
}

func whole(w *wire, value int64, to *cell.Target) error {
	switch w.encoding {
	case asFloat:
		if w.size == 32 {
			return to.Real(float64(float32(value)), 32)
		}
		return to.Real(float64(value), 64)
	case asDate, asTime, asTimestamp:
		return count(w, value, to)
	case asBytes, asBits:
		return errNotBase64
	case asZonedTime, asEpoch, asArray, asMap, asStruct:
		return cell.ErrKind
	}
	return to.Int(value)
}

// convertText appends a value that is held as text or bytes.
func (v *values) convertText(w *wire, token jsonscan.Token, to *cell.Target) error {
	switch w.encoding {
	case asNumber:
		if token.IsString() {
			return v.nonFinite(token, to)
		}
	case asFloat:
		return v.float(w, token, to)
	case asBytes:
		value, err := v.base64(token)
		if err != nil {
			return err
		}
		return to.Binary(value)
	case asDecimal:
		if token.Kind == jsonscan.Object {
			return v.scaled(token, to)
		} else if !token.IsNumber() {
			return v.decimal(token, w.scale, w.shown, to)
		}
	case asScaled, asAnyDecimal:
		if token.Kind == jsonscan.Object {
			if err := v.scaled(token, to); err != errNotScaledNumber || !w.implied {
				return err
			}
		} else if w.encoding == asAnyDecimal && token.IsString() {
			return v.anyDecimal(w, token, to)
		}
	case asJSON:
		if token.IsString() {
			return to.JSONText(token.Unescaped(&v.text))
		}
	case asBits:
		return v.bits(w, token, to)
	case asDate, asTime, asTimestamp, asZonedTime:
		if !token.IsString() {
			return v.temporal(w, token, to)
		}
	case asEpoch:
		return epoch(token, to)
	case asArray, asMap, asStruct:
		return v.container(w, token, to)
	}
	switch token.Kind {
	case jsonscan.Bytes:
		return to.Binary(token.Text)
	case jsonscan.String, jsonscan.Escaped, jsonscan.Raw:
		return to.Text(token.Unescaped(&v.text))
	case jsonscan.Integer, jsonscan.Number:
		if value, ok := token.Int(); ok {
			return to.Int(value)
		}
		return to.Number(token.Text)
	case jsonscan.True, jsonscan.False:
		return to.Bool(token.Kind == jsonscan.True)
	}
	return to.JSON(token.Text)
}

func (v *values) nonFinite(token jsonscan.Token, to *cell.Target) error {
	value, ok := cell.NonFinite(token.Unescaped(&v.text))
	if !ok {
		return cell.ErrKind
	}
	return to.Real(value, 64)
}

func (v *values) float(w *wire, token jsonscan.Token, to *cell.Target) error {
	if !token.IsNumber() {
		return v.nonFinite(token, to)
	}
	if value, ok := cell.ShortFloat(token.Text); ok && w.size == 64 && to != &v.nested {
		return to.Real(value, 64)
	}
	value, err := strconv.ParseFloat(string(token.Text), w.size)
	if err != nil {
		return cell.ErrRange
	}
	if to == &v.nested { // before Java 19 a few floats have a needless digit, which a read of the source would not give
		v.text = cell.AppendJavaFloat(v.text[:0], value, w.size)
		return to.Number(v.text)
	}
	return to.Real(value, w.size)
}

func (v *values) base64(token jsonscan.Token) (value []byte, err error) {
	if token.Kind == jsonscan.Bytes {
		return token.Text, nil
	}
	if !token.IsString() {
		return nil, errNotBase64
	}
	text := token.Unescaped(&v.text)
	if v.shortBase64(text) {
		return v.bytes, nil
	}
	if v.bytes, err = base64.StdEncoding.AppendDecode(v.bytes[:0], text); err != nil {
		return nil, errNotBase64
	}
	return v.bytes, nil
}

// shortBase64 decodes the four or eight characters that most decimals take, for which package base64 has only a slow path.
func (v *values) shortBase64(text []byte) bool {
	if len(text) != 4 && len(text) != 8 {
		return false
	}
	for range 2 {
		if text[len(text)-1] == '=' {
			text = text[:len(text)-1]
		}
	}
	var word uint64
	var invalid byte
	for _, c := range text {
		word, invalid = word<<6|uint64(v.sextets[c]), invalid|v.sextets[c]
	}
	v.bytes = binary.BigEndian.AppendUint64(v.bytes[:0], word<<(64-6*len(text)))[:6*len(text)/8]
	return invalid < 64
}

func (v *values) decimal(token jsonscan.Token, scale, shown int, to *cell.Target) error {
	unscaled, err := v.base64(token)
	if err != nil {
		return err
	}
	return to.Decimal(unscaled, scale, shown)
}

// scaled reads {"scale":…,"value":…}.
func (v *values) scaled(token jsonscan.Token, to *cell.Target) error {
	var scale, unscaled jsonscan.Token
	for name, value := range token.Members() {
		switch string(name.Unescaped(&v.text)) {
		case "scale":
			scale = value
		case "value":
			unscaled = value
		case "precision": // in Protobuf
		default:
			return errNotScaledNumber
		}
	}
	digits, ok := scale.Int()
	if !ok || !unscaled.IsString() {
		return errNotScaledNumber
	}
	return v.decimal(unscaled, int(digits), 0, to)
}

// spelling is how a connector writes decimals as strings.
type spelling uint8

const (
	unknownSpelling spelling = iota
	inDigits
	inBase64
)

// anyDecimal reads a string that may be digits or base64. One such as "1234" is both:
// the column's other strings decide, or else that only one reading fits.
func (v *values) anyDecimal(w *wire, token jsonscan.Token, to *cell.Target) error {
	unscaled, err := v.base64(token)
	text := token.Unescaped(&v.text)
	if err == nil && len(unscaled) > 0 && w.spelling == inBase64 && string(text) != "Infinity" {
		return to.Decimal(unscaled, w.scale, w.shown)
	}
	if _, nonFinite := cell.NonFinite(text); nonFinite {
		return cell.ErrRange
	}
	switch isBase64, isDigits := err == nil && len(unscaled) > 0, !bytes.HasSuffix(text, []byte("=")) && cell.IsNumber(text); {
	case !isBase64 && !isDigits:
		return cell.ErrKind
	case !isBase64:
		w.spelling = inDigits
	case !isDigits:
		if err = to.Decimal(unscaled, w.scale, w.shown); err == nil {
			w.spelling = inBase64
		}
		return err
	}
	switch row := to.Len(); {
	case w.spelling == inDigits:
		return to.Number(text)
	case w.spelling == inBase64 || to.Number(text) != nil:
		return to.Decimal(unscaled, w.scale, w.shown)
	case to.Decimal(unscaled, w.scale, w.shown) == nil:
		to.Truncate(row)
		return errDigitsOrBase64
	}
	return nil
}

// maxPaddedBits is the longest declared length that is filled with zeros. Debezium
// gives a `bit varying` without a limit a length of two billion.
const maxPaddedBits = 1 << 16

func (v *values) bits(w *wire, token jsonscan.Token, to *cell.Target) error {
	value, err := v.base64(token)
	if err != nil {
		return err
	}
	if to.Type.Kind == batch.Binary {
		return to.Binary(value)
	}
	digits := v.text[:0]
	for at := range 8 * len(value) {
		digits = append(digits, '0'+value[at/8]>>(at%8)&1)
	}
	digits = bytes.TrimRight(digits, "0")
	for len(digits) == 0 || (len(digits) < w.size && w.size <= maxPaddedBits) {
		digits = append(digits, '0')
	}
	slices.Reverse(digits)
	if v.text = digits; to.Type.Kind.IsText() {
		return to.Text(digits)
	}
	number, err := strconv.ParseUint(string(digits), 2, 64)
	if err != nil {
		return cell.ErrRange
	}
	return to.Number(strconv.AppendUint(digits[:0], number, 10))
}
