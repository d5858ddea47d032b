package events

import (
	"bytes"
	"encoding/base64"
	"errors"
	"slices"
	"strconv"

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
}

func newValues() values {
	nested := cell.For(batch.Field{Type: batch.Of(batch.JSON)})
	nested.Column = &batch.Column{Type: batch.Of(batch.JSON)}
	return values{nested: nested}
}

// convert appends a value that is not null.
func (v *values) convert(w *wire, token jsonscan.Token, to *cell.Target) error {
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
		if !token.IsNumber() {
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
	case asArray, asMap, asStruct:
		return v.container(w, token, to)
	}
	switch token.Kind {
	case jsonscan.String, jsonscan.Escaped:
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
	value, err := strconv.ParseFloat(string(token.Text), w.size)
	if err != nil {
		return cell.ErrRange
	}
	return to.Real(value, w.size)
}

func (v *values) base64(token jsonscan.Token) (value []byte, err error) {
	if !token.IsString() {
		return nil, errNotBase64
	}
	if v.bytes, err = base64.StdEncoding.AppendDecode(v.bytes[:0], token.Unescaped(&v.text)); err != nil {
		return nil, errNotBase64
	}
	return v.bytes, nil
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
	if _, nonFinite := cell.NonFinite(text); nonFinite {
		return cell.ErrRange
	}
	switch isBase64, isDigits := err == nil && len(unscaled) > 0, !bytes.HasSuffix(text, []byte("=")) && cell.IsNumber(text); {
	case !isBase64 && !isDigits:
		return cell.ErrKind
	case !isBase64:
		w.spelling = inDigits
	case !isDigits:
		if err = to.Decimal(unscaled, w.scale, 0); err == nil {
			w.spelling = inBase64
		}
		return err
	}
	switch row := to.Len(); {
	case w.spelling == inDigits:
		return to.Number(text)
	case w.spelling == inBase64 || to.Number(text) != nil:
		return to.Decimal(unscaled, w.scale, 0)
	case to.Decimal(unscaled, w.scale, 0) == nil:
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

func (v *values) container(w *wire, token jsonscan.Token, to *cell.Target) error {
	if token.Kind != jsonscan.Array && token.Kind != jsonscan.Object {
		return cell.ErrKind
	}
	if !w.converts {
		return to.JSON(token.Text)
	}
	v.nested.Truncate(0)
	if err := v.nest(w, token); err != nil {
		return err
	}
	return to.JSON(v.nested.Data)
}

// nest appends a value's JSON to the one that is being put together. A nil wire is one that the schema lacks.
func (v *values) nest(w *wire, token jsonscan.Token) error {
	out := &v.nested
	switch {
	case len(out.Data) > maxBatchBytes:
		return cell.ErrTooLong
	case w == nil || !w.converts || token.Kind == jsonscan.Null:
		out.Data = token.AppendJSON(out.Data)
		return nil
	case token.Kind == jsonscan.Array && w.encoding == asMap:
		// A map whose keys are not strings is an array of pairs.
		pair := wire{encoding: asArray, converts: true, keys: w.keys, items: w.items}
		return v.nestArray(&wire{items: &pair}, token)
	case token.Kind == jsonscan.Array && w.encoding == asArray:
		return v.nestArray(w, token)
	case token.Kind == jsonscan.Object && (w.encoding == asMap || w.encoding == asStruct):
		return v.nestObject(w, token)
	case w.encoding >= asArray:
		return cell.ErrKind
	}
	err := v.convert(w, token, out)
	out.States, out.Ends = out.States[:0], out.Ends[:0]
	return err
}

func (v *values) nestArray(w *wire, token jsonscan.Token) error {
	out := &v.nested
	out.Data = append(out.Data, '[')
	for i, element := range token.Elements() {
		item := w.items
		if i > 0 {
			out.Data = append(out.Data, ',')
		} else if w.keys != nil {
			item = w.keys
		}
		if err := v.nest(item, element); err != nil {
			return err
		}
	}
	out.Data = append(out.Data, ']')
	return nil
}

func (v *values) nestObject(w *wire, token jsonscan.Token) error {
	out := &v.nested
	out.Data = append(out.Data, '{')
	start := len(out.Data)
	for name, value := range token.Members() {
		if len(out.Data) > start {
			out.Data = append(out.Data, ',')
		}
		out.Data = append(name.AppendJSON(out.Data), ':')
		item, text := w.items, name.Unescaped(&v.text)
		if at := slices.IndexFunc(w.fields, func(f wireField) bool { return f.name == string(text) }); at >= 0 {
			item = w.fields[at].wire
		}
		if err := v.nest(item, value); err != nil {
			return err
		}
	}
	out.Data = append(out.Data, '}')
	return nil
}
