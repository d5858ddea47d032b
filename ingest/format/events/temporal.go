package events

import (
	"errors"
	"math"
	"time"

	"tarn/ingest/format/cell"
	"tarn/ingest/format/jsonscan"
	"tarn/storage/batch"
)

// The numbers that stand for Postgres's infinities, besides the ends of 64 bits.
const (
	infiniteDate      = 2146033979
	infiniteDateOlder = -2147472692
	minusInfiniteDate = -2147472691

	infiniteTimestamp      = 9223372036825200000
	minusInfiniteTimestamp = -9223372036832400000
)

// The largest counts of milliseconds: in a time of day, and up to the end of the year 9999.
const (
	millisPerDay = 86_400_000
	lastMillis   = 253_402_300_799_999
)

var (
	errMillisOrMicros = errors.New("it could be milliseconds or microseconds; turn on the converter's schemas, or declare the column's precision, as in DATETIME(3) or DATETIME(6)")
	errCalendar       = errors.New("it is not a date or time in the calendar")
)

// temporal appends a date or time that is a count or calendar fields.
func (v *values) temporal(w *wire, token jsonscan.Token, to *cell.Target) error {
	if token.Kind == jsonscan.Object {
		return v.structured(w, token, to)
	}
	value, ok := token.Int()
	if !ok {
		return cell.ErrKind
	}
	return whole(w, value, to)
}

// epoch appends {"seconds":…,"nanos":…}.
func epoch(token jsonscan.Token, to *cell.Target) error {
	var seconds, nanos int64
	ok := token.Kind == jsonscan.Object
	for name, value := range token.Members() {
		number, whole := value.Int()
		if ok = ok && whole; string(name.Text) == "seconds" {
			seconds = number
		} else {
			nanos = number
		}
	}
	if !ok || uint64(nanos) >= 1e9 {
		return errCalendar
	}
	return to.Timestamp(seconds, nanos, true)
}

// count appends a count of days, or of the wire's units.
func count(w *wire, count int64, to *cell.Target) error {
	if count != 0 && count >= -w.doubtful && count <= w.doubtful {
		return errMillisOrMicros
	}
	switch w.encoding {
	case asDate:
		if count == infiniteDate || count == infiniteDateOlder || count == minusInfiniteDate {
			return to.Infinity(count != minusInfiniteDate)
		}
		return to.Date(count)
	case asTime:
		return to.Time(cell.Split(count, w.perSecond))
	}
	switch count {
	case infiniteTimestamp, math.MaxInt64, minusInfiniteTimestamp, math.MinInt64:
		return to.Infinity(count > 0)
	}
	seconds, nanos := cell.Split(count, w.perSecond)
	return to.Timestamp(seconds, nanos, w.home.Kind == batch.TimestampTZ)
}

// structured reads the calendar fields of time.precision.mode=structured, and of Google's Date and TimeOfDay.
func (v *values) structured(w *wire, token jsonscan.Token, to *cell.Target) error {
	var year, month, day, clock, nanos, offset int64
	for name, value := range token.Members() {
		field := string(name.Unescaped(&v.text))
		number, ok := value.Int()
		switch {
		case value.Kind == jsonscan.Null || field == "zoneId" || field == "precision":
		case field == "specialValue" && (string(value.Text) == "POSITIVE_INFINITY" || string(value.Text) == "NEGATIVE_INFINITY"):
			return to.Infinity(value.Text[0] == 'P')
		case !ok:
			return errCalendar
		case field == "year":
			year = number
		case field == "month":
			month = number
		case field == "day":
			day = number
		case field == "offsetSeconds" && number >= -18*3600 && number <= 18*3600:
			offset = number
		case (field == "hour" || field == "hours") && uint64(number) <= 24:
			clock += 3600 * number
		case (field == "minute" || field == "minutes") && uint64(number) < 60:
			clock += 60 * number
		case (field == "second" || field == "seconds") && uint64(number) < 60:
			clock += number
		case field == "nanos" && uint64(number) < 1e9:
			nanos = number
		default:
			return errCalendar
		}
	}
	switch w.encoding {
	case asTime:
		return to.Time(clock, nanos)
	case asZonedTime:
		layout := "Z07:00"
		if offset%60 != 0 {
			layout = "Z07:00:00"
		}
		v.text = cell.AppendClock(v.text[:0], time.Duration(clock*1e9+nanos))
		v.text = time.Time{}.In(time.FixedZone("", int(offset))).AppendFormat(v.text, layout)
		return to.Text(v.text)
	}
	days, ok := cell.Days(year, month, day)
	if !ok {
		return errCalendar
	}
	if w.encoding == asDate && clock == 0 && nanos == 0 {
		return to.Date(days)
	}
	return to.Timestamp(days*86400+clock-offset, nanos, w.home.Kind == batch.TimestampTZ)
}
