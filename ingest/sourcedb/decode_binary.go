package sourcedb

import (
	"encoding/binary"
	"encoding/hex"
	"math"

	"github.com/jackc/pgx/v5/pgtype"

	"tarn/ingest/format/cell"
	"tarn/storage/batch"
)

// epochDays is Postgres's epoch, 2000-01-01, in days from 1970.
const epochDays = 10_957

// binaryDecoder returns the decoder of a Postgres type's binary form. The rarer types have none, and are read as text.
func binaryDecoder(form *Form) func(*Decoder, []byte, *cell.Target) error {
	switch form.base {
	case pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID, pgtype.NameOID:
		return (*Decoder).string
	case pgtype.ByteaOID:
		return (*Decoder).bytes
	case pgtype.JSONOID:
		return (*Decoder).json
	case pgtype.JSONBOID:
		return (*Decoder).binaryJSONB
	case pgtype.BoolOID:
		return (*Decoder).binaryBool
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID:
		return (*Decoder).binaryInteger
	case pgtype.Float4OID, pgtype.Float8OID:
		return (*Decoder).binaryFloat
	case pgtype.NumericOID:
		return (*Decoder).binaryNumeric
	case pgtype.DateOID:
		return (*Decoder).binaryDate
	case pgtype.TimeOID:
		return (*Decoder).binaryTime
	case pgtype.TimestampOID, pgtype.TimestamptzOID:
		return (*Decoder).binaryTimestamp
	case pgtype.UUIDOID:
		return (*Decoder).binaryUUID
	}
	if form.Class == classEnum { // its binary form is its label
		return (*Decoder).string
	}
	return nil
}

func (d *Decoder) binaryJSONB(value []byte, to *cell.Target) error {
	if len(value) == 0 || value[0] != 1 { // the form's version
		return errMalformed
	}
	return d.json(value[1:], to)
}

func (*Decoder) binaryBool(value []byte, to *cell.Target) error {
	switch {
	case len(value) != 1:
		return errMalformed
	case to.Type.Kind == batch.Bool:
		to.AppendWord(int64(value[0] & 1))
		return nil
	}
	return to.Bool(value[0] != 0)
}

func (*Decoder) binaryInteger(value []byte, to *cell.Target) error {
	switch len(value) {
	case 8:
		return to.Int(int64(binary.BigEndian.Uint64(value)))
	case 4:
		return to.Int(int64(int32(binary.BigEndian.Uint32(value))))
	case 2:
		return to.Int(int64(int16(binary.BigEndian.Uint16(value))))
	}
	return errMalformed
}

func (d *Decoder) binaryFloat(value []byte, to *cell.Target) error {
	var number float64
	switch len(value) {
	case 8:
		number = math.Float64frombits(binary.BigEndian.Uint64(value))
	case 4:
		number = float64(math.Float32frombits(binary.BigEndian.Uint32(value)))
	default:
		return errMalformed
	}
	if math.IsNaN(number) {
		number = math.NaN() // the bits that text gives
	}
	return d.float(number, 8*len(value), to)
}

func (d *Decoder) binaryDate(value []byte, to *cell.Target) error {
	if len(value) != 4 {
		return errMalformed
	}
	days := int32(binary.BigEndian.Uint32(value))
	if days == math.MaxInt32 || days == math.MinInt32 {
		return d.infinity(d.form, days > 0, to)
	}
	return d.date(int64(days)+epochDays, to)
}

func (d *Decoder) binaryTime(value []byte, to *cell.Target) error {
	if len(value) != 8 {
		return errMalformed
	}
	return d.clock(d.form, int64(binary.BigEndian.Uint64(value)), to)
}

func (d *Decoder) binaryTimestamp(value []byte, to *cell.Target) error {
	if len(value) != 8 {
		return errMalformed
	}
	micros := int64(binary.BigEndian.Uint64(value))
	if micros == math.MaxInt64 || micros == math.MinInt64 {
		return d.infinity(d.form, micros > 0, to)
	}
	seconds, nanos := cell.Split(micros, 1e6)
	return d.timestamp(d.form, seconds+epochDays*secondsPerDay, nanos, to)
}

func (d *Decoder) binaryUUID(value []byte, to *cell.Target) error {
	if len(value) != 16 {
		return errMalformed
	}
	text := hex.AppendEncode(d.scratch[:0], value[:4])
	for _, group := range [...][]byte{value[4:6], value[6:8], value[8:10], value[10:]} {
		text = hex.AppendEncode(append(text, '-'), group)
	}
	if d.scratch = text; to.Type.Kind == batch.UUID {
		to.AppendBytes(text)
		return nil
	}
	return d.string(text, to)
}

// binaryNumeric reads a count of digits in base 10,000, the weight of the first, a sign, the decimal places, and the digits.
func (d *Decoder) binaryNumeric(value []byte, to *cell.Target) error {
	const negative = 0x4000
	if len(value) < 8 || len(value) != 8+2*int(binary.BigEndian.Uint16(value)) {
		return errMalformed
	}
	weight, sign, places := int(int16(binary.BigEndian.Uint16(value[2:]))), binary.BigEndian.Uint16(value[4:]), int(binary.BigEndian.Uint16(value[6:]))
	if sign&^negative != 0 {
		return d.nonFinite([]byte(map[uint16]string{0xC000: "NaN", 0xD000: "Infinity", 0xF000: "-Infinity"}[sign]), to)
	}
	digits := value[8:]
	digit := func(weightOf int) int64 {
		if at := 2 * (weight - weightOf); at >= 0 && at+1 < len(digits) {
			return int64(digits[at])<<8 | int64(digits[at+1])
		}
		return 0
	}
	if to.Type.Kind == batch.Decimal && 4*max(weight+1, 0)+places <= batch.MaxWordDigits {
		var unscaled int64
		for at := weight; at >= -(places / 4); at-- {
			unscaled = 10_000*unscaled + digit(at)
		}
		switch last := digit(-places/4 - 1); places % 4 {
		case 1:
			unscaled = 10*unscaled + last/1000
		case 2:
			unscaled = 100*unscaled + last/100
		case 3:
			unscaled = 1000*unscaled + last/10
		}
		if sign == negative {
			unscaled = -unscaled
		}
		return to.Unscaled(unscaled, places)
	}
	text := d.digits[:0]
	if sign == negative {
		text = append(text, '-')
	}
	for place, started := 4*max(weight, 0)+3, false; place >= -places; place-- {
		if place == -1 {
			text = append(text, '.')
		}
		next := byte(digit(place>>2) / [...]int64{1, 10, 100, 1000}[place&3] % 10)
		if started = started || next != 0 || place == 0; started {
			text = append(text, '0'+next)
		}
	}
	d.digits = text
	return d.decimal(d.form, text, to)
}
