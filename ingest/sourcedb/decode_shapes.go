package sourcedb

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math"
	"strconv"
	"strings"
)

// The kinds of shape in well-known binary.
const (
	wkbPoint      = 1
	wkbLineString = 2
	wkbPolygon    = 3
)

// shape writes a geometric value as the struct that Debezium sends.
func (d *Decoder) shape(f *Form, text []byte) error {
	if f.Class >= classPostGIS {
		return d.spatial(f, text)
	}
	var n []float64
	for field := range bytes.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune("(),[]<>{}", r) }) {
		value, err := strconv.ParseFloat(string(field), 64)
		if err != nil {
			return errMalformed
		}
		n = append(n, value)
	}
	switch {
	case f.Class == classPoint && len(n) == 2:
		d.point(n[0], n[1], wkbOf(wkbPoint, n), 0)
	case f.Class == classLine && len(n) == 3:
		d.member(`{"a":`, n[0])
		d.member(`,"b":`, n[1])
		d.member(`,"c":`, n[2])
		d.write("}")
	case f.Class == classCircle && len(n) == 3:
		d.write(`{"center":`)
		d.point(n[0], n[1], wkbOf(wkbPoint, n[:2]), 0)
		d.member(`,"radius":`, n[2])
		d.write("}")
	case f.Class == classSegment:
		d.outline(wkbLineString, n, `"type":"lseg"`)
	case f.Class == classPath && len(n) > 0:
		d.outline(wkbLineString, n, `"type":"path","closed":"`+strconv.FormatBool(text[0] == '(')+`"`)
	case f.Class == classPolygon && len(n) >= 2:
		d.outline(wkbPolygon, n, `"type":"polygon"`)
	case f.Class == classBox && len(n) == 4:
		d.outline(wkbPolygon, []float64{n[0], n[1], n[0], n[3], n[2], n[3], n[2], n[1]}, `"type":"box"`)
	default:
		return errMalformed
	}
	return nil
}

func (d *Decoder) member(start string, value float64) {
	d.write(start)
	_ = d.float(value, 64, &d.nested) // JSON holds any float
}

func (d *Decoder) point(x, y float64, wkb []byte, srid uint32) {
	d.member(`{"x":`, x)
	d.member(`,"y":`, y)
	d.geometry(",", wkb, srid)
	d.write("}")
}

func (d *Decoder) outline(kind uint32, coordinates []float64, extensions string) {
	d.geometry("{", wkbOf(kind, coordinates), 0)
	d.write(`,"extensions":{` + extensions + "}}")
}

func (d *Decoder) geometry(start string, wkb []byte, srid uint32) {
	system := "null"
	if srid != 0 {
		system = strconv.FormatUint(uint64(srid), 10)
	}
	d.write(start + `"wkb":"` + base64.StdEncoding.EncodeToString(wkb) + `","srid":` + system)
}

func wkbOf(kind uint32, coordinates []float64) []byte {
	wkb := binary.LittleEndian.AppendUint32([]byte{1}, kind)
	if kind == wkbPolygon { // one ring, which ends where it began
		wkb = binary.LittleEndian.AppendUint32(wkb, 1)
		coordinates = append(coordinates, coordinates[:2]...)
	}
	if kind != wkbPoint {
		wkb = binary.LittleEndian.AppendUint32(wkb, uint32(len(coordinates)/2))
	}
	for _, value := range coordinates {
		wkb = binary.LittleEndian.AppendUint64(wkb, math.Float64bits(value))
	}
	return wkb
}

// spatial reads well-known binary, which MySQL starts with the reference system and PostGIS extends with it.
func (d *Decoder) spatial(f *Form, text []byte) error {
	const hasSRID, pointBytes = 0x20, 21
	wkb, err := decodeHex(nil, text)
	if err != nil || len(wkb) < 9 {
		return errMalformed
	}
	var srid uint32
	if f.Class != classPostGIS {
		srid, wkb = binary.LittleEndian.Uint32(wkb), wkb[4:]
	} else if wkb[4]&hasSRID != 0 {
		srid = binary.LittleEndian.Uint32(wkb[5:])
	}
	if f.Class == classMySQLPoint && len(wkb) == pointBytes {
		d.point(math.Float64frombits(binary.LittleEndian.Uint64(wkb[5:])), math.Float64frombits(binary.LittleEndian.Uint64(wkb[13:])), wkb, srid)
		return nil
	}
	d.geometry("{", wkb, srid)
	d.write("}")
	return nil
}
