package coerce

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dolthub/go-mysql-server/sql"

	"tarn/catalog/plan/scalar"
	"tarn/storage/batch"
)

const (
	maxFraction = 6
	// The ends of the range of DATETIME, and of a declared TIMESTAMP, in microseconds.
	firstDatetime, lastDatetime   = -62167219200 * scalar.Second, 253402300800*scalar.Second - 1
	firstTimestamp, lastTimestamp = scalar.Second, (math.MaxInt32+1)*scalar.Second - 1
)

func fractionOf(declared sql.Type) int {
	if temporal, ok := declared.(interface{ Precision() int }); ok {
		return temporal.Precision()
	}
	return maxFraction
}

// floorDivide rounds down, also before 1970.
func floorDivide(micros, unit int64) int64 {
	if micros < 0 {
		micros -= unit - 1
	}
	return micros / unit
}

// rounded returns a moment in the column's precision, and whether it lies in the column's range.
func (c *Column) rounded(micros int64) (int64, bool) {
	if c.unit > 1 {
		micros = floorDivide(micros+c.unit/2, c.unit) * c.unit
	}
	if c.field.Type.Kind == batch.TimestampTZ && c.field.Declared != "" { // a source's instants can lie in any year
		return micros, micros >= firstTimestamp && micros <= lastTimestamp
	}
	return micros, micros >= firstDatetime && micros <= lastDatetime
}

// hasRest reports whether more than spaces follows what was read.
func hasRest(moment scalar.Moment) bool { return strings.Trim(moment.Rest, spaces) != "" }

func (c *Column) appendMoment(out *batch.Column, value Value) fault {
	text := value.Text
	switch value.Kind {
	case Exact, Float, Double:
		text = scalar.DateDigits(value.shown())
	case Time:
		clock, _ := scalar.ParseTime(text)
		today := floorDivide(scalar.ToZone(time.Now().UnixMicro(), c.Zone), scalar.Day) * scalar.Day
		text = string(scalar.AppendDatetime(nil, today+clock.Micros, maxFraction))
	}
	moment, ok := scalar.ParseDatetime(text)
	micros, isInstant := moment.Micros, c.field.Type.Kind == batch.TimestampTZ
	switch {
	case c.Zone == time.UTC:
	case moment.Zoned && !isInstant:
		micros = scalar.ToZone(micros, c.Zone)
	case isInstant && !moment.Zoned:
		micros = scalar.FromZone(micros, c.Zone)
		ok = ok && scalar.ToZone(micros, c.Zone) == moment.Micros // else the clocks skipped that time
	}
	micros, inRange := c.rounded(micros)
	if !ok || !inRange {
		return incorrect
	}
	if c.field.Type.Kind == batch.Date {
		micros = floorDivide(micros, scalar.Day)
	}
	if out.AppendWord(micros); hasRest(moment) {
		return partlyRead
	}
	return fits
}

func (c *Column) convertMoments(from Source) (batch.Column, bool) {
	kind := c.field.Type.Kind
	out := batch.Column{Type: c.field.Type, States: from.States, Words: from.Words}
	if kind != from.Type.Kind && (c.Zone != time.UTC || kind != batch.Timestamp && kind != batch.TimestampTZ) {
		return out, false
	}
	if c.field.Declared == "" && c.unit == 1 {
		return out, true
	}
	out.Words = slices.Clone(from.Words)
	for i, state := range from.States {
		var inRange bool
		if out.Words[i], inRange = c.rounded(out.Words[i]); !inRange && state == batch.Present {
			return out, false
		}
	}
	return out, true
}

func (c *Column) appendTime(out *batch.Column, value Value) fault {
	text := value.shown()
	if value.Kind == Date {
		text = "0"
	}
	moment, ok := scalar.ParseTime(text)
	if !ok {
		out.AppendWord(0)
		return partlyRead
	}
	micros := moment.Micros
	if moment.Zoned {
		micros = scalar.ToZone(micros, c.Zone)
		micros -= floorDivide(micros, scalar.Day) * scalar.Day
	}
	out.AppendWord((micros/c.unit + micros%c.unit*2/c.unit) * c.unit)
	switch {
	case moment.Clamped:
		return clamped
	case hasRest(moment):
		return partlyRead
	}
	return fits
}
